//! SyncGroup: passing the leader's assignment on to the members.

use std::collections::HashMap;

use bytes::Bytes;
use kafka_proto::messages::sync_group::RequestAssignment;
use kafka_proto::messages::{SyncGroupRequest, SyncGroupResponse};
use kafka_proto::{ErrorCode, Str};
use tokio::sync::oneshot::Sender;

use super::{Classic, MAX_GROUP_BYTES, Phase};
use crate::groups::{Reply, Turn};

impl Classic {
    pub(in crate::groups) fn sync(
        &mut self,
        turn: &mut Turn<'_>,
        request: SyncGroupRequest,
        to: Sender<SyncGroupResponse>,
    ) {
        let (id, phase) = (&request.member_id, self.phase);
        let agrees = request.protocol_type.is_none_or(|given| given == self.protocol_type)
            && (request.protocol_name.is_none() || request.protocol_name == self.protocol);
        let member =
            self.identify_in(request.generation_id, id, request.group_instance_id.as_ref());
        let member = match member {
            Ok(_) if !agrees => Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL),
            Ok(_) if matches!(phase, Phase::Joining { .. }) => {
                Err(ErrorCode::REBALANCE_IN_PROGRESS)
            }
            other => other,
        };
        let member = match member {
            Ok(member) => member,
            Err(code) => return turn.reply(refuse_sync(to, code)),
        };
        member.dismiss(turn, id, ErrorCode::REBALANCE_IN_PROGRESS);
        member.parked_sync = Some(to);
        member.owes_sync = false;

        if phase == Phase::Syncing && self.leader.as_ref() == Some(id) {
            self.adopt(turn, request.assignments);
        }
        if self.phase == Phase::Stable {
            self.hand_out(turn);
        }
        if self.members.values().all(|member| !member.owes_sync) {
            self.sync_deadline = None;
        }
    }

    /// A member that the leader leaves out gets no bytes.
    fn adopt(&mut self, turn: &mut Turn<'_>, assignments: Vec<RequestAssignment>) {
        let shares: HashMap<Str, Bytes> =
            assignments.into_iter().map(|share| (share.member_id, share.assignment)).collect();
        let bytes: usize = shares.values().map(Bytes::len).sum();
        if bytes <= MAX_GROUP_BYTES {
            return self.write(turn, |id, _| shares.get(id).cloned().unwrap_or_default());
        }
        tracing::warn!(
            "group {:?} cannot store an assignment of {bytes} bytes: the limit is {MAX_GROUP_BYTES}",
            turn.group
        );
        for (id, member) in &mut self.members {
            member.dismiss(turn, id, ErrorCode::UNKNOWN_SERVER_ERROR);
        }
        self.rebalance(turn);
    }

    fn hand_out(&mut self, turn: &mut Turn<'_>) {
        for member in self.members.values_mut() {
            let Some(to) = member.parked_sync.take() else { continue };
            member.renew_session(turn.now());
            let response = SyncGroupResponse::default()
                .protocol_type(&self.protocol_type)
                .protocol_name(self.protocol.clone())
                .assignment(member.assignment.clone());
            turn.reply(Reply::Sync(to, response));
        }
    }
}

pub(in crate::groups) fn refuse_sync(to: Sender<SyncGroupResponse>, code: ErrorCode) -> Reply {
    Reply::Sync(to, SyncGroupResponse::default().error_code(code))
}
