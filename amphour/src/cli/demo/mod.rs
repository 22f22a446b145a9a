//! `amphour demo`: the whole path in one process, from an order feed to a Kafka consumer.

mod consumers;
mod feeds;

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use amphour::{Address, Server, ServerConfig, ServerError};
use amps_sim::Simulator;
use anyhow::Context;
use kafka_client::Client;
use tokio::time::Instant;

use self::feeds::{EXECUTIONS, ORDERS};
use super::Failure;
use super::serve::{failure_to_start, loopback, shut_down, temporary_directory};

/// So many records are shown one by one. After them, one is shown now and then.
const FIRST_RECORDS: i64 = 10;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where Kafka clients connect [default: 127.0.0.1:9092, or a free port if that is taken]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<Address>,

    /// Where the console is served [default: 127.0.0.1:8083, or a free port if that is taken]
    #[cfg(feature = "http")]
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<Address>,

    /// One setting of the HTTP port, such as http.basic.auth=USER:PASSWORD; repeat the flag for more
    #[cfg(feature = "http")]
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,

    /// Stop this long after the first records have been shown, rather than at Ctrl-C
    #[arg(long, value_name = "SECONDS")]
    exit_after: Option<u32>,
}

pub(crate) fn run(args: Args) -> Result<(), Failure> {
    let simulator = feeds::simulator()?;
    let data_dir = temporary_directory()?;

    super::runtime()?.block_on(async {
        let interrupted = super::interrupted()?;
        let server = start(&args, data_dir.path(), &simulator).await?;
        let run_time = args.exit_after.map(|seconds| Duration::from_secs(seconds.into()));
        let shown = tokio::select! {
            shown = show(&server, &simulator, run_time) => shown,
            fed = feeds::publish(&simulator) => fed,
            never = consume(&server) => never,
            () = interrupted => Ok(()),
        };
        shut_down(server).await?;
        Ok(shown?)
    })
}

/// A usual port is given up when binding it fails. Asking first would race with other programs.
async fn start(args: &Args, data_dir: &Path, amps: &Simulator) -> Result<Server, Failure> {
    let mut taken = Vec::new();
    loop {
        let usual_or_free = |port| loopback(if taken.contains(&loopback(port)) { 0 } else { port });
        let mut config = ServerConfig::new(data_dir);
        config.listen = args.listen.clone().unwrap_or_else(|| usual_or_free(9092));
        #[cfg(feature = "http")]
        {
            config.http = Some(args.http.clone().unwrap_or_else(|| usual_or_free(8083)));
            config.http_settings = http_settings(&args.set)?;
        }
        config.connectors = feeds::connectors(data_dir, amps)?;
        match Server::start(config).await {
            Err(ServerError::Listen { address, .. }) if !taken.contains(&address) => {
                taken.push(address);
            }
            started => return started.map_err(failure_to_start),
        }
    }
}

#[cfg(feature = "http")]
fn http_settings(flags: &[String]) -> Result<amphour::HttpSettings, Failure> {
    let set = super::serve::assignments::read(flags)?;
    if let Some((key, _)) = set.iter().find(|(key, _)| !amphour::HttpSettings::is_setting(key)) {
        return Err(Failure::usage(format_args!("{key}: the demo takes only http.* settings")));
    }
    let set = set.iter().map(|(key, value)| (&**key, &**value));
    amphour::HttpSettings::from_settings(set).map_err(Failure::usage)
}

async fn first_record_in(server: &Server, topic: &str) {
    while server.broker().topic(topic).is_none() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// The demo outlives its consumers, which a visitor may well upset by deleting a topic.
async fn consume(server: &Server) -> anyhow::Result<()> {
    first_record_in(server, ORDERS).await;
    first_record_in(server, EXECUTIONS).await;
    if let Err(error) = consumers::run(server.kafka_address()).await {
        tracing::warn!("the demo's consumers have stopped: {error}");
    }
    std::future::pending().await
}

/// Reads the orders back as any Kafka client would: through the port.
async fn show(server: &Server, amps: &Simulator, run_time: Option<Duration>) -> anyhow::Result<()> {
    let kafka = server.kafka_address();
    let mut out = io::stdout();
    let arrived =
        tokio::time::timeout(Duration::from_secs(30), first_record_in(server, ORDERS)).await;
    arrived.context("no order reached the broker; the log above says why")?;
    writeln!(out, "\nOrders go from a simulated AMPS server ({}) through the bridge", amps.uri())?;
    writeln!(out, "into the topic `{ORDERS}`. Read back from Kafka port {kafka}:\n")?;

    let client = Client::connect(kafka).await?;
    let mut next = 0;
    while next < FIRST_RECORDS {
        let lines;
        (lines, next) = read(&client, next).await?;
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    }
    writeln!(out, "\nRead them yourself:\n\n  kcat -C -b {kafka} -t {ORDERS} -o beginning")?;
    if let Some(http) = server.http_url() {
        writeln!(out, "  curl {http}/connectors/{ORDERS}/status")?;
        writeln!(out, "\nWatch them, with two more feeds and two consumers, in the console:\n")?;
        writeln!(out, "  {http}/ui/")?;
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

/// A line for each record from `offset` on, and the offset after them. There may be none, since a
/// visitor can pause the connector.
async fn read(client: &Client, offset: i64) -> anyhow::Result<(Vec<String>, i64)> {
    let fetched = client.fetch(ORDERS, 0, offset, Duration::from_secs(1)).await?;
    let mut lines = Vec::new();
    fetched.for_each_record(|record| {
        let [key, value] =
            [record.key, record.value].map(|b| String::from_utf8_lossy(b.unwrap_or_default()));
        lines.push(format!("{:>8}  {key:<4}  {value}", record.offset));
    })?;
    Ok((lines, fetched.next_offset))
}
