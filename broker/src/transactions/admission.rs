//! Asking the coordinator, wherever it is, whether a producer may write to partitions.
//!
//! The answer is good only with a [guard](crate::Partition::guard) that was taken before the question.

use std::sync::Arc;

use kafka_proto::messages::add_partitions_to_txn::{
    RequestTopic, RequestTransaction, ResponseTransaction,
};
use kafka_proto::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
use kafka_proto::record::Producer;
use kafka_proto::{ErrorCode, Str};

use super::courier::Parcel;
use super::{OFFSETS_TOPIC, Partitions, Protocol};
use crate::Broker;
use crate::coordinator::{Shard, Step};
use crate::groups::Groups;

impl Broker {
    /// Checks that partitions are part of an open transaction, or under V2 makes them so. It gives
    /// those that are not.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        id: &Str,
        producer: Producer,
        partitions: &Partitions,
        protocol: Protocol,
    ) -> Result<Partitions, ErrorCode> {
        if id.is_empty() {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let node = self.transactions.coordinator.node_for(self, id).await?;
        if node == self.identity.node_id {
            return self.admit_here(id, producer, partitions, protocol).await;
        }
        let topics = partitions.by_topic().into_iter();
        let asked = RequestTransaction::default()
            .transactional_id(id)
            .producer_id(producer.id)
            .producer_epoch(producer.epoch)
            .verify_only(protocol == Protocol::V1)
            .topics(
                topics.map(|it| RequestTopic::default().name(it.topic).partitions(it.partitions)),
            );
        let answer = self.transactions.questions.send(self, node, asked).await;
        refused_in(&answer.map_err(|_| ErrorCode::COORDINATOR_NOT_AVAILABLE)?, partitions)
    }

    /// [`admit`](Self::admit), as the coordinator.
    pub(crate) async fn admit_here(
        self: &Arc<Self>,
        id: &Str,
        producer: Producer,
        partitions: &Partitions,
        protocol: Protocol,
    ) -> Result<Partitions, ErrorCode> {
        if protocol == Protocol::V2 {
            self.add_to_transaction(id, producer, partitions, protocol).await?;
            return Ok(Partitions::default());
        }
        let shard = self.ledger_of(id).await?;
        shard.run_surely(|ledger, _| ledger.lacking(id, producer, partitions)).await?
    }

    /// Runs a TxnOffsetCommit's operation as part of its transaction, and refuses with the codes
    /// that its version knows.
    pub(crate) async fn admit_offsets<T>(
        self: &Arc<Self>,
        (id, producer): (&Str, Producer),
        shard: &Shard<Groups>,
        version: i16,
        operation: impl FnOnce(&mut Groups, &mut Step<Groups>) -> T,
    ) -> Result<T, ErrorCode> {
        let guard = shard.partition().guard(id, producer).or(Err(ErrorCode::NOT_COORDINATOR))?;
        let partitions = Partitions::from_iter([(OFFSETS_TOPIC.into(), shard.index())]);
        let admitted = async {
            let protocol = Protocol::of(version, 5);
            if !guard.is_vouched_for()
                && !self.admit(id, producer, &partitions, protocol).await?.is_empty()
            {
                return Err(ErrorCode::TRANSACTION_ABORTABLE);
            }
            guard.pass(|| shard.run_in(producer, operation))
        };
        let queued = admitted.await.map_err(|code| match code {
            ErrorCode::TRANSACTION_ABORTABLE if version < 4 => ErrorCode::INVALID_TXN_STATE,
            ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH,
            ErrorCode::CONCURRENT_TRANSACTIONS if version >= 5 => code,
            // The client would take these to be about the group's coordinator, or not retry them.
            ErrorCode::CONCURRENT_TRANSACTIONS
            | ErrorCode::NOT_COORDINATOR
            | ErrorCode::COORDINATOR_NOT_AVAILABLE => ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
            _ => code,
        });
        queued?.await
    }
}

/// Those of `asked` that the answer does not vouch for.
fn refused_in(answer: &ResponseTransaction, asked: &Partitions) -> Result<Partitions, ErrorCode> {
    let mut vouched_for = Vec::new();
    for topic in &answer.topic_results {
        for result in &topic.results_by_partition {
            match result.partition_error_code {
                ErrorCode::NONE => vouched_for.push((topic.name.clone(), result.partition_index)),
                ErrorCode::TRANSACTION_ABORTABLE => {}
                // The coordinator has yet to hear of a new topic.
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::OPERATION_NOT_ATTEMPTED => {
                    return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
                }
                code => return Err(code),
            }
        }
    }
    Ok(asked.without(&Partitions::from_iter(vouched_for)))
}

impl Parcel for RequestTransaction {
    type Request = AddPartitionsToTxnRequest;
    type Receipt = ResponseTransaction;

    fn pack(parcels: Vec<Self>) -> AddPartitionsToTxnRequest {
        AddPartitionsToTxnRequest::default().transactions(parcels)
    }

    fn unpack(response: AddPartitionsToTxnResponse) -> Result<Vec<Self::Receipt>, ErrorCode> {
        response.error_code.into_result().map(|()| response.results_by_transaction)
    }
}
