//! Links the release binary so that an idle broker has little of it in memory.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

const LIST: &str = "hot-functions.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    // GNU ld and LLD take what follows. A linker that someone has chosen, such as mold, may not.
    let flags = var("CARGO_ENCODED_RUSTFLAGS");
    let is_usual_linker =
        var("RUSTC_LINKER").is_empty() && !flags.contains("-ld") && !flags.contains("linker");
    if var("PROFILE") == "release" && var("CARGO_CFG_TARGET_OS") == "linux" && is_usual_linker {
        group_hot_functions()?;
        pack_relocations();
    }
    Ok(())
}

/// Puts the functions that every broker runs side by side.
///
/// The kernel maps code in pieces of 64 KiB and more. Scattered, these functions would bring most
/// of the binary into memory with them, and take a page fault for each piece at the start. A list
/// that is out of date, or a build without the symbol names that `.cargo/config.toml` asks for,
/// loses only the gain.
fn group_hot_functions() -> io::Result<()> {
    let mut sections = String::from(".text.main\n");
    for symbol in fs::read_to_string(LIST)?.lines().filter(|line| !line.starts_with('#')) {
        let _ = writeln!(sections, ".text.{symbol}* .text.unlikely.{symbol}*");
    }
    let path = Path::new(&var("OUT_DIR")).join("hot.ld");
    let script = format!("SECTIONS {{ .text.hot : {{ *({sections}) }} }} INSERT BEFORE .text;");
    fs::write(&path, script)?;
    println!("cargo::rustc-link-arg-bins=-T{}", path.display());
    Ok(())
}

/// The loader reads the whole table at each start, and from glibc 2.36 on it takes a packed one.
fn pack_relocations() {
    let minor_version = || {
        let said = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
        str::from_utf8(&said).ok()?.trim().strip_prefix("glibc 2.")?.parse::<u32>().ok()
    };
    if var("TARGET") == var("HOST") && minor_version() >= Some(36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn var(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
