//! The batches of a Produce request that are part of a transaction. They are queued only with the
//! coordinator's leave, since one that no marker follows stops `read_committed` consumers for ever.

use kafka_proto::messages::ProduceRequest;
use kafka_proto::messages::produce::RequestPartition;
use kafka_proto::record::{BatchHeader, Producer};
use kafka_proto::{ErrorCode, Records, Str};
use log_store::ValidBatch;

use super::{Context, Producing, Waiting};
use crate::access::Operation;
use crate::error::refuse;
use crate::partition::Acks;
use crate::transactions::{Admission, Partitions, Protocol};
use crate::{Partition, Pending, Refusal};

/// A batch that is valid, and waits for that leave.
pub(super) struct Unadmitted {
    pub(super) slot: (usize, usize),
    pub(super) topic: Str,
    pub(super) index: i32,
    pub(super) partition: Partition,
    pub(super) batch: ValidBatch,
}

/// One transactional batch is enough for the whole request to need access to the transactional id.
pub(super) fn check_access(cx: &Context<'_>, request: &ProduceRequest) -> Result<(), ErrorCode> {
    let is_transactional = |sent: &RequestPartition| match &sent.records {
        Records::Bytes(bytes) => {
            BatchHeader::parse(bytes).is_ok_and(|header| header.attributes.is_transactional())
        }
        _ => false,
    };
    let mut sent = request.topic_data.iter().flat_map(|topic| &topic.partition_data);
    if !cx.broker.has_authorizer() || !sent.any(is_transactional) {
        return Ok(());
    }
    let id = request.transactional_id.as_ref();
    let id = id.ok_or(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)?;
    cx.access().transaction(Operation::Write, id)
}

/// Queues or refuses each of the batches. The connection's next request waits for this, which
/// keeps its batches behind these.
pub(super) async fn queue(
    cx: &Context<'_>,
    id: Option<Str>,
    batches: Vec<Unadmitted>,
    producing: &mut Producing,
) {
    let Some(producer) = batches.first().map(Unadmitted::producer) else { return };
    let admission = ask(cx, id, producer, &batches).await;
    for sent in batches {
        let (slot, partition) = (sent.slot, sent.partition.clone());
        let admission = admission.as_ref().map_err(Refusal::clone);
        match admission
            .and_then(|admission| sent.append(admission, cx.version(), producing.awaited))
        {
            Ok(commit) => producing.waiting.push(Waiting { slot, partition, commit }),
            Err(refusal) => producing.refuse(slot, refusal),
        }
    }
}

async fn ask(
    cx: &Context<'_>,
    id: Option<Str>,
    producer: Producer,
    batches: &[Unadmitted],
) -> Result<Admission, Refusal> {
    let Some(id) = id else {
        refuse!(TRANSACTIONAL_ID_AUTHORIZATION_FAILED, "a transaction needs a transactional id");
    };
    if batches.iter().any(|sent| sent.producer() != producer) {
        refuse!(INVALID_PRODUCER_ID_MAPPING, "the batches are not all from one producer");
    }
    let partitions: Partitions = batches.iter().map(|s| (s.topic.clone(), s.index)).collect();
    let protocol = Protocol::of(cx.version(), 12);
    match cx.broker.admit(&id, producer, &partitions, protocol).await {
        Ok(admission) => Ok(admission),
        Err(ErrorCode::PRODUCER_FENCED) => refuse!(
            INVALID_PRODUCER_EPOCH,
            "the transaction has ended or timed out, or another producer has taken over {id}"
        ),
        Err(code @ ErrorCode::CONCURRENT_TRANSACTIONS) if protocol == Protocol::V2 => {
            Err(code.into())
        }
        // Every client retries a Produce after this code, and asks for no metadata first.
        Err(
            code @ (ErrorCode::CONCURRENT_TRANSACTIONS
            | ErrorCode::COORDINATOR_NOT_AVAILABLE
            | ErrorCode::NOT_COORDINATOR),
        ) => {
            refuse!(NOT_ENOUGH_REPLICAS, "cannot tell yet whether the transaction is open: {code}")
        }
        Err(code) => Err(code.into()),
    }
}

impl Unadmitted {
    fn producer(&self) -> Producer {
        self.batch.header().producer
    }

    fn append(self, admission: &Admission, version: i16, acks: Acks) -> Result<Pending, Refusal> {
        if admission.refused.contains(&self.topic, self.index) {
            let code = match version {
                ..11 => ErrorCode::INVALID_TXN_STATE,
                11.. => ErrorCode::TRANSACTION_ABORTABLE,
            };
            return Err(Refusal::new(code, "the partition is not part of an open transaction"));
        }
        // A log lets a stranger start at any sequence number. But a transaction that adds its own
        // partitions starts each at 0, so this batch may have overtaken one that was turned away.
        if admission.added && self.batch.header().base_sequence != 0 {
            drop(self.partition.appender().fence(self.producer()));
        }
        Ok(self.partition.produce(self.batch, acks))
    }
}
