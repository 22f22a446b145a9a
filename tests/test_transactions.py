"""Transactions, with real clients and Kafka's own tools."""

import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from harness import Amphour, Java, consume, create_topic, end_offsets, wait_until
from harness.waiting import PATIENCE

RECONNECTING = {
    "reconnect.backoff.ms": 10,
    "reconnect.backoff.max.ms": 100,
    # After bootstrapping anew, librdkafka 2.16 never sends its next TxnOffsetCommit, and hangs.
    "metadata.recovery.strategy": "none",
}
TOOL = "org.apache.kafka.tools.TransactionsCommand"


def started(bootstrap: str, name: str, timeout_ms: int = 600_000) -> Producer:
    settings = {"transactional.id": name, "transaction.timeout.ms": timeout_ms, **RECONNECTING}
    producer = Producer({"bootstrap.servers": bootstrap, **settings})
    producer.init_transactions(PATIENCE)
    return producer


def leave_open(producer: Producer, topic: str, value: bytes) -> None:
    producer.begin_transaction()
    producer.produce(topic, value, partition=0)
    assert producer.flush(PATIENCE) == 0


def committed(bootstrap: str, topic: str, count: int | None = None) -> list[bytes | None]:
    records = consume(bootstrap, topic, count, settings={"isolation.level": "read_committed"})
    return [record.value for record in records]


@pytest.mark.parametrize("durability", ["disk", "os"])
def test_commits_are_whole_and_aborts_are_unseen_across_kills(
    amphour: Amphour, durability: str
) -> None:
    broker = amphour.serve(f"--durability={durability}")
    create_topic(broker.kafka, "out", 3)
    create_topic(broker.kafka, "in")
    group = {"bootstrap.servers": broker.kafka, "group.id": "copiers", **RECONNECTING}
    kept: list[int] = []
    enough = Event()

    def work(consumer: Consumer) -> None:
        producer, number = started(broker.kafka, "copier"), 0
        while not enough.is_set():
            number += 1
            producer.begin_transaction()
            for partition in range(3):
                producer.produce("out", b"%d" % number, partition=partition)
            offsets, member = [TopicPartition("in", 0, number)], consumer.consumer_group_metadata()
            producer.send_offsets_to_transaction(offsets, member, PATIENCE)
            if number % 3:
                producer.commit_transaction(PATIENCE)
                kept.append(number)
            else:
                assert producer.flush(PATIENCE) == 0
                producer.abort_transaction(PATIENCE)

    with closing(Consumer(group)) as consumer, ThreadPoolExecutor() as pool:
        working = pool.submit(work, consumer)

        def wait_for_commits() -> None:
            goal = len(kept) + 5
            wait_until(lambda: len(kept) >= goal or working.done(), "more commits")

        try:
            for _ in range(5):
                wait_for_commits()
                broker.kill_and_restart()
            wait_for_commits()
        finally:
            enough.set()
        working.result(PATIENCE)
        [position] = consumer.committed([TopicPartition("in", 0)], PATIENCE)

    assert position.offset == kept[-1]
    assert Counter(committed(broker.kafka, "out")) == {b"%d" % number: 3 for number in kept}


def test_kafkas_tool_shows_a_transaction_and_ends_it(amphour: Amphour, java: Java) -> None:
    broker = amphour.serve(settings={"transaction.state.log.num.partitions": 1})
    create_topic(broker.kafka, "t")
    producer = started(broker.kafka, "stuck")
    leave_open(producer, "t", b"never")

    def tool(*args: str) -> list[str]:
        return java.run(TOOL, "--bootstrap-server", broker.kafka, *args).stdout.split()

    assert {"stuck", "Ongoing"} <= set(tool("list"))
    assert {"Ongoing", "600000", "t-0"} <= set(tool("describe", "--transactional-id=stuck"))
    tool("abort", "--topic=t", "--partition=0", "--start-offset=0")
    assert tool("describe-producers", "--topic=t", "--partition=0")[-1] == "None"

    tool("forceTerminateTransaction", "--transactionalId=stuck")
    with pytest.raises(KafkaException) as failure:
        producer.commit_transaction(PATIENCE)
    assert failure.value.args[0].code() == KafkaError._FENCED
    assert committed(broker.kafka, "t") == []

    state = next((broker.data_dir / "__transaction_state-0").glob("*.log"))
    dump = java.run("dump-log", "--transaction-log-decoder", "--files", state).stdout
    assert '"transactionalId":"stuck"' in dump
    assert '"transactionPartitions":[{"topic":"t","partitionIds":[0]}]' in dump


def test_transactions_left_open_in_kafkas_directory_are_aborted(
    amphour: Amphour, java: Java
) -> None:
    never = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 2**31 - 1}
    kafka = java.broker({"transaction.state.log.num.partitions": 3, **never})
    create_topic(kafka.kafka, "t")
    replaced = started(kafka.kafka, "replaced")
    leave_open(replaced, "t", b"before")
    replaced.commit_transaction(PATIENCE)
    leave_open(replaced, "t", b"fenced")
    leave_open(started(kafka.kafka, "silent", timeout_ms=3000), "t", b"timed out")
    assert end_offsets(kafka.kafka, "t") == [4]
    kafka.stop()

    whole = amphour.processes.new_directory("copy") / "data"
    shutil.copytree(kafka.data_dir, whole)
    broker = amphour.serve(data_dir=whole)
    successor = started(broker.kafka, "replaced")
    leave_open(successor, "t", b"after")
    successor.commit_transaction(PATIENCE)
    assert committed(broker.kafka, "t", 2) == [b"before", b"after"]
    assert "no coordinator knows" not in broker.process.stderr

    only_the_topic = amphour.processes.new_directory("copy") / "data"
    shutil.copytree(kafka.data_dir / "t-0", only_the_topic / "t-0")
    broker = amphour.serve(data_dir=only_the_topic)
    successor = started(broker.kafka, "replaced")
    leave_open(successor, "t", b"after")
    successor.commit_transaction(PATIENCE)
    assert committed(broker.kafka, "t", 2) == [b"before", b"after"]
