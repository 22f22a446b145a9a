//! How soon a test has its broker, and its first record.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use amphour::testing::TestBroker;
use anyhow::{Context, Result, ensure};

use crate::figure::Figure;
use crate::load::{Template, Topic};
use crate::servers::{Amphour, Broker, Process, Usage};
use crate::setup::Setup;

const STARTS_A_ROUND: usize = 5;
const MANY: usize = 200;

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let dir = setup.scratch()?;
    let (dir, client) = (dir.path(), dir.path().join("firstrecord"));
    let mut go = Command::new("go");
    go.current_dir(Path::new(crate::REPOSITORY).join("tests/clients/go"));
    go.args(["build", "-buildvcs=false", "-o"]).arg(&client).arg("./firstrecord");
    Process::spawn(&mut go, &setup.cores, dir.join("go.log"))?.finish()?;
    setup.sync()?;

    setup.repeat(|| {
        let mut figures = Vec::new();
        for _ in 0..STARTS_A_ROUND {
            figures.push(in_process()?);
            figures.extend(binary(setup, dir, &client)?);
        }
        figures.extend(many()?);
        Ok(figures)
    })
}

fn in_process() -> Result<Figure> {
    let started = Instant::now();
    let broker = TestBroker::start()?;
    let topic = Topic::create(&in_this_process(broker.address()), 1)?;
    let figure = Figure::millis("fixture-in-process", started.elapsed());
    store_a_record(&topic).map(|()| figure)
}

fn binary(setup: &Setup, dir: &Path, client: &Path) -> Result<[Figure; 2]> {
    let command = Command::new(&setup.amphour);
    let mut ours = Amphour::launch(command, setup.broker_core(), dir, &["--ephemeral"])?;
    let ready = Figure::millis("fixture-binary", ours.wait_until_ready()?);
    let topic = Topic::create(&ours.broker, 1)?;
    store_a_record(&topic)?;

    let mut command = Command::new(client);
    command.args([&ours.broker.address.to_string(), &topic.name, "new-group"]);
    let said = Process::spawn(&mut command, setup.load_core(), dir.join("client.log"))?.finish()?;
    let micros = said.trim().strip_prefix("0 ").with_context(|| format!("franz-go said {said}"))?;
    ours.stop()?;
    Ok([ready, Figure::millis("fixture-first-record", Duration::from_micros(micros.parse()?))])
}

fn many() -> Result<[Figure; 2]> {
    let open_files = || anyhow::Ok(std::fs::read_dir("/proc/self/fd")?.count());
    let (files_before, started) = (open_files()?, Instant::now());
    let brokers = (0..MANY).map(|_| TestBroker::start()).collect::<Result<Vec<_>, _>>()?;
    let start = Figure::millis("fixture-200-start", started.elapsed());
    for broker in &brokers {
        store_a_record(&Topic::create(&in_this_process(broker.address()), 1)?)?;
    }
    let stopping = Instant::now();
    drop(brokers);
    let stop = Figure::millis("fixture-200-stop", stopping.elapsed());
    ensure!(open_files()? <= files_before, "the brokers left files open");
    Ok([start, stop])
}

fn in_this_process(address: SocketAddr) -> Broker {
    let usage = Usage { pid: std::process::id() };
    Broker { address, usage, data_dir: Default::default(), topic_settings: &[] }
}

fn store_a_record(topic: &Topic) -> Result<()> {
    topic.verify(&topic.store(&Template::of(1, 100)?)?)
}
