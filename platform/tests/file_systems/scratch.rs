//! A power cut on real files leaves what it leaves in the simulation.

use std::path::Path;

use platform::{FileSystem, OpenMode, ScratchFileSystem, SimFileSystem};

fn scribble(fs: &dyn FileSystem, dir: &Path, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    fs.create_dir_all(&dir.join("old")).unwrap();
    let file = fs.open(&dir.join("old/f"), OpenMode::Create).unwrap();
    fs.sync_dir(&dir.join("old")).unwrap();
    for step in 1..40 {
        match rng.u8(..8) {
            0 => file.sync(),
            1 => file.preallocate(rng.u64(..60_000)),
            _ => file.write_all_at(&vec![step; rng.usize(1..20_000)], rng.u64(..40_000)),
        }
        .unwrap();
    }
    fs.rename(&dir.join("old"), &dir.join("new")).unwrap();
    fs.sync_dir(dir).unwrap();
    file.write_all_at(b"after the rename", 3).unwrap();
}

#[test]
fn a_power_cut_takes_back_every_unsynced_write_and_no_other() {
    for seed in 0..40 {
        let dir = tempfile::tempdir().unwrap();
        let (real, simulated) = (ScratchFileSystem::new(false), SimFileSystem::new(seed));
        scribble(&real, dir.path(), seed);
        scribble(&simulated, dir.path(), seed);
        let path = dir.path().join("new/f");
        let expected = simulated.power_cut_losing_all().read(&path).unwrap();
        assert!(real.power_cut().unwrap().read(&path).unwrap() == expected, "seed {seed}");
    }
}

#[test]
fn handles_from_before_a_power_cut_are_dead() {
    let (dir, fs) = (tempfile::tempdir().unwrap(), ScratchFileSystem::new(false));
    let path = dir.path().join("f");
    let file = fs.open(&path, OpenMode::Create).unwrap();
    file.write_all_at(&[7; 10_000], 0).unwrap();
    // SAFETY: the bytes are written, and only the power cut takes them away.
    let mapping = unsafe { file.map() }.unwrap();
    let next = fs.power_cut().unwrap();
    assert!(mapping.read_exact_at(&mut [0], 9_000).is_err());
    assert!(file.write_all_at(b"late", 0).is_err() && fs.remove_file(&path).is_err());
    assert_eq!(next.read(&path).unwrap(), b"");
}

/// The last step of `write_atomic`, which must not fail for what a reader of the file does.
#[test]
fn a_sync_that_is_only_noted_does_not_need_its_directory() {
    let gone = tempfile::tempdir().unwrap().path().to_owned();
    ScratchFileSystem::new(false).sync_dir(&gone).unwrap();
    assert!(ScratchFileSystem::new(true).sync_dir(&gone).is_err());
}
