//! What must hold on every file system: the real one, its portable fallbacks and the simulation.

use std::io::{ErrorKind, IoSlice, Read};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::path::Path;

use platform::{FileSystem, OpenMode, OsFileSystem, ScratchFileSystem, SimFileSystem};

fn on_each(test: impl Fn(&dyn FileSystem, &Path)) {
    let systems: [&dyn FileSystem; 4] = [
        &OsFileSystem::new(),
        &OsFileSystem::portable(),
        &SimFileSystem::new(1),
        &ScratchFileSystem::new(false),
    ];
    for fs in systems {
        println!("on {fs:?}");
        let temporary = tempfile::tempdir().unwrap();
        let dir = temporary.path().join("two/deep");
        fs.create_dir_all(&dir).unwrap();
        test(fs, &dir);
    }
}

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i % 251) as u8).collect()
}

#[test]
fn a_write_takes_more_parts_than_one_system_call_does() {
    on_each(|fs, dir| {
        let bytes = pattern(30_000);
        let mut parts: Vec<_> = bytes.chunks(7).map(IoSlice::new).collect();
        parts.insert(0, IoSlice::new(&[]));
        let file = fs.open(&dir.join("f"), OpenMode::Create).unwrap();
        file.write_all_vectored_at(&mut parts, 5_000).unwrap();
        assert_eq!(fs.read(&dir.join("f")).unwrap(), [vec![0; 5_000], bytes].concat());
    });
}

#[test]
fn bytes_cut_off_do_not_come_back_when_the_file_grows() {
    on_each(|fs, dir| {
        let file = fs.open(&dir.join("f"), OpenMode::Create).unwrap();
        file.write_all_at(b"abcdef", 0).unwrap();
        file.write_all_at(b"XY", 1).unwrap();
        file.set_len(4).unwrap();
        let past_the_end = file.read_exact_at(&mut [0; 2], 3).unwrap_err();
        assert_eq!(past_the_end.kind(), ErrorKind::UnexpectedEof);
        file.preallocate(6).unwrap();
        file.preallocate(2).unwrap();
        assert_eq!(fs.read(&dir.join("f")).unwrap(), b"aXYd\0\0");
    });
}

#[test]
fn open_modes_differ_in_what_they_create_and_empty() {
    on_each(|fs, dir| {
        let path = dir.join("f");
        assert_eq!(fs.open(&path, OpenMode::Write).unwrap_err().kind(), ErrorKind::NotFound);
        fs.write(&path, b"abc").unwrap();
        assert!(fs.open(&path, OpenMode::Read).unwrap().write_all_at(b"x", 0).is_err());
        assert_eq!(fs.open(&path, OpenMode::Create).unwrap().size().unwrap(), 3);
        assert_eq!(fs.open(&path, OpenMode::Replace).unwrap().size().unwrap(), 0);
    });
}

#[test]
fn a_mapping_shows_later_writes_and_ends_where_the_file_did() {
    on_each(|fs, dir| {
        let file = fs.open(&dir.join("f"), OpenMode::Create).unwrap();
        file.set_len(10_000).unwrap();
        // SAFETY: the test reads only bytes that it has written, and cuts nothing.
        let mapping = unsafe { file.map() }.unwrap();
        file.write_all_at(b"late", 9_996).unwrap();
        drop(file);
        let mut read = [0; 4];
        mapping.read_exact_at(&mut read, 9_996).unwrap();
        assert_eq!(&read, b"late");
        assert!(mapping.read_exact_at(&mut read, 9_997).is_err());
    });
}

#[test]
fn an_open_file_outlives_its_name() {
    on_each(|fs, dir| {
        fs.write(&dir.join("f"), b"old").unwrap();
        let old = fs.open(&dir.join("f"), OpenMode::Read).unwrap();
        fs.write_atomic(&dir.join("f"), b"newer").unwrap();
        assert_eq!((old.size().unwrap(), fs.metadata(&dir.join("f")).unwrap().size), (3, 5));
        let names: Vec<_> = fs.list(dir).unwrap().into_iter().map(|entry| entry.name).collect();
        assert_eq!(names, ["f"]);
        fs.remove_dir_all(dir).unwrap();
        assert_eq!(fs.list(dir).unwrap_err().kind(), ErrorKind::NotFound);
    });
}

#[test]
fn a_file_time_can_be_set() {
    on_each(|fs, dir| {
        fs.open(&dir.join("f"), OpenMode::Create).unwrap().set_modified_ms(86_400_000).unwrap();
        assert_eq!(fs.metadata(&dir.join("f")).unwrap().modified_ms, 86_400_000);
    });
}

#[test]
fn a_lock_has_one_holder_at_a_time() {
    on_each(|fs, dir| {
        let held = fs.lock(&dir.join(".lock")).unwrap();
        for _ in 0..2 {
            assert_eq!(fs.lock(&dir.join(".lock")).unwrap_err().kind(), ErrorKind::WouldBlock);
        }
        drop(held);
        fs.lock(&dir.join(".lock")).unwrap();
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_kind_of_lock_that_a_jvm_takes_is_noticed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    rustix::fs::fcntl_lock(&file, rustix::fs::FlockOperation::LockExclusive).unwrap();
    assert_eq!(OsFileSystem::new().lock(file.path()).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn many_paths_sync_together_and_a_missing_one_is_an_error() {
    on_each(|fs, dir| {
        fs.write(&dir.join("f"), b"x").unwrap();
        let mut paths = vec![dir.join("f"); 256];
        paths.push(dir.into());
        fs.sync_many(&paths).unwrap();
        paths.insert(1, dir.join("g"));
        assert_eq!(fs.sync_many(&paths).unwrap_err().kind(), ErrorKind::NotFound);
    });
}

#[test]
fn a_range_reaches_a_socket_that_keeps_filling_up() {
    on_each(|fs, dir| {
        let bytes = pattern(1 << 20);
        fs.write(&dir.join("f"), &bytes).unwrap();
        let file = fs.open(&dir.join("f"), OpenMode::Read).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut receiver, _) = listener.accept().unwrap();
        rustix::net::sockopt::set_socket_send_buffer_size(&sender, 64 * 1024).unwrap();
        sender.set_nonblocking(true).unwrap();

        let (mut sent, mut received) = (3, Vec::new());
        while sent < bytes.len() {
            match file.send_to(sender.as_fd(), sent as u64, bytes.len() - sent) {
                Ok(taken) => sent += taken,
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::WouldBlock);
                    let in_flight = (sent - 3 - received.len()) as u64;
                    (&mut receiver).take(in_flight).read_to_end(&mut received).unwrap();
                }
            }
        }
        sender.set_nonblocking(false).unwrap();
        let in_flight = (sent - 3 - received.len()) as u64;
        receiver.by_ref().take(in_flight).read_to_end(&mut received).unwrap();
        assert!(received == bytes[3..]);
        let past_the_end = file.send_to(sender.as_fd(), sent as u64, 1).unwrap_err();
        assert_eq!(past_the_end.kind(), ErrorKind::UnexpectedEof);
    });
}
