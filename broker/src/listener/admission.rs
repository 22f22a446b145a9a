//! How many connections there may be, and which gives way when there are too many.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use platform::{FileSystem, OsFileSystem};
use tokio_util::sync::CancellationToken;

use crate::Config;

/// A client has this long to log in, or where there is no login to send a request, before a
/// newcomer can take its place.
const STRANGERS_GRACE: Duration = Duration::from_secs(1);

/// Why a connection is turned away.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Full {
    #[error("there are {0} already (max.connections)")]
    Connections(usize),
    #[error("there are {0} already, and the logs need the other descriptors; raise `ulimit -n`")]
    Descriptors(usize),
    #[error("its address may have {0} (max.connections.per.ip)")]
    Address(usize),
}

#[derive(Debug, Default)]
pub(super) struct Admission(Arc<Mutex<Register>>);

#[derive(Debug, Default)]
struct Register {
    open: usize,
    by_address: HashMap<IpAddr, usize>,
    /// By the order of their arrival.
    strangers: BTreeMap<u64, (Instant, CancellationToken)>,
    arrivals: u64,
}

/// A connection's place, which it has until this is dropped.
#[derive(Debug)]
pub(crate) struct Ticket {
    pub(crate) peer: SocketAddr,
    /// The broker is stopping, or wants the place back.
    pub(crate) closing: CancellationToken,
    /// How many connections there were when it came.
    pub(crate) others: usize,
    /// Its number among the strangers, while it is one.
    stranger: Option<u64>,
    register: Arc<Mutex<Register>>,
}

impl Admission {
    pub(super) fn admit(
        &self,
        config: &Config,
        peer: SocketAddr,
        closing: CancellationToken,
        now: Instant,
    ) -> Result<Ticket, Full> {
        let (settings, address) = (&config.settings, peer.ip().to_canonical());
        let from_address = settings.connections_by_ip.get(&address);
        let from_address = from_address.copied().unwrap_or(settings.max_connections_per_ip);
        let affordable = affordable(OsFileSystem::new().descriptor_limit(), config.lanes);

        let mut register = self.0.lock();
        if register.by_address.get(&address).copied().unwrap_or(0) >= from_address {
            return Err(Full::Address(from_address));
        }
        if register.open >= settings.max_connections.min(affordable) && !register.make_way(now) {
            return Err(match register.open >= settings.max_connections {
                true => Full::Connections(register.open),
                false => Full::Descriptors(register.open),
            });
        }
        (register.open, register.arrivals) = (register.open + 1, register.arrivals + 1);
        *register.by_address.entry(address).or_default() += 1;
        let number = register.arrivals;
        register.strangers.insert(number, (now, closing.clone()));
        let (others, register) = (register.open - 1, Arc::clone(&self.0));
        Ok(Ticket { peer, closing, others, stranger: Some(number), register })
    }

    /// Closes the oldest connection that has shown no sign of being a client, if there is one.
    pub(super) fn make_way(&self, now: Instant) -> bool {
        self.0.lock().make_way(now)
    }
}

impl Register {
    fn make_way(&mut self, now: Instant) -> bool {
        let oldest = self.strangers.first_entry();
        let overdue = oldest.filter(|oldest| now - oldest.get().0 >= STRANGERS_GRACE);
        overdue.map(|oldest| oldest.remove().1.cancel()).is_some()
    }
}

/// The logs keep a quarter of the descriptors open. An eighth is for files that they open for a
/// moment, for HTTP and for connectors, and a few are the runtimes'.
fn affordable(descriptors: u64, lanes: usize) -> usize {
    let descriptors = usize::try_from(descriptors).unwrap_or(usize::MAX);
    (descriptors / 8 * 5).saturating_sub(16 + 4 * lanes).max(4)
}

impl Ticket {
    /// The client has shown that it is one, and no newcomer takes its place.
    pub(crate) fn introduce(&mut self) {
        if let Some(number) = self.stranger.take() {
            self.register.lock().strangers.remove(&number);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.introduce();
        let mut register = self.register.lock();
        register.open -= 1;
        if let Entry::Occupied(mut count) = register.by_address.entry(self.peer.ip().to_canonical())
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    fn door(settings: &[(&str, &str)]) -> impl Fn(&str, Duration) -> Result<Ticket, Full> + use<> {
        let (mut config, admission, start) =
            (Config::new("/"), Admission::default(), Instant::now());
        config.settings = Settings::new(settings.iter().copied()).unwrap();
        move |host, after| {
            let peer = SocketAddr::new(host.parse().unwrap(), 1);
            admission.admit(&config, peer, CancellationToken::new(), start + after)
        }
    }

    #[test]
    fn only_a_stranger_that_has_had_its_time_gives_way() {
        let admit = door(&[("max.connections", "2")]);
        let mut known = admit("10.0.0.1", Duration::ZERO).unwrap();
        let stranger = admit("10.0.0.2", Duration::ZERO).unwrap();
        known.introduce();
        assert_eq!(admit("10.0.0.3", STRANGERS_GRACE / 2).unwrap_err(), Full::Connections(2));

        let mut newcomer = admit("10.0.0.3", STRANGERS_GRACE).unwrap();
        assert!(stranger.closing.is_cancelled() && !known.closing.is_cancelled());
        drop(stranger);
        newcomer.introduce();
        assert_eq!(admit("10.0.0.4", 9 * STRANGERS_GRACE).unwrap_err(), Full::Connections(2));
        drop(known);
        admit("10.0.0.4", 9 * STRANGERS_GRACE).unwrap();
    }

    #[test]
    fn overrides_can_be_the_only_addresses_that_are_let_in() {
        let overrides = ("max.connections.per.ip.overrides", "10.0.0.1:1");
        let admit = door(&[("max.connections.per.ip", "0"), overrides]);
        assert_eq!(admit("10.0.0.2", Duration::ZERO).unwrap_err(), Full::Address(0));
        let first = admit("::ffff:10.0.0.1", Duration::ZERO).unwrap();
        assert_eq!(admit("10.0.0.1", Duration::ZERO).unwrap_err(), Full::Address(1));
        drop(first);
        admit("10.0.0.1", Duration::ZERO).unwrap();
    }
}
