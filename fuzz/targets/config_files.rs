//! libFuzzer's way into [`fuzz::config_files`].

#![no_main]

use fuzz::config_files::{check, seeds};

libfuzzer_sys::fuzz_target!(init: fuzz::sow(seeds), |input: &[u8]| check(input));
