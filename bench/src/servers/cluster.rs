//! Three brokers, with whatever coordinates them.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tempfile::TempDir;

use super::etcd::Etcd;
use super::kafka::Profile;
use super::{Amphour, Broker, Java, Kafka, Process, Usage, free_addresses};
use crate::load::Nodes;
use crate::setup::Setup;

/// The number of brokers. Their ids start at 0.
pub(crate) const SIZE: usize = 3;

/// What a workload knows of a cluster, which does not include whose it is.
pub(crate) trait Cluster {
    fn nodes(&self) -> Nodes;

    /// All that it runs, etcd included.
    fn processes(&self) -> Vec<&Process>;

    /// The node that is the active controller.
    fn controller(&self) -> Result<usize>;

    /// `kill -9`.
    fn kill(&mut self, node: usize);

    /// Launches a killed node on its data. It does not wait.
    fn relaunch(&mut self, node: usize) -> Result<()>;

    fn usages(&self) -> Vec<Usage> {
        self.processes().into_iter().map(Process::usage).collect()
    }

    /// The ends of its logs, for an error message.
    fn last_words(&self) -> String {
        self.processes().into_iter().map(Process::last_words).collect::<Vec<_>>().join("\n")
    }
}

/// Our brokers, and etcd.
pub(crate) struct OurCluster<'a> {
    nodes: Vec<Amphour>,
    etcd: Etcd,
    homes: Vec<TempDir>,
    setup: &'a Setup,
    cores: &'a [usize],
    args: &'a [&'a str],
}

impl<'a> OurCluster<'a> {
    /// Each broker gets `args`. It waits until all know of each other.
    pub(crate) fn start(setup: &'a Setup, cores: &'a [usize], args: &'a [&'a str]) -> Result<Self> {
        let homes = (0..SIZE).map(|_| setup.scratch()).collect::<Result<_>>()?;
        let etcd = Etcd::start(setup, cores)?;
        let mut cluster = Self { nodes: Vec::new(), etcd, homes, setup, cores, args };
        cluster.nodes = (0..SIZE).map(|node| cluster.launch(node)).collect::<Result<_>>()?;
        let nodes = cluster.nodes();
        for (id, node) in cluster.nodes.iter_mut().enumerate() {
            node.process.wait_for("the cluster to form", || nodes.are_all_known_to(id))?;
        }
        Ok(cluster)
    }

    fn launch(&self, node: usize) -> Result<Amphour> {
        let (id, etcd) = (format!("--node-id={node}"), format!("--etcd={}", self.etcd.urls));
        let args = [&[id.as_str(), etcd.as_str()], self.args].concat();
        Amphour::launch(
            Command::new(&self.setup.amphour),
            self.cores,
            self.homes[node].path(),
            &args,
        )
    }
}

impl Cluster for OurCluster<'_> {
    fn nodes(&self) -> Nodes {
        Nodes(self.nodes.iter().map(|node| node.broker.clone()).collect())
    }

    fn processes(&self) -> Vec<&Process> {
        self.nodes.iter().map(|node| &node.process).chain(&self.etcd.members).collect()
    }

    fn controller(&self) -> Result<usize> {
        self.nodes().named_controller()
    }

    fn kill(&mut self, node: usize) {
        self.nodes[node].process.kill();
    }

    fn relaunch(&mut self, node: usize) -> Result<()> {
        self.nodes[node] = self.launch(node)?;
        Ok(())
    }
}

/// Kafka nodes that are each a broker and a controller.
pub(crate) struct KafkaCluster<'a> {
    nodes: Vec<Kafka>,
    java: &'a Java,
    cores: &'a [usize],
    profile: &'static Profile,
}

impl<'a> KafkaCluster<'a> {
    /// It waits until all know of each other.
    pub(crate) fn start(
        setup: &Setup,
        java: &'a Java,
        cores: &'a [usize],
        profile: &'static Profile,
    ) -> Result<Self> {
        eprintln!("  starting {SIZE} Kafka nodes");
        let quorum = (0..SIZE).map(|_| free_addresses()).collect::<Result<Vec<_>>>()?;
        let launch = |node| Kafka::launch_node(setup, java, cores, profile, &quorum, node);
        let nodes = (0..SIZE).map(launch).collect::<Result<_>>()?;
        let mut cluster = Self { nodes, java, cores, profile };
        let nodes = cluster.nodes();
        for (id, node) in cluster.nodes.iter_mut().enumerate() {
            node.process.wait_for("the cluster to form", || nodes.are_all_known_to(id))?;
        }
        Ok(cluster)
    }

    /// Like [`Kafka::awake`].
    pub(crate) fn awake<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let signal = |signal| self.nodes.iter().try_for_each(|node| node.process.signal(signal));
        signal(Signal::CONT)?;
        let outcome = work();
        signal(Signal::STOP)?;
        outcome.with_context(|| self.last_words())
    }
}

impl Cluster for KafkaCluster<'_> {
    fn nodes(&self) -> Nodes {
        Nodes(self.nodes.iter().map(|node| node.broker.clone()).collect())
    }

    fn processes(&self) -> Vec<&Process> {
        self.nodes.iter().map(|node| &node.process).collect()
    }

    /// Kafka's Metadata names a broker at random, so this reads the quorum's own file.
    fn controller(&self) -> Result<usize> {
        let Broker { data_dir, .. } = &self.nodes[0].broker;
        let state = fs::read(data_dir.join("__cluster_metadata-0/quorum-state"))?;
        let state: serde_json::Value = serde_json::from_slice(&state)?;
        Ok(state["leaderId"].as_u64().context("there is no controller")?.try_into()?)
    }

    fn kill(&mut self, node: usize) {
        self.nodes[node].process.kill();
    }

    fn relaunch(&mut self, node: usize) -> Result<()> {
        self.nodes[node].relaunch(self.java, self.cores, self.profile)
    }
}
