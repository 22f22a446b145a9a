//! What a server needs to be one node of a cluster, and what it tells the others of itself.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use broker::cluster::{Endpoint, Membership};
use broker::{Address, Listener};
use etcd::Etcd;
use kafka_client::Security;
use security::SettingError;

use crate::ServerConfig;
use crate::ports::{Ports, advertised};

/// What makes a [`Server`](crate::Server) one node of a cluster. Its id is the setting `node.id`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ClusterConfig {
    etcd: etcd::Config,
    /// The names of `listen`, and then of each of `more_listeners`. A client is told of the other
    /// nodes' listeners of the same name. One that has no entry is called by its protocol.
    pub listener_names: Vec<String>,
    /// Which of the listeners the nodes use among themselves, counting from 0.
    pub peer_listener: usize,
    /// How this node is let in there.
    pub peer_security: Security,
}

impl ClusterConfig {
    /// Reads `etcd.endpoints` and the other `etcd.*` settings, and the files that they name.
    /// `lookup` is asked only for those that have an effect.
    pub fn from_settings(
        lookup: &mut dyn FnMut(&str) -> Option<String>,
    ) -> Result<Self, SettingError> {
        Ok(Self {
            etcd: etcd::Config::from_settings(lookup)?,
            listener_names: Vec::new(),
            peer_listener: 0,
            peer_security: Security::default(),
        })
    }

    /// Names the listeners, and says where each is to be found.
    pub(crate) async fn membership(
        &self,
        config: &ServerConfig,
        ports: &Ports,
        listeners: &mut [Listener],
    ) -> Membership {
        let etcd = Etcd::new(&self.etcd);
        let mut endpoints = Vec::new();
        for (index, (&bound, listener)) in ports.kafka.iter().zip(listeners).enumerate() {
            let protocol = config.security.get(index).map(|s| s.protocol()).unwrap_or_default();
            let name = self.listener_names.get(index).cloned().unwrap_or(protocol.to_string());
            let name = unique(&name.to_ascii_uppercase(), &endpoints);
            let address = match advertised(config, index, bound) {
                Some(address) => address,
                None => reachable(bound, &etcd).await.into(),
            };
            *listener = listener.clone().named(&name);
            endpoints.push(Endpoint { listener: name, address });
        }
        let peer = endpoints.get(self.peer_listener).unwrap_or(&endpoints[0]).clone();
        if is_loopback(&peer.address) && !has_loopback_route(&etcd).await {
            tracing::warn!(
                "nodes on other machines cannot reach this one at {}; see --listen and --advertise",
                peer.address
            );
        }
        let mut membership = Membership::new(Arc::new(etcd), endpoints);
        membership.peer_security = self.peer_security.clone();
        membership.http_url = http_url(config, ports, &peer.address);
        membership.peer_listener = peer.listener;
        membership
    }
}

/// Several listeners that were given no name are told apart by their order.
fn unique(name: &str, taken: &[Endpoint]) -> String {
    let mut candidates = [name.to_owned()].into_iter().chain((2..).map(|n| format!("{name}-{n}")));
    let free = candidates.find(|name| taken.iter().all(|other| other.listener != *name));
    free.unwrap_or_default()
}

/// A socket that is bound to every interface is known by the one that leads to etcd.
async fn reachable(bound: SocketAddr, etcd: &Etcd) -> SocketAddr {
    if !bound.ip().is_unspecified() {
        return bound;
    }
    let mut has_warned = false;
    loop {
        let mut found = etcd.local_addresses().await;
        found.retain(|ip| ip.is_ipv4() || bound.is_ipv6());
        if let Some(ip) = found.into_iter().min_by_key(IpAddr::is_loopback) {
            if ip.is_loopback() {
                tracing::warn!(
                    "{bound} is made known as {ip}, since etcd is on this machine; for other \
                     machines, give --advertise"
                );
            }
            return SocketAddr::new(ip, bound.port());
        }
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(
                "waiting for etcd to have an address and a route, which decide how {bound} is made \
                 known; check --etcd"
            );
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn has_loopback_route(etcd: &Etcd) -> bool {
    etcd.local_addresses().await.iter().any(IpAddr::is_loopback)
}

fn is_loopback(Address { host, .. }: &Address) -> bool {
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Where the other nodes find our HTTP port. To one on another machine, a loopback address would be
/// its own.
#[cfg(feature = "http")]
fn http_url(config: &ServerConfig, ports: &Ports, peer: &Address) -> Option<String> {
    let (given, bound, url) = (config.http.as_ref()?, ports.http_address()?, ports.http_url()?);
    let host = if bound.ip().is_unspecified() { &peer.host } else { &given.host };
    let address = Address { host: host.clone(), port: bound.port() };
    let (scheme, _) = url.split_once("://")?;
    (is_loopback(peer) || !is_loopback(&address)).then(|| format!("{scheme}://{address}"))
}

#[cfg(not(feature = "http"))]
fn http_url(_: &ServerConfig, _: &Ports, _: &Address) -> Option<String> {
    None
}
