//! From a producer to a consumer, at 10,000 records of 100 bytes a second in one partition.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::contest::{Contest, Durability};
use crate::figure::Figure;
use crate::load::{Fleet, Latencies, Template, Topic};
use crate::servers::Broker;
use crate::setup::Setup;

pub(crate) const P99: &str = "µs, p99";
pub(super) const RATE: u32 = 10_000;
/// A new topic's first records also pay for opening its files and its fetch session.
pub(super) const LEAD_IN: Duration = Duration::from_millis(200);
const RECORD_BYTES: usize = 100;

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    Contest::new(setup, Durability::Os)?.run(|broker| turn("latency", broker, 2 * setup.turn()))
}

pub(crate) fn turn(name: &str, broker: &Broker, time: Duration) -> Result<Vec<Figure>> {
    Topic::scoped(broker, 1, |topic| {
        let mut feed = Feed::start(topic)?;
        let latencies = feed.time(after(time))?;
        feed.verify()?;
        Ok(figures(name, latencies))
    })
}

pub(super) fn figures(name: &str, mut latencies: Latencies) -> Vec<Figure> {
    vec![
        Figure::cost(name, latencies.percentile_us(99), P99),
        Figure::cost(format!("{name}-p50"), latencies.percentile_us(50), "µs, p50"),
    ]
}

/// Ends a timed run once `time` has passed.
pub(super) fn after(time: Duration) -> impl Fn(&Fleet) -> bool {
    let started = Instant::now();
    move |_| started.elapsed() >= time
}

/// A producer that does not linger, and a consumer. Records that fall due while five requests are
/// in flight go out together, in a batch of up to 16 KiB.
pub(super) struct Feed {
    pub(super) fleet: Fleet,
    /// Of one record, two records, and so on.
    batches: Vec<Template>,
}

impl Feed {
    pub(super) fn start(topic: &Topic) -> Result<Self> {
        let most = Template::filling(16 << 10, RECORD_BYTES)?.records() as usize;
        let batches = (1..=most).map(|n| Template::of(n, RECORD_BYTES)).collect::<Result<_>>()?;
        let mut feed = Self { fleet: Fleet::connect(topic, 1)?, batches };
        feed.fleet.follow(topic)?;
        feed.time(after(LEAD_IN))?;
        Ok(feed)
    }

    pub(super) fn time(&mut self, is_over: impl Fn(&Fleet) -> bool) -> Result<Latencies> {
        let send = |fleet: &mut Fleet, due: u64| {
            let count = self.batches.len().min(due as usize);
            let is_sent = count > 0 && fleet.try_send(0, &self.batches[count - 1], 1)?;
            Ok(if is_sent { count as u64 } else { 0 })
        };
        self.fleet.time(RATE, send, is_over)
    }

    pub(super) fn verify(&self) -> Result<()> {
        self.fleet.written.verify(&self.fleet.consumers[0].read)
    }
}
