"""The checker of scripts/torture, on histories that are small enough to read."""

import pytest

from torture.checker import Kind, check
from torture.events import (
    Aborted,
    Acked,
    Assigned,
    BrokerEnded,
    ClientError,
    CommitAsked,
    Committed,
    FaultEnded,
    GaveUp,
    OffsetsAsked,
    OffsetsSeen,
    OffsetsSent,
    OffsetsStored,
    Planned,
    Read,
    ReadBack,
    Sent,
    Subscribed,
)
from torture.history import History, Recorder
from torture.workloads.base import name_of, value_of

NO_PLAN = Planned("campaign", 1, [], {})


def anomalies(*events, log="", copies="", plan=NO_PLAN):
    """Each letter is a record. `log` is what t-0 holds in the end, with a dot for a gap."""
    history = [
        plan,
        *events,
        Subscribed("last", "last", ["t", "out"], True),
        read("last", log),
        read("last", copies, partition="out-0"),
        ReadBack("last"),
    ]
    return dict(check(history).counts)


def read(by, log, partition="t-0"):
    return Read(by, partition, [(offset, each) for offset, each in enumerate(log) if each != "."])


def sent(records, transaction=None, stream="w"):
    return Sent("w", "t", list(records), stream, transaction)


def acked(records):
    """Without their offsets, as AMPS does."""
    return Acked("w", [(each, None, None) for each in records])


def reader(name="r", committed=True, topics=()):
    return Subscribed(name, "group", list(topics), committed)


ASKED, COMMITTED, ABORTED = CommitAsked("w", "T"), Committed("w", "T"), Aborted("w", "T")


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("abc", {}),
        ("a.b.c", {}),
        ("ac", {Kind.LOST: 1}),
        ("", {Kind.LOST: 3}),
        ("abcb", {Kind.DUPLICATED: 1}),
        ("acb", {Kind.REORDERED: 1}),
        ("abcx", {Kind.NEVER_SENT: 1}),
    ],
)
def test_acknowledged_records(log, expected):
    assert anomalies(sent("abc"), acked("abc"), log=log) == expected


@pytest.mark.parametrize(
    ("log", "expected"),
    [("ab", {}), ("b", {}), ("", {}), ("aa", {Kind.DUPLICATED: 1}), ("ba", {Kind.REORDERED: 1})],
)
def test_unanswered_records_may_be_absent_and_nothing_worse(log, expected):
    assert anomalies(sent("ab"), ClientError("w", "timed out"), log=log) == expected


def test_an_unanswered_record_must_stay_once_it_has_been_read():
    assert anomalies(sent("a"), reader(), read("r", "a"), log="") == {Kind.LOST: 1}


def test_order_is_promised_only_within_a_stream():
    assert anomalies(sent("a"), sent("b", stream="other"), log="ba") == {}
    assert anomalies(sent("ab", stream=None), log="ba") == {}


def test_a_record_in_the_wrong_topic_was_never_sent_there():
    assert anomalies(sent("a"), copies="a") == {Kind.NEVER_SENT: 1}


def test_an_offset_keeps_the_record_that_was_acknowledged_or_read_there():
    expected = {Kind.CHANGED: 1, Kind.LOST: 1}
    assert anomalies(sent("ab"), Acked("w", [("a", "t-0", 0)]), log="b") == expected
    assert anomalies(sent("ab"), reader(), read("r", "a"), log="b") == expected


@pytest.mark.parametrize(
    ("ending", "log", "expected"),
    [
        ([ASKED, COMMITTED], "ab", {}),
        ([ASKED, COMMITTED], "", {Kind.LOST: 2}),
        ([ASKED, COMMITTED], "a", {Kind.LOST: 1, Kind.PARTIAL_TRANSACTION: 1}),
        ([ABORTED], "", {}),
        ([ABORTED], "ab", {Kind.ABORTED_VISIBLE: 2}),
        ([ASKED, ABORTED], "ab", {Kind.ABORTED_VISIBLE: 2}),
        # No answer to the commit.
        ([ASKED], "ab", {}),
        ([ASKED], "", {}),
        ([ASKED], "b", {Kind.PARTIAL_TRANSACTION: 1}),
        # Left open.
        ([], "", {}),
        ([], "ab", {Kind.ABORTED_VISIBLE: 2}),
    ],
)
def test_transactions(ending, log, expected):
    assert anomalies(sent("ab", "T"), acked("ab"), *ending, log=log) == expected


def test_only_an_uncommitted_reader_may_see_an_open_transaction():
    story = [sent("a", "T"), read("r", "a"), ASKED, COMMITTED]
    assert anomalies(reader(), *story, log="a") == {Kind.ABORTED_VISIBLE: 1}
    assert anomalies(reader(committed=False), *story, log="a") == {}


def test_a_committed_reader_settles_an_unknown_outcome():
    story = [sent("a", "T"), ASKED, read("r", "a")]
    assert anomalies(reader(), *story, log="") == {Kind.LOST: 1}
    assert anomalies(reader(committed=False), *story, log="") == {}


@pytest.mark.parametrize(
    ("sources", "expected"),
    [("ab", {}), ("a", {Kind.LOST: 1}), ("aba", {Kind.DUPLICATED: 1}), ("ba", {Kind.REORDERED: 1})],
)
def test_each_record_is_copied_once(sources, expected):
    copies = "xyz"[: len(sources)]
    story = [
        sent("ab"),
        Subscribed("w", "copiers", ["t"], True, "out"),
        read("w", "ab"),
        Sent("w", "out", ["v"], None, "earlier", ["a"]),
        Aborted("w", "earlier"),
        Sent("w", "out", list(copies), None, "T", list(sources)),
        ASKED,
    ]
    assert anomalies(*story, log="ab", copies=copies) == expected


def test_a_group_reads_everything_between_its_members():
    story = [sent("abc"), reader("r", topics="t"), reader("s", topics="t"), read("r", "a")]
    assert anomalies(*story, read("s", ".bc"), log="abc") == {}
    assert anomalies(*story, read("s", "..c"), log="abc") == {Kind.SKIPPED: 1}


def test_a_reader_goes_back_only_after_an_assignment():
    story = [sent("ab"), reader(), read("r", "ab")]
    assert anomalies(*story, read("r", "a"), log="ab") == {Kind.REORDERED: 1}
    assert anomalies(*story, read("r", ".b"), log="ab") == {Kind.DUPLICATED: 1}
    assert anomalies(*story, Assigned("r", ["t-0"]), read("r", "ab"), log="ab") == {}


def commit(offset, by="r", transaction=None):
    return OffsetsSent(by, {"t-0": offset}, transaction)


def stored(offset):
    return [commit(offset), OffsetsStored("r")]


def told(offset):
    return [OffsetsAsked("s"), OffsetsSeen("s", {"t-0": offset})]


BACK = {Kind.OFFSET_WENT_BACK: 1}
OFFSETS = {
    "forward": ([*told(-1), *stored(1), *told(1), *stored(2), *told(2)], {}),
    "back": ([*stored(1), *stored(2), *told(1), *told(1)], BACK),
    "gone": ([*stored(1), *told(-1)], BACK),
    "stored by a zombie": ([*stored(2), commit(1, "s"), OffsetsStored("s")], BACK),
    "resumed too early": ([*stored(2), Assigned("s", ["t-0"]), read("s", ".b")], BACK),
    "asked before the answer": ([*stored(1), commit(2), told(1)[0], stored(2)[1], told(1)[1]], {}),
    "unanswered and absent": ([*stored(1), commit(2), *told(1)], {}),
    "unanswered and late": ([commit(1), *stored(2), *told(1)], {}),
    "unanswered, seen and gone": ([*stored(1), commit(2), *told(2), *told(1)], BACK),
    "of an unknown transaction": ([commit(1, transaction="T"), ASKED, *told(1)], {}),
    "of an aborted transaction": (
        [commit(1, transaction="T"), ABORTED, *told(1)],
        {Kind.ABORTED_VISIBLE: 1},
    ),
}


@pytest.mark.parametrize("case", OFFSETS)
def test_group_offsets(case):
    story, expected = OFFSETS[case]
    assert anomalies(sent("ab"), reader("r"), reader("s"), *story, log="ab") == expected


def test_every_workload_must_outlast_the_faults():
    plan, fault = Planned("campaign", 1, [], {"w": ["Acked"]}), FaultEnded("kill", "it died")
    assert anomalies(sent("a"), fault, acked("a"), log="a", plan=plan) == {}
    assert anomalies(sent("a"), acked("a"), fault, log="a", plan=plan) == {Kind.NO_PROGRESS: 1}
    assert anomalies(sent("a"), plan=plan) == {Kind.NO_PROGRESS: 1}


def test_every_fault_must_bite_once():
    plan, missed = Planned("campaign", 1, ["kill"], {}), FaultEnded("kill", None)
    assert anomalies(missed, FaultEnded("kill", "it died"), plan=plan) == {}
    assert anomalies(missed, plan=plan) == {Kind.NEVER_BIT: 1}
    assert anomalies(plan=plan) == {Kind.NEVER_BIT: 1}


def test_the_broker_ends_only_as_it_is_told():
    assert anomalies(BrokerEnded("b", -9, -9, []), BrokerEnded("b", 0, 0, [])) == {}
    for ending in [(0, None, []), (1, 0, []), (-9, -9, ["thread 'main' panicked"])]:
        assert anomalies(BrokerEnded("b", *ending)) == {Kind.CRASHED: 1}


def test_a_run_that_broke_off_fails_without_claiming_losses():
    assert anomalies(GaveUp("w", "its client hangs")) == {Kind.INCOMPLETE: 1}
    assert check([NO_PLAN, sent("a"), acked("a")]).counts == {Kind.INCOMPLETE: 1}
    assert set(check([]).counts) == {Kind.INCOMPLETE}


def test_any_altered_byte_changes_a_records_name():
    value = value_of("w:1")
    assert name_of(value) == "w:1"
    for index in range(len(value)):
        assert name_of(value[:index] + b"\xff" + value[index + 1 :]) != "w:1"


def test_a_damaged_history_is_refused(tmp_path):
    path = tmp_path / "history.jsonl"
    recorder = Recorder(path)
    recorder.note(sent("ab", "T"))
    recorder.close()
    assert list(History(path)) == [sent("ab", "T")]
    path.write_text(path.read_text()[:-5])
    with pytest.raises(ValueError, match=":2 is no event"):
        list(History(path))
    path.write_text("amphour torture history 2\n")
    with pytest.raises(ValueError, match="does not begin with"):
        list(History(path))
