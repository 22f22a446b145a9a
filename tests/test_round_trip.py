"""From AMPS into partitions and back into AMPS, with the real binary killed on the way."""

import json
import random
import time
from collections import defaultdict

from confluent_kafka import Producer

from harness import Publisher, consume, create_topic, wait_until
from harness.clients import committed_offsets, end_offsets
from harness.connectors import logged_source, sink
from harness.rest import Rest
from harness.waiting import PATIENCE

ROUNDS = 10
EACH_ROUND = 50_000
PARTITIONS = 6
FAILOVER_ROUND = 5


class Trip:
    """The AMPS topic `orders` goes to the Kafka topic of that name, and from there to `out`."""

    def __init__(self, amphour):
        self.amps = amphour.amps_sim("--replica=127.0.0.1:0")
        self.on_replica = False
        self.sent = []
        self.broker = amphour.serve()
        self.rest = Rest(self.broker.http)
        create_topic(self.broker.kafka, "orders", PARTITIONS)
        settings = {"transactional.id": "desk", "reconnect.backoff.max.ms": 100}
        self.producer = Producer({"bootstrap.servers": self.broker.kafka, **settings})
        self.producer.init_transactions(PATIENCE)
        uris = f"{self.amps.uri},{self.amps.ready['replica_uri']}"
        self.rest.create("orders", {**logged_source(uris, "orders"), "keyField": "/key"})
        back = {**sink(uris, "orders"), "useTopicHeader": False, "ampsTopic": "out"}
        self.rest.create("back", {**back, "tasks.max": 2})

    def client(self, name):
        address = self.amps.ready["replica" if self.on_replica else "amps"]
        return Publisher(int(address.rpartition(":")[2]), name)

    def publish(self, name):
        ids = range(len(self.sent), len(self.sent) + EACH_ROUND)
        bodies = [b'{"id":%d,"key":"k%d"}' % (number, number % 1000) for number in ids]
        with self.client(name) as publisher:
            publisher.publish("orders", bodies)
        self.sent += bodies
        if not self.on_replica:
            wait_until(lambda: self.returned(True) == self.returned(False), "replication")

    def stats(self, replica):
        return self.amps.control("status", replica=replica)["stats"]

    def returned(self, replica):
        return self.stats(replica)["published"] - len(self.sent)

    def wait_for_returns(self, count):
        """Polls fast, so that the kill that follows finds the sink at work."""
        deadline = time.monotonic() + PATIENCE
        while self.returned(self.on_replica) < count:
            assert time.monotonic() < deadline, self.rest.status("back")
            time.sleep(0.001)

    def begin(self, fate, number):
        bodies = [json.dumps([fate, number, at]).encode() for at in range(PARTITIONS)]
        self.producer.begin_transaction()
        for partition, body in enumerate(bodies):
            self.producer.produce("orders", body, partition=partition)
        assert self.producer.flush(PATIENCE) == 0
        return bodies


def test_each_message_comes_back_once_and_in_order(amphour):
    rng, trip, committed, is_open = random.Random(10), Trip(amphour), [], False
    broker, amps = trip.broker, trip.amps
    for number in range(ROUNDS):
        broker.kill()
        goal = len(trip.sent) + rng.randrange(EACH_ROUND // 10, EACH_ROUND // 2)
        trip.publish(f"desk-{number % 3}")
        if number == FAILOVER_ROUND:
            amps.control("faults", set={"pause_replication": True})
        broker.start()
        if is_open:
            trip.producer.abort_transaction(PATIENCE)
        trip.wait_for_returns(goal)
        if number == FAILOVER_ROUND:
            assert trip.returned(True) < trip.returned(False), "the replica is not behind"
            amps.control("stop")
            trip.on_replica = True
            trip.wait_for_returns(goal)
            trip.rest.call("PATCH", "/connectors/back/config", {"tasks.max": 3})
        if is_open := number in (1, 4, 7):
            committed += trip.begin("committed", number)
            trip.producer.commit_transaction(PATIENCE)
            trip.begin("aborted", number)

    def has_caught_up():
        shown = committed_offsets(broker.kafka, "connect-back", "orders")
        return shown == end_offsets(broker.kafka, "orders")

    expected = trip.sent + committed
    partition_of, logged = {}, defaultdict(list)
    settings = {"isolation.level": "read_committed"}
    for record in consume(broker.kafka, "orders", len(expected), settings=settings):
        partition_of[record.value] = record.partition
        logged[record.partition].append(record.value)
    assert not partition_of.keys() ^ set(expected)
    wait_until(has_caught_up, "the sink's offsets")
    broker.stop()

    assert trip.returned(True) == len(expected)
    arrived = defaultdict(list)
    with trip.client("auditor") as auditor:
        auditor.command({"c": "subscribe", "t": "out", "bm": "0"})
        for body in (auditor.receive()[1] for _ in expected):
            assert b"aborted" not in body
            arrived[partition_of[body]].append(body)
    assert [at for at in range(PARTITIONS) if arrived[at] != logged[at]] == []
    duplicates = trip.stats(False)["duplicates"] + trip.stats(True)["duplicates"]
    print(f"AMPS dropped {duplicates} resends")
    assert duplicates > 0, "no kill caught a publish on its way"
