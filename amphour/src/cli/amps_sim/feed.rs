//! Messages that the simulator publishes by itself: lines of a file, or made-up orders.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::{Duration, Instant};

use amps_sim::{Orders, Simulator};
use anyhow::Context;

use crate::cli::Failure;

/// The rate of an endless feed of orders, unless one is given.
const ORDERS_PER_SECOND: NonZeroU32 = NonZeroU32::new(10).unwrap();
const MAX_LINE_BYTES: u64 = 200_000_000;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(clap::Args)]
#[group(id = "feeds")]
#[command(next_help_heading = "Publishing", group = clap::ArgGroup::new("source").multiple(true))]
pub(super) struct Args {
    /// Publish each line of FILE to TOPIC; - is standard input; repeatable
    #[arg(long, value_name = "TOPIC=FILE", value_parser = topic_and_file, group = "source")]
    feed: Vec<(String, String)>,

    /// Publish made-up stock orders to TOPIC, 10 a second unless --count or --rate is given
    #[arg(long, value_name = "TOPIC", group = "source")]
    orders: Option<String>,

    /// Stop after this many orders
    #[arg(long, value_name = "N", requires = "orders")]
    count: Option<usize>,

    /// Picks the run of orders
    #[arg(long, value_name = "N", default_value_t = 1, requires = "orders")]
    seed: u64,

    /// Messages a second for each feed; without it, a file or a count of orders is published before
    /// the simulator reports ready
    #[arg(long, value_name = "N", requires = "source")]
    rate: Option<NonZeroU32>,

    /// Deal each feed's messages out to this many publishers in turn
    #[arg(long, value_name = "N", default_value = "1", requires = "source")]
    publishers: NonZeroUsize,
}

type Bodies = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>;

pub(super) struct Feed {
    topic: String,
    /// Says where a message came from, when followed by its number.
    origin: String,
    bodies: Bodies,
    waits_for_input: bool,
    rate: Option<NonZeroU32>,
    publishers: NonZeroUsize,
}

fn topic_and_file(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(topic, file)| !topic.is_empty() && !file.is_empty());
    let (topic, file) = parts.ok_or("give a topic and a file, as in orders=orders.jsonl")?;
    Ok((topic.to_owned(), file.to_owned()))
}

impl Args {
    pub(super) fn open(self) -> Result<Vec<Feed>, Failure> {
        let Self { feed, orders, count, seed, rate, publishers } = self;
        if feed.iter().filter(|(_, file)| file == "-").count() > 1 {
            return Err(Failure::usage("only one --feed can read standard input"));
        }
        let mut feeds = Vec::new();
        for (topic, path) in feed {
            let (origin, bodies, waits_for_input) = if path == "-" {
                ("standard input, line".to_owned(), lines(io::stdin()), true)
            } else {
                let file = File::open(&path)
                    .map_err(|error| Failure::usage(format!("cannot read {path}: {error}")))?;
                let is_pipe =
                    file.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir());
                (format!("{path}, line"), lines(file), is_pipe)
            };
            feeds.push(Feed { topic, origin, bodies, waits_for_input, rate, publishers });
        }
        if let Some(topic) = orders {
            let orders = Orders::new(seed).take(count.unwrap_or(usize::MAX));
            let bodies = Box::new(orders.map(|order| Ok(order.to_string().into_bytes())));
            let rate = rate.or(count.is_none().then_some(ORDERS_PER_SECOND));
            feeds.push(Feed {
                topic,
                origin: "order".to_owned(),
                bodies,
                waits_for_input: false,
                rate,
                publishers,
            });
        }
        Ok(feeds)
    }
}

fn lines(source: impl Read + Send + 'static) -> Bodies {
    let mut source = BufReader::new(source);
    Box::new(std::iter::from_fn(move || {
        let mut line = Vec::new();
        match (&mut source).take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            Ok(0) => None,
            Ok(length) if length as u64 == MAX_LINE_BYTES => {
                Some(Err(io::Error::other("it is over 200 MB long")))
            }
            read => Some(read.map(|_| line)),
        }
    }))
}

impl Feed {
    pub(super) fn takes_time(&self) -> bool {
        self.waits_for_input || self.rate.is_some()
    }

    pub(super) fn publish_to(self, simulator: &Simulator) -> anyhow::Result<()> {
        let Self { topic, origin, bodies, rate, publishers, .. } = self;
        let mut due = Instant::now();
        let mut published = 0;
        for (number, line) in (1_u64..).zip(bodies) {
            let line = line.with_context(|| format!("cannot read {origin} {number}"))?;
            let body = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line);
            let body = body
                .strip_suffix(b"\n")
                .map_or(body, |body| body.strip_suffix(b"\r").unwrap_or(body));
            if body.is_empty() {
                continue;
            }
            if let Some(rate) = rate {
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                // Oversleeping is made up for, but a pause in the input does not earn a burst.
                due = if due.elapsed() > Duration::from_secs(1) { Instant::now() } else { due };
                due += Duration::from_secs(1) / rate.get();
            }
            let publisher = format!("feed-{}", published % publishers);
            simulator
                .publish_as(&publisher, &topic, body)
                .with_context(|| format!("cannot publish {origin} {number}"))?;
            published += 1;
        }
        tracing::info!("published {published} messages to {topic}");
        Ok(())
    }
}
