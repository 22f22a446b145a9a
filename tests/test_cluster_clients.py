"""Groups and transactions, with real clients, while each node of a cluster is killed in turn."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from threading import Event, Thread

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from harness import ROOT, Cluster, consume, wait_until
from harness.clients import committed_offsets
from harness.waiting import PATIENCE

PARTITIONS = 3
PROTOCOLS = ["classic", "consumer"]
COPIES = [f"{library}-{protocol}" for library in ["java", "confluent"] for protocol in PROTOCOLS]
GROUPS = [*COPIES, *(f"plain-{protocol}" for protocol in PROTOCOLS)]
READ_COMMITTED = {"isolation.level": "read_committed"}
RECONNECTING = {
    "reconnect.backoff.max.ms": 100,
    # After bootstrapping anew, librdkafka 2.16 never sends its next TxnOffsetCommit, and hangs.
    "metadata.recovery.strategy": "none",
    "log_level": 0,
}


def member_of(group, bootstrap, protocol):
    settings = {"bootstrap.servers": bootstrap, "group.id": group, "group.protocol": protocol}
    settings |= {"auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer(settings | RECONNECTING)
    consumer.subscribe(["in"])
    return closing(consumer)


def read(bootstrap, protocol, enough):
    """Reads and commits, and gives all that it has read."""
    seen = []
    with member_of(f"plain-{protocol}", bootstrap, protocol) as consumer:
        while not enough.is_set():
            seen += [(r.partition(), int(r.value())) for r in consumer.consume(500, 0.1)]
            # The next commit makes up for one that a failover has cut short.
            with suppress(KafkaException):
                consumer.commit(asynchronous=False)
    return seen


def started(bootstrap, name):
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": name, **RECONNECTING})
    producer.init_transactions(PATIENCE)
    return producer


def send_offsets(producer, offsets, member):
    """Says whether it did. librdkafka 2.16 has been seen to stay in this call far past its own
    timeout after a node was killed, so it runs on a thread that can be left behind."""
    has_sent = Event()

    def send():
        # One that has been given up on may yet hear that it is fenced.
        with suppress(KafkaException):
            producer.send_offsets_to_transaction(offsets, member, PATIENCE)
            has_sent.set()

    Thread(target=send, daemon=True).start()
    return has_sent.wait(5)


def copy(bootstrap, protocol, enough):
    """As tests/java/Copier.java does."""
    name, count = f"confluent-{protocol}", itertools.count(1)
    producer = started(bootstrap, name)
    with member_of(name, bootstrap, protocol) as consumer:
        while not enough.is_set():
            if not (records := consumer.consume(500, 0.1)):
                continue
            producer.begin_transaction()
            for record in records:
                assert record.error() is None
                producer.produce(name, record.value(), partition=record.partition())
            ends = {record.partition(): record.offset() + 1 for record in records}
            offsets = [TopicPartition("in", *place) for place in ends.items()]
            if not send_offsets(producer, offsets, consumer.consumer_group_metadata()):
                # This aborts the transaction.
                producer = started(bootstrap, name)
            elif next(count) % 4:
                producer.commit_transaction(PATIENCE)
                continue
            else:
                assert producer.flush(PATIENCE) == 0
                producer.abort_transaction(PATIENCE)
            starts = {record.partition(): record.offset() for record in reversed(records)}
            for place in starts.items():
                consumer.seek(TopicPartition("in", *place))


def feed(bootstrap, enough):
    """Writes rising numbers to every partition, and gives how many."""
    producer = Producer(
        {"bootstrap.servers": bootstrap, "enable.idempotence": True, "log_level": 0}
    )
    count = 0
    while not enough.wait(0.05):
        for partition in range(PARTITIONS):
            producer.produce("in", str(count), "key", partition)
        count += 1
    assert producer.flush(PATIENCE) == 0
    return count


def least_committed(cluster, group):
    """The group's lowest offset, or 0 if it lacks one or cannot tell."""
    with suppress(KafkaException):
        return min(offset or 0 for offset in committed_offsets(cluster.bootstrap, group, "in"))
    return 0


def lose_and_regain(cluster, node):
    def placements():
        return itertools.chain(*cluster.metadata().topics.values())

    node.kill()
    wait_until(lambda: all(node.id not in p.isr for p in placements()), "the elections")
    cluster.start([node])
    wait_until(lambda: all(p.isr == set(p.replicas) for p in placements()), "full in-sync sets")


def test_groups_and_transactions_are_exact_through_the_loss_of_each_node(amphour, java):
    few = {"offsets.topic.num.partitions": 3, "transaction.state.log.num.partitions": 3}
    cluster = Cluster(amphour, "--durability=os", settings=few)
    bootstrap = cluster.bootstrap
    for topic in ["in", *COPIES]:
        cluster.create_topic(topic, PARTITIONS)
    copier = java.start(ROOT / "tests" / "java" / "Copier.java", bootstrap, "in")
    fed_enough, read_enough = Event(), Event()

    def wait_for_offsets(least):
        def has_reached(group):
            for work in [*copying, *reading]:
                assert not work.done(), work.exception()
            return least_committed(cluster, group) >= least

        for group in GROUPS:
            copier.wait_until(partial(has_reached, group), f"offset {least} in group {group}")

    with ThreadPoolExecutor(max_workers=5) as pool:
        feeding = pool.submit(feed, bootstrap, fed_enough)
        copying = [pool.submit(copy, bootstrap, each, read_enough) for each in PROTOCOLS]
        reading = [pool.submit(read, bootstrap, each, read_enough) for each in PROTOCOLS]
        try:
            for node in cluster.running:
                wait_for_offsets(least_committed(cluster, "plain-classic") + 1)
                lose_and_regain(cluster, node)
            fed_enough.set()
            count = feeding.result(PATIENCE)
            wait_for_offsets(count)
        finally:
            fed_enough.set()
            read_enough.set()

    expected = [(partition, n) for partition in range(PARTITIONS) for n in range(count)]
    found = {each: work.result() for each, work in zip(PROTOCOLS, reading, strict=True)}
    for topic in COPIES:
        records = consume(bootstrap, topic, len(expected), settings=READ_COMMITTED)
        found[topic] = [(record.partition, int(record.value)) for record in records]
    for name, values in found.items():
        # The sort is stable, so this also checks the order in each partition.
        assert sorted(values, key=lambda pair: pair[0]) == expected, name
