"""A client that sends nonsense loses its own connection, and nobody else notices."""

import socket
import struct

import pytest

from harness import Amphour
from harness.waiting import PATIENCE

PRODUCE, METADATA, API_VERSIONS = 0, 3, 18


def request(api, version, body=b"", correlation_id=1):
    """A frame with a classic header and a null client id."""
    message = struct.pack(">hhih", api, version, correlation_id, -1) + body
    return struct.pack(">i", len(message)) + message


BAD_FRAMES = {
    "negative length": struct.pack(">i", -1),
    "length over the limit": struct.pack(">i", 100 * 1024 * 1024 + 1),
    "empty frame": struct.pack(">i", 0),
    "short header": struct.pack(">ih", 2, METADATA),
    "unknown API": request(999, 0),
    "version from the future": request(METADATA, 999),
    "retired version": request(PRODUCE, 2, struct.pack(">hii", 1, 0, 0)),
    "missing body": request(METADATA, 1),
    "count without elements": request(METADATA, 1, struct.pack(">i", 2**31 - 1)),
    "HTTP": b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "TLS": b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03",
}


@pytest.fixture(scope="module")
def broker(module_processes):
    return Amphour(module_processes).serve()


def connect(broker):
    return socket.create_connection(("127.0.0.1", broker.port), timeout=PATIENCE)


def api_versions(connection, version):
    """The error code in the answer."""
    connection.sendall(request(API_VERSIONS, version, correlation_id=77))
    with connection.makefile("rb") as stream:
        answer = stream.read(int.from_bytes(stream.read(4)))
    correlation_id, error_code = struct.unpack_from(">ih", answer)
    assert correlation_id == 77
    return error_code


def is_closed_without_answer(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


@pytest.mark.parametrize("frame", BAD_FRAMES.values(), ids=BAD_FRAMES.keys())
def test_malformed_frame_closes_that_connection_only(broker, frame):
    with connect(broker) as bystander, connect(broker) as offender:
        assert api_versions(bystander, 0) == 0
        offender.sendall(frame)
        assert is_closed_without_answer(offender)
        assert api_versions(bystander, 0) == 0
    with connect(broker) as newcomer:
        assert api_versions(newcomer, 0) == 0
    assert "panicked" not in broker.process.stderr


def test_half_a_frame_holds_up_nobody_else(broker):
    with connect(broker) as slow, connect(broker) as bystander:
        slow.sendall(request(METADATA, 1, b"\xff" * 4)[:9])
        assert api_versions(bystander, 0) == 0


def test_api_versions_from_the_future_is_refused_but_keeps_the_connection(broker):
    with connect(broker) as connection:
        assert api_versions(connection, 99) == 35
        assert api_versions(connection, 0) == 0
