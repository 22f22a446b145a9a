"""`amphour bridge` against three Apache Kafka brokers, which soon forget a transactional id."""

import json
import random
import signal
import time
from collections import defaultdict

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from harness import Java, Publisher, consume, end_offsets, wait_until
from harness.bridge import Bridge
from harness.clients import committed_offsets
from harness.connectors import logged_source, numbered, plain_source, sink
from harness.kafka_cluster import SESSION_SECONDS, KafkaCluster
from harness.waiting import PATIENCE

ID_EXPIRY_SECONDS = 6
PARTITIONS = 6
SIMULATOR = """
persisted_interval = "50ms"
[[topic]]
name = "jobs"
queue = { max_backlog = 100 }
"""


@pytest.fixture(scope="module")
def kafka(module_processes):
    settings = {
        "transactional.id.expiration.ms": ID_EXPIRY_SECONDS * 1000,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 500,
        "producer.id.expiration.check.interval.ms": 500,
        "auto.create.topics.enable": "false",
    }
    cluster = KafkaCluster(Java(module_processes), settings)
    yield cluster
    cluster.detour.close()


class Feed:
    """Numbered messages on an AMPS topic, and connectors for the Kafka topic of the same name."""

    def __init__(self, amphour, kafka, topic, settings=None):
        config = amphour.processes.directory / "sim.toml"
        config.write_text(SIMULATOR)
        self.amphour, self.kafka, self.topic, self.count = amphour, kafka, topic, 0
        self.amps = amphour.amps_sim("--config", config)
        source = {
            **logged_source(self.amps.uri, topic),
            "keyField": "/id",
            "topic.creation.default.partitions": PARTITIONS,
            "topic.creation.default.replication.factor": 3,
            **(settings or {}),
        }
        self.files = [amphour.connector_file(topic, source)]

    def add_sink(self):
        back = {**sink(self.amps.uri, self.topic), "useTopicHeader": False, "ampsTopic": "out"}
        self.files.append(self.amphour.connector_file(f"{self.topic}-back", back))

    def start(self, *flags, by_detour=False):
        bootstrap = self.kafka.by_detour if by_detour else self.kafka.kafka
        return Bridge(self.amphour, bootstrap, *self.files, *flags)

    def publish(self, count):
        with self.amps.publisher() as publisher:
            publisher.publish(self.topic, numbered(self.count, self.count + count))
        self.count += count

    def size(self):
        """The bytes of its replicas. Asking Kafka would be too slow to catch the bridge at work."""
        folders = [node.data_dir for node in self.kafka.nodes.values()]
        return sum(log.stat().st_size for it in folders for log in it.glob(f"{self.topic}-*/*.log"))

    def wait_for_all(self):
        missing = set(numbered(0, self.count))
        for record in consume(self.kafka.kafka, self.topic, self.count * 2):
            missing.discard(record.value)
            if not missing:
                return

    def check(self):
        """Each partition's messages, once a `read_uncommitted` consumer has seen each one once."""
        stored = defaultdict(list)
        for record in consume(self.kafka.kafka, self.topic):
            stored[record.partition].append(json.loads(record.value)["id"])
        everything = sorted(number for numbers in stored.values() for number in numbers)
        assert (len(everything), len(set(everything))) == (self.count, self.count)
        assert all(numbers == sorted(numbers) for numbers in stored.values())
        return stored

    def wait_for_sink(self):
        address, group = self.kafka.kafka, f"connect-{self.topic}-back"
        wait_until(
            lambda: (
                committed_offsets(address, group, self.topic) == end_offsets(address, self.topic)
            ),
            "the sink's offsets",
        )

    def published_back(self):
        count = self.amps.control("status")["stats"]["published"] - self.count
        with Publisher(self.amps.port, "auditor") as client:
            client.command({"c": "subscribe", "t": "out", "bm": "0"})
            return [json.loads(client.receive()[1])["id"] for _ in range(count)]


def expect_fenced(bridge, connector):
    assert "has taken over" in bridge.rest().task(connector, state="FAILED")["trace"]


def set_producer_expiry(kafka, milliseconds):
    operation = AlterConfigOpType.SET if milliseconds else AlterConfigOpType.DELETE
    entry = ConfigEntry("producer.id.expiration.ms", milliseconds, incremental_operation=operation)
    for node in kafka.nodes:
        resource = ConfigResource("broker", str(node), incremental_configs=[entry])
        kafka.admin.incremental_alter_configs([resource])[resource].result(PATIENCE)


def test_batches_that_arrive_after_a_takeover_are_refused(amphour, kafka):
    feed = Feed(amphour, kafka, "late")
    feed.publish(1)
    old = feed.start(by_detour=True)
    feed.wait_for_all()
    old.rest().task("late", connection="connected")

    # Five of the six partitions have had no batch from it yet.
    kafka.detour.shut()
    feed.publish(600)
    wait_until(lambda: kafka.detour.held, "a batch on its way")
    # Only its renewals keep the id alive for the successor to take the next epoch of.
    time.sleep(ID_EXPIRY_SECONDS + 2)
    new = feed.start()
    feed.wait_for_all()
    kafka.detour.open()

    expect_fenced(old, "late")
    feed.publish(600)
    feed.wait_for_all()
    new.stop()
    old.stop()
    feed.check()


def test_an_instance_that_sleeps_until_kafka_has_forgotten_it_writes_nothing(amphour, kafka):
    set_producer_expiry(kafka, "3000")
    try:
        feed = Feed(amphour, kafka, "asleep")
        feed.publish(600)
        old = feed.start()
        feed.wait_for_all()
        old.process.send_signal(signal.SIGSTOP)
        # These wait in its socket.
        feed.publish(600)
        time.sleep(ID_EXPIRY_SECONDS + 2)
        new = feed.start()
        feed.wait_for_all()
        old.process.send_signal(signal.SIGCONT)

        expect_fenced(old, "asleep")
        feed.publish(600)
        feed.wait_for_all()
        new.stop()
        feed.check()
    finally:
        set_producer_expiry(kafka, None)


def test_a_queue_is_acknowledged_only_after_kafka_has_answered(amphour, kafka):
    feed = Feed(amphour, kafka, "jobs")
    queue = {**plain_source(feed.amps.uri, "jobs"), "isQueue": "y", "maxBacklog": 100}
    feed.files = [amphour.connector_file("jobs", queue)]
    bridge = feed.start(by_detour=True)

    def state():
        return feed.amps.control("status")["queues"]["jobs"]

    feed.publish(10)
    wait_until(lambda: state()["depth"] == 0, "the first acks")
    assert "weaker" not in bridge.process.stderr
    kafka.detour.shut()
    feed.publish(50)
    wait_until(lambda: bridge.rest().task("jobs")["counters"]["messages"] == 60, "the messages")
    wait_until(lambda: kafka.detour.held, "a batch on its way")
    time.sleep(1)
    assert state()["depth"] == 50
    kafka.detour.open()
    wait_until(lambda: state()["depth"] == 0, "the other acks")
    assert kafka.detour.acks == {-1}
    bridge.stop()
    feed.check()


def test_one_replica_in_sync_is_said_to_be_weaker_until_it_is_raised(amphour, kafka):
    feed = Feed(amphour, kafka, "weak", {"topic.creation.default.min.insync.replicas": 1})
    feed.publish(1)
    bridge = feed.start()
    [warning] = wait_until(lambda: bridge.rest().task("weak").get("warnings"), "the warning")
    assert "weaker, since the topic weak has min.insync.replicas=1" in warning
    assert bridge.process.stderr.count(warning) == 1

    entry = ConfigEntry("min.insync.replicas", "2", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", "weak", incremental_configs=[entry])
    kafka.admin.incremental_alter_configs([topic])[topic].result(PATIENCE)
    wait_until(lambda: "warnings" not in bridge.rest().task("weak"), "the warning to go")


def test_each_message_goes_to_kafka_and_back_once_through_kills_and_pauses(amphour, kafka):
    """It comes last, since it leaves a broker dead."""
    rng, each = random.Random(10), 4000
    feed = Feed(amphour, kafka, "orders", {"maxBatch": 50})
    feed.add_sink()
    flags = [
        f"--command-property={it}" for it in ("compression.type=lz4", "request.timeout.ms=4000")
    ]

    def catch_in_mid_flow():
        before = feed.size()
        feed.publish(each)
        goal = before + rng.randrange(2, 12) * each
        deadline = time.monotonic() + PATIENCE
        while feed.size() < goal:
            assert time.monotonic() < deadline, "the topic stopped growing"
            time.sleep(0.005)

    bridge = feed.start(*flags)
    for fault in ["kill", "pause", "pause leader", "kill", "kill leader", "pause", "kill"]:
        leader = kafka.leader("orders", rng.randrange(PARTITIONS)) if "leader" in fault else None
        catch_in_mid_flow()
        if fault == "kill":
            bridge.process.kill()
            bridge = feed.start(*flags)
        elif fault == "pause":
            bridge.process.send_signal(signal.SIGSTOP)
            old, bridge = bridge, feed.start(*flags)
            for connector in ("orders", "orders-back"):
                bridge.rest().task(connector, connection="connected")
            catch_in_mid_flow()
            old.process.send_signal(signal.SIGCONT)
            expect_fenced(old, "orders")
            expect_fenced(old, "orders-back")
            old.stop()
        elif fault == "pause leader":
            leader.process.send_signal(signal.SIGSTOP)
            time.sleep(SESSION_SECONDS + 2)
            leader.process.send_signal(signal.SIGCONT)
            kafka.wait_until_in_sync()
        else:
            leader.kill()

    feed.wait_for_all()
    stored = feed.check()
    producer = Producer(
        {"bootstrap.servers": kafka.kafka, "transactional.id": "desk", "log_level": 0}
    )
    producer.init_transactions(PATIENCE)
    for number, end in [(-1, producer.abort_transaction), (-2, producer.commit_transaction)]:
        producer.begin_transaction()
        producer.produce("orders", b'{"id":%d}' % number, partition=0)
        assert producer.flush(PATIENCE) == 0
        end(PATIENCE)
    stored[0].append(-2)
    feed.wait_for_sink()
    bridge.stop()

    partition_of = {number: at for at, numbers in stored.items() for number in numbers}
    arrived = defaultdict(list)
    for number in feed.published_back():
        arrived[partition_of.get(number)].append(number)
    assert [at for at in {*stored, *arrived} if arrived[at] != stored[at]] == []
