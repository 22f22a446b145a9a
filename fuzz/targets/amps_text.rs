//! libFuzzer's way into [`fuzz::amps_text`].

#![no_main]

use fuzz::amps_text::{check, seeds};

libfuzzer_sys::fuzz_target!(init: fuzz::sow(seeds), |input: &[u8]| check(input));
