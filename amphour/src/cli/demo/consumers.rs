//! The demo's consumer groups, which give the console some lag to show.

use std::net::SocketAddr;
use std::time::Duration;

use kafka_client::{Client, Config, Isolation, Member, MemberConfig, Reader, Rebalance};
use tokio::time::Instant;

use super::feeds::{EXECUTIONS, ORDERS};

/// One group keeps up. The other falls behind for most of each minute, and then catches up.
pub(super) async fn run(kafka: SocketAddr) -> anyhow::Result<()> {
    let started = Instant::now();
    let slow =
        move || Duration::from_millis(if started.elapsed().as_secs() % 60 < 45 { 40 } else { 5 });
    tokio::try_join!(
        consume(kafka, "trade-capture", EXECUTIONS, || Duration::ZERO),
        consume(kafka, "risk-engine", ORDERS, slow),
    )?;
    Ok(())
}

async fn consume(
    kafka: SocketAddr,
    group: &str,
    topic: &str,
    time_per_record: impl Fn() -> Duration,
) -> anyhow::Result<()> {
    let mut config = Config::default();
    config.client_id = Some(format!("{group}-1").into());
    let client = Client::connect_with(kafka, config).await?;
    let mut member = Member::new(&client, group, MemberConfig::default());
    member.subscribe([topic.into()].into());
    let (mut reader, marks) = (Reader::new(&client, Isolation::default()), member.marks());
    loop {
        tokio::select! {
            rebalance = member.next() => match rebalance? {
                Rebalance::Assigned(partitions) => {
                    for (partition, committed) in partitions {
                        reader.seek(partition, committed.unwrap_or(0));
                    }
                }
                Rebalance::Revoked(_handover) => reader.clear(),
            },
            (partition, fetched) = reader.next() => {
                let mut offsets = Vec::new();
                fetched?.for_each_record(|record| offsets.push(record.offset))?;
                for offset in offsets {
                    tokio::time::sleep(time_per_record()).await;
                    marks.set(&partition, offset + 1);
                }
            }
        }
    }
}
