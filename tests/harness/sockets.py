"""Bare connections, for sending what no client would."""

import socket
from contextlib import suppress

from harness.waiting import PATIENCE


def connect(address: str) -> socket.socket:
    """`address` is HOST:PORT."""
    host, _, port = address.rpartition(":")
    return socket.create_connection((host, int(port)), timeout=PATIENCE)


def read_to_end(connection: socket.socket) -> bytes:
    """What comes until the server hangs up, or nothing if it does so with a reset."""
    with suppress(ConnectionResetError), connection.makefile("rb") as reply:
        return reply.read()
    return b""
