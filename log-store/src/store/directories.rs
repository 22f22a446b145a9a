//! Creating and deleting logs.
//!
//! A directory whose name ends in `-delete` is rubbish, to us and to Kafka. A log is put together
//! under such a name and is deleted by getting one, so either happens wholly or not at all.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kafka_proto::TopicId;
use platform::FileSystem;

use super::{Session, Store};
use crate::data_dir::DataDir;
use crate::epochs::Epochs;
use crate::error::{Doing, best_effort};
use crate::log::core::Core;
use crate::log_dir::{EPOCHS_FILE, LOG, LogDir, METADATA_FILE, file_name};
use crate::parallel::in_parallel;
use crate::recovery::{History, Remains};
use crate::{Error, Log, LogConfig, LogName, Result, metadata};

const RUBBISH_SUFFIX: &str = "-delete";
/// Of a log that is kept though it is no longer wanted. Nothing opens or removes it.
const STRAY_SUFFIX: &str = "-stray";
const MAX_NAME_LEN: usize = 255;
/// Kafka keeps its metadata in this topic, by rules of its own.
pub(crate) const KAFKA_METADATA_TOPIC: &str = "__cluster_metadata";

/// Removes rubbish, and returns the logs in order of name.
pub(super) fn tidy(fs: &dyn FileSystem, root: &Path) -> Result<Vec<LogName>> {
    let mut logs = Vec::new();
    for entry in fs.list(root).doing("list", root)?.into_iter().filter(|entry| entry.is_dir) {
        let Some(name) = entry.name.to_str() else { continue };
        let deleted_log = name.strip_suffix(RUBBISH_SUFFIX).and_then(|name| name.rsplit_once('.'));
        if deleted_log.is_some_and(|(log, _)| log.parse::<LogName>().is_ok()) {
            let path = root.join(name);
            best_effort(fs.remove_dir_all(&path).doing("remove", &path));
            continue;
        }
        keep_secrets(fs, &root.join(name));
        logs.extend(name.parse().ok().filter(|log: &LogName| log.topic() != KAFKA_METADATA_TOPIC));
    }
    logs.sort_unstable();
    Ok(logs)
}

/// `TOPIC-PARTITION.UNIQUE` and a suffix, with the topic shortened to fit.
fn unique_path(data: &DataDir, log: &LogName, suffix: &str) -> PathBuf {
    let suffix = format!("-{}.{:032x}{suffix}", log.partition(), fastrand::u128(..));
    let topic = &log.topic()[..log.topic().len().min(MAX_NAME_LEN - suffix.len())];
    data.root.join(format!("{topic}{suffix}"))
}

impl Store {
    /// Partition 0 of `topic`, which is created if need be and then keeps every record.
    pub fn log(&self, topic: &str) -> Result<Log> {
        self.get_or_create(topic, &Arc::default())
    }

    /// Like [`Store::log`], and gives the log these settings. They are not stored, so give them
    /// at each start.
    pub fn log_with(&self, topic: &str, config: LogConfig) -> Result<Log> {
        let config = Arc::new(config);
        let log = self.get_or_create(topic, &config)?;
        log.set_config(config).map(|()| log)
    }

    fn get_or_create(&self, topic: &str, config: &Arc<LogConfig>) -> Result<Log> {
        let name = LogName::new(topic, 0)?;
        let mut session = self.0.session()?;
        let log = match self.get(&name) {
            Some(log) => log,
            None if session.is_unopened(&name) => {
                let mut only_this = |other: &LogName| (*other == name).then(|| Arc::clone(config));
                self.open_unopened(&mut session, &mut only_this)?.remove(0)
            }
            None => self.create_named(&session, vec![name], None, config)?.remove(0),
        };
        log.check().map(|()| log)
    }

    /// Durably creates partitions of a topic, and returns them in the order given. If that fails
    /// none is left, though a crash may leave some.
    pub fn create(
        &self,
        topic: &str,
        partitions: impl IntoIterator<Item = i32>,
        topic_id: Option<TopicId>,
        config: impl Into<Arc<LogConfig>>,
    ) -> Result<Vec<Log>> {
        let names = partitions.into_iter().map(|partition| LogName::new(topic, partition));
        let names = names.collect::<Result<_>>()?;
        self.create_named(&*self.0.session()?, names, topic_id, &config.into())
    }

    fn create_named(
        &self,
        session: &Session,
        names: Vec<LogName>,
        topic_id: Option<TopicId>,
        config: &Arc<LogConfig>,
    ) -> Result<Vec<Log>> {
        let data = &self.0.data;
        config.validate()?;
        let mut new = BTreeSet::new();
        for name in &names {
            let taken = self.0.logs.read().contains_key(name) || session.is_unopened(name);
            if taken || name.topic() == KAFKA_METADATA_TOPIC || !new.insert(name) {
                return Err(Error::Exists(name.clone()));
            }
        }
        // The marks of a deleted log of the same name would make a new one look damaged.
        data.make_checkpoints_safe()?;

        let dir = |name| LogDir::new(Arc::clone(data), name, Arc::clone(config));
        let dirs: Vec<_> = names.into_iter().map(dir).collect();
        let mut paths: Vec<_> =
            dirs.iter().map(|dir| unique_path(data, &dir.name, RUBBISH_SUFFIX)).collect();
        let created = build(data, &dirs, &mut paths, topic_id).and_then(|()| {
            let cores = in_parallel(&dirs, |dir| Core::open(Arc::clone(dir), History::Intact));
            cores.iter().try_for_each(|core| core.usable().map(drop)).map(|()| cores)
        });
        if created.is_err() {
            // Some were never made, and the first error is the one worth reporting.
            paths.iter().for_each(|path| drop(data.fs().remove_dir_all(path)));
        }
        Ok(self.admit(created?))
    }

    /// Durably deletes logs, offline ones too. Their names are free at once, and their files go
    /// after `file.delete.delay.ms`.
    pub fn delete(&self, logs: &[Log]) -> Result<()> {
        self.remove(logs, Remains::Discard)
    }

    /// Like [`Store::delete`], but each log's directory stays, as `TOPIC-PARTITION.UNIQUE-stray`.
    /// No store opens or removes it.
    pub fn set_aside(&self, logs: &[Log]) -> Result<()> {
        self.remove(logs, Remains::SetAside)
    }

    fn remove(&self, logs: &[Log], remains: Remains) -> Result<()> {
        let suffix = if remains == Remains::Discard { RUBBISH_SUFFIX } else { STRAY_SUFFIX };
        let data = &self.0.data;
        let _session = self.0.session()?;
        let mut renamed = Vec::new();
        let outcome = logs.iter().map(|log| &log.core).try_for_each(|core| {
            let LogDir { name, path, .. } = &*core.dir;
            if !self.0.logs.read().get(name).is_some_and(|current| Arc::ptr_eq(current, core)) {
                return Ok(());
            }
            let _exclusive = core.exclusive();
            let new_path = unique_path(data, name, suffix);
            core.release_segments();
            data.empty_trash_at(path);
            core.dir.rename(path, &new_path).map_err(|error| core.go_offline(error))?;
            core.shut(Error::Deleted(name.clone()));
            self.0.logs.write().remove(name);
            renamed.push((&core.dir, new_path));
            Ok(())
        });

        // A log that a crash brings back must find its marks and its files as they were.
        let synced = data.sync();
        let gone: BTreeSet<_> = renamed.iter().map(|(dir, _)| &dir.name).collect();
        data.checkpoints.lock().retain(|log| !gone.contains(log));
        synced?;
        best_effort(data.make_checkpoints_safe());
        for (dir, path) in renamed {
            match remains {
                Remains::Discard => data.discard(path, None, dir.config().file_delete_delay_ms),
                Remains::SetAside => tracing::warn!("{} is now {}", dir.name, path.display()),
            }
        }
        data.empty_due_trash();
        outcome
    }
}

/// The topic of the log in which a broker keeps its settings and passwords. Only their owner can
/// read its files, and a dump does not print what may be secret.
#[doc(hidden)]
pub const PRIVATE_TOPIC: &str = "__amphour_metadata";

/// Whether `dir` is that log's directory, also under the name of one that is being made or removed.
pub(crate) fn holds_secrets(dir: &Path) -> bool {
    let name = dir.file_name().and_then(|name| name.to_str());
    name.and_then(|name| name.strip_prefix(PRIVATE_TOPIC))
        .is_some_and(|rest| rest.starts_with("-0"))
}

/// A broker that shares its directory through a group, and does not own it, can only warn.
fn keep_secrets(fs: &dyn FileSystem, dir: &Path) {
    if holds_secrets(dir)
        && let Err(error) = fs.make_private(dir)
    {
        tracing::warn!(
            "{} holds passwords, and cannot be closed to others: {error}",
            dir.display()
        );
    }
}

/// Makes each log under its name in `paths`, and then moves it, and that name, into place.
fn build(
    data: &DataDir,
    dirs: &[Arc<LogDir>],
    paths: &mut [PathBuf],
    topic_id: Option<TopicId>,
) -> Result<()> {
    let fs = data.fs();
    let mut epochs = Epochs::default();
    epochs.begin(0, 0);
    let made = in_parallel(paths, |dir| {
        fs.create_dir(dir)?;
        keep_secrets(fs, dir);
        fs.write(&dir.join(file_name(0, LOG)), &[])?;
        // Not synced: it is made again from the batches if it is lost.
        fs.write(&dir.join(EPOCHS_FILE), &epochs.encode())?;
        topic_id.map_or(Ok(()), |id| fs.write(&dir.join(METADATA_FILE), &metadata::encode(id)))
    });
    made.into_iter().zip(dirs).try_for_each(|(made, dir)| made.doing("create", &dir.path))?;

    let metadata = paths.iter().filter(|_| topic_id.is_some()).map(|dir| dir.join(METADATA_FILE));
    let unsynced: Vec<_> = metadata.chain(paths.iter().cloned()).collect();
    fs.sync_many(&unsynced).doing("sync files in", &data.root)?;
    for (path, dir) in paths.iter_mut().zip(dirs) {
        fs.rename(path, &dir.path).doing("create", &dir.path)?;
        path.clone_from(&dir.path);
    }
    data.sync()
}
