//! Links the release binary so that an idle broker has little of it in memory.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

const LIST: &str = "hot-functions.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    if var("PROFILE") == "release" && var("CARGO_CFG_TARGET_OS") == "linux" {
        for argument in [Some(group_hot_functions()?), pack_relocations()].into_iter().flatten() {
            if linker_takes(&argument)? {
                println!("cargo::rustc-link-arg-bins={argument}");
            }
        }
    }
    Ok(())
}

/// Puts the functions that every broker runs side by side.
///
/// The kernel maps code in pieces of 64 KiB and more. Scattered, these functions would bring most
/// of the binary into memory with them, and take a page fault for each piece at the start. A list
/// that is out of date, or a build without the symbol names that `.cargo/config.toml` asks for,
/// loses only the gain.
fn group_hot_functions() -> io::Result<String> {
    let mut sections = String::from(".text.main\n");
    for symbol in fs::read_to_string(LIST)?.lines().filter(|line| !line.starts_with('#')) {
        let _ = writeln!(sections, ".text.{symbol}* .text.unlikely.{symbol}*");
    }
    let path = Path::new(&var("OUT_DIR")).join("hot.ld");
    let script = format!("SECTIONS {{ .text.hot : {{ *({sections}) }} }} INSERT BEFORE .text;");
    fs::write(&path, script)?;
    Ok(format!("-T{}", path.display()))
}

/// The loader reads the whole table at each start, and from glibc 2.36 on it takes a packed one.
fn pack_relocations() -> Option<String> {
    let said = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    let minor: u32 = str::from_utf8(&said).ok()?.trim().strip_prefix("glibc 2.")?.parse().ok()?;
    (var("TARGET") == var("HOST") && minor >= 36).then(|| "-Wl,-z,pack-relative-relocs".into())
}

/// Tries it on an empty program. GNU ld and LLD take both arguments, and other linkers may not.
fn linker_takes(argument: &str) -> io::Result<bool> {
    let source = Path::new(&var("OUT_DIR")).join("empty.rs");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(var("RUSTC"));
    rustc.arg(&source).args(["--out-dir", &var("OUT_DIR"), "--target", &var("TARGET")]);
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.arg(format!("-Clink-arg={argument}")).output()?.status.success())
}

fn var(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
