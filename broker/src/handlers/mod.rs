//! One file for each API. A handler turns a request into calls on the broker, and their results
//! into a response; decoding, encoding and version checks happen here, once.

mod acl_requests;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_user_scram_credentials;
mod api_versions;
mod brokers;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
mod fetch;
mod find_coordinator;
mod group_requests;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod partition_changes;
mod produce;
mod sasl_authenticate;
mod sasl_handshake;
mod sync_group;
mod txn_offset_commit;
mod write_txn_markers;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use bytes::Bytes;
use kafka_proto::frame::RequestHeader;
use kafka_proto::{ApiKey, ErrorCode, Message, Str, TopicId};

pub(crate) use self::fetch::FetchSessions;
pub(crate) use self::produce::Producing;
use crate::access::{Access, Operation};
use crate::cluster::{PEER_CLIENT_ID, Question};
use crate::connection::{Hangup, Outbox, Session};
use crate::topics::TopicRef;
use crate::{Broker, Refusal, Topic};

/// What a handler knows besides its request.
pub(crate) struct Context<'a> {
    pub(crate) broker: &'a Arc<Broker>,
    pub(crate) session: &'a Session,
    pub(crate) header: RequestHeader,
}

impl Context<'_> {
    fn version(&self) -> i16 {
        self.header.api_version
    }

    fn access(&self) -> Access<'_> {
        Access::new(self.broker, self.session, self.header.api_key)
    }

    /// Whether the topic is closed to this client's records. A node forwards those of its embedder
    /// to their leader. The client id keeps others from doing so by mistake where there are no ACLs.
    fn is_shut_out_of(&self, topic: &str) -> bool {
        let is_node = || {
            self.broker.cluster().is_some()
                && self.header.client_id.as_ref().is_some_and(|id| id.starts_with(PEER_CLIENT_ID))
                && self.access().cluster(Operation::ClusterAction).is_ok()
        };
        crate::topics::is_internal(topic) && !(crate::topics::is_own(topic) && is_node())
    }

    /// A topic of a Produce or Fetch request. From v13 both go by id (KIP-516).
    fn topic(&self, name: &Str, id: &TopicId) -> Result<Arc<Topic>, ErrorCode> {
        let by = if self.version() < 13 { TopicRef::Name(name) } else { TopicRef::Id(id) };
        self.session.topics.find(&self.broker.topics, by)
    }

    /// That [`topic`](Self::topic), if the client may do this to it. A name that is denied gets
    /// the same answer whether its topic exists or not.
    fn topic_to(
        &self,
        operation: Operation,
        name: &Str,
        id: &TopicId,
    ) -> Result<Arc<Topic>, ErrorCode> {
        let found = self.topic(name, id);
        match &found {
            Ok(topic) => self.access().known_topic(operation, topic)?,
            Err(_) if self.version() < 13 => self.access().topic(operation, name)?,
            Err(_) => {}
        }
        found
    }
}

/// One list gives both the dispatch and what ApiVersions advertises. Produce and Fetch are apart
/// from it, because one is answered later and the other from files.
macro_rules! handlers {
    ($($api:ident => $module:ident,)*) => {
        const SERVED: &[ApiKey] = &[ApiKey::Produce, ApiKey::Fetch, $(ApiKey::$api),*];

        async fn dispatch(cx: &Context<'_>, body: Bytes, outbox: &mut Outbox) -> Result<(), Hangup> {
            match cx.header.api_key {
                $(ApiKey::$api => {
                    let response = $module::handle(cx, Message::decode(&body, cx.version())?).await;
                    Ok(outbox.put(&cx.header, &response)?)
                })*
                other => Err(Hangup::Unsupported(other)),
            }
        }
    };
}

handlers! {
    AddOffsetsToTxn => add_offsets_to_txn,
    AddPartitionsToTxn => add_partitions_to_txn,
    AlterConfigs => alter_configs,
    AlterPartitionReassignments => alter_partition_reassignments,
    AlterUserScramCredentials => alter_user_scram_credentials,
    ApiVersions => api_versions,
    ConsumerGroupDescribe => consumer_group_describe,
    ConsumerGroupHeartbeat => consumer_group_heartbeat,
    CreateAcls => create_acls,
    CreatePartitions => create_partitions,
    CreateTopics => create_topics,
    DeleteAcls => delete_acls,
    DeleteGroups => delete_groups,
    DeleteRecords => delete_records,
    DeleteTopics => delete_topics,
    DescribeAcls => describe_acls,
    DescribeClientQuotas => describe_client_quotas,
    DescribeCluster => describe_cluster,
    DescribeConfigs => describe_configs,
    DescribeGroups => describe_groups,
    DescribeLogDirs => describe_log_dirs,
    DescribeProducers => describe_producers,
    DescribeTopicPartitions => describe_topic_partitions,
    DescribeTransactions => describe_transactions,
    DescribeUserScramCredentials => describe_user_scram_credentials,
    ElectLeaders => elect_leaders,
    EndTxn => end_txn,
    FindCoordinator => find_coordinator,
    Heartbeat => heartbeat,
    IncrementalAlterConfigs => incremental_alter_configs,
    InitProducerId => init_producer_id,
    JoinGroup => join_group,
    LeaveGroup => leave_group,
    ListGroups => list_groups,
    ListOffsets => list_offsets,
    ListPartitionReassignments => list_partition_reassignments,
    ListTransactions => list_transactions,
    Metadata => metadata,
    OffsetCommit => offset_commit,
    OffsetDelete => offset_delete,
    OffsetFetch => offset_fetch,
    OffsetForLeaderEpoch => offset_for_leader_epoch,
    SaslAuthenticate => sasl_authenticate,
    SaslHandshake => sasl_handshake,
    SyncGroup => sync_group,
    TxnOffsetCommit => txn_offset_commit,
    WriteTxnMarkers => write_txn_markers,
}

/// Queues a Produce request's batches.
pub(crate) async fn begin_produce(cx: &Context<'_>, body: &Bytes) -> Result<Producing, Hangup> {
    let request = Message::decode(body, cx.version())?;
    let workspace = produce::workspace(cx, &request, body.len())?;
    Ok(produce::begin(cx, request, workspace).await)
}

/// Handles any request but Produce.
pub(crate) async fn answer(
    cx: &Context<'_>,
    body: Bytes,
    outbox: &mut Outbox,
) -> Result<(), Hangup> {
    match cx.header.api_key {
        ApiKey::Fetch => {
            let (response, ranges) = fetch::handle(cx, Message::decode(&body, cx.version())?).await;
            Ok(outbox.put_with_ranges(&cx.header, &response, ranges)?)
        }
        // A client that is newer than we are must still be able to learn what we speak.
        ApiKey::ApiVersions if !ApiKey::ApiVersions.versions().contains(&cx.version()) => {
            Ok(outbox.put_unsupported_version(&cx.header)?)
        }
        ApiKey::DescribeCluster if let Some(question) = Question::within(&body, cx.version()) => {
            let allowed = cx.access().cluster(Operation::ClusterAction);
            let answer = question.answer(cx.broker, &cx.session.listener, allowed);
            Ok(outbox.put(&cx.header, &Box::pin(answer).await)?)
        }
        // Boxed, so that no connection carries room for the largest handler's state.
        _ => Box::pin(dispatch(cx, body, outbox)).await,
    }
}

/// One item for each name in an admin request. A name that comes twice is refused, because
/// neither mention can be preferred.
fn once_each<T, K: Hash + Eq>(
    items: Vec<T>,
    name: impl Fn(&T) -> K,
) -> Vec<(T, Result<(), Refusal>)> {
    let mut places = HashMap::new();
    let mut unique: Vec<(T, Result<(), Refusal>)> = Vec::new();
    for item in items {
        match *places.entry(name(&item)).or_insert(unique.len()) {
            new if new == unique.len() => unique.push((item, Ok(()))),
            seen => {
                unique[seen].1 =
                    Err(Refusal::new(ErrorCode::INVALID_REQUEST, "the request names it twice"))
            }
        }
    }
    unique
}
