use super::*;

fn instance(name: &str) -> JoinGroupRequest {
    join_request("").group_instance_id(name)
}

#[test]
fn a_classic_heir_gets_the_old_assignment_without_a_rebalance_and_fences_its_forebear() {
    let mut bench = Bench::new();
    let [a, old] = bench.stable_pair_of([instance("a"), instance("b")]);
    let heir = answer(bench.join_at(5, instance("b")));
    assert_eq!((heir.error_code, heir.generation_id), (ErrorCode::NONE, old.generation_id));
    assert!(heir.member_id.starts_with("b-") && heir.member_id != old.member_id);
    for _ in 0..2 {
        assert_eq!(answer(bench.sync(&heir, &[])).assignment, share(&[2, 3]));
        assert_eq!(bench.heartbeat_as(&a, Some("a")), Ok(()));
        assert_eq!(bench.heartbeat_as(&old, Some("b")), Err(ErrorCode::FENCED_INSTANCE_ID));
        bench.restart();
    }
}

#[test]
fn a_leaders_heir_is_kept_from_assigning() {
    let mut bench = Bench::new();
    bench.stable_pair_of([instance("a"), instance("b")]);
    let told = answer(bench.join_at(9, instance("a")));
    assert!(told.skip_assignment && told.leader == told.member_id && told.members.len() == 2);
    let misled = answer(bench.join_at(8, instance("a")));
    assert_eq!((misled.leader, misled.members.len()), (told.member_id, 0));
}

#[test]
fn an_heir_that_comes_before_the_assignment_starts_a_rebalance() {
    let mut bench = Bench::new();
    let [a, b] = bench.joined_pair([instance("a"), instance("b")]);
    let forebear = bench.sync(&b, &[]);
    let heir = bench.join_at(5, instance("b"));
    assert_eq!(answer(forebear).error_code, ErrorCode::FENCED_INSTANCE_ID);
    answer(bench.join_at(5, instance("a").member_id(a.member_id)));
    assert_eq!(answer(heir).generation_id, 3);
}

#[test]
fn a_static_member_that_misses_a_rebalance_keeps_its_place_but_not_the_lead() {
    let mut bench = Bench::new();
    let patient = instance("a").session_timeout_ms(600_000);
    let [_, b] = bench.stable_pair_of([patient, instance("b")]);
    let changed = instance("b").member_id(&b.member_id).protocols([protocol("range", &[2])]);
    let parked = bench.join_at(5, changed);
    bench.wait(REBALANCE);
    let joined = answer(parked);
    assert_eq!((joined.leader, joined.members.len()), (b.member_id, 2));
}

#[test]
fn an_operator_removes_a_static_member_by_its_instance_id() {
    let mut bench = Bench::new();
    let [a, _] = bench.stable_pair_of([instance("a"), instance("b")]);
    assert_eq!(bench.leave("", Some("c")), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(bench.leave("other", Some("b")), Err(ErrorCode::FENCED_INSTANCE_ID));
    assert_eq!(bench.heartbeat(&a), Ok(()));
    assert_eq!(bench.leave("", Some("b")), Ok(()));
    assert_eq!(bench.heartbeat(&a), Err(ErrorCode::REBALANCE_IN_PROGRESS));
}

#[test]
fn in_a_consumer_group_an_heir_must_wait_until_its_forebear_has_left() {
    let mut bench = Bench::with(&[("group.consumer.max.size", "1")]);
    let (epoch, all) = bench.told(joining("old").instance_id("i"));
    let heir = joining("new").instance_id("i");
    assert_eq!(bench.beat(heir.clone()), Err(ErrorCode::UNRELEASED_INSTANCE_ID));

    assert_eq!(bench.told(staying("old", -2).instance_id("i")), (-2, None));
    bench.restart();
    assert_eq!(bench.told(heir), (epoch, all));
    let forebear = staying("old", epoch).instance_id("i");
    assert_eq!(bench.beat(forebear), Err(ErrorCode::FENCED_INSTANCE_ID));
}

#[test]
fn the_partitions_of_a_static_member_that_has_left_wait_for_it_until_its_session_ends() {
    let mut bench = Bench::new();
    bench.told(joining("a").instance_id("i"));
    bench.told(staying("a", -2).instance_id("i"));
    bench.wait(CONSUMER_SESSION - TICK);
    assert_eq!(bench.told(joining("b")), (3, Some(vec![])));
    bench.wait(TICK);
    assert_eq!(bench.told(staying("b", 3)), (4, Some(vec![0, 1, 2, 3])));
}
