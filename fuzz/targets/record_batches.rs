//! libFuzzer's way into [`fuzz::record_batches`].

#![no_main]

use fuzz::record_batches::{check, seeds};

libfuzzer_sys::fuzz_target!(init: fuzz::sow(seeds), |input: &[u8]| check(input));
