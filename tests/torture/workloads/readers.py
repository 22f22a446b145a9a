"""Consumers without a group."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from harness.waiting import PATIENCE
from torture.events import ClientError, Read, Subscribed
from torture.workloads.base import PARTITIONS, Context, Stage, Workload, high_watermarks, name_of

CONSUMING = {
    "enable.auto.commit": False,
    "auto.offset.reset": "earliest",
    "check.crcs": True,
    "fetch.error.backoff.ms": 100,
    "fetch.queue.backoff.ms": 10,
}


def partition_of(message: Message) -> str:
    return f"{message.topic()}-{message.partition()}"


def note_reads(reader: Workload, messages: Iterable[Any]) -> None:
    reads: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for message in messages:
        if not (error := message.error()):
            reads[partition_of(message)].append((message.offset(), name_of(message.value())))
        elif error.code() != KafkaError._PARTITION_EOF:
            reader.note(ClientError(reader.name, str(error)))
    for partition, records in reads.items():
        reader.note(Read(reader.name, partition, records))


class Tail(Workload):
    """Follows topics from their start, with one client for the whole run."""

    stage = Stage.READERS
    goals = (Read,)

    def __init__(self, context: Context, name: str, topics: list[str], committed: bool) -> None:
        super().__init__(context, name)
        self._topics = topics
        self._reached: dict[str, int] = {}
        self.note(Subscribed(name, name, topics, committed))
        self._consumer = Consumer(
            {
                **self.client_settings(),
                **CONSUMING,
                "group.id": "unused",
                "enable.partition.eof": True,
                "isolation.level": "read_committed" if committed else "read_uncommitted",
            }
        )
        self._consumer.assign(
            [TopicPartition(t, p, OFFSET_BEGINNING) for t in topics for p in range(PARTITIONS)]
        )

    def step(self) -> None:
        messages: list[Any] = self._consumer.consume(2000, 0.25)
        note_reads(self, messages)
        for message in messages:
            if not (error := message.error()) or error.code() == KafkaError._PARTITION_EOF:
                self._reached[partition_of(message)] = message.offset() + (0 if error else 1)

    def finish(self) -> None:
        """Reads to the high watermarks, which a transaction that hangs would prevent."""
        ends = {
            f"{topic}-{partition}": end
            for topic in self._topics
            for partition, end in enumerate(high_watermarks(self.bootstrap, topic))
        }
        deadline = time.monotonic() + PATIENCE
        while behind := {p: end for p, end in ends.items() if self._reached.get(p, 0) < end}:
            if time.monotonic() > deadline:
                raise TimeoutError(f"it reached {self._reached}, and not {behind}")
            before = dict(self._reached)
            self.step()
            if self._reached != before:
                deadline = time.monotonic() + PATIENCE
        self._consumer.close()
