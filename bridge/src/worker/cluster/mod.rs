//! Being one worker of several.
//!
//! Every node has every connector in its roster, and any of them checks and stores a change. Only
//! a connector's owner runs its tasks: all of them, since they share their checkpoints.
//!
//! Ownership only says who ought to. A node may go on believing in it long after it has ended, and
//! what makes that harmless is the [view of the partitions](crate::partitions::Partitions::for_connector)
//! that each run has.
//!
//! | Module | Job |
//! |---|---|
//! | `configs` | Has the roster follow the shared configs, and adds this node's files to them |
//! | `assignment`, `keeper` | Take connectors and give them up |
//! | `reports` | Ask the owners how their connectors are |
//! | `questions` | Pass orders on to the owner |

mod assignment;
mod configs;
mod keeper;
mod peers;
mod questions;
mod reports;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use self::assignment::Owner;
use self::keeper::Duty;
pub use self::peers::{Answerer, Peer, Peers};
use self::reports::Heard;
use super::roster::{Keeping, Roster};
use super::{Worker, WorkerError};
use crate::config::{Checked, Environment};
use crate::partitions::PartitionId;
use crate::source::Context;

pub(super) struct Cluster {
    peers: Arc<dyn Peers>,
    own: Peer,
    /// The shared configs that the roster was made from.
    configs: Mutex<BTreeMap<String, Bytes>>,
    /// The connectors that this node owns.
    duties: Mutex<BTreeMap<String, Duty>>,
    /// The last report on each of the others.
    heard: Mutex<BTreeMap<String, Heard>>,
    /// The offsets from which each connector's next recovery would read, as last heard.
    holds: Mutex<BTreeMap<String, Vec<(PartitionId, i64)>>>,
}

impl Worker {
    /// Starts one worker of a cluster, and makes the connectors of `files` the cluster's. The
    /// partitions must be [shared](crate::partitions::Partitions::is_shared), and ready for use.
    pub async fn join(
        context: Context,
        peers: Arc<dyn Peers>,
        environment: Environment,
        files: Vec<Checked>,
    ) -> Result<Self, WorkerError> {
        let cluster = Arc::new(Cluster {
            own: peers.own(),
            peers,
            configs: Mutex::default(),
            duties: Mutex::default(),
            heard: Mutex::default(),
            holds: Mutex::default(),
        });
        let keeping = Keeping::Shared(Arc::clone(&cluster));
        let mut worker = Self::new(Roster::new(context, keeping, environment));
        cluster.add_files(&worker.roster, &files).await?;
        cluster.peers.answer_with(questions::answerer(&worker));
        let keeping = keeper::run(worker.clone(), Arc::clone(&cluster));
        let listening = reports::listen(Arc::clone(&worker.roster), cluster);
        let errands = tokio::spawn(async {
            tokio::select! {
                () = keeping => {}
                () = listening => {}
            }
        });
        worker.errands = Some(Arc::new(AbortOnDropHandle::new(errands)));
        Ok(worker)
    }
}

impl Cluster {
    pub(super) fn owns(&self, name: &str) -> bool {
        self.duties.lock().contains_key(name)
    }

    /// If not, this node may believe that it owns a connector, and that it is stopped, wrongly.
    pub(super) fn is_in_touch(&self) -> bool {
        self.peers.is_in_touch()
    }

    /// Each with the revision of its entry.
    fn owners(&self) -> BTreeMap<String, (Owner, i64)> {
        let decode = |(name, value, revision): (_, Bytes, _)| {
            Some((name, (Owner::decode(&value)?, revision)))
        };
        self.peers.owners().into_iter().filter_map(decode).collect()
    }

    /// The connectors that living nodes own, and those nodes.
    fn living_owners(&self) -> BTreeMap<String, Peer> {
        let nodes = self.peers.present();
        let find = |(name, (owner, _)): (_, (Owner, _))| {
            Some((name, nodes.iter().find(|peer| owner.is(peer))?.clone()))
        };
        self.owners().into_iter().filter_map(find).collect()
    }
}
