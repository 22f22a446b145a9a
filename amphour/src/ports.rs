//! Binding the ports that a server was asked for.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};

use bridge::worker::Worker;
use broker::{Address, Broker, Listener, ListenerSecurity};
use tokio::net::{TcpListener, TcpSocket};

use crate::{BridgeConfig, ServerConfig, ServerError};

/// Room for every client to reconnect at once after a restart. The kernel may allow less.
const BACKLOG: u32 = 4096;

/// Where a server listens. The HTTP port is served from the moment that it is bound.
pub(crate) struct Ports {
    /// As bound. A server has at least one, and a bridge none.
    pub(crate) kafka: Vec<SocketAddr>,
    #[cfg(feature = "http")]
    pub(crate) http: Option<crate::http::Port>,
}

impl Ports {
    pub(crate) async fn bind(config: &ServerConfig) -> Result<(Self, Vec<Listener>), ServerError> {
        let (mut kafka, mut listeners) = (Vec::new(), Vec::new());
        for (index, (address, _)) in addresses(config).enumerate() {
            let (socket, bound) = listen(address, "--listen").await?;
            let security = config.security.get(index).cloned().unwrap_or_default();
            warn_if_exposed(bound, &security);
            listeners
                .push(Listener::new(socket, advertised(config, index, bound)).secured(security));
            kafka.push(bound);
        }
        let ports = Self {
            #[cfg(feature = "http")]
            http: {
                let is_controlled = config.broker.settings.has_authorizer()
                    || config.security.iter().any(ListenerSecurity::authenticates);
                open_http(config.http.as_ref(), &config.http_settings, is_controlled).await?
            },
            kafka,
        };
        Ok((ports, listeners))
    }
}

#[cfg(feature = "http")]
impl Ports {
    pub(crate) async fn bind_for_bridge(config: &BridgeConfig) -> Result<Self, ServerError> {
        // Whoever can change a connector acts in Kafka under the bridge's name.
        let security = &config.client.security;
        let is_controlled = security.login.is_some() || security.tls.is_some();
        let http = open_http(config.http.as_ref(), &config.http_settings, is_controlled).await?;
        Ok(Self { kafka: Vec::new(), http })
    }

    pub(crate) fn show_bridge(&self, worker: &Worker, cluster_id: &str) {
        self.http.iter().for_each(|port| port.show_bridge(worker, cluster_id));
    }

    pub(crate) fn http_address(&self) -> Option<SocketAddr> {
        self.http.as_ref().map(|port| port.address())
    }

    pub(crate) fn http_url(&self) -> Option<String> {
        self.http.as_ref().map(|port| port.url())
    }

    pub(crate) fn show(&self, broker: &std::sync::Arc<Broker>, worker: &Worker) {
        self.http.iter().for_each(|port| port.show(broker, worker, self.kafka[0]));
    }

    pub(crate) fn show_phase(&self, phase: &'static str) {
        self.http.iter().for_each(|port| port.show_phase(phase));
    }

    pub(crate) async fn close(&self) {
        if let Some(port) = &self.http {
            port.close().await;
        }
    }
}

#[cfg(not(feature = "http"))]
impl Ports {
    pub(crate) async fn bind_for_bridge(_: &BridgeConfig) -> Result<Self, ServerError> {
        Ok(Self { kafka: Vec::new() })
    }

    pub(crate) fn show_bridge(&self, _: &Worker, _: &str) {}

    pub(crate) fn http_address(&self) -> Option<SocketAddr> {
        None
    }

    pub(crate) fn http_url(&self) -> Option<String> {
        None
    }

    pub(crate) fn show(&self, _: &std::sync::Arc<Broker>, _: &Worker) {}

    pub(crate) fn show_phase(&self, _: &'static str) {}

    pub(crate) async fn close(&self) {}
}

#[cfg(feature = "http")]
async fn open_http(
    address: Option<&Address>,
    settings: &crate::HttpSettings,
    is_controlled: bool,
) -> Result<Option<crate::http::Port>, ServerError> {
    let Some(address) = address else { return Ok(None) };
    let (socket, bound) = listen(address, "--http").await?;
    let guard = crate::http::Guard::new(settings, address, bound, is_controlled);
    let guard = guard.ok_or_else(|| ServerError::Unguarded(address.clone()))?;
    Ok(Some(crate::http::Port::open(socket, bound, guard)))
}

/// What each Kafka listener is to be bound to, and to advertise.
fn addresses(config: &ServerConfig) -> impl Iterator<Item = (&Address, &Option<Address>)> {
    let more = config.more_listeners.iter().map(|(listen, advertise)| (listen, advertise));
    [(&config.listen, &config.advertise)].into_iter().chain(more)
}

/// What the clients of a listener are told to connect to, unless it is the address that each reached.
pub(crate) fn advertised(
    config: &ServerConfig,
    index: usize,
    bound: SocketAddr,
) -> Option<Address> {
    let (listen, advertise) = addresses(config).nth(index)?;
    // A certificate is for a name, and not every client says which one it has dialled.
    let has_tls = config.security.get(index).is_some_and(|security| security.protocol().has_tls());
    let is_name = has_tls && listen.host.parse::<IpAddr>().is_err();
    let by_name = is_name.then(|| Address { port: 0, ..listen.clone() });
    let Address { host, port } = advertise.clone().or(by_name)?;
    Some(Address { host, port: if port == 0 { bound.port() } else { port } })
}

fn warn_if_exposed(bound: SocketAddr, security: &ListenerSecurity) {
    if bound.ip().to_canonical().is_loopback() {
        return;
    }
    if !security.authenticates() {
        tracing::warn!(
            "Kafka on {bound} has no authentication: whoever can reach it gets in, as \
             User:ANONYMOUS; see --listen SASL_SSL://{bound}"
        );
    } else if security.exposes_passwords() {
        tracing::warn!(
            "Kafka on {bound} takes PLAIN without TLS, so passwords cross the network as they are"
        );
    }
}

async fn listen(
    address: &Address,
    flag: &'static str,
) -> Result<(TcpListener, SocketAddr), ServerError> {
    let bound = async {
        let found = tokio::net::lookup_host((address.host.as_str(), address.port)).await?;
        let found = found.min_by_key(SocketAddr::is_ipv6).ok_or(ErrorKind::AddrNotAvailable)?;
        let socket = if found.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        // A restart must not wait for its predecessor's connections to time out.
        socket.set_reuseaddr(true)?;
        socket.bind(found)?;
        let listener = socket.listen(BACKLOG)?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    bound.await.map_err(|cause| ServerError::Listen { address: address.clone(), flag, cause })
}
