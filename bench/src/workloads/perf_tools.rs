//! Kafka's own producer and consumer perf tools, as a check on our load generator.

use anyhow::{Context, Result, ensure};

use crate::baseline;
use crate::contest::{Contest, Durability};
use crate::figure::{Figure, per_second};
use crate::load::Topic;
use crate::servers::{Java, Process};
use crate::setup::Setup;

const TOOLS: &str = "org.apache.kafka.tools";
const PARTITIONS: i32 = 6;
const RECORD_BYTES: u64 = 100;

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let Some(java) = &setup.java else {
        eprintln!("  skipped: the tools are Kafka's, which is left out");
        return Ok(Vec::new());
    };
    // The workloads before this one warm Kafka, and a turn is too long to spend more on that.
    let contest = Contest::new(setup, Durability::Os)?;
    setup.repeat(|| {
        contest.round(&contest.brokers(), |broker| {
            Topic::scoped(broker, PARTITIONS, |topic| turn(setup, java, topic))
        })
    })
}

fn turn(setup: &Setup, java: &Java, topic: &Topic) -> Result<Vec<Figure>> {
    let (dir, records) = (setup.scratch()?, setup.size(500_000, 2_000_000));
    let tool = |name: &str, args: &str| {
        // On one core, the second compiler would take more from so short a run than it gives.
        let (options, class) = (["-Xmx512M", "-XX:TieredStopAtLevel=1"], format!("{TOOLS}.{name}"));
        let mut command = java.command(dir.path(), &options, &class);
        command.args(["--bootstrap-server", &topic.broker.address.to_string()]);
        command.args(["--topic", &topic.name, "--num-records", &records.to_string()]);
        command.args(args.split(' '));
        Process::spawn(&mut command, setup.load_core(), dir.path().join("tool.log"))?.finish()
    };
    baseline::touch_memory(setup, 2 * records * RECORD_BYTES)?;
    let args = format!("--record-size {RECORD_BYTES} --throughput -1");
    let (output, cpu) = topic.broker.usage.during(|| tool("ProducerPerformance", &args))?;
    let produced =
        producer_rate(&output, records).with_context(|| format!("it said:\n{output}"))?;
    let stored = topic.read(|_| Ok(()))?.records;
    ensure!(stored == records, "{stored} records are stored, of {records}");

    let output = tool("ConsumerPerformance", "--timeout 60000")?;
    let consumed =
        consumer_rate(&output, records).with_context(|| format!("it said:\n{output}"))?;
    let per_cpu = per_second(records, cpu);
    Ok(vec![
        Figure::rate("perf-tools-producer", per_cpu, "records per broker CPU-second"),
        Figure::rate("perf-tools-producer-wall", produced, "records a second"),
        Figure::rate("perf-tools-consumer-wall", consumed, "records a second"),
    ])
}

/// From the line that sums up all the records, not those that report progress.
fn producer_rate(output: &str, records: u64) -> Result<f64> {
    let start = format!("{records} records sent, ");
    let rate = output.lines().rev().find_map(|line| line.strip_prefix(&start)?.split(' ').next());
    Ok(rate.context("the producer did not send everything")?.parse()?)
}

/// Leaves out the time to join the group.
fn consumer_rate(output: &str, records: u64) -> Result<f64> {
    let mut table = output.lines().filter(|line| line.split(", ").count() > 8).rev();
    let (values, headings) = table.next().zip(table.next()).context("there is no table")?;
    let value = |name: &str| {
        let cell = headings.split(", ").zip(values.split(", ")).find(|cell| cell.0 == name);
        cell.map(|cell| cell.1).with_context(|| format!("there is no {name}"))
    };
    let read: u64 = value("data.consumed.in.nMsg")?.parse()?;
    ensure!(read == records, "the consumer read {read} records, of {records}");
    Ok(value("fetch.nMsg.sec")?.parse()?)
}
