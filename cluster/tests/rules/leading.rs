use std::time::{Duration, Instant};

use cluster::{Leader, LogMarks, Member, PartitionState};

use crate::support::*;

const MAX_LAG: Duration = Duration::from_secs(10);

fn tick(
    leader: &mut Leader,
    high_watermark: i64,
    end: i64,
    now: Instant,
) -> Option<PartitionState> {
    leader.tick(LogMarks { high_watermark, end }, &all(), MAX_LAG, now).cloned()
}

fn proposed_in_sync(proposal: Option<PartitionState>) -> Vec<Member> {
    proposal.unwrap().isr
}

#[test]
fn a_commit_waits_for_the_whole_set_and_for_enough_of_it() {
    let now = Instant::now();
    let mut leader = Leader::new(with_in_sync(&[1, 2, 3]), 10, now);
    leader.fetched(member(2), 0, 20, now);
    assert_eq!(leader.committed(20, 2), None);
    leader.fetched(member(3), 0, 15, now);
    assert_eq!(leader.committed(20, 2), Some(15));

    leader.update(with_in_sync(&[1]), 20);
    assert_eq!((leader.committed(20, 1), leader.committed(20, 2)), (Some(20), None));
}

#[test]
fn a_later_run_of_a_follower_does_not_speak_for_the_earlier() {
    let now = Instant::now();
    let mut leader = Leader::new(with_in_sync(&[1, 2]), 10, now);
    leader.fetched(member(2), 0, 12, now);
    leader.fetched(returned(2), 0, 20, now);
    assert_eq!(leader.committed(20, 1), Some(12));
}

#[test]
fn a_laggard_holds_commits_back_until_the_store_has_let_it_go() {
    let now = Instant::now();
    let mut leader = Leader::new(with_in_sync(&[1, 2]), 20, now);
    leader.fetched(member(2), 0, 10, now);
    assert_eq!(tick(&mut leader, 10, 20, now + MAX_LAG), None);
    assert_eq!(proposed_in_sync(tick(&mut leader, 10, 20, now + MAX_LAG * 2)), [member(1)]);
    assert_eq!(leader.committed(20, 1), Some(10));
}

#[test]
fn a_follower_joins_at_the_start_of_the_epoch_and_counts_from_the_proposal_on() {
    let now = Instant::now();
    let mut leader = Leader::new(with_in_sync(&[1]), 20, now);
    leader.fetched(member(2), 0, 15, now);
    assert_eq!(tick(&mut leader, 10, 20, now), None);
    leader.fetched(member(2), 0, 20, now);
    assert_eq!(proposed_in_sync(tick(&mut leader, 10, 20, now)), [member(1), member(2)]);
    for end in [30, 40] {
        tick(&mut leader, 20, end, now);
        assert_eq!(leader.committed(end, 1), Some(20));
    }
}
