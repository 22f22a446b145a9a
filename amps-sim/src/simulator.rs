//! The handle through which a program or a test drives a simulator.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use amps_proto::{Bookmark, Message, Timestamp};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::engine::Instance;
use crate::faults::Cut;
use crate::server::{Server, Thread};
use crate::world::World;
use crate::{
    ClientInfo, Config, Error, Faults, QueueStats, Received, Stats, Stored, TlsConfig, Verdict,
};

const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// A running AMPS server.
///
/// It serves from a thread of its own, and no method needs a runtime or waits for a client, so it
/// suits plain and async tests alike. Clones share the server, which ends with the last of them.
#[derive(Clone)]
pub struct Simulator {
    server: Arc<Server>,
    thread: Arc<Thread>,
}

impl Simulator {
    /// Starts a server on a free loopback port.
    pub fn start(config: Config) -> Result<Self, Error> {
        Self::start_at(config, ANY_PORT)
    }

    /// Starts a server at `address`.
    pub fn start_at(config: Config, address: SocketAddr) -> Result<Self, Error> {
        Self::start_all(config, [address]).map(|[simulator]| simulator)
    }

    /// Starts two servers on free loopback ports, each a synchronous replica of the other.
    ///
    /// Both keep every publisher's order, but they interleave publishers differently.
    pub fn start_pair(config: Config) -> Result<[Self; 2], Error> {
        Self::start_pair_at(config, [ANY_PORT; 2])
    }

    /// Starts a replicated pair at these addresses.
    pub fn start_pair_at(config: Config, addresses: [SocketAddr; 2]) -> Result<[Self; 2], Error> {
        Self::start_all(config, addresses)
    }

    fn start_all<const N: usize>(
        config: Config,
        addresses: [SocketAddr; N],
    ) -> Result<[Self; N], Error> {
        config.check()?;
        let tls = config.tls.as_ref().map(TlsConfig::acceptor).transpose()?;
        let world = Arc::new(Mutex::new(World::new(config, N)));
        let thread = Arc::new(Thread::start(world.clone()).map_err(Error::Thread)?);
        let mut simulators = Vec::new();
        for (index, address) in addresses.into_iter().enumerate() {
            let server = Server::bind(world.clone(), index, address, tls.clone())?;
            server.listen(&thread)?;
            simulators.push(Self { server, thread: thread.clone() });
        }
        Ok(simulators.try_into().expect("one was made for each address"))
    }

    fn instance(&self) -> MappedMutexGuard<'_, Instance> {
        MutexGuard::map(self.server.world.lock(), |world| &mut world.instances[self.server.index])
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.server.address
    }

    /// `tcp://HOST:PORT/amps/TYPE`, for the configured message type. With TLS it is `tcps://`.
    pub fn uri(&self) -> String {
        let scheme = if self.server.tls.is_some() { "tcps" } else { "tcp" };
        format!("{scheme}://{}/amps/{}", self.address(), self.instance().message_type())
    }

    /// Publishes as the client `amps-sim`. See [`publish_as`](Self::publish_as).
    pub fn publish(&self, topic: &str, body: impl AsRef<[u8]>) -> Result<Bookmark, Error> {
        self.publish_as("amps-sim", topic, body)
    }

    /// Publishes as the client named `publisher`, with its next sequence number. This works while
    /// the server is stopped, and a publisher may move between the two of a pair.
    ///
    /// The bookmark identifies the message only if its topic is journaled.
    pub fn publish_as(
        &self,
        publisher: &str,
        topic: &str,
        body: impl AsRef<[u8]>,
    ) -> Result<Bookmark, Error> {
        let published =
            self.server.world.lock().publish(self.server.index, publisher, topic, body.as_ref());
        published.map_err(|reason| Error::Refused { topic: topic.to_owned(), reason })
    }

    /// Deletes the SOW records that match a filter such as `/id = 7`, and says how many did.
    pub fn delete(&self, topic: &str, filter: &str) -> Result<usize, Error> {
        let mut world = self.server.world.lock();
        let now = world.now().time;
        let deleted = world.instances[self.server.index].delete_where(topic, filter, now);
        deleted.map_err(|reason| Error::Refused { topic: topic.to_owned(), reason })
    }

    /// The server's time.
    pub fn now(&self) -> Timestamp {
        self.server.world.lock().now().time
    }

    /// Moves the server's time ahead, on both of a pair. Timestamps, leases, expiry and conflation
    /// follow it; heartbeats and `persisted` acks keep to real time.
    pub fn advance(&self, by: Duration) {
        self.server.world.lock().advance(by);
    }

    /// Drops every connection and refuses new ones. All that is stored is kept, and so is the port.
    pub fn stop(&self) {
        self.server.stop();
    }

    /// Listens again after [`stop`](Self::stop), at the same address.
    pub fn restart(&self) -> Result<(), Error> {
        self.server.listen(&self.thread)
    }

    /// Switches lasting faults on or off: `simulator.set_faults(|faults| faults.silent = true)`.
    pub fn set_faults(&self, change: impl FnOnce(&mut Faults)) {
        let mut faults = self.faults();
        change(&mut faults);
        self.instance().set_faults(faults);
    }

    /// The lasting faults in force.
    pub fn faults(&self) -> Faults {
        self.instance().faults()
    }

    /// Drops every connection now.
    pub fn drop_connections(&self) {
        self.instance().disconnect_all();
    }

    /// Drops, once, the connection that gets the last of the next `messages` deliveries. A SOW
    /// batch counts as one.
    pub fn drop_after(&self, messages: u64) {
        self.instance().arm(Cut { messages_left: messages, mid_frame: false });
    }

    /// Like [`drop_after`](Self::drop_after), but half of one more delivery goes out first.
    pub fn drop_mid_frame_after(&self, messages: u64) {
        self.instance().arm(Cut { messages_left: messages, mid_frame: true });
    }

    /// Sends a frame as given, a header and any body, to every client that is logged on.
    pub fn send_frame(&self, frame: impl AsRef<[u8]>) {
        self.instance().send_to_all(frame.as_ref());
    }

    /// Has `hook` judge each command before it is carried out, in place of any earlier hook.
    ///
    /// The hook runs on the simulator's thread. It may call any method but this one; if it holds a
    /// clone of the simulator, the server lives until the hook is replaced.
    pub fn on_command(&self, hook: impl FnMut(&Message<'_>) -> Verdict + Send + 'static) {
        *self.server.hook.lock() = Some(Box::new(hook));
    }

    /// Drops all but the newest `keep` messages of the transaction log, as its retention would.
    pub fn trim_journal(&self, keep: usize) {
        self.instance().trim_journal(keep);
    }

    /// Acts as if the transaction log had been deleted: connections drop, queues empty, and
    /// publishers number their messages from 1 again. For a pair, call it on both.
    pub fn rebuild_journal(&self) {
        self.instance().rebuild_journal();
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.instance().stats()
    }

    /// The clients that are logged on.
    pub fn clients(&self) -> Vec<ClientInfo> {
        self.instance().clients()
    }

    /// The state of a queue, or `None` if no queue has this name.
    pub fn queue(&self, name: &str) -> Option<QueueStats> {
        self.instance().queues().find(|(found, _)| *found == name).map(|(_, stats)| stats)
    }

    pub(crate) fn queues(&self) -> std::collections::BTreeMap<String, QueueStats> {
        self.instance().queues().map(|(name, stats)| (name.to_owned(), stats)).collect()
    }

    /// A copy of the transaction log, oldest first, with whatever the other of a pair has to add.
    pub fn journal(&self) -> Vec<Stored> {
        self.server.world.lock().replicate();
        self.instance().journaled()
    }

    /// A copy of a topic's SOW.
    pub fn sow(&self, topic: &str) -> Vec<Stored> {
        self.server.world.lock().replicate();
        self.instance().sow_records(topic)
    }

    /// The commands that clients have sent, oldest first. Only some tens of thousands are kept.
    pub fn commands(&self) -> Vec<Received> {
        self.instance().commands()
    }
}

impl std::fmt::Debug for Simulator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Simulator").field("address", &self.address()).finish_non_exhaustive()
    }
}
