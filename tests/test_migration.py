"""Rehearses docs/migration.md. A plain AMPS subscriber plays the Kafka Connect connector."""

import json
import re
from datetime import UTC, datetime
from time import time

import pytest

from harness import ROOT, consume, end_offsets, wait_until
from harness.connectors import numbered
from harness.rest import Rest

NAME, TOPIC = "amps-kafka-source", "SourceTest"


class OldConnector:
    """Logs on as 60East's connector does, and keeps what that would have written to Kafka."""

    def __init__(self, amps, bookmark=None):
        self.client = amps.publisher("KafkaSource_0")
        self.client.command({"c": "subscribe", "t": TOPIC} | ({"bm": bookmark} if bookmark else {}))
        self.last_bookmark = None

    def read(self, count):
        bodies = []
        for _ in range(count):
            header, body = self.client.receive()
            self.last_bookmark = header["bm"]
            bodies.append(body)
        return bodies

    def stop(self):
        self.client.close()


@pytest.fixture
def amps(amphour):
    return amphour.amps_sim("--config", ROOT / "examples" / "amps-sim.toml")


@pytest.fixture
def publish(amps):
    with amps.publisher() as publisher:
        yield lambda start, stop: publisher.publish(TOPIC, numbered(start, stop))


@pytest.fixture
def old_file(amphour, amps):
    """Writes the user's connector file, with the changes that a step of the guide asks for."""

    def write(example="bookmark-logged.json", **changes):
        config = json.loads((ROOT / "examples" / example).read_text())["config"]
        return amphour.connector_file(NAME, config | {"uri": amps.uri} | changes)

    return write


@pytest.fixture
def java_log(tmp_path):
    """The old connector's bookmark log, where the file names it. Nothing may change it."""
    path = tmp_path / "bookmark.log"
    path.write_bytes(b"\0\0\0\4the Java client's own format")
    yield path
    assert path.read_bytes() == b"\0\0\0\4the Java client's own format"


def values(broker, count):
    return [record.value for record in consume(broker.kafka, TOPIC, count)]


def next_second():
    """Waits for a new second, the finest time that the guide gives, and names it."""
    second = int(time()) + 1
    wait_until(lambda: time() >= second, "the next second")
    return datetime.fromtimestamp(second, UTC).strftime("%Y%m%dT%H%M%SZ")


@pytest.mark.usefixtures("java_log")
@pytest.mark.parametrize("cut_over_from", ["bookmark", "time"])
def test_shadow_cut_over_and_roll_back_lose_nothing(
    amphour, amps, publish, old_file, cut_over_from
):
    old = OldConnector(amps, "0")
    publish(0, 100)
    assert old.read(100) == numbered(0, 100)

    # Check the file.
    assert amphour.run("connectors", "validate", old_file()).status == 0
    assert amphour.run("connectors", "probe", "--watch=0", old_file()).status == 0

    # Shadow.
    shadow = amphour.serve(old_file(clientName="KafkaSource-shadow", bookmark="NOW"))
    Rest(shadow.http).task(NAME, connection="connected")
    publish(100, 200)
    assert values(shadow, 100) == old.read(100) == numbered(100, 200)
    shadow.stop()

    # Cut over, while the publisher carries on.
    shortly_before_the_stop = next_second()
    publish(200, 210)
    assert old.read(10) == numbered(200, 210)
    old.stop()
    publish(210, 300)
    start, first = {
        "bookmark": (old.last_bookmark, 210),
        "time": (shortly_before_the_stop, 200),
    }[cut_over_from]
    broker = amphour.serve(old_file(bookmark=start))
    assert values(broker, 300 - first) == numbered(first, 300)

    # From now on the stored position counts, so the file need not change again.
    broker.kill_and_restart()
    publish(300, 400)
    assert values(broker, 400 - first) == numbered(first, 400)

    # Roll back.
    rest = Rest(broker.http)
    rest.call("PUT", f"/connectors/{NAME}/stop")
    publish(400, 500)
    (offset,) = rest.call("GET", f"/connectors/{NAME}/offsets")["offsets"]
    (printed,) = re.findall(r"stopped at bookmark (\S+)", broker.process.stderr)
    assert printed == offset["offset"]["bookmark"]
    assert end_offsets(broker.kafka, TOPIC) == [400 - first]
    assert OldConnector(amps, printed).read(100) == numbered(400, 500)


@pytest.mark.usefixtures("java_log")
def test_most_recent_beside_the_old_log_asks_for_a_bookmark(amphour, publish, old_file):
    publish(0, 100)
    broker = amphour.serve(old_file())
    trace = Rest(broker.http).task(NAME, state="FAILED")["trace"]
    assert "bookmark.log" in trace
    assert "Set bookmark to" in trace
    assert end_offsets(broker.kafka, TOPIC) in ([], [0])


def test_shared_client_name_evicts_the_running_connector(amphour, amps, old_file):
    old = OldConnector(amps, "0")
    amphour.serve(old_file())
    with pytest.raises(ConnectionError):
        old.read(1)


@pytest.mark.parametrize(
    ("changes", "first_left"),
    [({}, 100), ({"isQueue": "n", "bookmark": "EPOCH", "subscriptionId": "trial"}, 0)],
    ids=["as-a-queue", "as-a-replay"],
)
def test_trial_drains_a_queue_unless_it_replays(
    amphour, amps, publish, old_file, changes, first_left
):
    publish(0, 100)
    trial = amphour.serve(old_file("queue.json", clientName="trial", **changes))
    assert values(trial, 100) == numbered(0, 100)
    trial.stop()
    publish(100, 101)
    assert OldConnector(amps).read(1) == numbered(first_left, first_left + 1)
