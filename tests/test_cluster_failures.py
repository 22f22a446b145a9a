"""What clients see of a cluster when brokers and etcd come and go."""

import os
import threading
import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from harness import Cluster, consume, wait_until
from harness.clients import committed_offsets, produce
from harness.cluster import QUICK
from harness.waiting import PATIENCE


class Load:
    """An idempotent producer with acks=all, which writes rising numbers until the block ends."""

    def __init__(self, bootstrap, topic, partitions):
        self.acknowledged, self.errors = [], []
        self._stopping = threading.Event()
        self._producer = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True})
        self._thread = threading.Thread(target=self._run, args=(topic, partitions))

    def __enter__(self):
        self._thread.start()
        self.wait_for_progress()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def wait_for_progress(self):
        goal = len(self.acknowledged) + 200
        wait_until(lambda: len(self.acknowledged) > goal, "more acknowledgements")

    def _run(self, topic, partitions):
        number = 0
        while not self._stopping.is_set():
            if len(self._producer) < 100:
                self._producer.produce(topic, str(number), None, number % partitions, self._note)
                number += 1
            self._producer.poll(0.001)
        if self._producer.flush(PATIENCE):
            self.errors.append("some records were never answered")

    def _note(self, error, message):
        if error:
            self.errors.append(error)
        else:
            self.acknowledged.append((message.partition(), message.offset(), message.value()))

    def assert_stored_once(self, bootstrap, topic):
        assert self.errors == []
        stored = [(it.partition, it.offset, it.value) for it in consume(bootstrap, topic)]
        assert sorted(stored) == sorted(self.acknowledged)


def commit(bootstrap, group, topic, offset):
    with closing(Consumer({"bootstrap.servers": bootstrap, "group.id": group})) as consumer:
        consumer.committed([TopicPartition(topic, 0)], PATIENCE)
        consumer.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)


def assert_replicas_are_identical(cluster, topic, partitions):
    for index in range(partitions):
        logs = [
            b"".join(
                log.read_bytes() for log in sorted(node.data_dir.glob(f"{topic}-{index}/*.log"))
            )
            for node in cluster.running
        ]
        assert logs[0]
        assert logs[1:] == logs[:1] * 2


def test_a_rolling_restart_under_load_shows_no_error_and_two_brokers_can_then_be_lost(amphour):
    cluster = Cluster(amphour)
    cluster.create_topic("orders", 6)
    with Load(cluster.bootstrap, "orders", 6) as load:
        for node in cluster.nodes.values():
            node.stop()
            assert "cannot hand partitions over" not in node.process.stderr
            load.wait_for_progress()
            cluster.start([node])
            cluster.wait_until_in_sync("orders")
    assert_replicas_are_identical(cluster, "orders", 6)

    survivor = cluster[3]
    with Load(cluster.bootstrap, "orders", 6) as later:
        cluster[1].kill()
        cluster[2].kill()
        cluster.wait_for_isr("orders", [survivor.id])
        later.wait_for_progress()
    later.acknowledged += load.acknowledged
    later.errors += load.errors
    later.assert_stored_once(cluster.bootstrap, "orders")


def test_leaders_keep_serving_while_etcd_is_down(amphour):
    cluster = Cluster(amphour)
    cluster.create_topic("orders", 3)
    commit(cluster.bootstrap, "desk", "orders", 0)
    before = cluster.metadata().topics

    cluster.etcd.kill()
    for node in cluster.running:
        node.process.wait_until(lambda n=node: "cannot renew" in n.process.stderr, "a warning")
    # The producer is new, so it also needs an id.
    with Load(cluster.bootstrap, "orders", 3) as load:
        time.sleep(QUICK["broker.session.timeout.ms"] / 1000)
        load.wait_for_progress()
        commit(cluster.bootstrap, "desk", "orders", 7)
        assert committed_offsets(cluster.bootstrap, "desk", "orders")[0] == 7
        assert cluster.metadata().topics == before
        cluster.etcd.start()
        load.wait_for_progress()
    load.assert_stored_once(cluster.bootstrap, "orders")
    cluster.create_topic("after")


@pytest.mark.parametrize("damage", ["emptied", "shortened"])
def test_a_broker_that_returns_first_with_less_on_its_disk_does_not_lead(amphour, damage):
    cluster = Cluster(amphour)
    cluster.create_topic("orders", replicas=[[1, 2, 3]])
    for number in range(4):
        produce(cluster.bootstrap, "orders", [(0, "key", str(number))])
    for node in cluster.running:
        node.pause()
    for node in cluster.nodes.values():
        node.kill()
    if damage == "emptied":
        cluster[1].wipe()
    else:
        [segment] = cluster[1].data_dir.glob("orders-0/*.log")
        os.truncate(segment, segment.stat().st_size - 10)

    cluster.start([cluster[1]])
    cluster.wait_for("orders", lambda it: it.leader == -1 and it.epoch > 0, "the end of the epoch")
    errors = []
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "message.timeout.ms": 500})
    producer.produce("orders", "too soon", on_delivery=lambda error, _: errors.append(error.code()))
    producer.flush(PATIENCE)
    assert errors == [KafkaError._MSG_TIMED_OUT]

    cluster.start([cluster[2], cluster[3]])
    cluster.wait_until_in_sync("orders")
    assert [it.value for it in consume(cluster.bootstrap, "orders")] == [b"0", b"1", b"2", b"3"]
    assert_replicas_are_identical(cluster, "orders", 1)
