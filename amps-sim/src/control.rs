//! Drives a simulator with lines of JSON, for tests that are not written in Rust.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Faults, Received, Simulator, Stored};

/// Variants without fields still have braces, since serde would otherwise ignore a stray field.
#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
enum Request {
    Status {},
    Commands {},
    Journal {},
    Sow {
        topic: String,
    },
    Publish {
        topic: String,
        body: String,
        publisher: Option<String>,
    },
    Delete {
        topic: String,
        filter: String,
    },
    Faults {
        set: Map<String, Value>,
    },
    Drop {
        after: Option<u64>,
        #[serde(default)]
        mid_frame: bool,
    },
    Stop {},
    Restart {},
    Advance {
        #[serde(deserialize_with = "crate::config::interval")]
        by: Duration,
    },
    TrimJournal {
        keep: usize,
    },
    RebuildJournal {},
}

type Outcome = Result<Value, Box<dyn std::error::Error>>;

/// Carries out one request, such as `{"do":"drop","after":100}`, and returns one line in answer:
/// `{"ok":...}` or `{"error":"..."}`. A request with `"replica":true` goes to `replica`.
pub fn control(line: &str, simulator: &Simulator, replica: Option<&Simulator>) -> String {
    let outcome = || -> Outcome {
        let mut request: Map<String, Value> = serde_json::from_str(line)?;
        let target = match request.remove("replica").map(bool::deserialize).transpose()? {
            Some(true) => {
                replica.ok_or("there is no replica; start the simulator with --replica")?
            }
            _ => simulator,
        };
        Request::deserialize(Value::Object(request))?.carry_out(target)
    };
    outcome()
        .map_or_else(
            |error| json!({ "error": error.to_string() }),
            |answer| json!({ "ok": answer }),
        )
        .to_string()
}

impl Request {
    fn carry_out(self, simulator: &Simulator) -> Outcome {
        match self {
            Self::Status {} => {
                return Ok(json!({
                    "stats": simulator.stats(),
                    "clients": simulator.clients(),
                    "queues": simulator.queues(),
                    "faults": simulator.faults(),
                }));
            }
            Self::Commands {} => {
                return Ok(simulator.commands().iter().map(describe_command).collect());
            }
            Self::Journal {} => {
                return Ok(simulator.journal().iter().map(describe_message).collect());
            }
            Self::Sow { topic } => {
                return Ok(simulator.sow(&topic).iter().map(describe_message).collect());
            }
            Self::Publish { topic, body, publisher } => {
                let bookmark = match publisher {
                    Some(publisher) => simulator.publish_as(&publisher, &topic, body),
                    None => simulator.publish(&topic, body),
                };
                return Ok(bookmark?.to_string().into());
            }
            Self::Delete { topic, filter } => return Ok(simulator.delete(&topic, &filter)?.into()),
            Self::Faults { set } => {
                let mut merged = Map::deserialize(json!(simulator.faults()))?;
                merged.extend(set);
                let merged = Faults::deserialize(Value::Object(merged))?;
                simulator.set_faults(|faults| *faults = merged);
            }
            Self::Drop { after, mid_frame: true } => {
                simulator.drop_mid_frame_after(after.unwrap_or(0))
            }
            Self::Drop { after: Some(messages), .. } => simulator.drop_after(messages),
            Self::Drop { after: None, .. } => simulator.drop_connections(),
            Self::Stop {} => simulator.stop(),
            Self::Restart {} => simulator.restart()?,
            Self::Advance { by } => simulator.advance(by),
            Self::TrimJournal { keep } => simulator.trim_journal(keep),
            Self::RebuildJournal {} => simulator.rebuild_journal(),
        }
        Ok(true.into())
    }
}

fn describe_command(command: &Received) -> Value {
    let fields = command.fields.iter().map(|(field, value)| (field.to_string(), json!(value)));
    let known = [
        ("client".to_owned(), json!(command.client)),
        ("cmd".to_owned(), json!(command.command.name())),
    ];
    Value::Object(fields.chain(known).collect())
}

fn describe_message(message: &Stored) -> Value {
    json!({
        "topic": message.topic,
        "bookmark": message.bookmark.map(|bookmark| bookmark.to_string()),
        "sow_key": message.sow_key,
        "timestamp": message.time.to_string(),
        "body": String::from_utf8_lossy(&message.body),
    })
}
