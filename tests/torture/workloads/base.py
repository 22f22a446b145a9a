"""What workloads have in common."""

import random
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar

from confluent_kafka import KafkaException

from harness import end_offsets, wait_until
from torture.events import Event
from torture.history import Recorder

PARTITIONS = 3


@dataclass
class Context:
    bootstrap: str
    recorder: Recorder
    seed: int
    nodes: int = 1


class Stage(IntEnum):
    """The order in which workloads finish, so that each can catch up with those before it."""

    WRITERS = 0
    GROUPS = 1
    READERS = 2


class Workload(ABC):
    """One client. Its thread calls `step` until the faults are over, and then `finish`."""

    stage: ClassVar[Stage]
    goals: ClassVar[Sequence[type[Event]]]
    """The kinds of event that show it to be making progress."""

    def __init__(self, context: Context, name: str) -> None:
        self.name = name
        self.bootstrap = context.bootstrap
        self.note = context.recorder.note
        self.chance = random.Random(f"{context.seed} {name}")
        self._named = 0

    @abstractmethod
    def step(self) -> None:
        """Does a little work. It sleeps as needed to keep its rate."""

    @abstractmethod
    def finish(self) -> None:
        """Returns when nothing of its work is left undone."""

    def new_names(self, count: int) -> list[str]:
        self._named += count
        return [f"{self.name}:{number}" for number in range(self._named - count, self._named)]

    def client_settings(self) -> dict[str, Any]:
        return {
            "bootstrap.servers": self.bootstrap,
            "client.id": self.name,
            "reconnect.backoff.ms": 50,
            "reconnect.backoff.max.ms": 300,
            # After bootstrapping anew, librdkafka 2.16 never sends its next TxnOffsetCommit.
            "metadata.recovery.strategy": "none",
            "log_level": 4,
        }


def high_watermarks(bootstrap: str, topic: str) -> list[int]:
    """Asks until it is told, since leaders may move even when no fault strikes."""

    def ask() -> list[int]:
        with suppress(KafkaException):
            return end_offsets(bootstrap, topic)
        return []

    return wait_until(ask, f"the end offsets of {topic}")


def value_of(record: str) -> bytes:
    """JSON, for AMPS's sake. Every byte follows from the name, and one in 200 spans pages."""
    checksum = zlib.crc32(record.encode())
    padding = b"%08x" % checksum * (checksum % 16 if checksum % 200 else 1200)
    return b'{"name":"%b","key":"k%d","pad":"%b"}' % (record.encode(), checksum % 50, padding)


def name_of(value: bytes | None) -> str:
    """A value that was altered gets a name that nobody has sent."""
    value = value or b""
    record = value[9:].partition(b'"')[0].decode(errors="replace")
    return record if value == value_of(record) else f"garbled:{value[:40]!r}"
