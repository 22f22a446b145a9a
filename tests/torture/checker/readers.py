"""Whether consumers were given the whole log, in order, while the faults went on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from torture.checker.facts import Anomaly, Facts, Kind
from torture.events import Assigned, Event, Read, topic_of


def check_order(history: Iterable[Event], _: Facts) -> Iterator[Anomaly]:
    latest: dict[tuple[str, str], int] = {}
    for event in history:
        match event:
            case Assigned(by, partitions):
                for partition in partitions:
                    latest.pop((by, partition), None)
            case Read(by, partition, records):
                for offset, _record in records:
                    if offset <= (before := latest.get((by, partition), -1)):
                        kind = Kind.DUPLICATED if offset == before else Kind.REORDERED
                        yield Anomaly(kind, f"{by} read {partition}@{offset} after @{before}")
                    latest[by, partition] = offset


def check_coverage(history: Iterable[Event], facts: Facts) -> Iterator[Anomaly]:
    read: dict[tuple[str, str], set[int]] = defaultdict(set)
    for event in history:
        if isinstance(event, Read):
            read[facts.readers[event.by].group, event.partition].update(o for o, _ in event.records)
    for group, topics in {each.group: each.topics for each in facts.readers.values()}.items():
        for partition, log in facts.log.items():
            if topic_of(partition) in topics:
                for offset in sorted(log.keys() - read[group, partition]):
                    detail = f"{group} never read {log[offset]} at {partition}@{offset}"
                    yield Anomaly(Kind.SKIPPED, detail)
