//! Apache Kafka, as a node that is both broker and controller.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tempfile::TempDir;

use super::{Broker, Java, Process, free_addresses};
use crate::setup::Setup;

/// What sets a Kafka that is timed under load apart from one that is timed as it starts.
#[derive(Debug)]
pub(crate) struct Profile {
    jvm: &'static [&'static str],
    settings: &'static str,
}

/// A running Kafka.
#[derive(Debug)]
pub(crate) struct Kafka {
    pub(crate) process: Process,
    pub(crate) broker: Broker,
    home: TempDir,
}

impl Kafka {
    /// The options of the page "Java Version" in Kafka's docs. The heap is touched in advance, or
    /// page faults would count against it. Being frozen must not cost it its session.
    pub(crate) const LOADED: &Profile = &Profile {
        jvm: &[
            "-Xmx6g",
            "-Xms6g",
            "-XX:MetaspaceSize=96m",
            "-XX:G1HeapRegionSize=16M",
            "-XX:MinMetaspaceFreeRatio=50",
            "-XX:MaxMetaspaceFreeRatio=80",
            "-XX:+AlwaysPreTouch",
        ],
        settings: "broker.session.timeout.ms=3600000",
    };

    /// The smaller heap of `kafka-server-start.sh`. A starting broker moves one step a heartbeat,
    /// and after a crash waits for its old session to end, so both times are cut short.
    pub(crate) const STARTING: &Profile = &Profile {
        jvm: &["-Xmx1G", "-Xms1G"],
        settings: "broker.heartbeat.interval.ms=500\nbroker.session.timeout.ms=2000",
    };

    /// Before a crash, a session that a busy disk cannot make it lose.
    pub(crate) const FILLING: &Profile =
        &Profile { jvm: Self::STARTING.jvm, settings: Self::LOADED.settings };

    /// One of three that share the heap of [`LOADED`](Self::LOADED). Being frozen must not cost
    /// them their active controller either.
    pub(crate) const REPLICATING: &Profile = &Profile {
        jvm: &[
            "-Xmx2g",
            "-Xms2g",
            "-XX:MetaspaceSize=96m",
            "-XX:G1HeapRegionSize=16M",
            "-XX:MinMetaspaceFreeRatio=50",
            "-XX:MaxMetaspaceFreeRatio=80",
            "-XX:+AlwaysPreTouch",
        ],
        settings: "broker.session.timeout.ms=3600000\ncontroller.quorum.fetch.timeout.ms=3600000",
    };

    /// With every timeout at its default.
    pub(crate) const AS_IT_COMES: &Profile = &Profile { jvm: Self::STARTING.jvm, settings: "" };

    /// Formats a new directory and launches a cluster of one on it. It does not wait.
    pub(crate) fn launch(setup: &Setup, java: &Java, profile: &Profile) -> Result<Self> {
        Self::launch_node(setup, java, setup.broker_core(), profile, &[free_addresses()?], 0)
    }

    /// The same for one of several. `quorum` has each node's addresses as broker and as controller.
    pub(super) fn launch_node(
        setup: &Setup,
        java: &Java,
        cores: &[usize],
        profile: &Profile,
        quorum: &[(SocketAddr, SocketAddr)],
        id: usize,
    ) -> Result<Self> {
        let (home, (address, controller)) = (setup.scratch()?, quorum[id]);
        let voters = quorum.iter().enumerate().map(|(id, (_, voter))| format!("{id}@{voter}"));
        let voters = voters.collect::<Vec<_>>().join(",");
        let (dir, properties) = (home.path(), home.path().join("server.properties"));
        // The buffer sizes leave sockets to the kernel's own tuning, as ours are left.
        let settings = format!(
            "process.roles=broker,controller
             node.id={id}
             listeners=PLAINTEXT://{address},CONTROLLER://{controller}
             controller.listener.names=CONTROLLER
             controller.quorum.voters={voters}
             log.dirs={data_dir}
             socket.send.buffer.bytes=-1
             socket.receive.buffer.bytes=-1
             offsets.topic.replication.factor=1
             offsets.topic.num.partitions=1
             transaction.state.log.replication.factor=1
             transaction.state.log.min.isr=1
             transaction.state.log.num.partitions=1
             group.initial.rebalance.delay.ms=0
             log.segment.delete.delay.ms=50
             log.initial.task.delay.ms=0
             {more}\n",
            data_dir = dir.join("data").display(),
            more = profile.settings,
        );
        fs::write(&properties, settings)?;
        let mut format = java.command(dir, &["-XX:TieredStopAtLevel=1"], "kafka.tools.StorageTool");
        format.args(["format", "--cluster-id=YW1waG91ci1iZW5jaG1hcg", "--config"]).arg(properties);
        Process::spawn(&mut format, &setup.cores, dir.join("format.log"))?.finish()?;
        let process = Self::spawn(java, cores, profile, dir)?;
        let (usage, data_dir) = (process.usage(), dir.join("data"));
        let broker = Broker { address, usage, data_dir, topic_settings: &[] };
        Ok(Self { process, broker, home })
    }

    /// `kill -9`, and a launch on the same data as [`STARTING`](Self::STARTING).
    pub(crate) fn kill_and_launch(mut self, setup: &Setup, java: &Java) -> Result<Self> {
        self.process.kill();
        // The last line for a key is the one that counts.
        let properties = self.home.path().join("server.properties");
        fs::write(&properties, fs::read_to_string(&properties)? + Self::STARTING.settings)?;
        self.relaunch(java, setup.broker_core(), Self::STARTING)?;
        Ok(self)
    }

    /// Launches it again after a kill, with the settings that it had and the JVM of `profile`.
    pub(super) fn relaunch(
        &mut self,
        java: &Java,
        cores: &[usize],
        profile: &Profile,
    ) -> Result<()> {
        self.process = Self::spawn(java, cores, profile, self.home.path())?;
        self.broker.usage = self.process.usage();
        Ok(())
    }

    fn spawn(java: &Java, cores: &[usize], profile: &Profile, dir: &Path) -> Result<Process> {
        let mut command = java.command(dir, profile.jvm, "kafka.Kafka");
        command.arg(dir.join("server.properties"));
        Process::spawn(&mut command, cores, dir.join("kafka.log"))
    }

    /// Lets it run for the time of `work`. Then it is frozen, so that its timers and compilers do
    /// not share a core with the next contender.
    pub(crate) fn awake<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.process.signal(Signal::CONT)?;
        let outcome = work();
        self.process.signal(Signal::STOP)?;
        outcome.with_context(|| self.process.last_words())
    }
}
