//! libFuzzer's way into [`fuzz::kafka_messages`].

#![no_main]

use fuzz::kafka_messages::{check, seeds};

libfuzzer_sys::fuzz_target!(init: fuzz::sow(seeds), |input: &[u8]| check(input));
