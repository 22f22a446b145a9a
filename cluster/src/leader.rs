//! One epoch of leading a partition: what the followers have, and what follows from that.

use std::time::{Duration, Instant};

use crate::{Member, NodeId, Nodes, PartitionState};

/// The leader's own log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogMarks {
    /// Records below it are committed.
    pub high_watermark: i64,
    /// What the next record will get.
    pub end: i64,
}

/// A partition's leader in one epoch.
///
/// A record is committed when every member that is in sync, *or might be*, has it. A leader cannot
/// take anyone out of the set but by a swap, which fails once it has been deposed; and its successor
/// is one of the set, and fetches no more. So a deposed leader commits nothing that is then lost.
#[derive(Debug, Clone)]
pub struct Leader {
    state: PartitionState,
    epoch_start: i64,
    followers: Vec<Follower>,
    /// A swap whose fate is known only when the state changes.
    proposed: Option<PartitionState>,
    /// The floor is to be raised once the high watermark has reached this.
    floor_due: Option<i64>,
}

#[derive(Debug, Clone)]
struct Follower {
    member: Member,
    /// Where its log starts and ends, once it has fetched in this epoch.
    log: Option<(i64, i64)>,
    /// Where the leader's log ended at some tick. It moves on when the follower has got there.
    goal: (i64, Instant),
    /// It is close behind, and the high watermark waits so that it can draw level.
    is_closing_in: bool,
}

impl Leader {
    /// Takes up a state that names this member as leader, with a log that ends at `log_end`.
    pub fn new(state: PartitionState, log_end: i64, now: Instant) -> Self {
        let followers = state.isr.iter().filter(|member| Some(member.node) != state.leader);
        let followers = followers.map(|&member| Follower::new(member, (log_end, now))).collect();
        let floor_due = (state.isr.len() < state.replicas.len()).then_some(log_end);
        Self { state, epoch_start: log_end, followers, proposed: None, floor_due }
    }

    /// The state that it goes by.
    pub fn state(&self) -> &PartitionState {
        &self.state
    }

    /// The offset of its first record. Until the high watermark is there, an earlier leader may
    /// have shown a higher one.
    pub fn epoch_start(&self) -> i64 {
        self.epoch_start
    }

    /// Takes up a later revision of the state, in the same epoch.
    pub fn update(&mut self, state: PartitionState, log_end: i64) {
        let has_left =
            |member: &Member| self.state.isr.contains(member) && !state.isr.contains(member);
        if self.state.isr.iter().any(has_left) {
            self.floor_due = Some(log_end);
        }
        // One that has left must fetch again to return, however idle the partition is.
        self.followers.retain(|follower| !has_left(&follower.member));
        self.floor_due = self.floor_due.filter(|&due| due > state.floor);
        (self.state, self.proposed) = (state, None);
    }

    /// Notes that a follower holds `start..end` of this leader's log, and says whether it is one.
    pub fn fetched(&mut self, member: Member, start: i64, end: i64, now: Instant) -> bool {
        if let Some(known) = self.followers.iter_mut().find(|known| known.member == member) {
            known.log = Some((start, end));
            return true;
        }
        let is_stale = |known: &Follower| known.member.node == member.node && known.member > member;
        if !self.state.replicas.contains(&member.node)
            || self.state.leader == Some(member.node)
            || self.followers.iter().any(is_stale)
        {
            return false;
        }
        let mut followers = std::mem::take(&mut self.followers);
        followers.retain(|known| known.member.node != member.node || self.counts(known.member));
        followers
            .push(Follower { log: Some((start, end)), ..Follower::new(member, (i64::MAX, now)) });
        self.followers = followers;
        true
    }

    /// How far the records are committed, if the leader itself holds those below `own_end`. It is
    /// `None` while too few are in sync, or one of them has not been heard from.
    pub fn committed(&self, own_end: i64, min_in_sync: usize) -> Option<i64> {
        if self.state.is_below(min_in_sync) {
            return None;
        }
        let mut awaited =
            self.followers.iter().filter(|it| it.is_closing_in || self.counts(it.member));
        awaited.try_fold(own_end, |end, follower| Some(end.min(follower.log?.1)))
    }

    /// The lowest offset that a follower in sync may still hold.
    pub fn lowest_start(&self) -> Option<i64> {
        let in_sync = self.followers.iter().filter(|follower| self.counts(follower.member));
        in_sync.map(|follower| follower.log.map_or(0, |(start, _)| start)).min()
    }

    /// Where a follower's log ends.
    pub fn end_of(&self, node: NodeId) -> Option<i64> {
        let runs = self.followers.iter().filter(|follower| follower.member.node == node);
        Some(runs.max_by_key(|follower| follower.member)?.log?.1)
    }

    /// Judges the followers, which is due a few times a second, and gives the state to swap in.
    /// It gives the same one until [`update`](Self::update). The high watermark must not move
    /// during the call.
    pub fn tick(
        &mut self,
        log: LogMarks,
        nodes: &Nodes,
        max_lag: Duration,
        now: Instant,
    ) -> Option<&PartitionState> {
        let (mut leaving, mut joining) = (Vec::new(), Vec::new());
        for follower in &mut self.followers {
            let end = follower.log.map_or(-1, |(_, end)| end);
            let keeps_up = end >= follower.goal.0.min(log.end);
            if self.state.isr.contains(&follower.member) {
                follower.is_closing_in = false;
                if keeps_up {
                    follower.goal = (log.end, now);
                } else if now.saturating_duration_since(follower.goal.1) > max_lag {
                    leaving.push(follower.member);
                }
            } else {
                follower.goal = (log.end, now);
                follower.is_closing_in = keeps_up && nodes.is_staying(follower.member);
                if follower.is_closing_in && end >= log.high_watermark.max(self.epoch_start) {
                    joining.push(follower.member);
                }
            }
        }
        if self.proposed.is_none() {
            self.proposed = self.propose(&leaving, &joining, log.high_watermark);
        }
        self.proposed.as_ref()
    }

    fn propose(
        &self,
        leaving: &[Member],
        joining: &[Member],
        high_watermark: i64,
    ) -> Option<PartitionState> {
        let floor = self.state.floor;
        let floor_is_due = high_watermark > floor
            && (floor == 0 || self.floor_due.is_some_and(|due| high_watermark >= due));
        if leaving.is_empty() && joining.is_empty() && !floor_is_due {
            return None;
        }
        let mut next = PartitionState { floor: floor.max(high_watermark), ..self.state.clone() };
        let is_succeeded = |member: &Member| joining.iter().any(|new| new.node == member.node);
        next.isr.retain(|member| !leaving.contains(member) && !is_succeeded(member));
        next.isr.extend(joining);
        Some(next)
    }

    /// Whether the store has the member in sync, or may have.
    fn counts(&self, member: Member) -> bool {
        [&self.state].into_iter().chain(&self.proposed).any(|state| state.isr.contains(&member))
    }
}

impl Follower {
    fn new(member: Member, goal: (i64, Instant)) -> Self {
        Self { member, log: None, goal, is_closing_in: false }
    }
}
