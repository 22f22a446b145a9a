//! What ElectLeaders and AlterPartitionReassignments have in common.

use std::collections::BTreeMap;

use cluster::{Nodes, PartitionState};
use kafka_proto::{ErrorCode, Str};

use super::{Context, once_each};
use crate::Refusal;

/// What a request wants of one partition.
pub(super) struct Asked<T> {
    pub(super) topic: Str,
    pub(super) index: i32,
    pub(super) wish: T,
}

/// For each topic, its partitions' numbers with what became of them.
pub(super) type Outcomes = BTreeMap<Str, Vec<(i32, Result<(), Refusal>)>>;

/// Passes each partition through `change`, unless the whole request is `refused`.
pub(super) async fn change_each<T>(
    cx: &Context<'_>,
    asked: Vec<Asked<T>>,
    refused: Option<ErrorCode>,
    change: impl Fn(&T, &PartitionState, &Nodes) -> Result<PartitionState, Refusal>,
) -> Outcomes {
    let (mut outcomes, mut partitions, mut accepted) = (Outcomes::new(), Vec::new(), Vec::new());
    for (asked, is_once) in once_each(asked, |asked| (asked.topic.clone(), asked.index)) {
        let admitted = refused.map_or(is_once, |code| Err(code.into()));
        let found = admitted.and_then(|()| {
            let topic = cx.broker.topic(&asked.topic);
            topic.filter(|topic| topic.any_partition(asked.index).is_ok()).ok_or_else(|| {
                Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "there is no such partition")
            })
        });
        match found {
            Ok(topic) => {
                partitions.push((topic, asked.index));
                accepted.push(asked);
            }
            Err(refusal) => {
                outcomes.entry(asked.topic).or_default().push((asked.index, Err(refusal)))
            }
        }
    }
    let changed = cx
        .broker
        .change_partitions(&partitions, |place, state, nodes| {
            change(&accepted[place].wish, state, nodes)
        })
        .await;
    for (Asked { topic, index, .. }, outcome) in accepted.into_iter().zip(changed) {
        outcomes.entry(topic).or_default().push((index, outcome));
    }
    outcomes
}
