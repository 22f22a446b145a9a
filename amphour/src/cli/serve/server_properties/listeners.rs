//! Where a `server.properties` has clients connect.

use amphour::Address;
use anyhow::{Context, bail, ensure};
use properties::Properties;

use super::{list, value};
use crate::cli::serve::listeners::ClientListener;

/// The keys that are read here.
pub(super) const KEYS: [&str; 9] = [
    "advertised.host.name",
    "advertised.listeners",
    "advertised.port",
    "control.plane.listener.name",
    "controller.listener.names",
    "host.name",
    "listener.security.protocol.map",
    "listeners",
    "port",
];

/// The listeners that are not a controller's. A file that says nothing of any address has none,
/// though Kafka would open its port to the whole network.
pub(super) fn read(file: &Properties) -> anyhow::Result<Vec<ClientListener>> {
    let advertised = match value(file, "advertised.listeners") {
        Some(given) => Some(given.to_owned()),
        None => in_parts(file, "advertised.host.name", "advertised.port"),
    };
    let listeners = value(file, "listeners").map(str::to_owned);
    let listeners = listeners.or_else(|| in_parts(file, "host.name", "port"));
    let listeners = listeners.or(advertised.as_ref().map(|_| "PLAINTEXT://:9092".to_owned()));
    let advertised = entries("advertised.listeners", advertised.as_deref())?;
    let listeners = entries("listeners", listeners.as_deref())?;

    let is_for_clients = |&&(name, _): &&(&str, &str)| {
        let keys = ["controller.listener.names", "control.plane.listener.name"];
        !keys.iter().flat_map(|key| list(file, key)).any(|other| other.eq_ignore_ascii_case(name))
    };
    let mut all = listeners.iter().chain(&advertised).filter(is_for_clients);
    all.try_for_each(|(name, _)| check_protocol(file, name))?;

    let listener = |&(name, address): &(&str, &str)| {
        // With no host, Kafka advertises the machine's name. Our default does better.
        let advertised =
            advertised.iter().find(|(n, a)| n.eq_ignore_ascii_case(name) && !a.starts_with(':'));
        let advertised = advertised.map(|(_, address)| parse_address(address));
        Ok(ClientListener {
            listen: parse_address(address).context("listeners")?,
            advertise: advertised.transpose().context("advertised.listeners")?,
        })
    };
    listeners.iter().filter(is_for_clients).map(listener).collect()
}

/// Before Kafka 3.0 the one listener could be given as a host and a port.
fn in_parts(file: &Properties, host_key: &str, port_key: &str) -> Option<String> {
    let (host, port) = (value(file, host_key), value(file, port_key));
    host.or(port)?;
    let host = host.or(value(file, "host.name")).unwrap_or_default();
    let port = port.or(value(file, "port")).unwrap_or("9092");
    Some(match host.contains(':') && !host.starts_with('[') {
        true => format!("PLAINTEXT://[{host}]:{port}"),
        false => format!("PLAINTEXT://{host}:{port}"),
    })
}

/// Each listener's name and address.
fn entries<'a>(key: &str, text: Option<&'a str>) -> anyhow::Result<Vec<(&'a str, &'a str)>> {
    let each = super::split(text.unwrap_or_default()).map(|entry| {
        entry
            .split_once("://")
            .filter(|(name, _)| !name.contains(['"', '\'']))
            .with_context(|| format!("{key} has {entry:?}; expected NAME://HOST:PORT, unquoted"))
    });
    each.collect()
}

fn check_protocol(file: &Properties, name: &str) -> anyhow::Result<()> {
    let protocols =
        list(file, "listener.security.protocol.map").filter_map(|entry| entry.split_once(':'));
    // If a name is there twice, one secure protocol is enough to refuse it.
    let protocol = (protocols.filter(|(other, _)| other.trim().eq_ignore_ascii_case(name)))
        .min_by_key(|(_, protocol)| protocol.trim().eq_ignore_ascii_case("PLAINTEXT"));
    let protocol = protocol.map_or(name, |(_, protocol)| protocol.trim());
    let is = |known: &str| protocol.eq_ignore_ascii_case(known);
    if ["SSL", "SASL_PLAINTEXT", "SASL_SSL"].into_iter().any(is) {
        bail!(
            "the listener {name} uses {protocol}, and amphour speaks only PLAINTEXT; \
             change or remove it to serve without encryption or login"
        );
    }
    ensure!(
        is("PLAINTEXT"),
        "the listener {name} has no known protocol; \
         put {name}:PLAINTEXT in listener.security.protocol.map, or {name} in \
         controller.listener.names"
    );
    Ok(())
}

/// To Kafka, no host means every interface.
fn parse_address(text: &str) -> anyhow::Result<Address> {
    let host = if text.starts_with(':') { "0.0.0.0" } else { "" };
    Ok(format!("{host}{text}").parse()?)
}
