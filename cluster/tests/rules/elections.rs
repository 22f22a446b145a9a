use cluster::{NoElection, NodeId, PartitionState, Policy, Position};

use crate::support::*;

/// Who leads once all have gone and these, and no others, have returned.
fn winner(state: &PartitionState, claims: &[(NodeId, Position)], policy: Policy) -> Option<NodeId> {
    let nodes = present(claims.iter().map(|&(node, _)| returned(node)));
    claimed(state.clone(), claims).review(&nodes, policy)?.leader
}

#[test]
fn a_leader_that_restarts_is_neither_leader_nor_in_sync() {
    let nodes = present([returned(1), member(2), member(3)]);
    let next = with_in_sync(&[1, 2, 3]).review(&nodes, AT_ONCE).unwrap();
    assert_eq!((next.leader, &next.isr[..]), (Some(2), &[member(2), member(3)][..]));
    assert_eq!(next.review(&nodes, AT_ONCE), None);
}

#[test]
fn after_all_have_crashed_the_longest_log_leads() {
    let (state, claims) = (with_in_sync(&[1, 2, 3]), [(1, at(5, 12)), (2, at(5, 20))]);
    assert_eq!(winner(&state, &[claims[0], claims[1], (3, at(5, 19))], AT_ONCE), Some(2));
    assert_eq!(winner(&state, &claims, AT_ONCE), None);
    assert_eq!(winner(&state, &claims, AFTER_WAITING), Some(2));
    assert_eq!(winner(&state, &claims[1..], AFTER_WAITING), None);
}

#[test]
fn a_replica_that_was_out_of_sync_leads_only_by_an_unclean_election() {
    let (state, claims) = (with_in_sync(&[1]), [(2, at(5, 20)), (3, at(5, 15))]);
    assert_eq!(winner(&state, &claims, AFTER_WAITING), None);
    assert_eq!(winner(&state, &claims, Policy { allow_unclean: true, ..AT_ONCE }), Some(2));
}

#[test]
fn the_last_in_sync_is_not_believed_below_the_floor() {
    let nodes = present([returned(1)]);
    let next = claimed(with_in_sync(&[1]), &[(1, at(5, 9))]).review(&nodes, AFTER_WAITING).unwrap();
    assert_eq!((next.leader, next.isr.len()), (None, 0));

    let forced = next.with_any_leader(&nodes).unwrap();
    assert_eq!((forced.leader, forced.floor), (Some(1), 9));
    assert_eq!(forced.with_any_leader(&nodes), Err(NoElection::NotNeeded));
}

/// The controller takes nodes out as their leases end, so in one power cut any may be the last.
#[test]
fn a_tail_that_the_last_in_sync_has_lost_is_taken_from_another() {
    let state = with_in_sync(&[1]);
    assert_eq!(winner(&state, &[(1, at(5, 12)), (2, at(5, 20))], AT_ONCE), Some(2));
    // A log that ends in another epoch may have parted from it.
    assert_eq!(winner(&state, &[(1, at(3, 12)), (2, at(4, 20))], AT_ONCE), Some(1));

    let (alone, both) = (claimed(state, &[(1, at(5, 12))]), present([1, 2].map(returned)));
    assert_eq!(alone.review(&both, AT_ONCE), None);
    assert_eq!(alone.review(&both, AFTER_WAITING).unwrap().leader, Some(1));
}

#[test]
fn after_a_clean_stop_any_log_that_matches_the_seal_leads() {
    let sealed = with_in_sync(&[1]).handed_over(member(1), at(5, 20), 20, &all()).unwrap();
    assert_eq!(winner(&sealed, &[(3, at(5, 20))], AT_ONCE), Some(3));
    assert_eq!(winner(&sealed, &[(1, at(5, 19))], AFTER_WAITING), None);
}

#[test]
fn a_log_that_is_lost_or_is_to_be_cut_back_withdraws_its_claim() {
    let state = claimed(with_in_sync(&[1]), &[(2, at(5, 20))]);
    assert_eq!(state.without_lost(2).unwrap().claims, []);
    assert_eq!(state.before_mending(2, 5).unwrap().claims, []);
}

/// Its leader may be about to bring it into sync, by a fetch from before the failure.
#[test]
fn a_log_is_cut_back_only_in_a_new_epoch_even_if_it_is_out_of_sync() {
    for (in_sync, left) in [(&[1, 2][..], 2), (&[1, 2, 3], 2), (&[3], 1)] {
        let next = with_in_sync(in_sync).before_mending(3, 5).unwrap();
        assert_eq!((next.epoch, next.isr.len()), (6, left));
        assert_eq!(next.before_mending(3, 5), None);
    }
}

#[test]
fn after_the_store_is_restored_a_log_that_is_ahead_of_it_leads_in_a_later_epoch() {
    let state = claimed(with_in_sync(&[1]), &[(1, at(5, 20)), (2, at(9, 900))]);
    let next = state.review(&present([1, 2].map(returned)), AT_ONCE).unwrap();
    assert_eq!((next.leader, next.epoch), (Some(2), 10));
}
