from typing import Any

import driver
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

PROTOCOLS: dict[str, dict[str, Any]] = {
    "eager": {"heartbeat.interval.ms": driver.HEARTBEAT_MS},
    "cooperative": {
        "heartbeat.interval.ms": driver.HEARTBEAT_MS,
        "partition.assignment.strategy": "cooperative-sticky",
    },
    "consumer": {"group.protocol": "consumer"},
}


def require_success(error: object, _message: object) -> None:
    if error:
        raise KafkaException(error)


def produce(bootstrap: str, topic: str) -> None:
    producer = Producer({"bootstrap.servers": bootstrap})
    for key, value in driver.input_records():
        producer.produce(topic, value, key, on_delivery=require_success)
    producer.flush()


def consume(bootstrap: str, topic: str, group: str, protocol: str) -> None:
    settings = {"bootstrap.servers": bootstrap, "group.id": group, "auto.offset.reset": "earliest"}
    consumer = Consumer({**settings, "auto.commit.interval.ms": 100, **PROTOCOLS[protocol]})
    consumer.subscribe([topic])
    holding = driver.Holding()
    while not driver.stopping.is_set():
        message: Any = consumer.poll(0.05)
        holding.update(each.partition for each in consumer.assignment())
        if message is not None:
            require_success(message.error(), message)
            driver.print_record(
                message.partition(), message.offset(), message.key(), message.value()
            )
    consumer.close()


def transact(bootstrap: str, topic: str, group: str) -> None:
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": group})
    metadata = Consumer({"group.id": group, "log_level": 0}).consumer_group_metadata()
    producer.init_transactions()
    for name, offset, commit in driver.TRANSACTIONS:
        producer.begin_transaction()
        for partition in (0, 1):
            producer.produce(topic, name, name, partition, on_delivery=require_success)
        producer.flush()
        producer.send_offsets_to_transaction([TopicPartition(group, 0, offset)], metadata)
        (producer.commit_transaction if commit else producer.abort_transaction)()


driver.run(produce, consume, transact)
