"""Ports and patience."""

import os
import random
import socket
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a failing test waits this long, so it can be generous to a loaded machine.
PATIENCE = 90.0

# Each pytest-xdist worker has ports of its own, or it might take one from a server that is down.
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
_unused_ports = list(range(15000 + _worker % _workers, 32000, _workers))
random.SystemRandom().shuffle(_unused_ports)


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
