"""`amphour bridge` as an operator meets it, with an amphour broker for the cluster."""

import re
import signal
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from harness import consume, create_topic, end_offsets, free_port, wait_until
from harness.bridge import Bridge
from harness.clients import committed_offsets, produce
from harness.command_line import CommandLine
from harness.connectors import logged_source, numbered, plain_source, sink
from harness.rest import Rest
from harness.waiting import PATIENCE


def values(broker, topic, count=None):
    return [record.value for record in consume(broker.kafka, topic, count)]


def publish(amps, topic, bodies):
    with amps.publisher() as publisher:
        publisher.publish(topic, bodies)


def test_a_replacement_goes_on_where_the_first_stopped(amphour):
    amps, broker = amphour.amps_sim(), amphour.serve()
    file = amphour.connector_file("orders", logged_source(amps.uri, "orders"))
    publish(amps, "orders", numbered(0, 100))
    first = Bridge(amphour, broker.kafka, file, "--command-property=compression.type=zstd")
    values(broker, "orders", 100)

    rest = first.rest()
    task = rest.task("orders", connection="connected", guarantee="exactly_once")
    weaker = "the guarantee is weaker, since the topic orders has a replication factor of 1"
    assert any(warning.startswith(weaker) for warning in task["warnings"])
    assert weaker in first.process.stderr
    assert weaker in " ".join(rest.call("GET", "/readyz")["problems"])
    metrics = rest.call("GET", "/metrics")
    assert 'amphour_task_messages_total{connector="orders",task="0"} 100' in metrics
    assert 'amphour_connector_warnings{connector="orders"} 3' in metrics
    assert rest.send("POST", "/connectors", {"name": "more", "config": {}}).status == 405
    listed = amphour.run("connectors", "list", f"--url=http://{rest.address}").succeed().stdout
    assert "RUNNING" in listed
    first.stop()
    assert not first.ready_file.exists()
    assert "zstd" in amphour.run("log", "dump", broker.data_dir / "orders-0").stdout.lower()

    publish(amps, "orders", numbered(100, 200))
    second = Bridge(amphour, broker.kafka, file)
    values(broker, "orders", 200)
    assert second.rest().task("orders")["counters"]["messages"] == 100
    assert values(broker, "orders") == numbered(0, 200)

    for method, path in [("PUT", "stop"), ("DELETE", "offsets"), ("PUT", "resume")]:
        second.rest().call(method, f"/connectors/orders/{path}")
    assert values(broker, "orders", 400) == numbered(0, 200) * 2


def test_a_second_instance_takes_only_the_connectors_that_it_has(amphour):
    amps, broker = amphour.amps_sim(), amphour.serve()
    a, b = (amphour.connector_file(name, logged_source(amps.uri, name)) for name in "ab")
    first = Bridge(amphour, broker.kafka, a, b)
    for name in "ab":
        publish(amps, name, [b"{}"])
        values(broker, name, 1)
    second = Bridge(amphour, broker.kafka, b)
    trace = first.rest().task("b", state="FAILED")["trace"]
    assert f"process {second.process.pid} on" in trace
    assert first.rest().task("a", connection="connected")["last_error"] is None

    first.rest().call("PUT", "/connectors/b/pause")
    first.rest().call("PUT", "/connectors/b/resume")
    second.rest().task("b", state="FAILED")
    publish(amps, "b", [b"[]"])
    assert values(broker, "b", 2) == [b"{}", b"[]"]


def test_an_instance_that_has_had_no_message_keeps_its_epoch_and_hears_of_its_successor(amphour):
    amps, broker = amphour.amps_sim(), amphour.serve()
    file = amphour.connector_file("quiet", plain_source(amps.uri, "quiet"))
    first = Bridge(
        amphour, broker.kafka, file, "--command-property=transactional.id.expiration.ms=1"
    )
    first.rest().task("quiet", connection="connected")
    ends = 'amphour_request_duration_seconds_count{api="EndTxn"} '
    wait_until(
        lambda: re.search(re.escape(ends) + r"\d\d", Rest(broker.http).call("GET", "/metrics")),
        "renewals",
    )
    assert "retrying" not in first.process.stderr
    Bridge(amphour, broker.kafka, file)
    assert "has taken over" in first.rest().task("quiet", state="FAILED")["trace"]


def test_the_markers_of_a_start_that_stored_nothing_are_not_taken_for_records(amphour):
    amps, broker = amphour.amps_sim(), amphour.serve()
    create_topic(broker.kafka, "orders", settings={"cleanup.policy": "compact"})
    publish(amps, "orders", [b"{}"])
    config = {**logged_source(amps.uri, "orders"), "bookmark": "MOST_RECENT"}
    for name in ("first", "second"):
        bridge = Bridge(amphour, broker.kafka, amphour.connector_file(name, config))
        assert "it has no key" in bridge.rest().task(name, state="FAILED")["trace"]
        assert end_offsets(broker.kafka, "orders") != [0]

    produce(broker.kafka, "orders", [(0, "key", "another's")])
    bridge = Bridge(amphour, broker.kafka, amphour.connector_file("other", config))
    assert "already holds records" in bridge.rest().task("other", state="FAILED")["trace"]


def test_while_the_cluster_is_away_memory_stays_bounded_and_nothing_is_lost(amphour):
    amps, broker = amphour.amps_sim(), amphour.serve("--durability=os")
    broker.stop()
    names = {"orders": logged_source, "ticks": plain_source}
    files = [amphour.connector_file(name, of(amps.uri, name)) for name, of in names.items()]
    bridge = Bridge(amphour, broker.kafka, *files)
    bridge.process.wait_until(lambda: "trying again" in bridge.process.stderr, "a warning")
    broker.start()
    for name in names:
        bridge.rest().task(name, connection="connected")
        publish(amps, name, [b"{}"])
        values(broker, name, 1)

    def peak_mib():
        status = Path(f"/proc/{bridge.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10

    before = peak_mib()
    broker.kill()
    bodies = [b'{"id":%d,"pad":"%b"}' % (number, b"x" * 10_000) for number in range(15_000)]
    publish(amps, "orders", bodies)
    publish(amps, "ticks", numbered(0, 1000))
    wait_until(
        lambda: "waiting for Kafka" in bridge.rest().task("orders")["warnings"][0], "the status"
    )
    assert peak_mib() - before < 50
    broker.start()
    assert values(broker, "orders", len(bodies) + 1)[1:] == bodies
    assert values(broker, "ticks", 1001)[1:] == numbered(0, 1000)
    bridge.stop()
    assert len(values(broker, "orders")) == len(bodies) + 1


def test_a_sink_skips_what_retention_has_taken_and_says_so(amphour):
    amps, broker = amphour.amps_sim(), amphour.serve()
    file = amphour.connector_file("out", sink(amps.uri, "fills"))
    produce(broker.kafka, "fills", [(0, "key", "a")])

    def run_to(offset):
        bridge = Bridge(amphour, broker.kafka, file)
        wait_until(
            lambda: committed_offsets(broker.kafka, "connect-out", "fills") == [offset], "the sink"
        )
        return bridge

    run_to(1).stop()
    produce(broker.kafka, "fills", [(0, "key", value) for value in "bcd"])
    admin = AdminClient({"bootstrap.servers": broker.kafka})
    for deleted in admin.delete_records([TopicPartition("fills", 0, 3)]).values():
        deleted.result(PATIENCE)
    rest = run_to(4).rest()
    assert [message["body"] for message in amps.control("journal")] == ["a", "d"]
    assert rest.task("out")["counters"]["possible_gaps"] == 1

    rest.call("PUT", "/connectors/out/stop")
    rest.call("DELETE", "/connectors/out/offsets")
    assert committed_offsets(broker.kafka, "connect-out", "fills") == [None]


def test_it_logs_in_and_needs_only_the_documented_acls(amphour, certificates, tmp_path):
    amps, data = amphour.amps_sim(), tmp_path / "data"
    offline = CommandLine(amphour, "127.0.0.1:1")
    offline.run("users --add --user bridge --data-dir", data, stdin=b"hunter2")
    topic = "--operation Read --operation Write --operation Create --operation DescribeConfigs"
    for rule in [
        f"{topic} --topic amphour- --resource-pattern-type prefixed",
        "--operation Write --transactional-id amphour- --resource-pattern-type prefixed",
        f"{topic} --topic orders",
        "--operation Read --group connect-back",
    ]:
        offline.run(f"acls --add --allow-principal User:bridge {rule} --data-dir", data)
    settings = {
        "listeners": "SASL_SSL://127.0.0.1:0",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "connections.max.reauth.ms": 2000,
        **certificates.server.settings(),
    }
    broker, login = amphour.serve(data_dir=data, settings=settings), tmp_path / "client.properties"
    login.write_text(
        f"security.protocol=SASL_SSL\nssl.ca.location={certificates.ca}\n"
        "sasl.mechanism=SCRAM-SHA-512\nsasl.username=bridge\nsasl.password=hunter2\n"
    )
    back = {**sink(amps.uri, "orders"), "useTopicHeader": False, "ampsTopic": "out"}
    flags = [
        amphour.connector_file("orders", logged_source(amps.uri, "orders")),
        amphour.connector_file("secrets", logged_source(amps.uri, "secrets")),
        amphour.connector_file("back", back),
        f"--command-config={login}",
    ]
    wrong = Bridge(amphour, broker.kafka, *flags, "--command-property=sasl.password=hunter3")
    assert wrong.process.wait() == 1
    assert "cannot log in to" in wrong.process.stderr

    bridge = Bridge(amphour, broker.kafka, *flags, "--set=http.basic.auth=ops:password")
    publish(amps, "orders", numbered(0, 100))
    publish(amps, "secrets", [b"{}"])
    wait_until(lambda: amps.control("status")["stats"]["published"] == 201, "the round trip")
    assert bridge.rest().send("GET", "/connectors").status == 401
    trace = bridge.rest("ops:password").task("secrets", state="FAILED")["trace"]
    assert "the ACLs of the topic do not allow" in trace
    bridge.stop()
    assert "hunter" not in bridge.process.stderr + wrong.process.stderr


def test_a_topic_for_positions_that_retention_would_empty_is_refused(amphour):
    amps, broker = amphour.amps_sim(), amphour.serve()
    create_topic(broker.kafka, "amphour-positions", settings={"cleanup.policy": "compact,delete"})
    bridge = Bridge(
        amphour, broker.kafka, amphour.connector_file("a", logged_source(amps.uri, "a"))
    )
    assert "to compact alone" in bridge.rest().task("a", state="FAILED")["trace"]


def test_a_signal_ends_the_wait_for_a_cluster(amphour):
    file = amphour.connector_file("a", plain_source("tcp://127.0.0.1:1/amps/json", "a"))
    process = Bridge(amphour, f"127.0.0.1:{free_port()}", file).process
    process.wait_until(lambda: "cannot connect" in process.stderr, "a warning")
    process.send_signal(signal.SIGTERM)
    process.succeed()


@pytest.mark.parametrize(
    ("flag", "advice"),
    [
        ("--command-property=acks=1", "choose from all"),
        ("--command-property=compression.type=zip", "zstd"),
        ("--set=num.partitions=3", "--command-config"),
        ("missing.json", "missing.json"),
    ],
)
def test_bad_usage_gets_advice(amphour, flag, advice):
    file = amphour.connector_file("a", plain_source("tcp://127.0.0.1:1/amps/json", "a"))
    process = amphour.run("bridge", "--bootstrap-server=127.0.0.1:1", file, flag)
    assert (process.status, advice in process.stderr) == (2, True), process.stderr
