"""Whether the run tested anything, and the broker lived through it."""

from collections.abc import Iterable, Iterator

from torture.checker.facts import Anomaly, Facts, Kind
from torture.events import BrokerEnded, Event, FaultEnded, GaveUp, Planned


def check(history: Iterable[Event], facts: Facts) -> Iterator[Anomaly]:
    plan = None
    since_last_fault: set[tuple[str, str]] = set()
    for event in history:
        since_last_fault.add((event.by, type(event).__name__))
        match event:
            case Planned():
                plan = event
            case FaultEnded():
                since_last_fault.clear()
            case GaveUp(by, reason):
                yield Anomaly(Kind.INCOMPLETE, f"{by} gave up: {reason}")
            case BrokerEnded(by, status, expected, panics):
                if status != expected:
                    how = "by itself" if expected is None else f"instead of {expected}"
                    yield Anomaly(Kind.CRASHED, f"{by} exited with {status} {how}")
                yield from (Anomaly(Kind.CRASHED, f"{by}: {panic}") for panic in panics)

    if not facts.last_reader:
        yield Anomaly(Kind.INCOMPLETE, "the topics were not read back, so losses cannot be told")
    if not plan:
        yield Anomaly(Kind.INCOMPLETE, "the run never began")
        return
    for fault in plan.faults:
        if not facts.bit[fault]:
            yield Anomaly(Kind.NEVER_BIT, f"{fault}, in {facts.struck[fault]} tries")
    for workload, goals in plan.goals.items():
        for goal in goals:
            if (workload, goal) not in since_last_fault:
                yield Anomaly(Kind.NO_PROGRESS, f"{workload} has no {goal} after the last fault")
