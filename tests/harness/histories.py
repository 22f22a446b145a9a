"""Gives topics the kinds of past that shape a log's files. It works on any broker."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import Consumer, Producer, TopicPartition

from harness.clients import Record, consume, create_topic
from harness.segments import CODECS
from harness.waiting import PATIENCE, wait_until

# Record times roll the segments, since Kafka allows none under a mebibyte.
START_MS = 1_600_000_000_000
STEP_MS = 1000
ROLLING = {"segment.ms": 250 * STEP_MS, "retention.ms": -1, "index.interval.bytes": 256}
COMPACTING = {**ROLLING, "cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0.01}

TOPICS: Mapping[str, Mapping[str, object]] = {
    **dict.fromkeys(CODECS, ROLLING),
    "compacted": COMPACTING,
    "stamped": {"message.timestamp.type": "LogAppendTime"},
    "transactions": ROLLING,
}
COUNT = 1000


def create_all(bootstrap: str, prefix: str = "") -> None:
    for name, settings in TOPICS.items():
        create_topic(bootstrap, prefix + name, settings=settings)


def fill_all(bootstrap: str, prefix: str = "") -> None:
    """Fills the topics, and waits until the compacted one is."""
    for codec in CODECS:
        send(producer(bootstrap, {"compression.type": codec}), prefix + codec, range(COUNT))
    send(producer(bootstrap, {"compression.type": "zstd"}), f"{prefix}stamped", range(100))
    transact(bootstrap, f"{prefix}transactions", range(COUNT))

    # The last record is late enough to close the segment of the others.
    compacted, numbers = f"{prefix}compacted", [*range(COUNT), 2 * COUNT]
    compressing = producer(bootstrap, {"compression.type": "lz4"})
    send(compressing, compacted, numbers[:-1])
    send(compressing, compacted, numbers[-1:])
    left = len({_key(number) for number in numbers[:-1]}) + 1
    wait_until(lambda: len(list(consume(bootstrap, compacted))) == left, "compaction")


def producer(bootstrap: str, settings: Mapping[str, Any] | None = None) -> Producer:
    config = {"enable.idempotence": True, "batch.num.messages": 20, **(settings or {})}
    return Producer({"bootstrap.servers": bootstrap, **config})


def send(sender: Producer, topic: str, numbers: Iterable[int]) -> None:
    """Sends a record for each number. Some are tombstones, and their times are not in order."""
    # Or the client waits for its next look at the metadata, a second later.
    sender.list_topics(topic, PATIENCE)
    errors = []
    for number in numbers:
        sender.produce(
            topic,
            None if number % 7 == 3 else f"order-{number};" + "buy 100 IBM;" * 20,
            _key(number),
            partition=0,
            timestamp=START_MS + (number - number % 3 * 2) * STEP_MS,
            headers=[("number", str(number)), ("empty", None)],
            on_delivery=lambda error, _: errors.append(error),
        )
    assert sender.flush(PATIENCE) == 0
    assert not any(errors), errors


def transact(bootstrap: str, topic: str, numbers: range) -> None:
    """Sends the records in transactions of 100, and aborts every third."""
    sender = producer(bootstrap, {"transactional.id": topic})
    sender.list_topics(topic, PATIENCE)
    sender.init_transactions(PATIENCE)
    for first in numbers[::100]:
        sender.begin_transaction()
        send(sender, topic, range(first, first + 100))
        end = sender.abort_transaction if first % 300 == 100 else sender.commit_transaction
        end(PATIENCE)
    # The broker answers before it writes the marker.
    with closing(Consumer({"bootstrap.servers": bootstrap, "group.id": "unused"})) as consumer:
        partition, end_offset = TopicPartition(topic, 0), numbers.stop + numbers.stop // 100
        wait_until(
            lambda: consumer.get_watermark_offsets(partition, PATIENCE)[1] == end_offset,
            "the last marker",
        )


def read_all(bootstrap: str, prefix: str = "") -> dict[str, object]:
    """All that a consumer can tell of the topics: their records, and the offsets for some times."""
    seen: dict[str, object] = {name: list(consume(bootstrap, prefix + name)) for name in TOPICS}
    seen["committed"] = committed(bootstrap, f"{prefix}transactions")
    with closing(Consumer({"bootstrap.servers": bootstrap, "group.id": "unused"})) as consumer:
        for number in [0, 333, 800, 5 * COUNT]:
            at_ms = START_MS + number * STEP_MS
            asked = [TopicPartition(prefix + name, 0, at_ms) for name in TOPICS]
            found = consumer.offsets_for_times(asked, PATIENCE)
            seen[f"offsets at {at_ms}"] = [partition.offset for partition in found]
    return seen


def committed(bootstrap: str, topic: str) -> list[Record]:
    return list(consume(bootstrap, topic, settings={"isolation.level": "read_committed"}))


def _key(number: int) -> str:
    """Most keys come again, but not all, so compaction leaves gaps throughout."""
    return f"key-{number}" if number % 45 == 0 else f"key-{number % 30}"
