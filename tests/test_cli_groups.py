"""`amphour consume --group` and `amphour groups`."""

import os
import signal
import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer

from harness import wait_until
from harness.clients import committed_offsets, produce
from harness.command_line import CommandLine

QUICK = "--command-property auto.commit.interval.ms=50"
CLASSIC = f"{QUICK} --command-property heartbeat.interval.ms=50"
MEMBERS = {"classic": CLASSIC, "consumer": f"{QUICK} --command-property group.protocol=consumer"}


@pytest.fixture
def cli(amphour, cluster):
    return CommandLine(amphour, cluster.kafka)


@pytest.fixture
def name(request):
    """For the test's topic and its group."""
    return request.node.name.translate(str.maketrans("[]", ".."))


def numbers(count):
    return "".join(f"{number:07}\n" for number in range(count)).encode()


def shares(cli, group):
    """How many partitions each member has."""
    if group not in cli.run("groups --list").split():
        return []
    return [row["partitions"] for row in cli.json("groups --describe --members --group", group)]


@pytest.mark.parametrize("protocol", MEMBERS)
def test_only_what_was_printed_is_committed(cli, name, protocol):
    cli.run("produce --topic", name, stdin=b"a\nb\nc\nd\ne\n")
    reading = f"consume --topic {name} --group {name} --from-beginning {MEMBERS[protocol]}"
    assert cli.run(f"{reading} --max-messages 2") == "a\nb\n"
    [row] = cli.json("groups --describe --group", name)
    assert (row["current_offset"], row["log_end_offset"], row["lag"]) == (2, 5, 3)

    rest = cli.start(reading)
    rest.wait_until(lambda: rest.stdout == "c\nd\ne\n", "the other records")
    assert shares(cli, name) == [1]
    rest.send_signal(signal.SIGINT)
    assert rest.succeed().stderr == "Processed a total of 3 messages\n"
    assert cli.json("groups --describe --state --group", name)[0]["state"] == "Empty"
    assert committed_offsets(cli.kafka, name, name) == [5]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("classic", "range"),
        ("classic", "roundrobin"),
        ("classic", "cooperative-sticky"),
        ("classic", "consumer"),
        ("consumer", "consumer"),
    ],
)
def test_partitions_are_shared_with_librdkafka(cli, name, ours, theirs):
    cli.run("topics --create --partitions 4 --topic", name)
    # It comes first, so that in a classic group it is the one that assigns.
    reader = cli.start(f"consume --topic {name} --group {name} --from-beginning {MEMBERS[ours]}")
    reader.wait_until(lambda: shares(cli, name) == [4], "it to join")
    settings = {"group.protocol": "consumer"}
    if theirs != "consumer":
        settings = {"partition.assignment.strategy": theirs, "heartbeat.interval.ms": 100}
    settings |= {"bootstrap.servers": cli.kafka, "group.id": name, "auto.offset.reset": "earliest"}

    with closing(Consumer(settings)) as other:
        other.subscribe([name])
        wait_until(lambda: other.poll(0.05) or len(other.assignment()) == 2, "its share")
        produce(cli.kafka, name, [(partition, "", str(partition)) for partition in range(4)])
        taken = [message.value().decode() for message in other.consume(2, timeout=60)]
        reader.wait_until(lambda: len(reader.stdout.split()) == 2, "our share")
        assert sorted(taken + reader.stdout.split()) == ["0", "1", "2", "3"]

        assert reader.stop() == 0
        wait_until(lambda: other.poll(0.05) or len(other.assignment()) == 4, "the handover")
        produce(cli.kafka, name, [(partition, "", "later") for partition in range(4)])
        assert [message.value() for message in other.consume(4, timeout=60)] == [b"later"] * 4


def test_a_member_with_a_blocked_pipe_stays_in_its_group_and_loses_nothing(amphour):
    broker = amphour.serve("--durability=os", settings={"group.min.session.timeout.ms": 100})
    cli = CommandLine(amphour, broker.kafka)
    cli.run("produce --topic flood", stdin=numbers(100_000))
    reading = f"consume --topic flood --group slow --from-beginning {CLASSIC}"

    with cli.piped(f"{reading} --command-property session.timeout.ms=2000") as blocked:
        wait_until(lambda: shares(cli, "slow") == [1], "it to join")
        before = cli.json("groups --describe --members --group slow")
        time.sleep(3)
        assert cli.json("groups --describe --members --group slow") == before
        # A member that comes and goes hands the partition back, with a write still blocked.
        visitor = cli.start(f"consume --topic flood2 --group slow {CLASSIC}")
        cli.run("topics --create --topic flood2")
        visitor.wait_until(lambda: shares(cli, "slow") == [1, 1], "the rebalance")
        assert visitor.stop() == 0
        printed = b""
        while len(printed) < 300_000:
            printed += os.read(blocked.stdout.fileno(), 300_000 - len(printed))

        blocked.send_signal(signal.SIGINT)
        assert blocked.wait() == 0
        printed += blocked.stdout.read()
    assert numbers(100_000).startswith(printed)
    [committed] = committed_offsets(cli.kafka, "slow", "flood")
    assert 0 < committed <= printed.count(b"\n") < 100_000
    assert shares(cli, "slow") == []


def test_a_member_outlasts_a_restart_and_finds_new_partitions(amphour):
    broker = amphour.serve()
    cli = CommandLine(amphour, broker.kafka)
    quick = f"{CLASSIC} --command-property metadata.max.age.ms=100"
    reader = cli.start(f"consume --topic orders --group g {quick}")
    reader.wait_until(lambda: "does not exist; waiting" in reader.stderr, "the warning")
    cli.run("produce --topic orders", stdin=b"first\n")
    reader.wait_until(lambda: reader.stdout == "first\n", "the first record")

    broker.kill_and_restart()
    cli.run("topics --alter --topic orders --partitions 2")
    produce(cli.kafka, "orders", [(0, "", "second"), (1, "", "third")])
    reader.wait_until(lambda: len(reader.stdout.split()) >= 3, "the others")
    assert reader.stop() == 0
    assert sorted(reader.stdout.split()) == ["first", "second", "third"]
    assert committed_offsets(cli.kafka, "g", "orders") == [2, 1]


def test_offsets_are_reset_by_each_scenario_and_only_with_execute(cli, name, tmp_path):
    cli.run("produce --topic", name, stdin=numbers(10))
    cli.run(f"consume --topic {name} --group {name} --from-beginning --max-messages 4")
    reset = f"groups --reset-offsets --group {name}"
    backup = tmp_path / "offsets.csv"
    backup.write_text(cli.run(f"{reset} --all-topics --to-current --export"))
    assert backup.read_text() == f"{name},0,4\n"

    for scenario, offset in {
        "--to-earliest": 0,
        "--to-latest": 10,
        "--to-offset 7": 7,
        "--to-offset 99": 10,
        "--shift-by -3": 1,
        "--shift-by -9": 0,
        "--to-datetime 2001-01-01T00:00:00.000": 0,
        "--to-datetime 2999-01-01T00:00:00.000": 10,
        "--by-duration PT1H": 0,
    }.items():
        assert cli.json(f"{reset} --topic {name}:0 {scenario}")[0]["new_offset"] == offset, scenario
    assert "add --execute" in cli.start(f"{reset} --all-topics --to-latest").succeed().stderr
    assert committed_offsets(cli.kafka, name, name) == [4]

    cli.run(f"{reset} --topic {name} --shift-by 2 --execute")
    assert committed_offsets(cli.kafka, name, name) == [6]
    cli.run(f"{reset} --execute --from-file", backup)
    assert committed_offsets(cli.kafka, name, name) == [4]
    assert "no partition 3" in cli.fail(1, f"{reset} --topic {name}:3 --to-latest --execute")


def test_a_backup_of_all_groups_brings_back_those_that_have_gone(amphour, tmp_path):
    cli, backup = CommandLine(amphour, amphour.serve().kafka), tmp_path / "offsets.csv"
    cli.run("produce --topic orders", stdin=numbers(10))
    for group, offset in [("kept", 3), ("gone", 7)]:
        cli.run(
            f"groups --reset-offsets --group {group} --topic orders --execute --to-offset", offset
        )
    reset = "groups --reset-offsets --all-groups"
    backup.write_text(cli.run(f"{reset} --all-topics --to-current --export"))
    cli.run("groups --delete --group gone")

    cli.run(f"{reset} --execute --from-file", backup)
    rows = cli.json("groups --describe --all-groups")
    assert {row["group"]: row["current_offset"] for row in rows} == {"gone": 7, "kept": 3}


def test_a_group_is_changed_only_once_it_is_empty(cli, name):
    cli.run("produce --topic", name, stdin=b"a\n")
    reader = cli.start(f"consume --topic {name} --group {name} --from-beginning")
    reader.wait_until(lambda: reader.stdout, "the record")
    assert name in cli.run("groups --list --state stable --type classic")
    assert name not in cli.run("groups --list --state empty")
    reset = f"groups --reset-offsets --group {name} --topic {name} --to-earliest --execute"
    assert "only while it has no members" in cli.fail(1, reset)
    assert "has members" in cli.fail(1, "groups --delete --group", name)
    forget = f"groups --delete-offsets --group {name} --topic {name}"
    assert "GROUP_SUBSCRIBED_TO_TOPIC" in cli.fail(1, forget)

    assert reader.stop() == 0
    assert "Successful" in cli.run(forget)
    assert committed_offsets(cli.kafka, name, name) == [None]
    cli.run(reset)
    assert "was successful" in cli.run("groups --delete --group", name)
    assert "does not exist" in cli.fail(1, "groups --describe --group", name)
