use super::*;

fn offering(names: &[&str]) -> JoinGroupRequest {
    join_request("").protocols(names.iter().map(|name| protocol(name, &[])))
}

/// Lets time pass while a member sends its heartbeats.
fn wait_beating(bench: &mut Bench, member: &JoinGroupResponse, time: Duration) {
    for _ in 0..time.as_secs() {
        assert_ne!(bench.heartbeat(member), Err(ErrorCode::UNKNOWN_MEMBER_ID));
        bench.wait(Duration::from_secs(1));
    }
}

#[test]
fn a_lone_first_member_leads_at_once() {
    let mut bench = Bench::new();
    let a = answer(bench.join(""));
    assert_eq!((a.generation_id, &a.leader, a.members.len()), (1, &a.member_id, 1));
    assert_eq!(answer(bench.sync(&a, &[(&a.member_id, share(&[0]))])).assignment, share(&[0]));
    assert_eq!(bench.state(), "classic Stable");
}

#[test]
fn from_version_4_a_newcomer_must_come_back_with_an_id_before_it_lapses() {
    let mut bench = Bench::new();
    let [prompt, late] = [(); 2].map(|()| answer(bench.join_at(4, join_request(""))));
    assert_eq!(prompt.error_code, ErrorCode::MEMBER_ID_REQUIRED);
    assert!(prompt.member_id.starts_with("client-") && prompt.member_id != late.member_id);

    bench.wait(SESSION - TICK);
    assert_eq!(answer(bench.join_at(4, join_request(&prompt.member_id))).generation_id, 1);
    bench.wait(TICK);
    let late = answer(bench.join_at(4, join_request(&late.member_id)));
    assert_eq!(late.error_code, ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_rebalance_waits_for_a_newcomer_that_has_its_id() {
    let mut bench = Bench::new();
    let a = answer(bench.join(""));
    answer(bench.sync(&a, &[]));
    let invited = answer(bench.join_at(4, join_request("")));
    let leader = bench.join(&a.member_id);
    assert!(leader.is_empty());
    answer(bench.join_at(4, join_request(&invited.member_id)));
    assert_eq!(answer(leader).members.len(), 2);
}

#[test]
fn unused_ids_are_bounded_and_the_oldest_goes_first() {
    let mut bench = Bench::new();
    let oldest = answer(bench.join_at(4, join_request("")));
    bench.wait(TICK);
    let newest = (0..4096).map(|_| answer(bench.join_at(4, join_request("")))).last().unwrap();
    assert_eq!(answer(bench.join(&oldest.member_id)).error_code, ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(answer(bench.join(&newest.member_id)).error_code, ErrorCode::NONE);
}

#[test]
fn an_initial_delay_starts_again_with_each_newcomer() {
    let mut bench = Bench::with(&[("group.initial.rebalance.delay.ms", "3000")]);
    let first = bench.join("");
    bench.wait(Duration::from_secs(2));
    let _second = bench.join("");
    bench.wait(Duration::from_secs(3) - TICK);
    assert!(first.is_empty());
    bench.wait(TICK);
    let first = answer(first);
    assert_eq!((first.generation_id, first.members.len()), (1, 2));
}

#[test]
fn a_member_with_no_protocol_in_common_is_refused_and_disturbs_nobody() {
    let mut bench = Bench::new();
    let [a, _] = bench.stable_pair();
    for stranger in
        [offering(&["roundrobin"]), offering(&[]), join_request("").protocol_type("connect")]
    {
        let refused = answer(bench.join_at(3, stranger));
        assert_eq!(refused.error_code, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    assert_eq!(bench.heartbeat(&a), Ok(()));
}

#[test]
fn members_vote_among_common_protocols_and_only_the_leader_sees_the_rest() {
    let mut bench = Bench::new();
    let first = offering(&["own", "range", "sticky"]);
    let a = answer(bench.join_at(3, first.clone()));
    let others = [(); 2].map(|()| bench.join_at(3, offering(&["sticky", "range"])));
    let a = answer(bench.join_at(3, first.member_id(a.member_id)));
    assert_eq!((a.protocol_name.as_deref(), a.members.len()), (Some("sticky"), 3));
    for other in others.map(answer) {
        assert_eq!((other.leader, other.members.len()), (a.member_id.clone(), 0));
    }
}

#[test]
fn a_parked_join_outlives_its_session_and_the_absent_are_dropped_at_the_rebalance_timeout() {
    let mut bench = Bench::new();
    let [a, b] = bench.stable_pair();
    let parked = bench.join(&a.member_id);
    wait_beating(&mut bench, &b, REBALANCE - Duration::from_secs(1));
    assert!(parked.is_empty());
    bench.wait(Duration::from_secs(1));
    let a = answer(parked);
    assert_eq!((a.generation_id, a.members.len()), (3, 1));
    assert_eq!(bench.heartbeat(&b), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn a_leader_that_never_syncs_is_dropped_while_its_parked_follower_stays() {
    let mut bench = Bench::new();
    let [a, b] = bench.joined_pair([join_request(""), join_request("")]);
    let parked = bench.sync(&b, &[]);
    wait_beating(&mut bench, &a, REBALANCE);
    assert_eq!(answer(parked).error_code, ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(bench.heartbeat(&a), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(answer(bench.join(&b.member_id)).leader, b.member_id);
}

#[test]
fn a_silent_member_is_dropped_when_its_session_ends() {
    let mut bench = Bench::new();
    let [a, b] = bench.stable_pair();
    bench.wait(SESSION - TICK);
    assert_eq!(bench.heartbeat(&a), Ok(()));
    bench.wait(TICK);
    assert_eq!(bench.heartbeat(&a), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    assert_eq!(bench.heartbeat(&b), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    bench.wait(SESSION);
    assert_eq!(bench.state(), "classic Empty");
}

#[test]
fn a_followers_sync_waits_for_the_leaders_and_then_needs_no_wait() {
    let mut bench = Bench::new();
    let [a, b] = bench.joined_pair([join_request(""), join_request("")]);
    let early = bench.sync(&b, &[]);
    assert!(early.is_empty());
    let left_out = answer(bench.sync(&a, &[(&b.member_id, share(&[1]))]));
    assert_eq!((left_out.error_code, left_out.assignment.len()), (ErrorCode::NONE, 0));
    assert_eq!(answer(early).assignment, share(&[1]));
    assert_eq!(answer(bench.sync(&b, &[])).assignment, share(&[1]));
}

#[test]
fn heartbeats_fail_while_joins_are_collected_and_commits_while_the_leader_assigns() {
    let mut bench = Bench::new();
    let [a, b] = bench.stable_pair();
    let parked = bench.join(&a.member_id);
    assert_eq!(bench.heartbeat(&b), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    assert_eq!(bench.commit(&b.member_id, 2, 7), Ok(()));
    assert_eq!(answer(bench.sync(&b, &[])).error_code, ErrorCode::REBALANCE_IN_PROGRESS);

    let rejoined = answer(bench.join(&b.member_id));
    assert_eq!(answer(parked).generation_id, 3);
    assert_eq!(bench.heartbeat(&rejoined), Ok(()));
    assert_eq!(bench.commit(&b.member_id, 3, 8), Err(ErrorCode::REBALANCE_IN_PROGRESS));

    assert_eq!(bench.heartbeat(&b), Err(ErrorCode::ILLEGAL_GENERATION));
    assert_eq!(bench.commit(&b.member_id, 2, 8), Err(ErrorCode::ILLEGAL_GENERATION));
    assert_eq!(bench.heartbeat(&rejoined.member_id("x")), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(bench.commit("x", 3, 8), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(bench.offset(), 7);
}

#[test]
fn a_follower_causes_a_rebalance_only_if_its_metadata_has_changed() {
    let mut bench = Bench::new();
    let [a, b] = bench.stable_pair();
    assert_eq!(answer(bench.join(&b.member_id)), b);
    assert_eq!(bench.heartbeat(&a), Ok(()));
    let _parked = bench.join_at(3, join_request(&b.member_id).protocols([protocol("range", &[2])]));
    assert_eq!(bench.heartbeat(&a), Err(ErrorCode::REBALANCE_IN_PROGRESS));
}

#[test]
fn a_join_that_is_repeated_releases_the_earlier_one() {
    let mut bench = Bench::new();
    let [a, b] = bench.stable_pair();
    let [earlier, later] = [(); 2].map(|()| bench.join(&a.member_id));
    assert_eq!(answer(earlier).error_code, ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(bench.leave(&b.member_id, None), Ok(()));
    assert_eq!(answer(later).members.len(), 1);
}

#[test]
fn a_stable_group_survives_a_restart_and_an_unfinished_rebalance_does_not() {
    let mut bench = Bench::new();
    let [a, b] = bench.stable_pair();
    let described = bench.groups.describe_classic(&G);
    let _parked = bench.join("");
    bench.restart();
    assert_eq!(bench.groups.describe_classic(&G), described);
    assert_eq!(bench.heartbeat(&a), Ok(()));
    assert_eq!(answer(bench.sync(&b, &[])).assignment, share(&[2, 3]));
}

#[test]
fn sessions_run_from_the_brokers_start_however_late_the_group_is_loaded() {
    let mut bench = Bench::new();
    bench.stable_pair();
    bench.restart_after(SESSION - TICK);
    assert_eq!(bench.state(), "classic Stable");
    bench.restart_after(SESSION);
    assert_eq!(bench.state(), "classic Empty");
}

#[test]
fn a_session_timeout_must_lie_within_the_brokers_limits() {
    let mut bench = Bench::new();
    for timeout_ms in [-1, 5999, 1_800_001] {
        let refused = answer(bench.join_at(3, join_request("").session_timeout_ms(timeout_ms)));
        assert_eq!(refused.error_code, ErrorCode::INVALID_SESSION_TIMEOUT);
    }
    assert_eq!(bench.state(), "gone");
}

#[test]
fn a_full_group_refuses_newcomers_and_shrinks_to_a_lower_limit() {
    let mut bench = Bench::with(&[("group.max.size", "2")]);
    let [a, b] = bench.stable_pair();
    assert_eq!(answer(bench.join("")).error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);
    assert_eq!(bench.heartbeat(&a), Ok(()));

    bench.groups.settings.group_max_size = 1;
    bench.restart();
    let first = bench.join(&b.member_id);
    assert_eq!(answer(bench.join(&a.member_id)).error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);
    assert_eq!(answer(first).members.len(), 1);
}

#[test]
fn what_could_not_be_stored_is_refused() {
    let (mut bench, huge) = (Bench::new(), Bytes::from(vec![0; 33 << 20]));
    let heavy = join_request("").protocols([protocol("range", &[]).metadata(huge.clone())]);
    assert_eq!(answer(bench.join_at(3, heavy)).error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);

    let a = answer(bench.join(""));
    let refused = answer(bench.sync(&a, &[(&a.member_id, huge)]));
    assert_eq!(refused.error_code, ErrorCode::UNKNOWN_SERVER_ERROR);
    assert_eq!(bench.state(), "classic PreparingRebalance");
}

#[test]
fn the_longest_instance_id_still_gives_a_member_id_that_can_be_stored() {
    let mut bench = Bench::new();
    let a = answer(bench.join_at(5, join_request("").group_instance_id("é".repeat(16_383))));
    answer(bench.sync(&a, &[]));
    bench.restart();
    assert_eq!(bench.heartbeat(&a), Ok(()));
}
