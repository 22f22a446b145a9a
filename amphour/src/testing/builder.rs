//! Choosing how a test's broker starts.

use std::sync::{Arc, OnceLock};

use amps_sim::Simulator;
use broker::NewTopic;
use platform::{MovableClock, ScratchFileSystem, SimFileSystem};

use super::disk::Disk;
use super::error::Result;
use super::host::Host;
use super::{Fixture, TestBroker};
use crate::{Address, Durability, ServerConfig, Settings};

/// How to start a [`TestBroker`].
#[derive(Debug, Clone, Default)]
#[must_use = "nothing runs until `start`"]
pub struct Builder {
    topics: Vec<NewTopic>,
    settings: Vec<(String, String)>,
    durability: Option<Durability>,
    is_on_disk: bool,
    listeners: Vec<(Address, Option<Address>)>,
    amps: Option<amps_sim::Config>,
}

impl Builder {
    /// Creates a topic at the start, and again at each [reset](TestBroker::reset).
    pub fn topic(mut self, name: &str, partitions: i32) -> Self {
        self.topics.push(super::new_topic(name, partitions, &[]));
        self
    }

    /// Gives a broker setting by Kafka's name, such as `auto.create.topics.enable`.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// With [`Durability::Os`], which is the default and Kafka's, a
    /// [power cut](TestBroker::power_cut) takes back records that were acknowledged.
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability: Some(durability), ..self }
    }

    /// Keeps the data in a temporary directory, for when there is too much for memory.
    pub fn on_disk(self) -> Self {
        Self { is_on_disk: true, ..self }
    }

    /// Adds a listener beside the one on a free loopback port. An advertised port of 0 stands for
    /// the one that is bound. With nothing to advertise, clients are told the address they reached.
    pub fn listener(mut self, listen: Address, advertise: Option<Address>) -> Self {
        self.listeners.push((listen, advertise));
        self
    }

    /// Starts [the AMPS simulator](TestBroker::amps) with these topics, queues and users.
    pub fn amps(self, config: amps_sim::Config) -> Self {
        Self { amps: Some(config), ..self }
    }

    /// Starts the broker. When this returns, requests will succeed.
    pub fn start(self) -> Result<TestBroker> {
        let clock = Arc::<MovableClock>::default();
        let dir = self.is_on_disk.then(|| tempfile::Builder::new().prefix("amphour-").tempdir());
        let dir = dir.transpose()?;
        let (disk, mut config) = match &dir {
            Some(dir) => {
                (Disk::Directory(ScratchFileSystem::new(false)), ServerConfig::new(dir.path()))
            }
            None => {
                let memory = SimFileSystem::with_clock(0, clock.clone());
                (Disk::Memory(memory), ServerConfig::new("/amphour"))
            }
        };
        config.broker.settings = Settings::new(self.settings)?;
        config.broker.durability = self.durability.unwrap_or(Durability::Os);
        (config.topics, config.more_listeners) = (self.topics, self.listeners);

        let amps = self.amps.map(Simulator::start).transpose()?;
        let host = Host::start(async { Ok(Fixture::start_on(config, disk, clock).await?) })?;
        Ok(TestBroker { host, amps: amps.map_or_else(OnceLock::new, OnceLock::from), _dir: dir })
    }
}
