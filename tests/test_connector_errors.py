"""A mistake in a connector gets a message with its cause and fix, and harms nothing else."""

import json

import pytest

from harness import ROOT, consume, end_offsets, wait_until
from harness.connectors import logged_source, numbered, plain_source
from harness.rest import Rest

URI = "tcp://127.0.0.1:1/amps/json"

MISTAKES = [
    ({"uri": "127.0.0.1:9007"}, "uri: an AMPS URI starts with tcp://"),
    ({"subscriptionId": ""}, "subscriptionId: is required with bookmark; set it to"),
    ({"bookmarkLog": ""}, "bookmarkLog: is required when bookmarkStoreType is logged; set it to"),
    ({"value.converter": "JsonConverter"}, 'value.converter: "JsonConverter" is not built in'),
    ({"topic.creation.default.retention.ms": "week"}, "topic.creation.default.retention.ms: "),
]


@pytest.fixture
def bad_config():
    return logged_source(URI, "orders") | {
        k: v for change, _ in MISTAKES for k, v in change.items()
    }


@pytest.mark.parametrize("command", [["connectors", "validate"], ["serve", "--data-dir=data"]])
def test_command_line_gives_every_error_with_its_line(amphour, bad_config, command, tmp_path):
    path = amphour.connector_file("orders", bad_config)
    process = amphour.run(*command, path)
    assert (process.status, process.stdout) == (2, "")
    lines = path.read_text().splitlines()
    for (key,), message in MISTAKES:
        line = next(number for number, text in enumerate(lines, 1) if f'"{key}":' in text)
        assert f"{path}:{line}: {message}" in process.stderr
    assert not (tmp_path / "data").exists()


def test_rest_gives_every_error_and_creates_nothing(amphour, bad_config):
    rest = Rest(amphour.serve().http)
    refusal = rest.send("POST", "/connectors", {"name": "orders", "config": bad_config})
    assert refusal.status == 400
    assert all(message in refusal.body["message"] for _, message in MISTAKES)

    path = "/connector-plugins/AMPSKafkaSource/config/validate"
    report = rest.call("PUT", path, {"name": "orders", "maxbatch": "1", **bad_config})
    values = {entry["value"]["name"]: entry["value"] for entry in report["configs"]}
    assert report["error_count"] == len(MISTAKES)
    for (key,), message in MISTAKES:
        assert values[key]["errors"][0].startswith(message)
    assert values["maxbatch"]["warnings"][0].endswith("the nearest is maxBatch")
    assert rest.call("GET", "/connectors") == []


def test_validate_passes_good_files_and_warns_of_those_that_cannot_run_together(amphour):
    files = [ROOT / "examples" / name for name in ["queue.json", "bookmark-logged.json"]]
    process = amphour.run("connectors", "validate", *files)
    assert process.status == 0
    assert process.stdout.splitlines() == [
        f'{file}: ok: "amps-kafka-source" reads "SourceTest" at localhost:9007 {how}'
        for file, how in zip(files, ["as a queue", "from a stored bookmark"], strict=True)
    ]
    assert "cannot serve these files together" in process.stderr
    assert amphour.run("serve", "--ephemeral", *files).status == 2


def test_failed_connectors_disturb_neither_the_broker_nor_a_good_one(amphour):
    amps = amphour.amps_sim()
    broker = amphour.serve(amphour.connector_file("good", logged_source(amps.uri, "good")))
    rest = Rest(broker.http)
    rest.create("filter", logged_source(amps.uri, "filter") | {"filter": "/a = = 1"})
    rest.create("slash", logged_source(amps.uri, "slash") | {"ampsTopic": "/eu/orders"})
    rest.create("large", logged_source(amps.uri, "large"))
    with amps.publisher() as publisher:
        publisher.publish("/eu/orders", [b"{}"])
        publisher.publish("large", [bytes(2 << 20)])
        for name, words in [
            ("filter", ["bad filter"]),
            ("slash", ["/eu/orders", "RegexRouter"]),
            ("large", ["2097152 bytes", "max.message.bytes"]),
        ]:
            trace = rest.task(name, state="FAILED")["trace"]
            assert all(word in trace for word in words), trace
            assert rest.status(name)["connector"]["state"] == "RUNNING"
        publisher.publish("good", numbered(0, 100))
    assert [record.value for record in consume(broker.kafka, "good", 100)] == numbered(0, 100)
    broker.stop()


def test_offsets_stop_before_a_refused_message_until_it_is_tolerated(amphour):
    amps, broker = amphour.amps_sim(), amphour.serve()
    rest = Rest(broker.http)
    with amps.publisher() as publisher:
        publisher.publish("orders", [b"first", bytes(2 << 20), b"third"])

    def stored_sequences():
        offsets = rest.call("GET", "/connectors/orders/offsets")["offsets"]
        return [number for entry in offsets for number in entry["offset"]["sequences"].values()]

    rest.create("orders", logged_source(amps.uri, "orders"))
    rest.task("orders", state="FAILED")
    assert (stored_sequences(), end_offsets(broker.kafka, "orders")) == ([1], [1])

    rest.call("PATCH", "/connectors/orders/config", {"errors.tolerance": "all"})
    wait_until(lambda: stored_sequences() == [3], "the offsets to pass the refused message")
    assert [record.value for record in consume(broker.kafka, "orders")] == [b"first", b"third"]
    assert rest.task("orders")["counters"]["skipped"] == 1


def test_task_that_has_lost_amps_says_so_and_comes_back(amphour):
    amps, broker = amphour.amps_sim(), amphour.serve()
    rest = Rest(broker.http)
    rest.create("orders", plain_source(amps.uri, "orders"))
    assert rest.task("orders", connection="connected")["last_message_ms"] is None
    with amps.publisher() as publisher:
        publisher.publish("orders", [b"before"])
    wait_until(lambda: rest.task("orders")["last_message_ms"], "the time of the message")

    amps.kill()
    lost = rest.task("orders", connection="disconnected")
    assert (lost["state"], lost["guarantee"]) == ("RUNNING", "at_most_once")
    assert lost["last_error"]

    amps.start()
    rest.task("orders", connection="connected")
    with amps.publisher() as publisher:
        publisher.publish("orders", [b"after"])
    assert [record.value for record in consume(broker.kafka, "orders", 2)] == [b"before", b"after"]


def test_no_password_reaches_a_log_or_a_reply(amphour, tmp_path):
    (tmp_path / "amps.toml").write_text('users = { bridge = "hunter2" }')
    (tmp_path / "secrets.properties").write_text("amps=hunter2")
    amps = amphour.amps_sim("--config=amps.toml")
    passwords = {
        "literal": "hunter2",
        "wrong": "hunter22",
        "from-env": "${env:AMPS_PASSWORD}",
        "from-file": "${file:secrets.properties:amps}",
    }
    uris = {name: amps.uri.replace("//", f"//bridge:{text}@") for name, text in passwords.items()}
    broker = amphour.serve(
        amphour.connector_file("from-env", plain_source(uris["from-env"], "from-env")),
        settings={"config.providers": "file"},
        env={"AMPS_PASSWORD": "hunter2", "AMPHOUR_LOG": "trace"},
    )
    rest, replies = Rest(broker.http), []
    for name in ["literal", "wrong", "from-file"]:
        config = {"name": name, "sasl.password": "hunter2", **plain_source(uris[name], name)}
        replies += [
            rest.call("PUT", "/connector-plugins/AMPSKafkaSource/config/validate", config),
            rest.call("PUT", f"/connectors/{name}/config", config),
            rest.send("PUT", f"/connectors/{name}/config", config | {"uri": "bridge:hunter2@amps"}),
            rest.send("PUT", f"/connectors/{name}/config", json.dumps(config).encode()[:-1]),
        ]
    for name in ["literal", "from-env", "from-file"]:
        replies += [
            rest.task(name, connection="connected"),
            rest.call("GET", f"/connectors/{name}/tasks"),
        ]
    wait_until(lambda: "auth failure" in str(rest.status("wrong")), "the refused logon")
    everything = rest.call("GET", "/connectors?expand=info&expand=status")
    broker.stop()

    assert "hunter2" not in f"{replies} {everything} {broker.process.stderr}"
    for name, uri in uris.items():
        shown = uri if "from" in name else uri.replace(passwords[name], "****")
        assert everything[name]["info"]["config"]["uri"] == shown
