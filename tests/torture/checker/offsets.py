"""Whether groups' offsets only went forward.

Members commit only what lies ahead of where they were told to start. So once an offset is known to
be stored, no request that begins later may find or store a lower one. There is one exception: a
commit that was never answered may take effect at any time.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from torture import events
from torture.checker.facts import Anomaly, Facts, Kind


def check(history: Iterable[events.Event], facts: Facts) -> Iterator[Anomaly]:
    groups: dict[str, _Group] = defaultdict(_Group)
    for event in history:
        if reader := facts.readers.get(event.by):
            yield from groups[reader.group].follow(event, facts)


class _Group:
    def __init__(self) -> None:
        self._stored: dict[str, int] = {}
        self._sent: set[tuple[str, int]] = set()
        self._unanswered: set[tuple[str, int]] = set()
        # By member: its last commit, and what was stored as its last request or assignment began.
        self._commits: dict[str, dict[str, int]] = {}
        self._at_request: dict[str, dict[str, int]] = {}
        self._at_assignment: dict[tuple[str, str], int] = {}

    def follow(self, event: events.Event, facts: Facts) -> Iterator[Anomaly]:
        match event:
            case events.OffsetsSent(by, offsets, transaction):
                self._commits[by], self._at_request[by] = offsets, dict(self._stored)
                if not transaction or facts.may_have_committed(transaction):
                    self._sent.update(offsets.items())
                    self._unanswered.update(offsets.items())
            case events.OffsetsStored(by):
                self._unanswered.difference_update(self._commits[by].items())
                yield from self._learn(by, "stored", self._commits[by])
            case events.OffsetsAsked(by):
                self._at_request[by] = dict(self._stored)
            case events.OffsetsSeen(by, offsets):
                for partition, offset in offsets.items():
                    if offset >= 0 and (partition, offset) not in self._sent:
                        detail = f"{by} was told {partition}@{offset}, which nobody committed"
                        yield Anomaly(Kind.ABORTED_VISIBLE, detail)
                yield from self._learn(by, "was told", offsets)
            case events.Assigned(by, partitions):
                self._at_assignment.update({(by, p): self._stored.get(p, -1) for p in partitions})
            case events.Read(by, partition, [(offset, _), *_]):
                floor = self._at_assignment.pop((by, partition), -1)
                yield from self._compare(f"{by} resumed at", partition, offset, floor)

    def _learn(self, by: str, verb: str, offsets: dict[str, int]) -> Iterator[Anomaly]:
        for partition, offset in offsets.items():
            floor = self._at_request[by].get(partition, -1)
            yield from self._compare(f"{by} {verb}", partition, offset, floor)
            self._stored[partition] = max(offset, self._stored.get(partition, -1))

    def _compare(self, who: str, partition: str, offset: int, floor: int) -> Iterator[Anomaly]:
        if offset >= floor:
            return
        # Start again from here, so that one step back is reported once.
        self._stored[partition] = offset
        if (partition, offset) not in self._unanswered:
            yield Anomaly(Kind.OFFSET_WENT_BACK, f"{who} {partition}@{offset} after @{floor}")
