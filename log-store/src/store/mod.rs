//! A data directory and its logs.

mod directories;
mod maintenance;
mod options;

use std::collections::BTreeMap;
use std::fmt;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::{Mutex, MutexGuard, RwLock};
use platform::FileLock;

pub use self::directories::PRIVATE_TOPIC;
pub(crate) use self::directories::{KAFKA_METADATA_TOPIC, holds_secrets};
pub use self::maintenance::Maintenance;
pub use self::options::{Commit, StoreOptions};
use crate::checkpoint::{Checkpoints, Mark};
use crate::data_dir::DataDir;
use crate::error::{Doing, best_effort, if_found};
use crate::log::checkpoint::{Active, checkpoint};
use crate::log::core::Core;
use crate::log_dir::LogDir;
use crate::parallel::in_parallel;
use crate::recovery::History;
use crate::{Error, Log, LogConfig, LogName, Result};

pub(crate) const LOCK_FILE: &str = ".lock";
pub(crate) const CLEAN_STOP_FILE: &str = ".kafka_cleanshutdown";
const CLEAN_STOP_CONTENTS: &[u8] = br#"{"version":0,"brokerEpoch":-1}"#;

/// A directory of logs, laid out as a Kafka broker's, that this process has to itself.
///
/// Clones are the same store. It closes cleanly when the last clone and the last [`Log`] are
/// dropped, or earlier by [`Store::close`], which also reports errors.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    data: Arc<DataDir>,
    history: History,
    logs: RwLock<BTreeMap<LogName, Arc<Core>>>,
    /// Held while logs are opened, created, deleted or closed. `None` once the store is closed.
    session: Mutex<Option<Session>>,
}

struct Session {
    _lock: Box<dyn FileLock>,
    /// Logs that are on disk and have not been opened, in order.
    unopened: Vec<LogName>,
}

impl Session {
    fn is_unopened(&self, name: &LogName) -> bool {
        self.unopened.binary_search(name).is_ok()
    }
}

impl Store {
    /// Opens a directory, creating it if need be, and recovers its logs. They keep every record.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let config = Arc::new(LogConfig::default());
        Self::open_with(dir, StoreOptions::default(), |_| Some(Arc::clone(&config)))
    }

    /// Like [`Store::open`], with `config_for` giving each log's settings, or `None` to leave its
    /// directory alone. A log that is damaged does not fail this, but is [offline](Log::check).
    ///
    /// Directories that are not named like a log are left alone too, and so is Kafka's
    /// `__cluster_metadata-0`.
    pub fn open_with(
        dir: impl AsRef<Path>,
        options: StoreOptions,
        config_for: impl FnMut(&LogName) -> Option<Arc<LogConfig>>,
    ) -> Result<Self> {
        let (root, fs) = (dir.as_ref(), Arc::clone(&options.fs));
        fs.create_dir_all(root).doing("create", root)?;
        let _lock = fs.lock(&root.join(LOCK_FILE)).map_err(|cause| match cause.kind() {
            ErrorKind::WouldBlock => Error::Locked(root.into()),
            _ => Error::io("lock", root, cause),
        })?;
        // A process that was killed may have renamed a log or a checkpoint and not synced that.
        fs.sync_dir(root).doing("sync", root)?;

        let clean_stop = root.join(CLEAN_STOP_FILE);
        let was_clean = if_found(fs.metadata(&clean_stop).doing("read", &clean_stop))?.is_some();
        let mut checkpoints = Checkpoints::read(&*fs, root)?;
        let crashed = !was_clean && checkpoints.is_saved(Mark::RecoveryPoint);
        let unopened = directories::tidy(&*fs, root)?;
        checkpoints.retain(|log| unopened.binary_search(log).is_ok());

        let shared = Shared {
            data: Arc::new(DataDir::new(root.into(), options, checkpoints)),
            history: if crashed { History::Crash } else { History::Intact },
            logs: RwLock::default(),
            session: Mutex::new(Some(Session { _lock, unopened })),
        };
        let store = Self(Arc::new(shared));
        store.open_logs(config_for)?;
        Ok(store)
    }

    /// Opens more of the logs that have been left alone, and returns them. It is for settings
    /// that are kept in one of the logs.
    pub fn open_logs(
        &self,
        mut config_for: impl FnMut(&LogName) -> Option<Arc<LogConfig>>,
    ) -> Result<Vec<Log>> {
        let mut session = self.0.session()?;
        self.open_unopened(&mut session, &mut config_for)
    }

    fn open_unopened(
        &self,
        session: &mut Session,
        config_for: &mut dyn FnMut(&LogName) -> Option<Arc<LogConfig>>,
    ) -> Result<Vec<Log>> {
        let data = &self.0.data;
        let mut dirs = Vec::new();
        for name in &session.unopened {
            if let Some(config) = config_for(name) {
                config.validate()?;
                dirs.push(LogDir::new(Arc::clone(data), name.clone(), config));
            }
        }
        let cores = Core::open_all(&dirs, self.0.history);
        // Nothing is lost if this fails, and a store must open on a full disk.
        best_effort(checkpoint(data, &cores, Active::StayOpen));
        data.make_checkpoints_safe()?;

        // From here on the files are no longer as a clean stop leaves them.
        let clean_stop = data.root.join(CLEAN_STOP_FILE);
        if if_found(data.fs().remove_file(&clean_stop).doing("remove", &clean_stop))?.is_some() {
            data.sync()?;
        }
        let logs = self.admit(cores);
        session.unopened.retain(|name| !self.0.logs.read().contains_key(name));
        Ok(logs)
    }

    fn admit(&self, cores: Vec<Arc<Core>>) -> Vec<Log> {
        in_parallel(&cores, |core| core.activate());
        let named = cores.iter().map(|core| (core.dir.name.clone(), Arc::clone(core)));
        self.0.logs.write().extend(named);
        cores.into_iter().map(|core| Log::new(self, core)).collect()
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        &self.0.data.root
    }

    /// An open log, which may be offline.
    pub fn get(&self, name: &LogName) -> Option<Log> {
        self.0.logs.read().get(name).map(|core| Log::new(self, Arc::clone(core)))
    }

    /// Every open log, in order of name.
    pub fn logs(&self) -> Vec<Log> {
        self.0.cores().into_iter().map(|core| Log::new(self, core)).collect()
    }

    /// Syncs every log and records that, so that a start after a crash checks only what comes
    /// later. Logs that have not changed cost no I/O.
    pub fn checkpoint(&self) -> Result<()> {
        let data = &self.0.data;
        data.bytes_since_checkpoint.store(0, Ordering::Relaxed);
        checkpoint(data, &self.0.cores(), Active::StayOpen)
    }

    /// Syncs and closes every log and gives up the directory. Operations then fail with
    /// [`Error::Closed`]. Closing again does nothing.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }
}

impl Shared {
    fn session(&self) -> Result<parking_lot::MappedMutexGuard<'_, Session>> {
        MutexGuard::try_map(self.session.lock(), Option::as_mut).map_err(|_| Error::Closed)
    }

    fn cores(&self) -> Vec<Arc<Core>> {
        self.logs.read().values().cloned().collect()
    }

    fn close(&self) -> Result<()> {
        let mut slot = self.session.lock();
        let Some(session) = slot.take() else { return Ok(()) };
        let (data, cores) = (&self.data, self.cores());
        data.closing.store(true, Ordering::SeqCst);
        let cleaners: Vec<_> = cores.iter().map(|core| core.stop_cleaning()).collect();
        let closed = checkpoint(data, &cores, Active::Seal);

        let layout = data.layout.lock();
        let all_sound = cores.iter().all(|core| core.usable().is_ok())
            && (session.unopened.is_empty() || self.history == History::Intact);
        cores.iter().for_each(|core| core.shut(Error::Closed));
        data.empty_trash_at(&data.root);
        let path = data.root.join(CLEAN_STOP_FILE);
        let marked = closed.and_then(|()| match all_sound {
            true => data.fs().write_atomic(&path, CLEAN_STOP_CONTENTS).doing("write", &path),
            false => Ok(()),
        });
        data.checkpoints.lock().freeze();
        drop((layout, cleaners, session));
        marked
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        best_effort(self.close());
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.path()).finish()
    }
}
