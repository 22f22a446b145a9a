import pytest
from confluent_kafka import Producer


@pytest.mark.kafka_broker(topics={"orders": 1})
@pytest.mark.parametrize(("idempotent", "copies"), [(False, 2), (True, 1)])
def test_a_lost_reply_duplicates_an_order_without_idempotence(kafka_broker, idempotent, copies):
    kafka_broker.inject("Produce", lose_reply=True, times=1)

    servers = kafka_broker.bootstrap_servers
    producer = Producer({"bootstrap.servers": servers, "enable.idempotence": idempotent})
    producer.produce("orders", b"buy 100")
    assert producer.flush(60) == 0

    assert [record.value for record in kafka_broker.records("orders")] == [b"buy 100"] * copies


def test_an_amps_message_reaches_kafka(kafka_broker, amps_server):
    kafka_broker.add_connector("fills", {"uri": amps_server.uri, "ampsTopic": "fills"})
    amps_server.publish("fills", '{"qty":100}')

    [record] = kafka_broker.wait_for_records("fills", 1, timeout_ms=60_000)
    assert record.value == b'{"qty":100}'
