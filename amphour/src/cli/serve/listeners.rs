//! Where Kafka clients connect, and what each listener tells them.

use amphour::{Address, ServerConfig};

use super::{Failure, loopback};

#[derive(Debug, Clone, PartialEq)]
pub(super) struct ClientListener {
    pub(super) listen: Address,
    /// Port 0 stands for the one that is bound.
    pub(super) advertise: Option<Address>,
}

/// Reads `HOST:PORT`, `HOST:PORT=HOST:PORT` or `HOST:PORT=HOST`.
pub(super) fn parse(text: &str) -> Result<ClientListener, String> {
    let (listen, advertise) = text.split_once('=').map_or((text, None), |(l, a)| (l, Some(a)));
    let advertise = advertise.map(|text| {
        let address = text.parse::<Address>().or_else(|_| format!("{text}:0").parse());
        address.map_err(|_| "after the =, expected HOST:PORT or HOST, such as kafka:19092")
    });
    Ok(ClientListener {
        listen: listen.parse::<Address>().map_err(|error| error.to_string())?,
        advertise: advertise.transpose()?,
    })
}

/// An address to advertise goes with the listener that it was written for, so `--listen` replaces
/// all that the file says. `--advertise` is the first listener's.
pub(super) fn choose(
    flags: &[ClientListener],
    file: &[ClientListener],
    advertise: Option<&Address>,
    config: &mut ServerConfig,
) -> Result<(), Failure> {
    let default = [ClientListener { listen: loopback(9092), advertise: None }];
    let chosen = [flags, file].into_iter().find(|all| !all.is_empty()).unwrap_or(&default);
    if advertise.is_some() && flags.first().is_some_and(|first| first.advertise.is_some()) {
        return Err(Failure::usage("the first --listen has its own address; drop --advertise"));
    }
    config.listen = chosen[0].listen.clone();
    config.advertise = advertise.or(chosen[0].advertise.as_ref()).cloned();
    config.more_listeners =
        chosen[1..].iter().map(|more| (more.listen.clone(), more.advertise.clone())).collect();

    let more = config.more_listeners.iter().flat_map(|(_, advertised)| advertised);
    let mut advertised = config.advertise.iter().chain(more);
    let wildcard = advertised.find(|address| matches!(&*address.host, "0.0.0.0" | "::"));
    match wildcard.or(advertise.filter(|address| address.port == 0)) {
        Some(address) => Err(Failure::usage(format_args!(
            "cannot advertise {address}: clients could not connect to it; give their way to this \
             broker, or leave it out"
        ))),
        None => Ok(()),
    }
}
