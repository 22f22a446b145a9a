//! Where Kafka's settings have clients connect.

use amphour::Address;
use anyhow::{Context, bail};

use super::{ClientListener, Given};
use crate::cli::serve::server_properties::split;

/// The keys that are read here.
pub(super) const KEYS: [&str; 8] = [
    "advertised.host.name",
    "advertised.listeners",
    "advertised.port",
    "control.plane.listener.name",
    "controller.listener.names",
    "host.name",
    "listeners",
    "port",
];

/// The listeners that are not a controller's. Settings that say nothing of any address have none,
/// though Kafka would open its port to the whole network.
pub(super) fn read(given: &Given<'_>) -> anyhow::Result<Vec<ClientListener>> {
    let advertised = match value(given, "advertised.listeners") {
        Some(given) => Some(given.to_owned()),
        None => in_parts(given, "advertised.host.name", "advertised.port"),
    };
    let listeners = value(given, "listeners").map(str::to_owned);
    let listeners = listeners.or_else(|| in_parts(given, "host.name", "port"));
    let listeners = listeners.or(advertised.as_ref().map(|_| "PLAINTEXT://:9092".to_owned()));
    let advertised = entries("advertised.listeners", advertised.as_deref())?;
    let listeners = entries("listeners", listeners.as_deref())?;

    let is_for_clients = |&&(name, _): &&(&str, &str)| {
        let keys = ["controller.listener.names", "control.plane.listener.name"];
        !keys
            .iter()
            .flat_map(|key| split(given.get(key).unwrap_or_default()))
            .any(|other| other.eq_ignore_ascii_case(name))
    };
    let is_bound = |name: &str| listeners.iter().any(|(bound, _)| bound.eq_ignore_ascii_case(name));
    if let Some((name, _)) =
        advertised.iter().filter(is_for_clients).find(|(name, _)| !is_bound(name))
    {
        bail!("advertised.listeners has {name}, which is not in listeners");
    }

    let listener = |&(name, address): &(&str, &str)| {
        // With no host, Kafka advertises the machine's name. Our default does better.
        let advertised =
            advertised.iter().find(|(n, a)| n.eq_ignore_ascii_case(name) && !a.starts_with(':'));
        let advertised = advertised.map(|(_, address)| parse_address(address));
        Ok(ClientListener {
            name: Some(name.to_owned()),
            listen: parse_address(address).context("listeners")?,
            advertise: advertised.transpose().context("advertised.listeners")?,
        })
    };
    listeners.iter().filter(is_for_clients).map(listener).collect()
}

/// Before Kafka 3.0 the one listener could be given as a host and a port.
fn in_parts(given: &Given<'_>, host_key: &str, port_key: &str) -> Option<String> {
    let (host, port) = (value(given, host_key), value(given, port_key));
    host.or(port)?;
    let host = host.or(value(given, "host.name")).unwrap_or_default();
    let port = port.or(value(given, "port")).unwrap_or("9092");
    Some(match host.contains(':') && !host.starts_with('[') {
        true => format!("PLAINTEXT://[{host}]:{port}"),
        false => format!("PLAINTEXT://{host}:{port}"),
    })
}

/// Each listener's name and address.
fn entries<'a>(key: &str, text: Option<&'a str>) -> anyhow::Result<Vec<(&'a str, &'a str)>> {
    let each = split(text.unwrap_or_default()).map(|entry| {
        entry
            .split_once("://")
            .filter(|(name, _)| !name.contains(['"', '\'']))
            .with_context(|| format!("{key} has {entry:?}; expected NAME://HOST:PORT, unquoted"))
    });
    each.collect()
}

/// A value that is not blank.
fn value<'a>(given: &Given<'a>, key: &str) -> Option<&'a str> {
    given.get(key).map(str::trim).filter(|value| !value.is_empty())
}

/// To Kafka, no host means every interface.
fn parse_address(text: &str) -> anyhow::Result<Address> {
    let host = if text.starts_with(':') { "0.0.0.0" } else { "" };
    Ok(format!("{host}{text}").parse()?)
}
