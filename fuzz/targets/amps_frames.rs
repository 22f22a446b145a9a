//! libFuzzer's way into [`fuzz::amps_frames`].

#![no_main]

use fuzz::amps_frames::{check, seeds};

libfuzzer_sys::fuzz_target!(init: fuzz::sow(seeds), |input: &[u8]| check(input));
