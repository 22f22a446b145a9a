"""What the Python drivers share. The commands are described in ../README.md."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

# Name, offset for the group, and whether to commit.
TRANSACTIONS = [("first", 1, True), ("second", 2, True), ("doomed", 3, False)]
HEARTBEAT_MS = 200

stopping = threading.Event()


def input_records() -> list[tuple[bytes, bytes]]:
    pairs = (line.split(b" ", 1) for line in sys.stdin.buffer.read().splitlines())
    return [(key, value) for key, value in pairs]


def print_record(partition: int, offset: int, key: bytes, value: bytes) -> None:
    print("record", partition, offset, key.decode(), value.decode(), flush=True)


class Holding:
    """Prints the partitions that a consumer holds whenever they change."""

    def __init__(self) -> None:
        self._last: list[int] = []

    def update(self, partitions: Iterable[int]) -> None:
        if (now := sorted(partitions)) != self._last:
            print("holding", *now, flush=True)
            self._last = now


def run(*commands: Callable[..., T]) -> T:
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    return {command.__name__: command for command in commands}[sys.argv[1]](*sys.argv[2:])
