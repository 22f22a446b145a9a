//! The file layer's traits, over a simulated machine.

use std::fmt;
use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::SimFileSystem;
use super::contents::Contents;
use super::machine::{Op, State, Verdict};
use super::tree::Node;
use crate::{DirEntry, File, FileLock, FileSystem, Mapping, Metadata, OpenMode, Space};

impl SimFileSystem {
    fn enter(&self, op: Op, path: &Path) -> io::Result<MutexGuard<'_, State>> {
        self.machine.enter(self.process, op, path)
    }

    fn admit(&self, op: Op, path: &Path) -> io::Result<(MutexGuard<'_, State>, Verdict)> {
        self.machine.admit(self.process, op, path)
    }

    /// Changes a file, and keeps its time and the disk's use up to date.
    fn modify<T>(
        &self,
        state: &mut State,
        file: &Mutex<Contents>,
        change: impl FnOnce(&mut Contents) -> T,
    ) -> T {
        let mut file = file.lock();
        state.used -= file.stored_bytes();
        file.modified_ms = self.machine.clock.wall_ms();
        let result = change(&mut file);
        state.used += file.stored_bytes();
        result
    }

    fn remove(&self, path: &Path, check: fn(Node) -> io::Result<()>) -> io::Result<()> {
        let mut state = self.enter(Op::Remove, path)?;
        let node = state.root.find(path)?;
        check(node.clone())?;
        let (dir, name) = state.root.place(path)?;
        dir.lock().change(vec![(name.into(), None)]);
        state.used -= node.unlink();
        Ok(())
    }
}

impl FileSystem for SimFileSystem {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn File>> {
        let may_create = matches!(mode, OpenMode::Create | OpenMode::Replace);
        let mut state = self.enter(if may_create { Op::Create } else { Op::Read }, path)?;
        if state.open_files >= state.descriptor_limit {
            return Err(rustix::io::Errno::MFILE.into());
        }
        let (dir, name) = state.root.place(path)?;
        let found = dir.lock().names().get(name).cloned();
        let is_new = found.is_none();
        let contents = match found {
            Some(node) => node.into_file()?,
            None if may_create => {
                let contents = Arc::default();
                dir.lock().change(vec![(name.into(), Some(Node::File(Arc::clone(&contents))))]);
                contents
            }
            None => return Err(ErrorKind::NotFound.into()),
        };
        if is_new || mode == OpenMode::Replace {
            self.modify(&mut state, &contents, |file| file.set_len(0));
        }
        state.open_files += 1;
        let inode = Inode { fs: self.clone(), path: path.into(), contents };
        Ok(Arc::new(SimFile { inode, writable: mode != OpenMode::Read }))
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        Ok(match self.enter(Op::Read, path)?.root.find(path)? {
            Node::Dir(_) => Metadata { size: 0, modified_ms: 0, is_dir: true },
            Node::File(file) => {
                let file = file.lock();
                Metadata { size: file.len(), modified_ms: file.modified_ms, is_dir: false }
            }
        })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let dir = self.enter(Op::Read, dir)?.root.find(dir)?.into_dir()?;
        let dir = dir.lock();
        // Backwards, so that a caller who counts on an order finds out.
        let entries = dir.names().iter().rev().map(|(name, node)| DirEntry {
            name: name.clone(),
            is_dir: matches!(node, Node::Dir(_)),
        });
        Ok(entries.collect())
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        let state = self.enter(Op::Create, dir)?;
        if state.root.find(dir).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let (parent, name) = state.root.place(dir)?;
        parent.lock().change(vec![(name.into(), Some(Node::Dir(Arc::default())))]);
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.enter(Op::Rename, from)?;
        let node = state.root.find(from)?;
        let ((dir, old), (target_dir, new)) = (state.root.place(from)?, state.root.place(to)?);
        if !Arc::ptr_eq(&dir, &target_dir) {
            return Err(ErrorKind::CrossesDevices.into());
        }
        if old == new {
            return Ok(());
        }
        match (state.root.find(to), &node) {
            (Ok(replaced @ Node::File(_)), Node::File(_)) => state.used -= replaced.unlink(),
            (Ok(_), _) => return Err(ErrorKind::AlreadyExists.into()),
            (Err(_), _) => {}
        }
        dir.lock().change(vec![(old.into(), None), (new.into(), Some(node))]);
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.remove(path, |node| node.into_file().map(drop))
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.remove(dir, |node| node.into_dir().map(drop))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let (state, verdict) = self.admit(Op::SyncDir, dir)?;
        if state.open_files >= state.descriptor_limit {
            return Err(rustix::io::Errno::MFILE.into());
        }
        let dir = state.root.find(dir)?.into_dir()?;
        match verdict {
            Verdict::Fail(kind) => return Err(kind.into()),
            Verdict::SkipSync => {}
            _ => dir.lock().sync(),
        }
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn FileLock>> {
        self.open(path, OpenMode::Create)?;
        if !self.enter(Op::Read, path)?.locks.insert(path.into()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(SimLock { fs: self.clone(), path: path.into() }))
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        let state = self.enter(Op::Read, path)?;
        Ok(Space { total: state.capacity, free: state.room(), usable: state.room() })
    }

    fn descriptor_limit(&self) -> u64 {
        self.machine.state.lock().descriptor_limit
    }
}

/// A file's contents, and the path by which they were opened.
#[derive(Clone)]
struct Inode {
    fs: SimFileSystem,
    path: PathBuf,
    contents: Arc<Mutex<Contents>>,
}

impl Inode {
    fn read<T>(&self, look: impl FnOnce(&Contents) -> io::Result<T>) -> io::Result<T> {
        let _state = self.fs.enter(Op::Read, &self.path)?;
        look(&self.contents.lock())
    }

    fn resize(&self, change: impl FnOnce(&mut Contents)) -> io::Result<()> {
        let mut state = self.fs.enter(Op::Resize, &self.path)?;
        self.fs.modify(&mut state, &self.contents, change);
        Ok(())
    }
}

impl fmt::Debug for Inode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

#[derive(Debug)]
struct SimFile {
    inode: Inode,
    writable: bool,
}

impl SimFile {
    fn for_writing(&self) -> io::Result<&Inode> {
        if self.writable { Ok(&self.inode) } else { Err(ErrorKind::PermissionDenied.into()) }
    }
}

impl File for SimFile {
    fn size(&self) -> io::Result<u64> {
        self.inode.read(|file| Ok(file.len()))
    }

    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.inode.read(|file| file.read(buffer, position))
    }

    fn write_all_vectored_at(
        &self,
        parts: &mut [IoSlice<'_>],
        mut position: u64,
    ) -> io::Result<()> {
        let Inode { fs, path, contents } = self.for_writing()?;
        let (mut state, verdict) = fs.admit(Op::Write, path)?;
        let total: usize = parts.iter().map(|part| part.len()).sum();
        let (mut left, outcome) = match verdict {
            Verdict::Fail(kind) => (state.rng.usize(..total.max(1)), Err(kind.into())),
            _ => (total, Ok(())),
        };
        let mut room = state.room();
        fs.modify(&mut state, contents, |file| {
            for part in parts {
                let part = &part[..left.min(part.len())];
                file.write(part, position, &mut room)?;
                position += part.len() as u64;
                left -= part.len();
            }
            outcome
        })
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.for_writing()?.resize(|file| file.set_len(len))
    }

    fn sync(&self) -> io::Result<()> {
        let Inode { fs, path, contents } = &self.inode;
        let (_state, verdict) = fs.admit(Op::Sync, path)?;
        match verdict {
            Verdict::Fail(kind) => {
                contents.lock().fail_sync();
                return Err(kind.into());
            }
            Verdict::SkipSync => {}
            _ => contents.lock().sync(),
        }
        Ok(())
    }

    fn set_modified_ms(&self, wall_ms: i64) -> io::Result<()> {
        self.inode.resize(|file| file.modified_ms = wall_ms)
    }

    unsafe fn map(&self) -> io::Result<Arc<dyn Mapping>> {
        Ok(Arc::new(SimMapping { inode: self.inode.clone(), size: self.size()? }))
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        let mut state = self.inode.fs.machine.state.lock();
        if state.process == self.inode.fs.process {
            state.open_files -= 1;
        }
    }
}

#[derive(Debug)]
struct SimMapping {
    inode: Inode,
    size: u64,
}

impl Mapping for SimMapping {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let end = position.saturating_add(buffer.len() as u64);
        if end > self.size {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.inode.read(|file| {
            assert!(end <= file.len(), "SIGBUS: {:?} was cut under its mapping", self.inode);
            file.read(buffer, position)
        })
    }
}

#[derive(Debug)]
struct SimLock {
    fs: SimFileSystem,
    path: PathBuf,
}

impl FileLock for SimLock {}

impl Drop for SimLock {
    fn drop(&mut self) {
        let mut state = self.fs.machine.state.lock();
        if state.process == self.fs.process {
            state.locks.remove(&self.path);
        }
    }
}
