//! The time to start after a clean stop, with 2 MB stored and with 2 GB.

use std::time::Duration;

use anyhow::{Result, ensure};
use kafka_client::Client;
use kafka_proto::record::{BatchBuilder, NO_TIMESTAMP};

use super::Round;
use crate::figure::Figure;
use crate::server::{NO_ARGS, Server};

const TOPIC: &str = "orders";
/// Small enough that there are closed segments as well as a large active one.
const SEGMENT_BYTES: &str = "268435456";
/// Of 1,000 bytes each.
const RECORDS_PER_BATCH: i64 = 1000;
const STARTS: usize = 15;

pub(super) fn run(round: &Round<'_>) -> Result<Vec<Figure>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (small_dir, large_dir) = (round.dir.join("small"), round.dir.join("large"));
    let large_batches = if round.is_quick { 500 } else { 2000 };
    let stores = [(&small_dir, 2), (&large_dir, large_batches)]
        .map(|(dir, batches)| (Round { dir, ..*round }, batches));
    for (round, batches) in &stores {
        std::fs::create_dir(round.dir)?;
        let server = Server::start(round, NO_ARGS)?;
        runtime.block_on(fill(&server.kafka, *batches))?;
        server.stop()?;
    }

    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..STARTS {
        for ((round, batches), times) in stores.iter().zip(&mut times) {
            let server = Server::start(round, NO_ARGS)?;
            times.push(server.start_time);
            runtime.block_on(read_last(&server.kafka, batches * RECORDS_PER_BATCH))?;
            server.stop()?;
        }
    }
    let [small, large] = times.map(|mut times| {
        times.sort_unstable();
        times[STARTS / 2].as_secs_f64() * 1000.0
    });
    Ok(vec![Figure::cost("restart-large-vs-small", large, "ms").against(small)])
}

async fn fill(address: &str, batches: i64) -> Result<()> {
    let client = Client::connect(address).await?;
    client.create_topic(TOPIC, 1, &[("segment.bytes", SEGMENT_BYTES)]).await?;
    let mut builder = BatchBuilder::new();
    (0..RECORDS_PER_BATCH).for_each(|_| builder.push(NO_TIMESTAMP, None, Some(&[b'x'; 1000]), &[]));
    let batch = builder.finish()?;
    for _ in 0..batches {
        client.produce(TOPIC, 0, batch.clone()).await?;
    }
    Ok(())
}

/// Shows that the broker which was ready so soon can serve.
async fn read_last(address: &str, end: i64) -> Result<()> {
    let fetched = Client::connect(address).await?.fetch(TOPIC, 0, end - 1, Duration::ZERO).await?;
    ensure!((fetched.next_offset, fetched.high_watermark) == (end, end), "records are missing");
    Ok(())
}
