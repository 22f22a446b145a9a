//! What a session reports.

use std::time::Duration;

use crate::{FrameError, Message, ServerVersion, SowRecords};

/// What a frame from the server meant.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A delivery: `publish`, `delta_publish`, `oof`, `group_begin` or `group_end`.
    Message(Message<'a>),
    /// A batch of a query's results.
    Sow(SowRecords<'a>),
    /// The logon succeeded, and commands may now be sent.
    LoggedOn(LoggedOn),
    /// The server accepted a subscription or query.
    Subscribed {
        /// The subscription.
        id: String,
        /// On a queue, the most unacknowledged messages that the server will allow.
        max_backlog: Option<u64>,
    },
    /// A replay has caught up or reached the end of its range, or a snapshot is over.
    Completed {
        /// The subscription.
        id: String,
        /// The position that a replay reached.
        bookmark: Option<String>,
    },
    /// The log is safe up to a bookmark, which need not be of a message that was delivered.
    Persisted {
        /// The subscription.
        id: String,
        /// A point to resume from, once every earlier delivery is safe too.
        bookmark: String,
    },
    /// Publishes and queue acks up to a sequence number are durable, but for those refused singly.
    Stored {
        /// The highest number covered.
        sequence: u64,
    },
    /// The server has processed everything that was sent before a flush.
    Flushed,
    /// All that the server had accepted when it was asked to confirm is durable.
    AllStored,
    /// The server refused a command. The connection is still good.
    Refused {
        /// The command.
        request: Request,
        /// The server's own words.
        reason: String,
    },
    /// Nothing for the caller to do: a heartbeat, a routine ack, or an unknown command.
    Nothing,
}

/// What the server said when it accepted the logon.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoggedOn {
    /// The server's version.
    pub version: ServerVersion,
    /// The last sequence number that it holds for this client name; 0 for a new name.
    pub last_sequence: u64,
    /// The publisher id in the bookmarks of this client's messages.
    pub publisher: Option<u64>,
}

/// A command that the server refused.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// The subscription or query with this id. It is over, and its id is free again.
    Subscription(String),
    /// The queue ack with this sequence number.
    QueueAck(u64),
    /// The publish with this sequence number.
    Publish(u64),
    /// The request for heartbeats. The session goes on without them, so it cannot notice silence.
    Heartbeat,
    /// The request to confirm what is stored.
    Confirmation,
    /// Some other command.
    Other,
}

/// Why a session cannot go on, or cannot take a command.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SessionError {
    /// The server sent something that is not a frame.
    #[error(transparent)]
    Frame(#[from] FrameError),
    /// The server refused the logon.
    #[error("AMPS refused the logon of client {client_name:?}: {reason}; {}", logon_advice(reason))]
    LogonRefused {
        /// The name that was offered.
        client_name: String,
        /// The server's own words.
        reason: String,
    },
    /// The server kept answering the logon with `retry`.
    #[error(
        "AMPS keeps asking for another step of authentication; only a user and password are \
         supported, not Kerberos"
    )]
    LogonRetries,
    /// The logon got no answer.
    #[error("AMPS did not answer the logon within {0:?}; check that the port is an amps transport")]
    LogonTimeout(Duration),
    /// Nothing arrived for two heartbeat intervals.
    #[error("AMPS sent nothing for {0:?}, not even a heartbeat")]
    Silent(Duration),
    /// A command was given before the logon succeeded.
    #[error("the logon has not been accepted yet")]
    NotLoggedOn,
    /// A subscription id cannot be used.
    #[error(
        "{0:?} cannot be a subscription id; choose one that is not empty or \"all\", has no comma, \
         and does not start with \"amphour.\""
    )]
    SubscriptionId(String),
}

/// The reasons are not documented, so this only advises; nothing is decided by it.
fn logon_advice(reason: &str) -> &'static str {
    match reason {
        "name in use" => "another user is connected under that name, so choose another client name",
        "not entitled" => "ask the AMPS administrator to let this user log on",
        _ if reason.contains("message type") => "check the message type at the end of the URI",
        _ => "check the user and password in the URI (tcp://USER:PASSWORD@HOST:PORT/amps/json)",
    }
}
