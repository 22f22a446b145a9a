"""Producing, fetching and finding offsets."""

from typing import Any

from parity.batches import CONTROL, GZIP, TIME, ZSTD, batch
from parity.codec import Struct
from parity.peer import Peer, scenario

Topic = tuple[str, bytes]
MISSING = ("missing", b"\7" * 16)


def produce(topic: Topic, *batches: tuple[int, bytes], **fields: Any) -> Struct:
    data = [{"Index": index, "Records": records} for index, records in batches]
    topics = [{"Name": topic[0], "TopicId": topic[1], "PartitionData": data}]
    return {"Acks": -1, "TimeoutMs": 30_000, "TopicData": topics, **fields}


def fetch(
    topic: Topic, *places: tuple[int, int], each: Struct | None = None, **fields: Any
) -> Struct:
    each = {"PartitionMaxBytes": 1 << 20, **(each or {})}
    partitions = [{"Partition": index, "FetchOffset": offset, **each} for index, offset in places]
    topics = [{"Topic": topic[0], "TopicId": topic[1], "Partitions": partitions}]
    return {"MinBytes": 1, "Topics": topics if places else [], **fields}


def list_offsets(name: str, *asked: tuple[int, int], epoch: int = -1, **fields: Any) -> Struct:
    partitions = [
        {"PartitionIndex": i, "Timestamp": t, "CurrentLeaderEpoch": epoch} for i, t in asked
    ]
    topics = [{"Name": name, "Partitions": partitions}]
    return {"ReplicaId": -1, "TimeoutMs": 30_000, "Topics": topics, **fields}


def filled(peer: Peer) -> Topic:
    """A topic with offsets 0-1 and 2-3 in partition 0, one record in 1, and none in 2."""
    topic = peer.create("t", 3, retention_ms=-1)
    peer.quietly(
        "Produce", **produce(topic, (0, batch(b"a", b"b", times=[100, 300])), (1, batch(b"e")))
    )
    peer.quietly(
        "Produce", **produce(topic, (0, batch(b"c", b"d", times=[200, 250], attributes=GZIP)))
    )
    return topic


@scenario("Produce")
def producing(peer: Peer) -> None:
    topic = peer.create("t", max_message_bytes=300, retention_ms=-1)
    good = batch(b"a", b"b")
    if peer.versions["Produce"] < 3:
        peer.ask("Produce", "on offer but refused", **produce(topic, (0, good)))
        return
    for case, records in {
        "plain": good,
        "gzip": batch(b"a", attributes=GZIP),
        "zstd": batch(b"a", attributes=ZSTD),
        "bad checksum": good[:-1] + b"!",
        "cut short": good[:-1],
        "too large": batch(b"x" * 300),
        "no batch": b"",
        "two batches": good + good,
        "no records": batch(),
        "control": batch(b"a", attributes=CONTROL),
        "base offset": batch(b"a", base_offset=5),
        "wrong count": batch(b"a", last_delta=3),
        "from the future": batch(b"a", times=[1 << 45]),
        "no sequence": batch(b"a", producer=(900_001, 0)),
    }.items():
        peer.ask("Produce", case, **produce(topic, (0, records), (1, good)))
    peer.ask("Produce", "acks 1", **produce(topic, (0, good), Acks=1))
    peer.ask("Produce", "acks 2", **produce(topic, (0, good), Acks=2))
    peer.ask("Produce", "acks 0, refused", **produce(topic, (9, good), Acks=0))
    peer.ask("Produce", "no such partition", **produce(topic, (9, good), (-1, good)))
    peer.ask("Produce", "no such topic", **produce(MISSING, (0, good)))

    compacted = peer.create(
        "compacted", cleanup_policy="compact", message_timestamp_type="LogAppendTime"
    )
    peer.ask("Produce", "keyless", **produce(compacted, (0, batch(b"a", key=None)), (1, good)))

    for case, epoch, sequence in [
        ("first", 1, 0),
        ("next", 1, 1),
        ("resent", 1, 0),
        ("gap", 1, 5),
        ("old epoch", 0, 2),
        ("new epoch, not from 0", 2, 5),
        ("new epoch", 2, 0),
    ]:
        records = batch(b"a", producer=(900_000, epoch), sequence=sequence)
        peer.ask("Produce", case, **produce(topic, (0, records)))
    stranger = batch(b"a", producer=(900_002, 0), sequence=7)
    peer.ask("Produce", "unknown producer", **produce(topic, (0, stranger)))


@scenario("Fetch")
def fetching(peer: Peer) -> None:
    topic = filled(peer)
    for case, request in {
        "all": fetch(topic, (0, 0), (1, 0), (2, 0)),
        "inside a batch": fetch(topic, (0, 3)),
        "at the end": fetch(topic, (0, 4), MaxWaitMs=10),
        "outside": fetch(topic, (0, 5), (1, -1)),
        "committed": fetch(topic, (0, 0), (2, 0), IsolationLevel=1),
        "small partition limit": fetch(
            topic, (2, 0), (0, 0), (1, 0), each={"PartitionMaxBytes": 9}
        ),
        "small reply limit": fetch(topic, (0, 0), (1, 0), MaxBytes=9),
        "limit inside a batch": fetch(topic, (0, 0), each={"PartitionMaxBytes": 110}),
        "current epoch": fetch(
            topic, (0, 4), each={"CurrentLeaderEpoch": 0, "LastFetchedEpoch": 0}
        ),
        "later epoch": fetch(topic, (0, 0), each={"CurrentLeaderEpoch": 1}),
        "diverged": fetch(topic, (0, 9), each={"LastFetchedEpoch": 0}),
        "no such partition": fetch(topic, (9, 0), (1, 0)),
        "no such topic": fetch(MISSING, (0, 0)),
        "nothing": fetch(topic),
    }.items():
        peer.ask("Fetch", case, **request)
    if peer.versions["Fetch"] < 7:
        return
    session = peer.ask("Fetch", "session", **fetch(topic, (0, 4), (1, 1), SessionEpoch=0))[
        "SessionId"
    ]
    peer.ask("Fetch", "no news", **fetch(topic, SessionId=session, SessionEpoch=1))
    peer.quietly("Produce", **produce(topic, (1, batch(b"f"))))
    peer.ask("Fetch", "news", **fetch(topic, (2, 0), SessionId=session, SessionEpoch=2))
    forget = [{"Topic": topic[0], "TopicId": topic[1], "Partitions": [1]}]
    peer.ask(
        "Fetch",
        "forget",
        **fetch(topic, SessionId=session, SessionEpoch=3, ForgottenTopicsData=forget),
    )
    peer.ask("Fetch", "wrong epoch", **fetch(topic, SessionId=session, SessionEpoch=9))
    peer.ask("Fetch", "close", **fetch(topic, (0, 4), SessionId=session, SessionEpoch=-1))
    peer.ask("Fetch", "closed", **fetch(topic, SessionId=session, SessionEpoch=4))


@scenario("ListOffsets", "OffsetForLeaderEpoch", "DeleteRecords")
def finding_offsets(peer: Peer) -> None:
    name, _ = filled(peer)
    for time in (-1, -2, -3, -4, -5, -9, 0, TIME + 150, TIME + 301):
        peer.ask(
            "ListOffsets", f"time {time}", **list_offsets(name, (0, time), (2, time), (9, time))
        )
    peer.ask("ListOffsets", "twice", **list_offsets(name, (0, -1), (0, -2)))
    peer.ask("ListOffsets", "later epoch", **list_offsets(name, (0, -1), epoch=1))
    peer.ask("ListOffsets", "no such topic", **list_offsets("missing", (0, -1)))

    for current, epoch in [(-1, 0), (0, 0), (1, 0), (0, 1), (0, -1)]:
        asked = [
            {"Partition": p, "CurrentLeaderEpoch": current, "LeaderEpoch": epoch} for p in (0, 2, 9)
        ]
        topics = [{"Topic": topic, "Partitions": asked} for topic in (name, "missing")]
        peer.ask("OffsetForLeaderEpoch", f"{epoch} at {current}", ReplicaId=-1, Topics=topics)

    compacted, _ = peer.create("compacted", cleanup_policy="compact")
    for offset in (5, -2, 1, 0, -1):
        asked = [{"PartitionIndex": partition, "Offset": offset} for partition in (0, 9)]
        topics = [{"Name": topic, "Partitions": asked} for topic in (name, compacted, "missing")]
        peer.ask("DeleteRecords", f"before {offset}", Topics=topics, TimeoutMs=30_000)
        for time in (-2, 0):
            peer.ask(
                "ListOffsets", f"{time} after deleting {offset}", **list_offsets(name, (0, time))
            )
