//! The ways in which offsets go: on request, with their topic, and with age.

use std::collections::HashSet;

use kafka_proto::{ErrorCode, Str, TopicId};

use super::Place;
use crate::coordinator::Step;
use crate::groups::group::{Group, Kind};
use crate::groups::record::{Change, OffsetValue};
use crate::groups::{Groups, Turn};

impl Groups {
    /// OffsetDelete. It gives an outcome for each place, unless the whole request is refused.
    pub(crate) fn delete_offsets(
        &mut self,
        step: &mut Step<Self>,
        id: &Str,
        places: Vec<Place>,
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        let outcomes = self.visit(step, id, |group, turn| {
            if matches!(&group.kind, Kind::Classic(classic) if classic.has_other_than_consumers()) {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            let subscribed = group.subscribed_topics();
            let delete = |place: Place| {
                if subscribed.as_ref().is_none_or(|topics| topics.contains(&place.0)) {
                    return Err(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC);
                }
                if group.offsets.committed.contains_key(&place) || group.offsets.is_pending(&place)
                {
                    group.write(turn, Change::Offset(place, None));
                }
                Ok(())
            };
            Ok(places.into_iter().map(delete).collect())
        });
        outcomes.unwrap_or(Err(ErrorCode::GROUP_ID_NOT_FOUND))
    }

    /// Drops the offsets in a deleted topic, and spares those in a new one of the same name.
    pub(in crate::groups) fn forget_topic(
        &mut self,
        step: &mut Step<Self>,
        name: &str,
        topic_id: TopicId,
    ) {
        let is_in_topic = |place: &Place, value: &OffsetValue| {
            place.0 == name && (value.topic_id.is_zero() || value.topic_id == topic_id)
        };
        for id in self.ids() {
            self.visit(step, &id, |group, turn| {
                for place in group.offsets.places(is_in_topic) {
                    group.write(turn, Change::Offset(place, None));
                }
            });
        }
    }

    /// Drops the offsets that have expired, and the groups that are left with nothing.
    pub(in crate::groups) fn sweep(&mut self, step: &mut Step<Self>) {
        for id in self.ids() {
            let is_spent = self.visit(step, &id, |group, turn| {
                group.expire_offsets(turn);
                // A deadline in a group without members is for a client that is about to join.
                group.offsets.is_empty() && !group.has_members() && group.alarm.is_none()
            });
            if is_spent == Some(true) {
                self.delete(step, &id).expect("it exists and has no members");
            }
        }
    }
}

impl Group {
    /// `None` if it cannot be told.
    fn subscribed_topics(&self) -> Option<HashSet<Str>> {
        match &self.kind {
            Kind::Classic(classic) => classic.subscribed_topics(),
            Kind::Consumer(consumer) => Some(consumer.subscribed_topics().cloned().collect()),
        }
    }

    /// An offset ages from its commit, or from when the last member left if that was later. It is
    /// kept for as long as a member subscribes to its topic (KIP-211, KIP-496).
    fn expire_offsets(&mut self, turn: &mut Turn<'_>) {
        let emptied_ms = match &self.kind {
            Kind::Classic(classic) if classic.is_rebalancing() => return,
            _ if self.has_members() => i64::MIN,
            Kind::Classic(classic) => classic.since_ms(),
            Kind::Consumer(consumer) => consumer.since_ms(),
        };
        let Some(subscribed) = self.subscribed_topics() else { return };
        let retention_ms = i64::from(turn.settings.offsets_retention_minutes) * 60_000;
        let now_ms = turn.step.now.wall_ms;
        let expired = self.offsets.places(|place, value| {
            let expire_ms = match value.expire_ms {
                -1 => value.commit_ms.max(emptied_ms).saturating_add(retention_ms),
                chosen => chosen,
            };
            expire_ms <= now_ms && !subscribed.contains(&place.0) && !self.offsets.is_pending(place)
        });
        if !expired.is_empty() {
            tracing::info!("{} offsets of group {:?} have expired", expired.len(), turn.group);
        }
        expired.into_iter().for_each(|place| self.write(turn, Change::Offset(place, None)));
    }
}
