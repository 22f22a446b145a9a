"""`amphour produce` and `amphour consume`, without groups."""

import json
import os
import pty
import signal

import pytest
from confluent_kafka import Producer

from harness import consume, create_topic, end_offsets, wait_until
from harness.clients import produce
from harness.command_line import CommandLine
from harness.rest import Rest


@pytest.fixture
def cli(amphour, cluster):
    return CommandLine(amphour, cluster.kafka)


def keyed(count):
    return "".join(f"{n % 50}\t{n}\n" for n in range(count)).encode()


def assert_once_and_in_order(bootstrap, topic, count):
    by_key = {}
    for record in consume(bootstrap, topic):
        by_key.setdefault(int(record.key), []).append(int(record.value))
    assert by_key == {key: list(range(key, count, 50)) for key in range(50)}


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_a_pipe_gets_the_exact_bytes(cli, codec):
    line = bytes(byte for byte in range(256) if byte != 10) + "\u009b\u202e\n".encode()
    data = line * 2000 + b"\n" + b"x" * 600_000 + b"\n"
    cli.run(f"produce --topic bytes-{codec} --compression-codec {codec}", stdin=data)
    read = cli.start(f"consume --topic bytes-{codec} --from-beginning --until-end").succeed()
    assert read.stdout_path.read_bytes() == data
    assert next(consume(cli.kafka, f"bytes-{codec}", 1)).value == line[:-1]


def test_retries_neither_repeat_nor_lose_nor_reorder(amphour, tmp_path):
    ready = tmp_path / "ready.json"
    broker = amphour.start("serve", "--ephemeral", "--listen=127.0.0.1:0", f"--ready-file={ready}")
    broker.wait_until(ready.exists, "the ready file")
    addresses = json.loads(ready.read_text())
    cli, controls = CommandLine(amphour, addresses["kafka"]), Rest(addresses["http"])
    cli.run("topics --create --topic orders --partitions 3")
    for fault in [
        {"api": "Produce", "lose_reply": True},
        {"api": "Produce", "error": "NOT_LEADER_OR_FOLLOWER", "topic": "orders", "partition": 1},
        {"api": "Produce", "disconnect": True},
        {"api": "InitProducerId", "error": "COORDINATOR_LOAD_IN_PROGRESS"},
        {"api": "Metadata", "error": "LEADER_NOT_AVAILABLE", "client_id": "reader"},
        {"api": "Fetch", "error": "NOT_LEADER_OR_FOLLOWER"},
        {"api": "Fetch", "disconnect": True},
        {"api": "ListOffsets", "error": "NOT_LEADER_OR_FOLLOWER"},
    ]:
        controls.call("POST", "/_test/faults", {**fault, "times": 2})
    quick = "--topic orders --command-property retry.backoff.ms=1"
    cli.run(f"produce {quick} --property parse.key=true --batch-size 2000", stdin=keyed(5000))
    quick += " --command-property client.id=reader"
    values = cli.run(f"consume {quick} --from-beginning --until-end").split()
    assert sorted(map(int, values)) == list(range(5000))
    assert controls.call("GET", "/_test/faults") == []
    assert_once_and_in_order(cli.kafka, "orders", 5000)
    assert broker.stop() == 0


def test_a_pipe_is_stored_once_across_a_kill(amphour):
    broker = amphour.serve()
    cli = CommandLine(amphour, broker.kafka)
    cli.run("topics --create --topic orders --partitions 3")
    data = keyed(20_000)
    with cli.piped("produce --topic orders --property parse.key=true --batch-size 1000") as child:
        child.stdin.write(data[:-1000])
        cli.run("consume --topic orders --from-beginning --max-messages 1")
        broker.kill_and_restart()
        child.communicate(data[-1000:])
        assert child.returncode == 0
    assert_once_and_in_order(cli.kafka, "orders", 20_000)


def test_batches_shrink_to_fit_and_a_line_that_cannot_is_named(cli):
    cli.run("topics --create --topic small --config max.message.bytes=2000")
    cli.run("produce --topic small", stdin=b"0123456789\n" * 3000)
    assert end_offsets(cli.kafka, "small") == [3000]

    error = cli.fail(1, "produce --topic small", stdin=b"a\nb\n" + b"x" * 3000 + b"\nc\n")
    assert "record 3 in small-0: MESSAGE_TOO_LARGE" in error
    assert "up to line 2." in error
    assert end_offsets(cli.kafka, "small") == [3002]


def test_a_line_without_its_key_stops_the_command_after_those_before_it(cli):
    error = cli.fail(1, "produce --topic keys --property parse.key=true", stdin=b"k\tv\nv\nk\tv\n")
    assert "line 2 has no key.separator '\\t'" in error
    assert [(r["key"], r["value"]) for r in cli.records("keys")] == [("k", "v")]


def test_a_broker_that_stays_away_fails_the_command(amphour):
    broker = amphour.serve()
    cli = CommandLine(amphour, broker.kafka)
    with cli.piped("produce --topic t --command-property delivery.timeout.ms=200") as child:
        os.write(child.stdin.fileno(), b"stored\n")
        cli.run("consume --topic t --from-beginning --max-messages 1")
        broker.kill()
        os.write(child.stdin.fileno(), b"lost\n")
        assert child.wait() == 1
        assert b"be stored" in child.stderr.read()


def test_a_typed_line_is_stored_at_once(cli):
    keyboard, terminal = pty.openpty()
    with cli.piped("produce --topic typed", stdin=terminal) as child:
        os.write(keyboard, b"hello\n")
        assert cli.run("consume --topic typed --from-beginning --max-messages 1") == "hello\n"
        child.send_signal(signal.SIGINT)
        assert child.wait() == 0
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(
    "flags", ["--sync", "--request-required-acks 1 --timeout 60000", "--request-required-acks 0"]
)
def test_other_ways_of_sending_store_every_line(cli, flags):
    topic = f"sent-{len(flags)}"
    cli.run(f"produce --topic {topic} {flags}", stdin=b"a\r\n\nb")
    assert cli.run(f"consume --topic {topic} --from-beginning --max-messages 3") == "a\n\nb\n"


def test_reading_starts_at_a_time_an_offset_or_the_end(cli):
    cli.run("topics --create --topic timed --config retention.ms=-1")
    producer = Producer({"bootstrap.servers": cli.kafka})
    producer.produce("timed", "old", timestamp=1_735_787_044_000)
    producer.produce("timed", b"\xff", timestamp=1_735_787_045_000, headers={"h": None})
    producer.produce("timed", "new")
    producer.flush()

    reading = "consume --topic timed"
    assert cli.run(f"{reading} --from-time 10m --until-end") == "new\n"
    assert cli.json(f"{reading} --from-time 2025-01-02T03:04:05 --max-messages 1") == {
        **{"topic": "timed", "partition": 0, "offset": 1, "timestamp": 1_735_787_045_000},
        **{"key": None, "value": {"base64": "/w=="}, "headers": [{"key": "h", "value": None}]},
    }
    assert cli.run(f"{reading} --timeout-ms 200") == ""
    assert cli.run(f"{reading} --partition 0 --offset earliest --max-messages 1") == "old\n"
    assert cli.run("consume --whitelist 'tim.d,none' --from-time 1h --until-end") == "new\n"
    assert "starts at 0 and ends at 3" in cli.fail(1, f"{reading} --partition 0 --offset 4")
    assert "no partition 1" in cli.fail(1, f"{reading} --partition 1")


@pytest.mark.parametrize("group", ["", "--group reborn"])
def test_a_topic_that_is_created_again_is_read_from_its_start(cli, group):
    topic = f"reborn-{len(group)}"
    cli.run("produce --topic", topic, stdin=b"old\n")
    reader = cli.start(f"consume --topic {topic} --from-beginning {group}")
    reader.wait_until(lambda: reader.stdout, "the old record")
    # It does not get to see the topic missing, or shorter than the old one.
    reader.send_signal(signal.SIGSTOP)
    cli.run("topics --delete --topic", topic)
    cli.run("produce --topic", topic, stdin=b"first\nsecond\n")
    reader.send_signal(signal.SIGCONT)
    reader.wait_until(lambda: "second" in reader.stdout, "the new records")
    assert reader.stdout == "old\nfirst\nsecond\n"


def test_an_offline_partition_is_shown_and_holds_up_no_other(amphour):
    broker = amphour.serve()
    cli = CommandLine(amphour, broker.kafka)
    create_topic(cli.kafka, "orders", 2)
    produce(cli.kafka, "orders", [(1, "", "hidden")])
    cli.run("groups --reset-offsets --group audit --topic orders --to-earliest --execute")
    broker.stop()
    [segment] = broker.data_dir.glob("orders-1/*.log")
    aside = segment.rename(broker.data_dir.parent / "segment")
    segment.mkdir()
    broker.start()

    [topic] = cli.json("topics --describe --unavailable-partitions")
    assert [(p["partition"], p["leader"]) for p in topic["partitions"]] == [(1, None)]
    # Enough lines without keys to go round the partitions.
    cli.run("produce --topic orders", stdin=b"line\n" * 5000)
    assert [row["lag"] for row in cli.json("groups --describe --group audit")] == [5000, None]

    reading = "consume --topic orders --from-beginning --command-property metadata.max.age.ms=100"
    readers = [cli.start(f"{reading} {group}") for group in ["", "--group new"]]
    for reader in readers:
        wait_until(lambda reader=reader: reader.stdout == "line\n" * 5000, "the other partition")
        assert "orders-1 is offline" in reader.stderr
    segment.rmdir()
    aside.rename(segment)
    wait_until(lambda: all(r.stdout == "line\n" * 5000 + "hidden\n" for r in readers), "its return")


def test_a_dump_that_is_cut_short_does_not_pass_for_a_whole_one(cli):
    cli.run("produce --topic dumped", stdin=keyed(100_000))
    with cli.piped("consume --topic dumped --from-beginning --until-end") as child:
        assert child.stdout.readline() == b"0\t0\n"
        child.terminate()
        assert (child.wait(), child.stderr.read()) == (1, b"error: interrupted before the end\n")


def test_a_terminal_is_told_why_it_stays_empty(cli):
    cli.run("produce --topic quiet", stdin=b"old\n")
    shown = cli.on_terminal("consume --topic quiet --from-beginning --max-messages 1")
    assert shown == "old\nProcessed a total of 1 messages\n"
    screen, terminal = pty.openpty()
    with open(screen, "rb") as reader, cli.piped("consume --topic quiet", out=terminal):
        os.close(terminal)
        assert b"--from-beginning shows" in reader.readline()
        cli.run("produce --topic quiet", stdin=b"new\n")
        assert reader.readline() == b"new\r\n"


@pytest.mark.parametrize("count", [1, 50_000])
def test_a_closed_pipe_ends_the_command_quietly_even_if_it_is_idle(cli, count):
    cli.run(f"produce --topic head-{count}", stdin=keyed(count))
    with cli.piped(f"consume --topic head-{count} --from-beginning") as child:
        assert child.stdout.readline() == b"0\t0\n"
        child.stdout.close()
        assert (child.wait(), child.stderr.read()) == (0, b"")
