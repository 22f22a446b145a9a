import driver
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition

PROTOCOLS = {
    "eager": {},
    "cooperative": {"partition_assignment_strategy": [CooperativeStickyAssignor]},
}


def produce(bootstrap: str, topic: str) -> None:
    producer = KafkaProducer(bootstrap_servers=bootstrap)
    for sent in [producer.send(topic, value, key) for key, value in driver.input_records()]:
        sent.get()
    producer.close()


def consume(bootstrap: str, topic: str, group: str, protocol: str) -> None:
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=bootstrap,
        group_id=group,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        auto_commit_interval_ms=100,
        heartbeat_interval_ms=driver.HEARTBEAT_MS,
        **PROTOCOLS[protocol],
    )
    holding = driver.Holding()
    while not driver.stopping.is_set():
        fetched = consumer.poll(timeout_ms=500)
        holding.update(each.partition for each in consumer.assignment())
        for records in fetched.values():
            for record in records:
                driver.print_record(record.partition, record.offset, record.key, record.value)
    consumer.close()


def transact(bootstrap: str, topic: str, group: str) -> None:
    producer = KafkaProducer(bootstrap_servers=bootstrap, transactional_id=group)
    producer.init_transactions()
    for name, offset, commit in driver.TRANSACTIONS:
        producer.begin_transaction()
        for partition in (0, 1):
            producer.send(topic, name.encode(), name.encode(), partition=partition).get()
        offsets = {TopicPartition(group, 0): OffsetAndMetadata(offset, "", -1)}
        producer.send_offsets_to_transaction(offsets, group)
        (producer.commit_transaction if commit else producer.abort_transaction)()
    producer.close()


driver.run(produce, consume, transact)
