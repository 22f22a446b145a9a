"""Exactly once, with the real binary killed at random moments and a real client as the judge."""

import random
import time
from collections import Counter
from contextlib import suppress
from urllib.parse import urlparse

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewPartitions

from harness import Publisher, consume, end_offsets, wait_until
from harness.connectors import logged_source, numbered, plain_source
from harness.rest import Rest
from harness.waiting import PATIENCE

TOPIC = "orders"
PUBLISHERS = 3
# Publishers take turns in runs this long, so that a replica has something to reorder.
RUN = 100


def body(publisher, number):
    """Two in three have a key. The first eight bytes of the id say who published it."""
    key = b',"key":"k%d"' % (number % 1000) if number % 3 else b""
    return b'{"id":"%08d%08d"%b}' % (publisher, number, key)


def faults(records, each):
    """What is wrong with these records, given that each publisher sent `each` messages."""
    found = Counter()
    seen = [bytearray(each) for _ in range(PUBLISHERS)]
    last = {}
    for record in records:
        publisher, number = int(record.value[7:15]), int(record.value[15:23])
        key = b"k%d" % (number % 1000) if number % 3 else None
        if (record.key, record.value) != (key, body(publisher, number)):
            found["altered"] += 1
        elif seen[publisher][number]:
            found["repeated"] += 1
        elif last.get((record.partition, publisher), -1) > number:
            found["out of order"] += 1
        seen[publisher][number] = 1
        last[record.partition, publisher] = number
    found["lost"] = sum(numbers.count(0) for numbers in seen)
    return +found


def stored_bytes(broker):
    total = 0
    # Not the directories that a start is deleting, which would vanish under the glob.
    for segment in broker.data_dir.glob(f"{TOPIC}-[0-9]/*.log"):
        with suppress(FileNotFoundError):
            total += segment.stat().st_size
    return total


def kill_after_growth(broker, size):
    """Kills the broker as soon as the topic is larger than `size`, so most often in mid-write."""
    deadline = time.monotonic() + PATIENCE
    while stored_bytes(broker) <= size:
        assert time.monotonic() < deadline, "the topic stopped growing"
        time.sleep(0.0005)
    broker.kill()


class Campaign:
    def __init__(self, amphour, seed, settings):
        print(f"seed {seed}")
        self.random = random.Random(seed)
        self.amps = amphour.amps_sim("--replica=127.0.0.1:0")
        self.uris = [self.amps.uri, self.amps.ready["replica_uri"]]
        config = {
            **logged_source(",".join(self.uris), TOPIC),
            "keyField": "/key",
            "maxBatch": "200",
            "topic.creation.default.partitions": "6",
            **settings,
        }
        config = {key: value for key, value in config.items() if value is not None}
        self.broker = amphour.serve(amphour.connector_file(TOPIC, config))
        self.each = 0
        self.publishers = []
        self.publish_to(0)

    def publish_to(self, server):
        for publisher in self.publishers:
            publisher.close()
        port = urlparse(self.uris[server]).port
        self.publishers = [Publisher(port, f"p{index}") for index in range(PUBLISHERS)]
        self.on_replica = server == 1

    def publish(self, each):
        """Publishes `each` more messages from every publisher."""
        for start in range(self.each, self.each + each, RUN):
            numbers = range(start, min(start + RUN, self.each + each))
            for index, publisher in enumerate(self.publishers):
                publisher.publish(TOPIC, (body(index, number) for number in numbers))
        self.each += each

    def round(self, each):
        """Publishes to a dead broker, starts it, and kills it again while it catches up."""
        self.publish(each)
        if self.random.random() < 0.4:
            after = self.random.randrange(each * PUBLISHERS)
            mid_frame = self.random.random() < 0.5
            self.amps.control("drop", after=after, mid_frame=mid_frame, replica=self.on_replica)
        before = stored_bytes(self.broker)
        self.broker.start()
        if self.random.random() < 0.15:
            time.sleep(self.random.random() * 0.02)
            self.broker.kill()
        else:
            bodies = each * PUBLISHERS * len(body(0, 0))
            kill_after_growth(self.broker, before + self.random.randrange(bodies))

    def fail_over(self, to_replica):
        self.amps.control("restart", replica=to_replica)
        self.publish_to(int(to_replica))
        self.amps.control("stop", replica=not to_replica)

    def finish(self, others=0):
        """Lets the connector catch up and stop, and gives all that a consumer can then read."""
        self.broker.start()
        total = self.each * PUBLISHERS + others
        wait_until(lambda: sum(end_offsets(self.broker.kafka, TOPIC)) >= total, "every message")
        Rest(self.broker.http).call("PUT", f"/connectors/{TOPIC}/stop")
        wait_until(lambda: not self.clients(), "the connector to stop")
        for publisher in self.publishers:
            publisher.close()
        return consume(self.broker.kafka, TOPIC)

    def clients(self):
        clients = self.amps.control("status", replica=self.on_replica)["clients"]
        return [client for client in clients if client["name"].startswith(TOPIC)]


def forged_position(bootstrap):
    """The connector's own header, changed to claim that every message is already stored."""
    records = consume(bootstrap, TOPIC)
    name, value = next(record.headers[0] for record in records if record.headers)
    records.close()
    front, _, marks = value.rpartition(b";")
    marks = [mark.partition(b":")[0] + b":999999999" for mark in marks.split(b",")]
    return name, front + b";" + b",".join(marks)


def test_a_million_messages_are_each_stored_once_through_fifty_kills(amphour):
    campaign = Campaign(amphour, seed=1, settings={})
    broker, others = campaign.broker, []
    campaign.publish(RUN)
    wait_until(lambda: sum(end_offsets(broker.kafka, TOPIC)) == RUN * PUBLISHERS, "the first run")
    forged = forged_position(broker.kafka)
    producer = Producer(
        {
            "bootstrap.servers": broker.kafka,
            "enable.idempotence": True,
            "reconnect.backoff.ms": 5,
            "reconnect.backoff.max.ms": 20,
            "retry.backoff.ms": 10,
            "log_level": 0,
        }
    )
    broker.kill()

    for kill in range(50):
        for index in range(12):
            others.append(b"other %d" % len(others))
            producer.produce(TOPIC, others[-1], partition=index % 6, headers=[forged])
        campaign.round(6_666)
        if kill in (12, 33):
            broker.start()
            admin = AdminClient({"bootstrap.servers": broker.kafka, "log_level": 0})
            total = 8 if kill == 12 else 9
            admin.create_partitions([NewPartitions(TOPIC, total)])[TOPIC].result(PATIENCE)
            del admin
            assert producer.flush(PATIENCE) == 0
            broker.kill()
        if kill in (20, 40):
            campaign.fail_over(to_replica=kill == 20)
        if kill == 27:
            (broker.data_dir / "bookmarks" / f"{TOPIC}.bookmarks").unlink()

    assert campaign.each * PUBLISHERS >= 1_000_000
    found_others, partitions = [], set()

    def from_amps(records):
        for record in records:
            if record.value.startswith(b"other"):
                found_others.append(record.value)
            else:
                partitions.add(record.partition)
                yield record

    assert faults(from_amps(campaign.finish(len(others))), campaign.each) == {}
    assert sorted(found_others) == sorted(others)
    assert partitions == set(range(9))
    assert (broker.data_dir / "bookmarks" / f"{TOPIC}.bookmarks").exists()


def test_the_same_check_finds_the_repeats_when_no_position_is_stored(amphour):
    campaign = Campaign(amphour, 2, {"bookmarkStoreType": "memory", "bookmarkLog": None})
    campaign.publish(RUN)
    broker = campaign.broker
    wait_until(lambda: sum(end_offsets(broker.kafka, TOPIC)) == RUN * PUBLISHERS, "the first run")
    assert "after a restart it begins again" in broker.process.stderr
    broker.kill()
    records = list(campaign.finish(others=RUN * PUBLISHERS))
    assert faults(records, RUN) == {"repeated": RUN * PUBLISHERS}

    once = list({record.value: record for record in records}.values())
    assert faults(once, RUN) == {}
    assert faults(once[1:], RUN) == {"lost": 1}
    assert set(faults(once[::-1], RUN)) == {"out of order"}


def queue_server(amphour, tmp_path, *settings):
    config = tmp_path / "amps.toml"
    lines = ["[[topic]]", f'name = "{TOPIC}"', "[topic.queue]", "max_backlog = 2000", *settings]
    config.write_text("\n".join(lines))
    return amphour.amps_sim(f"--config={config}")


def is_drained(amps):
    queue = amps.control("status")["queues"][TOPIC]
    return queue["depth"] == queue["unacknowledged"] == 0


@pytest.mark.parametrize("at_most_once", [False, True])
def test_a_queue_gives_no_duplicate_through_kills(amphour, tmp_path, at_most_once):
    amps = queue_server(amphour, tmp_path, f"at_most_once = {str(at_most_once).lower()}")
    config = {
        **plain_source(amps.uri, TOPIC),
        "isQueue": "y",
        "maxBacklog": "1000",
        "tasks.max": "2",
        "taskFilter": "%d > %d",
        "topic.creation.default.partitions": "3",
    }
    broker = amphour.serve(amphour.connector_file(TOPIC, config))
    broker.kill()
    chance, each, kills = random.Random(3), 6_000, 10
    with amps.publisher() as publisher:
        for kill in range(kills):
            publisher.publish(TOPIC, numbered(kill * each, (kill + 1) * each))
            before = stored_bytes(broker)
            broker.start()
            kill_after_growth(broker, before + chance.randrange(each * 8))
    broker.start()
    wait_until(lambda: is_drained(amps), "the queue to empty")

    values = [record.value for record in consume(broker.kafka, TOPIC)]
    published = set(numbered(0, kills * each))
    assert len(values) == len(set(values))
    if at_most_once:
        assert set(values) <= published
        assert len(published) - len(values) <= (kills + 1) * 2 * 1000
    else:
        assert set(values) == published


def test_a_queue_drains_with_the_default_backlog_of_one(amphour, tmp_path):
    # Waiting for `ackBatchSize` or `ackTimeout` would make this take 1,000 minutes.
    amps = queue_server(amphour, tmp_path)
    with amps.publisher() as publisher:
        publisher.publish(TOPIC, numbered(0, 1000))
    config = {**plain_source(amps.uri, TOPIC), "isQueue": "y"}
    broker = amphour.serve(amphour.connector_file(TOPIC, config))
    wait_until(lambda: is_drained(amps), "the queue to empty")
    assert [record.value for record in consume(broker.kafka, TOPIC)] == numbered(0, 1000)
