use super::*;

const RETENTION: Duration = Duration::from_secs(60);
const SECOND: Duration = Duration::from_secs(1);

fn forgetful() -> Bench {
    Bench::with(&[
        ("offsets.retention.minutes", "1"),
        ("offsets.retention.check.interval.ms", "1000"),
    ])
}

fn commit_all(
    bench: &mut Bench,
    retention_ms: i64,
    offsets: Vec<NewOffset>,
) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
    let commit = Commit { group_id: G, by: committer("", -1), retention_ms, offsets };
    bench.run(|groups, step, _| groups.commit(step, commit))
}

fn send_to_transaction(bench: &mut Bench, producer_id: i64, offset: i64) {
    bench.commit_as(committer("", -1), Some(producer_id), 0, offset).unwrap();
}

fn end(bench: &mut Bench, producer_id: i64, outcome: Outcome) {
    bench.groups.apply_marker(producer_id, outcome);
    bench.log.push(Entry::Marker(producer_id, outcome));
}

fn delete_offset(bench: &mut Bench, topic: &str) -> Result<(), ErrorCode> {
    bench.run(|groups, step, _| groups.delete_offsets(step, &G, vec![(topic.into(), 0)]))?[0]
}

fn delete_group(bench: &mut Bench) -> Result<(), ErrorCode> {
    bench.run(|groups, step, _| groups.delete(step, &G))
}

/// A group of either kind with one member, and the offset 5 in `t` and in `old`, to which it does
/// not subscribe. The closure keeps the member in the group, or has it leave.
fn occupied(is_classic: bool) -> (Bench, impl Fn(&mut Bench, bool)) {
    let mut bench = forgetful();
    bench.topics.set("old", 1);
    let offsets = vec![bench.new_offset("t", 0, 5), bench.new_offset("old", 0, 5)];
    commit_all(&mut bench, -1, offsets).unwrap();
    let classic = is_classic.then(|| answer(bench.join("")));
    match &classic {
        Some(member) => drop(answer(bench.sync(member, &[]))),
        None => drop(bench.told(joining("a"))),
    }
    (bench, move |bench: &mut Bench, stays| match &classic {
        Some(member) if stays => bench.heartbeat(member).unwrap(),
        Some(member) => bench.leave(&member.member_id, None).unwrap(),
        None => drop(bench.told(staying("a", if stays { 2 } else { -1 }))),
    })
}

#[test]
fn a_client_outside_the_group_commits_only_while_it_has_no_members() {
    let mut bench = Bench::new();
    assert_eq!((bench.offset(), bench.state().as_str()), (-1, "gone"));
    assert_eq!(bench.commit("", -1, 3), Ok(()));
    assert_eq!((bench.offset(), bench.state().as_str()), (3, "classic Empty"));
    bench.stable_pair();
    assert_eq!(bench.commit("", -1, 4), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(bench.offset(), 3);
}

#[test]
fn a_member_of_a_group_that_does_not_exist_gets_the_code_that_its_version_knows() {
    let mut bench = Bench::new();
    assert_eq!(bench.commit("a", 1, 3), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    let older = Committer { knows_epochs: false, ..committer("a", 1) };
    assert_eq!(bench.commit_as(older, None, 0, 3), Err(ErrorCode::ILLEGAL_GENERATION));
}

#[test]
fn a_note_that_is_too_long_fails_only_its_own_offset() {
    let mut bench = Bench::with(&[("offset.metadata.max.bytes", "2")]);
    let noted = |partition, note: &str| NewOffset {
        metadata: note.into(),
        ..bench.new_offset("t", partition, 1)
    };
    let offsets = vec![noted(1, "abc"), noted(0, "éé")];
    let outcomes = commit_all(&mut bench, -1, offsets).unwrap();
    assert_eq!(outcomes, [Err(ErrorCode::OFFSET_METADATA_TOO_LARGE), Ok(())]);
    assert_eq!(bench.offset(), 1);
}

#[test]
fn a_commit_that_would_take_too_much_room_is_refused_whole() {
    let mut bench = Bench::new();
    let noted = NewOffset { metadata: "x".repeat(4096).into(), ..bench.new_offset("t", 0, 1) };
    let refused = commit_all(&mut bench, -1, vec![noted; 10_000]);
    assert_eq!((refused, bench.log.len()), (Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE), 0));
}

#[test]
fn an_offset_in_a_transaction_appears_on_commit_and_never_on_abort() {
    for (outcome, in_the_end) in [(Outcome::Commit, 42), (Outcome::Abort, 10)] {
        let mut bench = Bench::new();
        bench.commit("", -1, 10).unwrap();
        send_to_transaction(&mut bench, 7, 42);
        end(&mut bench, 8, Outcome::Commit);
        for _ in 0..2 {
            assert_eq!(bench.fetch("t", true), Err(ErrorCode::UNSTABLE_OFFSET_COMMIT));
            assert_eq!(bench.fetch("t", false), Ok(10));
            bench.restart();
        }
        end(&mut bench, 7, outcome);
        for _ in 0..2 {
            assert_eq!(bench.fetch("t", true), Ok(in_the_end));
            end(&mut bench, 7, Outcome::Commit);
            bench.restart();
        }
    }
}

#[test]
fn the_later_record_wins_whichever_transaction_ends_last() {
    let mut bench = Bench::new();
    send_to_transaction(&mut bench, 1, 10);
    bench.commit("", -1, 20).unwrap();
    end(&mut bench, 1, Outcome::Commit);
    assert_eq!(bench.offset(), 20);

    send_to_transaction(&mut bench, 1, 30);
    send_to_transaction(&mut bench, 2, 40);
    end(&mut bench, 2, Outcome::Commit);
    end(&mut bench, 1, Outcome::Commit);
    assert_eq!(bench.offset(), 40);
    bench.restart();
    assert_eq!(bench.offset(), 40);
}

#[test]
fn a_transaction_is_refused_the_offsets_of_a_member_that_has_been_replaced() {
    let mut bench = Bench::new();
    let [a, _] = bench.stable_pair();
    let mut send = |id: &str, epoch| bench.commit_as(committer(id, epoch), Some(7), 0, 1);
    assert_eq!(send(&a.member_id, 1), Err(ErrorCode::ILLEGAL_GENERATION));
    assert_eq!(send("zombie", 2), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!([send(&a.member_id, 2), send("", -1)], [Ok(()); 2]);
}

#[test]
fn offsets_age_only_while_nobody_subscribes_and_the_group_goes_with_the_last() {
    for is_classic in [true, false] {
        let (mut bench, call) = occupied(is_classic);
        for _ in 0..24 {
            call(&mut bench, true);
            bench.wait(5 * SECOND);
        }
        assert_eq!((bench.offset(), bench.fetch("old", false)), (5, Ok(-1)));

        call(&mut bench, false);
        bench.restart();
        bench.wait(RETENTION - SECOND);
        assert_eq!(bench.offset(), 5);
        bench.wait(SECOND);
        assert_eq!((bench.offset(), bench.state().as_str()), (-1, "gone"));
        bench.compact(false);
        assert_eq!((bench.log.len(), bench.groups.poll_timeout()), (0, None));
    }
}

#[test]
fn an_old_client_may_choose_its_own_retention() {
    let mut bench = forgetful();
    let offsets = vec![bench.new_offset("t", 0, 5)];
    commit_all(&mut bench, 120_000, offsets).unwrap();
    bench.restart();
    bench.wait(2 * RETENTION - SECOND);
    assert_eq!(bench.offset(), 5);
    bench.wait(SECOND);
    assert_eq!(bench.offset(), -1);
}

#[test]
fn an_open_transaction_keeps_its_place_from_expiring_but_not_from_being_deleted() {
    let mut bench = forgetful();
    bench.commit("", -1, 10).unwrap();
    send_to_transaction(&mut bench, 7, 42);
    bench.wait(2 * RETENTION);
    assert_eq!(bench.offset(), 10);
    delete_group(&mut bench).unwrap();
    end(&mut bench, 7, Outcome::Commit);
    bench.restart();
    assert_eq!((bench.fetch("t", true), bench.state().as_str()), (Ok(-1), "gone"));
}

#[test]
fn only_what_is_not_in_use_can_be_deleted_and_it_stays_deleted() {
    for is_classic in [true, false] {
        let (mut bench, call) = occupied(is_classic);
        assert_eq!(delete_group(&mut bench), Err(ErrorCode::NON_EMPTY_GROUP));
        assert_eq!(delete_offset(&mut bench, "t"), Err(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC));
        assert_eq!(delete_offset(&mut bench, "old"), Ok(()));
        bench.restart();
        assert_eq!((bench.offset(), bench.fetch("old", false)), (5, Ok(-1)));

        call(&mut bench, false);
        assert_eq!(delete_group(&mut bench), Ok(()));
        for _ in 0..2 {
            assert_eq!(delete_group(&mut bench), Err(ErrorCode::GROUP_ID_NOT_FOUND));
            assert_eq!(delete_offset(&mut bench, "t"), Err(ErrorCode::GROUP_ID_NOT_FOUND));
            assert_eq!(bench.offset(), -1);
            bench.restart();
        }
    }
}

#[test]
fn offsets_are_kept_for_members_whose_subscriptions_cannot_be_read() {
    let mut bench = forgetful();
    bench.commit("", -1, 5).unwrap();
    let worker = join_request("").protocol_type("connect").session_timeout_ms(600_000);
    let worker = answer(bench.join_at(3, worker));
    answer(bench.sync(&worker, &[]));
    bench.wait(2 * RETENTION);
    assert_eq!(delete_offset(&mut bench, "t"), Err(ErrorCode::NON_EMPTY_GROUP));
    assert_eq!(bench.offset(), 5);
}

#[test]
fn a_new_topic_neither_inherits_the_offsets_of_its_namesake_nor_loses_its_own_with_them() {
    let mut bench = Bench::new();
    bench.commit("", -1, 5).unwrap();
    let old_id = bench.topics.all["t"].0;
    bench.topics.remove("t");
    bench.topics.set("t", 1);
    assert_eq!(bench.offset(), -1);

    bench.commit("", -1, 1).unwrap();
    bench.run(|groups, step, _| groups.forget_topic(step, "t", old_id));
    assert_eq!(bench.offset(), 1);
}
