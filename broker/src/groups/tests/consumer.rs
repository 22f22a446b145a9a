use super::*;

/// `a` has all of `t` in epoch 2, and has been asked to give 2 and 3 to `b`, which is in epoch 3.
fn handing_over() -> Bench {
    let mut bench = Bench::new();
    assert_eq!(bench.told(joining("a")), (2, Some(vec![0, 1, 2, 3])));
    assert_eq!(bench.told(joining("b")), (3, Some(vec![])));
    assert_eq!(bench.told(staying("a", 2)), (2, Some(vec![0, 1])));
    bench
}

#[test]
fn a_partition_moves_only_after_its_owner_has_let_go() {
    let mut bench = handing_over();
    assert_eq!(bench.told(staying("a", 2)), (2, None));
    assert_eq!(bench.told(bench.owning("a", 2, &[0, 1, 2])), (2, None));
    assert_eq!(bench.told(staying("b", 3)), (3, None));
    assert_eq!(bench.state(), "consumer Reconciling");

    assert_eq!(bench.told(bench.owning("a", 2, &[0, 1])).0, 3);
    assert_eq!(bench.told(staying("b", 3)), (3, Some(vec![2, 3])));
    assert_eq!(bench.state(), "consumer Stable");
}

#[test]
fn a_description_counts_what_a_member_has_yet_to_give_up_and_an_empty_group_is_not_behind() {
    let mut bench = handing_over();
    let a = &bench.groups.describe_consumer(&bench.topics, &G).unwrap().members[0];
    assert_eq!(a.assignment.topic_partitions[0].partitions, [0, 1, 2, 3]);
    assert_eq!(a.target_assignment.topic_partitions[0].partitions, [0, 1]);
    bench.told(staying("a", -1));
    bench.told(staying("b", -1));
    let empty = bench.groups.describe_consumer(&bench.topics, &G).unwrap();
    assert_eq!((empty.group_epoch, empty.assignment_epoch), (5, 5));
}

#[test]
fn heartbeats_in_a_stable_group_write_nothing() {
    let mut bench = Bench::new();
    bench.told(joining("a"));
    let written = bench.log.len();
    bench.topics.set("unrelated", 1);
    assert_eq!(bench.told(staying("a", 2)), (2, None));
    bench.restart();
    assert_eq!(bench.told(staying("a", 2).subscribed_topic_names(["t", "t"])), (2, None));
    assert_eq!(bench.log.len(), written);
}

#[test]
fn a_member_that_does_not_let_go_is_dropped_at_its_rebalance_timeout() {
    let mut bench = handing_over();
    for _ in 0..2 {
        assert_eq!(bench.told(staying("a", 2)), (2, None));
        assert_eq!(bench.told(staying("b", 3)), (3, None));
        bench.wait(REBALANCE / 2);
    }
    assert_eq!(bench.state(), "consumer Assigning");
    assert_eq!(bench.beat(staying("a", 2)), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(bench.told(staying("b", 3)), (4, Some(vec![0, 1, 2, 3])));
}

#[test]
fn a_silent_member_is_dropped_when_its_session_ends() {
    let mut bench = Bench::new();
    bench.told(joining("a"));
    bench.wait(CONSUMER_SESSION - TICK);
    assert_eq!(bench.state(), "consumer Stable");
    bench.wait(TICK);
    assert_eq!(bench.state(), "consumer Empty");
}

#[test]
fn a_lost_reply_is_forgiven_and_any_other_wrong_epoch_is_fenced() {
    let mut bench = handing_over();
    bench.told(bench.owning("a", 2, &[0, 1]));
    assert_eq!(bench.told(bench.owning("a", 2, &[0, 1])), (3, Some(vec![0, 1])));
    for stale in
        [bench.owning("a", 2, &[0, 1, 2]), staying("a", 2), staying("a", 1), staying("a", 4)]
    {
        assert_eq!(bench.beat(stale), Err(ErrorCode::FENCED_MEMBER_EPOCH));
    }
    assert_eq!(bench.told(joining("a")), (3, Some(vec![0, 1])));
}

#[test]
fn topics_that_appear_grow_and_vanish_are_noticed_at_the_next_heartbeat() {
    let mut bench = Bench::new();
    assert_eq!(bench.told(joining("a").subscribed_topic_names(["new"])), (2, Some(vec![])));
    bench.topics.set("new", 1);
    assert_eq!(bench.told(staying("a", 2)), (3, Some(vec![0])));
    bench.restart();
    bench.topics.set("new", 2);
    assert_eq!(bench.told(staying("a", 3)), (4, Some(vec![0, 1])));
    bench.topics.remove("new");
    assert_eq!(bench.told(staying("a", 4)), (4, Some(vec![])));
}

#[test]
fn a_pattern_adds_to_the_named_topics_until_it_is_emptied() {
    let mut bench = Bench::new();
    bench.topics.set("fx-eur", 1);
    let first = joining("a").subscribed_topic_regex("fx-.*");
    assert_eq!(bench.told(first), (2, Some(vec![0, 1, 2, 3, 0])));
    bench.topics.set("fx-usd", 2);
    bench.topics.set("not-fx-gbp", 3);
    assert_eq!(bench.told(staying("a", 2)), (3, Some(vec![0, 1, 2, 3, 0, 0, 1])));
    let emptied = staying("a", 3).subscribed_topic_regex("");
    assert_eq!(bench.told(emptied), (3, Some(vec![0, 1, 2, 3])));
}

#[test]
fn range_gives_a_member_the_same_numbers_in_each_topic() {
    let mut bench = Bench::new();
    bench.topics.set("t", 5);
    bench.topics.set("u", 5);
    for (id, instance_id) in [("a", "second"), ("b", "first")] {
        let request = joining(id).subscribed_topic_names(["t", "u"]);
        bench.told(request.server_assignor("range").instance_id(instance_id));
    }
    let group = bench.groups.describe_consumer(&bench.topics, &G).unwrap();
    assert_eq!(group.assignor_name, "range");
    for (member, expected) in group.members.iter().zip([&[3, 4][..], &[0, 1, 2]]) {
        let topics = &member.target_assignment.topic_partitions;
        assert_eq!(Vec::from_iter(topics.iter().map(|t| &t.partitions[..])), [expected; 2]);
    }
}

#[test]
fn a_commit_from_an_older_epoch_counts_only_in_partitions_held_since_then() {
    let mut bench = handing_over();
    assert_eq!(bench.commit_as(committer("a", 2), None, 3, 1), Ok(()));
    bench.told(bench.owning("a", 2, &[0, 1]));
    bench.told(staying("b", 3));
    bench.restart();
    let stale = Err(ErrorCode::STALE_MEMBER_EPOCH);
    assert_eq!(bench.commit_as(committer("a", 2), None, 0, 1), Ok(()));
    assert_eq!(bench.commit_as(committer("a", 2), None, 3, 1), stale);
    assert_eq!(bench.commit_as(committer("a", 4), None, 0, 1), stale);
    assert_eq!(bench.commit_as(committer("b", 2), None, 3, 1), stale);
    assert_eq!(
        bench.commit_as(committer("b", 2), Some(7), 3, 1),
        Err(ErrorCode::ILLEGAL_GENERATION)
    );
    assert_eq!(bench.commit("", -1, 1), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    let too_old = Committer { knows_epochs: false, ..committer("a", 3) };
    assert_eq!(bench.commit_as(too_old, None, 0, 1), Err(ErrorCode::UNSUPPORTED_VERSION));
}

#[test]
fn a_member_that_fetches_offsets_must_know_its_epoch() {
    let bench = handing_over();
    let fetch = |id: &str, epoch| {
        let request = RequestGroup::default().group_id(G).member_id(id).member_epoch(epoch);
        bench.groups.fetch(&bench.topics, &request, false).err()
    };
    assert_eq!(fetch("a", 2), None);
    assert_eq!(fetch("a", 3), Some(ErrorCode::STALE_MEMBER_EPOCH));
    assert_eq!(fetch("c", 2), Some(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn a_wrong_heartbeat_gets_kafkas_code_and_changes_nothing() {
    let mut bench = Bench::with(&[("group.consumer.max.size", "1")]);
    bench.told(joining("a"));
    let written = bench.log.len();
    let long_names = Vec::from_iter((0..200).map(|n| Str::from(format!("{n:30000}"))));
    for (request, code) in [
        (joining(""), ErrorCode::INVALID_REQUEST),
        (joining("a").group_id(" "), ErrorCode::INVALID_REQUEST),
        (joining("a").instance_id(""), ErrorCode::INVALID_REQUEST),
        (joining("a").rebalance_timeout_ms(-1), ErrorCode::INVALID_REQUEST),
        (joining("a").topic_partitions(None), ErrorCode::INVALID_REQUEST),
        (joining("a").subscribed_topic_names(None), ErrorCode::INVALID_REQUEST),
        (joining("a").subscribed_topic_names(long_names), ErrorCode::INVALID_REQUEST),
        (staying("a", -2), ErrorCode::INVALID_REQUEST),
        (staying("a", -3), ErrorCode::INVALID_REQUEST),
        (joining("a").server_assignor("mine"), ErrorCode::UNSUPPORTED_ASSIGNOR),
        (joining("a").subscribed_topic_regex("["), ErrorCode::INVALID_REGULAR_EXPRESSION),
        (joining("b"), ErrorCode::GROUP_MAX_SIZE_REACHED),
        (staying("b", 2), ErrorCode::UNKNOWN_MEMBER_ID),
        (staying("b", -1), ErrorCode::UNKNOWN_MEMBER_ID),
        (staying("a", 2).group_id("other"), ErrorCode::GROUP_ID_NOT_FOUND),
    ] {
        assert_eq!(bench.beat(request), Err(code));
    }
    assert_eq!(bench.log.len(), written);
}
