//! What the handlers of the group and offset APIs have in common.

use std::collections::HashSet;

use futures_util::future::join_all;
use kafka_proto::messages::common::{OPERATIONS_OMITTED, PartitionOutcome, TopicOutcome};
use kafka_proto::{ErrorCode, Str, TopicId};
use tokio::sync::oneshot;

use super::Context;
use crate::access::{Operation, ResourceType};
use crate::coordinator::Step;
use crate::groups::{Caller, Catalog, Groups};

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

    /// Runs `work` in the group's shard, if the client may do this to the group.
    pub(super) async fn in_group<T>(
        &self,
        operation: Operation,
        group_id: &str,
        work: impl FnOnce(&mut Groups, &mut Step<Groups>) -> T,
    ) -> Result<T, ErrorCode> {
        self.access().group(operation, group_id)?;
        self.broker.in_group(group_id, work).await
    }

    /// For the APIs that refuse an empty group id. Old clients could commit offsets under one, so
    /// the others take it.
    pub(super) async fn in_named_group<T>(
        &self,
        operation: Operation,
        group_id: &str,
        work: impl FnOnce(&mut Groups, &mut Step<Groups>) -> T,
    ) -> Result<T, ErrorCode> {
        self.access().group(operation, group_id)?;
        if group_id.is_empty() {
            return Err(ErrorCode::INVALID_GROUP_ID);
        }
        self.broker.in_group(group_id, work).await
    }

    pub(super) fn group_operations(&self, group_id: &str, is_asked_for: bool) -> i32 {
        match is_asked_for {
            true => self.access().operations(ResourceType::Group, group_id),
            false => OPERATIONS_OMITTED,
        }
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

/// A regular expression matches only the topics that the client may describe. As in Kafka, that is
/// the client whose request finds the matches out of date, whichever member it is.
impl Catalog for Context<'_> {
    fn version(&self) -> u64 {
        Catalog::version(&**self.broker) + self.access().generation()
    }

    fn find(&self, name: &str) -> Option<(TopicId, i32)> {
        self.broker.find(name)
    }

    fn name_of(&self, id: TopicId) -> Option<Str> {
        self.broker.name_of(id)
    }

    fn names(&self) -> Vec<Str> {
        let (mut names, access) = (self.broker.names(), self.access().quietly());
        names.retain(|name| access.topic(Operation::Describe, name).is_ok());
        names
    }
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

/// Works on a request's entries many at a time, so that they share their commits.
pub(super) async fn side_by_side<'a, T, Work: Future>(
    entries: &'a [T],
    work: impl Fn(&'a T) -> Work,
) -> Vec<Work::Output> {
    const AT_A_TIME: usize = 1024;
    let mut outcomes = Vec::with_capacity(entries.len());
    for entries in entries.chunks(AT_A_TIME) {
        outcomes.extend(join_all(entries.iter().map(&work)).await);
    }
    outcomes
}

/// A reply with an entry for every partition of a request, in the request's order.
#[derive(Default)]
pub(super) struct Outcomes {
    topics: Vec<TopicOutcome>,
    /// What every partition gets, if the request is denied as a whole.
    denial: Option<ErrorCode>,
}

impl Outcomes {
    pub(super) fn new(permitted: Result<(), ErrorCode>) -> Self {
        Self { topics: Vec::new(), denial: permitted.err() }
    }

    /// Adds a topic. It gives the partitions that exist and that the client may read, whose
    /// outcomes are still open.
    pub(super) fn add<P>(
        &mut self,
        cx: &Context<'_>,
        name: &Str,
        partitions: Vec<P>,
        index_of: impl Fn(&P) -> i32,
    ) -> Vec<(TopicId, P)> {
        let (mut topic, mut open) = (TopicOutcome::default().name(name), Vec::new());
        let permitted = self.denial.map_or_else(|| cx.access().topic(Operation::Read, name), Err);
        for partition in partitions {
            let index = index_of(&partition);
            let mut entry = PartitionOutcome::default().partition_index(index);
            match permitted.map(|()| cx.id_of(name, index)) {
                Ok(Some(id)) => open.push((id, partition)),
                Ok(None) => entry.error_code = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                Err(code) => entry.error_code = code,
            }
            topic.partitions.push(entry);
        }
        self.topics.push(topic);
        open
    }

    /// Settles the open outcomes: each in turn, or all with one error.
    pub(super) fn finish(
        mut self,
        outcomes: Result<Vec<Result<(), ErrorCode>>, ErrorCode>,
    ) -> Vec<TopicOutcome> {
        let entries = self.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        for (at, entry) in entries.filter(|entry| !entry.error_code.is_error()).enumerate() {
            entry.error_code = outcomes.as_ref().map_or_else(|&all| all, |each| code_of(each[at]));
        }
        self.topics
    }
}
