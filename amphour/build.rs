//! Has the linker put the functions that every broker runs side by side.
//!
//! The kernel maps code in pieces of 64 KiB and more. Scattered, these functions would bring most
//! of the binary into memory with them, and take a page fault for each piece at the start. A list
//! that is out of date, or a build without the symbol names that `.cargo/config.toml` asks for,
//! loses only the gain.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs, io};

const LIST: &str = "hot-functions.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    let var = |name| env::var(name).unwrap_or_default();
    // GNU ld and LLD take the script. A linker that someone has chosen, such as mold, may not.
    let flags = var("CARGO_ENCODED_RUSTFLAGS");
    let is_usual_linker =
        var("RUSTC_LINKER").is_empty() && !flags.contains("-ld") && !flags.contains("linker");
    if var("PROFILE") != "release" || var("CARGO_CFG_TARGET_OS") != "linux" || !is_usual_linker {
        return Ok(());
    }
    let mut sections = String::new();
    for symbol in fs::read_to_string(LIST)?.lines().filter(|line| !line.starts_with('#')) {
        let _ = writeln!(sections, ".text.{symbol}* .text.unlikely.{symbol}*");
    }
    let script = Path::new(&var("OUT_DIR")).join("hot.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.hot : {{ *({sections}) }} }} INSERT BEFORE .text;"),
    )?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
