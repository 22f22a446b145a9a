//! Copying from one leader. Each fetch also tells the leader how much we hold, so it is sent only
//! when the last answer has reached our log and counts there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_client::Connection;
use kafka_proto::ErrorCode;
use kafka_proto::messages::fetch::{ReplicaState, RequestPartition, ResponsePartition};
use kafka_proto::messages::{FetchRequest, FetchResponse};
use kafka_proto::record::BatchHeader;
use log_store::EpochEnd;
use tokio::sync::watch;
use tokio::time::Instant;

use super::session::Session;
use super::{Assignment, Followed, Key};
use crate::cluster::Cluster;
use crate::partition::Copy;
use crate::{Broker, Partition, Refusal, Settings};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a fetch that is waiting at the leader may hold up partitions that are new to us.
const NEWCOMER_PATIENCE: Duration = Duration::from_millis(20);
/// Trouble that lasts through this many tries is reported.
const QUIET_FAILURES: u32 = 7;

struct Fetcher<'a> {
    settings: &'a Settings,
    cluster: &'a Cluster,
    leader: i32,
    assignment: Assignment,
    session: Session,
    /// The partitions that are yet to be asked for, or have failed: how often, and when they are due.
    resting: BTreeMap<Key, (u32, Option<Instant>)>,
}

pub(super) async fn run(
    broker: Arc<Broker>,
    cluster: Arc<Cluster>,
    leader: i32,
    mut assignments: watch::Receiver<Assignment>,
) {
    let mut fetcher = Fetcher {
        settings: &broker.config.settings,
        cluster: &cluster,
        leader,
        assignment: Assignment::new(),
        session: Session::default(),
        resting: BTreeMap::new(),
    };
    let (mut dismissal, mut failures) = (assignments.clone(), 0);
    let fetch = async {
        loop {
            let Err(cause) = fetcher.converse(&mut assignments, &mut failures).await else {
                continue;
            };
            failures += 1;
            if failures == QUIET_FAILURES {
                tracing::warn!("cannot copy from node {leader}: {cause}");
            }
            let _ = tokio::time::timeout(pause(failures), assignments.changed()).await;
        }
    };
    tokio::select! {
        biased;
        () = async { while dismissal.changed().await.is_ok() {} } => {}
        () = fetch => {}
    }
}

fn pause(failures: u32) -> Duration {
    (FIRST_PAUSE * (1 << failures.saturating_sub(1).min(10))).min(LONGEST_PAUSE)
}

impl Fetcher<'_> {
    /// Fetches over one connection, until it fails or has to be given up.
    async fn converse(
        &mut self,
        assignments: &mut watch::Receiver<Assignment>,
        failures: &mut u32,
    ) -> Result<(), String> {
        // A leader that hangs is of no more use than one that is gone, and may have moved.
        let wait = Duration::from_millis(self.settings.replica_fetch_wait_ms as u64);
        let patience =
            wait + Duration::from_millis(self.settings.replica_lag_ms).max(LONGEST_PAUSE);
        let timed_out = |_| format!("no answer within {patience:?}");
        let connection = tokio::time::timeout(patience, self.cluster.connect(self.leader));
        let connection = connection.await.map_err(timed_out)?.map_err(|why| why.to_string())?;
        self.session.restart();
        assignments.mark_changed();
        loop {
            if assignments.has_changed().unwrap_or(false) {
                self.adopt(assignments.borrow_and_update().clone());
            }
            let wait = self.admit_due().await.map_or(wait, |next| next.min(wait));
            if self.session.is_empty() {
                let _ = tokio::time::timeout(wait, assignments.changed()).await;
                assignments.mark_changed();
                continue;
            }
            let request = self.request(wait);
            let mut later = assignments.clone();
            let answer = tokio::select! {
                biased;
                answer = tokio::time::timeout(patience, call(&connection, &request)) => answer,
                () = self.newcomers(&mut later) => return Ok(()),
            };
            self.digest(answer.map_err(timed_out)??).await;
            *failures = 0;
        }
    }

    /// Ends shortly after the assignment has gained a partition or an epoch.
    async fn newcomers(&self, assignments: &mut watch::Receiver<Assignment>) {
        loop {
            if assignments.changed().await.is_err() {
                return;
            }
            if assignments.borrow().iter().any(|(key, new)| self.assignment.get(key) != Some(new)) {
                return tokio::time::sleep(NEWCOMER_PATIENCE).await;
            }
        }
    }

    fn adopt(&mut self, assignment: Assignment) {
        let earlier = std::mem::replace(&mut self.assignment, assignment);
        for (key, followed) in &earlier {
            if self.assignment.get(key) != Some(followed) {
                self.session.remove(*key);
                self.resting.remove(key);
            }
        }
        let new =
            self.assignment.iter().filter(|(key, followed)| earlier.get(key) != Some(followed));
        self.resting.extend(new.map(|(key, _)| (*key, (0, Some(Instant::now())))));
    }

    /// Adds the partitions that are due to the session, and says how soon the next one is.
    async fn admit_due(&mut self) -> Option<Duration> {
        if self.resting.is_empty() {
            return None;
        }
        let now = Instant::now();
        let due = self
            .resting
            .iter_mut()
            .filter_map(|(key, (_, due))| due.take_if(|due| *due <= now).map(|_| *key));
        // An earlier leader's records may still be on their way to the log.
        let draining: Vec<_> =
            due.map(|key| (key, self.assignment[&key].partition.drained())).collect();
        for (key, drained) in draining {
            match drained.await {
                Ok(_) => self.ask_from_end(key),
                Err(refusal) => self.rest(key, &refusal),
            }
        }
        self.resting.values().filter_map(|(_, due)| *due).min().map(|due| due - now.min(due))
    }

    fn ask_from_end(&mut self, key: Key) {
        let Followed { partition, epoch } = &self.assignment[&key];
        let position = partition.position();
        let asked = RequestPartition::default()
            .partition(key.1)
            .current_leader_epoch(*epoch)
            .fetch_offset(position.end)
            .last_fetched_epoch(position.epoch)
            .log_start_offset(partition.log().offsets().start)
            .partition_max_bytes(self.settings.replica_fetch_bytes);
        self.session.set(key, asked);
    }

    /// Most often one side has heard of a change before the other.
    fn rest(&mut self, key: Key, cause: &Refusal) {
        self.session.remove(key);
        let (failures, due) = self.resting.entry(key).or_default();
        *failures = failures.saturating_add(1);
        *due = Some(Instant::now() + pause(*failures));
        if *failures == QUIET_FAILURES + 3 {
            let name = self.assignment[&key].partition.log().name();
            tracing::warn!("cannot copy {name} from node {}: {cause}", self.leader);
        }
    }

    fn request(&mut self, wait: Duration) -> FetchRequest {
        let member = self.cluster.member();
        let replica =
            ReplicaState::default().replica_id(member.node).replica_epoch(member.incarnation);
        let request = self.session.request().replica_state(replica).min_bytes(1);
        request
            .max_wait_ms(wait.as_millis() as i32)
            .max_bytes(self.settings.replica_response_bytes as i32)
    }

    async fn digest(&mut self, answer: FetchResponse) {
        self.session.answered(answer.session_id);
        let (mut work, mut copied) = (Vec::new(), Vec::new());
        for topic in answer.responses {
            for entry in topic.partitions {
                let key = (topic.topic_id, entry.partition_index);
                let Some(Followed { partition, epoch }) =
                    self.assignment.get(&key).filter(|_| self.session.has(&key))
                else {
                    continue;
                };
                let high_watermark = entry.high_watermark;
                match what_to_do(partition, *epoch, entry) {
                    Ok(None) => {
                        partition.note_committed(*epoch, high_watermark);
                        self.resting.remove(&key);
                    }
                    Ok(Some(copy)) => {
                        // It is ours to adopt only once our log is known to be a prefix.
                        copied.push((
                            key,
                            matches!(copy, Copy::Append { .. }).then_some(high_watermark),
                        ));
                        work.push((partition.clone(), *epoch, copy));
                    }
                    Err(code) => self.rest(key, &code.into()),
                }
            }
        }
        for ((key, high_watermark), done) in copied.into_iter().zip(Partition::copy_all(work)) {
            if let Err(refusal) = done.await {
                self.rest(key, &refusal);
                continue;
            }
            let Followed { partition, epoch } = &self.assignment[&key];
            high_watermark.into_iter().for_each(|end| partition.note_committed(*epoch, end));
            self.resting.remove(&key);
            self.ask_from_end(key);
        }
    }
}

async fn call(connection: &Connection, request: &FetchRequest) -> Result<FetchResponse, String> {
    let answer = connection.call(request).await.map_err(|error| error.to_string())?;
    match answer.error_code {
        ErrorCode::NONE => Ok(answer),
        code => Err(code.to_string()),
    }
}

fn what_to_do(
    partition: &Partition,
    epoch: i32,
    entry: ResponsePartition,
) -> Result<Option<Copy>, ErrorCode> {
    let (diverging, leader_start) = (&entry.diverging_epoch, entry.log_start_offset);
    Ok(Some(match entry.error_code {
        ErrorCode::OFFSET_OUT_OF_RANGE if leader_start >= 0 => Copy::Restart(leader_start),
        ErrorCode::NONE if diverging.epoch >= 0 => {
            Copy::Truncate(EpochEnd { epoch: diverging.epoch, end: diverging.end_offset })
        }
        ErrorCode::NONE
            if entry.records.is_empty() && leader_start <= partition.log().offsets().start =>
        {
            return Ok(None);
        }
        ErrorCode::NONE => {
            let (committed, batches) = (entry.high_watermark, entry.records.into_bytes());
            if has_batch_after(epoch, &batches) {
                return Err(ErrorCode::FENCED_LEADER_EPOCH);
            }
            Copy::Append { batches, leader_start: leader_start.min(committed) }
        }
        code => return Err(code),
    }))
}

/// An answer is sent from the leader's file, which it may by then have cut back and refilled as
/// another's follower. Those batches need not follow ours, and no later fetch would show that.
fn has_batch_after(epoch: i32, mut batches: &[u8]) -> bool {
    let mut headers = std::iter::from_fn(|| {
        let header = BatchHeader::parse(batches).ok()?;
        batches = batches.get(header.size..)?;
        Some(header)
    });
    headers.any(|header| header.leader_epoch > epoch)
}

#[cfg(test)]
mod tests {
    use kafka_proto::record::BatchBuilder;

    use super::*;

    fn batch_of(leader_epoch: i32) -> Vec<u8> {
        let mut builder = BatchBuilder::new();
        builder.push(0, None, None, &[]);
        let batch = builder.finish().unwrap();
        let mut header = *batch.header();
        header.leader_epoch = leader_epoch;
        [&header.to_bytes()[..], batch.body()].concat()
    }

    #[test]
    fn a_batch_of_a_later_epoch_is_found_anywhere_in_an_answer() {
        let answer = [batch_of(2), batch_of(3), batch_of(5)].concat();
        assert!(has_batch_after(4, &answer));
        assert!(!has_batch_after(5, &answer));
        assert!(!has_batch_after(4, &answer[..answer.len() - 1]));
    }
}
