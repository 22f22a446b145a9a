//! A data directory: a log's files, and the records that the broker keeps in logs.

mod directory;
mod internal;

const DIRECTORY: u8 = 0;
const GROUPS: u8 = 1;
const TRANSACTIONS: u8 = 2;
const KRAFT: u8 = 3;

/// Recovery and the inspector agree on a directory, and what a coordinator reads it can write.
pub fn check(input: &[u8]) {
    match input {
        [DIRECTORY, files @ ..] => directory::check(files),
        [GROUPS, records @ ..] => drop(broker::fuzzing::load_groups(&internal::pairs(records))),
        [TRANSACTIONS, records @ ..] => {
            broker::fuzzing::load_transactions(&internal::pairs(records));
        }
        [KRAFT, values @ ..] => internal::kraft(values),
        _ => {}
    }
}

/// Directories as a stop and as a crash leave them, and a record of each kind.
pub fn seeds() -> Vec<Vec<u8>> {
    [directory::seeds(), internal::seeds()].concat()
}
