//! etcd, with its default settings.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Process, free_addresses};
use crate::load::http;
use crate::setup::Setup;

/// As many as Kafka has controllers, so that both sides outlive the loss of one.
const MEMBERS: usize = 3;

/// A running etcd cluster.
#[derive(Debug)]
pub(super) struct Etcd {
    pub(super) members: Vec<Process>,
    /// As `--etcd` takes them.
    pub(super) urls: String,
    _home: TempDir,
}

impl Etcd {
    pub(super) fn start(setup: &Setup, cores: &[usize]) -> Result<Self> {
        let home = setup.scratch()?;
        let addresses = (0..MEMBERS).map(|_| free_addresses()).collect::<Result<Vec<_>>>()?;
        let (clients, peers): (Vec<SocketAddr>, Vec<SocketAddr>) = addresses.into_iter().unzip();
        let named = peers.iter().enumerate().map(|(name, peer)| format!("{name}=http://{peer}"));
        let everyone = named.collect::<Vec<_>>().join(",");

        let mut members = Vec::new();
        for (name, (client, peer)) in clients.iter().zip(&peers).enumerate() {
            let mut command = Command::new(&setup.etcd);
            command.arg("--data-dir").arg(home.path().join(name.to_string())).args([
                format!("--name={name}"),
                format!("--listen-client-urls=http://{client}"),
                format!("--advertise-client-urls=http://{client}"),
                format!("--listen-peer-urls=http://{peer}"),
                format!("--initial-advertise-peer-urls=http://{peer}"),
                format!("--initial-cluster={everyone}"),
            ]);
            let member =
                Process::spawn(&mut command, cores, home.path().join(format!("{name}.log")));
            members.push(member.context("etcd is needed; run `scripts/install-tools etcd`")?);
        }
        for (member, &client) in members.iter_mut().zip(&clients) {
            member.wait_for("etcd to have a leader", || http(client, "GET", "/health", ""))?;
        }
        let urls = clients.iter().map(|client| format!("http://{client}"));
        Ok(Self { members, urls: urls.collect::<Vec<_>>().join(","), _home: home })
    }
}
