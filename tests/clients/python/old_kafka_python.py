"""Usage: old_kafka_python.py BOOTSTRAP TOPIC. Produces three records and reads them in a group.

kafka-python 2.0.2 guesses one Kafka release from the advertised ranges, and picks every request's
version from that guess.
"""

import queue
import sys
import types

# Its copy of `six` finds this module by a hook that Python 3.12 no longer calls.
moves = types.ModuleType("kafka.vendor.six.moves")
vars(moves).update(range=range, queue=queue)
sys.modules[moves.__name__] = moves


def main(bootstrap: str, topic: str) -> None:
    import kafka

    producer = kafka.KafkaProducer(bootstrap_servers=bootstrap, compression_type="gzip")
    for value in (b"a", b"b", b"c"):
        producer.send(topic, value, partition=0).get(timeout=60)
    consumer = kafka.KafkaConsumer(
        topic, bootstrap_servers=bootstrap, group_id=topic, auto_offset_reset="earliest"
    )
    values = [next(consumer).value.decode() for _ in range(3)]
    consumer.close()
    print(kafka.__version__, *values)


main(*sys.argv[1:])
