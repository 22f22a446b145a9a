//! ListTransactions (key 66). From v1 it filters by age (KIP-994), and from v2 by id (KIP-1152).

use std::collections::{BTreeSet, HashSet};

use kafka_proto::messages::list_transactions::ResponseTransaction;
use kafka_proto::messages::{ListTransactionsRequest, ListTransactionsResponse};
use kafka_proto::{ErrorCode, Str};

use super::Context;
use crate::access::Operation;
use crate::pattern;
use crate::transactions::{Status, Transaction};

pub(super) async fn handle(
    cx: &Context<'_>,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let response = ListTransactionsResponse::default();
    let pattern = request.transactional_id_pattern.filter(|pattern| !pattern.is_empty());
    let Ok(pattern) = pattern.as_deref().map(pattern::compile).transpose() else {
        return response.error_code(ErrorCode::INVALID_REGULAR_EXPRESSION);
    };
    let states: BTreeSet<_> = request.state_filters.into_iter().collect();
    let producers: HashSet<_> = request.producer_id_filters.into_iter().collect();
    let (now_ms, min_age_ms) = (cx.broker.config.clock.wall_ms(), request.duration_filter);

    let pick = |id: &Str, known: &Transaction| {
        let passes = (states.is_empty() || states.contains(known.status.name()))
            && (producers.is_empty() || producers.contains(&known.producer.id))
            && (min_age_ms < 0 || now_ms.saturating_sub(known.started_ms) > min_age_ms);
        let entry = || ResponseTransaction::default().producer_id(known.producer.id);
        passes.then(|| entry().transactional_id(id).transaction_state(known.status.name()))
    };
    match cx.broker.list_transactions(pick).await {
        Ok(mut found) => {
            let access = cx.access().quietly();
            found.retain(|e| access.transaction(Operation::Describe, &e.transactional_id).is_ok());
            // A pattern can be slow, so it is not tried under the coordinator's lock.
            found.retain(|e| pattern.as_ref().is_none_or(|p| p.is_match(&e.transactional_id)));
            found.sort_unstable_by(|a, b| a.transactional_id.cmp(&b.transactional_id));
            let unknown = states.into_iter().filter(|state| !Status::is_name(state));
            response.transaction_states(found).unknown_state_filters(unknown)
        }
        // It is the only code that clients retry, and in a cluster a shard is missed only for a moment.
        Err(_) if cx.broker.cluster().is_some() => {
            response.error_code(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
        }
        Err(code) => response.error_code(code),
    }
}
