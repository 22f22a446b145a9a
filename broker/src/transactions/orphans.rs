//! In a cluster: finding the transactions that are open in a partition and that nobody would end.
//!
//! It takes lost records to leave one: a power cut on every replica under `Durability::Os`, or an
//! unclean election. No node sees all coordinators at its start, as a [lone one](super::recovery)
//! does. So a leader whose last stable offset has stood still asks them all, and aborts what none
//! has open, provided that every shard has answered and has shown that it is not out of date.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kafka_proto::record::{Marker, Outcome};
use log_store::ActiveProducer;
use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::cluster::Cluster;
use crate::coordinator::{Machine, sleep_until};
use crate::partition::{Acks, Guard};
use crate::{Broker, metadata};

const INTERVAL: Duration = Duration::from_secs(30);
const SUBJECT: &str = "open-transactions";

/// A producer id, with the topic and index of a partition in which it has a transaction open.
type Opening = (i64, String, i32);

#[derive(Serialize, Deserialize)]
struct Question {
    openings: BTreeSet<Opening>,
}

#[derive(Default, Serialize, Deserialize)]
struct Answer {
    /// The partitions of the state topic that it speaks for.
    shards: BTreeSet<i32>,
    /// Those of the openings that are sure of a marker.
    open: BTreeSet<Opening>,
}

/// A partition's topic and index, and the offset at which it is held up.
type Holdup = (String, i32, i64);

pub(crate) async fn abort_orphans(broker: &Arc<Broker>, cluster: &Cluster) {
    cluster.answer_with(SUBJECT, |broker, text| async move {
        Ok(metadata::encode(&answer(&broker, &metadata::decode(SUBJECT, &text)?).await))
    });
    let (clock, mut before) = (&*broker.config.clock, HashSet::new());
    loop {
        let due = clock.monotonic() + INTERVAL;
        while clock.monotonic() < due {
            sleep_until(clock, due).await;
        }
        let now = holdups(broker);
        let mut suspects = Vec::new();
        for holdup in now.intersection(&before) {
            suspects.extend(suspects_in(broker, holdup).await.into_iter().flatten());
        }
        if !suspects.is_empty() {
            judge(broker, cluster, suspects).await;
        }
        before = now;
    }
}

fn holdups(broker: &Broker) -> HashSet<Holdup> {
    let mut found = HashSet::new();
    for topic in broker.topics() {
        for (partition, index) in topic.partitions().iter().zip(0..) {
            if let Ok(offsets) = partition.held().map(log_store::Log::offsets)
                && offsets.last_stable < offsets.high_watermark
                && partition.is_led_here()
            {
                found.insert((topic.name().to_owned(), index, offsets.last_stable));
            }
        }
    }
    found
}

struct Suspect {
    topic: String,
    index: i32,
    seen: ActiveProducer,
    /// Taken before the question, so that it tells if the answer has been overtaken.
    guard: Guard,
}

async fn suspects_in(broker: &Broker, (topic, index, _): &Holdup) -> Option<Vec<Suspect>> {
    let index = *index;
    let partition = broker.topic(topic)?.partition(index).ok()?.clone();
    let producers = broker.producers_of(topic, index).await.ok()?.into_iter();
    let suspects = producers.filter(|seen| seen.open_transaction.is_some()).map(|seen| {
        let guard = partition.doubt(seen.producer).ok()?;
        Some(Suspect { topic: topic.clone(), index, seen, guard })
    });
    suspects.collect()
}

async fn judge(broker: &Arc<Broker>, cluster: &Cluster, suspects: Vec<Suspect>) {
    let openings = suspects.iter().map(|it| (it.seen.producer.id, it.topic.clone(), it.index));
    let question = Question { openings: openings.collect() };
    let Some(open) = ask_all(broker, cluster, &question).await else { return };
    for Suspect { topic, index, seen, guard } in suspects {
        let (producer, coordinator_epoch) = (seen.producer, seen.coordinator_epoch.max(0));
        let marker = Marker { outcome: Outcome::Abort, coordinator_epoch };
        // With no deadline: a marker that was committed after we had given up would not be sent
        // again, and a group's coordinator would never hear of it.
        let append = |_: &_, _| guard.end_if_untouched(marker, Acks::All(None));
        // If it fails, the partition is still held up the next time.
        if !open.contains(&(producer.id, topic.clone(), index))
            && broker.write_marker_by(&topic, index, producer, marker, append).await.is_ok()
        {
            tracing::warn!(
                "aborted the transaction of producer {} in {topic}-{index}, which no coordinator \
                 knows of",
                producer.id
            );
        }
    }
}

/// The openings that some coordinator knows of, unless some shard has not answered.
async fn ask_all(
    broker: &Arc<Broker>,
    cluster: &Cluster,
    question: &Question,
) -> Option<BTreeSet<Opening>> {
    // This creates the topic if need be.
    broker.transactions.coordinator.partition_for(broker, "").await.ok()?;
    let count = broker.topic(Ledger::TOPIC)?.partitions().len() as i32;
    let (text, patience) = (metadata::encode(question), 2 * broker.config.settings.commit_time());
    let ask = |id| tokio::time::timeout(patience, cluster.ask(id, SUBJECT, text.clone()));
    let ids: Vec<_> = cluster.nodes().iter().map(|node| node.id).collect();
    let mut all = Answer::default();
    for text in join_all(ids.into_iter().map(ask)).await.into_iter().flatten().flatten() {
        let Answer { shards, open } = metadata::decode(SUBJECT, &text).ok()?;
        all.shards.extend(shards);
        all.open.extend(open);
    }
    (0..count).all(|index| all.shards.contains(&index)).then_some(all.open)
}

async fn answer(broker: &Arc<Broker>, question: &Question) -> Answer {
    let open_in = |ledger: &mut Ledger, _: &mut _| {
        let mut open = Vec::new();
        // A transaction has partitions only until their markers are written.
        for (_, known) in ledger.iter() {
            let places = known.partitions.iter();
            let openings =
                places.map(|(topic, index)| (known.producer.id, topic.to_string(), index));
            open.extend(openings.filter(|opening| question.openings.contains(opening)));
        }
        open
    };
    let shards = broker.transactions.coordinator.shards(broker).await.into_iter().flatten();
    let begun: Vec<_> = shards.map(|shard| (shard.index(), shard.run_surely(open_in))).collect();
    let mut answer = Answer::default();
    for (index, open) in begun {
        if let Ok(open) = open.await {
            answer.shards.insert(index);
            answer.open.extend(open);
        }
    }
    answer
}
