//! What the web console reads besides the public views. None of it is a stable interface.

use kafka_proto::messages::describe_configs::ResponseConfig;
use log_store::Log;

use crate::{Broker, Partition, Refusal, Topic};

impl Partition {
    /// The log, only to read from: a write would pass the partition's queue. Its calls wait for
    /// the disk.
    #[doc(hidden)]
    pub fn log_to_browse(&self) -> Option<Log> {
        self.held().ok().cloned()
    }
}

impl Broker {
    /// The id by which a [`Placement`](crate::Placement) names this broker.
    #[doc(hidden)]
    pub fn node_id_to_browse(&self) -> i32 {
        self.identity.node_id
    }

    /// A topic's settings as DescribeConfigs gives them. It does no I/O.
    #[doc(hidden)]
    pub fn settings_to_browse(&self, topic: &Topic) -> Result<Vec<ResponseConfig>, Refusal> {
        self.describe_topic(&topic.definition)
    }
}
