use cluster::NoCancel;

use crate::support::*;

#[test]
fn the_old_replicas_leave_once_the_new_are_in_sync() {
    let mut moving = with_in_sync(&[1, 2, 3]).reassigned(&[4, 2, 3], &all()).unwrap();
    assert_eq!((&moving.replicas[..], moving.replication_factor()), (&[4, 2, 3, 1][..], 3));
    assert_eq!(moving.review(&all(), AT_ONCE), None);

    moving.isr.push(member(4));
    let moved = moving.review(&all(), AT_ONCE).unwrap();
    assert_eq!((moved.leader, moved.in_sync(1), moved.moving), (Some(4), None, None));
    assert_eq!(moved.replicas, [4, 2, 3]);
}

#[test]
fn a_move_is_cancelled_unless_only_the_new_replicas_have_the_records() {
    let state = with_in_sync(&[1, 2, 3]);
    assert_eq!(state.with_move_cancelled(&all()), Err(NoCancel::NotMoving));
    let mut moving = state.reassigned(&[4, 5], &all()).unwrap();
    let back = moving.with_move_cancelled(&all()).unwrap();
    assert_eq!((back.replicas, back.isr, back.moving), (state.replicas, state.isr, None));

    (moving.leader, moving.isr) = (Some(4), vec![member(4)]);
    assert_eq!(moving.with_move_cancelled(&all()), Err(NoCancel::WouldLoseRecords));
}
