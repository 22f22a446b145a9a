//! Topics with a replica on every broker of a cluster.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kafka_proto::messages::create_topics::{RequestAssignment, RequestTopic};
use kafka_proto::messages::metadata::{self, MetadataRequest, ResponsePartition};
use kafka_proto::record::Batches;

use super::link::{Link, check};
use super::{Ledger, Topic};
use crate::retry::retry;
use crate::servers::Broker;

/// The brokers of a cluster, by id.
#[derive(Debug, Clone)]
pub(crate) struct Nodes(pub(crate) Vec<Broker>);

impl Nodes {
    /// Fails unless this node has all of them in its Metadata.
    pub(crate) fn are_all_known_to(&self, node: usize) -> Result<()> {
        let known = self.ask(node, None)?.brokers.len();
        ensure!(known == self.0.len(), "node {node} knows of {known} brokers");
        Ok(())
    }

    /// The controller, according to Metadata.
    pub(crate) fn named_controller(&self) -> Result<usize> {
        self.ask(0, None)?.controller_id.try_into().context("there is no controller")
    }

    /// Every partition has these replicas, so the first leads them all.
    pub(crate) fn create(&self, replicas: &[usize], partitions: i32) -> Result<Topic> {
        let ids = replicas.iter().map(|&node| node as i32);
        let assign =
            |index| RequestAssignment::default().partition_index(index).broker_ids(ids.clone());
        let request = RequestTopic::default()
            .num_partitions(-1)
            .replication_factor(-1)
            .assignments((0..partitions).map(assign));
        let mut topic = Topic::create_as(&self.0[replicas[0]], request, partitions)?;
        topic.data_dirs = replicas.iter().map(|&node| self.0[node].data_dir.clone()).collect();
        self.wait_until_in_sync(&topic)?;
        Ok(topic)
    }

    /// Waits until every node says that every replica is in sync.
    pub(crate) fn wait_until_in_sync(&self, topic: &Topic) -> Result<()> {
        for node in 0..self.0.len() {
            retry("every replica to be in sync", || {
                let is_whole = |it: &ResponsePartition| it.isr_nodes.len() == self.0.len();
                ensure!(self.partitions(node, topic)?.iter().all(is_whole), "node {node} says no");
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The node that leads all of its partitions, according to `witness`.
    pub(crate) fn leader(&self, witness: usize, topic: &Topic) -> Result<usize> {
        let partitions = self.partitions(witness, topic)?;
        let leader = partitions[0].leader_id;
        ensure!(partitions.iter().all(|it| it.leader_id == leader), "it has several leaders");
        leader.try_into().context("it has no leader")
    }

    pub(super) fn partitions(
        &self,
        witness: usize,
        topic: &Topic,
    ) -> Result<Vec<ResponsePartition>> {
        let found = self.ask(witness, Some(topic))?.topics.remove(0);
        check(found.error_code, "Metadata")?;
        ensure!(found.partitions.len() == topic.partitions as usize, "partitions are missing");
        Ok(found.partitions)
    }

    fn ask(&self, node: usize, topic: Option<&Topic>) -> Result<metadata::MetadataResponse> {
        let named = topic.map(|topic| metadata::RequestTopic::default().name(topic.name.as_str()));
        let named = Some(Vec::from_iter(named));
        let request = MetadataRequest::default().topics(named).allow_auto_topic_creation(false);
        Link::connect(self.0[node].address)?.call(&request)
    }
}

impl Topic {
    /// Fails unless the files of every replica hold exactly what was acknowledged.
    pub(crate) fn verify_replicas(&self, written: &Ledger) -> Result<()> {
        for data_dir in &self.data_dirs {
            let stored = self.read_files(data_dir).and_then(|stored| written.verify(&stored));
            stored.with_context(|| format!("the replica in {} differs", data_dir.display()))?;
        }
        Ok(())
    }

    fn read_files(&self, data_dir: &Path) -> Result<Ledger> {
        let mut stored = Ledger::default();
        for partition in 0..self.partitions {
            for entry in fs::read_dir(data_dir.join(format!("{}-{partition}", self.name)))? {
                let path = entry?.path();
                if path.extension().is_some_and(|extension| extension == "log") {
                    for batch in Batches::new(fs::read(path)?.into()) {
                        stored.add(partition, batch?.header());
                    }
                }
            }
        }
        Ok(stored)
    }
}
