//! What a session is asked to send.

use std::time::Duration;

use crate::{Command, Field, FrameWriter, Options, Password, Uri};

/// How a session logs on and watches its connection.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SessionConfig {
    /// The client's name. A second connection under one name evicts the first.
    pub client_name: String,
    /// The user to log on as.
    pub user: Option<String>,
    /// That user's password.
    pub password: Option<Password>,
    /// The type of message that the connection carries.
    pub message_type: Option<String>,
    /// Options of the logon, such as `ack_conflation=100ms`.
    pub options: Options,
    /// The heartbeat interval, rounded up to whole seconds; zero for none. 5 s unless changed.
    pub heartbeat: Duration,
    /// How long the logon may take. 10 s unless changed.
    pub logon_timeout: Duration,
}

impl SessionConfig {
    /// Logs on as `client_name`, with the credentials and message type of `uri`.
    pub fn new(client_name: impl Into<String>, uri: &Uri) -> Self {
        Self {
            client_name: client_name.into(),
            user: uri.user.clone(),
            password: uri.password.clone(),
            message_type: uri.message_type.clone(),
            options: Options::default(),
            heartbeat: Duration::from_secs(5),
            logon_timeout: Duration::from_secs(10),
        }
    }
}

/// A subscription or a query.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subscription {
    /// Used as the command id, the subscription id and the query id alike.
    pub id: String,
    /// [`Command::Subscribe`] unless changed to another command that subscribes or queries.
    pub command: Command,
    /// A topic, or a pattern if it holds a regex character.
    pub topic: String,
    /// A content filter.
    pub filter: Option<String>,
    /// The options.
    pub options: Options,
    /// Where to start a replay. With one, the session also asks for `persisted` acks.
    pub bookmark: Option<String>,
    /// The most records in a `sow` frame, up to 10,000. 10 unless changed.
    pub batch_size: u32,
}

impl Subscription {
    /// A plain subscription to `topic`.
    pub fn new(id: impl Into<String>, topic: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            command: Command::Subscribe,
            topic: topic.into(),
            filter: None,
            options: Options::default(),
            bookmark: None,
            batch_size: 10,
        }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let queries = matches!(
            self.command,
            Command::Sow | Command::SowAndSubscribe | Command::SowAndDeltaSubscribe
        );
        let subscribes = self.command != Command::Sow;
        let acks = match self.bookmark {
            Some(_) if subscribes => "processed,completed,persisted",
            _ if queries => "processed,completed",
            _ => "processed",
        };
        let mut frame = FrameWriter::new(out, self.command)
            .text(Field::CommandId, &self.id)
            .optional(Field::SubscriptionId, subscribes.then_some(&self.id))
            .optional(Field::QueryId, queries.then_some(&self.id))
            .text(Field::Topic, &self.topic)
            .optional(Field::Filter, self.filter.as_ref())
            .optional(Field::Options, (!self.options.is_empty()).then(|| self.options.to_string()))
            .optional(Field::Bookmark, self.bookmark.as_ref());
        if queries {
            frame = frame.number(Field::BatchSize, self.batch_size.into());
        }
        frame.text(Field::AckType, acks).finish(&[]);
    }
}
