//! libFuzzer's way into [`fuzz::logins`].

#![no_main]

use fuzz::logins::{check, seeds};

libfuzzer_sys::fuzz_target!(init: fuzz::sow(seeds), |input: &[u8]| check(input));
