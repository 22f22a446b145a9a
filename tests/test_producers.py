"""Real producers, with each codec. What was acknowledged is there after kill -9, as it was sent."""

import pytest
from confluent_kafka import Producer

from harness import ROOT, consume
from harness.segments import CODECS, stored_batches

JAVA_CLIENT = ROOT / "tests" / "java" / "Codecs.java"

# Each value compresses even alone: librdkafka sends a batch plain if compressing does not pay.
RECORDS = [(f"key-{i}", f"order-{i};" + "buy 100 IBM;" * (20 + i % 30)) for i in range(5000)]


def assert_stored_as_sent(broker, codec):
    """Each codec has a topic of its own name, which the producer's first request created."""
    batches = stored_batches(broker.data_dir / f"{codec}-0")
    assert {batch.codec for batch in batches} == {codec}
    assert sum(batch.records for batch in batches) == len(RECORDS)
    assert [(r.offset, r.key, r.value, r.headers) for r in consume(broker.kafka, codec)] == [
        (offset, key.encode(), value.encode(), [("copy", key.encode())])
        for offset, (key, value) in enumerate(RECORDS)
    ]


def test_java_producer_with_default_settings(amphour, java):
    broker = amphour.serve()
    lines = "".join(f"{key} {value}\n" for key, value in RECORDS)
    java.run(JAVA_CLIENT, "produce", broker.kafka, *CODECS, stdin=lines.encode())
    broker.kill_and_restart()

    producer_ids = set()
    for codec in CODECS:
        assert_stored_as_sent(broker, codec)
        producer_ids |= {b.producer_id for b in stored_batches(broker.data_dir / f"{codec}-0")}
    assert len(producer_ids) == len(CODECS), "each producer is idempotent, with an id of its own"


@pytest.mark.parametrize(("durability", "idempotent"), [("disk", False), ("os", True)])
def test_confluent_kafka_producer(amphour, java, durability, idempotent):
    broker = amphour.serve("--durability", durability)
    for codec in CODECS:
        assert produce(broker, codec, idempotent) == [(None, i) for i in range(len(RECORDS))]
    broker.kill_and_restart()

    for codec in CODECS:
        assert_stored_as_sent(broker, codec)
    assert java.run(JAVA_CLIENT, "consume", broker.kafka, *CODECS).stdout.splitlines() == [
        f"{codec} {key} {value}" for codec in CODECS for key, value in RECORDS
    ]


def produce(broker, codec, idempotent):
    """Sends RECORDS, and gives the error and the offset of each."""
    reports = []
    producer = Producer(
        {
            "bootstrap.servers": broker.kafka,
            "compression.type": codec,
            "enable.idempotence": idempotent,
            "batch.num.messages": 500,
            "on_delivery": lambda error, message: reports.append((error, message.offset())),
        }
    )
    for key, value in RECORDS:
        producer.produce(codec, value, key, headers={"copy": key})
    producer.flush(90)
    return reports
