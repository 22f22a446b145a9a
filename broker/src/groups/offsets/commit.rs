//! Committing offsets, on their own or in a transaction.

use kafka_proto::{ErrorCode, Str, TopicId};

use crate::coordinator::{Machine, Step};
use crate::groups::Groups;
use crate::groups::group::Kind;
use crate::groups::record::{Change, OffsetValue, Record};

/// Each record repeats the group id, so a small request could ask for a great deal.
const MAX_COMMIT_BYTES: usize = 32 << 20;
const RECORD_OVERHEAD_BYTES: usize = 64;

/// What OffsetCommit and TxnOffsetCommit have in common.
#[derive(Debug, Clone)]
pub(crate) struct Commit {
    pub(crate) group_id: Str,
    pub(crate) by: Committer,
    /// -1 leaves it to the broker.
    pub(crate) retention_ms: i64,
    pub(crate) offsets: Vec<NewOffset>,
}

/// Who a commit claims to be from.
#[derive(Debug, Clone)]
pub(crate) struct Committer {
    pub(crate) member_id: Str,
    pub(crate) instance_id: Option<Str>,
    /// The generation or the member epoch. It is negative for a client that is not a member.
    pub(crate) epoch: i32,
    /// Whether the request is of a version that members of consumer groups use.
    pub(crate) knows_epochs: bool,
}

impl Committer {
    /// Before KIP-447, a commit in a transaction could not say which member it was from.
    pub(in crate::groups) fn is_anonymous(&self) -> bool {
        self.epoch < 0 && self.member_id.is_empty() && self.instance_id.is_none()
    }
}

/// An offset in a partition that exists.
#[derive(Debug, Clone)]
pub(crate) struct NewOffset {
    pub(crate) topic: Str,
    pub(crate) topic_id: TopicId,
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    pub(crate) leader_epoch: i32,
    pub(crate) metadata: Str,
}

impl Groups {
    /// Gives an outcome for each offset, unless the whole commit is refused.
    pub(crate) fn commit(
        &mut self,
        step: &mut Step<Self>,
        commit: Commit,
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        self.admit(step, &commit)?;
        let bytes_of = |new: &NewOffset| {
            commit.group_id.len() + new.topic.len() + new.metadata.len() + RECORD_OVERHEAD_BYTES
        };
        if commit.offsets.iter().map(bytes_of).sum::<usize>() > MAX_COMMIT_BYTES {
            return Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
        }
        let commit_ms = step.now.wall_ms;
        let expire_ms = match commit.retention_ms {
            -1 => -1,
            retention_ms => commit_ms.saturating_add(retention_ms).max(0),
        };
        let store = |new: NewOffset| {
            // In spite of the setting's name, Kafka counts as Java does.
            if new.metadata.encode_utf16().count() > self.settings.offset_metadata_max_bytes {
                return Err(ErrorCode::OFFSET_METADATA_TOO_LARGE);
            }
            let NewOffset { topic, topic_id, partition, offset, leader_epoch, metadata } = new;
            let value =
                OffsetValue { offset, leader_epoch, metadata, commit_ms, expire_ms, topic_id };
            let change = Change::Offset((topic, partition), Some(value));
            self.write(step, Record { group: commit.group_id.clone(), change });
            Ok(())
        };
        Ok(commit.offsets.into_iter().map(store).collect())
    }

    fn admit(&mut self, step: &mut Step<Self>, commit: &Commit) -> Result<(), ErrorCode> {
        let (by, in_transaction) = (&commit.by, step.transaction.is_some());
        let admitted = self.visit(step, &commit.group_id, |group, turn| {
            if (by.epoch < 0 && !group.has_members()) || (in_transaction && by.is_anonymous()) {
                return Ok(());
            }
            match &mut group.kind {
                Kind::Classic(classic) => classic.admit_commit(turn, by, in_transaction),
                Kind::Consumer(consumer) => consumer.admit_commit(commit, in_transaction),
            }
        });
        admitted.unwrap_or(match by.epoch {
            ..0 => Ok(()),
            _ if by.knows_epochs && !in_transaction => Err(ErrorCode::GROUP_ID_NOT_FOUND),
            _ => Err(ErrorCode::ILLEGAL_GENERATION),
        })
    }
}
