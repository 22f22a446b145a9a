"""Whether the records that were read are those that were written."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from sys import intern

from torture.checker.facts import Anomaly, Facts, Kind
from torture.events import Acked, CommitAsked, Event, Read, topic_of


def check_sightings(history: Iterable[Event], facts: Facts) -> Iterator[Anomaly]:
    """Every acknowledgement and read must agree on where each record is."""
    places = _Places()
    commit_asked: set[str] = set()
    reported: set[str] = set()
    for event in history:
        match event:
            case CommitAsked():
                commit_asked.add(event.transaction)
            case Acked():
                for record, partition, offset in event.records:
                    if partition is not None and offset is not None:
                        yield from places.see(event.by, record, partition, offset)
            case Read(by, partition, records):
                for offset, record in records:
                    yield from places.see(by, record, partition, offset)
                    wrong = _why_not_readable(event, record, facts, commit_asked)
                    if wrong and record not in reported:
                        reported.add(record)
                        seen = f"{by} read {record} at {partition}@{offset}"
                        yield Anomaly(wrong.kind, f"{seen}, but {wrong.detail}")


def _why_not_readable(read: Read, record: str, facts: Facts, asked: set[str]) -> Anomaly | None:
    origin = facts.sent.get(record)
    if not origin or origin.topic != topic_of(read.partition):
        return Anomaly(Kind.NEVER_SENT, "nobody sent it there")
    if (transaction := origin.transaction) and facts.readers[read.by].read_committed:
        if transaction in facts.aborted:
            return Anomaly(Kind.ABORTED_VISIBLE, f"{transaction} was aborted")
        if transaction not in asked:
            return Anomaly(Kind.ABORTED_VISIBLE, f"nobody had asked to commit {transaction}")
    return None


class _Places:
    def __init__(self) -> None:
        self._records: dict[str, dict[int, str]] = defaultdict(dict)
        self._places: dict[str, tuple[str, int]] = {}
        self._reported: set[tuple[str, str, int]] = set()

    def see(self, by: str, record: str, partition: str, offset: int) -> Iterator[Anomaly]:
        record = intern(record)
        earlier = self._records[partition].setdefault(offset, record)
        place = self._places.setdefault(record, (intern(partition), offset))
        agrees = earlier == record and place == (partition, offset)
        if agrees or (record, partition, offset) in self._reported:
            return
        self._reported.add((record, partition, offset))
        seen = f"{by} found {record} at {partition}@{offset}"
        if earlier != record:
            yield Anomaly(Kind.CHANGED, f"{seen}, where {earlier} had been")
        if place != (partition, offset):
            yield Anomaly(Kind.DUPLICATED, f"{seen}, and it was at {place[0]}@{place[1]} too")


def check_log(history: Iterable[Event], facts: Facts) -> Iterator[Anomaly]:
    """The log must hold all that was promised, in order, and transactions whole or not at all."""
    present = {record for log in facts.log.values() for record in log.values()}

    # A record whose writer got no answer is promised too, once a consumer has been shown it.
    shown_to: dict[str, str] = {}
    for event in history:
        if isinstance(event, Read):
            for _, record in event.records:
                if record in present or not (origin := facts.sent.get(record)):
                    continue
                if not origin.transaction or facts.readers[event.by].read_committed:
                    shown_to[record] = event.by

    for record, origin in facts.sent.items():
        if record in present:
            continue
        if origin.transaction in facts.committed:
            yield Anomaly(Kind.LOST, f"{record} was committed by {origin.transaction}")
        elif not origin.transaction and record in facts.acked:
            yield Anomaly(Kind.LOST, f"{record} was acknowledged")
        elif record in shown_to:
            yield Anomaly(Kind.LOST, f"{record} was read by {shown_to[record]}")

    for transaction, records in facts.transactions.items():
        if 0 < (count := len(present.intersection(records))) < len(records):
            detail = f"{count} of the {len(records)} records of {transaction} are visible"
            yield Anomaly(Kind.PARTIAL_TRANSACTION, detail)

    for partition, log in facts.log.items():
        latest: dict[str, str] = {}
        for offset, record in _first_of_each(sorted(log.items())):
            if (origin := facts.sent.get(record)) and origin.stream:
                before = latest.get(origin.stream, record)
                if facts.sent[before].rank > origin.rank:
                    yield Anomaly(
                        Kind.REORDERED, f"{record} at {partition}@{offset} follows {before}"
                    )
                latest[origin.stream] = record


def check_copies(_: Iterable[Event], facts: Facts) -> Iterator[Anomaly]:
    """A group that copies in transactions must copy each record once, and in order."""
    inputs = {r.copies_to: r.topics for r in facts.readers.values() if r.copies_to}
    for output, topics in inputs.items():
        places = {
            record: (partition, offset)
            for partition, log in facts.log.items()
            if topic_of(partition) in topics
            for offset, record in log.items()
        }
        copies: Counter[str] = Counter()
        for partition in (each for each in facts.log if topic_of(each) == output):
            latest: dict[str, int] = {}
            for _offset, record in sorted(facts.log[partition].items()):
                if not (origin := facts.sent.get(record)) or origin.source not in places:
                    continue
                copies[origin.source] += 1
                source_partition, source_offset = places[origin.source]
                if copies[origin.source] == 1 and source_offset < latest.get(source_partition, 0):
                    yield Anomaly(Kind.REORDERED, f"the copy of {origin.source} in {partition}")
                latest[source_partition] = source_offset
        for source in places:
            if (count := copies[source]) != 1:
                kind = Kind.DUPLICATED if count else Kind.LOST
                yield Anomaly(kind, f"{source} has {count} copies in {output}")


def _first_of_each(log: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Leaves out duplicates, which would otherwise count as out of order too."""
    seen: set[str] = set()
    for offset, record in log:
        if record not in seen:
            seen.add(record)
            yield offset, record
