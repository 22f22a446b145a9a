//! ElectLeaders (key 43). From v1 the election may be unclean (KIP-460). Any node takes it.

use cluster::NoElection;
use kafka_proto::ErrorCode;
use kafka_proto::messages::elect_leaders::{PREFERRED, ResponsePartition, ResponseTopic, UNCLEAN};
use kafka_proto::messages::{ElectLeadersRequest, ElectLeadersResponse};

use super::Context;
use super::partition_changes::{Asked, change_each};
use crate::access::Operation;
use crate::{Broker, Refusal};

pub(super) async fn handle(cx: &Context<'_>, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let is_unclean = request.election_type == UNCLEAN;
    let is_known = is_unclean || request.election_type == PREFERRED;
    let refused = cx.access().cluster(Operation::Alter).err();
    let refused = refused.or((!is_known).then_some(ErrorCode::INVALID_REQUEST));

    let mut asked = Vec::new();
    match &request.topic_partitions {
        Some(topics) => asked.extend(topics.iter().flat_map(|named| {
            let each = named.partitions.iter();
            each.map(|&index| Asked { topic: named.topic.clone(), index, wish: () })
        })),
        None if refused.is_some() => {}
        None => asked.extend(cx.broker.topics().into_iter().flat_map(|topic| {
            let each = 0..topic.partitions().len() as i32;
            each.map(move |index| Asked { topic: topic.name().into(), index, wish: () })
        })),
    }
    if is_unclean && refused.is_none() {
        hear_claims(cx.broker).await;
    }
    let outcomes = change_each(cx, asked, refused, |(), state, nodes| {
        let elected = if is_unclean {
            state.with_any_leader(nodes)
        } else {
            state.with_preferred_leader(nodes)
        };
        elected.map_err(|why| refusal(why, is_unclean))
    });

    let is_for_all = request.topic_partitions.is_none();
    let topics = outcomes.await.into_iter().map(|(name, partitions)| {
        let partitions = partitions.into_iter().map(|(index, outcome)| {
            let entry = ResponsePartition::default().partition_id(index);
            match outcome {
                Ok(()) => entry,
                Err(refusal) => entry.error_code(refusal.code()).error_message(refusal.message()),
            }
        });
        let news =
            partitions.filter(|it| !is_for_all || it.error_code != ErrorCode::ELECTION_NOT_NEEDED);
        ResponseTopic::default().topic(name).partition_result(news)
    });
    let response = ElectLeadersResponse::default().error_code(refused.unwrap_or_default());
    response.replica_election_results(topics)
}

fn refusal(why: NoElection, is_unclean: bool) -> Refusal {
    match why {
        NoElection::NotNeeded => Refusal::new(ErrorCode::ELECTION_NOT_NEEDED, why),
        NoElection::NoCandidate if is_unclean => {
            Refusal::new(ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE, why)
        }
        NoElection::NoCandidate => Refusal::new(
            ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
            "its first replica is not running, or has not caught up",
        ),
    }
}

/// Waits a little for nodes that have just started to say where their logs end. An unclean
/// election without them could lose more than it must.
async fn hear_claims(broker: &Broker) {
    let Some(cluster) = broker.cluster() else { return };
    let mut changes = cluster.changes();
    let heard = changes.wait_for(|_| {
        let (nodes, topics) = (cluster.presence(), broker.topics());
        let mut states =
            topics.iter().flat_map(|topic| topic.partitions()).flat_map(|it| it.known());
        states.all(|known| {
            let mut running = known.state.replicas.iter().filter_map(|&node| nodes.staying(node));
            !running.any(|member| known.state.awaits_claim(member))
        })
    });
    let _ = tokio::time::timeout(broker.config.settings.lease_time(), heard).await;
}
