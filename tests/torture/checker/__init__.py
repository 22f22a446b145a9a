"""Judges a run from its history. It knows nothing of brokers, clients or faults."""

from collections import Counter
from collections.abc import Iterable

from torture.checker import leaders, offsets, readers, records, replicas, run
from torture.checker.facts import Anomaly, Facts, Kind
from torture.events import Event

__all__ = ["Anomaly", "Kind", "Verdict", "check"]

EXAMPLES = 5
CHECKS = [run.check, records.check_sightings, readers.check_order, offsets.check]
# What is missing can be told only from the whole log.
CHECKS_OF_THE_LOG = [records.check_log, records.check_copies, readers.check_coverage]


class Verdict:
    def __init__(self, summary: list[str]) -> None:
        self.summary = summary
        self.counts: Counter[Kind] = Counter()
        self.examples: dict[Kind, list[str]] = {}

    def add(self, anomaly: Anomaly) -> None:
        self.counts[anomaly.kind] += 1
        if self.counts[anomaly.kind] <= EXAMPLES:
            self.examples.setdefault(anomaly.kind, []).append(anomaly.detail)

    def __str__(self) -> str:
        lines = list(self.summary)
        for kind, count in self.counts.items():
            lines += [f"ANOMALY {kind}: {count}", *(f"  {each}" for each in self.examples[kind])]
        return "\n".join(lines if self.counts else [*lines, "no anomaly"])


def check(history: Iterable[Event]) -> Verdict:
    """Goes through `history` several times."""
    facts = Facts(history)
    verdict = Verdict(facts.summary())
    checks = CHECKS + (CHECKS_OF_THE_LOG if facts.last_reader else [])
    if facts.nodes > 1:
        succession = leaders.Succession(history)
        verdict.summary.append(succession.summary())
        checks += [succession.check, replicas.check_in_sync, replicas.check_files]
    for each in checks:
        for anomaly in each(history, facts):
            verdict.add(anomaly)
    return verdict
