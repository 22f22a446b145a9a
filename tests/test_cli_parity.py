"""The command line against Apache Kafka, and beside Kafka's own tools."""

import re
import shlex

import pytest
from confluent_kafka import Producer

from harness import Java, wait_until
from harness.command_line import CommandLine


@pytest.fixture(scope="module")
def kafka(module_processes):
    return Java(module_processes).broker()


@pytest.fixture
def cli(amphour, kafka):
    return CommandLine(amphour, kafka.kafka)


@pytest.fixture
def tool(java, kafka):
    def start(name, command, stdin=b""):
        args = ["--bootstrap-server", kafka.kafka, *shlex.split(command)]
        return java.start(name, *args, stdin=stdin)

    return start


def lines(output):
    """Without the padding that Kafka leaves at their ends, and in an order that it does not fix."""
    return sorted(line.rstrip(" ") for line in output.strip("\n").splitlines())


@pytest.mark.parametrize("server", ["amphour", "apache-kafka"])
def test_a_newcomers_walk(server, amphour, request):
    broker = amphour.serve() if server == "amphour" else request.getfixturevalue("kafka")
    cli = CommandLine(amphour, broker.kafka)

    created = cli.run("topics --create --topic my_topic --partitions 1 --replication-factor 1")
    assert created == "Created topic my_topic.\n"
    assert "my_topic" in cli.run("topics --list").splitlines()
    assert re.fullmatch(
        r"Topic: my_topic\tTopicId: \S{22}\tPartitionCount: 1\tReplicationFactor: 1\tConfigs: .*\n"
        r"\tTopic: my_topic\tPartition: 0\tLeader: (\d+)\tReplicas: \1\tIsr: \1\t.*\n",
        cli.run("topics --describe --topic my_topic"),
    )
    cli.run("produce --topic my_topic --broker-list", broker.kafka, stdin=b"one\ntwo\nthree\n")
    assert (
        cli.run("consume --topic my_topic --from-beginning --max-messages 3") == "one\ntwo\nthree\n"
    )
    assert (
        cli.run("consume --topic my_topic --partition 0 --offset 2 --max-messages 1") == "three\n"
    )

    cli.run("topics --alter --topic my_topic --partitions 2")
    assert cli.json("topics --describe --topic my_topic")[0]["partition_count"] == 2
    cli.run("topics --delete --topic my_topic")
    assert "my_topic" not in cli.json("topics --list")


def test_topics_are_described_as_by_kafkas_tool(cli, tool):
    cli.run("topics --create --topic laid.out --partitions 3 --config retention.ms=5000000")
    cli.run("topics --create --topic laid.by.hand --replica-assignment 1,1")
    command = "--describe --topic 'laid.*'"

    def in_order(output):
        return lines(re.sub(r"(?<=Configs: ).*", lambda m: str(sorted(m[0].split(","))), output))

    theirs = tool("topics", command).succeed().stdout
    assert len(lines(theirs)) == 7
    assert in_order(cli.run(f"topics {command}")) == in_order(theirs)


def test_lines_are_read_partitioned_and_printed_as_by_kafkas_tools(cli, tool):
    text = "".join(f"h:{n},g:NIL\tkey-{n}\tvalue\t{n}\r\n" for n in range(40)) + "NIL\té\tNIL"
    reading = "--property parse.key=true --property parse.headers=true --property null.marker=NIL"
    for topic in ["by-java", "by-us"]:
        cli.run("topics --create --partitions 5 --topic", topic)
    java = tool("console-producer", f"--topic by-java {reading}", stdin=text.encode())
    cli.run(f"produce --topic by-us --compression-codec zstd {reading}", stdin=text.encode())
    java.succeed()

    def stored(topic):
        records = [{**record, "topic": "", "timestamp": 0} for record in cli.records(topic)]
        return sorted(records, key=lambda record: (record["partition"], record["offset"]))

    assert stored("by-us") == stored("by-java")

    fields = ["timestamp", "partition", "offset", "headers", "key"]
    command = (
        "--topic by-us --from-beginning --max-messages 41 --formatter-property key.separator=/"
    )
    command += "".join(f" --formatter-property print.{field}=true" for field in fields)
    theirs = tool("console-consumer", command).succeed().stdout
    assert lines(cli.run(f"consume {command}")) == lines(theirs)


def test_groups_are_shared_with_java_and_described_as_by_kafkas_tool(cli, tool):
    cli.run("topics --create --topic jobs --partitions 4")
    reading = "--topic jobs --from-beginning --group mixed"
    quick = "--command-property auto.commit.interval.ms=200"
    ours, javas = cli.start(f"consume {reading}"), tool("console-consumer", f"{reading} {quick}")
    cli.start("consume --topic jobs --group new --consumer-property group.protocol=consumer")

    def shares():
        return [m["partitions"] for m in cli.json("groups --describe --all-groups --members")]

    wait_until(lambda: shares() == [2, 2, 4], "the groups to settle")
    keyed = "".join(f"{n}\t{n}\n" for n in range(40)).encode()
    cli.run("produce --topic jobs --property parse.key=true", stdin=keyed)
    wait_until(lambda: len((ours.stdout + javas.stdout).split()) >= 40, "the records")
    assert "" not in [ours.stdout, javas.stdout]
    assert sorted(map(int, (ours.stdout + javas.stdout).split())) == list(range(40))
    wait_until(
        lambda: [row["lag"] for row in cli.json("groups --describe --all-groups")] == [0] * 8,
        "the commits",
    )

    commands = [
        "--list --state --type",
        "--describe --group mixed --group new",
        "--describe --group mixed --group new --members --verbose",
        "--describe --all-groups --state --verbose",
        "--reset-offsets --group later --topic jobs:0,2 --to-offset 1 --dry-run",
    ]
    for command, theirs in [(command, tool("consumer-groups", command)) for command in commands]:
        assert lines(cli.run(f"groups {command}")) == lines(theirs.succeed().stdout), command


def test_aborted_transactions_are_left_out_on_request(cli):
    cli.run("topics --create --topic ledger")
    settings = {"bootstrap.servers": cli.kafka, "transactional.id": "t", "compression.type": "lz4"}
    producer = Producer(settings)
    producer.init_transactions()
    for value, end in [
        ("kept", "commit"),
        ("dropped", "abort"),
        ("also", "commit"),
        ("open", None),
    ]:
        producer.begin_transaction()
        producer.produce("ledger", value * 100)
        producer.flush()
        if end:
            getattr(producer, f"{end}_transaction")()

    def read(level):
        return [r["value"][:4] for r in cli.records("ledger", "--isolation-level", level)]

    assert read("read_uncommitted") == ["kept", "drop", "also", "open"]
    assert read("read_committed") == ["kept", "also"]
