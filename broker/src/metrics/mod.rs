//! Counting what the broker does, at next to no cost to the work that is counted.
//!
//! A count is a relaxed addition to memory that the partition or the thread has to itself. Only
//! whoever asks for an [`Activity`] adds the pieces up.

mod histogram;
mod traffic;

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use kafka_proto::{ApiKey, ErrorCode};
use parking_lot::Mutex;

use self::histogram::Histogram;
pub use self::histogram::Latencies;
pub(crate) use self::traffic::Meter;
pub use self::traffic::Traffic;
use crate::Broker;

/// Past this many, threads share stripes, which is slower but still right.
const STRIPES: usize = 32;
const API_CODES: usize = ApiKey::ALL[ApiKey::ALL.len() - 1] as usize + 1;

/// What a broker has done since it was opened.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Activity {
    /// When it was opened, in milliseconds since the Unix epoch.
    pub started_ms: i64,
    /// That of all topics, those that have been deleted included.
    pub traffic: Traffic,
    /// The Kafka connections that are open now.
    pub connections: u64,
    /// All that have been accepted.
    pub connections_opened: u64,
    /// Those that the broker ended because of what the client sent.
    pub hangups: u64,
    /// Those of them whose TLS handshake or login failed.
    pub failed_logins: u64,
    /// Those that were turned away because there were too many.
    pub connections_refused: u64,
    /// What requests and replies hold now, of `queued.max.request.bytes`.
    pub request_memory_bytes: u64,
    /// For each API that has been used, the time from reading a request to having its reply.
    pub requests: Vec<(ApiKey, Latencies)>,
    /// How many replies had an error, by the first one in each.
    pub errors: Vec<(ApiKey, ErrorCode, u64)>,
    /// The syncs that commits have waited for.
    pub syncs: Latencies,
}

/// The counts that belong to no one partition.
#[derive(Debug)]
pub(crate) struct Metrics {
    started_ms: i64,
    /// Latencies are in real time, whatever clock the broker was given.
    started: Instant,
    stripes: [OnceLock<Box<Stripe>>; STRIPES],
    connections: AtomicU64,
    connections_opened: AtomicU64,
    hangups: AtomicU64,
    failed_logins: AtomicU64,
    connections_refused: AtomicU64,
}

/// One thread's share. The alignment keeps it off its neighbours' cache lines.
#[derive(Debug)]
#[repr(align(128))]
struct Stripe {
    /// By the API's code. Most threads only ever sync, and most APIs are never used.
    requests: [OnceLock<Box<Histogram>>; API_CODES],
    syncs: Histogram,
    errors: Mutex<BTreeMap<(ApiKey, ErrorCode), u64>>,
}

/// Counts a connection as open until it is dropped.
pub(crate) struct Connected<'a>(&'a Metrics);

impl Metrics {
    pub(crate) fn new(started_ms: i64) -> Self {
        Self {
            started_ms,
            started: Instant::now(),
            stripes: Default::default(),
            connections: AtomicU64::new(0),
            connections_opened: AtomicU64::new(0),
            hangups: AtomicU64::new(0),
            failed_logins: AtomicU64::new(0),
            connections_refused: AtomicU64::new(0),
        }
    }

    /// A request has its reply, in which `error` is the first.
    #[inline]
    pub(crate) fn answered(&self, api: ApiKey, took: Duration, error: ErrorCode) {
        let stripe = self.stripe();
        stripe.requests[api as usize].get_or_init(Box::default).record(took);
        if error.is_error() {
            *stripe.errors.lock().entry((api, error)).or_default() += 1;
        }
    }

    pub(crate) fn connected(&self) -> Connected<'_> {
        self.connections_opened.fetch_add(1, Relaxed);
        self.connections.fetch_add(1, Relaxed);
        Connected(self)
    }

    pub(crate) fn hung_up(&self) {
        self.hangups.fetch_add(1, Relaxed);
    }

    pub(crate) fn login_failed(&self) {
        self.failed_logins.fetch_add(1, Relaxed);
    }

    pub(crate) fn refused(&self) {
        self.connections_refused.fetch_add(1, Relaxed);
    }

    #[inline]
    fn stripe(&self) -> &Stripe {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static INDEX: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);
        self.stripes[INDEX.with(|&index| index)].get_or_init(|| {
            let requests = [const { OnceLock::new() }; API_CODES];
            Box::new(Stripe { requests, syncs: Histogram::default(), errors: Mutex::default() })
        })
    }
}

impl Drop for Connected<'_> {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Relaxed);
    }
}

impl Broker {
    /// What it has done since it was opened. It does no I/O.
    pub fn activity(&self) -> Activity {
        let metrics = &*self.metrics;
        let stripes = || metrics.stripes.iter().filter_map(OnceLock::get);
        let requests = ApiKey::ALL.iter().map(|&api| {
            let parts = stripes().filter_map(|stripe| stripe.requests[api as usize].get());
            (api, Latencies::of(parts.map(|part| &**part)))
        });
        let mut errors = BTreeMap::new();
        for stripe in stripes() {
            for (&kind, count) in stripe.errors.lock().iter() {
                *errors.entry(kind).or_default() += count;
            }
        }
        Activity {
            started_ms: metrics.started_ms,
            traffic: self.topics.traffic(),
            connections: metrics.connections.load(Relaxed),
            connections_opened: metrics.connections_opened.load(Relaxed),
            hangups: metrics.hangups.load(Relaxed),
            failed_logins: metrics.failed_logins.load(Relaxed),
            connections_refused: metrics.connections_refused.load(Relaxed),
            request_memory_bytes: self.memory.leased() as u64,
            requests: requests.filter(|(_, latencies)| latencies.count > 0).collect(),
            errors: errors.into_iter().map(|((api, error), count)| (api, error, count)).collect(),
            syncs: Latencies::of(stripes().map(|stripe| &stripe.syncs)),
        }
    }
}
