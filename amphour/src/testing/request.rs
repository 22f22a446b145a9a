//! A request from the log, as a test sees it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use broker::{Action, LoggedRequest};
use kafka_proto::ApiKey;
use kafka_proto::outline::Outline;
use serde_json::{Value, json};

/// A request that a client sent.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// Its API.
    pub api: ApiKey,
    /// The version of the API.
    pub version: i16,
    /// Its sender's `client.id`.
    pub client_id: String,
    /// The topics that it names, each with the partitions that it names. Ids are given as names.
    pub topics: BTreeMap<String, Vec<i32>>,
    /// What a fault did to it: the name of an error, `delay`, `disconnect` or `lose_reply`.
    pub fault: Option<String>,
    /// All of its fields, by the protocol's names in snake case. Record batches are given as their
    /// size in bytes, and other bytes as `{"base64":"..."}`.
    pub body: Value,
}

impl Request {
    pub(crate) fn new(logged: LoggedRequest) -> Self {
        Self {
            api: logged.api,
            version: logged.version,
            body: to_json(logged.body()),
            client_id: logged.client_id.into(),
            topics: logged.topics.into_iter().map(|(name, parts)| (name.into(), parts)).collect(),
            fault: logged.fault.map(|action| match action {
                Action::Error(code) => code.to_string(),
                Action::Disconnect => "disconnect".into(),
                Action::LoseReply => "lose_reply".into(),
                _ => "delay".into(),
            }),
        }
    }
}

fn to_json(outline: Outline) -> Value {
    match outline {
        Outline::Null => Value::Null,
        Outline::Flag(flag) => flag.into(),
        Outline::Number(number) => number.into(),
        Outline::Text(text) => text.into(),
        Outline::Bytes(bytes) => json!({ "base64": STANDARD.encode(bytes) }),
        Outline::List(items) => items.into_iter().map(to_json).collect(),
        Outline::Fields(mut all) => {
            hide_secret_setting(&mut all);
            all.into_iter().map(|(name, field)| (name, to_json(field))).collect()
        }
    }
}

/// A setting that a client sends to the broker may be a password, by the same signs as a connector's.
fn hide_secret_setting(fields: &mut [(&'static str, Outline)]) {
    if let [("name", Outline::Text(name)), .., ("value", Outline::Text(value))] = fields {
        let setting = bridge::config::Settings::from_pairs([(name.as_str(), value.as_str())]);
        *value = setting.redacted().into_values().collect();
    }
}
