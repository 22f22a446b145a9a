//! What connectors keep in a broker's data directory: their configs and their bookmark logs.

use std::path::Path;
use std::sync::Arc;

use bridge::config::Environment;
use bridge::worker::{Store, StoreReply};
use broker::Broker;
use bytes::Bytes;
use log_store::LogConfig;

pub(crate) const KEY_PREFIX: &str = "connectors/";

/// What the connectors of a server on `data_dir` are checked against.
pub fn environment(data_dir: &Path) -> Environment {
    let mut environment = Environment::new(data_dir.join("bookmarks"));
    environment.check_topic_setting = Some(|name, value| {
        LogConfig::kafka().set(name, value).map(drop).map_err(|error| error.to_string())
    });
    environment
}

/// The connectors that were made over REST, in the broker's metadata.
pub(crate) struct ConnectorStore {
    broker: Arc<Broker>,
}

impl ConnectorStore {
    pub(crate) fn new(broker: Arc<Broker>) -> Self {
        Self { broker }
    }
}

impl Store for ConnectorStore {
    fn load(&self) -> StoreReply<'_, Vec<(String, Bytes)>> {
        Box::pin(async { Ok(self.broker.metadata().list(KEY_PREFIX)) })
    }

    fn save<'a>(&'a self, name: &'a str, value: Option<Bytes>) -> StoreReply<'a, ()> {
        let (broker, change) = (self.broker.clone(), [(format!("{KEY_PREFIX}{name}"), value)]);
        Box::pin(async move {
            let written =
                tokio::task::spawn_blocking(move || broker.metadata().write(&change)).await;
            written.map_err(|error| error.to_string())?.map_err(|refusal| refusal.to_string())
        })
    }
}
