"""Whether every replica caught up, and ended with the same records as the others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import permutations

from torture.checker.facts import Anomaly, Facts, Kind
from torture.events import Event, FaultEnded, Held, Settled


def check_in_sync(history: Iterable[Event], facts: Facts) -> Iterator[Anomaly]:
    has_settled = False
    for event in history:
        match event:
            case FaultEnded():
                has_settled = False
            case Settled(by, in_sync):
                has_settled = True
                for partition, nodes in in_sync.items():
                    if len(nodes) < facts.nodes:
                        yield Anomaly(Kind.OUT_OF_SYNC, f"{by} has {nodes} in sync for {partition}")
    if not has_settled:
        yield Anomaly(Kind.INCOMPLETE, "the in-sync sets were not looked at after the last fault")


def check_files(history: Iterable[Event], facts: Facts) -> Iterator[Anomaly]:
    replicas: dict[str, list[Held]] = defaultdict(list)
    for event in history:
        if isinstance(event, Held):
            replicas[event.partition].append(event)
    if unread := sorted(p for p in {*facts.log, *replicas} if len(replicas[p]) < facts.nodes):
        yield Anomaly(Kind.INCOMPLETE, f"not every node's files were read for {', '.join(unread)}")
    for held in replicas.values():
        differences = (each for pair in permutations(held, 2) for each in _differences(*pair))
        if first := min(differences, default=None):
            yield Anomaly(Kind.DIVERGED, first[1])


def _differences(one: Held, other: Held) -> Iterator[tuple[int, str]]:
    theirs, removable, before = dict(other.checksums), set(one.removable), -1
    for offset, checksum in one.checksums:
        place = f"{one.partition}@{offset}"
        if offset <= before:
            yield offset, f"{one.by} has {place} after @{before}"
        elif theirs.get(offset, checksum) != checksum:
            yield offset, f"{one.by} and {other.by} have different records at {place}"
        elif offset not in theirs and offset not in removable:
            yield offset, f"{one.by} has {place}, which {other.by} lacks"
        before = offset
