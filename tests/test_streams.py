"""A Kafka Streams application keeps its exactly-once promise across a broker crash."""

import random
from collections import Counter, defaultdict

from confluent_kafka import Producer

from harness import ROOT, consume, create_topic, end_offsets
from harness.waiting import PATIENCE

WORDS = ["buy", "sell", "ibm", "msft", "jpm", "nvda", "fill", "cancel"]


def test_word_count_is_exact_across_a_broker_kill(cluster, java, tmp_path):
    create_topic(cluster.kafka, "lines", 2)
    create_topic(cluster.kafka, "counts", 2)
    app = java.start(ROOT / "tests" / "java" / "WordCount.java", cluster.kafka, tmp_path / "state")

    producer = Producer(
        {"bootstrap.servers": cluster.kafka, "enable.idempotence": True, "log_level": 0}
    )
    rng, expected = random.Random(5), Counter()

    def feed(lines):
        for _ in range(lines):
            words = rng.choices(WORDS, k=5)
            expected.update(words)
            producer.produce("lines", " ".join(words), partition=rng.randrange(2))
        producer.poll(0)

    def is_busy_counting():
        feed(100)
        return sum(end_offsets(cluster.kafka, "counts")) > 5000

    app.wait_until(is_busy_counting, "the first counts")
    # A backlog, so that the crash falls inside a transaction.
    feed(3000)
    assert producer.flush(PATIENCE) == 0
    feed(1000)
    cluster.kill_and_restart()
    feed(1000)
    assert producer.flush(PATIENCE) == 0

    def committed_counts():
        counts = defaultdict(list)
        for record in consume(
            cluster.kafka, "counts", settings={"isolation.level": "read_committed"}
        ):
            counts[record.key.decode()].append(int(record.value))
        return counts

    app.wait_until(
        lambda: sum(map(len, committed_counts().values())) >= expected.total(),
        "the last counts",
        180,
    )
    assert committed_counts() == {word: list(range(1, n + 1)) for word, n in expected.items()}
