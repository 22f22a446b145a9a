"""A million AMPS messages go through the bridge, and real Kafka clients read them."""

import random

import pytest

from harness import Amphour, consume, end_offsets
from harness.connectors import bookmark_source

COUNT = 1_000_000
TOPIC = "SourceTest"


def body(index):
    if index % 100_000 == 7:
        return random.Random(index).randbytes(900 * 1024)
    match index % 1000:
        case 1:
            return b""
        case 2:
            return bytes(range(256)) + index.to_bytes(4)
        case 3:
            return f'{{"id":{index},"desk":"Zürich 東京 📈"}}'.encode()
        case 4:
            return b'}{"c":"p","t":"looks like a header"}\n\0\0\0\1'
    return b'{"id":%d,"symbol":"IBM","qty":%d}' % (index, index % 500)


@pytest.fixture(scope="module")
def bodies():
    return [body(index) for index in range(COUNT)]


@pytest.fixture(scope="module")
def broker(module_processes, bodies):
    """Half of the messages are replayed from the transaction log, and half arrive live."""
    amphour = Amphour(module_processes)
    amps = amphour.amps_sim()
    connector = amphour.connector_file("amps-kafka-source", bookmark_source(amps.uri))
    with amps.publisher() as publisher:
        publisher.publish(TOPIC, bodies[: COUNT // 2])
        broker = amphour.serve(connector)
        publisher.publish(TOPIC, bodies[COUNT // 2 :])
    broker.process.wait_until(
        lambda: sum(end_offsets(broker.kafka, TOPIC)) >= COUNT, "every message"
    )
    return broker


def test_confluent_kafka_reads_every_message_in_order_byte_for_byte(broker, bodies):
    count = 0
    for record in consume(broker.kafka, TOPIC):
        assert (record.offset, record.key, record.headers) == (count, None, [])
        assert record.value == bodies[count]
        count += 1
    assert count == COUNT


def test_console_consumer_reads_every_message_in_order_byte_for_byte(broker, bodies, java):
    consumer = java.start(
        "console-consumer",
        *("--bootstrap-server", broker.kafka, "--topic", TOPIC, "--partition", 0),
        *("--offset", "earliest", "--max-messages", COUNT),
        *("--formatter-property", "print.offset=true"),
    ).succeed(timeout=240)

    with consumer.stdout_path.open("rb") as output:
        for offset, value in enumerate(bodies):
            line = b"Offset:%d\t%b\n" % (offset, value)
            assert output.read(len(line)) == line
        assert output.read() == b""
