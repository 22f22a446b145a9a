//! The engine, driven with literal frames and a clock that the test moves. No client code is
//! involved, so these hold the simulator to the protocol and not to our reading of it elsewhere.

mod connection;
mod properties;
mod queue;
mod replay;
mod sow;

use std::sync::Arc;
use std::time::Duration;

use amps_proto::{Field, Message, Timestamp};

use super::{ClientId, Instance, Link, Now, later};
use crate::{Config, Verdict};

struct Rig {
    amps: Instance,
    now: Now,
}

impl Rig {
    /// An instance with this configuration file, at 2025-01-02T03:04:05Z.
    fn new(config: &str) -> Self {
        let amps = Instance::new("test", Arc::new(Config::from_toml(config).unwrap()), false);
        Self {
            amps,
            now: Now {
                time: Timestamp::parse(b"20250102T030405").unwrap(),
                uptime: Duration::ZERO,
            },
        }
    }

    fn connect(&mut self) -> ClientId {
        self.amps.connect(Arc::default(), self.now).unwrap()
    }

    fn logon(&mut self, name: &str) -> ClientId {
        let client = self.connect();
        self.send(client, &format!(r#"{{"c":"logon","client_name":"{name}"}}"#));
        client
    }

    fn send(&mut self, client: ClientId, frame: &str) {
        let frame = frame.as_bytes();
        self.amps.handle(
            client,
            (frame, &Message::parse(frame).unwrap()),
            Verdict::Handle,
            self.now,
        );
    }

    /// Sends a frame, and returns all that the client has to read.
    fn ask(&mut self, client: ClientId, frame: &str) -> Vec<String> {
        self.send(client, frame);
        self.frames(client)
    }

    /// Publishes as the client `p`, whose publisher id is [`P`].
    fn publish(&mut self, topic: &str, body: &str) {
        self.amps.publish_as(("p", 0), topic, body.as_bytes(), self.now.time).unwrap();
    }

    fn wait(&mut self, millis: u64) {
        let by = Duration::from_millis(millis);
        self.now = Now { time: later(self.now.time, by), uptime: self.now.uptime + by };
        self.amps.tick(self.now);
    }

    fn is_connected(&mut self, client: ClientId) -> bool {
        self.amps.take_output(client, &mut vec![0], self.now) == Link::Open
    }

    /// The frames waiting for a client, with the long ids of publishers `p` and `q` as `P` and `Q`.
    fn frames(&mut self, client: ClientId) -> Vec<String> {
        let (mut out, mut frames) = (Vec::new(), Vec::new());
        self.amps.take_output(client, &mut out, self.now);
        let mut rest = &out[..];
        while let Some((length, tail)) = rest.split_first_chunk() {
            let frame;
            (frame, rest) = tail.split_at(u32::from_be_bytes(*length) as usize);
            frames.push(String::from_utf8_lossy(frame).replace(P, "P").replace(Q, "Q"));
        }
        frames
    }

    /// The bodies of the waiting messages and SOW records. An `oof` has its reason in front.
    fn bodies(&mut self, client: ClientId) -> Vec<String> {
        let describe = |message: Message<'_>| {
            let reason =
                message.text(Field::Reason).map(|reason| format!("{reason} ")).unwrap_or_default();
            reason + &String::from_utf8_lossy(message.body())
        };
        let mut bodies = Vec::new();
        for frame in self.frames(client) {
            let message = Message::parse(frame.as_bytes()).unwrap();
            match message.command().name() {
                "sow" => {
                    bodies.extend(message.into_records().map(|record| describe(record.unwrap())))
                }
                "publish" | "oof" => bodies.push(describe(message)),
                _ => {}
            }
        }
        bodies
    }

    /// Sends a command with these header fields, and returns the reason if it is refused.
    fn refusal(&mut self, client: ClientId, fields: &str) -> Option<String> {
        let ack =
            self.ask(client, &format!(r#"{{"cid":"try","a":"processed",{fields}}}"#)).remove(0);
        let ack = Message::parse(ack.as_bytes()).unwrap();
        (ack.text(Field::Status).unwrap() == "failure")
            .then(|| ack.text(Field::Reason).unwrap().into_owned())
    }
}

/// The FNV-1a hashes of `p` and `q`.
const P: &str = "12638205892253321583";
const Q: &str = "12638204792741693372";
const NOTHING: [&str; 0] = [];
