//! The console's reply times, with a topic of 5,000 partitions and one of 10 million records.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::figure::Figure;
use crate::load::{Fleet, Shape, Template, Topic, http};
use crate::servers::Amphour;
use crate::setup::Setup;

const PAGE: u64 = 50;

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let dir = setup.scratch()?;
    let ours = Amphour::start(setup, dir.path(), &["--durability=os"])?;
    let wide = Topic::create(&ours.broker, setup.size(1000, 5000))?;
    wide.verify(&wide.store(&Template::of(1, 100)?)?)?;

    let long = Topic::create(&ours.broker, 1)?;
    let shape = Shape { batch: Template::of(100, 100)?, batches: 1 };
    let half_bytes = setup.size(10_000, 50_000) * shape.batch.bytes();
    let mut fleet = Fleet::connect(&long, 1)?;
    fleet.flood(&shape, Duration::MAX, half_bytes)?;
    // No record of the first half has this time or a later one.
    std::thread::sleep(Duration::from_millis(2));
    let (middle, middle_ms) =
        (fleet.written.records, SystemTime::UNIX_EPOCH.elapsed()?.as_millis());
    fleet.flood(&shape, Duration::MAX, half_bytes)?;
    long.verify(&fleet.written)?;
    setup.sync()?;

    let get = |name: &str, path: &str| {
        let started = Instant::now();
        let body = http(ours.http, "GET", &format!("/ui/api/{path}"), "")?;
        let figure = Figure::millis(format!("console-{name}"), started.elapsed());
        anyhow::Ok((figure, serde_json::from_str::<Value>(&body)?))
    };
    let list = |name: &str, path: &str, rows: &str, expected: usize| {
        let (figure, page) = get(name, path)?;
        let found = page.pointer(rows).and_then(Value::as_array).map(Vec::len);
        ensure!(found == Some(expected), "{path} gave {found:?} rows");
        Ok(figure)
    };
    let partitions = format!("topics/{}?skip=900&limit=100", wide.name);
    let browse = |name: &str, query: &str, first: u64| {
        let path = format!("topics/{}/partitions/0/records?limit={PAGE}{query}", long.name);
        let (figure, page) = get(name, &path)?;
        let records = page["records"].as_array().into_iter().flatten();
        let mut offsets: Vec<_> = records.filter_map(|record| record["offset"].as_u64()).collect();
        offsets.sort_unstable();
        ensure!(offsets.iter().copied().eq(first..first + PAGE), "{path} gave {offsets:?}");
        Ok(figure)
    };
    setup.repeat(|| {
        Ok(vec![
            list("overview", "overview", "/topics/rows", 2)?,
            list("topics", "topics?skip=0&limit=50", "/rows", 2)?,
            list("partitions", &partitions, "/partitions/rows", 100)?,
            browse("newest", "", 2 * middle - PAGE)?,
            browse("seek-offset", &format!("&from={}", middle + 7), middle + 7)?,
            browse("seek-time", &format!("&time={middle_ms}"), middle)?,
        ])
    })
}
