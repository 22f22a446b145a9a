"""What the client commands share, and `amphour topics` and `amphour connectors`."""

import os
import socket
import subprocess
import time
import unicodedata

import pytest

from harness import Amphour
from harness.command_line import CommandLine
from harness.connectors import plain_source
from harness.rest import Rest

HOSTILE = "a\x1b[2J\x07\r\n\x9b\u202e\u2066z"
SHOWN = r"a\x1b[2J\x07\r\n\u{9b}\u{202e}\u{2066}z"


@pytest.fixture(scope="module")
def broker(module_processes):
    return Amphour(module_processes).serve()


@pytest.fixture
def cli(amphour, broker):
    return CommandLine(amphour, broker.kafka, broker.http)


@pytest.fixture
def nobody():
    """A port of the test's own, which refuses connections until it is told to listen."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def address(held):
    return f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("kind", ["refusing", "silent"])
def test_with_no_broker_each_command_says_so_within_two_seconds(amphour, nobody, kind):
    if kind == "silent":
        nobody.listen(64)
    env = {"AMPHOUR_BOOTSTRAP_SERVER": address(nobody), "AMPHOUR_URL": address(nobody)}
    file = amphour.connector_file("c", plain_source(f"tcp://{address(nobody)}/amps/json", "c"))
    commands = ["topics --list", "produce --topic t", "consume --topic t", "groups --list"]
    commands += ["consume --topic t --group g", "connectors list", f"connectors create {file}"]
    commands += [f"connectors {verb} c" for verb in ["show", "pause", "resume", "delete"]]

    # A loaded machine can only add to the time, so the best of a few tries is the command's own.
    for _ in range(5):
        started = [(c, time.time(), amphour.start(*c.split(), env=env)) for c in commands]
        for command, start, process in started:
            assert process.wait() == 1
            assert f"{address(nobody)}" in process.stderr.splitlines()[0]
            assert process.stderr.startswith("error: no ")
            assert "Start one with `amphour serve`" in process.stderr
            if process.stderr_path.stat().st_mtime - start < 2:
                commands.remove(command)
    assert commands == []


def test_a_silent_address_does_not_hide_the_next(cli, nobody):
    nobody.listen()
    cli.run("topics --list --bootstrap-server", f"{address(nobody)},PLAINTEXT://{cli.kafka}")


def test_the_wrong_port_is_told_from_no_port(cli, broker):
    assert "does not speak Kafka's protocol" in cli.fail(1, "topics --list -b", broker.http)


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("topics --zookeeper zk:2181 --list", "--bootstrap-server"),
        ("consume --zookeeper=zk:2181", "--bootstrap-server"),
        ("produce --topic t --line-reader x.Reader", "runs no Java classes"),
        ("consume --topic t --formatter x.Avro", "runs no Java classes"),
        ("consume --topic t --value-deserializer x.Avro", "LongDeserializer"),
        ("consume --topic t --property print.keys=true", "print.key,"),
        ("consume --topic t --offset 2", "--partition"),
        ("consume --topic t --partition 0 --group g", "neither --partition"),
        ("consume --topic t --from-time 1735787045", "milliseconds since 1970"),
        ("consume --topic t --isolation-level none", "read_committed"),
        ("produce --topic t --producer-property transactional.id=x", "not supported"),
        ("produce --topic t --compression-codec zip", "zstd"),
        ("topics --list --command-property security.protocol=TLS", "SASL_SSL"),
        ("topics --list --bootstrap-server localhost", "HOST:PORT"),
        ("topics --list --partitions 3", "cannot be used with"),
        ("topics --alter --topic t", "--partitions"),
        ("topics --delete", "--topic"),
        ("topics --delete --topic *", "regular expression"),
        ("groups --describe", "--group"),
        ("groups --reset-offsets --group g --to-latest", "--all-topics"),
        ("groups --reset-offsets --group g --all-topics", "--to-earliest"),
        ("groups --describe --group g --execute", "cannot be used with"),
        ("connectors list --url ftp://127.0.0.1", "https://HOST"),
        ("connectors list --cacert ca.pem", "https://"),
    ],
)
def test_bad_usage_is_status_2_with_advice(cli, command, advice):
    assert advice in cli.fail(2, command)


def test_a_settings_file_is_used_and_what_is_not_is_named(cli, tmp_path):
    file = tmp_path / "client.properties"
    file.write_text("group.id = from-file\nauto.offset.reset=earliest\nssl.key.password=hunter2\n")
    cli.run("produce -topic filed", stdin=b"a\n")
    read = cli.start("consume --topic filed --max-mess 1 --consumer.config", file).succeed()
    assert (read.stdout, "hunter2" in read.stderr) == ("a\n", False)
    assert "no effect here: ssl.key.password" in read.stderr
    assert "from-file" in cli.run("groups --list")


def test_topics_are_changed_by_name_or_by_pattern(cli):
    for name in ["a.b", "a-b", "a-c"]:
        cli.run("topics --create --config retention.ms=1000 --topic", name)
    assert "TOPIC_ALREADY_EXISTS" in cli.fail(1, "topics --create --topic a.b")
    assert cli.run("topics --create --topic a.b --if-not-exists") == ""
    assert "no.such" in cli.fail(1, "topics --create --topic other --config no.such=1")

    cli.run(
        "topics --alter --topic a-b --config cleanup.policy=compact --delete-config retention.ms"
    )
    cli.run("topics --alter --topic a-c --delete-config retention.ms")
    overridden = cli.json("topics --describe --topic a-.* --topics-with-overrides")
    assert [(t["topic"], t["configs"]) for t in overridden] == [
        ("a-b", {"cleanup.policy": "compact"})
    ]
    by_id = cli.json("topics --describe --topic-id", overridden[0]["topic_id"])
    assert by_id == overridden
    assert cli.run("topics --describe --under-replicated-partitions --unavailable-partitions") == ""
    assert cli.run("topics --describe --topic a-c --at-min-isr-partitions").startswith(
        "\tTopic: a-c"
    )

    assert cli.run("topics --delete --topic a.b") == "Deleted topic a.b.\n"
    assert cli.run("topics --delete --topic a.b --if-exists") == ""
    assert cli.run("topics --delete --topic a-.+") == "Deleted topic a-b.\nDeleted topic a-c.\n"
    assert "does not exist" in cli.fail(1, "topics --describe --topic a.b")


def test_a_pattern_changes_no_internal_topic(amphour):
    cli = CommandLine(amphour, amphour.serve().kafka)
    cli.run("produce --topic orders", stdin=b"a\n")
    cli.run("consume --topic orders --group g --from-beginning --max-messages 1")
    assert cli.json("topics --list --topic .*") == ["__consumer_offsets", "orders"]
    assert cli.run("topics --alter --topic .* --config retention.ms=1") == "Altered topic orders.\n"
    assert cli.run("topics --delete --topic .*") == "Deleted topic orders.\n"


def test_connectors_are_created_shown_paused_resumed_and_deleted(cli, amphour, broker, tmp_path):
    sim, rest = amphour.amps_sim(), Rest(broker.http)
    config = plain_source(sim.uri.replace("//", "//user:hunter2@"), "orders")
    file = tmp_path / "orders.properties"
    file.write_text("name=my orders?\n" + "".join(f"{k}={v}\n" for k, v in config.items()))

    assert cli.run("connectors create", file) == "Created connector my orders?.\n"
    assert "already exists" in cli.fail(1, "connectors create", file)
    rest.task("my%20orders%3F", connection="connected")
    _, row = cli.run("connectors list").splitlines()
    assert row.split()[:7] == ["my", "orders?", "source", "RUNNING", "1", "RUNNING", "connected"]
    shown = cli.run("connectors show 'my orders?'")
    assert f"127.0.0.1:{sim.port}" in shown
    assert "hunter2" not in shown

    cli.run("connectors pause 'my orders?'")
    assert cli.json("connectors list")[0]["connector"]["state"] == "PAUSED"
    cli.run("connectors resume 'my orders?'")
    assert cli.json("connectors show 'my orders?'")["status"]["connector"]["state"] == "RUNNING"
    cli.run("connectors delete 'my orders?'")
    assert "my orders?" in cli.fail(1, "connectors pause 'my orders?'")
    bad = amphour.connector_file("bad", {**config, "maxBatch": "lots"})
    assert "maxBatch" in cli.fail(2, "connectors create", bad)
    assert cli.json("connectors list") == []


def test_a_strangers_text_cannot_drive_the_terminal(amphour, nobody):
    broker = amphour.serve()
    cli = CommandLine(amphour, broker.kafka, broker.http)
    record = HOSTILE.replace("\n", "")
    parsing = "--property parse.key=true --property parse.headers=true"
    cli.run(f"produce --topic t {parsing}", stdin=f"{record}:{record}\t{record}\t{record}".encode())
    as_stranger = ["--group", HOSTILE, "--command-property", f"client.id={HOSTILE}"]
    member = cli.start("consume --topic t --from-beginning", *as_stranger)
    member.wait_until(lambda: member.stdout, "the record")
    source = {**plain_source(f"tcp://{address(nobody)}/amps/json", "c"), "note": HOSTILE}
    cli.run("connectors create", amphour.connector_file("a\u202ez", source))

    printing = "--property print.key=true --property print.headers=true"
    for command, *words in [
        [f"consume --topic t --from-beginning --until-end {printing}"],
        ["consume --topic t --from-beginning --until-end --json"],
        ["groups --list"],
        ["groups --list --state"],
        ["groups --list --json"],
        ["groups --describe --all-groups"],
        ["groups --describe --all-groups --members"],
        ["groups --delete --group", HOSTILE],
        ["groups --describe --group", HOSTILE * 2],
        ["topics --create --topic", HOSTILE],
        ["topics --create --topic t2 --config", f"{HOSTILE}=1"],
        ["topics --create --topic t2 --partitions", HOSTILE],
        ["connectors list"],
        ["connectors show", "a\u202ez"],
        ["connectors show --json", "a\u202ez"],
        ["connectors pause", HOSTILE],
        ["connectors validate", HOSTILE],
    ]:
        shown = cli.on_terminal(command, *words)
        assert "202e" in shown, (command, shown)
        controls = {c for c in shown if unicodedata.category(c) in ["Cc", "Cf"]}
        assert controls <= {"\n", "\t"}, (command, shown)
    assert cli.run("groups --list") == f"{SHOWN}\n"
    assert cli.json("groups --list")[0]["group"] == HOSTILE


@pytest.mark.parametrize("command", ["topics --describe", "connectors list", "completions zsh"])
def test_a_closed_pipe_is_no_error(cli, command):
    cli.run("topics --create --topic listed --if-not-exists")
    reader, writer = os.pipe()
    os.close(reader)
    with cli.piped(command, out=writer) as child:
        os.close(writer)
        assert child.wait() == 0


def test_bash_completes_flags(cli):
    script = cli.run("completions bash")
    script += (
        "COMP_WORDS=(amphour consume --from-b); COMP_CWORD=2; _amphour amphour --from-b consume\n"
    )
    done = subprocess.run(
        ["bash"], input=script + 'echo "$COMPREPLY"', text=True, capture_output=True
    )
    assert done.stdout == "--from-beginning\n"
