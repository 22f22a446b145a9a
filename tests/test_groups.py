"""Consumer groups with real clients: across a kill, a change of protocol and a change of broker."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from harness import Amphour, Java, create_topic, wait_until
from harness.waiting import PATIENCE

PROTOCOLS = ["classic", "consumer"]
QUICK = {
    "group.consumer.heartbeat.interval.ms": 100,
    "group.consumer.min.heartbeat.interval.ms": 100,
}
PARTITIONS = 6


class Member:
    """A consumer of `orders` that remembers what it has read, been given and lost."""

    def __init__(self, bootstrap, group, protocol, topic="orders", **settings):
        if protocol == "classic":
            settings["heartbeat.interval.ms"] = 100
        self.values, self.owned, self.revocations, self.losses = [], set(), 0, 0
        self.consumer = Consumer(
            {
                "bootstrap.servers": bootstrap,
                "group.id": group,
                "group.protocol": protocol,
                "auto.offset.reset": "earliest",
                "enable.auto.commit": False,
                "reconnect.backoff.max.ms": 200,
                "fetch.wait.max.ms": 50,
                **settings,
            }
        )
        self.consumer.subscribe(
            [topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost
        )

    def _assigned(self, _, partitions):
        self.owned |= {each.partition for each in partitions}

    def _revoked(self, _, partitions):
        self.revocations += 1
        self.owned -= {each.partition for each in partitions}

    def _lost(self, _, partitions):
        self.losses += 1
        self.owned -= {each.partition for each in partitions}

    def poll(self):
        for message in self.consumer.consume(100, timeout=0.02):
            if message.error() is None:
                self.values.append(message.value().decode())

    def read(self, count):
        wait_until(lambda: self.poll() or len(self.values) >= count, f"{count} records")
        values, self.values = sorted(self.values), []
        return values

    def commit(self):
        assert all(each.error is None for each in self.consumer.commit(asynchronous=False))


@pytest.fixture
def join() -> Iterator:
    with ExitStack() as members:

        def join(*args, **settings):
            member = Member(*args, **settings)
            members.callback(member.consumer.close)
            return member

        yield join


def fill(bootstrap, label, topic="orders"):
    """Puts one record in each partition, and gives their values in order."""
    producer = Producer({"bootstrap.servers": bootstrap})
    values = [f"{label}-{partition}" for partition in range(PARTITIONS)]
    for partition, value in enumerate(values):
        producer.produce(topic, value, partition=partition)
    assert producer.flush(PATIENCE) == 0
    return values


def settle(members):
    """Polls until the members share the partitions evenly. No two may ever have the same one."""

    def is_even():
        for member in members:
            member.poll()
            owned = [partition for each in members for partition in each.owned]
            assert len(owned) == len(set(owned))
        return all(len(member.owned) == PARTITIONS // len(members) for member in members)

    wait_until(is_even, "an even assignment")


def committed(bootstrap, group):
    admin = AdminClient({"bootstrap.servers": bootstrap})
    answers = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
    return sorted(each.offset for each in answers[group].result(PATIENCE).topic_partitions)


def kinds(bootstrap):
    admin = AdminClient({"bootstrap.servers": bootstrap})
    listed = admin.list_consumer_groups().result(PATIENCE)
    return {group.group_id: group.type.name.lower() for group in listed.valid}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_members_keep_their_partitions_and_offsets_across_a_kill(amphour, join, protocol):
    broker = amphour.serve(settings=QUICK)
    create_topic(broker.kafka, "orders", PARTITIONS)
    members = [join(broker.kafka, "g", protocol) for _ in range(2)]
    settle(members)
    revocations = [member.revocations for member in members]

    for round_, label in enumerate(["before", "after"], start=1):
        values = fill(broker.kafka, label)
        assert sorted(value for member in members for value in member.read(3)) == values
        for member in members:
            member.commit()
        broker.kill_and_restart()
        assert committed(broker.kafka, "g") == [round_] * PARTITIONS

    assert [member.revocations for member in members] == revocations
    assert [member.losses for member in members] == [0, 0]


@pytest.mark.parametrize("assignor", ["range", "cooperative-sticky"])
def test_a_group_changes_protocol_and_back_while_it_works(amphour, join, assignor):
    broker = amphour.serve(settings=QUICK)
    create_topic(broker.kafka, "orders", PARTITIONS)
    strategy = {"partition.assignment.strategy": assignor}
    old = []
    # One at a time, so that the sticky assignor has a history to put in its messages.
    for _ in range(2):
        old.append(join(broker.kafka, "g", "classic", **strategy))
        settle(old)

    new = join(broker.kafka, "g", "consumer")
    settle([*old, new])
    assert kinds(broker.kafka) == {"g": "consumer"}
    values = fill(broker.kafka, "mixed")
    assert sorted(value for member in [*old, new] for value in member.read(2)) == values
    for member in [*old, new]:
        member.commit()

    new.consumer.close()
    settle(old)
    assert kinds(broker.kafka) == {"g": "classic"}
    values = fill(broker.kafka, "classic")
    assert sorted(value for member in old for value in member.read(3)) == values
    assert [member.losses for member in old] == [0, 0]


def test_a_pattern_picks_up_a_topic_that_is_created_later(amphour, join):
    broker = amphour.serve(settings=QUICK)
    for topic in ["fx-eur", "orders"]:
        create_topic(broker.kafka, topic, PARTITIONS)
    fill(broker.kafka, "unwanted")
    member = join(broker.kafka, "g", "consumer", topic="^fx-.*")
    values = fill(broker.kafka, "eur", "fx-eur")
    assert member.read(PARTITIONS) == values

    create_topic(broker.kafka, "fx-usd", PARTITIONS)
    values = fill(broker.kafka, "usd", "fx-usd")
    assert member.read(PARTITIONS) == values


def read_and_commit(join, bootstrap, group, protocol, **settings):
    member = join(bootstrap, group, protocol, **settings)
    values = member.read(PARTITIONS)
    member.commit()
    member.consumer.close()
    return values


def commit_in_transaction(bootstrap, group, offset, end):
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": "copier"})
    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": group})
    producer.init_transactions(PATIENCE)
    producer.begin_transaction()
    offsets = [TopicPartition("orders", 0, offset)]
    producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), PATIENCE)
    end(producer, PATIENCE)
    consumer.close()


def test_groups_resume_on_kafkas_directory_and_kafka_takes_them_back(
    amphour: Amphour, java: Java, join, tmp_path
):
    kafka = java.broker({"offsets.topic.num.partitions": 50, **QUICK})
    create_topic(kafka.kafka, "orders", PARTITIONS)
    # Names whose Java hashes are positive, negative, and over surrogate pairs.
    groups = {"billing": "classic", "risk-engine": "consumer", "grüße-😀": "consumer"}
    first = fill(kafka.kafka, "first")
    for group, protocol in [*groups.items(), ("deleted", "consumer")]:
        assert read_and_commit(join, kafka.kafka, group, protocol) == first
    admin = AdminClient({"bootstrap.servers": kafka.kafka})
    admin.delete_consumer_groups(["deleted"])["deleted"].result(PATIENCE)
    del admin
    commit_in_transaction(kafka.kafka, "copy", 1, Producer.commit_transaction)
    commit_in_transaction(kafka.kafka, "copy", 99, Producer.abort_transaction)
    # It leaves its place to an heir, so Kafka's records of a member are put to use too.
    static = {"group.instance.id": "desk-1", "topic": "^ord.*"}
    assert read_and_commit(join, kafka.kafka, "static", "consumer", **static) == first
    second = fill(kafka.kafka, "second")
    kafka.stop()

    copy = tmp_path / "copy"
    subprocess.run(["cp", "-a", kafka.data_dir, copy], check=True)
    broker = amphour.serve(data_dir=copy, settings=QUICK)
    everyone = {**groups, "copy": "classic", "static": "consumer"}
    assert kinds(broker.kafka) == everyone
    assert committed(broker.kafka, "copy") == [1]
    for group, protocol in groups.items():
        assert read_and_commit(join, broker.kafka, group, protocol) == second
    assert read_and_commit(join, broker.kafka, "static", "consumer", **static) == second

    commit_in_transaction(broker.kafka, "copy", 2, Producer.commit_transaction)
    # This group goes through every kind of record and tombstone that we write.
    old = join(broker.kafka, "changing", "classic")
    settle([old])
    new = join(broker.kafka, "changing", "consumer", topic="^ord.*")
    settle([old, new])
    new.consumer.close()
    settle([old])
    old.consumer.close()
    broker.stop()

    for ours in copy.glob("__consumer_offsets-*"):
        shutil.rmtree(kafka.data_dir / ours.name)
        shutil.copytree(ours, kafka.data_dir / ours.name)
    kafka.start()
    # Kafka loads its groups after it has started. Ask for no offsets until it has them all.
    wait_until(lambda: kinds(kafka.kafka) == {**everyone, "changing": "classic"}, "every group")
    for group in [*groups, "static"]:
        assert committed(kafka.kafka, group) == [2] * PARTITIONS
    assert committed(kafka.kafka, "copy") == [2]
    third = fill(kafka.kafka, "third")
    assert read_and_commit(join, kafka.kafka, "static", "consumer", **static) == third
