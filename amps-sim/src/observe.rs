//! What a test can see of a simulator.

use amps_proto::{Bookmark, Command, Field, Message, Timestamp};
use serde::Serialize;

/// Counts since the simulator started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Connections accepted, or closed at once under `refuse_connections`.
    pub connections: u64,
    /// Logons that succeeded.
    pub logons: u64,
    /// Logons that were refused.
    pub failed_logons: u64,
    /// Connections closed because another logged on under their name.
    pub evictions: u64,
    /// Connections closed for letting too much output pile up.
    pub slow_disconnects: u64,
    /// Connections closed for not answering a heartbeat.
    pub mute_disconnects: u64,
    /// Beats received.
    pub beats: u64,
    /// Messages accepted, from publishers and from the other instance of a pair.
    pub published: u64,
    /// Publishes discarded for repeating a sequence number.
    pub duplicates: u64,
    /// Messages and SOW records handed to connections for sending.
    pub delivered: u64,
}

/// The state of one queue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct QueueStats {
    /// Messages that the queue could still deliver, now or when a lease ends.
    pub depth: usize,
    /// Messages delivered and not yet acknowledged.
    pub unacknowledged: usize,
    /// Messages removed by an ack.
    pub acknowledged: u64,
    /// Deliveries of a message that had been delivered before.
    pub redelivered: u64,
    /// Messages dropped by `expire`, or by a limit on deliveries or cancels.
    pub discarded: u64,
}

/// A client that is logged on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ClientInfo {
    /// Its name.
    pub name: String,
    /// The user that it logged on as.
    pub user: Option<String>,
    /// The ids of its subscriptions.
    pub subscriptions: Vec<String>,
    /// The beats that it has sent on this connection.
    pub beats: u64,
}

/// A message that the simulator holds.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored {
    /// Its topic.
    pub topic: String,
    /// Its bookmark, if the topic is journaled.
    pub bookmark: Option<Bookmark>,
    /// Its key, if the topic has a SOW.
    pub sow_key: Option<String>,
    /// When this instance processed it.
    pub time: Timestamp,
    /// Its body.
    pub body: Vec<u8>,
}

/// A command that a client sent, without its password or body.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Received {
    /// The client's name, empty before its logon.
    pub client: String,
    /// The command.
    pub command: Command,
    /// Its header fields, in the order sent.
    pub fields: Vec<(Field, String)>,
}

impl Received {
    pub(crate) fn new(client: &str, frame: &[u8], message: &Message<'_>) -> Self {
        let mut fields = Vec::new();
        // `message` came from this frame, so the header is known to parse.
        let _ = amps_proto::visit_header(frame, |name, _| {
            let field = Field::from_name(name).filter(|&field| field != Field::Password);
            fields.extend(field.and_then(|field| Some((field, message.text(field)?.into_owned()))));
        });
        Self { client: client.to_owned(), command: message.command(), fields }
    }

    /// The value of one header field.
    pub fn get(&self, field: Field) -> Option<&str> {
        self.fields.iter().find(|(found, _)| *found == field).map(|(_, value)| value.as_str())
    }

    pub(crate) fn size(&self) -> usize {
        size_of::<Self>()
            + self.fields.iter().map(|field| size_of_val(field) + field.1.len()).sum::<usize>()
    }
}
