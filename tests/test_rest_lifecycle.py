"""What the REST API's calls do to the flow of messages, and what a restart keeps of them."""

import socket

import pytest

from harness import consume, end_offsets, wait_until
from harness.connectors import bookmark_source, logged_source, numbered, plain_source
from harness.rest import Rest


@pytest.fixture
def amps(amphour):
    return amphour.amps_sim()


@pytest.fixture
def broker(amphour):
    return amphour.serve()


@pytest.fixture
def rest(broker):
    return Rest(broker.http)


def publish(amps, topic, start, stop):
    with amps.publisher() as publisher:
        publisher.publish(topic, numbered(start, stop))


def values(broker, topic, count):
    return [record.value for record in consume(broker.kafka, topic, count)]


def states(rest):
    expanded = rest.call("GET", "/connectors?expand=status")
    return {name: entry["status"]["connector"]["state"] for name, entry in expanded.items()}


def messages_since_start(rest, name):
    return rest.task(name)["counters"]["messages"]


def test_pausing_and_restarting_repeat_nothing_even_with_a_memory_store(amps, broker, rest):
    rest.create("a", bookmark_source(amps.uri))
    interruptions = [
        ("PUT", "pause", None),
        ("PUT", "stop", None),
        ("POST", "restart?includeTasks=true", None),
        ("POST", "tasks/0/restart", None),
        ("PATCH", "config", {"maxBatch": 7}),
    ]
    publish(amps, "SourceTest", 0, 100)
    for done, (method, action, body) in enumerate(interruptions, 1):
        assert values(broker, "SourceTest", done * 100) == numbered(0, done * 100)
        rest.call(method, f"/connectors/a/{action}", body)
        publish(amps, "SourceTest", done * 100, done * 100 + 100)
        if method == "PUT":
            assert end_offsets(broker.kafka, "SourceTest") == [done * 100]
            rest.call("PUT", "/connectors/a/resume")
    assert values(broker, "SourceTest", 600) == numbered(0, 600)


def test_connectors_and_their_states_survive_a_kill(amps, broker, rest):
    for name in ["running", "paused", "stopped", "deleted"]:
        rest.create(name, logged_source(amps.uri, name))
    rest.call("PATCH", "/connectors/running/config", {"key": "changed"})
    rest.call("PUT", "/connectors/paused/pause")
    rest.call("PUT", "/connectors/stopped/stop")
    rest.call("DELETE", "/connectors/deleted")
    broker.kill_and_restart()

    assert states(rest) == {"running": "RUNNING", "paused": "PAUSED", "stopped": "STOPPED"}
    publish(amps, "paused", 0, 1)
    publish(amps, "running", 0, 1)
    assert [record.key for record in consume(broker.kafka, "running", 1)] == [b"changed"]
    assert end_offsets(broker.kafka, "paused") in ([], [0])


def test_file_is_the_truth_again_after_a_restart(amphour, amps):
    broker = amphour.serve()
    rest = Rest(broker.http)
    rest.create("a", plain_source(amps.uri, "stored"))
    rest.create("b", plain_source(amps.uri, "filed"))
    broker.stop()

    broker.args.append(amphour.connector_file("a", plain_source(amps.uri, "filed")))
    broker.start()
    assert "clientName: is also used" in rest.status("b")["connector"]["trace"]
    rest.call("PATCH", "/connectors/a/config", {"ampsTopic": "changed"})
    rest.call("PUT", "/connectors/a/pause")
    broker.kill_and_restart()
    assert states(rest) == {"a": "RUNNING", "b": "FAILED"}
    assert rest.call("GET", "/connectors/a/config")["ampsTopic"] == "filed"

    broker.args.clear()
    broker.kill_and_restart()
    assert states(rest) == {"a": "RUNNING", "b": "RUNNING"}
    assert rest.call("GET", "/connectors/a/config")["ampsTopic"] == "stored"


def test_config_that_is_read_and_sent_back_keeps_its_password_and_its_tasks(amphour, tmp_path):
    (tmp_path / "amps.toml").write_text('users = { bridge = "hunter2" }')
    amps, broker = amphour.amps_sim("--config=amps.toml"), amphour.serve()
    rest = Rest(broker.http)
    rest.create("a", logged_source(amps.uri.replace("//", "//bridge:hunter2@"), "a"))
    with amps.publisher(user_id="bridge", pw="hunter2") as publisher:
        publisher.publish("a", [b"{}"])
    wait_until(lambda: messages_since_start(rest, "a"), "the message")

    config = rest.call("GET", "/connectors/a/config")
    rest.call("PUT", "/connectors/a/config", config)
    rest.call("POST", "/connectors/a/restart")
    assert messages_since_start(rest, "a") == 1
    rest.call("PUT", "/connectors/a/config", config | {"maxBatch": 5})
    assert rest.task("a", connection="connected")["counters"]["messages"] == 0

    # The stored password is never sent to a server that the caller chose.
    moved = rest.send(
        "PATCH", "/connectors/a/config", {"uri": "tcp://bridge:****@127.0.0.1:1/amps"}
    )
    assert (moved.status, "write the password" in moved.body["message"]) == (400, True)


def test_restart_resolves_placeholders_afresh(amphour, amps, tmp_path):
    secrets = tmp_path / "secrets.properties"
    secrets.write_text("key=old")
    broker = amphour.serve(settings={"config.providers": "file"})
    rest = Rest(broker.http)
    rest.create("a", logged_source(amps.uri, "a") | {"key": "${file:secrets.properties:key}"})
    publish(amps, "a", 0, 1)
    assert values(broker, "a", 1) == numbered(0, 1)

    secrets.unlink()
    assert rest.send("POST", "/connectors/a/restart?includeTasks=true").status == 400
    assert rest.task("a")["connection"] == "connected"
    broker.kill_and_restart()
    failed = rest.status("a")["connector"]
    assert (failed["state"], "cannot resolve" in failed["trace"]) == ("FAILED", True)

    secrets.write_text("key=new")
    rest.call("POST", "/connectors/a/restart?onlyFailed=true")
    publish(amps, "a", 1, 2)
    assert [record.key for record in consume(broker.kafka, "a", 2)] == [b"old", b"new"]


def test_offsets_replay_from_a_bookmark_and_outlive_their_connector(amps, broker, rest):
    config = logged_source(amps.uri, "a") | {"eventHeaders": "bookmarkHeader"}
    publish(amps, "a", 0, 10)
    rest.create("a", config)
    bookmarks = [dict(r.headers)["bookmarkHeader"].decode() for r in consume(broker.kafka, "a", 10)]

    rest.call("PUT", "/connectors/a/stop")
    offsets = rest.call("GET", "/connectors/a/offsets")
    assert offsets["offsets"][0]["offset"]["bookmark"] == bookmarks[9]
    for wrong in [
        {"partition": {"task": 1}, "offset": None},
        {"partition": {"task": 0}, "offset": {"bookmark": "yesterday"}},
        {"partition": {"task": 0}, "ofset": {"bookmark": bookmarks[0]}},
    ]:
        assert rest.send("PATCH", "/connectors/a/offsets", {"offsets": [wrong]}).status == 400
    assert rest.call("GET", "/connectors/a/offsets") == offsets

    offsets["offsets"][0]["offset"]["bookmark"] = bookmarks[6]
    rest.call("PATCH", "/connectors/a/offsets", offsets)
    rest.call("PUT", "/connectors/a/resume")
    expected = numbered(0, 10) + numbered(7, 10)
    assert values(broker, "a", 13) == expected

    rest.call("DELETE", "/connectors/a")
    publish(amps, "a", 10, 11)
    rest.create("a", config)
    expected += numbered(10, 11)
    assert values(broker, "a", 14) == expected

    rest.call("PUT", "/connectors/a/stop")
    rest.call("DELETE", "/connectors/a/offsets")
    rest.call("PUT", "/connectors/a/resume")
    assert values(broker, "a", 25) == expected + numbered(0, 11)


def test_refused_change_leaves_the_connectors_as_they_were(amps, rest, tmp_path):
    for name in "ab":
        rest.create(name, logged_source(amps.uri, name))
    before = rest.call("GET", "/connectors?expand=info")
    for key, value, words in [
        ("clientName", "a", 'is also used by the connector "a"'),
        ("bookmarkLog", "./a.bookmarks", 'is also used by the connector "a"'),
        ("bookmarkLog", str(tmp_path / "outside"), "only a file on the command line"),
        ("key", "${env:PATH}", "--set config.providers=env"),
    ]:
        reply = rest.send("PATCH", "/connectors/b/config", {key: value})
        assert reply.status == 400
        assert f"\n{key}: " in reply.body["message"]
        assert words in reply.body["message"]
    assert rest.call("GET", "/connectors?expand=info") == before


def test_body_must_be_json_of_a_bounded_size(rest):
    for body, status in [(b"{", 400), (b"[]", 400), (b"\xff\0\0", 400), (bytes(2**20 + 1), 413)]:
        reply = rest.send("POST", "/connectors", body)
        assert (reply.status, reply.body["error_code"]) == (status, status)
    assert rest.send("GET", "/connectors/%ff").body["error_code"] == 400


def test_request_that_never_ends_does_not_hold_up_a_shutdown(broker, rest):
    host, port = broker.http.split(":")
    with socket.create_connection((host, int(port))) as stalled:
        stalled.sendall(b"POST /connectors HTTP/1.1\r\nHost: here\r\n")
        assert rest.call("GET", "/connectors") == []
        broker.stop()
