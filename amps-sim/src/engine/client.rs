//! One connection: who it is, what it is owed, and whether it is still alive.

use std::sync::Arc;
use std::time::Duration;

use amps_proto::{Command, Field};
use tokio::sync::Notify;

use super::outbox::{Outbox, Reply};
use super::subscription::Subscription;
use crate::ClientInfo;

#[derive(Debug, Clone)]
pub(super) struct Identity {
    pub(super) name: String,
    pub(super) user: Option<String>,
    pub(super) message_type: String,
}

#[derive(Debug)]
pub(super) struct Client {
    /// Tells the connection's task to come for output.
    pub(super) wake: Arc<Notify>,
    pub(super) identity: Option<Arc<Identity>>,
    pub(super) logon_attempts: u32,
    pub(super) subscriptions: Vec<Subscription>,
    pub(super) outbox: Outbox,
    pub(super) beats: u64,
    pub(super) heartbeat: Option<Duration>,
    pub(super) last_sent: Duration,
    /// When the first heartbeat went out that the client has sent nothing since.
    pub(super) unanswered_since: Option<Duration>,
    pub(super) persisted_interval: Duration,
    /// The highest sequence number that the next conflated `persisted` ack will cover.
    unconfirmed: Option<u64>,
    last_confirmed: Duration,
    /// `persisted` acks that answer one command each.
    pub(super) single_acks: Outbox,
}

impl Client {
    pub(super) fn new(wake: Arc<Notify>, persisted_interval: Duration, uptime: Duration) -> Self {
        Self {
            wake,
            identity: None,
            logon_attempts: 0,
            subscriptions: Vec::new(),
            outbox: Outbox::default(),
            beats: 0,
            heartbeat: None,
            last_sent: uptime,
            unanswered_since: None,
            persisted_interval,
            unconfirmed: None,
            last_confirmed: uptime,
            single_acks: Outbox::default(),
        }
    }

    pub(super) fn name(&self) -> &str {
        self.identity.as_ref().map_or("", |identity| &identity.name)
    }

    pub(super) fn info(&self) -> Option<ClientInfo> {
        let Identity { name, user, .. } = Identity::clone(self.identity.as_ref()?);
        let subscriptions =
            self.subscriptions.iter().map(|subscription| subscription.view.id.clone()).collect();
        Some(ClientInfo { name, user, subscriptions, beats: self.beats })
    }

    pub(super) fn waiting_bytes(&self) -> usize {
        self.outbox.bytes.len() - self.outbox.snapshot_bytes + self.single_acks.bytes.len()
    }

    /// Arranges the `persisted` ack of a command, if it asked for one.
    pub(super) fn owe_persisted(&mut self, reply: &Reply, journaled: bool) {
        match reply.sequence {
            Some(_) if journaled && reply.wants("persisted") => self.unconfirmed = reply.sequence,
            _ => reply.succeed(&mut self.single_acks, "persisted"),
        }
    }

    pub(super) fn send_persisted(&mut self, uptime: Duration) {
        self.outbox.bytes.append(&mut self.single_acks.bytes);
        let due = uptime.saturating_sub(self.last_confirmed) >= self.persisted_interval;
        if let Some(sequence) = self.unconfirmed.take_if(|_| due) {
            self.outbox.ack("persisted", "success").number(Field::Sequence, sequence).finish(&[]);
            self.last_confirmed = uptime;
        }
    }

    /// Sends a heartbeat if nothing else has gone out for an interval. Says whether the client has
    /// stayed mute for two intervals since one.
    pub(super) fn is_mute(&mut self, uptime: Duration) -> bool {
        let Some(interval) = self.heartbeat else { return false };
        if uptime.saturating_sub(self.last_sent) >= interval {
            self.outbox.frame(Command::Heartbeat).finish(&[]);
            self.last_sent = uptime;
            self.unanswered_since.get_or_insert(uptime);
        }
        self.unanswered_since.is_some_and(|since| uptime.saturating_sub(since) >= 2 * interval)
    }
}
