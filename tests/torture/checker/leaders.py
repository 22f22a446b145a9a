"""Whether leaders changed, and those that were deposed kept out of the way."""

from collections.abc import Iterable, Iterator

from torture.checker.facts import Anomaly, Facts, Kind
from torture.events import Acked, Event, Led, Probed, Refused
from torture.wire import REQUEST_TIMED_OUT


class Succession:
    def __init__(self, history: Iterable[Event]) -> None:
        self._elections = 0
        self._held = 0
        """Probes that a node took as their leader, when another had been known to be it."""
        self._latest: dict[str, Led] = {}
        self._terms: dict[tuple[str, int], int] = {}
        self._rivals: list[Anomaly] = []
        self._probes: dict[str, tuple[int, str, bool]] = {}
        self._late_acks: dict[str, str] = {}
        for event in history:
            self._follow(event)

    def _follow(self, event: Event) -> None:
        match event:
            case Led(_, partition, leader, epoch):
                if (rival := self._terms.setdefault((partition, epoch), leader)) != leader:
                    detail = f"nodes {rival} and {leader} both led {partition} in epoch {epoch}"
                    self._rivals.append(Anomaly(Kind.TWO_LEADERS, detail))
                if epoch > (earlier := self._latest.setdefault(partition, event)).epoch:
                    self._elections += leader != earlier.leader
                    self._latest[partition] = event
            case Probed(_, node, records):
                for record, partition in records.items():
                    self._probes[record] = node, partition, bool(self._successor(node, partition))
            case Refused(_, codes):
                for record, code in codes.items():
                    node, partition, was_deposed = self._probes.pop(record)
                    # Only a leader waits for followers. Any other node refuses at once.
                    if code == REQUEST_TIMED_OUT and self._successor(node, partition):
                        self._held += was_deposed
            case Acked():
                for record in (each for each, _, _ in event.records if each in self._probes):
                    node, partition, _ = self._probes.pop(record)
                    if led := self._successor(node, partition):
                        self._late_acks[record] = (
                            f"node {node} acknowledged {record} after node {led.leader} had taken "
                            f"over {partition} in epoch {led.epoch}"
                        )

    def _successor(self, node: int, partition: str) -> Led | None:
        led = self._latest.get(partition)
        return led if led and led.leader != node else None

    def summary(self) -> str:
        return f"leaders: {self._elections} changes, {self._held} probes held by a deposed one"

    def check(self, _: Iterable[Event], facts: Facts) -> Iterator[Anomaly]:
        yield from self._rivals
        if not self._elections:
            yield Anomaly(Kind.NEVER_BIT, "no partition changed its leader")
        if not self._held:
            yield Anomaly(Kind.NEVER_BIT, "no deposed leader held a probe")
        if facts.last_reader:
            # An answer may be late. That is no fault if the successor has the record.
            present = {record for log in facts.log.values() for record in log.values()}
            for record, detail in self._late_acks.items():
                if record not in present:
                    yield Anomaly(Kind.DEPOSED_ACK, f"{detail}, and it is not in the log")
