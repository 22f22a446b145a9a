//! Why a sink task stops, or a change to its offsets is refused.

use amps_proto::SessionError;

use crate::amps::LogonFailure;
use crate::partitions::{PartitionError, PartitionId};
use crate::scan::ScanError;

/// Why a task cannot go on, or an operation on offsets failed. Its text names the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum SinkError {
    #[error(transparent)]
    Partitions(#[from] PartitionError),
    #[error("{server}: {cause}")]
    Logon { server: String, cause: SessionError },
    #[error(
        "{0}. Put that right and restart the task, or set errors.tolerance=all to pass over such \
         records"
    )]
    Refused(String),
    #[error("cannot store a dead letter: {0}; or name another errors.deadletterqueue.topic.name")]
    DeadLetter(String),
    #[error(
        "the position in {partition} is {offset}, but its log ends at {end}, so the records in \
         between would be skipped. Stop the connector (PUT /connectors/NAME/stop), set the offset \
         (PATCH /connectors/NAME/offsets) and resume it"
    )]
    BeyondEnd { partition: PartitionId, offset: i64, end: i64 },
    #[error(
        "cannot read the batch at offset {offset} of {partition}: {why}. To pass over it, stop the \
         connector and set the offset (PATCH /connectors/NAME/offsets)"
    )]
    Damaged { partition: PartitionId, offset: i64, why: String },
    #[error(
        "AMPS has the sequence number {held} for the client {client:?}, which leaves too few; \
         choose another clientName"
    )]
    NumbersSpent { client: String, held: u64 },
    #[error(
        "cannot read the stored position: {0}. To start again, stop the connector (PUT \
         /connectors/NAME/stop), reset its offsets (DELETE /connectors/NAME/offsets) and resume it"
    )]
    Unreadable(String),
    /// The request makes no sense.
    #[error("{0}")]
    Request(String),
}

impl SinkError {
    /// Whether the fault lies in what was asked for.
    pub fn is_bad_request(&self) -> bool {
        matches!(self, Self::Request(_))
    }
}

impl From<LogonFailure> for SinkError {
    fn from(LogonFailure { server, cause }: LogonFailure) -> Self {
        Self::Logon { server, cause }
    }
}

impl From<ScanError> for SinkError {
    fn from(error: ScanError) -> Self {
        match error {
            ScanError::Partitions(error) => error.into(),
            ScanError::Unreadable(why) => Self::Unreadable(why),
        }
    }
}
