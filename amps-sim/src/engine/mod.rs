//! One AMPS instance, with no sockets and no clock: frames and the time go in, bytes come out.

mod admin;
mod aggregate;
mod client;
mod conflation;
mod cursor;
mod journal;
mod logon;
mod outbox;
mod pace;
mod publish;
mod queue;
mod replication;
mod selector;
mod snapshot;
mod sow;
mod subscribe;
mod subscription;
#[cfg(test)]
mod tests;
mod topic;
mod view;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use amps_proto::{Command, Message, Timestamp};
use tokio::sync::Notify;

use self::client::{Client, Identity};
use self::journal::Journal;
use self::outbox::{Outbox, Reply};
use self::queue::Queue;
use self::replication::Unsent;
use self::sow::Sow;
use self::subscription::Subscription;
use self::topic::{Topic, Topics};
use crate::faults::Cut;
use crate::{Config, Faults, Received, Stats, Verdict};

/// How often [`Instance::tick`] is called, and so how precise the simulator's timers are.
pub(crate) const TICK: Duration = Duration::from_millis(10);

/// How much a replay or a queue produces before it waits for the socket to take it.
const OUTPUT_CHUNK_BYTES: usize = 256 << 10;

/// The `reason` of a failure ack.
pub(crate) type Refusal = &'static str;

pub(crate) type ClientId = u64;

/// The time, twice. A test may move `time` ahead to end leases and conflation intervals; `uptime`
/// stays real, so that doing so does not make well-behaved clients look mute.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Now {
    pub(crate) time: Timestamp,
    pub(crate) uptime: Duration,
}

pub(crate) fn later(time: Timestamp, by: Duration) -> Timestamp {
    Timestamp::from_unix_micros(
        time.unix_micros().saturating_add(by.as_micros().try_into().unwrap_or(i64::MAX)),
    )
}

/// What a connection should do after [`Instance::take_output`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Link {
    Open,
    /// Write what was taken, then close.
    Closing,
    Closed,
}

/// A command from a client that has logged on.
struct Call<'a> {
    client: ClientId,
    identity: Arc<Identity>,
    command: &'a Message<'a>,
    reply: &'a Reply,
    now: Now,
}

#[derive(Debug)]
pub(crate) struct Instance {
    name: &'static str,
    config: Arc<Config>,
    topics: Topics,
    journal: Journal,
    /// The highest sequence number that each publisher has used.
    sequences: HashMap<u64, u64>,
    /// By topic id.
    sows: BTreeMap<usize, (Arc<Topic>, Sow)>,
    queues: Vec<Queue>,
    clients: BTreeMap<ClientId, Client>,
    subscriptions_made: u64,
    /// `None` unless the instance is one of a pair.
    unsent: Option<Unsent>,
    faults: Faults,
    cut: Option<Cut>,
    stats: Stats,
    command_log: VecDeque<Received>,
    command_log_bytes: usize,
}

impl Instance {
    pub(crate) fn new(name: &'static str, config: Arc<Config>, paired: bool) -> Self {
        let topics = Topics::new(&config);
        let (mut sows, mut queues) = (BTreeMap::new(), Vec::new());
        for declared in &config.topics {
            let Some(topic) = topics.find(&declared.name, config.type_of(declared)) else {
                continue;
            };
            sows.extend(topic.key.as_ref().map(|_| (topic.id, (topic.clone(), Sow::default()))));
            queues.extend(declared.queue.clone().map(|queue| Queue::new(topic.clone(), queue)));
        }
        Self {
            name,
            config,
            topics,
            journal: Journal::default(),
            sequences: HashMap::new(),
            sows,
            queues,
            clients: BTreeMap::new(),
            subscriptions_made: 0,
            unsent: paired.then(Unsent::default),
            faults: Faults::default(),
            cut: None,
            stats: Stats::default(),
            command_log: VecDeque::new(),
            command_log_bytes: 0,
        }
    }

    /// Admits a connection, which `wake` will tell whenever it should call `take_output`.
    pub(crate) fn connect(&mut self, wake: Arc<Notify>, now: Now) -> Option<ClientId> {
        self.stats.connections += 1;
        if self.faults.refuse_connections {
            return None;
        }
        let mut client = Client::new(wake, self.config.persisted_interval, now.uptime);
        (client.outbox.spelling, client.single_acks.spelling) = (self.spelling(), self.spelling());
        self.clients.insert(self.stats.connections, client);
        Some(self.stats.connections)
    }

    pub(crate) fn disconnect(&mut self, id: ClientId) {
        self.end_subscriptions(id, |_| true);
        if let Some(client) = self.clients.remove(&id) {
            client.wake.notify_one();
        }
    }

    /// Handlers use this until they do something that can disconnect a client, such as publishing.
    fn client(&mut self, id: ClientId) -> &mut Client {
        self.clients.get_mut(&id).expect("`handle` checked that the client is connected")
    }

    /// Carries out `command`, which was parsed from `frame`, as far as `verdict` allows.
    pub(crate) fn handle(
        &mut self,
        id: ClientId,
        (frame, command): (&[u8], &Message<'_>),
        verdict: Verdict,
        now: Now,
    ) {
        let Some(client) = self.clients.get_mut(&id) else { return };
        client.unanswered_since = None;
        let identity = client.identity.clone();
        self.log_command(Received::new(
            identity.as_ref().map_or("", |identity| &identity.name),
            frame,
            command,
        ));

        let reply = Reply::to(command);
        let outcome = match &verdict {
            Verdict::Ignore => return,
            Verdict::Disconnect => return self.disconnect(id),
            Verdict::Refuse(reason) => Err(reason.as_str()),
            Verdict::Handle => {
                reply.succeed(&mut self.client(id).outbox, "received");
                match identity {
                    Some(identity) => {
                        self.dispatch(&Call { client: id, identity, command, reply: &reply, now })
                    }
                    None if command.command() == Command::Logon => self.logon(id, command, &reply),
                    None => Err("logon required"),
                }
            }
        };
        if let (Err(reason), Some(client)) = (outcome, self.clients.get_mut(&id)) {
            tracing::debug!("refused a {} from {:?}: {reason}", command.command(), client.name());
            reply.fail(&mut client.outbox, reason);
        }
        self.drop_slow_clients();
    }

    fn dispatch(&mut self, call: &Call<'_>) -> Result<(), Refusal> {
        match call.command.command() {
            Command::Logon => Err("duplicate logon attempt"),
            Command::Heartbeat => self.heartbeat(call),
            Command::Publish | Command::DeltaPublish => self.publish(call),
            Command::SowDelete => self.sow_delete(call),
            Command::Subscribe
            | Command::DeltaSubscribe
            | Command::Sow
            | Command::SowAndSubscribe
            | Command::SowAndDeltaSubscribe => self.subscribe(call),
            Command::Unsubscribe => self.unsubscribe(call),
            Command::Flush => {
                self.flush(call);
                Ok(())
            }
            _ => Err("unknown command"),
        }
    }

    /// Fills `out`, if it is empty, with the bytes that the client should get next.
    pub(crate) fn take_output(&mut self, id: ClientId, out: &mut Vec<u8>, now: Now) -> Link {
        let log = (&self.journal, self.replicated());
        let Some(client) = self.clients.get_mut(&id) else { return Link::Closed };
        if !out.is_empty() || self.faults.silent {
            return Link::Open;
        }
        for subscription in &mut client.subscriptions {
            if subscription.pull(log, &mut self.queues, now.time, &mut client.outbox) {
                client.wake.notify_one();
            }
        }
        std::mem::swap(out, &mut client.outbox.bytes);
        client.outbox.snapshot_bytes = 0;
        self.stats.delivered += std::mem::take(&mut client.outbox.deliveries);
        if !out.is_empty() {
            client.last_sent = now.uptime;
        }
        let Some(length) = self.cut.as_mut().and_then(|cut| cut.find_in(out)) else {
            return Link::Open;
        };
        out.truncate(length);
        self.cut = None;
        self.disconnect(id);
        Link::Closing
    }

    /// Does whatever has come due: expiry, leases, conflation, `persisted` acks and heartbeats.
    pub(crate) fn tick(&mut self, now: Now) {
        while let Some(record) =
            self.sows.values_mut().find_map(|(_, sow)| sow.pop_expired(now.time))
        {
            self.tell_removed(&record, "expired", now.time);
        }
        if self
            .queues
            .iter_mut()
            .map(|queue| queue.expire_leases(now.time))
            .filter(|&any| any)
            .count()
            > 0
        {
            self.wake_all();
        }
        let log = (&self.journal, self.replicated());
        let all_replicated = self.unsent_changes() == 0;
        let mut mute = Vec::new();
        for (&id, client) in &mut self.clients {
            let mut waits_on_time = false;
            for Subscription { view, cursor, .. } in &mut client.subscriptions {
                view.release(now.time, &mut client.outbox);
                if let Some(cursor) = cursor {
                    waits_on_time |= cursor.waits_on_time();
                    if !self.faults.hold_persisted {
                        cursor.send_persisted(
                            &view.id,
                            log,
                            (now.uptime, client.persisted_interval),
                            &mut client.outbox,
                        );
                    }
                }
            }
            if all_replicated && !self.faults.hold_persisted {
                client.send_persisted(now.uptime);
            }
            // A silent server reads nothing, so it cannot tell who has answered.
            if !self.faults.silent && client.is_mute(now.uptime) {
                tracing::warn!(
                    "disconnected client {:?}, which did not answer a heartbeat",
                    client.name()
                );
                mute.push(id);
            }
            if waits_on_time || !client.outbox.bytes.is_empty() {
                client.wake.notify_one();
            }
        }
        self.stats.mute_disconnects += mute.len() as u64;
        mute.into_iter().for_each(|id| self.disconnect(id));
        self.drop_slow_clients();
    }

    /// Calls `tell` for each subscription that `topic`'s messages are pushed to, and wakes the
    /// clients that pull theirs.
    fn tell_subscribers(
        &mut self,
        topic: &Topic,
        mut tell: impl FnMut(&mut Subscription, &mut Outbox),
    ) {
        for client in self.clients.values_mut().filter(|client| !client.subscriptions.is_empty()) {
            for subscription in &mut client.subscriptions {
                if subscription.is_pushed(topic) {
                    tell(subscription, &mut client.outbox);
                }
            }
            client.wake.notify_one();
        }
        self.drop_slow_clients();
    }

    fn drop_slow_clients(&mut self) {
        let limit = self.config.slow_client_bytes;
        while let Some((&id, client)) =
            self.clients.iter().find(|(_, client)| client.waiting_bytes() > limit)
        {
            tracing::warn!(
                "disconnected client {:?}, which fell more than slow_client_bytes behind",
                client.name()
            );
            self.stats.slow_disconnects += 1;
            self.disconnect(id);
        }
    }

    fn wake_all(&self) {
        self.clients.values().for_each(|client| client.wake.notify_one());
    }
}
