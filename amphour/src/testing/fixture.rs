//! A server that can be restarted in place, with the controls that Rust and HTTP share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use broker::{Durability, Interceptor, Listener, blocking};
use parking_lot::Mutex;
use platform::{Clock, MovableClock, ScratchFileSystem, SystemClock};
use tokio::sync::{RwLock, RwLockReadGuard};

use super::connectors;
use super::disk::Disk;
use super::error::{Error, Result};
use crate::node::Node;
use crate::ports::Ports;
use crate::{ServerConfig, ServerError};

/// Far short of where an `Instant` or a timestamp would overflow.
const FURTHEST_AHEAD: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// What `amphour serve --ephemeral` runs. It is public only for the binary's sake.
#[doc(hidden)]
pub struct Fixture {
    config: ServerConfig,
    ports: Ports,
    /// They stay open through a restart, so nothing else can take the port, and a client that
    /// connects meanwhile is merely kept waiting.
    listeners: Vec<Listener>,
    disk: Mutex<Disk>,
    clock: Arc<MovableClock>,
    pub(crate) interceptor: Arc<Interceptor>,
    /// Written for the length of a restart, which therefore waits for other controls, and they for it.
    run: RwLock<Run>,
}

#[derive(Default)]
struct Run {
    node: Option<Node>,
    has_ended: bool,
}

/// How one run gives way to the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Restart {
    Clean,
    PowerCut,
    Reset,
}

/// Connectors stamp records with the broker's time, but time AMPS by the real one. Otherwise each
/// jump would look like missed heartbeats, and a plain subscription would lose messages.
#[derive(Debug)]
struct ConnectorClock(Arc<MovableClock>);

impl Clock for ConnectorClock {
    fn wall_ms(&self) -> i64 {
        self.0.wall_ms()
    }

    fn monotonic(&self) -> Instant {
        Instant::now()
    }
}

impl Fixture {
    /// Starts on a directory that need not outlive the process.
    pub async fn start(config: ServerConfig) -> std::result::Result<Arc<Self>, ServerError> {
        #[cfg(feature = "etcd")]
        if config.cluster.is_some() {
            return Err(ServerError::FixtureInCluster);
        }
        let really_syncs = config.broker.durability == Durability::Disk;
        let disk = Disk::Directory(ScratchFileSystem::new(really_syncs));
        Self::start_on(config, disk, Arc::default()).await
    }

    pub(super) async fn start_on(
        mut config: ServerConfig,
        disk: Disk,
        clock: Arc<MovableClock>,
    ) -> std::result::Result<Arc<Self>, ServerError> {
        let (ports, listeners) = Ports::bind(&config).await?;
        let (interceptor, disk) = (Arc::<Interceptor>::default(), Mutex::new(disk));
        config.broker.clock = clock.clone();
        config.broker.interceptor = Some(interceptor.clone());
        let run = RwLock::default();
        let fixture = Arc::new(Self { config, ports, listeners, disk, clock, interceptor, run });
        let booted = {
            // The controls are there before `/readyz` says so, and a call that is early waits.
            let mut run = fixture.run.write().await;
            #[cfg(feature = "http")]
            fixture.ports.http.iter().for_each(|port| port.add_controls(Arc::clone(&fixture)));
            let booted = fixture.boot().await.map(|node| run.node = Some(node));
            run.has_ended = booted.is_err();
            booted
        };
        if booted.is_err() {
            fixture.ports.close().await;
        }
        booted.map(|()| fixture)
    }

    /// Every Kafka port, as it was bound.
    pub fn kafka_addresses(&self) -> &[SocketAddr] {
        &self.ports.kafka
    }

    /// The HTTP port, as it was bound.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.ports.http_address()
    }

    /// The same with its scheme, as in `https://127.0.0.1:8083`.
    pub fn http_url(&self) -> Option<String> {
        self.ports.http_url()
    }

    /// Stops for good.
    pub async fn shutdown(&self) -> std::result::Result<(), ServerError> {
        let ended = Run { node: None, has_ended: true };
        let node = std::mem::replace(&mut *self.run.write().await, ended).node;
        self.ports.show_phase("stopping");
        let stopped = if let Some(node) = node { node.shutdown().await } else { Ok(()) };
        self.ports.close().await;
        stopped
    }

    async fn boot(&self) -> std::result::Result<Node, ServerError> {
        let mut config = self.config.clone();
        config.broker.fs = self.disk.lock().files();
        let clock = Arc::new(ConnectorClock(Arc::clone(&self.clock)));
        let node = Node::start(config, &self.ports, self.listeners.clone(), clock).await?;
        self.ports.show(&node.broker, &node.worker);
        Ok(node)
    }

    /// The broker, which is not restarted while this is held.
    pub(crate) async fn node(&self) -> Result<RwLockReadGuard<'_, Node>> {
        RwLockReadGuard::try_map(self.run.read().await, |run| run.node.as_ref())
            .or(Err(Error::Down))
    }

    /// The caller must not give up on it halfway.
    pub(crate) async fn restart(&self, how: Restart) -> Result<()> {
        let mut run = self.run.write().await;
        if run.has_ended {
            return Err(Error::Down);
        }
        self.ports.show_phase("restarting");
        let was_subscribed =
            run.node.as_ref().is_some_and(|node| connectors::all_have_subscribed(&node.worker));
        let disk = self.disk.lock().clone();
        match run.node.take() {
            Some(mut node) if how == Restart::PowerCut => {
                tracing::info!("cutting the power; errors that say so are to be expected");
                // Clients go first: a dead machine sends them no complaints about its disk.
                node.stop_serving().await;
                let cut = blocking(move || disk.power_cut()).await;
                // This only ends the tasks. It can write nothing, and so has to fail.
                let _ = node.shutdown().await;
                *self.disk.lock() = cut?;
            }
            // As after any stop that is not clean, the start makes good what it can.
            Some(node) => node.shutdown().await.unwrap_or_else(|error| tracing::warn!("{error}")),
            None => {}
        }
        if how == Restart::Reset {
            let (disk, dir) = (self.disk.lock().clone(), self.config.broker.data_dir.clone());
            blocking(move || disk.wipe(&dir)).await?;
            self.interceptor.clear_faults();
            self.interceptor.clear_requests();
            self.clock.reset_wall_time();
        }
        // The clock still holds the timers of the run that has ended, until it next moves.
        self.clock.advance(Duration::ZERO);
        let worker = run.node.insert(self.boot().await?).worker.clone();
        drop(run);
        // A plain subscription would miss what the test publishes next.
        if was_subscribed {
            connectors::first_attempts(&worker).await;
        }
        Ok(())
    }

    pub(crate) fn now_ms(&self) -> i64 {
        self.clock.wall_ms()
    }

    pub(crate) async fn advance_clock(&self, by: Duration) -> Result<()> {
        let node = self.node().await?;
        let ahead_ms = u64::try_from(self.now_ms() - SystemClock.wall_ms()).unwrap_or(0);
        if by.saturating_add(Duration::from_millis(ahead_ms)) > FURTHEST_AHEAD {
            return Err(Error::TooFar);
        }
        self.clock.advance(by);
        Ok(node.broker.catch_up_with_clock().await?)
    }

    pub(crate) async fn run_retention(&self) -> Result<()> {
        Ok(self.node().await?.broker.apply_retention().await?)
    }

    pub(crate) async fn run_compaction(&self) -> Result<()> {
        Ok(self.node().await?.broker.compact().await?)
    }
}
