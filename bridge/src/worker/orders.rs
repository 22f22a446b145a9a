//! What only the worker that runs a connector can do for it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::WorkerError;
use super::roster::Roster;
use crate::config::ConnectorConfig;
use crate::partitions::PartitionId;
use crate::sink;
use crate::source::TaskOffset;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Order {
    /// Nothing but to make the changes that have been stored.
    Follow,
    Restart(Vec<u32>),
    ResetTopics,
    ReadOffsets,
    AlterOffsets(Vec<(u32, Option<String>)>),
    AlterSinkOffsets(Vec<(PartitionId, Option<i64>)>),
    ResetOffsets,
}

/// What [`Order::ReadOffsets`] finds. The other orders find nothing.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Positions {
    pub(super) of_source: Option<Vec<TaskOffset>>,
    pub(super) of_sink: Option<Vec<(PartitionId, i64)>>,
}

impl Roster {
    pub(super) async fn obey(
        self: &Arc<Self>,
        name: &str,
        order: Order,
    ) -> Result<Positions, WorkerError> {
        let other_direction = || WorkerError::OtherDirection(name.to_owned());
        match order {
            Order::Follow => {}
            Order::Restart(tasks) => self.restart_tasks(self.get(name)?, &tasks).await?,
            Order::ResetTopics => self.reset_topics(name),
            Order::ReadOffsets => return self.positions(name).await,
            Order::AlterOffsets(offsets) => {
                let checked = self.stopped(name)?;
                let config = checked.config.source().ok_or_else(other_direction)?;
                self.context_for(name).alter_offsets(config, &offsets).await?;
            }
            Order::AlterSinkOffsets(offsets) => {
                let checked = self.stopped(name)?;
                let config = checked.config.sink().ok_or_else(other_direction)?;
                sink::offsets::alter(&self.context_for(name), config, offsets).await?;
            }
            Order::ResetOffsets => match &self.stopped(name)?.config {
                ConnectorConfig::Source(it) => self.context_for(name).reset_offsets(it).await?,
                ConnectorConfig::Sink(it) => {
                    sink::offsets::reset(&self.context_for(name), it).await?
                }
            },
        }
        Ok(Positions::default())
    }

    /// It changes nothing, and so need not wait its turn.
    pub(super) async fn positions(&self, name: &str) -> Result<Positions, WorkerError> {
        let mut positions = Positions::default();
        match &self.get(name)?.checked?.config {
            ConnectorConfig::Source(config) => {
                positions.of_source = Some(self.context.read_offsets(config).await?);
            }
            ConnectorConfig::Sink(config) => {
                let offsets = sink::offsets::read(&self.context, config).await?;
                positions.of_sink = Some(offsets.into_iter().collect());
            }
        }
        Ok(positions)
    }
}
