"""Transactions, as older clients run them and as those of KIP-890 do."""

from typing import Any

from harness import wait_until
from parity.batches import TRANSACTIONAL, batch
from parity.codec import Struct
from parity.groups import fetch_offsets, offsets
from parity.peer import Peer, scenario
from parity.records import Topic, fetch, list_offsets, produce


class Producer:
    def __init__(self, peer: Peer, topic: Topic) -> None:
        self.peer, self.topic, self.name = peer, topic, peer.name("txn")
        self.id = self.epoch = -1

    def fields(self, **changes: Any) -> Struct:
        return {
            "TransactionalId": self.name,
            "ProducerId": self.id,
            "ProducerEpoch": self.epoch,
            **changes,
        }

    def adopt(self, reply: Struct) -> None:
        if reply.get("ProducerId", -1) >= 0:
            self.id, self.epoch = reply["ProducerId"], reply["ProducerEpoch"]

    def init(self, case: str, **changes: Any) -> None:
        fields = {"TransactionalId": self.name, "TransactionTimeoutMs": 600_000, **changes}
        self.adopt(self.peer.ask("InitProducerId", case, **fields))

    def add(self, case: str, *partitions: int, **changes: Any) -> None:
        fields = self.fields(
            Topics=[{"Name": self.topic[0], "Partitions": [*partitions]}], **changes
        )
        older = {
            f"V3AndBelow{name}": value for name, value in fields.items() if name != "VerifyOnly"
        }
        self.peer.ask("AddPartitionsToTxn", case, Transactions=[fields], **older)

    def write(
        self, case: str, partition: int, sequence: int, version: int, epoch: int | None = None
    ) -> None:
        producer = (self.id, self.epoch if epoch is None else epoch)
        records = batch(b"a", attributes=TRANSACTIONAL, producer=producer, sequence=sequence)
        request = produce(self.topic, (partition, records), TransactionalId=self.name)
        self.peer.note("Produce", case, self.peer.quietly("Produce", version, **request))

    def end(self, case: str, commit: bool, **changes: Any) -> None:
        self.adopt(self.peer.ask("EndTxn", case, Committed=commit, **self.fields(**changes)))

        def has_ended() -> bool:
            reply = self.peer.quietly("DescribeTransactions", TransactionalIds=[self.name])
            return not reply["TransactionStates"][0]["TransactionState"].startswith("Prepare")

        wait_until(has_ended, "the markers")

    def look(self, when: str) -> None:
        peer = self.peer
        peer.ask("Fetch", when, **fetch(self.topic, (0, 0), (1, 0), IsolationLevel=1))
        peer.ask("ListOffsets", when, **list_offsets(self.topic[0], (0, -1), IsolationLevel=1))
        peer.ask("DescribeTransactions", when, TransactionalIds=[self.name, "missing", ""])
        peer.ask("ListTransactions", when, ProducerIdFilters=[self.id])


@scenario(
    "InitProducerId",
    "AddPartitionsToTxn",
    "AddOffsetsToTxn",
    "TxnOffsetCommit",
    "EndTxn",
    "ListTransactions",
)
def transactions(peer: Peer) -> None:
    topic, group = peer.create("t", retention_ms=-1), peer.name("g")
    producer = Producer(peer, topic)
    # From these versions on, a write joins the transaction by itself and each end bumps the epoch.
    is_new = peer.versions["EndTxn"] >= 5
    version = 12 if is_new else 11

    peer.ask("InitProducerId", "idempotent", TransactionalId=None)
    peer.ask("InitProducerId", "half an identity", TransactionalId=None, ProducerId=5)
    producer.init("empty id", TransactionalId="")
    producer.init("long timeout", TransactionTimeoutMs=1_000_000)
    producer.init("no timeout", TransactionTimeoutMs=0)
    producer.init("first")
    producer.look("empty")
    producer.end("commit of nothing", True)

    producer.add("no such partition", 0, 9)
    producer.add("wrong id", 0, ProducerId=producer.id + 500)
    producer.add("wrong epoch", 0, ProducerEpoch=9)
    producer.add("no such transaction", 0, TransactionalId="missing")
    producer.add("good", 0)
    if peer.versions["AddPartitionsToTxn"] >= 4:
        producer.add("verify", 0, 1, VerifyOnly=True)
    producer.write("added", 0, 0, version)
    producer.write("not added", 1, 0, version)

    commit = producer.fields(GroupId=group, Topics=offsets(topic[0], 0, 9))
    if not is_new:
        peer.ask("TxnOffsetCommit", "not added", **commit)
    peer.ask("AddOffsetsToTxn", "wrong epoch", **producer.fields(GroupId=group, ProducerEpoch=9))
    peer.ask("AddOffsetsToTxn", "good", **producer.fields(GroupId=group))
    peer.ask("TxnOffsetCommit", "good", **commit)
    peer.ask(
        "TxnOffsetCommit", "stranger", MemberId="stranger", GenerationIdOrMemberEpoch=1, **commit
    )
    for stable in (False, True):
        fetch_offsets(peer, f"pending, {stable}", group, topic[0], stable)
    producer.look("open")
    cases: dict[str, Struct] = {
        "state": {"StateFilters": ["Ongoing", "Confused"]},
        "other state": {"StateFilters": ["Empty"]},
        "age": {"DurationFilter": 10**9},
        "pattern": {"TransactionalIdPattern": ".*-txn"},
        "bad pattern": {"TransactionalIdPattern": "("},
    }
    for case, filters in cases.items():
        peer.ask("ListTransactions", case, ProducerIdFilters=[producer.id], **filters)

    epoch = producer.epoch
    producer.end("wrong epoch", True, ProducerEpoch=9)
    producer.end("wrong id", True, ProducerId=producer.id + 500)
    producer.end("commit", True)
    producer.end("commit again", True, ProducerEpoch=epoch)
    producer.end("abort after commit", False, ProducerEpoch=epoch)
    producer.write("late", 0, 1, version, epoch)
    fetch_offsets(peer, "committed", group, topic[0], stable=True)
    producer.look("committed")

    producer.add("second", 0)
    producer.write("second", 0, 0 if is_new else 1, version)
    producer.end("abort", False)
    producer.look("aborted")

    producer.add("third", 0)
    producer.write("third", 0, 0 if is_new else 2, version)
    epoch = producer.epoch
    producer.init("successor")
    producer.write("fenced", 0, 1 if is_new else 3, version, epoch)
    producer.end("fenced", True, ProducerEpoch=epoch)
    producer.look("taken over")
    if peer.versions["InitProducerId"] >= 3:
        producer.init("fenced", ProducerId=producer.id, ProducerEpoch=epoch)
        epoch = producer.epoch
        for case in ("bump", "bump again"):
            producer.init(case, ProducerId=producer.id, ProducerEpoch=epoch)


@scenario("DescribeProducers", "WriteTxnMarkers")
def aborting_by_hand(peer: Peer) -> None:
    topic = peer.create("t", retention_ms=-1)
    producer = Producer(peer, topic)
    producer.init("first")
    producer.init("second")
    producer.write("hanging", 0, 0, 12)
    topics = [{"Name": name, "PartitionIndexes": [0, 1, 9]} for name in (topic[0], "missing")]
    peer.ask("DescribeProducers", "open", Topics=topics)
    for case, epoch in {"old epoch": 0, "abort": producer.epoch}.items():
        asked = [{"Name": topic[0], "PartitionIndexes": [0, 9]}]
        marker = {"ProducerId": producer.id, "ProducerEpoch": epoch, "Topics": asked}
        peer.ask("WriteTxnMarkers", case, Markers=[marker])
    peer.ask("Fetch", "aborted", **fetch(topic, (0, 0), IsolationLevel=1))
