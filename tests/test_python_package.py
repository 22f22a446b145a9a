"""The Python package in python/: its controls, its errors, and its pytest plugin."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, Producer

from amphour import AmphourError, AmpsServer, KafkaBroker, Record
from harness import ROOT, Publisher, consume, free_port, is_listening, wait_until
from harness.paths import amphour_binary
from harness.waiting import PATIENCE

DAY_MS = 86_400_000
AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"


@pytest.fixture(autouse=True)
def _use_the_binary_under_test(monkeypatch):
    monkeypatch.setenv("AMPHOUR_BIN", str(amphour_binary()))


@pytest.fixture
def broker():
    with KafkaBroker({"orders": 2}) as started:
        yield started


def port_of(address):
    return int(address.removesuffix("/amps/json").rpartition(":")[2])


def values(broker, topic="orders"):
    return [record.value for record in broker.records(topic)]


def send(broker, partition=0, client_id="app"):
    """Sends one record without retries, and gives the error's code, if there is one."""
    settings = {"client.id": client_id, "retries": 0, "log_level": 0}
    producer = Producer({"bootstrap.servers": broker.bootstrap_servers, **settings})
    errors = []
    producer.produce(
        "orders", b"sent", partition=partition, on_delivery=lambda error, _: errors.append(error)
    )
    assert producer.flush(PATIENCE) == 0
    return errors[0] and errors[0].code()


def test_seeded_records_come_back_as_a_real_consumer_sees_them(broker):
    headers = [("trace", b"\xfe"), ("empty", None)]
    whole = Record(b"\0\xff", key=b"k", headers=headers, partition=0, timestamp_ms=broker.now_ms())
    places = broker.seed("new", ["東京", b"", ("key", None), whole])
    assert places == [(0, 0), (0, 1), (0, 2), (0, 3)]

    records = broker.records("new")
    assert records[3] == Record(**{**vars(whole), "offset": 3})
    pairs = [(None, "東京".encode()), (None, b""), (b"key", None), (b"k", b"\0\xff")]
    assert [(record.key, record.value) for record in records] == pairs
    consumed = list(consume(broker.bootstrap_servers, "new"))
    assert [(record.key, record.value) for record in consumed] == pairs
    assert (consumed[3].headers, consumed[3].timestamp) == (headers, whole.timestamp_ms)


def test_a_fault_hits_only_what_it_matches_and_the_log_shows_it(broker):
    match = {"topic": "orders", "partition": 1, "client_id": "app"}
    broker.inject("Produce", **match, error="INVALID_RECORD", times=2)
    outcomes = [send(broker, 0), send(broker, 1, "other"), send(broker, 1)]
    assert outcomes == [None, None, KafkaError.INVALID_RECORD]
    assert [fault["times"] for fault in broker.faults()] == [1]

    first, second = broker.requests("Produce", topic="orders", client_id="app")
    assert (first.api, first.client_id, first.fault) == ("Produce", "app", None)
    assert (second.topics, second.fault) == ({"orders": [1]}, "INVALID_RECORD")
    assert second.body["acks"] == -1

    broker.clear_faults()
    broker.clear_requests()
    assert broker.requests("Produce") == []
    assert send(broker, 1) is None


@pytest.mark.parametrize(("action", "stored"), [("disconnect", []), ("lose_reply", [b"sent"])])
def test_a_connection_closes_before_or_after_the_write(broker, action, stored):
    broker.inject("Produce", **{action: True})
    assert send(broker) is not None
    assert values(broker) == stored


def test_a_delay_holds_a_request_up(broker):
    broker.inject("Produce", delay_ms=500)
    started = time.monotonic()
    assert send(broker) is None
    assert time.monotonic() - started >= 0.5
    assert [request.fault for request in broker.requests("Produce")] == ["delay"]


def test_time_retention_and_compaction(broker):
    broker.create_topic("latest", 1, {"cleanup.policy": "compact", "preallocate": False})
    broker.seed("latest", [("k", "1"), ("k", "2")])
    broker.run_compaction()
    assert values(broker, "latest") == [b"2"]

    before = broker.now_ms()
    broker.seed("orders", [Record(b"stale", timestamp_ms=before - 8 * DAY_MS)])
    broker.run_retention()
    assert values(broker) == []

    broker.seed("orders", ["fresh"])
    broker.advance_clock(8 * DAY_MS)
    assert broker.now_ms() >= before + 8 * DAY_MS
    assert values(broker) == []


def test_a_restart_keeps_records_and_a_power_cut_or_a_reset_does_not(broker):
    broker.seed("orders", ["kept"])
    broker.restart()
    assert send(broker) is None
    assert values(broker) == [b"kept", b"sent"]
    broker.power_cut()
    assert values(broker) == [b"kept"]
    broker.reset()
    assert values(broker) == []


def test_a_connector_has_subscribed_when_it_is_added_and_after_a_restart(broker):
    with AmpsServer() as amps:
        # A plain subscription, which gets only what is published while it is there.
        broker.add_connector("feed", {"uri": amps.uri, "ampsTopic": "feed"})
        for count in range(1, 6):
            amps.publish("feed", "{}")
            broker.wait_for_records("feed", count, timeout_ms=int(PATIENCE * 1000))
            broker.restart()
        with pytest.raises(AmphourError, match="feed already exists"):
            broker.add_connector("feed", {"uri": amps.uri, "ampsTopic": "other"})


def test_settings_and_flags_reach_the_broker_and_the_callers_variables_do_not(monkeypatch):
    monkeypatch.setenv("AMPHOUR_DATA_DIR", "clashes-with-ephemeral")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    with KafkaBroker(settings={"num.partitions": 3}, args=["--listen=127.0.0.1:0"]) as broker:
        assert broker.seed("new", [Record(b"x", partition=2)]) == [(2, 0)]
        first, second = broker.listeners
        assert first == broker.bootstrap_servers != second
        assert [record.partition for record in consume(second, "new")] == [2]
        assert is_listening(port_of(broker.url))


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda b: b.inject("Produse", disconnect=True), AmphourError, "ListOffsets"),
        (lambda b: b.inject(error="NOT_LEADER"), AmphourError, "NOT_LEADER_OR_FOLLOWER"),
        (lambda b: b.records("no/such topic"), AmphourError, "no/such topic"),
        (lambda b: b.create_topic("orders"), AmphourError, "exists"),
        (lambda b: b.wait_for_records("orders", 1, timeout_ms=10), AmphourError, "orders"),
        (lambda b: b.add_connector("c", {"ampsTopic": "t"}), AmphourError, "uri: is required"),
        (lambda b: b.seed("orders", "abc"), TypeError, "a list of records"),
        (lambda b: b.seed("orders", {"k": "v"}), TypeError, "only the keys"),
        (lambda _: KafkaBroker(args="--durability disk"), TypeError, "a list of flags"),
        (lambda b: b.seed("orders", [{"id": 1}]), TypeError, "a record is"),
        (lambda b: b.seed("orders", [(1, "v")]), TypeError, "str, bytes or None"),
        (lambda _: KafkaBroker(["orders"]), TypeError, "maps names to partitions"),
        (lambda _: KafkaBroker(settings={"num.partition": 1}), AmphourError, "did you mean"),
        (lambda _: AmpsServer("[[topics]]"), AmphourError, "status 2\n.*topics"),
    ],
)
def test_misuse_is_explained(broker, misuse, error, message):
    with pytest.raises(error, match=f"(?s){message}"):
        misuse(broker)
    assert values(broker) == []


def test_a_binary_that_is_missing_or_cannot_run_is_named(monkeypatch, tmp_path):
    binary = tmp_path / "amphour"
    monkeypatch.setenv("AMPHOUR_BIN", str(binary))
    with pytest.raises(AmphourError, match=f"cannot run {binary}: No such file"):
        KafkaBroker()
    binary.touch()
    with pytest.raises(AmphourError, match=f"cannot run {binary}: Permission denied"):
        KafkaBroker()
    monkeypatch.delenv("AMPHOUR_BIN")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(AmphourError, match="there is no amphour binary"):
        KafkaBroker()


def test_a_call_to_a_dead_broker_says_how_it_died(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with KafkaBroker() as broker:
        os.kill(broker.pid, signal.SIGKILL)
        os.waitid(os.P_PID, broker.pid, os.WEXITED | os.WNOWAIT)
        with pytest.raises(AmphourError, match=r"did not answer GET .* ended by signal 9"):
            broker.now_ms()


def test_the_simulators_stores_can_be_filled_read_and_cut():
    config = '[[topic]]\nname = "Orders"\nkey = ["/id"]\nexpiration = "1h"'
    with AmpsServer(config, replica=True) as amps:
        bookmarks = [amps.publish("Orders", f'{{"id":{n}}}', publisher="desk") for n in range(3)]
        assert [message["bookmark"] for message in amps.journal()] == bookmarks
        assert amps.replica.uri != amps.uri
        wait_until(lambda: len(amps.replica.sow("Orders")) == 3, "replication")

        assert amps.delete("Orders", "/id = 1") == 1
        assert len(amps.sow("Orders")) == 2
        amps.advance_clock(3_700_000)
        wait_until(lambda: not amps.sow("Orders"), "the records to expire")

        last = amps.publish("Other", "{}")
        amps.trim_journal(1)
        assert [message["bookmark"] for message in amps.journal()] == [last]
        amps.rebuild_journal()
        assert amps.journal() == []


def test_the_simulator_fails_on_request():
    with AmpsServer() as amps:
        port = port_of(amps.uri)
        with Publisher(port, "reader") as client:
            client.command({"c": "subscribe", "t": "t"})
            assert [command["cmd"] for command in amps.commands()] == ["logon", "subscribe"]
            amps.drop_after(1)
            amps.publish("t", "{}")
            assert client.receive()[1] == b"{}"
            wait_until(lambda: not amps.status()["clients"], "the drop")
        with Publisher(port, "idle"):
            amps.drop_connections()
            wait_until(lambda: not amps.status()["clients"], "the drop")

        amps.set_faults(long_names=True)
        assert amps.status()["faults"]["long_names"]
        with pytest.raises(AmphourError, match="unknown field `slient`"):
            amps.set_faults(slient=True)
        with pytest.raises(AmphourError, match="replica=True"):
            _ = amps.replica
        amps.set_faults(long_names=False)

        amps.stop()
        with pytest.raises(ConnectionError):
            Publisher(port, "refused")
        amps.restart()
        Publisher(port, "welcome").close()


@pytest.fixture
def start_pytest(processes):
    """Starts pytest with the plugin on this source. Gives it and its directory for temporaries."""

    def start(source):
        project, temporary = processes.new_directory("project"), processes.new_directory("tmp")
        (project / "test_it.py").write_text(f"import time, pytest\n{source}")
        env = {"PYTHONPATH": ROOT / "python", "AMPHOUR_BIN": amphour_binary(), "TMPDIR": temporary}
        command = [sys.executable, "-m", "pytest", "-p", "amphour._plugin", "--capture=no"]
        return processes.start("pytest", command, cwd=project, env=env), temporary

    return start


def test_the_plugin_reports_a_failed_start_briefly_and_a_failed_test_with_the_log(start_pytest):
    run, temporary = start_pytest("""
@pytest.mark.kafka_broker(settings={"num.partitions": 0})
def test_cannot_start(kafka_broker): pass

def test_fails(kafka_broker): assert False

@pytest.mark.amps_server(replica=True)
def test_passes(amps_server): assert amps_server.replica.uri
""")
    assert run.wait() == 1
    assert "1 failed, 1 passed, 1 error" in run.stdout
    assert "amphour serve could not start; it exited with status 2" in run.stdout
    assert "num.partitions cannot be" in run.stdout
    assert "_process.py" not in run.stdout
    assert "ready: Kafka on" in run.stdout.partition("kafka_broker log")[2]
    assert list(temporary.iterdir()) == []


def has_ended(pid):
    """An orphan that has ended stays a zombie where process 1 reaps nothing."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_killing_pytest_leaves_no_process_and_no_file(start_pytest):
    run, temporary = start_pytest("""
def test_hangs(kafka_broker, amps_server):
    print("pids", kafka_broker.pid, amps_server.pid, "end", flush=True)
    time.sleep(200)
""")
    run.wait_until(lambda: " end" in run.stdout, "the servers to start")
    pids = run.stdout.partition("pids")[2].split()[:2]
    assert not any(map(has_ended, pids))
    assert list(temporary.iterdir())
    run.kill()
    wait_until(lambda: all(map(has_ended, pids)), "the servers to end")
    assert list(temporary.iterdir()) == []


def test_the_controls_log_in_and_speak_tls_when_the_settings_ask_for_it(certificates):
    settings = {"http.basic.auth": "tester:pw", **certificates.server.settings("http.")}
    settings |= {"authorizer.class.name": AUTHORIZER, "super.users": "User:tester"}
    with KafkaBroker({"orders": 1}, settings=settings) as broker:
        assert broker.url.startswith("https://")
        broker.seed("orders", [b"kept"])
        broker.restart()
        assert values(broker) == [b"kept"]
