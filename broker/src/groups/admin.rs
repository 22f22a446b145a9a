//! Listing, describing and deleting groups.

use kafka_proto::messages::consumer_protocol::PROTOCOL_TYPE;
use kafka_proto::messages::{consumer_group_describe, describe_groups, list_groups};
use kafka_proto::{ErrorCode, Str};

use super::group::Kind;
use super::record::Change;
use super::{Catalog, Groups};
use crate::Refusal;
use crate::coordinator::Step;
use crate::error::refuse;

impl Groups {
    pub(crate) fn list(&self) -> Vec<list_groups::ResponseGroup> {
        let entries = self.groups.iter().map(|(id, group)| {
            let (kind, protocol_type, state) = match &group.kind {
                Kind::Classic(classic) => ("classic", &**classic.protocol_type(), classic.state()),
                Kind::Consumer(consumer) => ("consumer", PROTOCOL_TYPE, consumer.state()),
            };
            let entry = list_groups::ResponseGroup::default().group_id(id).group_type(kind);
            entry.protocol_type(protocol_type).group_state(state)
        });
        entries.collect()
    }

    pub(crate) fn describe_classic(
        &self,
        id: &Str,
    ) -> Result<describe_groups::ResponseGroup, Refusal> {
        match self.kind_of(id)? {
            Kind::Classic(classic) => Ok(classic.describe()),
            Kind::Consumer(_) => refuse!(GROUP_ID_NOT_FOUND, "Group {id} is not a classic group."),
        }
    }

    pub(crate) fn describe_consumer(
        &self,
        catalog: &dyn Catalog,
        id: &Str,
    ) -> Result<consumer_group_describe::ResponseGroup, Refusal> {
        match self.kind_of(id)? {
            Kind::Consumer(consumer) => Ok(consumer.describe(catalog)),
            Kind::Classic(_) => refuse!(GROUP_ID_NOT_FOUND, "Group {id} is not a consumer group."),
        }
    }

    /// Deletes a group that has no members, with its offsets.
    pub(crate) fn delete(&mut self, step: &mut Step<Self>, id: &Str) -> Result<(), ErrorCode> {
        let emptied = self.visit(step, id, |group, turn| {
            if group.has_members() {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            for place in group.offsets.places(|_, _| true) {
                group.write(turn, Change::Offset(place, None));
            }
            group.disband(turn);
            Ok(())
        });
        emptied.unwrap_or(Err(ErrorCode::GROUP_ID_NOT_FOUND))?;
        self.groups.remove(id);
        Ok(())
    }

    fn kind_of(&self, id: &Str) -> Result<&Kind, Refusal> {
        match self.groups.get(id) {
            Some(group) => Ok(&group.kind),
            None => refuse!(GROUP_ID_NOT_FOUND, "Group {id} not found."),
        }
    }
}
