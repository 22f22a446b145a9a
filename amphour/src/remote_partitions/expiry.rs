//! How long a cluster remembers a producer.

use std::time::Duration;

use kafka_client::Target;
use kafka_proto::messages::common::resource_type;
use kafka_proto::messages::describe_configs::{DescribeConfigsRequest, RequestResource};

use super::Outcome;
use super::link::Link;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const TRANSACTIONAL_ID: &str = "transactional.id.expiration.ms";
const PRODUCER_ID: &str = "producer.id.expiration.ms";

/// Two settings of the brokers. The defaults are Kafka's.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Expiry {
    /// How long a coordinator keeps an id that has no transactions.
    pub(crate) transactional_id: Duration,
    /// How long a partition keeps a producer's epoch and sequence, from its last timestamp there.
    pub(crate) producer_id: Duration,
}

impl Default for Expiry {
    fn default() -> Self {
        Self { transactional_id: DAY * 7, producer_id: DAY }
    }
}

impl Expiry {
    /// These, or the cluster's where it lets us see them and they are shorter.
    pub(super) async fn of_cluster(self, link: &Link) -> Outcome<Self> {
        let ask = || async {
            let cluster = link.client.metadata(Some(&[])).await?;
            let any = fastrand::choice(&cluster.brokers).map(|broker| broker.node_id);
            let Some(node) = link.home.as_ref().map(|home| home.node()).or(any) else {
                return Ok(Vec::new());
            };
            let request = DescribeConfigsRequest::default().resources([RequestResource::default()
                .resource_type(resource_type::BROKER)
                .resource_name(node.to_string())
                .configuration_keys([TRANSACTIONAL_ID, PRODUCER_ID])]);
            let connection = link.client.reach(Target::Broker(node)).await?;
            Ok(connection.call(&request).await?.results)
        };
        let found = link.retry(ask).await?;
        let shorter = |key: &str, assumed: Duration| {
            let setting = found.iter().flat_map(|it| &it.configs).find(|it| it.name == key);
            let ms = setting.and_then(|it| it.value.as_deref()?.parse().ok());
            ms.map_or(assumed, |ms| assumed.min(Duration::from_millis(ms)))
        };
        Ok(Self {
            transactional_id: shorter(TRANSACTIONAL_ID, self.transactional_id),
            producer_id: shorter(PRODUCER_ID, self.producer_id),
        })
    }

    /// How often to renew a transactional id.
    pub(super) fn renewal(self) -> Duration {
        (self.transactional_id / 4).clamp(Duration::from_millis(100), Duration::from_secs(60))
    }

    /// How long after its timestamp a partition is sure to know a batch, with room for clocks that
    /// differ.
    pub(super) fn memory_ms(self) -> i64 {
        i64::try_from(self.producer_id.as_millis() / 2).unwrap_or(i64::MAX)
    }
}
