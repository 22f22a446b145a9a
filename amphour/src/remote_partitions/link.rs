//! A client whose retries show in the connector's status, and whose errors are the bridge's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bridge::partitions::PartitionError;
use kafka_client::{Backoff, Client, Error, TopicPartition};
use kafka_proto::ErrorCode;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Outcome;
use super::home::Home;

/// Shorter trouble is routine: a leader moves.
const SHOW_AFTER: Duration = Duration::from_secs(2);
/// A topic that is unknown for this long is not just news to the broker.
const UNKNOWN_FOR: Duration = Duration::from_secs(10);

/// The last error of each run of failures that is under way, by when it began.
type Troubles = Mutex<BTreeMap<(Instant, u64), String>>;

#[derive(Clone)]
pub(super) struct Link {
    pub(super) client: Client,
    /// If this process is one of the cluster's nodes.
    pub(super) home: Option<Arc<Home>>,
    troubles: Arc<Troubles>,
}

impl Link {
    pub(super) fn new(client: Client, home: Option<Arc<Home>>) -> Self {
        Self { client, home, troubles: Arc::default() }
    }

    /// The same with connections of its own.
    pub(super) fn apart(&self) -> Self {
        Self { client: self.client.apart(), ..self.clone() }
    }

    /// What has kept a call waiting for longest.
    pub(super) fn trouble(&self) -> Option<String> {
        let troubles = self.troubles.lock();
        let (&(since, _), error) = troubles.first_key_value()?;
        let waited = Some(since.elapsed()).filter(|&waited| waited >= SHOW_AFTER)?;
        let whom = if self.home.is_some() { "the cluster" } else { "Kafka" };
        Some(format!("waiting for {whom} for {} s: {error}", waited.as_secs()))
    }

    pub(super) fn retries(&self) -> Retries {
        let (backoff, troubles) = (Backoff::new(self.client.config()), Arc::clone(&self.troubles));
        Retries { backoff, troubles, run: None, unknown_since: None }
    }

    pub(super) async fn retry<T, F>(&self, mut attempt: impl FnMut() -> F) -> Outcome<T>
    where
        F: Future<Output = kafka_client::Result<T>>,
    {
        let mut retries = self.retries();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => retries.wait_after(error).await.map_err(failure)?,
            }
        }
    }

    pub(super) async fn start_of(&self, at: &TopicPartition) -> Outcome<i64> {
        self.retry(|| self.client.start_offset(&at.topic, at.partition)).await
    }

    /// A new leader withholds this until it is no lower than what its forerunner gave.
    pub(super) async fn end_of(&self, at: &TopicPartition) -> Outcome<i64> {
        self.retry(|| self.client.end_offset(&at.topic, at.partition)).await
    }
}

/// The course of a run of failures.
pub(super) struct Retries {
    backoff: Backoff,
    troubles: Arc<Troubles>,
    run: Option<(Instant, u64)>,
    unknown_since: Option<Instant>,
}

impl Retries {
    /// Pauses after `error`, or gives it back if there is to be no other try.
    pub(super) async fn wait_after(&mut self, error: Error) -> kafka_client::Result<()> {
        let is_unknown = matches!(
            error.code(),
            Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID)
        );
        self.unknown_since = is_unknown.then(|| self.unknown_since.unwrap_or_else(Instant::now));
        if self.unknown_since.is_some_and(|since| since.elapsed() >= UNKNOWN_FOR) {
            return Err(error);
        }
        self.show(&error);
        self.backoff.wait_after(error).await
    }

    /// Puts `error` in the status, once the run has lasted.
    pub(super) fn show(&mut self, error: &Error) {
        let run = *self.run.get_or_insert_with(|| (Instant::now(), fastrand::u64(..)));
        self.troubles.lock().insert(run, error.to_string());
    }

    pub(super) fn end(&mut self) {
        self.backoff.succeeded();
        self.unknown_since = None;
        if let Some(run) = self.run.take() {
            self.troubles.lock().remove(&run);
        }
    }
}

impl Drop for Retries {
    fn drop(&mut self) {
        self.end();
    }
}

/// A refusal that passes, for what the cluster says too early or too late.
pub(super) fn not_yet(subject: String, code: ErrorCode) -> Error {
    Error::Refused { subject, code, message: None }
}

/// Whether the error says that a writer's epoch is no longer the latest, or no longer known.
pub(super) fn is_stale_epoch(error: &Error) -> bool {
    matches!(
        error.code(),
        Some(
            ErrorCode::INVALID_PRODUCER_EPOCH
                | ErrorCode::PRODUCER_FENCED
                | ErrorCode::INVALID_PRODUCER_ID_MAPPING
                | ErrorCode::INVALID_TXN_STATE
        )
    )
}

pub(super) fn failure(error: Error) -> PartitionError {
    let may_pass = match error.code() {
        // A recovery puts these right.
        Some(
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
            | ErrorCode::DUPLICATE_SEQUENCE_NUMBER
            | ErrorCode::UNKNOWN_PRODUCER_ID
            | ErrorCode::OFFSET_OUT_OF_RANGE
            | ErrorCode::BROKER_NOT_AVAILABLE
            | ErrorCode::UNKNOWN_SERVER_ERROR,
        ) => true,
        Some(code) => code.is_retriable() || is_stale_epoch(&error),
        // Our login and our trust worked at the start, so it is the cluster that has changed.
        None => !matches!(error, Error::Unsupported(_) | Error::Encode(_) | Error::Build(_)),
    };
    match may_pass {
        true => PartitionError::Unavailable(error.to_string()),
        false => PartitionError::Refused(error.to_string()),
    }
}
