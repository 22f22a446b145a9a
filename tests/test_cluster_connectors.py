"""Connectors in a cluster: each runs on one node, moves when that goes, and is managed from any."""

import json
import threading

import pytest
from confluent_kafka import KafkaException

from harness import Amphour, Cluster, consume, wait_until
from harness.clients import committed_offsets, produce
from harness.connectors import logged_source, numbered, sink
from harness.prometheus import Scrape
from harness.rest import Rest

# Under `os` a task must also have its records synced, by whichever node leads them.
FLAGS = ["--durability=os"]
SETTINGS = {"offsets.topic.num.partitions": 3, "transaction.state.log.num.partitions": 3}


class Feed:
    """Publishes rising numbers until the block ends. The simulator holds what a sink sends back."""

    def __init__(self, amps, topic):
        self.sent = 0
        self._amps, self._topic = amps, topic
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        with self._amps.publisher() as publisher:
            while not self._stopping.wait(0.02):
                publisher.publish(self._topic, numbered(self.sent, self.sent + 5))
                self.sent += 5

    def echoed(self):
        journal = self._amps.control("journal")
        return [it["body"].encode() for it in journal if it["topic"] == "echo"]

    def wait_for_echo(self):
        """Until all that has been published so far, and a little more, has gone there and back."""
        goal = self.sent + 5 * self._thread.is_alive()
        wait_until(lambda: len(self.echoed()) >= goal, f"{goal} messages to come back")


def echo_sink(amps, topic):
    return {**sink(amps.uri, topic), "ampsTopic": "echo", "useTopicHeader": "false"}


def in_order(bodies):
    return sorted(bodies, key=lambda body: json.loads(body)["id"])


def owner(cluster, name):
    """Waits until the running nodes agree that one of them has the task connected."""

    def agreed():
        replies = [Rest(node.http).send("GET", f"/connectors/{name}/status") for node in running]
        tasks = [task for it in replies if it.status == 200 for task in it.body["tasks"]]
        assert [task for task in tasks if task["state"] == "FAILED"] == []
        places = [task["worker_id"] for task in tasks if task["connection"] == "connected"]
        return next((node for node in running if places == [node.http] * len(running)), None)

    running = cluster.running
    return wait_until(agreed, f"every node to see {name} connected")


def wait_until_whole(cluster):
    def is_whole(seen):
        placements = [each for topic in seen.topics.values() for each in topic]
        return all(each.isr == {1, 2, 3} for each in placements)

    cluster.wait_for_all(is_whole, "three replicas in sync everywhere")


def amps_clients(amps):
    return [client["name"] for client in amps.control("status")["clients"]]


@pytest.fixture(scope="module")
def quiet(module_processes):
    """A cluster in which nothing fails."""
    return Cluster(Amphour(module_processes), *FLAGS, settings=SETTINGS)


def test_any_node_manages_a_connector_that_another_runs(amphour, quiet):
    amps, path = amphour.amps_sim(), "/connectors/desk"
    with amps.publisher() as publisher:
        publisher.publish("desk", numbered(0, 10))
    Rest(quiet[3].http).create("desk", logged_source(amps.uri, "desk"))
    home = owner(quiet, "desk")
    one, other = (Rest(node.http) for node in quiet.running if node is not home)
    wait_until(lambda: one.task("desk")["counters"]["messages"] == 10, "the owner's counters")
    assert one.call("GET", f"{path}/topics") == {"desk": {"topics": ["desk"]}}
    again = {"name": "desk", "config": logged_source(amps.uri, "again")}
    assert other.send("POST", "/connectors", again).status == 409

    one.call("POST", f"{path}/tasks/0/restart")
    wait_until(lambda: other.task("desk")["counters"]["connections"] == 2, "a second connection")
    assert one.send("POST", f"{path}/tasks/1/restart").status == 404
    assert one.send("DELETE", f"{path}/offsets").status == 400

    other.call("PUT", f"{path}/stop")
    assert other.status("desk")["connector"]["state"] == "STOPPED"
    (stored,) = one.call("GET", f"{path}/offsets")["offsets"]
    assert list(stored["offset"]["sequences"].values()) == [10]
    unknown = {"offsets": [{"partition": {"task": 7}, "offset": None}]}
    refusal = one.send("PATCH", f"{path}/offsets", unknown)
    assert (refusal.status, "there is no task 7" in refusal.body["message"]) == (400, True)
    one.call("DELETE", f"{path}/offsets")
    other.call("PUT", f"{path}/resume")
    assert [it.value for it in consume(quiet.bootstrap, "desk", 20)] == numbered(0, 10) * 2

    one.call("DELETE", path)
    assert other.send("PUT", f"{path}/pause").status == 404
    wait_until(lambda: "desk_0" not in amps_clients(amps), "the task to hang up")


def test_a_task_appends_directly_where_its_node_leads_and_forwards_otherwise(amphour, quiet):
    amps, rest = amphour.amps_sim(), Rest(quiet[1].http)
    rest.create("both", {**logged_source(amps.uri, "both"), "ampsTopic": "^(near|far)$"})
    home = owner(quiet, "both")
    away = next(node for node in quiet.running if node is not home)
    quiet.create_topic("near", replicas=[[home.id]])
    quiet.create_topic("far", replicas=[[away.id, home.id]])

    def requests(node):
        return sum(
            Scrape(node.http).values("amphour_request_duration_seconds_count", api="Produce")
        )

    before = requests(home), requests(away)
    with amps.publisher() as publisher:
        for topic in ["near", "far"]:
            publisher.publish(topic, numbered(0, 100))
            assert [it.value for it in consume(quiet.bootstrap, topic, 100)] == numbered(0, 100)
    assert requests(home) == before[0]
    assert requests(away) > before[1]
    (warning,) = wait_until(lambda: rest.task("both").get("warnings"), "a warning")
    assert "the topic near has a replication factor of 1" in warning

    with pytest.raises(KafkaException, match="Invalid topic"):
        produce(quiet.bootstrap, "__amphour_positions", [(0, "key", "value")])
    rest.call("DELETE", "/connectors/both")


def test_each_message_goes_there_and_back_once_whichever_node_goes(amphour):
    amps = amphour.amps_sim()
    source = {
        **logged_source("${env:AMPS_URI}", "ticks"),
        "topic.creation.default.partitions": 3,
        "topic.creation.default.replication.factor": 3,
    }
    for_all = amphour.connector_file("in", source)
    for_one = amphour.connector_file("out", echo_sink(amps, "ticks"))
    env = {"AMPS_URI": amps.uri}
    cluster = Cluster(amphour, *FLAGS, for_all, size=2, settings=SETTINGS, env=env)
    cluster.start([cluster.add(3, for_one)])

    def goes_on():
        feed.wait_for_echo()
        owner(cluster, "in")
        owner(cluster, "out")

    with Feed(amps, "ticks") as feed:
        goes_on()
        stored = cluster.etcd.ctl("get", "--prefix", "/amphour/meta/connectors/in")
        assert "${env:AMPS_URI}" in stored
        assert amps.uri not in stored

        # Between them these nodes lead partitions that the other task is using.
        for name in ["in", "out"]:
            wait_until_whole(cluster)
            victim = owner(cluster, name)
            victim.kill()
            goes_on()
            cluster.start([victim])

        wait_until_whole(cluster)
        sleeper = owner(cluster, "in")
        sleeper.pause()
        goes_on()
        logons = amps.process.stderr.count('"ticks_0" logged on')
        sleeper.resume()
        wait_until(lambda: "in: another node has" in sleeper.process.stderr, "it to give way")
        assert amps.process.stderr.count('"ticks_0" logged on') == logons
        goes_on()

        wait_until_whole(cluster)
        leaver = owner(cluster, "out")
        leaver.stop()
        goes_on()
        cluster.etcd.kill()
        wait_until(
            lambda: "cannot renew" in cluster.running[0].process.stderr, "the outage to show"
        )
        goes_on()

    feed.wait_for_echo()
    expected = numbered(0, feed.sent)
    assert in_order(it.value for it in consume(cluster.bootstrap, "ticks")) == expected
    assert in_order(feed.echoed()) == expected


def test_a_single_node_grows_to_three_and_its_loss_then_loses_no_position(amphour):
    amps, alone = amphour.amps_sim(), amphour.serve(*FLAGS, settings=SETTINGS)
    Rest(alone.http).create("in", logged_source(amps.uri, "ticks"))
    Rest(alone.http).create("out", echo_sink(amps, "ticks"))
    cluster = Cluster(amphour, *FLAGS, size=0, settings=SETTINGS)

    with Feed(amps, "ticks") as feed:
        feed.wait_for_echo()
        alone.kill()
        founder = cluster.add(1)
        founder.data_dir = alone.data_dir
        cluster.start([founder])
        feed.wait_for_echo()

        cluster.start([cluster.add(2), cluster.add(3)])
        raising = ["cluster", "--replication-factor=3", "--topic=ticks"]
        amphour.run(*raising, "-b", cluster.bootstrap).succeed()
        wait_until_whole(cluster)
        founder.wipe()
        feed.wait_for_echo()

    feed.wait_for_echo()
    expected = numbered(0, feed.sent)
    assert [it.value for it in consume(cluster.bootstrap, "ticks")] == expected
    assert feed.echoed() == expected
    assert committed_offsets(cluster.bootstrap, "connect-out", "ticks")[0]
