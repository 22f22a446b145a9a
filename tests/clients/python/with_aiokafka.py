import asyncio

import driver
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition


async def produce(bootstrap: str, topic: str) -> None:
    async with AIOKafkaProducer(bootstrap_servers=bootstrap) as producer:
        sent = [await producer.send(topic, value, key) for key, value in driver.input_records()]
        await asyncio.gather(*sent)


async def consume(bootstrap: str, topic: str, group: str, _protocol: str) -> None:
    async with AIOKafkaConsumer(
        topic,
        bootstrap_servers=bootstrap,
        group_id=group,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        auto_commit_interval_ms=100,
        heartbeat_interval_ms=driver.HEARTBEAT_MS,
    ) as consumer:
        holding = driver.Holding()
        while not driver.stopping.is_set():
            fetched = await consumer.getmany(timeout_ms=50)
            holding.update(each.partition for each in consumer.assignment())
            for records in fetched.values():
                for record in records:
                    driver.print_record(record.partition, record.offset, record.key, record.value)


async def transact(bootstrap: str, topic: str, group: str) -> None:
    async with AIOKafkaProducer(bootstrap_servers=bootstrap, transactional_id=group) as producer:
        for name, offset, commit in driver.TRANSACTIONS:
            await producer.begin_transaction()
            for partition in (0, 1):
                await producer.send_and_wait(topic, name.encode(), name.encode(), partition)
            await producer.send_offsets_to_transaction({TopicPartition(group, 0): offset}, group)
            await (producer.commit_transaction if commit else producer.abort_transaction)()


asyncio.run(driver.run(produce, consume, transact))
