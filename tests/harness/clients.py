"""Everyday jobs, done with confluent-kafka. `bootstrap` is a broker's HOST:PORT."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from harness.waiting import PATIENCE, wait_until


class Record(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


def create_topic(
    bootstrap: str,
    topic: str,
    partitions: int = 1,
    settings: Mapping[str, object] | None = None,
    replicas: int = 1,
) -> None:
    admin = AdminClient({"bootstrap.servers": bootstrap})
    config = {key: str(value) for key, value in (settings or {}).items()}
    new = NewTopic(topic, partitions, replicas, config=config)
    admin.create_topics([new])[topic].result(PATIENCE)

    # Apache Kafka answers before its partitions have leaders.
    def is_served() -> bool:
        with suppress(KafkaException):
            return len(end_offsets(bootstrap, topic)) == partitions
        return False

    wait_until(is_served, f"the leaders of {topic}")


def end_offsets(bootstrap: str, topic: str) -> list[int]:
    """The high watermark of each partition; none if the topic does not exist."""
    with closing(_consumer(bootstrap, {})) as consumer:
        partitions = [TopicPartition(topic, index) for index in _partitions(consumer, topic)]
        return [consumer.get_watermark_offsets(each, PATIENCE)[1] for each in partitions]


def consume(
    bootstrap: str,
    topic: str,
    count: int | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
) -> Iterator[Record]:
    """Reads every partition from its start, without a group, once the topic exists.

    It stops after `count` records, waiting for them if need be, or with no count when each
    partition has been read to its end.
    """
    config = {"enable.partition.eof": count is None, **(settings or {})}
    with closing(_consumer(bootstrap, config)) as consumer:
        unfinished = set(wait_until(lambda: _partitions(consumer, topic), f"topic {topic}"))
        consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in unfinished])
        seen, last_progress = 0, time.monotonic()
        while unfinished and seen != count:
            messages: list[Any] = consumer.consume(
                10_000 if count is None else min(10_000, count - seen), timeout=0.05
            )
            for m in messages:
                if (error := m.error()) is None:
                    seen += 1
                    yield Record(
                        m.partition(),
                        m.offset(),
                        m.timestamp()[1],
                        m.key(),
                        m.value(),
                        m.headers() or [],
                    )
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(m.partition())
                # A broker of a cluster can hear of a new topic after the one that told us of it.
                elif error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise KafkaException(error)
            if messages:
                last_progress = time.monotonic()
            elif time.monotonic() - last_progress > PATIENCE:
                raise TimeoutError(f"{topic} gave {seen} records, then none for {PATIENCE:.0f} s")


def produce(bootstrap: str, topic: str, records: Iterable[tuple[int, str, str]]) -> None:
    """Sends each partition, key and value, and waits until all are stored."""
    errors: list[KafkaError | None] = []
    producer = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True})
    for partition, key, value in records:
        producer.produce(topic, value, key, partition, on_delivery=lambda e, _: errors.append(e))
    if unsent := producer.flush(PATIENCE):
        raise TimeoutError(f"{unsent} records for {topic} were not acknowledged")
    if error := next(filter(None, errors), None):
        raise KafkaException(error)


def committed_offsets(bootstrap: str, group: str, topic: str) -> list[int | None]:
    """What the group has committed in each partition."""
    with closing(_consumer(bootstrap, {"group.id": group})) as consumer:
        partitions = [TopicPartition(topic, index) for index in _partitions(consumer, topic)]
        committed = consumer.committed(partitions, PATIENCE)
        return [each.offset if each.offset >= 0 else None for each in committed]


def _consumer(bootstrap: str, settings: Mapping[str, Any]) -> Consumer:
    return Consumer(
        {
            "bootstrap.servers": bootstrap,
            # The client insists on a group id even though partitions are assigned by hand.
            "group.id": "unused",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_uncommitted",
            "check.crcs": True,
            # The defaults make the client idle for a second whenever its queue has been full.
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 50,
            **settings,
        }
    )


def _partitions(consumer: Consumer, topic: str) -> list[int]:
    # Asking for all topics cannot create the one that we are waiting for.
    described = consumer.list_topics(timeout=PATIENCE).topics.get(topic)
    return sorted(described.partitions) if described else []
