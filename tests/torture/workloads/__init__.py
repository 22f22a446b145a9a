"""The clients of a run, and the topics and connectors that they need."""

from harness import create_topic
from torture.events import ReadBack
from torture.system import QUEUE, System
from torture.workloads.base import PARTITIONS, Context, Stage, Workload
from torture.workloads.bridge import Feed, bookmark_connector, queue_connector
from torture.workloads.groups import CLASSIC, COOPERATIVE, KIP_848, Committer, Copier
from torture.workloads.probe import PROBES, Probe
from torture.workloads.readers import Tail
from torture.workloads.writers import IdempotentWriter, TransactionalWriter

__all__ = ["BOOKMARK", "LAST_READER", "Context", "Stage", "Workload", "read_back", "set_up"]

PLAIN = "plain"
BOOKMARK = "amps.bookmark"
TRANSACTIONAL = ["debits", "credits"]
TRANSACTIONAL_IDS = ["txn.a", "txn.b"]
COMMITTERS = {"group.classic": COOPERATIVE, "group.848": KIP_848}
COPIERS = {"copies.classic": CLASSIC, "copies.848": KIP_848}
TOPICS = [PLAIN, *TRANSACTIONAL, *COPIERS, BOOKMARK, QUEUE]
LAST_READER = "read-back"


def set_up(system: System, context: Context) -> list[Workload]:
    for topic in TOPICS:
        create_topic(context.bootstrap, topic, PARTITIONS, replicas=context.nodes)
    system.add_connector(BOOKMARK, bookmark_connector(system.amps.uri, BOOKMARK))
    system.add_connector(QUEUE, queue_connector(system.amps.uri, QUEUE))
    in_transactions = [*TRANSACTIONAL, *COPIERS]
    return [
        IdempotentWriter(context, "patient", PLAIN, patience=None),
        IdempotentWriter(context, "hasty", PLAIN, patience=2),
        *(TransactionalWriter(context, name, TRANSACTIONAL) for name in TRANSACTIONAL_IDS),
        *(
            member(context, f"{group}.{each}", group, protocol, PLAIN)
            for member, groups in [(Committer, COMMITTERS), (Copier, COPIERS)]
            for group, protocol in groups.items()
            for each in "ab"
        ),
        Feed(context, system.amps, BOOKMARK, ordered=True),
        Feed(context, system.amps, QUEUE, ordered=False),
        # A reader for each connector, so that one that stalls shows as a lack of progress.
        *(Tail(context, f"{topic}.tail", [topic], committed=False) for topic in [BOOKMARK, QUEUE]),
        Tail(context, "committed.tail", in_transactions, committed=True),
        Tail(context, "uncommitted.tail", TRANSACTIONAL, committed=False),
        *(_set_up_probes(system, context) if context.nodes > 1 else []),
    ]


def _set_up_probes(system: System, context: Context) -> list[Workload]:
    # With this minimum, nothing but its followers keeps a deposed leader from going on alone.
    create_topic(context.bootstrap, PROBES, PARTITIONS, {"min.insync.replicas": 1}, context.nodes)
    return [
        *(Probe(context, number, node.kafka) for number, node in enumerate(system.nodes, 1)),
        Tail(context, f"{PROBES}.tail", [PROBES], committed=False),
    ]


def read_back(context: Context) -> None:
    """Reads all that the broker holds, for the checker to compare everything else with."""
    topics = [*TOPICS, PROBES] if context.nodes > 1 else TOPICS
    Tail(context, LAST_READER, topics, committed=True).finish()
    context.recorder.note(ReadBack(LAST_READER))
