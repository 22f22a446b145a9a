//! `amphour demo`: the whole path in one process, from an order feed to a Kafka consumer.

use std::io::{self, Write};
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use amphour::{Address, Server, ServerConfig};
use amps_sim::{Orders, Simulator};
use anyhow::{Context, ensure};
use bridge::config::{SOURCE_CLASS, Settings};
use kafka_client::Client;
use tokio::time::{Instant, MissedTickBehavior};

use super::Failure;
use super::serve::{loopback, shut_down, temporary_directory};

const TOPIC: &str = "orders";
const ORDER_INTERVAL: Duration = Duration::from_millis(20);
/// So many records are shown one by one. After them, one is shown now and then.
const FIRST_RECORDS: i64 = 10;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);
/// The simulator's journal is in memory, and a demo may be left running.
const JOURNAL_MESSAGES: usize = 100_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where Kafka clients connect [default: 127.0.0.1:9092, or a free port if that is taken]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<Address>,

    /// Stop this long after the first records have been shown, rather than at Ctrl-C
    #[arg(long, value_name = "SECONDS")]
    exit_after: Option<u32>,
}

pub(crate) fn run(args: Args) -> Result<(), Failure> {
    let simulator = Simulator::start(amps_sim::Config::default())?;
    let data_dir = temporary_directory()?;
    let config = configure(data_dir.path(), &simulator, args.listen)?;

    super::runtime()?.block_on(async {
        let interrupted = super::interrupted()?;
        let server = Server::start(config).await?;
        let run_time = args.exit_after.map(|seconds| Duration::from_secs(seconds.into()));
        let shown = tokio::select! {
            shown = show(&server, &simulator, run_time) => shown,
            fed = feed(&simulator) => fed,
            () = interrupted => Ok(()),
        };
        shut_down(server).await?;
        Ok(shown?)
    })
}

fn configure(
    data_dir: &Path,
    amps: &Simulator,
    listen: Option<Address>,
) -> anyhow::Result<ServerConfig> {
    let usual_or_free = |port| loopback(TcpListener::bind(("127.0.0.1", port)).map_or(0, |_| port));
    let mut config = ServerConfig::new(data_dir);
    config.listen = listen.unwrap_or_else(|| usual_or_free(9092));
    #[cfg(feature = "http")]
    {
        config.http = Some(usual_or_free(8083));
    }
    let connector = Settings::from_pairs([
        ("name", "demo"),
        ("connector.class", SOURCE_CLASS),
        ("clientName", "demo"),
        ("uri", &amps.uri()),
        ("ampsTopic", TOPIC),
        ("subscriptionId", "demo"),
        ("bookmark", "EPOCH"),
        ("bookmarkStoreType", "logged"),
        ("bookmarkLog", "demo.log"),
        ("keyField", "/symbol"),
    ]);
    config.connectors.push(connector.check(&amphour::connector_environment(data_dir))?);
    Ok(config)
}

async fn feed(simulator: &Simulator) -> anyhow::Result<()> {
    let mut ticks = tokio::time::interval(ORDER_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for (order, published) in Orders::new(fastrand::u64(..)).zip(1..) {
        ticks.tick().await;
        simulator.publish(TOPIC, order.to_string())?;
        if published % JOURNAL_MESSAGES == 0 {
            simulator.trim_journal(JOURNAL_MESSAGES);
        }
    }
    Ok(())
}

/// Reads the orders back as any Kafka client would: through the port.
async fn show(server: &Server, amps: &Simulator, run_time: Option<Duration>) -> anyhow::Result<()> {
    let kafka = server.kafka_address();
    let mut out = io::stdout();
    let arrived = async {
        while server.broker().topic(TOPIC).is_none() {
            tokio::time::sleep(ORDER_INTERVAL).await;
        }
    };
    let arrived = tokio::time::timeout(Duration::from_secs(30), arrived).await;
    arrived.context("no order reached the broker; the log above says why")?;
    writeln!(out, "\nOrders go from a simulated AMPS server ({}) through the bridge", amps.uri())?;
    writeln!(out, "into the topic `{TOPIC}`. Read back from Kafka port {kafka}:\n")?;

    let client = Client::connect(kafka).await?;
    let mut next = 0;
    while next < FIRST_RECORDS {
        let lines;
        (lines, next) = read(&client, next).await?;
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    }
    writeln!(out, "\nRead them yourself:\n\n  kcat -C -b {kafka} -t {TOPIC} -o beginning")?;
    if let Some(http) = server.http_address() {
        writeln!(out, "  curl http://{http}/connectors/demo/status")?;
    }
    writeln!(out, "\nThe feed goes on, and one order is shown now and then. Ctrl-C stops it.\n")?;

    let started = Instant::now();
    let mut reported = started;
    while run_time.is_none_or(|run_time| started.elapsed() < run_time) {
        let lines;
        (lines, next) = read(&client, next).await?;
        if let Some(line) = lines.last().filter(|_| reported.elapsed() >= REPORT_INTERVAL) {
            writeln!(out, "{line}")?;
            reported = Instant::now();
        }
    }
    Ok(())
}

/// A line for each record from `offset` on, and the offset after them.
async fn read(client: &Client, offset: i64) -> anyhow::Result<(Vec<String>, i64)> {
    let fetched = client.fetch(TOPIC, 0, offset, Duration::from_secs(10)).await?;
    let mut lines = Vec::new();
    fetched.for_each_record(|record| {
        let [key, value] =
            [record.key, record.value].map(|b| String::from_utf8_lossy(b.unwrap_or_default()));
        lines.push(format!("{:>8}  {key:<4}  {value}", record.offset));
    })?;
    ensure!(!lines.is_empty(), "orders have stopped arriving; the log above says why");
    Ok((lines, fetched.next_offset))
}
