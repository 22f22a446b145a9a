"""Ports and patience."""

import random
import socket
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a failing test waits this long, so it can be generous to a loaded machine.
PATIENCE = 90.0

_unused_ports = random.SystemRandom().sample(range(15000, 32000), k=17000)


def wait_until(probe: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Calls `probe` until it gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:.0f} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return result


def free_port() -> int:
    """A loopback port that stays free while a server restarts.

    It lies below the range that the system hands out, where any outgoing connection might take it.
    """
    while True:
        port = _unused_ports.pop()
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
