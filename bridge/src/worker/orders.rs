//! What only the worker that runs a connector can do for it, and the way to that worker.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::roster::Roster;
use super::{ConnectorView, Worker, WorkerError};
use crate::config::{ConnectorConfig, TargetState};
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

impl Worker {
    /// Waits for the node that runs a connector to make a change that has been stored. If that
    /// node does not answer, the change stands all the same.
    pub(super) async fn in_effect(&self, name: &str) -> Option<ConnectorView> {
        let _ = self.roster.cluster()?.pass_on(self, name, &Order::Follow).await;
        self.connector(name).ok()
    }

    pub(super) async fn shown(&self, changed: ConnectorView) -> ConnectorView {
        self.in_effect(changed.settings.name()).await.unwrap_or(changed)
    }

    /// The connector once the changes that were asked for before, on any node, are known here.
    pub(super) async fn latest(&self, name: &str) -> Result<ConnectorView, WorkerError> {
        self.change(|_| async { Ok(()) }).await?;
        self.connector(name)
    }

    pub(super) async fn order(&self, name: &str, order: Order) -> Result<Positions, WorkerError> {
        match self.roster.cluster() {
            Some(cluster) => cluster.pass_on(self, name, &order).await,
            None => Ok(self.obey(name, order).await?.unwrap_or_default()),
        }
    }

    pub(super) async fn order_if_stopped(
        &self,
        name: &str,
        order: Order,
    ) -> Result<(), WorkerError> {
        self.latest(name).await?;
        if self.roster.get(name)?.target != TargetState::Stopped {
            return Err(WorkerError::NotStopped(name.to_owned()));
        }
        if !self.roster.is_in_touch() {
            let why = "offsets cannot be changed while this node is out of touch with etcd";
            return Err(WorkerError::Unavailable(why.to_owned()));
        }
        self.order(name, order).await.map(drop)
    }

    /// `None` if another node has the connector, or may have.
    pub(super) async fn obey(
        &self,
        name: &str,
        order: Order,
    ) -> Result<Option<Positions>, WorkerError> {
        if let Order::ReadOffsets = order {
            return self.roster.positions(name).await.map(Some);
        }
        let name = name.to_owned();
        self.change(|roster| async move {
            // A change to offsets would fence a node that has taken over and been told to resume.
            let is_safe = roster.is_in_touch()
                || matches!(order, Order::Follow | Order::Restart(_) | Order::ResetTopics);
            match roster.is_here(&name) && is_safe {
                true => roster.obey(&name, order).await.map(Some),
                false => Ok(None),
            }
        })
        .await
    }
}

impl Roster {
    async fn obey(self: &Arc<Self>, name: &str, order: Order) -> Result<Positions, WorkerError> {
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
    async fn positions(&self, name: &str) -> Result<Positions, WorkerError> {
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
