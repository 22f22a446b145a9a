//! The bridge replays an AMPS transaction log of 200-byte JSON messages, exactly once.

use std::io::Write;
use std::time::{Duration, Instant};

use amps_sim::{Config, Simulator};
use anyhow::{Context, Result, bail, ensure};
use kafka_client::Client;
use kafka_proto::ErrorCode;

use super::Round;
use crate::baseline;
use crate::figure::Figure;
use crate::server::Server;
use crate::usage::Usage;

const TOPIC: &str = "orders";
const MESSAGE_BYTES: usize = 200;
const SAMPLE_EVERY: Duration = Duration::from_millis(10);
const STALL_LIMIT: Duration = Duration::from_secs(60);

pub(super) fn run(round: &Round<'_>, name: &str, durability: &str) -> Result<Vec<Figure>> {
    let count = if round.is_quick { 1_000_000 } else { 4_000_000 };
    let amps = Simulator::start(Config::default())?;
    for index in 0..count {
        amps.publish(TOPIC, message(index))?;
    }
    let connector = round.dir.join("source.json");
    let config = serde_json::json!({
        "name": "bench",
        "connector.class": "com.crankuptheamps.kafka.AMPSKafkaSource",
        "clientName": "bench",
        "uri": amps.uri(),
        "ampsTopic": TOPIC,
        "subscriptionId": "bench",
        "bookmark": "EPOCH",
        "bookmarkStoreType": "logged",
        "bookmarkLog": "bench.log",
    });
    std::fs::write(&connector, config.to_string())?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let started = Instant::now();
    let server = Server::start(
        round,
        &[connector.as_os_str(), "--durability".as_ref(), durability.as_ref()],
    )?;
    let measure = async {
        let (client, usage) = (Client::connect(&server.kafka).await?, server.usage());
        let anonymous_mib = watch(&client, usage, count).await?;
        let measured = (usage.cpu()?, started.elapsed(), anonymous_mib, usage.peak_resident_mib()?);
        verify(&client, count).await.map(|()| measured)
    };
    let (cpu, elapsed, anonymous_mib, resident_mib) = runtime
        .block_on(measure)
        .with_context(|| format!("the broker's log:\n{}", server.log()))?;
    drop(server);
    let copy_cpu =
        baseline::socket_to_file(&round.dir.join("copy"), count as usize * MESSAGE_BYTES)?;

    let per = |time: Duration| count as f64 / time.as_secs_f64();
    let unit = "messages per broker CPU-second";
    Ok(vec![
        Figure::rate(name, per(cpu), unit),
        Figure::rate(format!("{name}-vs-copy"), per(cpu), unit).against(per(copy_cpu)),
        Figure::rate(format!("{name}-wall"), per(elapsed), "messages a second"),
        Figure::cost(format!("{name}-anonymous"), anonymous_mib, "MiB at the peak"),
        Figure::cost(format!("{name}-resident"), resident_mib, "MiB at the peak"),
    ])
}

fn message(index: i64) -> [u8; MESSAGE_BYTES] {
    let mut body = [b'x'; MESSAGE_BYTES];
    let (quantity, price) = (index % 1000, index % 9973);
    write!(
        &mut body[..],
        r#"{{"id":{index},"symbol":"IBM","qty":{quantity},"px":{price},"note":""#
    )
    .expect("the fields are shorter than the message");
    body[MESSAGE_BYTES - 2..].copy_from_slice(br#""}"#);
    body
}

/// Waits until every message is committed, and gives the most anonymous memory seen meanwhile.
async fn watch(client: &Client, usage: Usage, count: i64) -> Result<f64> {
    let (mut committed, mut last_progress, mut peak_mib) = (0, Instant::now(), 0.0_f64);
    while committed < count {
        tokio::time::sleep(SAMPLE_EVERY).await;
        peak_mib = peak_mib.max(usage.anonymous_mib()?);
        match client.end_offset(TOPIC, 0).await {
            Ok(end) if end > committed => (committed, last_progress) = (end, Instant::now()),
            Err(error) if error.code() != Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                Err(error)?
            }
            _ => {
                ensure!(last_progress.elapsed() < STALL_LIMIT, "stalled at {committed} of {count}")
            }
        }
    }
    Ok(peak_mib)
}

/// Reads everything back through the Kafka port.
async fn verify(client: &Client, count: i64) -> Result<()> {
    let (mut next, mut first_wrong) = (0, None);
    while next < count {
        let fetched = client.fetch(TOPIC, 0, next, Duration::ZERO).await?;
        ensure!(
            fetched.high_watermark == count,
            "{} records for {count} messages",
            fetched.high_watermark
        );
        ensure!(fetched.next_offset > next, "nothing is stored at offset {next}");
        fetched.for_each_record(|record| {
            if record.offset != next || record.value != Some(&message(next)) {
                first_wrong.get_or_insert(next);
            }
            next += 1;
        })?;
        if let Some(offset) = first_wrong {
            bail!("the record at offset {offset} is not the message that was sent");
        }
    }
    Ok(())
}
