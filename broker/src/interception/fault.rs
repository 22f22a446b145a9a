//! A rule that makes requests fail.

use std::time::Duration;

use kafka_proto::frame::RequestHeader;
use kafka_proto::{ApiKey, ErrorCode};

use super::apis;
use super::subject::{Reach, Subject};

/// Each request is compared with all of them.
pub(super) const MAX_FAULTS: usize = 1000;

/// What to do to requests, and to which. It takes every request until it is narrowed.
///
/// ```
/// # use broker::Fault;
/// # use kafka_proto::{ApiKey, ErrorCode};
/// Fault::error(ErrorCode::NOT_LEADER_OR_FOLLOWER).api(ApiKey::Produce).topic("orders").times(2);
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// What happens to a request, once its delay is over.
    pub action: Action,
    /// How long a request is held, in real time.
    pub delay: Duration,
    /// Only requests of this API.
    pub api: Option<ApiKey>,
    /// Only requests that name this topic.
    pub topic: Option<String>,
    /// Only requests that name a partition of this number.
    pub partition: Option<i32>,
    /// Only requests from clients with this `client.id`.
    pub client_id: Option<String>,
    /// How many more requests it takes. Without a number, it lasts until it is cleared.
    pub times: Option<u32>,
}

/// What a [`Fault`] does to a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Nothing but delay it.
    Delay,
    /// Answer the parts that match with this error, and apply only the rest.
    Error(ErrorCode),
    /// Close the connection, and apply nothing.
    Disconnect,
    /// Apply it, then close the connection without the reply.
    LoseReply,
}

/// A [`Fault`] could never do anything, or is one too many.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FaultError {
    /// The API cannot be told apart by the field that the fault matches on.
    #[error("{api} requests cannot be matched by {field}; leave the {field} out")]
    Unmatchable {
        /// The fault's API.
        api: ApiKey,
        /// `topic` or `partition`.
        field: &'static str,
    },
    /// A value is out of range.
    #[error("{0}")]
    Invalid(&'static str),
    /// There is a limit to the faults in force.
    #[error("{MAX_FAULTS} faults are in force already; clear them first")]
    TooMany,
}

impl Fault {
    fn new(action: Action) -> Self {
        let (api, topic, partition, client_id, times) = Default::default();
        Self { action, delay: Duration::ZERO, api, topic, partition, client_id, times }
    }

    /// Answers with an error. With a topic or a partition, the rest of the request succeeds.
    pub fn error(code: ErrorCode) -> Self {
        Self::new(Action::Error(code))
    }

    /// Holds a request, and so those behind it on its connection, before handling it.
    pub fn delay(delay: Duration) -> Self {
        Self::new(Action::Delay).after(delay)
    }

    /// Closes the connection before the request is handled.
    pub fn disconnect() -> Self {
        Self::new(Action::Disconnect)
    }

    /// Applies the request, then closes the connection without the reply.
    pub fn lose_reply() -> Self {
        Self::new(Action::LoseReply)
    }

    /// Holds a request before the action.
    #[must_use]
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Takes only requests of this API.
    #[must_use]
    pub fn api(self, api: ApiKey) -> Self {
        Self { api: Some(api), ..self }
    }

    /// Takes only requests that name this topic.
    #[must_use]
    pub fn topic(self, topic: impl Into<String>) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    /// Takes only requests that name a partition of this number.
    #[must_use]
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Takes only requests from clients with this `client.id`.
    #[must_use]
    pub fn client_id(self, client_id: impl Into<String>) -> Self {
        Self { client_id: Some(client_id.into()), ..self }
    }

    /// Ends after this many requests.
    #[must_use]
    pub fn times(self, times: u32) -> Self {
        Self { times: Some(times), ..self }
    }

    pub(super) fn check(&self) -> Result<(), FaultError> {
        let mistakes = [
            (self.times == Some(0), "times must be at least 1, or left out for no limit"),
            (self.partition.is_some_and(i32::is_negative), "partitions are numbered from 0"),
            (self.action == Action::Error(ErrorCode::NONE), "NONE is not an error"),
            (self.action == Action::Delay && self.delay.is_zero(), "a delay of 0 does nothing"),
        ];
        if let Some((_, mistake)) = mistakes.into_iter().find(|(is_made, _)| *is_made) {
            return Err(FaultError::Invalid(mistake));
        }
        match self.api.filter(|&api| apis::reach(api) < self.reach()) {
            Some(api) => {
                let field = if self.partition.is_some() { "partition" } else { "topic" };
                Err(FaultError::Unmatchable { api, field })
            }
            None => Ok(()),
        }
    }

    /// How far into a request it has to look.
    pub(super) fn reach(&self) -> Reach {
        match (&self.topic, self.partition) {
            (_, Some(_)) => Reach::Partitions,
            (Some(_), None) => Reach::Topics,
            (None, None) => Reach::Whole,
        }
    }

    pub(super) fn code(&self) -> Option<ErrorCode> {
        match self.action {
            Action::Error(code) => Some(code),
            _ => None,
        }
    }

    pub(super) fn matches_header(&self, header: &RequestHeader) -> bool {
        let client_id = header.client_id.as_deref().unwrap_or_default();
        self.api.is_none_or(|api| api == header.api_key)
            && self.client_id.as_deref().is_none_or(|wanted| wanted == client_id)
    }

    /// Whether it has anything to do to a request that has met the faults in `taken`. Only errors
    /// for different parts of a request go together.
    pub(super) fn applies(
        &self,
        header: &RequestHeader,
        subject: &Subject,
        taken: &[Self],
    ) -> bool {
        let is_for_a_part = self.code().is_some() && self.reach() > Reach::Whole;
        taken.first().is_none_or(|first| first.code().is_some() && is_for_a_part)
            && self.matches_header(header)
            && self.reach() <= apis::reach(header.api_key)
            && subject.has_part_for(self, taken)
            && self.code().is_none_or(|code| subject.can_carry(header, code))
    }

    /// Whether it takes in all of a topic, or with a number all of one partition. `None` for the
    /// topic stands for every one.
    pub(super) fn covers(&self, topic: Option<&str>, partition: Option<i32>) -> bool {
        (self.topic.is_none() || self.topic.as_deref() == topic)
            && (self.partition.is_none() || self.partition == partition)
    }
}
