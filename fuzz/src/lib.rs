//! What must hold of each parser, whatever bytes it is given.
//!
//! A target is a module with a `check`, which panics on a finding, and `seeds` to start from. They
//! need no fuzzer, so the tests run them too. See `docs/fuzzing.md`.

pub mod amps_frames;
pub mod amps_text;
pub mod config_files;
mod input;
pub mod kafka_messages;
pub mod log_files;
pub mod logins;
pub mod record_batches;

use std::path::Path;
use std::{env, fs};

/// One fuzz target.
#[derive(Debug)]
pub struct Target {
    /// The name of its module and its program.
    pub name: &'static str,
    /// Panics if a parser mishandles the input.
    pub check: fn(&[u8]),
    /// Makes inputs that are well formed.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),*) => {
        &[$(Target { name: stringify!($name), check: $name::check, seeds: $name::seeds }),*]
    };
}

/// Every target.
pub const TARGETS: &[Target] = targets![
    kafka_messages,
    record_batches,
    log_files,
    amps_frames,
    amps_text,
    config_files,
    logins
];

/// Writes seeds to the directory that `FUZZ_SEEDS` names, if it is set.
pub fn sow(seeds: fn() -> Vec<Vec<u8>>) {
    let Some(dir) = env::var_os("FUZZ_SEEDS") else { return };
    fs::create_dir_all(&dir).expect("the corpus can be made");
    for (number, seed) in seeds().iter().enumerate() {
        let path = Path::new(&dir).join(format!("seed-{number}"));
        fs::write(path, seed).expect("the corpus can be written");
    }
}
