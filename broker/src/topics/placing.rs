//! Choosing the nodes for new partitions, or checking a client's choice.

use std::collections::BTreeSet;

use cluster::Site;

use super::{Definition, NewTopic, is_internal};
use crate::error::refuse;
use crate::{Broker, Refusal};

/// What a topic gets in a cluster if nobody says, nodes allowing.
const CLUSTER_FACTOR: usize = 3;

impl Broker {
    /// The nodes that are running, and those that hold replicas and so are expected back.
    pub(crate) fn sites(&self) -> Vec<Site> {
        let Some(cluster) = self.cluster() else {
            return vec![Site { node: self.identity.node_id, rack: None, is_up: true }];
        };
        let mut sites = cluster.running_sites();
        let mut absent = BTreeSet::from([self.identity.node_id]);
        for topic in self.topics() {
            for known in topic.partitions.iter().filter_map(crate::Partition::known) {
                absent.extend(&known.state.replicas);
            }
        }
        absent.retain(|&node| sites.iter().all(|site| site.node != node));
        sites.extend(absent.into_iter().map(|node| Site { node, rack: None, is_up: false }));
        sites
    }

    /// Checks the replicas of partitions as a client chose them.
    pub(crate) fn check_replicas(
        &self,
        chosen: &[Vec<i32>],
        sites: &[Site],
    ) -> Result<(), Refusal> {
        let known: Vec<_> = sites.iter().map(|site| site.node).collect();
        for nodes in chosen {
            let distinct: BTreeSet<_> = nodes.iter().filter(|node| known.contains(node)).collect();
            if nodes.is_empty() || distinct.len() < nodes.len() {
                let rule = match known[..] {
                    [only] => format!("the only broker is {only}"),
                    _ => format!("name one or more of {known:?}, each once"),
                };
                refuse!(
                    INVALID_REPLICA_ASSIGNMENT,
                    "a partition cannot be placed on brokers {nodes:?}: {rule}"
                );
            }
        }
        Ok(())
    }

    pub(super) fn replication_factor(
        &self,
        new: &NewTopic,
        sites: &[Site],
    ) -> Result<usize, Refusal> {
        let settings = &self.config.settings;
        let default = match settings.internal_replication_factor(&new.name) {
            // The controller adds the rest as nodes join.
            Some(wanted) => wanted.min(sites.len()),
            None if settings.given("default.replication.factor").is_some() => {
                settings.default_replication_factor as usize
            }
            None => CLUSTER_FACTOR.min(sites.len()),
        };
        match new.replication_factor {
            Some(..1) => {
                refuse!(INVALID_REPLICATION_FACTOR, "the replication factor must be at least 1")
            }
            asked => Ok(asked.map_or(default, |factor| factor as usize)),
        }
    }

    /// Of nodes that are started together, the first may create a topic before the rest are there.
    pub(super) fn warn_of_few_replicas(&self, new: &NewTopic, made: &Definition) {
        let is_chosen = new.replication_factor.is_some()
            || !new.replicas.is_empty()
            || self.config.settings.given("default.replication.factor").is_some();
        let factor = made.replicas[0].len();
        if self.cluster.is_some()
            && factor < CLUSTER_FACTOR
            && !is_chosen
            && !is_internal(&new.name)
        {
            tracing::warn!(
                "topic {} has replication factor {factor}, for want of nodes; when there are more, \
                 raise it with `amphour cluster --replication-factor`",
                new.name
            );
        }
    }

    /// The replicas of `count` more partitions.
    pub(super) fn place(
        &self,
        count: i32,
        factor: usize,
        sites: &[Site],
    ) -> Result<Vec<Vec<i32>>, Refusal> {
        let first_turn = self.topics.partition_count();
        let turns = first_turn..first_turn + count as usize;
        match turns.map(|turn| cluster::place(sites, turn, factor, &[])).collect() {
            Some(replicas) => Ok(replicas),
            None if sites.iter().all(|site| !site.is_up) => {
                refuse!(BROKER_NOT_AVAILABLE, "no broker is running that could lead the partitions")
            }
            None => {
                let (count, verb) = (sites.len(), if sites.len() == 1 { "is" } else { "are" });
                refuse!(
                    INVALID_REPLICATION_FACTOR,
                    "replication factor {factor} needs {factor} brokers and there {verb} {count}; ask for {count}"
                )
            }
        }
    }
}
