//! Reading a Kafka broker's `server.properties`.

use std::io::Read;
use std::path::{Path, PathBuf};

use amphour::{Address, Settings};
use anyhow::{Context, bail, ensure};
use bridge::config::Providers;
use properties::Properties;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The keys that stand for flags, or that are read only to make sense of those.
const READ_HERE: [&str; 6] = [
    "advertised.listeners",
    "controller.listener.names",
    "listener.security.protocol.map",
    "listeners",
    "log.dir",
    "log.dirs",
];

#[derive(Debug, Default, PartialEq)]
pub(super) struct ServerProperties {
    pub(super) data_dir: Option<PathBuf>,
    pub(super) listen: Option<Address>,
    pub(super) advertise: Option<Address>,
    pub(super) settings: Vec<(String, String)>,
    ignored: Vec<String>,
}

impl ServerProperties {
    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        let read = || {
            let mut bytes = Vec::new();
            std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(
                bytes.len() as u64 <= MAX_FILE_BYTES,
                "it is over 1 MiB, so not a server.properties"
            );
            Self::interpret(&Properties::from_bytes(&bytes)?)
        };
        let file = read().with_context(|| path.display().to_string())?;
        if !file.ignored.is_empty() {
            let ignored = file.ignored.join(", ");
            tracing::warn!("{}: these settings have no effect here: {ignored}", path.display());
        }
        Ok(file)
    }

    fn interpret(file: &Properties) -> anyhow::Result<Self> {
        // Serving without it would open what the file means to keep shut.
        ensure!(
            list(file, "authorizer.class.name").next().is_none(),
            "authorizer.class.name asks for access control, which amphour does not have; \
             remove it to serve without any"
        );
        let mut dirs =
            list(file, if file.get("log.dirs").is_some() { "log.dirs" } else { "log.dir" });
        let data_dir = dirs.next().map(PathBuf::from);
        ensure!(dirs.next().is_none(), "log.dirs names several directories; amphour uses one");

        let mut found = Self { data_dir, ..Self::default() };
        if let Some((name, address)) = client_listener(file)? {
            found.listen = Some(parse_address(address).context("listeners")?);
            let mut advertised = list(file, "advertised.listeners").filter_map(split_listener);
            // With no host, Kafka advertises the machine's name. Our default does better.
            let advertised =
                advertised.find(|(n, a)| n.eq_ignore_ascii_case(name) && !a.starts_with(':'));
            let advertised = advertised.map(|(_, address)| parse_address(address));
            found.advertise = advertised.transpose().context("advertised.listeners")?;
        }
        for entry in file.entries() {
            let key = if entry.key == "broker.id" { "node.id" } else { &entry.key };
            if Providers::is_setting(key) || Settings::names().any(|name| name == key) {
                found.settings.push((key.to_owned(), entry.value.clone()));
            } else if !READ_HERE.contains(&key) {
                found.ignored.push(key.to_owned());
            }
        }
        Ok(found)
    }
}

/// The name and address of the one listener that is not the controller's.
fn client_listener(file: &Properties) -> anyhow::Result<Option<(&str, &str)>> {
    let mut found = None;
    for listener in list(file, "listeners") {
        let Some((name, address)) = split_listener(listener) else {
            bail!("listeners has {listener:?}; expected NAME://HOST:PORT");
        };
        if list(file, "controller.listener.names").any(|other| other.eq_ignore_ascii_case(name)) {
            continue;
        }
        let mut protocols =
            list(file, "listener.security.protocol.map").filter_map(|e| e.split_once(':'));
        let protocol = protocols.find(|(other, _)| other.trim().eq_ignore_ascii_case(name));
        let protocol = protocol.map_or(name, |(_, protocol)| protocol.trim());
        ensure!(
            protocol.eq_ignore_ascii_case("PLAINTEXT"),
            "the listener {name} uses {protocol}, and amphour speaks only PLAINTEXT; \
             change it to serve without encryption or login"
        );
        ensure!(
            found.is_none(),
            "listeners has several for clients, and amphour has one; keep one"
        );
        found = Some((name, address));
    }
    Ok(found)
}

fn list<'a>(file: &'a Properties, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    file.get(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn split_listener(listener: &str) -> Option<(&str, &str)> {
    listener.split_once("://")
}

/// To Kafka, no host means every interface.
fn parse_address(text: &str) -> anyhow::Result<Address> {
    let host = if text.starts_with(':') { "0.0.0.0" } else { "" };
    Ok(format!("{host}{text}").parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interpret(text: &str) -> Result<ServerProperties, String> {
        ServerProperties::interpret(&Properties::parse(text).unwrap()).map_err(|e| format!("{e:#}"))
    }

    #[test]
    fn a_combined_nodes_file_gives_its_client_listener_directory_and_settings() {
        let file = interpret(
            "process.roles=broker,controller\n\
             broker.id=7\n\
             listeners=CONTROLLER://:9093, INSIDE://:9092\n\
             advertised.listeners=CONTROLLER://c:9093,INSIDE://kafka.internal:19092\n\
             controller.listener.names=CONTROLLER\n\
             listener.security.protocol.map=CONTROLLER:SSL,INSIDE:PLAINTEXT\n\
             log.dirs=/var/lib/kafka\n\
             log.retention.hours=24\n\
             num.io.threads=8\n",
        );
        let expected = ServerProperties {
            data_dir: Some("/var/lib/kafka".into()),
            listen: "0.0.0.0:9092".parse().ok(),
            advertise: "kafka.internal:19092".parse().ok(),
            settings: vec![
                ("node.id".into(), "7".into()),
                ("log.retention.hours".into(), "24".into()),
            ],
            ignored: vec!["process.roles".into(), "num.io.threads".into()],
        };
        assert_eq!(file, Ok(expected));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (text, named) in [
            ("listeners=SSL://:9093", "SSL"),
            ("listeners=A://:1\nlistener.security.protocol.map=A:SASL_PLAINTEXT", "SASL_PLAINTEXT"),
            ("authorizer.class.name=Standard", "authorizer.class.name"),
            ("log.dirs=/a,/b", "log.dirs"),
            ("listeners=PLAINTEXT://host", "listeners: expected HOST:PORT"),
        ] {
            let refusal = interpret(text).unwrap_err();
            assert!(refusal.contains(named), "{refusal}");
        }
    }
}
