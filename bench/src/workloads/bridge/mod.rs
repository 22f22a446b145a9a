//! The bridge replays an AMPS transaction log of 200-byte JSON messages, exactly once.

mod connect;
pub(super) mod latency;
pub(super) mod remote;

use std::path::Path;
use std::time::Duration;

use amps_sim::{Config, Simulator};
use anyhow::{Context, Result, ensure};

use crate::baseline;
use crate::figure::{Figure, per_second};
use crate::load::{MESSAGE_BYTES, Topic, message, verify_messages};
use crate::retry::PATIENCE;
use crate::servers::Amphour;
use crate::setup::Setup;

const TOPIC: &str = "orders";
const UNIT: &str = "messages per server CPU-second";
const LOOK_EVERY: Duration = Duration::from_millis(20);

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let connect = connect::measure(setup, connect::Counted::BothJvms)?;
    let (mut default, mut tuned) = (connect.default.into_iter(), connect.tuned.into_iter());
    let journal = Journal::publish(setup)?;
    setup.repeat(|| {
        let mut figures = journal.replay(setup, "bridge", "os")?;
        figures[0].peer = default.next();
        figures.push(Figure::rate("bridge-vs-tuned", figures[0].ours, UNIT).against(tuned.next()));
        Ok([figures, journal.replay(setup, "bridge-durable", "disk")?].concat())
    })
}

/// A connector that reads all of the simulator's topic.
fn source(amps: &Simulator) -> serde_json::Value {
    serde_json::json!({
        "name": "bench",
        "connector.class": "com.crankuptheamps.kafka.AMPSKafkaSource",
        "clientName": "bench",
        "uri": amps.uri(),
        "ampsTopic": TOPIC,
        "subscriptionId": "bench",
        "bookmark": "EPOCH",
        "bookmarkStoreType": "logged",
        "bookmarkLog": "bench.log",
    })
}

/// Starts a broker whose connector reads all of the simulator's topic, and waits for that topic.
fn start(
    setup: &Setup,
    dir: &Path,
    amps: &Simulator,
    durability: &str,
) -> Result<(Amphour, Topic)> {
    let connector = dir.join("source.json");
    std::fs::write(&connector, source(amps).to_string())?;
    let args = [&connector.to_string_lossy(), "--durability", durability];
    let mut ours = Amphour::start(setup, dir, &args)?;
    let topic = ours.process.wait_for("the topic", || Topic::find(&ours.broker, TOPIC))?;
    Ok((ours, topic))
}

struct Journal {
    amps: Simulator,
    messages: u64,
}

impl Journal {
    fn publish(setup: &Setup) -> Result<Self> {
        let (amps, messages) = (Simulator::start(Config::default())?, setup.size(1, 3) * 1_000_000);
        for index in 0..messages {
            amps.publish(TOPIC, message(index))?;
        }
        Ok(Self { amps, messages })
    }

    fn replay(&self, setup: &Setup, name: &str, durability: &str) -> Result<Vec<Figure>> {
        let dir = setup.scratch()?;
        setup.sync()?;
        baseline::touch_memory(setup, self.messages * MESSAGE_BYTES as u64)?;
        let (ours, topic) = start(setup, dir.path(), &self.amps, durability)?;
        while topic.len()? < self.messages {
            let is_late = ours.process.launched.elapsed() > PATIENCE;
            ensure!(!is_late, "the replay has stalled; {}", ours.process.last_words());
            std::thread::sleep(LOOK_EVERY);
        }
        let (usage, wall) = (ours.broker.usage, ours.process.launched.elapsed());
        let (cpu, resident_mib) = (usage.cpu()?, usage.peak_resident_mib()?);
        let stored = verify_messages(&topic).with_context(|| ours.process.last_words())?;
        ensure!(stored == self.messages, "{stored} records for {} messages", self.messages);
        drop((ours, dir));
        let bare_cpu = baseline::socket_to_file(setup, self.messages * MESSAGE_BYTES as u64)?;

        let per = |time| per_second(self.messages, time);
        Ok(vec![
            Figure::rate(name, per(cpu), UNIT),
            Figure::rate(format!("{name}-vs-bare"), per(cpu), UNIT).against(per(bare_cpu)),
            Figure::rate(format!("{name}-wall"), per(wall), "messages a second"),
            Figure::cost(format!("{name}-resident"), resident_mib, "MiB at the peak"),
        ])
    }
}
