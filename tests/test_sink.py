"""The sink as an operator meets it: files, REST, its consumer group and its metrics."""

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from harness import ROOT, consume, create_topic, wait_until
from harness.clients import committed_offsets, produce
from harness.connectors import sink
from harness.rest import Rest
from harness.waiting import PATIENCE

SIMULATOR = """
persisted_interval = "10ms"
[[topic]]
name = "keyed"
key = ["/id"]
"""


class Desk:
    """A broker and a simulator. The sink is called `out`."""

    def __init__(self, amphour, directory):
        (directory / "sim.toml").write_text(SIMULATOR)
        self.amps = amphour.amps_sim("--config", directory / "sim.toml")
        self.broker = amphour.serve()
        self.rest = Rest(self.broker.http)
        self.admin = AdminClient({"bootstrap.servers": self.broker.kafka})

    def create(self, topic, settings=None):
        self.rest.create("out", {**sink(self.amps.uri, topic), **(settings or {})})

    def send(self, topic, *values):
        produce(self.broker.kafka, topic, [(0, "key", value) for value in values])

    def journal(self, field="body"):
        return [message[field] for message in self.amps.control("journal")]

    def reach(self, topic, offset):
        """Waits until the group shows this offset."""
        wait_until(
            lambda: committed_offsets(self.broker.kafka, "connect-out", topic) == [offset],
            f"offset {offset} of {topic}",
        )

    def kill_and_restart(self):
        self.broker.kill_and_restart()
        # An admin client that saw the kill can wait a minute for the group's coordinator.
        self.admin = AdminClient({"bootstrap.servers": self.broker.kafka})

    def steer(self, verb):
        self.rest.call("PUT", f"/connectors/out/{verb}")

    def set_group_offset(self, topic, offset):
        change = ConsumerGroupTopicPartitions("connect-out", [TopicPartition(topic, 0, offset)])
        self.admin.alter_consumer_group_offsets([change])["connect-out"].result(PATIENCE)


@pytest.fixture
def desk(amphour, tmp_path):
    return Desk(amphour, tmp_path)


def offsets(topic, offset, partition=0):
    at = {"kafka_topic": topic, "kafka_partition": partition}
    return {"offsets": [{"partition": at, "offset": offset and {"kafka_offset": offset}}]}


def test_the_example_publishes_values_and_skips_null_ones(amphour, tmp_path):
    amps, file = amphour.amps_sim(), tmp_path / "sink.json"
    file.write_text((ROOT / "examples/sink.json").read_text().replace("9007", str(amps.port)))
    summary = amphour.run("connectors", "validate", file).succeed().stdout
    assert '"amps-kafka-sink" publishes fills to "SinkTest"' in summary
    broker, name = amphour.serve(file), "amps-kafka-sink"
    producer = Producer({"bootstrap.servers": broker.kafka, "compression.type": "zstd"})
    for value in ["a" * 500, None, "", "b"]:
        producer.produce("fills", value, "key")
    assert producer.flush(PATIENCE) == 0
    wait_until(lambda: committed_offsets(broker.kafka, f"connect-{name}", "fills") == [4], "4")

    published = [(it["topic"], it["body"]) for it in amps.control("journal")]
    assert published == [("SinkTest", "a" * 500), ("SinkTest", ""), ("SinkTest", "b")]
    assert [it["name"] for it in amps.control("status")["clients"]] == ["KafkaSink_0"]
    rest = Rest(broker.http)
    counters = rest.task(name, guarantee="exactly_once", connection="connected")["counters"]
    assert (counters["messages"], counters["bytes"], counters["tombstones"]) == (3, 501, 1)
    assert rest.status(name)["type"] == rest.call("GET", f"/connectors/{name}")["type"] == "sink"
    assert rest.call("GET", f"/connectors/{name}/topics") == {name: {"topics": ["fills"]}}
    metrics = rest.call("GET", "/metrics")
    assert f'amphour_task_messages_total{{connector="{name}",task="0"}} 3' in metrics
    assert f'group="connect-{name}"' in metrics
    listed = amphour.run("connectors", "list", f"--url=http://{broker.http}").succeed().stdout
    assert listed.splitlines()[1].split()[:3] == [name, "sink", "RUNNING"]
    probe = amphour.run("connectors", "probe", file, "--watch=0").succeed()
    assert "held  Unknown entries in a list of bookmarks are skipped" in probe.stdout


def test_the_plugin_is_listed_and_validated(desk):
    plugins = desk.rest.call("GET", "/connector-plugins")
    assert [plugin["type"] for plugin in plugins] == ["source", "sink"]
    path = "/connector-plugins/AMPSKafkaSink/config"
    kinds = {key["name"]: key["type"] for key in desk.rest.call("GET", path)}
    assert (kinds["useTopicHeader"], kinds["ssl.key.password"]) == ("BOOLEAN", "PASSWORD")
    config = {"name": "out", **sink(desk.amps.uri, "a")}
    assert desk.rest.call("PUT", f"{path}/validate", config)["error_count"] == 0
    reply = desk.rest.call("PUT", f"{path}/validate", {**config, "topics.regex": "a.*"})
    assert [it["value"]["name"] for it in reply["configs"] if it["value"]["errors"]] == [
        "topics.regex"
    ]
    other = "/connector-plugins/AMPSKafkaSource/config/validate"
    assert desk.rest.send("PUT", other, config).status == 400


def test_offsets_are_read_changed_and_reset_over_rest(desk):
    path = "/connectors/out/offsets"
    desk.send("t", "a", "b", "c")
    desk.create("t")
    desk.reach("t", 3)
    assert desk.rest.call("GET", path) == offsets("t", 3)
    desk.steer("pause")
    assert desk.rest.task("out")["state"] == "PAUSED"
    assert desk.rest.send("PATCH", path, offsets("t", 1)).status == 400
    desk.steer("stop")
    for bad in [offsets("t", 4), offsets("t", -1), offsets("t", 1, 9), offsets("t", "x")]:
        assert desk.rest.send("PATCH", path, bad).status == 400

    expected = ["a", "b", "c"]
    for method, body, shown, again in [
        ("PATCH", offsets("t", "2"), offsets("t", 2), ["c"]),
        ("PATCH", offsets("t", None), {"offsets": []}, ["a", "b", "c"]),
        ("DELETE", None, {"offsets": []}, ["a", "b", "c"]),
    ]:
        desk.rest.call(method, path, body)
        desk.kill_and_restart()
        assert desk.rest.call("GET", path) == shown
        desk.steer("resume")
        desk.reach("t", 3)
        desk.steer("stop")
        expected += again
        assert desk.journal() == expected


def test_an_offset_that_someone_else_put_in_the_group_is_obeyed_once(desk):
    desk.send("t", "a", "b", "c")
    desk.set_group_offset("t", 2)
    desk.create("t")
    desk.reach("t", 3)
    desk.set_group_offset("t", 1)
    desk.reach("t", 3)
    desk.kill_and_restart()
    desk.admin.delete_consumer_groups(["connect-out"])["connect-out"].result(PATIENCE)
    desk.send("t", "d")
    desk.reach("t", 4)
    assert desk.journal() == ["c", "b", "c", "d"]

    desk.set_group_offset("t", 50)
    assert "its log ends at 4" in desk.rest.task("out", state="FAILED")["trace"]


def test_a_pattern_picks_up_new_topics_and_a_router_renames_them(desk):
    desk.send("fx.old", "before")
    router = {"type": "RegexRouter", "regex": r"fx\.(.*)", "replacement": "/fx/$1"}
    settings = {"topics": None, "topics.regex": r"fx\..*", "transforms": "r"}
    settings |= {"consumer.override.auto.offset.reset": "latest"}
    desk.create("unused", settings | {f"transforms.r.{key}": it for key, it in router.items()})
    desk.reach("fx.old", 1)
    create_topic(desk.broker.kafka, "fx.new")
    desk.reach("fx.new", 0)
    desk.send("other", "no")
    desk.send("fx.new", "yes")
    desk.reach("fx.new", 1)
    assert (desk.journal("topic"), desk.journal()) == (["/fx/new"], ["yes"])


def test_records_that_went_before_they_were_published_are_a_possible_gap(desk):
    desk.send("t", "a")
    desk.create("t")
    desk.reach("t", 1)
    desk.steer("pause")
    desk.send("t", "b", "c", "d")
    for removal in desk.admin.delete_records([TopicPartition("t", 0, 3)]).values():
        removal.result(PATIENCE)
    desk.steer("resume")
    desk.reach("t", 4)
    assert "offsets 1 to 2 of t-0 were removed" in desk.rest.task("out")["last_error"]

    desk.steer("pause")
    desk.admin.delete_topics(["t"])["t"].result(PATIENCE)
    desk.send("t", *"vwxyz")
    desk.steer("resume")
    desk.reach("t", 5)
    assert desk.rest.task("out")["counters"]["possible_gaps"] == 1
    assert desk.journal() == list("advwxyz")


def test_a_refused_record_fails_the_task_until_it_may_become_a_dead_letter(desk):
    desk.send("keyed", '{"id":1}', '{"secret":"7"}', '{"id":2}')
    desk.create("keyed", {"logMsgOnWriteError": False})
    trace = desk.rest.task("out", state="FAILED")["trace"]
    assert "offset 1 of keyed-0" in trace
    desk.reach("keyed", 1)
    assert "secret" not in desk.broker.process.stderr

    tolerant = {"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "refused"}
    desk.rest.call("PATCH", "/connectors/out/config", {**tolerant, "logMsgOnWriteError": True})
    desk.reach("keyed", 3)
    [letter] = consume(desk.broker.kafka, "refused")
    assert (letter.key, letter.value) == (b"key", b'{"secret":"7"}')
    assert dict(letter.headers)["__connect.errors.offset"] == b"1"
    task = desk.rest.task("out")
    assert (task["counters"]["skipped"], task["counters"]["dead_letters"]) == (1, 1)
    assert "secret" in desk.broker.process.stderr
    assert "secret" not in task["last_error"]
    assert desk.journal() == ['{"id":1}', '{"id":2}']
