//! Where Kafka clients connect, what each listener tells them, and how it is secured.

mod given;
mod security;
mod settings;
#[cfg(test)]
mod tests;

use amphour::{Address, ListenerSecurity, ServerConfig};
use anyhow::{bail, ensure};

pub(super) use self::given::{Given, Reader};
use super::loopback;

/// The name of a listener that is given none.
const DEFAULT_NAME: &str = "PLAINTEXT";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct ClientListener {
    /// Its settings go by this.
    name: Option<String>,
    listen: Address,
    /// Port 0 stands for the one that is bound.
    advertise: Option<Address>,
}

pub(super) fn is_setting(key: &str) -> bool {
    settings::KEYS.contains(&key) || ListenerSecurity::is_setting(key)
}

/// Reads `HOST:PORT`, `HOST:PORT=HOST:PORT` or `HOST:PORT=HOST`, with or without `NAME://`.
pub(super) fn parse(text: &str) -> Result<ClientListener, String> {
    let (listen, advertise) = text.split_once('=').map_or((text, None), |(l, a)| (l, Some(a)));
    let (name, listen) = listen.split_once("://").map_or((None, listen), |(n, l)| (Some(n), l));
    let advertise = advertise.map(|text| {
        let address = text.parse::<Address>().or_else(|_| format!("{text}:0").parse());
        address.map_err(|_| "after the =, expected HOST:PORT or HOST, such as kafka:19092")
    });
    Ok(ClientListener {
        name: name.map(|name| name.trim().to_owned()),
        listen: listen.parse::<Address>().map_err(|error| error.to_string())?,
        advertise: advertise.transpose()?,
    })
}

/// Puts the listeners in `config`, whose providers and cluster must be there already. `--advertise` is the
/// first listener's.
pub(super) fn configure(
    flags: &[ClientListener],
    advertise: Option<&Address>,
    given: &Given<'_>,
    config: &mut ServerConfig,
) -> anyhow::Result<()> {
    ensure!(
        advertise.is_none() || flags.first().is_none_or(|first| first.advertise.is_none()),
        "the first --listen has its own address; drop --advertise"
    );
    let chosen = choose(flags, given)?;
    config.listen = chosen[0].listen.clone();
    config.advertise = advertise.or(chosen[0].advertise.as_ref()).cloned();
    config.more_listeners =
        chosen[1..].iter().map(|more| (more.listen.clone(), more.advertise.clone())).collect();

    let more = config.more_listeners.iter().flat_map(|(_, advertised)| advertised);
    let mut advertised = config.advertise.iter().chain(more);
    let wildcard = advertised.find(|address| matches!(&*address.host, "0.0.0.0" | "::"));
    if let Some(address) = wildcard.or(advertise.filter(|address| address.port == 0)) {
        bail!(
            "cannot advertise {address}: clients could not connect to it; give their way to this \
             broker, or leave it out"
        );
    }
    let names = chosen.iter().map(|listener| listener.name.as_deref().unwrap_or(DEFAULT_NAME));
    security::read(&names.collect::<Vec<_>>(), given, config)
}

/// An address to advertise goes with the listener that it was written for, so `--listen` replaces
/// all the addresses in the settings. But it never opens what they keep shut: without a name of its
/// own, it takes theirs.
fn choose(flags: &[ClientListener], given: &Given<'_>) -> anyhow::Result<Vec<ClientListener>> {
    if let Some(key) = given.by_flag.keys().find(|key| settings::KEYS.contains(key))
        && !flags.is_empty()
    {
        tracing::warn!("--listen replaces the addresses in --set {key}");
    }
    if !flags.is_empty() && flags.iter().all(|flag| flag.name.is_some()) {
        return Ok(flags.to_vec());
    }
    let listed = settings::read(given)?;
    if flags.is_empty() {
        let default = ClientListener { name: None, listen: loopback(9092), advertise: None };
        return Ok(if listed.is_empty() { vec![default] } else { listed });
    }
    let names: Vec<_> = listed.iter().filter_map(|listener| listener.name.as_deref()).collect();
    ensure!(
        names.len() <= 1 || names.iter().all(|name| security::is_open(name, given)),
        "the settings have the listeners {}, and some are secured; say which --listen stands for, \
         as in --listen {}://{}",
        names.join(" and "),
        names[names.len() - 1],
        flags[0].listen
    );
    let named = |flag: &ClientListener| {
        let name = flag.name.as_deref().or(names.first().copied()).map(str::to_owned);
        ClientListener { name, ..flag.clone() }
    };
    Ok(flags.iter().map(named).collect())
}
