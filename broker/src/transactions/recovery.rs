//! Finding, at a lone node's start, the transactions that are open in a partition and that nobody would end.
//!
//! Under `Durability::Disk` there are none, because each step is synced before the next is taken.
//! Otherwise a power cut can keep a batch and lose the record that added its partition, or keep
//! the record that completed a transaction and lose its marker. A directory from another broker
//! may hold anything. Left alone, each would stop `read_committed` consumers for ever.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_proto::record::{Marker, Outcome};
use kafka_proto::{ErrorCode, Str};
use log_store::ActiveProducer;

use super::ledger::Ledger;
use super::markers::Delivery;
use super::transaction::{Protocol, Status, Transaction};
use crate::Broker;
use crate::coordinator::Step;

/// Each try replays a whole partition, and damage lasts until it is repaired, so the pause grows.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What one partition remembers of a producer.
struct Trace {
    topic: Str,
    index: i32,
    seen: ActiveProducer,
}

/// By producer id.
type Traces = HashMap<i64, Vec<Trace>>;

/// Loads the coordinator, which sets it finishing what it knows of, and aborts the rest.
pub(super) async fn run(broker: &Arc<Broker>) {
    let mut traces = broker.blocking(gather).await;
    let mut knows_all = true;
    for shard in broker.transactions.coordinator.shards(broker).await {
        let reconciled =
            async { shard?.run(|ledger, step| reconcile(ledger, step, &mut traces)).await };
        knows_all &= reconciled.await.is_ok();
    }
    // One of these may be a commit that only the unreadable part of the state knows of.
    if knows_all { abort_open(broker, traces) } else { keep_trying(broker, traces) }
}

/// Loads what could not be loaded: a producer that is gone sends no request to prompt that.
///
/// By then requests may have taken an id past its traces, so any that has the producer is believed.
fn keep_trying(broker: &Arc<Broker>, mut traces: Traces) {
    let (broker, stopping) = (Arc::clone(broker), broker.transactions.stopping.clone());
    crate::threads::spawn(stopping.run_until_cancelled_owned(async move {
        let mut pause = FIRST_PAUSE;
        let known = loop {
            tokio::time::sleep(pause).await;
            match broker.list_transactions(|_, known| Some(known.producer.id)).await {
                Ok(known) => break known,
                Err(_) => pause = (2 * pause).min(LONGEST_PAUSE),
            }
        };
        known.iter().for_each(|id| drop(traces.remove(id)));
        abort_open(&broker, traces);
    }));
}

fn abort_open(broker: &Arc<Broker>, traces: Traces) {
    let open = traces.into_values().flatten().filter(|t| t.seen.open_transaction.is_some());
    open.for_each(|trace| abort(broker, trace));
}

fn gather(broker: &Broker) -> Traces {
    let mut traces = Traces::new();
    for topic in broker.topics() {
        let name = Str::from(topic.name());
        for (partition, index) in topic.partitions().iter().zip(0..) {
            for seen in partition.held().into_iter().flat_map(log_store::Log::producers) {
                let trace = Trace { topic: name.clone(), index, seen };
                traces.entry(seen.producer.id).or_default().push(trace);
            }
        }
    }
    traces
}

/// Takes away the traces that the ledger accounts for. An id that has lost track of its producer
/// is forgotten, so that the producer cannot go on to commit what is left of its transaction.
fn reconcile(ledger: &mut Ledger, step: &mut Step<Ledger>, traces: &mut Traces) {
    let mut behind = Vec::new();
    for (id, known) in ledger.iter() {
        let ids = [known.producer.id, known.current().id];
        if ids.iter().filter_map(|id| traces.get(id)).flatten().all(|t| accounts_for(known, t)) {
            traces.remove(&known.producer.id);
        } else {
            behind.push(id.clone());
        }
    }
    for id in behind {
        tracing::warn!(
            "the state of {id} does not match the partitions; its producer must restart"
        );
        ledger.set(step, &id, None);
    }
}

fn accounts_for(known: &Transaction, trace: &Trace) -> bool {
    let (seen, ours) = (trace.seen.producer, known.producer);
    if seen.id != ours.id || seen.epoch > ours.epoch {
        return false;
    }
    let is_of_this_transaction = match (known.status, known.protocol) {
        (Status::Prepare(Outcome::Abort), _) => true,
        (Status::Prepare(Outcome::Commit), Protocol::V2) => known.former == Some(seen),
        _ => seen == ours,
    };
    trace.seen.open_transaction.is_none()
        || is_of_this_transaction && known.partitions.contains(&trace.topic, trace.index)
}

/// No transactional id has this producer any more, so nothing can race with the marker.
fn abort(broker: &Arc<Broker>, Trace { topic, index, seen }: Trace) {
    tracing::warn!(
        "aborting the transaction of producer {} in {topic}-{index}, which no coordinator knows of",
        seen.producer.id
    );
    let coordinator_epoch = seen.coordinator_epoch.max(0);
    let marker = Marker { outcome: Outcome::Abort, coordinator_epoch };
    let broker = Arc::clone(broker);
    crate::threads::spawn(async move {
        let mut delivery =
            Delivery::new(&broker, seen.producer, [(topic, index)].into_iter().collect());
        // If it is fenced, an operator has been quicker.
        let is_final = |code: &ErrorCode| *code == ErrorCode::TRANSACTION_COORDINATOR_FENCED;
        let write = async {
            while !delivery.attempt(marker).await.iter().all(is_final) {
                delivery.pause().await;
            }
        };
        broker.transactions.stopping.run_until_cancelled(write).await;
    });
}
