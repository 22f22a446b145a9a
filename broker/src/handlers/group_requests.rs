//! What the handlers of the group and offset APIs have in common.

use std::collections::HashSet;

use kafka_proto::messages::common::{OPERATIONS_OMITTED, PartitionOutcome, TopicOutcome};
use kafka_proto::{ErrorCode, Str, TopicId};
use tokio::sync::oneshot;

use super::Context;
use crate::coordinator::Step;
use crate::groups::{Caller, Catalog, Groups};

/// Every operation that applies to a group, as a bit set: there is no access control.
const ALL_GROUP_OPERATIONS: i32 = 0b1101_0100_1000;

impl Context<'_> {
    pub(super) fn caller(&self) -> Caller {
        Caller {
            client_id: self.header.client_id.clone().unwrap_or_default(),
            // As Java prints an address that has no name.
            host: format!("/{}", self.session.peer.ip().to_canonical()).into(),
            version: self.version(),
            nonce: uuid::Uuid::new_v4(),
        }
    }

    /// For the APIs that refuse an empty group id. Old clients could commit offsets under one, so
    /// the others take it.
    pub(super) async fn in_named_group<T>(
        &self,
        group_id: &str,
        operation: impl FnOnce(&mut Groups, &mut Step<Groups>) -> T,
    ) -> Result<T, ErrorCode> {
        if group_id.is_empty() {
            return Err(ErrorCode::INVALID_GROUP_ID);
        }
        self.broker.in_group(group_id, operation).await
    }

    /// Waits for the answer to a request that a group may have parked.
    pub(super) async fn parked<T>(
        &self,
        answer: Result<oneshot::Receiver<T>, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        tokio::select! {
            biased;
            answer = answer? => answer.map_err(|_| ErrorCode::NOT_COORDINATOR),
            () = self.session.closing.cancelled() => Err(ErrorCode::NOT_COORDINATOR),
        }
    }
}

pub(super) fn group_operations(is_asked_for: bool) -> i32 {
    if is_asked_for { ALL_GROUP_OPERATIONS } else { OPERATIONS_OMITTED }
}

pub(super) fn code_of(outcome: Result<(), ErrorCode>) -> ErrorCode {
    outcome.err().unwrap_or(ErrorCode::NONE)
}

/// Without repeats, each of which would cost a few bytes to ask for and megabytes to answer.
pub(super) fn distinct<T>(mut groups: Vec<T>, id: impl Fn(&T) -> &Str) -> Vec<T> {
    let mut seen = HashSet::new();
    groups.retain(|group| seen.insert(id(group).clone()));
    groups
}

/// A reply with an entry for every partition of a request, in the request's order.
#[derive(Default)]
pub(super) struct Outcomes(Vec<TopicOutcome>);

impl Outcomes {
    /// Adds a topic. It gives the partitions that exist, whose outcomes are still open.
    pub(super) fn add<P>(
        &mut self,
        catalog: &dyn Catalog,
        name: &Str,
        partitions: Vec<P>,
        index_of: impl Fn(&P) -> i32,
    ) -> Vec<(TopicId, P)> {
        let (mut topic, mut open) = (TopicOutcome::default().name(name), Vec::new());
        for partition in partitions {
            let index = index_of(&partition);
            let mut entry = PartitionOutcome::default().partition_index(index);
            match catalog.id_of(name, index) {
                Some(id) => open.push((id, partition)),
                None => entry.error_code = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            }
            topic.partitions.push(entry);
        }
        self.0.push(topic);
        open
    }

    /// Settles the open outcomes: each in turn, or all with one error.
    pub(super) fn finish(
        mut self,
        outcomes: Result<Vec<Result<(), ErrorCode>>, ErrorCode>,
    ) -> Vec<TopicOutcome> {
        let entries = self.0.iter_mut().flat_map(|topic| &mut topic.partitions);
        for (at, entry) in entries.filter(|entry| !entry.error_code.is_error()).enumerate() {
            entry.error_code = outcomes.as_ref().map_or_else(|&all| all, |each| code_of(each[at]));
        }
        self.0
    }
}
