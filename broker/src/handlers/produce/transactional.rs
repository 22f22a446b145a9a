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
use crate::partition::{Acks, Guard};
use crate::transactions::{Partitions, Protocol};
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
    let id = match identify(id, producer, &batches) {
        Ok(id) => id,
        Err(refusal) => {
            return batches.iter().for_each(|sent| producing.refuse(sent.slot, refusal.clone()));
        }
    };
    let guards: Vec<_> = batches.iter().map(|sent| sent.partition.guard(&id, producer)).collect();
    let is_new = |guard: &Result<Guard, _>| guard.as_ref().is_ok_and(|it| !it.is_vouched_for());
    let new = batches.iter().zip(&guards).filter(|(_, guard)| is_new(guard));
    let new: Partitions = new.map(|(sent, _)| (sent.topic.clone(), sent.index)).collect();
    let protocol = Protocol::of(cx.version(), 12);
    let refused = match new.is_empty() {
        true => Ok(Partitions::default()),
        false => cx.broker.admit(&id, producer, &new, protocol).await,
    };
    for (sent, guard) in batches.into_iter().zip(guards) {
        let (slot, partition) = (sent.slot, sent.partition.clone());
        match guard.and_then(|guard| sent.append(&guard, &refused, protocol, producing.awaited)) {
            Ok(commit) => producing.waiting.push(Waiting { slot, partition, commit }),
            Err(code) => producing.refuse(slot, explain(code, &id, cx.version())),
        }
    }
}

fn identify(id: Option<Str>, producer: Producer, batches: &[Unadmitted]) -> Result<Str, Refusal> {
    let Some(id) = id else {
        refuse!(TRANSACTIONAL_ID_AUTHORIZATION_FAILED, "a transaction needs a transactional id");
    };
    if batches.iter().any(|sent| sent.producer() != producer) {
        refuse!(INVALID_PRODUCER_ID_MAPPING, "the batches are not all from one producer");
    }
    Ok(id)
}

/// Whether the coordinator may give its leave at another try.
fn is_passing(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::CONCURRENT_TRANSACTIONS
            | ErrorCode::COORDINATOR_NOT_AVAILABLE
            | ErrorCode::NOT_COORDINATOR
    )
}

fn explain(code: ErrorCode, id: &str, version: i16) -> Refusal {
    match code {
        ErrorCode::PRODUCER_FENCED => Refusal::new(
            ErrorCode::INVALID_PRODUCER_EPOCH,
            format_args!(
                "the transaction has ended or timed out, or another producer has taken over {id}"
            ),
        ),
        ErrorCode::TRANSACTION_ABORTABLE => Refusal::new(
            if version < 11 { ErrorCode::INVALID_TXN_STATE } else { code },
            "the partition is not part of an open transaction",
        ),
        ErrorCode::CONCURRENT_TRANSACTIONS if version >= 12 => code.into(),
        // Every client retries a Produce after this code, and asks for no metadata first.
        _ if is_passing(code) => Refusal::new(
            ErrorCode::NOT_ENOUGH_REPLICAS,
            format_args!("cannot tell yet whether the transaction is open: {code}"),
        ),
        _ => code.into(),
    }
}

impl Unadmitted {
    fn producer(&self) -> Producer {
        self.batch.header().producer
    }

    fn append(
        self,
        guard: &Guard,
        refused: &Result<Partitions, ErrorCode>,
        protocol: Protocol,
        acks: Acks,
    ) -> Result<Pending, ErrorCode> {
        if !guard.is_vouched_for() {
            // A log lets a stranger start at any sequence number, so a batch could overtake the
            // first while that is being sent again. A fence makes the log insist on 0.
            let is_first = self.batch.header().base_sequence == 0;
            let insist_on_first = || drop(self.partition.appender().fence(self.producer()));
            match refused {
                Ok(refused) if refused.contains(&self.topic, self.index) => {
                    return Err(ErrorCode::TRANSACTION_ABORTABLE);
                }
                // Such a transaction starts each of its partitions at 0.
                Ok(_) if protocol == Protocol::V2 && !is_first => insist_on_first(),
                Ok(_) => {}
                &Err(code) => {
                    if is_first && is_passing(code) {
                        insist_on_first();
                    }
                    return Err(code);
                }
            }
        }
        guard.produce(self.batch, acks)
    }
}
