"""Whatever other connections do, a broker with 512 MiB keeps serving a good client."""

import resource
import socket
import ssl
import struct
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness import Amphour, wait_until
from harness.clients import consume, create_topic, produce
from harness.paths import amphour_binary
from harness.prometheus import Scrape
from harness.waiting import PATIENCE, free_port
from parity.batches import ZSTD, sealed
from parity.peer import Call

MIB = 1 << 20
CAP = 512 * MIB
CROWD = 1000
MESSAGE_TOO_LARGE = 10


class Capped:
    """A broker whose allocations fail past the cap, and the crowd that troubles it."""

    def __init__(self, processes, sockets, *args, descriptors=4 * CROWD, settings=None):
        script = processes.new_directory("capped") / "amphour"
        limits = f"ulimit -d {CAP >> 10} && ulimit -n {descriptors}"
        script.write_text(f'#!/bin/sh\n{limits} && exec "{amphour_binary()}" "$@"\n')
        script.chmod(0o755)
        self.broker = Amphour(processes, script).serve("--durability=os", *args, settings=settings)
        self.sockets = sockets

    def connect(self, port=None):
        peer = self.sockets.enter_context(socket.socket())
        # The crowd's own buffers would otherwise take gigabytes of this machine.
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 << 10)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 << 10)
        peer.settimeout(PATIENCE)
        peer.connect(("127.0.0.1", port or self.broker.port))
        return peer

    def serves_a_new_client(self, partitions=3, size=900_000):
        topic = f"good-{uuid.uuid4()}"
        create_topic(self.broker.kafka, topic, partitions)
        sent = [(index, "key", "v" * (10 if index else size)) for index in range(partitions)]
        produce(self.broker.kafka, topic, sent)
        read = sorted((r.partition, len(r.value)) for r in consume(self.broker.kafka, topic))
        assert read == [(index, len(value)) for index, _, value in sent]

    def memory(self, field):
        status = Path(f"/proc/{self.broker.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) << 10

    def metric(self, name):
        return Scrape(self.broker.http)(f"amphour_{name}")

    def logs(self, text):
        self.broker.process.wait_until(lambda: text in self.broker.process.stderr, repr(text))

    def check(self):
        assert self.broker.process.status is None
        assert self.memory("VmHWM") < CAP
        self.sockets.close()
        wait_until(lambda: self.metric("request_memory_bytes") == 0, "the memory to come back")
        assert "panicked" not in self.broker.process.stderr


@pytest.fixture
def capped(processes):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    started = []
    with ExitStack() as sockets:

        def start(*args, **options):
            started.append(Capped(processes, sockets, *args, **options))
            return started[-1]

        yield start
        started[0].check()


def framed(api, version, body):
    message = struct.pack(">hhih", api, version, 1, -1) + body
    return struct.pack(">i", len(message)) + message


def fetch(topic, partitions):
    """Version 4, for all that there is."""
    body = struct.pack(">iiiib", -1, 0, 0, 2**31 - 1, 0)
    body += struct.pack(">ih", 1, len(topic)) + topic.encode() + struct.pack(">i", partitions)
    body += b"".join(struct.pack(">iqi", index, 0, 2**31 - 1) for index in range(partitions))
    return framed(1, 4, body)


def send_what_is_taken(crowd, most):
    """Gives each connection up to `most` bytes, for as long as the broker reads any."""
    left, chunk = dict.fromkeys(crowd, most), bytes(256 << 10)
    for peer in crowd:
        peer.setblocking(False)
    idle_rounds = 0
    while idle_rounds < 20:
        idle_rounds += 1
        for peer in [peer for peer in crowd if left[peer]]:
            with suppress(BlockingIOError, ConnectionError):
                left[peer] -= peer.send(chunk[: left[peer]])
                idle_rounds = 0


def test_announced_lengths_cost_no_memory(capped):
    server = capped()
    server.serves_a_new_client()
    before = server.memory("VmData")
    for _ in range(CROWD):
        server.connect().sendall(struct.pack(">i", 100_000_000))
    wait_until(lambda: server.metric("connections") >= CROWD, "the crowd")
    assert server.metric("request_memory_bytes") == 0
    assert server.memory("VmData") - before < 32 * MIB
    server.serves_a_new_client()


@pytest.mark.parametrize(("announced", "sent"), [(100_000_000, 60_000_000), (1_000_000, 900_000)])
def test_requests_that_stall_part_way_give_their_memory_up(capped, announced, sent):
    server = capped()
    crowd = [server.connect() for _ in range(CROWD)]
    for peer in crowd:
        peer.sendall(struct.pack(">i", announced))
    send_what_is_taken(crowd, sent)
    wait_until(lambda: server.metric("request_memory_bytes") >= 100_000_000, "memory to be taken")
    server.serves_a_new_client()
    server.logs("it held memory and made no progress, while others needed some")


def test_small_batches_that_inflate_to_gigabytes_are_refused(capped):
    server = capped()
    create_topic(server.broker.kafka, "target")
    # Each block of four bytes stands for 128 KiB of zeros, and the last is empty: 4 GiB in all.
    blocks = ((128 << 10) << 3 | 0b010).to_bytes(3, "little") + b"\0"
    bomb = sealed(b"\x28\xb5\x2f\xfd\x00\x38" + blocks * 32768 + b"\1\0\0", ZSTD, 1)
    data = [{"Name": "target", "PartitionData": [{"Index": 0, "Records": bomb}]}]
    calls = [Call(server.broker.kafka) for _ in range(40)]
    for call in calls:
        server.sockets.enter_context(call.socket)
        call.send("Produce", 9, {"Acks": -1, "TimeoutMs": 1000, "TopicData": data})
    server.serves_a_new_client()
    for call in calls:
        [refusal] = call.receive()["Responses"][0]["PartitionResponses"]
        assert refusal["ErrorCode"] == MESSAGE_TOO_LARGE
        assert "unpack to more than the limit" in refusal["ErrorMessage"]


def test_the_longest_array_is_refused(capped):
    server = capped()
    count = struct.pack(">i", 2**31 - 1)
    requests = [
        framed(3, 1, count),
        framed(3, 1, count + bytes(2_000_000)),
        framed(3, 12, b"\0\x80\x80\x80\x80\x08"),
        framed(0, 3, struct.pack(">hhi", -1, 1, 0) + count),
        framed(1, 4, struct.pack(">iiiib", -1, 0, 0, 0, 0) + count),
    ]
    for request in requests * 20:
        peer = server.connect()
        peer.sendall(request)
        with suppress(ConnectionResetError):
            assert peer.recv(1) == b""
    server.serves_a_new_client()


@pytest.mark.parametrize("shape", ["large ranges", "small ranges", "TLS"])
def test_consumers_that_never_read_hold_little(capped, certificates, shape):
    secure_port = free_port()
    server = capped(
        f"--listen=SSL://127.0.0.1:{secure_port}", settings=certificates.server.settings()
    )
    partitions, size = (200, 15_000) if shape == "small ranges" else (20, 900_000)
    create_topic(server.broker.kafka, "backlog", partitions)
    produce(server.broker.kafka, "backlog", [(n, "key", "v" * size) for n in range(partitions)])

    context = ssl.create_default_context(cafile=certificates.ca)
    for _ in range(CROWD):
        peer = server.connect(secure_port if shape == "TLS" else None)
        if shape == "TLS":
            peer = server.sockets.enter_context(
                context.wrap_socket(peer, server_hostname="localhost")
            )
        with suppress(ConnectionError):
            peer.sendall(fetch("backlog", partitions) * 5)
    fetches = {"name": "amphour_request_duration_seconds_count", "api": "Fetch"}
    wait_until(lambda: sum(Scrape(server.broker.http).values(**fetches)) >= CROWD, "the replies")
    server.serves_a_new_client()


def test_a_crowd_leaves_descriptors_for_the_logs_and_gives_way_to_clients(capped):
    server = capped(descriptors=256)
    for _ in range(CROWD):
        server.connect()
    server.logs("the logs need the other descriptors; raise `ulimit -n`")
    server.serves_a_new_client(partitions=100)
    assert server.metric("connections_refused_total") > CROWD - 256


def test_with_no_descriptor_left_those_who_are_connected_are_still_served(capped):
    server = capped()
    create_topic(server.broker.kafka, "orders")
    produce(server.broker.kafka, "orders", [(0, "key", "kept")])
    known, pid = server.connect(), server.broker.process.pid
    answers = server.sockets.enter_context(known.makefile("rb"))

    def is_served():
        known.sendall(fetch("orders", 1))
        return b"kept" in answers.read(int.from_bytes(answers.read(4)))

    assert is_served()
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    for _ in range(50):
        server.connect()
    server.logs("cannot accept a connection")
    assert is_served()
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    server.serves_a_new_client()
