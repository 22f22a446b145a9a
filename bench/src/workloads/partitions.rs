//! A broker with 10,000 partitions, all with records, that may have only 1,024 files open.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kafka_client::Client;
use kafka_proto::record::BatchBuilder;
use tokio::task::JoinSet;

use super::Round;
use crate::figure::Figure;
use crate::server::Server;

const FILE_LIMIT: u32 = 1024;
const PARTITIONS_PER_TOPIC: i32 = 100;

pub(super) fn run(round: &Round<'_>) -> Result<Vec<Figure>> {
    let topics = if round.is_quick { 20 } else { 100 };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let work = |server: &Server, pass| {
        let done = runtime.block_on(use_every_partition(&server.kafka, topics, pass));
        done.with_context(|| format!("the broker's log:\n{}", server.log()))
    };

    let server = Server::start_with_file_limit(round, FILE_LIMIT)?;
    runtime.block_on(async {
        let client = Client::connect(&server.kafka).await?;
        for topic in 0..topics {
            client.create_topic(&format!("t{topic}"), PARTITIONS_PER_TOPIC, &[]).await?;
        }
        anyhow::Ok(())
    })?;
    work(&server, 0)?;
    let stop = server.stop()?;

    let server = Server::start_with_file_limit(round, FILE_LIMIT)?;
    let (open, pass) = (server.start_time, work(&server, 1)?);
    let memory = server.usage().anonymous_mib()?;
    drop(server);

    let server = Server::start_with_file_limit(round, FILE_LIMIT)?;
    work(&server, 2)?;
    let seconds = |name, time: Duration| Figure::cost(name, time.as_secs_f64(), "s");
    Ok(vec![
        seconds("partitions-open", open),
        seconds("partitions-open-after-kill", server.start_time),
        seconds("partitions-produce-and-fetch", pass),
        seconds("partitions-stop", stop),
        Figure::cost("partitions-anonymous", memory, "MiB"),
    ])
}

/// Appends a record to each partition, and reads back that one and those of earlier passes.
async fn use_every_partition(address: &str, topics: usize, pass: i64) -> Result<Duration> {
    let (client, started) = (Arc::new(Client::connect(address).await?), Instant::now());
    for topic in 0..topics {
        let partitions = 0..PARTITIONS_PER_TOPIC;
        let uses =
            partitions.map(|p| use_partition(Arc::clone(&client), format!("t{topic}"), p, pass));
        uses.collect::<JoinSet<_>>().join_all().await.into_iter().collect::<Result<()>>()?;
    }
    Ok(started.elapsed())
}

async fn use_partition(
    client: Arc<Client>,
    topic: String,
    partition: i32,
    pass: i64,
) -> Result<()> {
    let value = |offset| format!("{topic}-{partition} at {offset}").into_bytes();
    let mut builder = BatchBuilder::new();
    builder.push(kafka_proto::record::NO_TIMESTAMP, None, Some(&value(pass)), &[]);
    client.produce(&topic, partition, builder.finish()?).await?;

    let mut values = Vec::new();
    let fetched = client.fetch(&topic, partition, 0, Duration::ZERO).await?;
    fetched.for_each_record(|record| values.extend(record.value.map(<[u8]>::to_vec)))?;
    ensure!(values.into_iter().eq((0..=pass).map(value)), "{topic}-{partition} has other records");
    Ok(())
}
