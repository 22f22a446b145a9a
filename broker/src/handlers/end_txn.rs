//! EndTxn (key 26). From v5 the answer has the epoch of the next transaction (KIP-890).
//!
//! The answer waits for the markers, so whoever has it can read what was committed.

use kafka_proto::messages::{EndTxnRequest, EndTxnResponse};
use kafka_proto::record::{Outcome, Producer};

use super::Context;
use crate::access::Operation;
use crate::transactions::{End, Protocol, code_for};

pub(super) async fn handle(cx: &Context<'_>, request: EndTxnRequest) -> EndTxnResponse {
    if let Err(code) = cx.access().transaction(Operation::Write, &request.transactional_id) {
        return EndTxnResponse::default().error_code(code);
    }
    let end = End {
        producer: Producer { id: request.producer_id, epoch: request.producer_epoch },
        outcome: if request.committed { Outcome::Commit } else { Outcome::Abort },
        protocol: Protocol::of(cx.version(), 5),
    };
    match cx.broker.end_transaction(&request.transactional_id, end).await {
        Ok(next) => EndTxnResponse::default().producer_id(next.id).producer_epoch(next.epoch),
        Err(code) => EndTxnResponse::default().error_code(code_for(cx.version(), 2, code)),
    }
}
