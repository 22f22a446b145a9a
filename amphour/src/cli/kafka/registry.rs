//! Where users and ACLs are kept: in a running cluster, or in a stopped broker's data directory.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use broker::Broker;
use kafka_client::{Client, Config};

use super::Cluster;
use crate::cli::Failure;
use crate::cli::owner::refuse_root;

const IDENTITY_FILE: &str = "meta.properties";

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Whereabouts {
    #[command(flatten)]
    cluster: Cluster,
    /// Work on a stopped broker's data directory, which needs no login
    #[arg(long, value_name = "DIR", conflicts_with_all = ["command_config", "command_property"])]
    data_dir: Option<PathBuf>,
}

pub(super) enum Registry {
    Cluster(Client),
    Directory(Arc<Broker>),
}

impl Whereabouts {
    /// Opens the registry for the length of `work`, which may make a new one if it `adds`.
    pub(super) async fn with(
        &self,
        adds: bool,
        work: impl AsyncFnOnce(&Registry) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let Some(dir) = &self.data_dir else {
            let client = self.cluster.connect(self.cluster.settings()?, Config::default()).await?;
            return work(&Registry::Cluster(client)).await;
        };
        // The variable may be set for good, but the flag would be a contradiction.
        if self.cluster.bootstrap_server.is_some() && !self.cluster.is_from_environment() {
            return Err(Failure::usage("give --data-dir or --bootstrap-server, but not both"));
        }
        let identity = dir.join(IDENTITY_FILE);
        let has_identity = identity.try_exists().with_context(|| cannot_open(dir))?;
        prepare(dir, adds || has_identity)?;
        let broker = Broker::open(broker::Config::new(dir))?;
        let outcome = work(&Registry::Directory(Arc::clone(&broker))).await;
        if !has_identity {
            // The first `serve` chooses the node's id.
            fs::remove_file(identity)?;
        }
        broker.close().await?;
        outcome
    }
}

fn prepare(dir: &Path, may_create: bool) -> Result<(), Failure> {
    if !may_create && !dir.join("__amphour_metadata-0").is_dir() {
        return Err(Failure::usage(format_args!("{} is not a data directory", dir.display())));
    }
    let made = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    made.with_context(|| cannot_open(dir))?;
    refuse_root(dir)
}

fn cannot_open(dir: &Path) -> String {
    format!("cannot open {}", dir.display())
}
