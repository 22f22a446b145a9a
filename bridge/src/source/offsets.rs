//! Reading and changing a connector's position from outside.

use std::collections::BTreeMap;

use amps_proto::{Bookmark, Replay};
use serde::{Deserialize, Serialize};

use super::handover::fits;
use super::ledger::Position;
use super::mode::Mode;
use super::storage::{Checkpoint, Checkpoints, Store};
use super::{Context, SourceError};
use crate::config::SourceConfig;

/// How far one task of a bookmark subscription has got.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskOffset {
    /// The task's number.
    pub task: u32,
    /// An AMPS client that subscribes from here misses none of the task's later messages.
    pub bookmark: String,
    /// When AMPS processed the last message, in milliseconds since the Unix epoch.
    pub time_ms: Option<i64>,
    /// The last sequence number that was handled from each publisher.
    pub sequences: BTreeMap<u64, u64>,
}

impl Context {
    /// The position of each task that has one, as of its last checkpoint. Only a bookmark
    /// subscription has any.
    pub async fn read_offsets(
        &self,
        config: &SourceConfig,
    ) -> Result<Vec<TaskOffset>, SourceError> {
        let mode = Mode::of(config);
        if !mode.is_replay() {
            return Ok(Vec::new());
        }
        let checkpoints = Store::read(self, config).await?.into_values();
        let offset = |Checkpoint { task, position, .. }| {
            let (bookmark, time_ms) = (position.handoff()?, position.time_ms());
            Some(TaskOffset { task, bookmark, time_ms, sequences: position.sequences() })
        };
        Ok(checkpoints.filter(|checkpoint| checkpoint.mode == mode).filter_map(offset).collect())
    }

    /// Makes each of these tasks go on from a bookmark, or with `None` from the connector's
    /// `bookmark` setting, and store all that follows even if it has done so before.
    ///
    /// The connector must be stopped.
    pub async fn alter_offsets(
        &self,
        config: &SourceConfig,
        changes: &[(u32, Option<String>)],
    ) -> Result<(), SourceError> {
        let refuse = |why: String| Err(SourceError::Settings(why));
        if !Mode::of(config).is_replay() {
            return refuse("only a bookmark subscription has offsets to alter".into());
        }
        let store = Store::open(self, config).await?;
        let (mut checkpoints, fresh) = (store.all(), after_reset(config));
        if !fits(&checkpoints, config) {
            let is_changed = |task| changes.iter().any(|change| change.0 == task);
            if checkpoints.values().any(|it| it.position.has_started())
                && !(0..config.tasks).all(is_changed)
            {
                return refuse(
                    "the stored offsets are for another filter or task count; give one for every task"
                        .into(),
                );
            }
            checkpoints.clone_from(&fresh);
        }
        for (task, bookmark) in changes {
            let Some(mut checkpoint) = fresh.get(task).cloned() else {
                return refuse(format!("there is no task {task}: tasks.max is {}", config.tasks));
            };
            if let Some(bookmark) = bookmark {
                checkpoint.position = Position::at(checked(bookmark.trim())?);
            }
            checkpoints.insert(*task, checkpoint);
        }
        store.replace(checkpoints).await
    }

    /// Forgets the connector's position, so that it starts again from its `bookmark` setting.
    /// After this, `MOST_RECENT` means the oldest message.
    ///
    /// The connector must be stopped.
    pub async fn reset_offsets(&self, config: &SourceConfig) -> Result<(), SourceError> {
        Store::open_to_reset(self, config).await?.replace(after_reset(config)).await
    }
}

fn after_reset(config: &SourceConfig) -> Checkpoints {
    let mut checkpoints = Checkpoint::fresh(config);
    checkpoints.values_mut().for_each(|it| it.position.reset = it.mode.is_replay());
    checkpoints
}

fn checked(bookmark: &str) -> Result<&str, SourceError> {
    // AMPS calls bookmarks opaque, so whatever it could have written has to be accepted back.
    let may_be_opaque =
        bookmark.starts_with(|c: char| c.is_ascii_digit()) && bookmark.ends_with('|');
    match bookmark.parse::<Replay>() {
        _ if bookmark.eq_ignore_ascii_case("EPOCH") => Ok(Bookmark::EPOCH),
        _ if bookmark.eq_ignore_ascii_case("NOW") => Ok(Bookmark::NOW),
        Err(why) if !may_be_opaque => Err(SourceError::Settings(why.to_string())),
        _ => Ok(bookmark),
    }
}
