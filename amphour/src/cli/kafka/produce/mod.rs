//! `amphour produce`, with the flags of `kafka-console-producer.sh`.

mod line;

use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kafka_client::{Acks, Config, Producer, ProducerConfig};
use kafka_proto::record::Compression;
use tokio::sync::mpsc;

use super::settings::{KeyValue, Settings};
use super::{Cluster, time, wind_up};
use crate::cli::output::count;
use crate::cli::{Failure, interrupted};
use line::LineFormat;

const EXAMPLES: &str = "\
Examples:
  amphour produce --topic orders < orders.jsonl
  echo 'IBM:buy 100' | amphour produce --topic orders --property parse.key=true --property key.separator=:

The status is 0 only if every line was stored.";

/// With a full buffer, it still fits one request.
const MAX_LINE_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, infer_long_args = true, arg_required_else_help = true)]
pub(in crate::cli) struct Args {
    /// The topic, which the broker creates if its settings allow
    #[arg(long, value_name = "NAME")]
    topic: String,
    /// How a line is read: parse.key, key.separator, parse.headers, headers.delimiter,
    /// headers.separator, headers.key.separator, null.marker or ignore.error; repeatable
    #[arg(long, visible_alias = "reader-property", value_name = "KEY=VALUE")]
    property: Vec<KeyValue>,
    /// A .properties file of those
    #[arg(long, value_name = "FILE")]
    reader_config: Option<PathBuf>,
    /// none, gzip, snappy, lz4 or zstd; gzip if none is named
    #[arg(long, value_name = "CODEC", num_args = 0..=1, default_missing_value = "gzip")]
    compression_codec: Option<String>,
    /// Wait for each line to be stored before sending the next
    #[arg(long)]
    sync: bool,
    /// all, 1 or 0 [default: all]
    #[arg(long, value_name = "ACKS", allow_negative_numbers = true)]
    request_required_acks: Option<String>,

    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tuning")]
struct Tuning {
    /// The largest batch [default: 1000000]
    #[arg(long, alias = "max-partition-memory-bytes", value_name = "BYTES")]
    batch_size: Option<u32>,
    /// How long a batch waits for more lines [default: 0]
    #[arg(long, value_name = "MS")]
    timeout: Option<u32>,
    /// How much may await storing [default: 8388608]
    #[arg(long, value_name = "BYTES")]
    max_memory_bytes: Option<u64>,
    /// How often a batch is sent again [default: for two minutes]
    #[arg(long, value_name = "N")]
    message_send_max_retries: Option<u32>,
    /// The pause before the first retry [default: 50]
    #[arg(long, value_name = "MS")]
    retry_backoff_ms: Option<u32>,
    /// How long to wait for each answer [default: 60000]
    #[arg(long, value_name = "MS")]
    request_timeout_ms: Option<u32>,
    /// How soon new partitions are noticed [default: 5000]
    #[arg(long, value_name = "MS")]
    metadata_expiry_ms: Option<u32>,
    /// How long to wait for the topic to exist [default: 10000]
    #[arg(long, value_name = "MS")]
    max_block_ms: Option<u32>,
}

impl Args {
    /// As in Kafka's tool, each of these flags is another name for a setting.
    fn settings(&self) -> Result<Settings, Failure> {
        let (mut settings, tuning) = (self.cluster.settings()?, &self.tuning);
        settings.flag("compression.type", self.compression_codec.as_ref());
        settings.flag("acks", self.request_required_acks.as_ref());
        settings.flag("batch.size", tuning.batch_size);
        settings.flag("linger.ms", tuning.timeout);
        settings.flag("buffer.memory", tuning.max_memory_bytes);
        settings.flag("retries", tuning.message_send_max_retries);
        settings.flag("retry.backoff.ms", tuning.retry_backoff_ms);
        settings.flag("request.timeout.ms", tuning.request_timeout_ms);
        settings.flag("metadata.max.age.ms", tuning.metadata_expiry_ms);
        settings.flag("max.block.ms", tuning.max_block_ms);
        Ok(settings)
    }
}

fn producer_config(settings: &mut Settings) -> Result<ProducerConfig, Failure> {
    let mut config = ProducerConfig::default();
    let acks = [("all", Acks::All), ("-1", Acks::All), ("1", Acks::Leader), ("0", Acks::None)];
    config.acks = settings.take_choice("acks", &acks)?.unwrap_or_default();
    let codecs = Vec::from_iter(Compression::ALL.iter().map(|&codec| (codec.name(), codec)));
    config.compression = settings.take_choice("compression.type", &codecs)?.unwrap_or_default();
    config.idempotent = settings.take_bool("enable.idempotence", true)?;
    settings.set("batch.size", &mut config.batch_bytes)?;
    settings.set("buffer.memory", &mut config.buffer_bytes)?;
    settings.set_millis("linger.ms", &mut config.linger)?;
    Ok(config)
}

pub(in crate::cli) async fn run(args: Args) -> Result<(), Failure> {
    let format = LineFormat::new(Settings::new(args.reader_config.as_deref(), &args.property)?)?;
    let mut settings = args.settings()?;
    let config = producer_config(&mut settings)?;
    let max_line_bytes =
        settings.take("max.request.size")?.unwrap_or(usize::MAX).min(MAX_LINE_BYTES);
    let mut max_block = Duration::from_secs(10);
    settings.set_millis("max.block.ms", &mut max_block)?;
    let mut client_config = Config::default();
    client_config.retry_timeout = Duration::from_secs(120);
    settings.set_millis("delivery.timeout.ms", &mut client_config.retry_timeout)?;

    let client = args.cluster.connect(settings, client_config).await?;
    let starting = tokio::time::timeout(max_block, Producer::start(&client, &args.topic, config));
    let producer = starting.await.map_err(|_| {
        let topic = &args.topic;
        anyhow!("topic {topic:?} was not ready within {max_block:?}; if it does not exist, `amphour topics --create` makes it")
    })??;

    let is_typed = io::stdin().is_terminal();
    let feed = Feed { producer: &producer, format, max_line_bytes, sync: args.sync, lines: 0 };
    let interrupted = interrupted()?;
    let feeding = async {
        // The lines before a bad one are stored all the same.
        let read = feed.run(is_typed && io::stderr().is_terminal()).await;
        producer.flush().await?;
        read
    };
    let outcome = tokio::select! {
        outcome = feeding => outcome,
        () = interrupted => match wind_up(producer.flush()).await? {
            Some(Ok(())) if is_typed => Ok(()),
            Some(Ok(())) => Err(anyhow!("interrupted before the end of the input")),
            Some(Err(error)) => Err(error.into()),
            None => Err(anyhow!("interrupted before the broker had answered")),
        },
    };
    outcome.map_err(|error| {
        let progress = producer.progress();
        let stored = match (progress.stored_in_a_row, progress.stored - progress.stored_in_a_row) {
            (0, 0) => "No line is known to be stored.".to_owned(),
            (0, later) => format!("Known to be stored: {}, but not line 1.", count(later, "line")),
            (first, 0) => format!("Known to be stored: up to line {first}."),
            (first, later) => format!("Known to be stored: up to line {first}, and {later} more."),
        };
        anyhow!("{}\n{stored}", platform::escaped(&format!("{error:#}"))).into()
    })
}

/// Turns standard input into records.
struct Feed<'a> {
    producer: &'a Producer,
    format: LineFormat,
    max_line_bytes: usize,
    sync: bool,
    lines: u64,
}

impl Feed<'_> {
    async fn run(mut self, prompts: bool) -> anyhow::Result<()> {
        let mut chunks = read_input();
        let mut unfinished = Vec::new();
        loop {
            if prompts && unfinished.is_empty() {
                let _ = write!(io::stderr(), ">");
            }
            let chunk = tokio::select! {
                chunk = chunks.recv() => chunk,
                error = self.producer.failed() => return Err(error.into()),
            };
            let Some(chunk) = chunk else { break };
            let chunk = chunk.context("cannot read standard input")?;
            let (now, mut start) = (time::now(), 0);
            for end in memchr::memchr_iter(b'\n', &chunk) {
                let mut line = &chunk[start..end];
                if !unfinished.is_empty() {
                    unfinished.extend_from_slice(line);
                    line = &unfinished;
                }
                self.send(now, line.strip_suffix(b"\r").unwrap_or(line)).await?;
                unfinished.clear();
                start = end + 1;
            }
            unfinished.extend_from_slice(&chunk[start..]);
            self.check_length(&unfinished)?;
        }
        if prompts {
            let _ = writeln!(io::stderr());
        }
        if unfinished.is_empty() { Ok(()) } else { self.send(time::now(), &unfinished).await }
    }

    async fn send(&mut self, timestamp: i64, line: &[u8]) -> anyhow::Result<()> {
        self.check_length(line)?;
        self.lines += 1;
        let record = self.format.parse(line).map_err(|why| anyhow!("line {} {why}", self.lines))?;
        self.producer.send(timestamp, record.key, record.value, &record.headers).await?;
        if self.sync {
            self.producer.flush().await?;
        }
        Ok(())
    }

    fn check_length(&self, line: &[u8]) -> anyhow::Result<()> {
        if line.len() > self.max_line_bytes {
            bail!("line {} is over the limit of {} bytes", self.lines + 1, self.max_line_bytes);
        }
        Ok(())
    }
}

/// Reads on a thread that nothing waits for, since a read of a terminal cannot be cancelled.
fn read_input() -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (chunks, receiver) = mpsc::channel(4);
    std::thread::spawn(move || {
        let (mut input, mut buffer) = (io::stdin().lock(), vec![0; 256 << 10]);
        loop {
            let chunk = match input.read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read.map(|length| buffer[..length].to_vec()),
            };
            if chunks.blocking_send(chunk).is_err() {
                return;
            }
        }
    });
    receiver
}
