//! The transaction coordinator.
//!
//! A transaction takes four steps, each committed before the next begins: its partitions are
//! recorded, its batches are written, its outcome is recorded, and its markers are written. So
//! after a crash the coordinator knows every partition that has a batch, and either has the outcome
//! or can still choose to abort.

mod admission;
mod courier;
mod ledger;
mod markers;
mod orphans;
mod record;
mod recovery;
#[cfg(test)]
mod tests;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use kafka_proto::messages::add_partitions_to_txn::RequestTransaction;
use kafka_proto::messages::write_txn_markers::RequestMarker;
use kafka_proto::record::Producer;
use kafka_proto::{ErrorCode, Str};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use self::courier::Courier;
pub(crate) use self::ledger::Ledger;
pub(crate) use self::orphans::abort_orphans;
use self::transaction::Denied;
pub(crate) use self::transaction::{End, Init, Partitions, Protocol, Status, Transaction};
use crate::coordinator::{Coordinator, Shard, Step};
use crate::{Broker, Config};

pub(crate) const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// How long a request waits for markers. Kafka does not wait, and sends the next request away to
/// sleep. That is still the answer when a partition is in trouble.
const MARKER_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Transactions {
    pub(crate) coordinator: Coordinator<Ledger>,
    /// For other nodes' coordinators.
    questions: Courier<RequestTransaction>,
    /// For other nodes' partitions.
    markers: Courier<RequestMarker>,
    /// Markers that are sent again go apart, so that a partition in trouble holds up no other.
    stragglers: Courier<RequestMarker>,
    recovered: OnceCell<()>,
    stopping: CancellationToken,
}

impl Transactions {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            coordinator: Coordinator::new(config),
            questions: Courier::default(),
            markers: Courier::default(),
            stragglers: Courier::default(),
            recovered: OnceCell::new(),
            stopping: CancellationToken::new(),
        }
    }

    /// On a lone node, takes up what the last run left, the first time that it is called.
    pub(crate) async fn recover(&self, broker: &Arc<Broker>) {
        if broker.cluster().is_none() {
            self.recovered.get_or_init(|| recovery::run(broker)).await;
        }
    }

    /// Turns every request away, and leaves unwritten markers to the next start.
    pub(crate) fn stop(&self) {
        self.coordinator.stop();
        self.stopping.cancel();
    }
}

impl Broker {
    /// Gives a transactional producer its id and epoch, and fences those before it.
    pub(crate) async fn init_transactions(
        self: &Arc<Self>,
        id: &Str,
        init: Init,
    ) -> Result<Producer, ErrorCode> {
        let limit = self.config.settings.transaction_max_timeout_ms;
        if !id.is_empty() && !(1..=limit).contains(&init.timeout_ms) {
            return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT);
        }
        self.decide(id, |ledger, step, spare_id| ledger.init(step, id, init, spare_id)).await
    }

    /// Adds partitions to a transaction, and begins it if need be.
    pub(crate) async fn add_to_transaction(
        self: &Arc<Self>,
        id: &Str,
        producer: Producer,
        partitions: &Partitions,
        protocol: Protocol,
    ) -> Result<bool, ErrorCode> {
        let shard = self.ledger_of(id).await?;
        shard
            .run_surely(|ledger, step| ledger.add(step, id, producer, partitions, protocol))
            .await?
    }

    /// Commits or aborts, and gives what the producer is from now on.
    pub(crate) async fn end_transaction(
        self: &Arc<Self>,
        id: &Str,
        end: End,
    ) -> Result<Producer, ErrorCode> {
        self.decide(id, |ledger, step, spare_id| ledger.end(step, id, end, spare_id)).await
    }

    /// What is known of a transactional id.
    pub(crate) async fn transaction(self: &Arc<Self>, id: &Str) -> Result<Transaction, ErrorCode> {
        let found = self.ledger_of(id).await?.run(|ledger, _| ledger.get(id).cloned()).await?;
        found.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)
    }

    /// What `pick` makes of each transactional id that this node coordinates.
    pub(crate) async fn list_transactions<T>(
        self: &Arc<Self>,
        pick: impl Fn(&Str, &Transaction) -> Option<T>,
    ) -> Result<Vec<T>, ErrorCode> {
        self.transactions.recover(self).await;
        let mut picked = Vec::new();
        for shard in self.transactions.coordinator.shards(self).await {
            let list = |ledger: &mut Ledger, _: &mut _| {
                picked.extend(ledger.iter().filter_map(|(id, known)| pick(id, known)));
            };
            shard?.run(list).await?;
        }
        Ok(picked)
    }

    /// Runs an operation that may need a new producer id, and may end a transaction.
    async fn decide(
        self: &Arc<Self>,
        id: &Str,
        operation: impl Fn(&mut Ledger, &mut Step<Ledger>, Option<i64>) -> Result<Producer, Denied>,
    ) -> Result<Producer, ErrorCode> {
        let (shard, mut spare_id) = (self.ledger_of(id).await?, None);
        loop {
            let stepped = shard.run_surely(|ledger, step| {
                let answer = operation(ledger, step, spare_id);
                (answer, step.effects.first().map(|decided| decided.finished.clone()))
            });
            let (answer, finished) = stepped.await?;
            if let Some(finished) = finished {
                // The outcome is final, so the answer is the same if this takes too long.
                let _ = tokio::time::timeout(MARKER_PATIENCE, finished.cancelled()).await;
            }
            match answer {
                Ok(producer) => return Ok(producer),
                Err(Denied::With(code)) => return Err(code),
                Err(Denied::NeedsSpareId) => spare_id = Some(self.producer_id_for_client().await?),
            }
        }
    }

    /// [`new_producer_id`](Self::new_producer_id), with a code that clients retry.
    pub(crate) async fn producer_id_for_client(self: &Arc<Self>) -> Result<i64, ErrorCode> {
        // Each try would hold a thread for as long as the store takes to fail.
        if self.cluster().is_some_and(|it| !it.is_in_touch()) && !self.producer_ids.has_some() {
            return Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        }
        self.new_producer_id().await.map_err(|refusal| {
            tracing::warn!("cannot give a producer an id: {refusal}");
            ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
        })
    }

    async fn ledger_of(self: &Arc<Self>, id: &str) -> Result<Shard<Ledger>, ErrorCode> {
        if id.is_empty() {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        self.transactions.recover(self).await;
        self.transactions.coordinator.shard_for(self, id).await
    }
}

/// Clients from before KIP-588 know a fenced producer by another code. It came with `first_aware`.
pub(crate) fn code_for(version: i16, first_aware: i16, code: ErrorCode) -> ErrorCode {
    match code {
        ErrorCode::PRODUCER_FENCED if version < first_aware => ErrorCode::INVALID_PRODUCER_EPOCH,
        code => code,
    }
}
