//! The groups, as the rest of the broker reaches them.

use std::sync::Arc;

use kafka_proto::{ErrorCode, TopicId};
use log_store::ConfigError;

use super::{Groups, Pace};
use crate::coordinator::Step;
use crate::{Broker, Settings};

impl Broker {
    /// Runs an operation in the group's shard, and waits until what it saw is committed.
    pub(crate) async fn in_group<T>(
        self: &Arc<Self>,
        group_id: &str,
        operation: impl FnOnce(&mut Groups, &mut Step<Groups>) -> T,
    ) -> Result<T, ErrorCode> {
        self.groups.shard_for(self, group_id).await?.run(operation).await
    }

    /// Like [`in_group`](Self::in_group), for what must not rest on a state that is out of date.
    pub(crate) async fn surely_in_group<T>(
        self: &Arc<Self>,
        group_id: &str,
        operation: impl FnOnce(&mut Groups, &mut Step<Groups>) -> T,
    ) -> Result<T, ErrorCode> {
        self.groups.shard_for(self, group_id).await?.run_surely(operation).await
    }

    /// A consumer group's own settings, over the broker's.
    pub(crate) fn pace_of(&self, group_id: &str) -> Pace {
        let own = |name, default| self.group_setting(group_id, name).unwrap_or(default);
        let Settings { consumer_heartbeat_ms, consumer_session_ms, .. } = self.config.settings;
        Pace {
            heartbeat_interval_ms: own("consumer.heartbeat.interval.ms", consumer_heartbeat_ms),
            session_timeout_ms: own("consumer.session.timeout.ms", consumer_session_ms),
        }
    }

    /// The partition of `__consumer_offsets` that has the group. It creates the topic if need be.
    pub(crate) async fn offsets_partition_for(
        self: &Arc<Self>,
        group_id: &str,
    ) -> Result<i32, ErrorCode> {
        self.groups.partition_for(self, group_id).await
    }

    /// Drops every group's offsets in a topic that has been deleted. Any that a crash or a failure
    /// leaves behind carry the topic's id, so a new topic of the same name does not inherit them.
    pub(crate) async fn drop_offsets_of(self: &Arc<Self>, name: &str, id: TopicId) {
        let shards = self.groups.shards(self).await.into_iter().flatten();
        let dropping: Vec<_> = shards
            .map(|shard| shard.run(|groups, step| groups.forget_topic(step, name, id)))
            .collect();
        for dropped in dropping {
            if let Err(code) = dropped.await {
                tracing::warn!("some offsets in the deleted topic {name} stay to expire: {code}");
            }
        }
    }
}

/// Checks the settings that limit one another.
pub(crate) fn check_settings(settings: &Settings) -> Result<(), ConfigError> {
    let invalid = |name: &str, value: i32, expected| {
        Err(ConfigError::Invalid { name: name.into(), value: value.to_string(), expected })
    };
    let (least, most) = (settings.min_session_timeout_ms, settings.max_session_timeout_ms);
    if most < least {
        let expected = format!("at least group.min.session.timeout.ms, which is {least}");
        return invalid("group.max.session.timeout.ms", most, expected);
    }
    let (heartbeat, session) = (settings.consumer_heartbeat_ms, settings.consumer_session_ms);
    if session <= heartbeat {
        let expected =
            format!("more than group.consumer.heartbeat.interval.ms, which is {heartbeat}");
        return invalid("group.consumer.session.timeout.ms", session, expected);
    }
    Ok(())
}
