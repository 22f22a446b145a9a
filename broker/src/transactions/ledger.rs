//! The coordinator's state machine: the transactional ids of one partition of the state topic.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_proto::record::Producer;
use kafka_proto::{DecodeError, EncodeError, ErrorCode, Str};
use tokio_util::sync::CancellationToken;

use super::markers;
use super::record::Record;
use super::transaction::{Denied, End, Init, Partitions, Protocol, Status, Transaction};
use crate::coordinator::{Machine, Now, Shard, Step};
use crate::{Broker, Settings};

/// Keeps the sum of a time and a wait in range, whatever a record or the clock says.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug)]
pub(crate) struct Ledger {
    by_id: HashMap<Str, Transaction>,
    /// When each open transaction times out, and each idle id expires. These are wall times,
    /// because they run on while the broker is down.
    deadlines: BTreeSet<(i64, Str)>,
    /// Relates those to the hand of the clock that timers go by.
    last_told: Option<Now>,
    id_expiration_ms: i64,
}

/// A transaction that needs its markers.
#[derive(Debug)]
pub(crate) struct Decided {
    pub(super) id: Str,
    /// It was decided before the machine was loaded.
    pub(super) is_inherited: bool,
    /// For whoever would rather answer once they are written.
    pub(super) finished: CancellationToken,
}

impl Decided {
    fn new(id: &Str, is_inherited: bool) -> Self {
        Self { id: id.clone(), is_inherited, finished: CancellationToken::new() }
    }
}

impl Ledger {
    pub(super) fn get(&self, id: &str) -> Option<&Transaction> {
        self.by_id.get(id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Str, &Transaction)> {
        self.by_id.iter()
    }

    /// Gives a producer its id and epoch, and shuts out those before it.
    pub(super) fn init(
        &mut self,
        step: &mut Step<Self>,
        id: &Str,
        init: Init,
        spare_id: Option<i64>,
    ) -> Result<Producer, Denied> {
        let next = match self.get(id) {
            Some(known) => known.init(init, spare_id, step.now.wall_ms)?,
            None => Transaction::new(init, spare_id, step.now.wall_ms)?,
        };
        let answer = match next.status {
            Status::Empty => Ok(next.producer),
            _ => Err(ErrorCode::CONCURRENT_TRANSACTIONS.into()),
        };
        self.set(step, id, Some(next));
        answer
    }

    /// Adds partitions to the transaction, and says whether any was new to it.
    pub(super) fn add(
        &mut self,
        step: &mut Step<Self>,
        id: &Str,
        producer: Producer,
        partitions: &Partitions,
        protocol: Protocol,
    ) -> Result<bool, ErrorCode> {
        let next = self.known(id)?.add(producer, partitions, protocol, step.now.wall_ms)?;
        Ok(next.map(|next| self.set(step, id, Some(next))).is_some())
    }

    /// Those of `partitions` that `producer` has not added to an open transaction.
    pub(super) fn lacking(
        &self,
        id: &str,
        producer: Producer,
        partitions: &Partitions,
    ) -> Result<Partitions, ErrorCode> {
        let known = self.known(id)?;
        known.check_writer(producer)?;
        Ok(partitions.without(&known.partitions))
    }

    /// Commits or aborts, and gives what the producer is from now on.
    pub(super) fn end(
        &mut self,
        step: &mut Step<Self>,
        id: &Str,
        end: End,
        spare_id: Option<i64>,
    ) -> Result<Producer, Denied> {
        if let Some(next) = self.known(id)?.end(end, spare_id, step.now.wall_ms)? {
            self.set(step, id, Some(next));
        }
        Ok(self.known(id)?.current())
    }

    /// Raises the coordinator epoch of a decided transaction's markers, and gives the transaction.
    pub(super) fn raise_epoch(
        &mut self,
        step: &mut Step<Self>,
        id: &Str,
        by: i32,
    ) -> Option<Transaction> {
        let mut decided = self.get(id).filter(|known| known.decision().is_some())?.clone();
        if by > 0 {
            decided.epoch_surplus = decided.epoch_surplus.saturating_add(by);
            self.write(step, Record { id: id.clone(), transaction: Some(decided.clone()) });
        }
        Some(decided)
    }

    /// Takes note that a decided transaction has all its markers.
    pub(super) fn complete(&mut self, step: &mut Step<Self>, id: &Str) {
        if let Some(known) = self.get(id)
            && let Some(outcome) = known.decision()
        {
            self.set(step, id, Some(known.completed(outcome, step.now.wall_ms)));
        }
    }

    pub(super) fn set(&mut self, step: &mut Step<Self>, id: &Str, next: Option<Transaction>) {
        if next.as_ref().and_then(Transaction::decision).is_some() {
            step.effects.push(Decided::new(id, false));
        }
        self.last_told = Some(step.now);
        self.write(step, Record { id: id.clone(), transaction: next });
    }

    fn known(&self, id: &str) -> Result<&Transaction, ErrorCode> {
        self.get(id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
    }

    fn deadline(&self, transaction: &Transaction) -> Option<i64> {
        match transaction.status {
            Status::Ongoing => {
                Some(transaction.started_ms.saturating_add(transaction.timeout_ms.into()))
            }
            Status::Prepare(_) => None,
            Status::Empty | Status::Complete(_) => {
                Some(transaction.updated_ms.saturating_add(self.id_expiration_ms))
            }
        }
    }
}

impl Machine for Ledger {
    const TOPIC: &'static str = "__transaction_state";

    type Record = Record;
    type Effect = Decided;

    fn layout(settings: &Settings) -> (i32, BTreeMap<String, String>) {
        let topic_settings = [
            ("compression.type".into(), "uncompressed".into()),
            ("segment.bytes".into(), settings.transaction_log_segment_bytes.to_string()),
            ("unclean.leader.election.enable".into(), "false".into()),
        ];
        (settings.transaction_log_partitions, topic_settings.into())
    }

    fn new(settings: &Settings) -> Self {
        Self {
            by_id: HashMap::new(),
            deadlines: BTreeSet::new(),
            last_told: None,
            id_expiration_ms: settings.transactional_id_expiration_ms.into(),
        }
    }

    fn blank() -> Record {
        Record { id: Str::default(), transaction: None }
    }

    fn encode(record: &Record) -> Result<(Bytes, Option<Bytes>), EncodeError> {
        record.encode()
    }

    fn decode(key: &Bytes, value: Option<&Bytes>) -> Result<Option<Record>, DecodeError> {
        Record::decode(key, value)
    }

    fn apply(&mut self, Record { id, transaction }: Record, _: Option<i64>) {
        if let Some(due) = self.by_id.remove(&id).and_then(|old| self.deadline(&old)) {
            self.deadlines.remove(&(due, id.clone()));
        }
        if let Some(new) = transaction {
            self.deadlines.extend(self.deadline(&new).map(|due| (due, id.clone())));
            self.by_id.insert(id, new);
        }
    }

    fn resume(&mut self, _: Duration, step: &mut Step<Self>) {
        self.last_told = Some(step.now);
        let decided = self.iter().filter(|(_, known)| known.decision().is_some());
        step.effects.extend(decided.map(|(id, _)| Decided::new(id, true)));
    }

    fn poll_timeout(&self) -> Option<Instant> {
        let (&(due, _), then) = self.deadlines.first().zip(self.last_told)?;
        let wait_ms = due.saturating_sub(then.wall_ms).max(0).unsigned_abs();
        Some(then.instant + Duration::from_millis(wait_ms).min(LONGEST_WAIT))
    }

    fn handle_timeout(&mut self, step: &mut Step<Self>) {
        let now_ms = step.now.wall_ms;
        self.last_told = Some(step.now);
        while let Some((_, id)) = self.deadlines.first().filter(|(due, _)| *due <= now_ms).cloned()
        {
            let open = self.get(&id).filter(|known| known.status == Status::Ongoing);
            if let Some(Transaction { timeout_ms, .. }) = open {
                tracing::info!(
                    "aborting the transaction of {id}: it has taken over {timeout_ms} ms"
                );
            }
            self.set(step, &id, open.map(|open| open.fenced(now_ms)));
        }
    }

    fn perform(broker: &Arc<Broker>, shard: &Shard<Self>, decided: Decided) {
        let (broker, shard) = (Arc::clone(broker), shard.clone());
        crate::threads::spawn(async move {
            let _tell_waiters = decided.finished.drop_guard_ref();
            tokio::select! {
                biased;
                () = shard.ended() => {}
                _ = markers::finish(&broker, &shard, &decided) => {}
            }
        });
    }
}
