use std::error::Error;
use std::time::Duration;

use amphour::testing::{ApiKey, ErrorCode, Fault, TestBroker};
use kafka_client::Client;
use kafka_proto::record::BatchBuilder;

/// The code under test. It could use any Kafka client.
async fn send_order(bootstrap_servers: &str, order: &str) -> Result<i64, Box<dyn Error>> {
    let client = Client::connect(bootstrap_servers).await?;
    for _ in 0..5 {
        let mut batch = BatchBuilder::new();
        batch.push(1_700_000_000_000, None, Some(order.as_bytes()), &[]);
        match client.produce("orders", 0, batch.finish()?).await {
            Err(error) if error.is_retriable() => continue,
            outcome => return Ok(outcome?),
        }
    }
    Err("gave up".into())
}

#[tokio::test]
async fn an_order_survives_a_change_of_leader() -> Result<(), Box<dyn Error>> {
    let broker = TestBroker::builder().topic("orders", 1).start()?;
    broker.inject(Fault::error(ErrorCode::NOT_LEADER_OR_FOLLOWER).api(ApiKey::Produce).times(2))?;

    send_order(&broker.bootstrap_servers(), "buy 100").await?;

    assert_eq!(broker.records("orders")?[0].text(), "buy 100");
    assert_eq!(broker.requests().iter().filter(|sent| sent.api == ApiKey::Produce).count(), 3);
    Ok(())
}

#[test]
fn records_expire_after_a_week() -> Result<(), Box<dyn Error>> {
    let broker = TestBroker::start()?;
    broker.seed("orders", [("IBM", "buy 100"), ("IBM", "sell 40")])?;
    broker.advance_clock(Duration::from_secs(8 * 24 * 3600))?;
    assert!(broker.records("orders")?.is_empty());
    Ok(())
}
