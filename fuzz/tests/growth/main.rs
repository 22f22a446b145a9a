//! Ten times the input costs about ten times as much.
//!
//! The bytes that are allocated are checked, since they are the same on any machine. The times are
//! only printed, with `--nocapture`. This is a binary of its own because it replaces the allocator.

mod meter;
mod parsers;
mod requests;

/// One test, because the meter counts for the whole process.
#[test]
fn cost_grows_no_faster_than_the_input() {
    parsers::check();
    requests::check();
}
