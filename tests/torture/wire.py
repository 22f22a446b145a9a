"""Requests that go to the node that is named, which a client library would choose for itself."""

import struct
from collections.abc import Mapping, Sequence

from harness.sockets import connect
from parity.codec import varint

REQUEST_TIMED_OUT = 7
GROUP, TRANSACTION = 0, 1

_PRODUCE, _FIND_COORDINATOR, _ELECT_LEADERS, _REASSIGN = 0, 10, 43, 45
_ADMIN_TIMEOUT_MS = 10_000


def produce_request(topic: str, batches: Sequence[bytes], timeout_ms: int) -> bytes:
    """With acks=all, and a batch for each of the first partitions."""
    body = struct.pack(">hhii", -1, -1, timeout_ms, 1) + _text(topic)
    body += struct.pack(">i", len(batches))
    for partition, batch in enumerate(batches):
        body += struct.pack(">ii", partition, len(batch)) + batch
    return _frame(_PRODUCE, 3, body)


def produce_outcomes(reply: bytes, topic: str) -> dict[int, tuple[int, int]]:
    """The error code and the offset for each partition. `reply` is without its size."""
    rows = reply[struct.calcsize(">ii") + len(_text(topic)) + 4 : -4]
    return {index: (code, offset) for index, code, offset in struct.iter_unpack(">ihq8x", rows)}


def find_coordinator(address: str, kind: int, key: str) -> int:
    """Gives -1 if there is none."""
    reply = _call(address, _frame(_FIND_COORDINATOR, 1, _text(key) + bytes([kind])))
    code, message_length = struct.unpack_from(">4xhh", reply)
    return -1 if code else int(struct.unpack_from(">i", reply, 8 + max(message_length, 0))[0])


def elect_preferred_leaders(address: str) -> None:
    """Of all partitions. What came of it is for Metadata to tell."""
    _call(address, _frame(_ELECT_LEADERS, 1, struct.pack(">bii", 0, -1, _ADMIN_TIMEOUT_MS)))


def reassign(address: str, topic: str, replicas: Mapping[int, Sequence[int]]) -> None:
    """What came of it is for Metadata to tell."""
    no_tags = b"\0"
    body = no_tags + struct.pack(">i", _ADMIN_TIMEOUT_MS) + varint(2)
    body += varint(len(topic) + 1) + topic.encode() + varint(len(replicas) + 1)
    for partition, nodes in replicas.items():
        body += struct.pack(">i", partition) + varint(len(nodes) + 1)
        body += struct.pack(f">{len(nodes)}i", *nodes) + no_tags
    _call(address, _frame(_REASSIGN, 0, body + 2 * no_tags))


def _text(text: str) -> bytes:
    return struct.pack(">h", len(text)) + text.encode()


def _frame(api: int, version: int, body: bytes) -> bytes:
    request = struct.pack(">hhi", api, version, 0) + _text("torture") + body
    return struct.pack(">i", len(request)) + request


def _call(address: str, request: bytes) -> bytes:
    with connect(address) as connection, connection.makefile("rb") as stream:
        connection.sendall(request)
        if not (reply := stream.read(int.from_bytes(stream.read(4)))):
            raise ConnectionError(f"{address} hung up")
        return reply[4:]
