//! The settings that make `serve` one node of a cluster.

use amphour::{ClusterConfig, ServerConfig};
use anyhow::{Context, bail, ensure};
use kafka_client::Security;
use security::{Protocol, SettingError};

use super::listeners::{Given, Reader};

const LISTENER: &str = "inter.broker.listener.name";
const PROTOCOL: &str = "security.inter.broker.protocol";
const MECHANISM: &str = "sasl.mechanism.inter.broker.protocol";

/// Reads the `etcd.*` settings, if there are any.
pub(super) fn read(given: &Given<'_>, config: &mut ServerConfig) -> anyhow::Result<()> {
    let mut keys = given.keys().filter(|key| etcd::Config::is_setting(key));
    if given.get(super::ETCD).is_none() {
        let Some(key) = keys.next() else { return Ok(()) };
        bail!("{key} would have no effect without --etcd");
    }
    let node_id = given.get("node.id").map(str::trim);
    ensure!(
        node_id.is_some_and(|id| id != "-1"),
        "--etcd needs --node-id, with a number that no other node of the cluster has"
    );
    let mut reader = Reader::new(given, &config.providers);
    let cluster = ClusterConfig::from_settings(&mut |key| reader.get(key));
    let used = reader.finish()?;
    config.cluster = Some(cluster?);
    if let Some(key) = keys.find(|key| !used.contains(*key)) {
        bail!(
            "{key} would have no effect; check its spelling, and that TLS has https:// in --etcd"
        );
    }
    Ok(())
}

/// Whether `key` is read here, in a cluster.
pub(super) fn is_setting(key: &str) -> bool {
    etcd::Config::is_setting(key) || [LISTENER, PROTOCOL].contains(&key)
}

/// Chooses the listener that the nodes use among themselves, and reads how to be let in there.
pub(super) fn read_peers(
    cluster: &mut ClusterConfig,
    listeners: &[(&str, Protocol)],
    reader: &mut Reader<'_>,
) -> anyhow::Result<()> {
    cluster.listener_names = listeners.iter().map(|&(name, _)| name.to_owned()).collect();
    let mut named = [LISTENER, PROTOCOL].into_iter().filter_map(|key| {
        let name = reader.get(key).filter(|name| !name.trim().is_empty())?;
        Some((key, name.trim().to_owned()))
    });
    cluster.peer_listener = match (named.next(), named.next()) {
        (Some(_), Some(_)) => bail!("{LISTENER} and {PROTOCOL} both choose a listener; keep one"),
        (Some((key, name)), None) => {
            let found = listeners.iter().position(|(other, _)| other.eq_ignore_ascii_case(&name));
            found.with_context(|| {
                let names = cluster.listener_names.join(", ");
                format!("{key} is {name}, and no listener has that name; choose from {names}")
            })?
        }
        (None, _) => 0,
    };
    let (name, protocol) = listeners[cluster.peer_listener];
    cluster.peer_security = peer_security(name, protocol, reader)
        .with_context(|| format!("the nodes reach each other through the listener {name}"))?;
    Ok(())
}

/// As in Kafka, a node is a client with the listener's own keystore, truststore and JAAS line.
fn peer_security(
    listener: &str,
    protocol: Protocol,
    reader: &mut Reader<'_>,
) -> Result<Security, SettingError> {
    let own = format!("listener.name.{}.", listener.to_ascii_lowercase());
    let mechanism = protocol.has_sasl().then(|| reader.get(MECHANISM)).flatten();
    let security = Security::from_settings(&mut |key| match key {
        "security.protocol" => Some(protocol.to_string()),
        "sasl.mechanism" | "sasl.mechanisms" => mechanism.clone(),
        _ => {
            let mechanism = mechanism.iter().filter(|_| key.starts_with("sasl."));
            let scopes = mechanism.map(|name| format!("{own}{}.", name.trim().to_lowercase()));
            let mut scopes = scopes.chain([own.clone(), String::new()]);
            scopes.find_map(|scope| reader.get(&format!("{scope}{key}")))
        }
    });
    security.map_err(|error| match &*error.key {
        "sasl.mechanism" => SettingError::new(MECHANISM, error.reason),
        _ => error,
    })
}
