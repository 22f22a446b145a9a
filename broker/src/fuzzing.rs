//! Ways in for the fuzz targets, to parsers that are private. They panic if a check fails.

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use platform::{Clock, FileSystem, ManualClock};

use crate::Settings;
use crate::coordinator::{Machine, Now, Step};
use crate::groups::Groups;
use crate::transactions::Ledger;

/// A stored key, and its value unless it is a tombstone.
pub type Stored = (Bytes, Option<Bytes>);

/// Loads a group coordinator from `records`, and gives how many of them it could read.
pub fn load_groups(records: &[Stored]) -> usize {
    load::<Groups>(records)
}

/// Loads a transaction coordinator from `records`, and gives how many of them it could read.
pub fn load_transactions(records: &[Stored]) -> usize {
    load::<Ledger>(records)
}

/// The topics in the KRaft metadata log under `data_dir`, in order.
pub fn kraft_topics(fs: &dyn FileSystem, data_dir: &Path) -> Vec<String> {
    let mut names = crate::topics::kraft::topic_names(fs, data_dir);
    names.sort_unstable();
    names
}

/// What is read can be written and read again, and the machine can go on from it.
fn load<M: Machine<Record: Debug>>(records: &[Stored]) -> usize {
    let (mut machine, mut read) = (M::new(&Settings::default()), 0);
    let rewritten = |(key, value): &Stored| {
        let record = M::decode(key, value.as_ref()).ok()??;
        let written = M::encode(&record).expect("what was read can be written");
        Some((record, written))
    };
    for (record, written) in records.iter().filter_map(rewritten) {
        let (_, again) = rewritten(&written).expect("what was written can be read");
        assert_eq!(again, written, "{record:?}");
        machine.apply(record, None);
        read += 1;
    }

    let clock = ManualClock::new(1_700_000_000_000);
    machine.resume(Duration::ZERO, &mut Step::new(Now::of(&clock)));
    for _ in 0..4 {
        let Some(due) = machine.poll_timeout() else { break };
        clock.advance(due.saturating_duration_since(clock.monotonic()));
        let mut step = Step::new(Now::of(&clock));
        machine.handle_timeout(&mut step);
        assert!(machine.poll_timeout().is_none_or(|next| next > step.now.instant), "it would spin");
    }
    read
}
