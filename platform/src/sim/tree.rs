//! Simulated directories: the names that programs see, and those that the disk holds.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Component, Path};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::contents::Contents;

#[derive(Debug, Clone)]
pub(super) enum Node {
    File(Arc<Mutex<Contents>>),
    Dir(Arc<Mutex<Dir>>),
}

impl Node {
    /// Finds `path` below this directory. Relative and absolute paths mean the same.
    pub(super) fn find(&self, path: &Path) -> io::Result<Self> {
        self.walk(path, |dir| &dir.cached)
    }

    /// Finds `path` by synced names alone.
    pub(super) fn find_durable(&self, path: &Path) -> io::Result<Self> {
        self.walk(path, |dir| &dir.durable)
    }

    fn walk(&self, path: &Path, names: fn(&Dir) -> &Names) -> io::Result<Self> {
        path.components().try_fold(self.clone(), |node, component| match component {
            Component::Normal(name) => {
                names(&node.into_dir()?.lock()).get(name).cloned().ok_or(ErrorKind::NotFound.into())
            }
            Component::ParentDir => Err(ErrorKind::Unsupported.into()),
            _ => Ok(node),
        })
    }

    /// The directory that would hold `path`, and its name there.
    pub(super) fn place<'a>(&self, path: &'a Path) -> io::Result<(Arc<Mutex<Dir>>, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok((self.find(parent)?.into_dir()?, name))
    }

    pub(super) fn into_dir(self) -> io::Result<Arc<Mutex<Dir>>> {
        match self {
            Self::Dir(dir) => Ok(dir),
            Self::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub(super) fn into_file(self) -> io::Result<Arc<Mutex<Contents>>> {
        match self {
            Self::File(file) => Ok(file),
            Self::Dir(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    /// Returns the disk space that this frees.
    pub(super) fn unlink(&self) -> u64 {
        match self {
            Self::File(file) => {
                let mut file = file.lock();
                let freed = file.stored_bytes();
                file.unlinked = true;
                freed
            }
            Self::Dir(dir) => dir.lock().cached.values().map(Self::unlink).sum(),
        }
    }

    /// Keeps what was synced and, given `luck`, a random part of the rest. Returns the disk space
    /// then in use.
    pub(super) fn lose_power(&self, mut luck: Option<&mut Rng>) -> u64 {
        match self {
            Self::File(file) => {
                let mut file = file.lock();
                file.unlinked = false;
                file.lose_power(luck);
                file.stored_bytes()
            }
            Self::Dir(dir) => {
                let mut dir = dir.lock();
                dir.lose_power(luck.as_deref_mut());
                dir.cached.values().map(|node| node.lose_power(luck.as_deref_mut())).sum()
            }
        }
    }
}

type Names = BTreeMap<OsString, Node>;

/// Names that change together or not at all. `None` removes one.
type Change = Vec<(OsString, Option<Node>)>;

#[derive(Debug, Default)]
pub(super) struct Dir {
    cached: Names,
    durable: Names,
    unsynced: Vec<Change>,
}

impl Dir {
    pub(super) fn names(&self) -> &Names {
        &self.cached
    }

    pub(super) fn change(&mut self, change: Change) {
        apply(&mut self.cached, change.clone());
        self.unsynced.push(change);
    }

    pub(super) fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            apply(&mut self.durable, change);
        }
    }

    /// Changes to different names reach the disk in any order, and those to one name in order.
    fn lose_power(&mut self, mut luck: Option<&mut Rng>) {
        let mut held_back = BTreeSet::new();
        for change in self.unsynced.drain(..) {
            let possible = change.iter().all(|(name, _)| !held_back.contains(name));
            if possible && luck.as_mut().is_some_and(|rng| rng.u8(0..3) > 0) {
                apply(&mut self.durable, change);
            } else {
                held_back.extend(change.into_iter().map(|(name, _)| name));
            }
        }
        self.cached = self.durable.clone();
    }
}

fn apply(names: &mut Names, change: Change) {
    for (name, node) in change {
        match node {
            Some(node) => names.insert(name, node),
            None => names.remove(&name),
        };
    }
}
