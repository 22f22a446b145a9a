"""The rules that the checker of scripts/torture has for a cluster, and its reading of files."""

from random import Random

import pytest

from parity.batches import TRANSACTIONAL, batch
from torture.checker import Kind, check
from torture.cluster.files import cut_tail, held_batches, held_records
from torture.events import (
    Acked,
    FaultEnded,
    Held,
    Led,
    Planned,
    Probed,
    Read,
    ReadBack,
    Refused,
    Sent,
    Settled,
    Subscribed,
)
from torture.wire import REQUEST_TIMED_OUT

NOT_LEADER = 6


def led(leader, epoch):
    return Led("node", "t-0", leader, epoch)


def probe(record, node=1):
    return [Sent("probe", "t", [record]), Probed("probe", node, {record: "t-0"})]


def refused(code):
    return Refused("probe", {"x": code})


def held(node, log, removable=""):
    """Each letter is a record, and a dot is a gap."""
    checksums = [(offset, ord(each)) for offset, each in enumerate(log) if each != "."]
    return Held(node, "t-0", checksums, [log.index(each) for each in removable])


FAILOVER = [led(1, 0), led(2, 1), *probe("x"), refused(REQUEST_TIMED_OUT)]
FULL = [Settled("node", {"t-0": [1, 2]})]
ALIKE = [held("one", "ab"), held("two", "ab")]


def anomalies(story=FAILOVER, settled=FULL, files=ALIKE, log=""):
    history = [
        Planned("campaign", 1, [], {}, nodes=2),
        *story,
        *settled,
        Subscribed("last", "last", ["t"], True),
        Read("last", "t-0", list(enumerate(log))),
        ReadBack("last"),
        *files,
    ]
    return dict(check(history).counts)


def test_a_deposed_leader_acknowledges_only_what_its_successor_has():
    story = [*FAILOVER, *probe("a"), Acked("probe", [("a", "t-0", 0)])]
    assert anomalies(story, log="a") == {}
    assert anomalies(story) == {Kind.DEPOSED_ACK: 1, Kind.LOST: 1}


def test_what_the_rightful_leader_loses_is_only_lost():
    story = [*FAILOVER, *probe("a", node=2), Acked("probe", [("a", "t-0", 0)])]
    assert anomalies(story) == {Kind.LOST: 1}


def test_an_epoch_has_one_leader():
    assert anomalies([*FAILOVER, led(1, 0), led(2, 1)]) == {}
    assert anomalies([*FAILOVER, led(1, 1)]) == {Kind.TWO_LEADERS: 1}


@pytest.mark.parametrize(
    ("story", "missing"),
    [
        (FAILOVER, 0),
        ([led(1, 0), led(2, 1)], 1),
        # It knew that it was a follower.
        ([led(1, 0), led(2, 1), *probe("x"), refused(NOT_LEADER)], 1),
        # It still led when the probe was sent, or led again when it answered.
        ([led(1, 0), *probe("x"), led(2, 1), refused(REQUEST_TIMED_OUT)], 1),
        ([led(1, 0), led(2, 1), *probe("x"), led(1, 2), refused(REQUEST_TIMED_OUT)], 1),
        # A new epoch is no new leader, and neither is old news.
        ([led(1, 1), led(1, 2), led(2, 0), *probe("x"), refused(REQUEST_TIMED_OUT)], 2),
    ],
)
def test_a_run_needs_an_election_and_a_probe_that_a_deposed_leader_took(story, missing):
    assert anomalies(story) == ({Kind.NEVER_BIT: missing} if missing else {})


def test_every_in_sync_set_is_full_after_the_last_fault():
    assert anomalies(settled=[Settled("node", {"t-0": [2]})]) == {Kind.OUT_OF_SYNC: 1}
    assert anomalies(settled=[*FULL, FaultEnded("kill", "it died")]) == {Kind.INCOMPLETE: 1}


@pytest.mark.parametrize(
    ("other", "removable", "differs"),
    [
        ("abc", "", False),
        ("axc", "", True),
        ("ab", "", True),
        ("abcd", "", True),
        (".bc", "", True),
        (".bc", "a", False),
        ("xbc", "a", True),
    ],
)
def test_replicas_hold_the_same(other, removable, differs):
    files = [held("one", "abc", removable), held("two", other)]
    assert anomalies(files=files) == ({Kind.DIVERGED: 1} if differs else {})


def test_a_replica_has_each_offset_once():
    twice = Held("two", "t-0", 2 * ALIKE[0].checksums, [])
    assert anomalies(files=[ALIKE[0], twice]) == {Kind.DIVERGED: 1}


@pytest.mark.parametrize("files", [[], ALIKE[:1]])
def test_replicas_that_were_not_compared_fail_the_run(files):
    assert anomalies(files=files) == {Kind.INCOMPLETE: 1}


def partition(parent, *segments):
    directory = parent / "t-0"
    directory.mkdir(parents=True)
    for number, segment in enumerate(segments):
        (directory / f"{number:020}.log").write_bytes(segment)
    return directory


def test_files_may_differ_in_where_they_roll_and_in_no_byte_of_a_batch(tmp_path):
    first, second = batch(b"a", b"b"), batch(b"c", base_offset=2)
    other_epoch = second[:15] + b"\1" + second[16:]
    one = held_batches("one", partition(tmp_path / "one", first + second), end=3)
    rolled = held_batches("two", partition(tmp_path / "rolled", first, second), end=3)
    altered = held_batches("two", partition(tmp_path / "altered", first, other_epoch), end=3)
    assert anomalies(files=[one, rolled]) == {}
    assert anomalies(files=[one, altered]) == {Kind.DIVERGED: 1}


def test_compaction_may_remove_all_but_each_keys_last_record(tmp_path):
    old, new = batch(b"old"), batch(b"new", base_offset=1)
    undecided = batch(b"v", key=b"other", attributes=TRANSACTIONAL, base_offset=2)
    unsettled = batch(b"v", key=b"late", base_offset=3)
    logs = {"whole": batch(b"old", b"new") + undecided + unsettled, "clean": new, "stale": old}
    whole, clean, stale = (
        held_records(name, partition(tmp_path / name, log), end=3) for name, log in logs.items()
    )
    assert anomalies(files=[whole, clean]) == {}
    assert anomalies(files=[whole, stale]) == {Kind.DIVERGED: 1}


@pytest.mark.parametrize("seed", range(8))
def test_a_shortened_log_is_a_prefix_of_what_it_was(tmp_path, seed):
    segments = [batch(b"a"), batch(b"b", base_offset=1), batch(b"c", base_offset=2)]
    directory = partition(tmp_path, *segments)
    lost = cut_tail(directory, Random(seed))
    left = b"".join(file.read_bytes() for file in sorted(directory.iterdir()))
    assert left == b"".join(segments)[:-lost]
