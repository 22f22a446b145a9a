//! libFuzzer's way into [`fuzz::log_files`].

#![no_main]

use fuzz::log_files::{check, seeds};

libfuzzer_sys::fuzz_target!(init: fuzz::sow(seeds), |input: &[u8]| check(input));
