//! Groups that change their protocol.

use super::*;

/// A cooperative member's part in a rebalance. It gives its new generation and partitions.
fn rejoin(bench: &mut Bench, member_id: &str, owned: &[i32]) -> (JoinGroupResponse, Bytes) {
    let request = join_request(member_id).protocols([protocol("range", owned)]);
    let joined = answer(bench.join_at(5, request));
    let synced = answer(bench.sync(&joined, &[]));
    assert_eq!((joined.error_code, synced.error_code), (ErrorCode::NONE, ErrorCode::NONE));
    (joined, synced.assignment)
}

/// The classic `a` has 0 and 1, the classic `b` has 2, and the new `c` has 3, all in epoch 3.
fn mixed_group() -> (Bench, [JoinGroupResponse; 2]) {
    let mut bench = Bench::new();
    let [a, b] = bench.stable_pair();
    assert_eq!(bench.told(joining("c")), (3, Some(vec![])));
    assert_eq!(bench.heartbeat(&b), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    assert_eq!(bench.commit(&b.member_id, 2, 5), Ok(()));

    let (b, kept) = rejoin(&mut bench, &b.member_id, &[2, 3]);
    assert_eq!((b.generation_id, &b.leader, kept), (2, &Str::default(), share(&[2])));
    assert_eq!(bench.told(staying("c", 3)), (3, None));
    let (b, _) = rejoin(&mut bench, &b.member_id, &[2]);
    assert_eq!(bench.told(staying("c", 3)), (3, Some(vec![3])));

    let (a, kept) = rejoin(&mut bench, &a.member_id, &[0, 1]);
    assert_eq!((a.generation_id, kept), (3, share(&[0, 1])));
    (bench, [a, b])
}

#[test]
fn classic_members_hand_partitions_to_a_new_one_and_carry_on_across_a_restart() {
    let (mut bench, members) = mixed_group();
    bench.restart();
    assert_eq!((bench.state().as_str(), bench.offset()), ("consumer Stable", 5));
    assert_eq!(members.map(|member| bench.heartbeat(&member)), [Ok(()); 2]);
    let group = bench.groups.describe_consumer(&bench.topics, &G).unwrap();
    assert_eq!(Vec::from_iter(group.members.iter().map(|member| member.member_type)), [1, 0, 0]);
}

#[test]
fn the_group_is_classic_again_once_its_last_new_member_has_left() {
    let (mut bench, [a, b]) = mixed_group();
    bench.told(staying("c", -1));
    // The partition that `c` had needs an owner, whether or not the broker stops now.
    for _ in 0..2 {
        assert_eq!(bench.state(), "classic PreparingRebalance");
        assert_eq!(bench.heartbeat(&a), Err(ErrorCode::REBALANCE_IN_PROGRESS));
        assert_eq!(bench.commit(&a.member_id, 3, 6), Ok(()));
        bench.restart();
    }
    let _parked = bench.join(&b.member_id);
    let a = answer(bench.join(&a.member_id));
    assert_eq!((a.generation_id, a.members.len()), (4, 2));
}

#[test]
fn members_in_different_epochs_catch_up_before_the_group_is_classic_again() {
    let mut bench = Bench::new();
    let [a, b] = bench.stable_pair();
    bench.told(joining("c"));
    let (a, _) = rejoin(&mut bench, &a.member_id, &[0, 1]);
    bench.told(staying("c", -1));
    for member in [&a, &b] {
        assert_eq!(bench.heartbeat(member), Err(ErrorCode::REBALANCE_IN_PROGRESS));
        rejoin(&mut bench, &member.member_id, &[]);
    }
    assert_eq!(bench.heartbeat(&a.generation_id(4)), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    assert_eq!(bench.state(), "classic PreparingRebalance");
}

#[test]
fn a_classic_member_joins_a_consumer_group_and_is_told_when_its_partitions_are_free() {
    let mut bench = Bench::new();
    bench.told(joining("a"));
    let invited = answer(bench.join_at(5, join_request("")));
    assert_eq!(invited.error_code, ErrorCode::MEMBER_ID_REQUIRED);
    let (b, _) = rejoin(&mut bench, &invited.member_id, &[]);
    assert_eq!(bench.heartbeat(&b), Ok(()));

    let (_, kept) = bench.told(staying("a", 2));
    bench.told(bench.owning("a", 2, &kept.unwrap()));
    assert_eq!(bench.heartbeat(&b), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    assert_eq!(rejoin(&mut bench, &b.member_id, &[]).1, share(&[2, 3]));
}

#[test]
fn a_classic_member_that_ignores_a_rebalance_is_dropped() {
    let mut bench = Bench::new();
    let [a, _] = bench.stable_pair();
    let mut epoch = bench.told(joining("c")).0;
    for _ in 0..12 {
        assert_eq!(bench.heartbeat(&a), Err(ErrorCode::REBALANCE_IN_PROGRESS));
        epoch = bench.told(staying("c", epoch)).0;
        bench.wait(REBALANCE / 12);
    }
    assert_eq!(bench.heartbeat(&a), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn an_upgrade_sends_parked_members_round_again() {
    let mut bench = Bench::new();
    let [a, _] = bench.stable_pair();
    let parked = bench.join(&a.member_id);
    bench.told(joining("c"));
    assert_eq!(answer(parked).error_code, ErrorCode::REBALANCE_IN_PROGRESS);
}

#[test]
fn a_group_whose_members_we_cannot_assign_for_is_not_upgraded() {
    let with_data = consumer_protocol::Assignment::default().user_data(Bytes::from("tasks"));
    for (kind, share) in
        [("connect", share(&[0])), ("consumer", with_data.to_versioned_bytes(0).unwrap())]
    {
        let mut bench = Bench::new();
        let a = answer(bench.join_at(3, join_request("").protocol_type(kind)));
        answer(bench.sync(&a, &[(&a.member_id, share)]));
        assert_eq!(bench.beat(joining("c")), Err(ErrorCode::GROUP_ID_NOT_FOUND));
        assert_eq!((bench.heartbeat(&a), bench.state().as_str()), (Ok(()), "classic Stable"));
    }
}

#[test]
fn the_data_that_librdkafka_echoes_to_a_sticky_member_does_not_stop_an_upgrade() {
    let mut bench = Bench::new();
    let sticky = join_request("").protocols([protocol("cooperative-sticky", &[])]);
    let a = answer(bench.join_at(3, sticky));
    let echo = consumer_protocol::Assignment::default().user_data(Bytes::from("had"));
    let echo = echo.assigned_partitions(in_t(&[0, 1, 2, 3])).to_versioned_bytes(0).unwrap();
    answer(bench.sync(&a, &[(&a.member_id, echo)]));
    assert_eq!(bench.told(joining("c")), (2, Some(vec![])));
}

#[test]
fn an_empty_group_takes_the_kind_of_whoever_joins_and_keeps_its_offsets() {
    let mut bench = Bench::new();
    bench.commit("", -1, 9).unwrap();
    for keep_tombstones in [true, false] {
        bench.told(joining("a"));
        bench.told(staying("a", -1));
        bench.compact(keep_tombstones);
        bench.restart();
        assert_eq!((bench.state().as_str(), bench.offset()), ("consumer Empty", 9));

        let member = answer(bench.join(""));
        bench.leave(&member.member_id, None).unwrap();
        bench.compact(keep_tombstones);
        bench.restart();
        assert_eq!((bench.state().as_str(), bench.offset()), ("classic Empty", 9));
    }
}
