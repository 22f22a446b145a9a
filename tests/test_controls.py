"""The rest of `/_test/`, and the flags that make the binary a fixture."""

import ctypes
import http.client
import json
import os
import select
import sys
from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from harness import consume, end_offsets, free_port, is_listening, wait_until
from harness.clients import produce
from harness.ephemeral import Ephemeral
from harness.rest import Rest
from harness.waiting import PATIENCE

MINUTE = 60_000


@pytest.fixture
def broker(amphour):
    return Ephemeral(amphour, "--topic=orders:2")


def test_seeded_records_reach_a_client_and_come_back_as_they_went_in(broker):
    record = {
        "partition": 1,
        "timestamp_ms": broker.get("clock")["now_ms"],
        "key": {"base64": "/wA="},
        "value": None,
        "headers": [["trace", "abc"], ["empty", None]],
    }
    assert broker.post("topics/orders/records", [record]) == [{"partition": 1, "offset": 0}]
    assert broker.get("topics/orders/records?at_least=1") == [{**record, "offset": 0}]
    [read] = consume(broker.kafka, "orders")
    assert read[3:] == (b"\xff\0", None, [("trace", b"abc"), ("empty", None)])


def test_the_clock_expires_a_member(broker):
    settings = {"group.id": "g", "session.timeout.ms": 5 * MINUTE, "heartbeat.interval.ms": MINUTE}
    with closing(Consumer({"bootstrap.servers": broker.kafka, **settings})) as consumer:
        consumer.subscribe(["orders"])
        wait_until(lambda: consumer.poll(0.01) or consumer.assignment(), "an assignment")
        admin = AdminClient({"bootstrap.servers": broker.kafka})
        for minutes, members in [(2, 1), (6, 0)]:
            broker.post("clock", {"advance_ms": minutes * MINUTE})
            group = admin.describe_consumer_groups(["g"])["g"].result(PATIENCE)
            assert len(group.members) == members


def test_the_clock_aborts_a_transaction(broker):
    settings = {"transactional.id": "x", "transaction.timeout.ms": 10 * MINUTE}
    producer = Producer({"bootstrap.servers": broker.kafka, **settings})
    producer.init_transactions(PATIENCE)
    producer.begin_transaction()
    producer.produce("orders", "never committed", partition=0)
    producer.flush(PATIENCE)
    broker.seed("orders", "behind it")
    assert broker.values("orders") == []
    broker.post("clock", {"advance_ms": 11 * MINUTE})
    assert broker.values("orders") == ["behind it"]
    with pytest.raises(KafkaException, match="fenced"):
        producer.commit_transaction(PATIENCE)


def test_retention_and_compaction(broker):
    broker.post("topics", {"name": "latest", "config": {"cleanup.policy": "compact"}})
    broker.seed("latest", "old", "new", key="k")
    broker.post("compaction")
    assert broker.values("latest") == ["new"]

    broker.seed("orders", "from 1970", timestamp_ms=1000, partition=0)
    broker.seed("orders", "from today", partition=1)
    broker.post("retention")
    assert broker.values("orders") == ["from today"]
    broker.post("clock", {"advance_ms": 8 * 24 * 60 * MINUTE})
    assert list(consume(broker.kafka, "orders")) == []


@pytest.mark.parametrize(("durability", "kept"), [("os", 1), ("disk", 2)])
def test_a_producer_goes_on_through_a_restart_and_a_power_cut(amphour, durability, kept):
    broker = Ephemeral(amphour, "--topic=orders", f"--durability={durability}")
    producer = Producer({"bootstrap.servers": broker.kafka, "reconnect.backoff.ms": 10})
    for value, restart in [("first", None), ("second", {"power_cut": True}), ("third", None)]:
        producer.produce("orders", value)
        assert producer.flush(PATIENCE) == 0
        broker.post("restart", restart)
    assert broker.values("orders") == [*["first", "second"][:kept], "third"]
    assert broker.rest.call("GET", "/connectors") == []


def test_a_reset_empties_the_broker(amphour, broker):
    cluster, started_ms = broker.rest.call("GET", "/"), broker.get("clock")["now_ms"]
    produce(broker.kafka, "orders", [(0, "k", "v")])
    broker.seed("other", "v")
    broker.inject(disconnect=True)
    broker.post("clock", {"advance_ms": 60 * MINUTE})
    broker.post("reset")
    assert broker.get("faults") == broker.get("requests") == []
    assert broker.get("clock")["now_ms"] < started_ms + 60 * MINUTE
    assert end_offsets(broker.kafka, "orders") == [0, 0]
    assert end_offsets(broker.kafka, "other") == []
    assert broker.rest.call("GET", "/") == cluster


def test_mistakes_are_refused_by_name(broker):
    records = "topics/orders/records"
    for method, path, body, status, named in [
        ("POST", "faults", {"api": "Produce"}, 400, "one of error"),
        ("POST", "faults", {"disconnect": True, "lose_reply": True}, 400, "one of error"),
        ("POST", "faults", {"disconnect": True, "time": 1}, 400, "`times`"),
        ("POST", "faults", {"api": "Heartbeat", "topic": "t", "delay_ms": 1}, 400, "by topic"),
        ("GET", "requests?api=Publish", None, 400, "Produce"),
        ("GET", "requests?client=a", None, 400, "client_id"),
        ("POST", "clock", {"advance_ms": -1}, 400, "-1"),
        ("POST", "clock", {"advance_ms": 2**64 - 1}, 400, "100 years"),
        ("POST", "restart", {"powercut": True}, 400, "power_cut"),
        ("POST", "reset", b"{", 400, "cannot read"),
        ("POST", "topics", {"name": "orders"}, 409, "exists"),
        ("POST", "topics", {"name": "t", "config": {"segment.ms": None}}, 400, "segment.ms must"),
        ("POST", "connectors", {"config": {"ampsTopic": "t"}}, 400, "uri: is required"),
        ("POST", "connectors", {"ampsTopic": "t"}, 400, "`config`"),
        ("GET", f"{records}?timeout_ms=1", None, 400, "at_least"),
        ("POST", records, [{"value": 7}], 400, "base64"),
        ("POST", records, [{"partition": 2}], 404, "partition 2"),
        ("GET", f"{records}?at_least=1&timeout_ms=1", None, 408, "0 of 1"),
    ]:
        reply = broker.rest.send(method, f"/_test/{path}", body)
        assert (reply.status, named in reply.body["message"]) == (status, True), reply


def test_a_web_page_cannot_use_the_controls(broker):
    with closing(http.client.HTTPConnection(broker.ready["http"], timeout=PATIENCE)) as browser:
        browser.request("POST", "/_test/reset", headers={"Origin": "http://localhost:3000"})
        assert browser.getresponse().status == 403


def test_a_lasting_broker_has_no_controls_and_keeps_its_topics(amphour):
    broker = amphour.serve("--topic=orders:2")
    for method, path in [("POST", "reset"), ("GET", "requests")]:
        reply = Rest(broker.http).send(method, f"/_test/{path}")
        assert (reply.status, "--ephemeral" in reply.body["message"]) == (404, True)
    produce(broker.kafka, "orders", [(1, "k", "v")])
    broker.args = ["--topic=orders:5,audit"]
    broker.kill_and_restart()
    assert (end_offsets(broker.kafka, "orders"), end_offsets(broker.kafka, "audit")) == (
        [0, 1],
        [0],
    )


@pytest.mark.parametrize("given_in", ["flags", "file"])
def test_each_listener_advertises_its_own_address(amphour, tmp_path, given_in):
    host, inside, ready_file = free_port(), free_port(), tmp_path / "ready.json"
    args = [f"--listen=127.0.0.1:{host}", f"--listen=127.0.0.1:{inside}=localhost"]
    if given_in == "file":
        (tmp_path / "server.properties").write_text(
            f"listeners=HOST://127.0.0.1:{host},INSIDE://127.0.0.1:{inside}\n"
            f"advertised.listeners=INSIDE://localhost:{inside}\n"
            "listener.security.protocol.map=HOST:PLAINTEXT,INSIDE:PLAINTEXT\n"
        )
        args = [f"--config={tmp_path / 'server.properties'}"]
    process = amphour.start("serve", "--ephemeral", f"--ready-file={ready_file}", *args)
    process.wait_until(ready_file.exists, "the ready file")
    ready = json.loads(ready_file.read_text())
    assert ready["listeners"] == [ready["kafka"], f"127.0.0.1:{inside}"]

    for address, name in zip(ready["listeners"], ["127.0.0.1", "localhost"], strict=True):
        client = AdminClient({"bootstrap.servers": address})
        [node] = client.list_topics(timeout=PATIENCE).brokers.values()
        assert (node.host, node.port) == (name, int(address.rpartition(":")[2]))
    produce(ready["kafka"], "t", [(0, "k", "by the first")])
    assert [record.value for record in consume(ready["listeners"][1], "t")] == [b"by the first"]


PARENT = """
import os, subprocess, sys, threading, time
def start():
    subprocess.Popen(sys.argv[2:] + ["--ready-file", sys.argv[1]])
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.01)
thread = threading.Thread(target=start)
thread.start()
thread.join()
time.sleep(0.3)
print("the thread has ended", flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("command", ["serve --ephemeral", "amps-sim"])
def test_exit_with_parent_follows_the_process_and_not_its_thread(
    amphour, processes, tmp_path, command
):
    port, temporary = free_port(), processes.new_directory("tmp")
    child = [amphour.binary, *command.split(), f"--listen=127.0.0.1:{port}", "--exit-with-parent"]
    args = [sys.executable, "-c", PARENT, tmp_path / "ready.json", *child]
    parent = processes.start("parent", args, env={"TMPDIR": str(temporary)})
    parent.wait_until(lambda: parent.stdout, "the end of the thread")
    assert is_listening(port)
    assert bool(os.listdir(temporary)) == ("--ephemeral" in command)
    parent.kill()
    wait_until(lambda: not is_listening(port) and not os.listdir(temporary), "the child to go")


@pytest.mark.parametrize("command", ["serve --ephemeral", "amps-sim"])
def test_a_reader_may_clear_the_ready_file_away_the_moment_it_appears(amphour, processes, command):
    libc, moved_to = ctypes.CDLL(None), 0x80
    for _ in range(10):
        directory = processes.new_directory("ready")
        with open(libc.inotify_init(), "rb", buffering=0) as events:
            assert libc.inotify_add_watch(events.fileno(), bytes(directory), moved_to) >= 0
            flags = ["--listen=127.0.0.1:0", f"--ready-file={directory}/ready.json"]
            server = amphour.start(*command.split(), *flags)
            assert select.select([events], [], [], PATIENCE)[0], server.stderr
            os.unlink(f"{directory}/ready.json")
            os.rmdir(directory)
        assert server.stop() == 0, server.stderr
