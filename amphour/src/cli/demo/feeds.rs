//! The demo's AMPS side: made-up orders, their fills in FIX, and the last price of each stock.

use std::path::Path;
use std::time::Duration;

use amps_sim::{Order, Orders, Simulator, TopicConfig};
use bridge::config::{Checked, SOURCE_CLASS, Settings};
use tokio::time::Instant;

pub(super) const ORDERS: &str = "orders";
pub(super) const EXECUTIONS: &str = "executions";
pub(super) const PRICES: &str = "prices";

/// The simulator's journal is in memory, and a demo may be left running.
const JOURNAL_MESSAGES: usize = 100_000;

pub(super) fn simulator() -> anyhow::Result<Simulator> {
    let config = amps_sim::Config::default()
        .topic(TopicConfig::new(EXECUTIONS).message_type("fix"))
        .topic(TopicConfig::sow(PRICES, &["/symbol"]).without_journal());
    Ok(Simulator::start(config)?)
}

/// One connector for each AMPS topic, under its name.
pub(super) fn connectors(data_dir: &Path, amps: &Simulator) -> anyhow::Result<Vec<Checked>> {
    let connector = |name: &str, message_type: &str, own: &[(&str, &str)]| {
        let uri = format!("tcp://{}/amps/{message_type}", amps.address());
        let common = [
            ("name", name),
            ("connector.class", SOURCE_CLASS),
            ("clientName", name),
            ("uri", &uri),
            ("ampsTopic", name),
            // Nor may it fill the disk.
            ("topic.creation.default.segment.bytes", "16777216"),
            ("topic.creation.default.retention.bytes", "67108864"),
        ];
        let mut settings = Settings::from_pairs(common.iter().chain(own).copied());
        if !own.iter().any(|&(key, _)| key == "command") {
            settings.set("subscriptionId", name);
            settings.set("bookmark", "EPOCH");
            settings.set("bookmarkStoreType", "logged");
            settings.set("bookmarkLog", format!("{name}.log"));
        }
        settings.check(&amphour::connector_environment(data_dir))
    };
    // Tag 1 is the account. There are too few stocks to reach every partition.
    let fills = [("keyField", "1"), ("topic.creation.default.partitions", "3")];
    let mirror = [
        ("command", "sow_and_subscribe"),
        ("keyField", "/symbol"),
        ("topic.creation.default.cleanup.policy", "compact"),
    ];
    Ok(vec![
        connector(ORDERS, "json", &[("keyField", "/symbol")])?,
        connector(EXECUTIONS, "fix", &fills)?,
        connector(PRICES, "json", &mirror)?,
    ])
}

/// Publishes for ever: some fifty orders a second, in waves.
pub(super) async fn publish(amps: &Simulator) -> anyhow::Result<()> {
    let (started, mut fills) = (Instant::now(), 0);
    for (order, published) in Orders::new(fastrand::u64(..)).zip(1..) {
        let seconds = started.elapsed().as_secs_f64();
        let per_second = 50.0 + 18.0 * (seconds / 7.0).sin() + 9.0 * (seconds / 1.9).sin();
        tokio::time::sleep(Duration::from_secs_f64(1.0 / per_second)).await;

        amps.publish(ORDERS, order.to_string())?;
        if order.qty <= 500 {
            fills += 1;
            amps.publish(EXECUTIONS, execution_report(&order, fills, amps.now().unix_millis())?)?;
        }
        if order.qty <= 200 {
            let (symbol, last) = (order.symbol, dollars(&order));
            amps.publish(PRICES, format!(r#"{{"symbol":"{symbol}","last":{last}}}"#))?;
        }
        if published % JOURNAL_MESSAGES == 0 {
            amps.trim_journal(JOURNAL_MESSAGES);
        }
    }
    Ok(())
}

fn dollars(order: &Order) -> String {
    format!("{}.{:02}", order.price_cents / 100, order.price_cents % 100)
}

/// The FIX 4.4 message that says that the whole order has been filled.
fn execution_report(order: &Order, sequence: u64, now_ms: i64) -> anyhow::Result<String> {
    let Order { id, symbol, qty, venue, account, .. } = order;
    let time = jiff::Timestamp::from_millisecond(now_ms)?.strftime("%Y%m%d-%H:%M:%S%.3f");
    let (side, price) = (if order.side == "buy" { 1 } else { 2 }, dollars(order));
    let body = format!(
        "35=8|49={venue}|56=DEMO|34={sequence}|52={time}|1=ACC-{account}|37=O-{id}|17=E-{sequence}|\
         150=F|39=2|55={symbol}|54={side}|38={qty}|32={qty}|31={price}|151=0|14={qty}|6={price}|"
    );
    let message = format!("8=FIX.4.4|9={}|{body}", body.len()).replace('|', "\x01");
    let checksum = message.bytes().fold(0, u8::wrapping_add);
    Ok(format!("{message}10={checksum:03}\x01"))
}
