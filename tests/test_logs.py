"""The log is quiet when all is well, and safe to show whatever clients call themselves."""

import json
import socket
import ssl
import struct
import time
from contextlib import closing, suppress
from datetime import datetime

import pytest
from confluent_kafka import Consumer

from harness import consume, create_topic, wait_until
from harness.amps import frame
from harness.clients import produce
from harness.connectors import plain_source
from harness.prometheus import Scrape
from harness.rest import Rest
from harness.waiting import PATIENCE

HOSTILE = "x\x1b]0;owned\x07\x1b[2J\u009b31m\u202e\r\n1999-01-01T00:00:00Z ERROR forged"


def text(value):
    return struct.pack(">h", len(value.encode())) + value.encode()


def request(api, version, body=b""):
    frame = struct.pack(">hhi", api, version, 0) + text(HOSTILE) + body
    return struct.pack(">i", len(frame)) + frame


def send(address, data):
    """Sends bytes, and gives all that comes back until the broker closes the connection."""
    host, _, port = address.rpartition(":")
    with socket.create_connection((host, int(port)), PATIENCE) as peer, suppress(ConnectionError):
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)
        return peer.makefile("rb").read()


def tls_hello():
    sent = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="localhost").do_handshake()
    return sent.read()


def test_probes_strangers_and_ordinary_clients_leave_no_line(amphour):
    broker = amphour.serve()
    create_topic(broker.kafka, "orders")

    def visit(protocol):
        produce(broker.kafka, "orders", [(0, "key", "value")])
        settings = {"group.id": protocol, "group.protocol": protocol}
        settings |= {"bootstrap.servers": broker.kafka, "auto.offset.reset": "earliest"}
        with closing(Consumer(settings)) as consumer:
            consumer.subscribe(["orders"])
            assert consumer.poll(PATIENCE).value() == b"value"

    # The first group makes the offsets topic, which is news.
    visit("classic")
    before = broker.process.stderr
    visit("classic")
    visit("consumer")
    assert len(list(consume(broker.kafka, "orders"))) == 3
    for path in ["/healthz", "/readyz", "/metrics", "/no/such/page"]:
        Rest(broker.http).send("GET", path)
    for address in [broker.kafka, broker.http]:
        for data in [b"", b"\r\n\r\n", b"GET / HTTP/1.0\r\n\r\n", tls_hello(), bytes(64)]:
            send(address, data)
    assert Scrape(broker.http)("amphour_connections_dropped_total") == 4
    assert broker.process.stderr == before


@pytest.mark.parametrize("form", ["text", "json"])
def test_no_name_or_error_can_drive_the_terminal_or_forge_a_line(amphour, form):
    broker = amphour.serve(
        settings={"group.min.session.timeout.ms": 1},
        env={"AMPHOUR_LOG_FORMAT": form, "AMPHOUR_LOG": "trace"},
    )
    # A member, named after its client id, joins a group and lets its session of 1 ms run out.
    protocols = struct.pack(">i", 1) + text("range") + struct.pack(">i", 0)
    join = text(HOSTILE) + struct.pack(">ii", 1, 1) + text("") + text("consumer") + protocols
    with socket.create_connection(("127.0.0.1", broker.port), PATIENCE) as member:
        member.sendall(request(11, 2, join))
        assert member.recv(1)
    wait_until(lambda: "drops member" in broker.process.stderr, "the session to end")
    # With acks=0 a refusal can only be logged.
    partitions = struct.pack(">iii", 1, 0, 0)
    send(
        broker.kafka, request(0, 3, struct.pack(">hhii", -1, 0, 0, 1) + text(HOSTILE) + partitions)
    )
    # A server's complaint is quoted as it comes.
    with socket.create_server(("127.0.0.1", 0)) as amps:
        amps.settimeout(PATIENCE)
        uri = f"tcp://127.0.0.1:{amps.getsockname()[1]}/amps/json"
        Rest(broker.http).create("feed", plain_source(uri, "feed"))
        with amps.accept()[0] as peer, peer.makefile("rb") as stream:
            logon = json.loads(stream.read(int.from_bytes(stream.read(4))))
            refusal = {"c": "ack", "a": "processed", "status": "failure", "reason": HOSTILE}
            peer.sendall(frame({**refusal, "cid": logon["cid"]}))
            wait_until(lambda: "owned" in broker.process.stderr.split("feed", 1)[-1], "the refusal")
    broker.stop()

    lines = broker.process.stderr_path.read_bytes().decode().removesuffix("\n").split("\n")
    assert all(line.isprintable() for line in lines), lines
    if form == "json":
        events = [json.loads(line) for line in lines]
        assert all(event.keys() == {"time", "level", "target", "message"} for event in events)
        times = [event["time"] for event in events]
        assert any(HOSTILE in event["message"] for event in events)
    else:
        times = [line.split()[0] for line in lines]
    assert all(abs(datetime.fromisoformat(at).timestamp() - time.time()) < 3600 for at in times)
    assert sum("forged" in line for line in lines) >= 2


def test_a_fault_that_repeats_does_not_flood(amphour):
    broker = amphour.serve()
    for _ in range(400):
        send(broker.kafka, request(18, 0) + request(3, 1, b"cut short"))
    assert Scrape(broker.http)("amphour_connections_dropped_total") == 400
    assert 100 <= broker.process.stderr.count("closed the connection") < 150
    assert "more like it will be held back" in broker.process.stderr


def test_a_json_log_ends_in_json_too(amphour):
    process = amphour.run("serve", "--log-format=json", "--set=num.partition=2")
    [event] = map(json.loads, process.stderr.splitlines())
    assert (process.status, event["level"]) == (2, "ERROR")
    assert "did you mean num.partitions?" in event["message"]


def test_a_mistyped_level_is_pointed_out_and_silences_nothing(amphour):
    broker = amphour.serve(env={"AMPHOUR_LOG": "verbose"})
    broker.stop()
    assert "AMPHOUR_LOG=verbose is ignored" in broker.process.stderr
    assert "ready: " in broker.process.stderr
