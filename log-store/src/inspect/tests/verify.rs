use platform::{Op, Verdict};

use super::*;
use crate::CleanupPolicy;
use crate::checkpoint::Mark;
use crate::log_dir::{EPOCHS_FILE, METADATA_FILE, OFFSET_INDEX, SNAPSHOT, TIME_INDEX, TXN_INDEX};

fn places(findings: &[Finding]) -> Vec<(PathBuf, u64)> {
    findings.iter().map(|finding| (finding.file.clone(), finding.position)).collect()
}

#[test]
fn a_sound_store_is_counted_and_has_no_findings() {
    let disk = Disk::filled(0);
    for path in [ROOT, DIR] {
        let summary = disk.at(path).verify(|finding| panic!("{finding}")).unwrap();
        assert_eq!((summary.logs, summary.segments, summary.records), (1, 3, 24));
    }
    assert_eq!(disk.at(segment(8)).verify(|finding| panic!("{finding}")).unwrap().records, 8);
}

#[test]
fn progress_adds_up_to_the_size() {
    let disk = Disk::filled(0);
    disk.spoil(8, 10);
    let (sender, advances) = std::sync::mpsc::channel();
    let inspector = disk.at(ROOT).with_progress(move |bytes| sender.send(bytes).unwrap());
    inspector.verify(|_| {}).unwrap();
    let size = 3 * disk.read(&segment(0)).len() as u64;
    assert_eq!((advances.try_iter().sum(), inspector.size()), (size, size));
}

#[test]
fn verifying_and_dumping_only_read() {
    let disk = Disk::filled(0);
    disk.spoil(0, 2);
    disk.0.remove_file(&file(8, OFFSET_INDEX)).unwrap();
    disk.0.intercept(|op, path| match op {
        Op::Read => Verdict::Proceed,
        _ => panic!("{op:?} on {}", path.display()),
    });
    assert_eq!(disk.verify().len(), 2);
    assert_eq!(disk.at(ROOT).dump(&Default::default(), std::io::sink()).unwrap(), 1);
}

#[test]
fn what_a_kill_leaves_is_sound() {
    let disk = Disk::filled(0);
    let log = disk.open().unwrap();
    transact(&log, 0, Outcome::Abort);
    log.roll().unwrap();
    transact(&log, 1, Outcome::Abort);
    assert_eq!(Disk(disk.0.kill()).verify(), []);
}

#[test]
fn the_gaps_that_compaction_leaves_are_sound() {
    let disk = Disk::filled(0);
    let log = disk.open().unwrap();
    log.set_config(LogConfig { cleanup_policy: CleanupPolicy::COMPACT, ..(*log.config()).clone() })
        .unwrap();
    log.compact().unwrap();
    drop(log);
    assert_eq!(disk.served(), (15..END).collect::<Vec<_>>());
    assert_eq!(disk.verify(), []);
}

#[test]
fn any_changed_byte_of_an_index_is_found_at_its_entry_and_mended() {
    for (extension, entry_len) in [(OFFSET_INDEX, 8), (TIME_INDEX, 12)] {
        let path = file(0, extension);
        let sound = Disk::filled(0).read(&path);
        assert_eq!(sound.len(), 3 * entry_len);
        for position in 0..sound.len() {
            let disk = Disk::filled(0);
            // A smaller change could name the other record of the same batch, which is no fault.
            disk.edit(&path, |bytes| bytes[position] ^= 8);
            let entry = position - position % entry_len;
            assert_eq!(places(&disk.repair()), [(path.clone(), entry as u64)], "byte {position}");
            assert_eq!(disk.served(), all_but(&[]));
        }
    }
}

#[test]
fn an_index_that_is_missing_or_cut_short_is_found() {
    let disk = Disk::filled(0);
    let log = disk.open().unwrap();
    transact(&log, 0, Outcome::Abort);
    drop(log);
    disk.0.remove_file(&file(0, OFFSET_INDEX)).unwrap();
    disk.edit(&file(8, TIME_INDEX), |bytes| bytes.truncate(12));
    disk.0.remove_file(&file(16, TXN_INDEX)).unwrap();

    let expected =
        [(file(0, OFFSET_INDEX), 0), (file(8, TIME_INDEX), 12), (file(16, TXN_INDEX), 0)];
    assert_eq!(places(&disk.repair()), expected);
    assert_eq!(disk.served(), all_but(&[]));
}

#[test]
fn a_malformed_small_file_is_found_and_set_aside() {
    let checkpoints = Mark::ALL.map(|mark| Path::new(ROOT).join(mark.file_name()));
    let others = [EPOCHS_FILE, METADATA_FILE].map(|name| Path::new(DIR).join(name));
    for path in checkpoints.into_iter().chain(others).chain([file(END, SNAPSHOT)]) {
        let disk = Disk::filled(0);
        disk.flip(&path, 0);
        let spoilt = disk.read(&path);
        assert_eq!(disk.at(&path).verify(|_| {}).unwrap().findings, 1);
        assert_eq!(places(&disk.repair()), [(path.clone(), 0)]);
        assert_eq!(disk.read(&path.with_added_extension("0.bad")), spoilt);
        assert_eq!(disk.served(), all_but(&[]));
    }
}

#[test]
fn a_checkpoint_beyond_the_end_of_the_log_is_found_and_lowered() {
    let disk = Disk::filled(0);
    let path = Path::new(ROOT).join(Mark::HighWatermark.file_name());
    disk.edit(&path, |bytes| *bytes = b"0\n1\norders 0 99\n".to_vec());
    assert_eq!(disk.repair()[0].problem, "it has offset 99 for orders-0, which ends at 24");
    assert_eq!(disk.read(&path), b"0\n1\norders 0 24\n");
}

#[test]
fn a_path_that_is_none_of_ours_is_refused() {
    let disk = Disk::filled(0);
    disk.0.create_dir(Path::new("/photos")).unwrap();
    disk.0.write(Path::new("/photos/cat.png"), b"").unwrap();
    let refusal = |path| Inspector::on(Arc::new(disk.0.clone()), path).unwrap_err().to_string();
    assert!(refusal("/photos").contains("neither a data directory nor"));
    assert!(refusal("/photos/cat.png").contains("not named like a segment"));
}
