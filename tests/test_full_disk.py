"""The broker on a disk that is really full."""

import contextlib
import os
import sys

import pytest
from confluent_kafka import KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from harness import consume, create_topic, wait_until
from harness.clients import produce
from harness.disk import fill, small_disk

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" and not os.environ.get("CI"), reason="needs Linux's namespaces"
)

SETTINGS = {"index.interval.bytes": 1}


@pytest.fixture
def disk(processes):
    return small_disk(processes, 9)


def value(offset):
    return f"{offset:08}".encode() * 1000


class Writer:
    """Sends one record at a time, without retries, and keeps count of those acknowledged."""

    def __init__(self, broker):
        self.broker = broker
        self.count = 0

    def write(self, records=1):
        """Gives the error that stopped it, if one did."""
        reports = []
        producer = Producer({"bootstrap.servers": self.broker.kafka, "retries": 0, "linger.ms": 0})
        producer.list_topics("orders", 90)
        for _ in range(records):
            producer.produce("orders", value(self.count), on_delivery=lambda *r: reports.append(r))
            producer.flush(90)
            error, message = reports.pop()
            if error:
                return error.code()
            assert message.offset() == self.count
            self.count += 1
        return None

    def assert_all_is_served(self):
        served = [(r.offset, r.value) for r in consume(self.broker.kafka, "orders")]
        assert served == [(offset, value(offset)) for offset in range(self.count)]


def stop_as_best_it_can(broker):
    with contextlib.suppress(ChildProcessError):
        broker.stop()
    assert broker.process.status in (0, 1), "it did not die of a signal"


RESTARTS = {"no restart": None, "kill": lambda broker: broker.kill(), "stop": stop_as_best_it_can}


@pytest.mark.parametrize("restart", RESTARTS)
@pytest.mark.parametrize("durability", ["disk", "os"])
def test_reads_go_on_and_writes_come_back(amphour, disk, durability, restart):
    broker = amphour.serve("--durability", durability, data_dir=disk / "data")
    create_topic(broker.kafka, "orders", settings=SETTINGS)
    writer = Writer(broker)
    # Enough for some index entries to be read through the mapping, and others not to be written.
    assert writer.write(300) is None

    fill(disk)
    assert writer.write() == KafkaError.KAFKA_STORAGE_ERROR
    writer.assert_all_is_served()
    assert "the disk is full" in broker.process.stderr
    if stop := RESTARTS[restart]:
        stop(broker)
        fill(disk)
        broker.start()
        fill(disk)
        writer.assert_all_is_served()
        assert writer.write() == KafkaError.KAFKA_STORAGE_ERROR

    (disk / "ballast").unlink()
    wait_until(lambda: writer.write(10) is None, "writes to work again")
    writer.assert_all_is_served()
    broker.stop()
    amphour.run("log", "verify", broker.data_dir).succeed()


def test_a_broker_that_fills_the_disk_itself_keeps_all_it_acknowledged(amphour, disk):
    broker = amphour.serve(data_dir=disk / "data")
    create_topic(broker.kafka, "orders", settings={**SETTINGS, "segment.bytes": 1 << 20})
    writer = Writer(broker)
    assert writer.write(2000) == KafkaError.KAFKA_STORAGE_ERROR
    assert writer.count > 900
    writer.assert_all_is_served()
    broker.kill_and_restart()
    writer.assert_all_is_served()


def shorten_retention(admin):
    entry = ConfigEntry("retention.ms", "1", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", "old", incremental_configs=[entry])
    return admin.incremental_alter_configs([topic])


REMEDIES = {
    "delete the topic": lambda admin: admin.delete_topics(["old"]),
    "delete records": lambda admin: admin.delete_records([TopicPartition("old", 0, 300)]),
    "shorten retention": shorten_retention,
}


@pytest.mark.parametrize("remedy", REMEDIES)
def test_an_operator_can_free_a_full_disk_through_the_broker(amphour, disk, remedy):
    quick = ["initial.task.delay", "retention.check.interval", "segment.delete.delay"]
    broker = amphour.serve(data_dir=disk / "data", settings={f"log.{q}.ms": 50 for q in quick})
    create_topic(broker.kafka, "orders")
    # Padded, so that no change to the topic fits into the last page of the metadata log.
    create_topic(broker.kafka, "old", settings={"retention.bytes": "1000000000".zfill(5000)})
    produce(broker.kafka, "old", [(0, "key", value(offset)) for offset in range(300)])
    reserve, writer = disk / "data/.reserve", Writer(broker)
    fill(disk)
    assert writer.write() == KafkaError.KAFKA_STORAGE_ERROR

    admin = AdminClient({"bootstrap.servers": broker.kafka})
    [outcome] = REMEDIES[remedy](admin).values()
    outcome.result(90)
    wait_until(lambda: writer.write(50) is None, "writes to work again")
    wait_until(lambda: reserve.stat().st_blocks * 512 == 1 << 20, "the reserve to be whole again")
    broker.kill_and_restart()
    writer.assert_all_is_served()
