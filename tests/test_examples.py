"""Every connector file in examples/ runs with only its `uri` changed, from a file and by POST."""

import json
import random
from statistics import fmean
from time import time

import pytest

from harness import ROOT, consume, end_offsets, wait_until
from harness.connectors import numbered
from harness.rest import Rest

EXAMPLES = ROOT / "examples"
DOCUMENTED = "amps-kafka-source"


@pytest.fixture
def amps(amphour):
    return amphour.amps_sim("--config", EXAMPLES / "amps-sim.toml")


def copy_of(example, amps, directory):
    text = (EXAMPLES / example).read_text()
    assert text.count("tcp://localhost:9007/amps/json") == 1
    path = directory / example
    path.write_text(text.replace("tcp://localhost:9007/amps/json", amps.uri))
    return path


@pytest.fixture(params=["file", "post"])
def run(request, amphour, amps, tmp_path):
    def start(example):
        path = copy_of(example, amps, tmp_path)
        if request.param == "file":
            return amphour.serve(path)
        broker = amphour.serve()
        assert Rest(broker.http).send("POST", "/connectors", path.read_bytes()).status == 201
        return broker

    return start


def values(broker, topic, count=None):
    return [record.value for record in consume(broker.kafka, topic, count)]


def test_memory_bookmark_replays_the_journal_at_every_start(amps, run):
    with amps.publisher() as publisher:
        publisher.publish("SourceTest", numbered(0, 1500))
        broker = run("bookmark-memory.json")
        publisher.publish("SourceTest", numbered(1500, 3000))
    assert values(broker, "SourceTest", 3000) == numbered(0, 3000)
    assert not any(record.headers or record.key for record in consume(broker.kafka, "SourceTest"))

    broker.kill_and_restart()
    assert values(broker, "SourceTest", 6000) == numbered(0, 3000) * 2


def test_logged_bookmark_carries_on_after_a_kill(amps, run):
    with amps.publisher() as publisher:
        publisher.publish("SourceTest", numbered(0, 1500))
        broker = run("bookmark-logged.json")
        assert values(broker, "SourceTest", 1500) == numbered(0, 1500)
        broker.kill()
        publisher.publish("SourceTest", numbered(1500, 3000))
    broker.start()
    assert values(broker, "SourceTest", 3000) == numbered(0, 3000)
    assert end_offsets(broker.kafka, "SourceTest") == [3000]
    assert (broker.data_dir / "bookmarks" / "bookmark.log").is_file()


def test_queue_is_stored_and_drained(amps, run):
    with amps.publisher() as publisher:
        publisher.publish("SourceTest", numbered(0, 5000))
        broker = run("queue.json")
        assert values(broker, "SourceTest", 5000) == numbered(0, 5000)
        broker.stop()

        # Whatever had not been acknowledged would be delivered before this.
        publisher.publish("SourceTest", [b"last"])
        publisher.command({"c": "subscribe", "t": "SourceTest"})
        assert publisher.receive()[1] == b"last"


def test_aggregation_gives_the_averages_with_their_headers(amps, run):
    dice = random.Random(1)
    book = {}

    def trade(publisher, count):
        orders = [
            {
                "id": dice.randrange(150),
                "symbol": dice.choice(["IBM", "MSFT", "AAPL"]),
                "price": dice.randrange(5000, 50000) / 100,
                "qty": dice.randrange(1, 1000),
            }
            for _ in range(count)
        ]
        book.update((order["id"], order) for order in orders)
        publisher.publish("Orders", [json.dumps(order).encode() for order in orders])

    def expected(symbol):
        orders = [order for order in book.values() if order["symbol"] == symbol]
        return {
            "symbol": symbol,
            "avg_price": pytest.approx(fmean(order["price"] for order in orders)),
            "avg_total": pytest.approx(fmean(order["price"] * order["qty"] for order in orders)),
        }

    def kafka_has_the_averages():
        latest = {row["symbol"]: row for row in map(json.loads, values(broker, "Orders"))}
        return latest == {"IBM": expected("IBM"), "MSFT": expected("MSFT")}

    started_ms = int(time() * 1000)
    with amps.publisher() as publisher:
        trade(publisher, 100)
        broker = run("aggregated.json")
        wait_until(kafka_has_the_averages, "the averages of the snapshot")
        trade(publisher, 200)
        wait_until(kafka_has_the_averages, "the averages after updates")

    for record in consume(broker.kafka, "Orders"):
        assert record.headers == [
            ("topicHeader", b"Orders"),
            ("timestamp", b"%d" % record.timestamp),
        ]
        assert started_ms <= record.timestamp <= time() * 1000


def test_sow_mirror_has_a_tombstone_for_an_order_that_shrinks(amphour, amps, tmp_path):
    large, small = b'{"id":1,"qty":900}', b'{"id":2,"qty":5}'
    with amps.publisher() as publisher:
        publisher.publish("Orders", [large, small])
        broker = amphour.serve(copy_of("sow-mirror.properties", amps, tmp_path))
        assert values(broker, "large-orders", 1) == [large]
        publisher.publish("Orders", [b'{"id":1,"qty":100}'])
    records = consume(broker.kafka, "large-orders", 2)
    assert [(record.key, record.value) for record in records] == [(b"1", large), (b"1", None)]


def test_parallel_tasks_share_the_orders(amps, run):
    with amps.publisher() as publisher:
        publisher.publish("Orders", numbered(0, 600))
    broker = run("parallel.json")
    assert sorted(values(broker, "Orders", 600)) == sorted(numbered(0, 600))
    assert len(end_offsets(broker.kafka, "Orders")) == 6

    def shares():
        tasks = Rest(broker.http).status("order-history")["tasks"]
        return [task["counters"]["messages"] for task in tasks]

    wait_until(lambda: shares() == [200, 200, 200], "a third of the orders in each task")
