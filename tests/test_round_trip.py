"""From AMPS into partitions and back into AMPS, with the real binary killed on the way."""

import json
import random
import time
from collections import defaultdict

from confluent_kafka import Producer

from harness import Publisher, consume, create_topic, wait_until
from harness.clients import committed_offsets, end_offsets
from harness.connectors import logged_source, sink
from harness.rest import Rest
from harness.waiting import PATIENCE

MESSAGES = 500_000
PARTITIONS = 6
KILLS = 10
FAILOVER_AT = 5


def replay(address, topic, count):
    with Publisher(int(address.rpartition(":")[2]), "auditor") as client:
        client.command({"c": "subscribe", "t": topic, "bm": "0"})
        return [client.receive()[1] for _ in range(count)]


def test_each_message_comes_back_once_and_in_order(amphour, tmp_path):
    rng = random.Random(10)
    config = tmp_path / "sim.toml"
    config.write_text('persisted_interval = "50ms"')
    feed = ["--orders=orders", f"--count={MESSAGES}", "--publishers=3"]
    amps = amphour.amps_sim(f"--config={config}", "--replica=127.0.0.1:0", *feed)
    uris = f"{amps.uri},{amps.ready['replica_uri']}"
    source = {**logged_source(uris, "orders"), "keyField": "/account"}
    # Small batches leave most of the work undone at each kill.
    back = {**sink(uris, "orders"), "useTopicHeader": False, "ampsTopic": "out", "maxBatch": 20}

    def stats(replica=True):
        return amps.control("status", replica=replica)["stats"]

    def wait_for_growth(count, replica=True):
        goal = max(MESSAGES, stats(replica)["published"]) + count
        deadline = time.monotonic() + PATIENCE
        while stats(replica)["published"] < goal:
            assert time.monotonic() < deadline, rest.status("back")
            time.sleep(0.001)

    broker = amphour.serve()
    create_topic(broker.kafka, "orders", PARTITIONS)
    rest = Rest(broker.http)
    settings = {"transactional.id": "desk", "reconnect.backoff.max.ms": 50}
    producer = Producer({"bootstrap.servers": broker.kafka, **settings})
    producer.init_transactions(PATIENCE)

    def begin(fate, number):
        producer.begin_transaction()
        for partition in range(PARTITIONS):
            body = json.dumps({"fate": fate, "number": number, "partition": partition})
            producer.produce("orders", body, partition=partition)
        assert producer.flush(PATIENCE) == 0

    rest.create("orders", source)
    rest.create("back", {**back, "tasks.max": 2})
    for number in range(KILLS):
        wait_for_growth(rng.randrange(1, MESSAGES // KILLS // 4))
        if number == FAILOVER_AT:
            # The replica is left without some of what the first server has taken.
            amps.control("faults", set={"pause_replication": True})
            rest.call("PATCH", "/connectors/back/config", {"maxBatch": 200})
            wait_until(lambda: stats(False)["published"] > stats()["published"], "a lead")
            amps.control("stop")
            wait_for_growth(1)
            rest.call("PATCH", "/connectors/back/config", {"maxBatch": 20, "tasks.max": 3})
        if number % 3 == 0:
            begin("aborted", number)
        broker.kill_and_restart()
        if number % 3 == 0:
            producer.abort_transaction(PATIENCE)
            begin("committed", number)
            producer.commit_transaction(PATIENCE)

    total = MESSAGES + len(range(0, KILLS, 3)) * PARTITIONS
    rest.call("PATCH", "/connectors/back/config", {"maxBatch": 1000})
    committed = {"isolation.level": "read_committed"}
    partition_of, logged = {}, defaultdict(list)
    for record in consume(broker.kafka, "orders", total, settings=committed):
        partition_of[record.value] = record.partition
        logged[record.partition].append(record.value)
    assert len(partition_of) == total
    wait_until(
        lambda: (
            committed_offsets(broker.kafka, "connect-back", "orders")
            == end_offsets(broker.kafka, "orders")
        ),
        "the sink's offsets",
    )
    broker.stop()

    assert stats()["published"] == MESSAGES + total
    arrived = defaultdict(list)
    for body in replay(amps.ready["replica"], "out", total):
        assert b"aborted" not in body
        arrived[partition_of[body]].append(body)
    assert [p for p in range(PARTITIONS) if arrived[p] != logged[p]] == []
    assert stats(False)["duplicates"] + stats()["duplicates"] > 0, "no kill caught a publish"
