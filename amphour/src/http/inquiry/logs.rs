//! The offsets, sizes and traffic of partitions, wherever they are held.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use broker::{Broker, Partition, Topic, Traffic};
use serde::{Deserialize, Serialize};

use super::{Disk, Inquiry, Question};
use crate::http::health::STALLED;

/// Asks for the logs that a node holds, of these topics or else of all.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::http) struct Logs(Option<BTreeSet<String>>);

/// What one node holds of a topic.
#[derive(Serialize, Deserialize)]
pub(in crate::http) struct Holding {
    topic: String,
    traffic: Traffic,
    logs: Vec<Log>,
}

/// One replica.
#[derive(Serialize, Deserialize)]
pub(in crate::http) struct Log {
    index: usize,
    is_led: bool,
    pub(in crate::http) start: i64,
    /// Its high watermark.
    pub(in crate::http) end: i64,
    pub(in crate::http) size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::http) offline: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(in crate::http) is_stalled: bool,
}

impl Question for Logs {
    const NAME: &str = "logs";
    type Answer = Vec<Holding>;

    async fn answer(self, broker: &Arc<Broker>, _: &Disk) -> Vec<Holding> {
        broker.measure_disk().await;
        let topics = match self.0 {
            Some(names) => names.iter().filter_map(|name| broker.topic(name)).collect(),
            None => broker.topics(),
        };
        let holding = |topic: &Arc<Topic>| {
            let logs = topic.partitions().iter().enumerate().filter_map(Log::of).collect();
            Holding { topic: topic.name().to_owned(), traffic: topic.traffic(), logs }
        };
        topics.iter().map(holding).filter(|holding| !holding.logs.is_empty()).collect()
    }
}

impl Log {
    fn of((index, partition): (usize, &Partition)) -> Option<Self> {
        let status = partition.is_held_here().then(|| partition.status())?;
        Some(Self {
            index,
            is_led: partition.is_led_here(),
            start: status.start,
            end: status.high_watermark,
            size: status.size,
            offline: status.offline,
            is_stalled: status.syncing_for >= STALLED,
        })
    }

    /// The best replica speaks for its partition: the leader, or else the one that knows most.
    fn rank(&self) -> impl Ord + use<> {
        (self.is_led, self.offline.is_none(), self.end)
    }
}

/// The nodes' answers, put together. Each topic has one log for a partition, in order.
pub(in crate::http) struct Census(HashMap<String, (Traffic, Vec<Log>)>);

impl Census {
    pub(in crate::http) async fn of(inquiry: &Inquiry, topics: Option<BTreeSet<String>>) -> Self {
        let mut all = HashMap::<_, (Traffic, Vec<Log>)>::new();
        for holding in inquiry.ask_all(Logs(topics)).await.into_values().flatten() {
            let (traffic, logs) = all.entry(holding.topic).or_default();
            *traffic = *traffic + holding.traffic;
            logs.extend(holding.logs);
        }
        for (_, logs) in all.values_mut() {
            logs.sort_by(|a, b| a.index.cmp(&b.index).then_with(|| b.rank().cmp(&a.rank())));
            logs.dedup_by(|other, best| {
                // Commits wait for a follower's disk too.
                best.is_stalled |= other.index == best.index && other.is_stalled;
                other.index == best.index
            });
        }
        Self(all)
    }

    pub(in crate::http) fn traffic(&self, topic: &str) -> Traffic {
        self.0.get(topic).map(|&(traffic, _)| traffic).unwrap_or_default()
    }

    /// It is unknown if no node that holds the partition has answered.
    pub(in crate::http) fn log(&self, topic: &str, index: usize) -> Option<&Log> {
        let (_, logs) = self.0.get(topic)?;
        logs.get(logs.binary_search_by_key(&index, |log| log.index).ok()?)
    }

    /// The high watermark as the leader has it. A follower's could hide any amount of lag.
    pub(super) fn end(&self, topic: &str, partition: i32) -> Option<i64> {
        let log = self.log(topic, partition.try_into().ok()?)?;
        log.is_led.then_some(log.end)
    }
}
