"""What every check needs to know of the whole run."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import StrEnum
from sys import intern
from typing import NamedTuple

from torture import events


class Kind(StrEnum):
    LOST = "lost"
    DUPLICATED = "duplicated"
    REORDERED = "reordered"
    ABORTED_VISIBLE = "aborted but visible"
    PARTIAL_TRANSACTION = "partial transaction"
    CHANGED = "changed offset"
    NEVER_SENT = "never sent"
    SKIPPED = "skipped"
    OFFSET_WENT_BACK = "group offset went back"
    DEPOSED_ACK = "acknowledged by a deposed leader"
    TWO_LEADERS = "two leaders"
    DIVERGED = "replicas differ"
    OUT_OF_SYNC = "out of sync"
    NO_PROGRESS = "no progress"
    NEVER_BIT = "fault never bit"
    CRASHED = "crashed"
    INCOMPLETE = "incomplete"


class Anomaly(NamedTuple):
    kind: Kind
    detail: str


class Origin(NamedTuple):
    topic: str
    rank: int
    """Its place among all the records that were sent."""
    stream: str | None
    transaction: str | None
    source: str | None


class Facts:
    def __init__(self, history: Iterable[events.Event]) -> None:
        self.sent: dict[str, Origin] = {}
        self.acked: set[str] = set()
        self.transactions: dict[str, list[str]] = defaultdict(list)
        self.commit_asked: set[str] = set()
        self.committed: set[str] = set()
        self.aborted: set[str] = set()
        self.readers: dict[str, events.Subscribed] = {}
        self.struck: Counter[str] = Counter()
        self.bit: Counter[str] = Counter()
        self.last_reader: str | None = None
        self.nodes = 1
        self.probes: set[str] = set()
        for event in history:
            self._learn(event)

        self.log: dict[str, dict[int, str]] = defaultdict(dict)
        """What the last reader saw: by partition, the record at each offset."""
        for event in history:
            if isinstance(event, events.Read) and event.by == self.last_reader:
                self.log[event.partition].update((at, intern(name)) for at, name in event.records)

    def _learn(self, event: events.Event) -> None:
        match event:
            case events.Sent(_, topic, records, stream, transaction, sources):
                for index, record in enumerate(map(intern, records)):
                    source = intern(sources[index]) if sources else None
                    self.sent[record] = Origin(topic, len(self.sent), stream, transaction, source)
                    if transaction:
                        self.transactions[transaction].append(record)
            case events.Acked():
                self.acked.update(intern(record) for record, _, _ in event.records)
            case events.CommitAsked():
                self.commit_asked.add(event.transaction)
            case events.Committed():
                self.committed.add(event.transaction)
            case events.Aborted():
                self.aborted.add(event.transaction)
            case events.Subscribed():
                self.readers[event.by] = event
            case events.FaultEnded():
                self.struck[event.by] += 1
                self.bit[event.by] += event.bite is not None
            case events.Planned():
                self.nodes = event.nodes
            case events.Probed():
                self.probes.update(map(intern, event.records))
            case events.ReadBack():
                self.last_reader = event.by

    def may_have_committed(self, transaction: str) -> bool:
        return transaction in self.commit_asked and transaction not in self.aborted

    def summary(self) -> list[str]:
        # Most probes go to a follower, which refuses them.
        refused = self.probes - self.acked
        unknown = sum(not o.transaction and r not in self.acked for r, o in self.sent.items())
        possible = sum(map(self.may_have_committed, self.transactions))
        faults = (f"{name} {self.bit[name]}/{count}" for name, count in sorted(self.struck.items()))
        return [
            f"records: {len(self.sent) - len(refused)} sent, "
            f"{unknown - len(refused)} with an unknown outcome, "
            f"{sum(map(len, self.log.values()))} read back",
            f"transactions: {len(self.committed)} committed, "
            f"{len(self.transactions) - possible} aborted, "
            f"{len(self.commit_asked - self.committed - self.aborted)} with an unknown outcome",
            f"faults that bit: {', '.join(faults)}",
        ]
