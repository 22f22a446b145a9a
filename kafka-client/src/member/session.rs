//! What a member does under either protocol: take partitions, commit, hand them over and leave.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use kafka_proto::{ErrorCode, Str};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::{GroupProtocol, Handover, Mark, Marks, MemberConfig, Rebalance, classic, consumer};
use crate::{Client, Error, Result, TopicPartition};

/// How long a rebalance waits for this member: Java's default.
pub(super) const REBALANCE_TIMEOUT: Duration = Duration::from_secs(300);

/// A member that cannot say goodbye is removed all the same, when its session ends.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) group: Str,
    pub(super) config: MemberConfig,
    /// Empty until the member has asked to join.
    pub(super) member_id: Str,
    /// The generation of a classic group, or the member's epoch in the other kind.
    pub(super) epoch: i32,
    topics: watch::Receiver<BTreeSet<Str>>,
    announce: mpsc::UnboundedSender<Result<Rebalance>>,
    marks: Marks,
    is_assigned: bool,
    last_commit: Instant,
}

impl Session {
    pub(super) fn new(
        client: &Client,
        group: &str,
        config: MemberConfig,
        topics: watch::Receiver<BTreeSet<Str>>,
        announce: mpsc::UnboundedSender<Result<Rebalance>>,
        marks: Marks,
    ) -> Self {
        Self {
            client: client.clone(),
            group: group.into(),
            config,
            member_id: Str::default(),
            epoch: 0,
            topics,
            announce,
            marks,
            is_assigned: false,
            last_commit: Instant::now(),
        }
    }

    pub(super) async fn run(mut self, mut stop: oneshot::Receiver<()>) -> Result<()> {
        let failure = tokio::select! {
            Err(error) = self.take_part() => Some(error),
            _ = &mut stop => None,
        };
        if let Some(error) = failure {
            let _ = self.announce.send(Err(error));
            let _ = stop.await;
        }
        let outcome = self.commit().await;
        if !self.member_id.is_empty() {
            let _ = match self.config.protocol {
                GroupProtocol::Classic => timeout(LEAVE_TIMEOUT, classic::leave(&self)).await,
                GroupProtocol::Consumer => timeout(LEAVE_TIMEOUT, consumer::leave(&self)).await,
            };
        }
        outcome
    }

    async fn take_part(&mut self) -> Result<Infallible> {
        if self.topics.wait_for(|topics| !topics.is_empty()).await.is_err() {
            return std::future::pending().await;
        }
        match self.config.protocol {
            GroupProtocol::Classic => classic::take_part(self).await,
            GroupProtocol::Consumer => consumer::take_part(self).await,
        }
    }

    pub(super) fn topics(&self) -> BTreeSet<Str> {
        self.topics.borrow().clone()
    }

    pub(super) fn check(&self, code: ErrorCode, message: Option<Str>) -> Result<()> {
        Error::check(code, message, || format!("cannot take part in group {}", self.group))
    }

    pub(super) async fn assign(&mut self, partitions: BTreeSet<TopicPartition>) -> Result<()> {
        let mut offsets = BTreeMap::new();
        if !partitions.is_empty() {
            offsets = self.client.fetch_committed(&self.group, Some(&partitions)).await?;
        }
        let offset = |partition| offsets.get(partition).map(|committed| committed.offset);
        let starts: BTreeMap<_, _> = partitions.iter().map(|p| (p.clone(), offset(p))).collect();
        let marks = starts.iter().map(|(p, &at)| (p.clone(), Mark { done: at, committed: at }));
        *self.marks.0.lock() = marks.collect();
        self.is_assigned = true;
        let _ = self.announce.send(Ok(Rebalance::Assigned(starts)));
        Ok(())
    }

    /// Lets the user finish, commits, and gives up every partition.
    pub(super) async fn revoke(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_assigned) {
            return Ok(());
        }
        let (done, handed_over) = oneshot::channel();
        let _ = self.announce.send(Ok(Rebalance::Revoked(Handover { _done: done })));
        let _ = handed_over.await;
        match self.commit().await {
            Err(error) if is_overtaken(&error) => {
                tracing::warn!("{error}; the group may read some records again");
            }
            outcome => outcome?,
        }
        self.marks.0.lock().clear();
        Ok(())
    }

    /// Waits for the next heartbeat, and commits on the way when that is due.
    pub(super) async fn rest(&mut self, pause: Duration) -> Result<()> {
        let end = Instant::now() + pause;
        let interval = self.config.commit_interval.max(Duration::from_millis(10));
        while self.last_commit + interval < end {
            sleep_until(self.last_commit + interval).await;
            match self.commit().await {
                // The heartbeat will hear of the same change.
                Err(error) if is_overtaken(&error) => break,
                outcome => outcome?,
            }
        }
        sleep_until(end).await;
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        let moved: BTreeMap<_, _> = (self.marks.0.lock().iter())
            .filter(|(_, mark)| mark.done != mark.committed)
            .filter_map(|(partition, mark)| Some((partition.clone(), mark.done?)))
            .collect();
        self.last_commit = Instant::now();
        if moved.is_empty() {
            return Ok(());
        }
        self.client.commit_as(&self.group, &self.member_id, self.epoch, &moved).await?;
        let mut marks = self.marks.0.lock();
        for (partition, offset) in moved {
            marks.entry(partition).and_modify(|mark| mark.committed = Some(offset));
        }
        Ok(())
    }
}

/// Whether a request failed because the group or its topics have changed since it was made.
pub(super) fn is_overtaken(error: &Error) -> bool {
    matches!(
        error.code(),
        Some(
            ErrorCode::REBALANCE_IN_PROGRESS
                | ErrorCode::ILLEGAL_GENERATION
                | ErrorCode::UNKNOWN_MEMBER_ID
                | ErrorCode::GROUP_ID_NOT_FOUND
                | ErrorCode::STALE_MEMBER_EPOCH
                | ErrorCode::FENCED_MEMBER_EPOCH
                | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        )
    )
}
