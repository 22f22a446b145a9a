//! The failures that the simulated file system promises.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use platform::{File, FileSystem, Op, OpenMode, SimFileSystem, Verdict};

fn path() -> &'static Path {
    Path::new("/f")
}

/// A file whose name and first four bytes are synced, and whose next four are not.
fn half_synced(seed: u64) -> (SimFileSystem, Arc<dyn File>) {
    let fs = SimFileSystem::new(seed);
    fs.write_atomic(path(), b"safe").unwrap();
    let file = fs.open(path(), OpenMode::Write).unwrap();
    file.write_all_at(b"risk", 4).unwrap();
    (fs, file)
}

#[test]
fn a_power_cut_keeps_loses_or_tears_only_what_was_not_synced() {
    let after_cut = |seed| half_synced(seed).0.power_cut().read(path()).unwrap();
    let outcomes: BTreeSet<_> = (0..2_000).map(after_cut).collect();
    assert!(outcomes.iter().all(|bytes| bytes.starts_with(b"safe")));
    for expected in [&b"safe"[..], b"saferisk", b"saferi", b"safe\0\0\0\0", b"safe\0\0sk"] {
        assert!(outcomes.contains(expected), "never saw {expected:?}");
    }
    assert!((0..50).all(|seed| after_cut(seed) == after_cut(seed)));
}

#[test]
fn unsynced_names_survive_in_any_combination() {
    let survivors = |seed| {
        let fs = SimFileSystem::new(seed);
        for name in ["/a", "/b"] {
            fs.open(name.as_ref(), OpenMode::Create).unwrap().sync().unwrap();
        }
        let fs = fs.power_cut();
        ["/a", "/b"].map(|name| fs.metadata(name.as_ref()).is_ok())
    };
    assert_eq!((0..100).map(survivors).collect::<BTreeSet<_>>().len(), 4);
}

#[test]
fn an_atomic_write_leaves_old_or_new_contents_wherever_it_is_cut_short() {
    let mut outcomes = BTreeSet::new();
    for seed in 0..600 {
        let fs = SimFileSystem::new(seed);
        fs.write_atomic(path(), b"old").unwrap();
        let steps = AtomicU64::new(0);
        fs.intercept(move |_, _| match steps.fetch_add(1, Ordering::Relaxed) == seed % 6 {
            true => Verdict::Crash,
            false => Verdict::Proceed,
        });
        let written = fs.write_atomic(path(), b"newer").is_ok();
        assert_eq!(written, !fs.has_crashed());
        outcomes
            .insert((written, String::from_utf8(fs.power_cut().read(path()).unwrap()).unwrap()));
    }
    let allowed = [(false, "old"), (false, "newer"), (true, "newer")];
    assert_eq!(outcomes, allowed.map(|(written, text)| (written, text.to_owned())).into());
}

#[test]
fn a_kill_keeps_unsynced_bytes_until_the_power_goes() {
    let (fs, file) = half_synced(0);
    let _lock = fs.lock("/.lock".as_ref()).unwrap();
    let next = fs.kill();
    assert!(file.sync().is_err() && fs.write(path(), b"ghost").is_err());
    next.lock("/.lock".as_ref()).unwrap();
    assert_eq!(next.read(path()).unwrap(), b"saferisk");
    assert_eq!(next.read_durable(path()).unwrap(), b"safe");
    assert_eq!(next.power_cut_losing_all().read(path()).unwrap(), b"safe");
}

#[test]
fn retrying_a_failed_sync_succeeds_and_saves_nothing() {
    let (fs, file) = half_synced(0);
    fs.fail_nth(Op::Sync, 1, ErrorKind::Other);
    assert!(file.sync().is_err());
    file.sync().unwrap();
    assert_eq!(fs.read(path()).unwrap(), b"saferisk");
    assert_eq!(fs.read_durable(path()).unwrap(), b"safe\0\0\0\0");
    assert_eq!(fs.count(Op::Sync), 3);
}

#[test]
fn a_full_disk_takes_part_of_a_write_and_recovers_when_space_is_freed() {
    let (fs, file) = half_synced(0);
    fs.write("/ballast".as_ref(), &[1; 10_000]).unwrap();
    fs.set_capacity(fs.used_bytes() + 2);
    file.set_len(1 << 30).unwrap();
    file.set_len(8).unwrap();
    assert_eq!(file.write_all_at(b"more", 8).unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(fs.read(path()).unwrap(), b"saferiskmo");
    fs.remove_file("/ballast".as_ref()).unwrap();
    assert_eq!(fs.space(path()).unwrap().free, 10_000);
    file.write_all_at(b"more", 8).unwrap();
}

#[test]
fn a_stalled_sync_ends_when_released_and_fails_when_the_power_goes() {
    for cut in [false, true] {
        let (fs, file) = half_synced(0);
        let stall = fs.stall(|op, _| op == Op::Sync);
        let syncing = std::thread::spawn(move || file.sync());
        assert!(stall.wait_until_hit(Duration::from_secs(60)));
        assert_eq!(fs.read_durable(path()).unwrap(), b"safe");
        let _rebooted = cut.then(|| fs.power_cut());
        drop(stall);
        assert_eq!(syncing.join().unwrap().is_err(), cut);
    }
}

#[test]
fn descriptors_run_out() {
    let (fs, file) = half_synced(0);
    fs.set_descriptor_limit(1);
    assert!(fs.read(path()).is_err());
    drop(file);
    assert!(fs.read(path()).is_ok());
}
