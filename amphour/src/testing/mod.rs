//! The real broker inside a test, with faults, restarts and a clock to move.
//!
//! ```
//! use amphour::testing::{ApiKey, ErrorCode, Fault, TestBroker};
//!
//! let broker = TestBroker::start()?;
//! broker.seed("orders", [("IBM", "buy 100")])?;
//! broker.inject(Fault::error(ErrorCode::NOT_LEADER_OR_FOLLOWER).api(ApiKey::Produce).times(2))?;
//!
//! // Point the code under test at `broker.bootstrap_servers()`.
//!
//! broker.restart()?;
//! assert_eq!(broker.records("orders")?[0].text(), "buy 100");
//! # Ok::<(), amphour::testing::Error>(())
//! ```

mod builder;
mod connectors;
mod disk;
mod error;
mod fixture;
mod host;
mod record;
mod request;
mod topics;

use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::Duration;

pub use amps_sim as amps;
use broker::NewTopic;
pub use broker::{Action, Fault, FaultError};
pub use kafka_proto::{ApiKey, ErrorCode};

pub use self::builder::Builder;
pub use self::error::Error;
use self::error::Result;
pub use self::fixture::Fixture;
pub(crate) use self::fixture::Restart;
use self::host::Host;
pub use self::record::Record;
pub use self::request::Request;

/// A broker on a free loopback port, with its data in memory. Dropping it leaves nothing behind.
///
/// It runs on a thread of its own, so plain and async tests use it alike. Each method blocks until
/// its effect is complete. Brokers share nothing, and any number can run at once.
pub struct TestBroker {
    // Dropped in this order: the broker uses the other two until it has stopped.
    host: Host,
    amps: OnceLock<amps::Simulator>,
    _dir: Option<tempfile::TempDir>,
}

impl TestBroker {
    /// Starts a broker with every default. When this returns, requests will succeed.
    pub fn start() -> Result<Self> {
        Self::builder().start()
    }

    /// For a broker with topics, settings or more listeners.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// What to give a client as `bootstrap.servers`.
    pub fn bootstrap_servers(&self) -> String {
        self.address().to_string()
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.addresses()[0]
    }

    /// Every listener as it was bound: the first, then those from [`Builder::listener`].
    pub fn addresses(&self) -> &[SocketAddr] {
        self.host.fixture.kafka_addresses()
    }

    /// Creates a topic, with settings such as `("cleanup.policy", "compact")`.
    pub fn create_topic(&self, name: &str, partitions: i32, config: &[(&str, &str)]) -> Result<()> {
        let new = new_topic(name, partitions, config);
        self.host.run(|fixture| async move { fixture.create_topic(new).await })
    }

    /// Stores records, and gives them back as stored. A missing topic is created.
    pub fn seed(
        &self,
        topic: &str,
        records: impl IntoIterator<Item = impl Into<Record>>,
    ) -> Result<Vec<Record>> {
        let (topic, records) = (topic.to_owned(), records.into_iter().map(Into::into).collect());
        self.host.run(|fixture| async move { fixture.seed(&topic, records).await })
    }

    /// What a `read_committed` consumer would find in a topic, by partition and offset.
    pub fn records(&self, topic: &str) -> Result<Vec<Record>> {
        let topic = topic.to_owned();
        self.host.run(|fixture| async move { fixture.records(&topic).await })
    }

    /// Like [`records`](Self::records), once the topic exists and has so many.
    ///
    /// It blocks, so a producer that is a task on the caller's own thread cannot run meanwhile.
    pub fn wait_for_records(
        &self,
        topic: &str,
        at_least: usize,
        timeout: Duration,
    ) -> Result<Vec<Record>> {
        let topic = topic.to_owned();
        self.host.run(|f| async move { f.wait_for_records(&topic, at_least, timeout).await })
    }

    /// Puts a fault in force, for requests that arrive from now on. A request takes the oldest
    /// fault that matches it, but errors for different parts of it all apply.
    pub fn inject(&self, fault: Fault) -> Result<()> {
        Ok(self.host.fixture.interceptor.inject(fault)?)
    }

    /// The faults in force, each with the times that it has left.
    pub fn faults(&self) -> Vec<Fault> {
        self.host.fixture.interceptor.faults()
    }

    /// Removes every fault. Requests that are being delayed go on at once.
    pub fn clear_faults(&self) {
        self.host.fixture.interceptor.clear_faults();
    }

    /// What clients have sent, oldest first: the last 10,000 requests, or 16 MiB of them.
    pub fn requests(&self) -> Vec<Request> {
        self.host.fixture.interceptor.requests().into_iter().map(Request::new).collect()
    }

    /// Empties the log of requests.
    pub fn clear_requests(&self) {
        self.host.fixture.interceptor.clear_requests();
    }

    /// The broker's time in milliseconds since 1970: the real time, plus every advance.
    pub fn now_ms(&self) -> i64 {
        self.host.fixture.now_ms()
    }

    /// Moves the broker's clock ahead. When this returns, members whose session is shorter have
    /// expired, transactions that have timed out are aborted, and retention has run.
    pub fn advance_clock(&self, by: Duration) -> Result<()> {
        self.host.run(|fixture| async move { fixture.advance_clock(by).await })
    }

    /// Runs one pass of retention.
    pub fn run_retention(&self) -> Result<()> {
        self.host.run(|fixture| async move { fixture.run_retention().await })
    }

    /// Compacts every topic whose policy asks for it, up to its newest record.
    pub fn run_compaction(&self) -> Result<()> {
        self.host.run(|fixture| async move { fixture.run_compaction().await })
    }

    /// Stops cleanly and starts again, on the same ports and data. Connections drop, and
    /// connectors subscribe again. Faults, the log of requests and the clock stay.
    pub fn restart(&self) -> Result<()> {
        self.restart_by(Restart::Clean)
    }

    /// Like [`restart`](Self::restart), but every write that was not synced is lost.
    pub fn power_cut(&self) -> Result<()> {
        self.restart_by(Restart::PowerCut)
    }

    /// Makes the broker as it was when it started, on the same ports. Make new clients after it.
    pub fn reset(&self) -> Result<()> {
        self.restart_by(Restart::Reset)
    }

    /// The AMPS simulator: the one from [`Builder::amps`], or else one with every default, which
    /// starts now. Restarts of the broker and moves of its clock leave it alone.
    pub fn amps(&self) -> Result<&amps::Simulator> {
        if let Some(simulator) = self.amps.get() {
            return Ok(simulator);
        }
        let simulator = amps::Simulator::start(amps::Config::default())?;
        Ok(self.amps.get_or_init(|| simulator))
    }

    /// Starts a connector, and waits until it has subscribed. It reads from [`amps`](Self::amps)
    /// unless it has a `uri`, and needs no setting but `ampsTopic`.
    ///
    /// ```
    /// # let broker = amphour::testing::TestBroker::start()?;
    /// broker.add_connector(&[("ampsTopic", "orders")])?;
    /// broker.amps()?.publish("orders", r#"{"symbol":"IBM"}"#)?;
    /// broker.wait_for_records("orders", 1, std::time::Duration::from_secs(30))?;
    /// # Ok::<(), amphour::testing::Error>(())
    /// ```
    pub fn add_connector(&self, settings: &[(&str, &str)]) -> Result<()> {
        let mut settings: Vec<(String, String)> = owned(settings).collect();
        if !settings.iter().any(|(key, _)| key == "uri") {
            settings.push(("uri".into(), self.amps()?.uri()));
        }
        self.host.run(|fixture| async move { fixture.add_connector(settings).await })
    }

    fn restart_by(&self, how: Restart) -> Result<()> {
        self.host.run(|fixture| async move { fixture.restart(how).await })
    }
}

impl std::fmt::Debug for TestBroker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("TestBroker").field(&self.address()).finish()
    }
}

fn new_topic(name: &str, partitions: i32, config: &[(&str, &str)]) -> NewTopic {
    let mut new = NewTopic::new(name);
    (new.partitions, new.settings) = (Some(partitions), owned(config).collect());
    new
}

fn owned(pairs: &[(&str, &str)]) -> impl Iterator<Item = (String, String)> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into()))
}
