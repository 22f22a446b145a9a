"""Apache Kafka's own command-line tools."""

import re

import pytest

from harness import consume, create_topic, end_offsets, wait_until
from harness.clients import committed_offsets, produce


@pytest.fixture
def tool(cluster, java):
    def run(name, words, stdin=""):
        args = ["--bootstrap-server", cluster.kafka, *words.split()]
        return java.run(name, *args, stdin=stdin.encode()).stdout

    return run


def table(output):
    """The rows of a table with a heading, as dictionaries."""
    heading, *rows = (line.split() for line in output.splitlines() if line.strip())
    return [dict(zip(heading, row, strict=True)) for row in rows]


def test_topics(cluster, tool):
    created = tool("topics", "--create --topic my_topic --partitions 1 --replication-factor 1")
    assert "Created topic my_topic." in created
    assert "my_topic" in tool("topics", "--list").splitlines()

    tool("topics", "--alter --topic my_topic --partitions 3")
    summary, *partitions = tool("topics", "--describe --topic my_topic").splitlines()
    assert re.match(
        r"Topic: my_topic\tTopicId: \S{22}\tPartitionCount: 3\tReplicationFactor: 1", summary
    )
    assert len(partitions) == 3
    for index, line in enumerate(partitions):
        assert re.search(rf"Partition: {index}\tLeader: (\d+)\tReplicas: \1\tIsr: \1\b", line)

    tool("topics", "--delete --topic my_topic")
    wait_until(lambda: end_offsets(cluster.kafka, "my_topic") == [], "the topic to go")


def test_console_producer_and_consumer(tool):
    tool("console-producer", "--topic lines", stdin="one\ntwo\nthree\nfour\n")
    everything = tool("console-consumer", "--topic lines --from-beginning --max-messages 4")
    assert everything == "one\ntwo\nthree\nfour\n"
    rest = tool("console-consumer", "--topic lines --partition 0 --offset 2 --max-messages 2")
    assert rest == "three\nfour\n"


def test_consumer_groups(cluster, tool):
    create_topic(cluster.kafka, "jobs")
    produce(cluster.kafka, "jobs", [(0, "key", f"job-{i}") for i in range(10)])
    tool("console-consumer", "--topic jobs --group workers --from-beginning --max-messages 4")

    assert "workers" in tool("consumer-groups", "--list").splitlines()
    described = tool("consumer-groups", "--describe --group workers")
    [row] = table(described[described.index("GROUP") :])
    columns = ["TOPIC", "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG"]
    assert [row[column] for column in columns] == ["jobs", "0", "4", "10", "6"]

    tool("consumer-groups", "--reset-offsets --group workers --topic jobs --to-offset 8 --execute")
    assert tool("console-consumer", "--topic jobs --group workers --max-messages 1") == "job-8\n"

    assert "was successful" in tool("consumer-groups", "--delete --group workers")
    assert committed_offsets(cluster.kafka, "workers", "jobs") == [None]


def test_configs(cluster, tool):
    create_topic(cluster.kafka, "tuned", settings={"segment.ms": 3_600_000})
    topic = "--entity-type topics --entity-name tuned"

    def settings(options):
        return dict(
            re.findall(r"^  (\S+)=(\S*) sensitive=", tool("configs", options), re.MULTILINE)
        )

    tool("configs", f"--alter {topic} --add-config retention.ms=5000 --delete-config segment.ms")
    assert settings(f"--describe {topic}") == {"retention.ms": "5000"}
    everything = settings(f"--describe --all {topic}")
    assert (everything["segment.ms"], everything["cleanup.policy"]) == ("604800000", "delete")
    assert settings("--describe --all --entity-type brokers")["num.partitions"] == "1"


def test_perf_tests(cluster, tool):
    create_topic(cluster.kafka, "perf", 3)
    load = "--topic perf --num-records 20000"
    assert "20000 records sent" in tool(
        "producer-perf-test", f"{load} --record-size 100 --throughput -1"
    )
    assert [len(record.value) for record in consume(cluster.kafka, "perf")] == [100] * 20000

    heading, row = tool("consumer-perf-test", f"{load} --timeout 90000").splitlines()[-2:]
    report = dict(zip(heading.split(", "), row.split(", "), strict=True))
    assert report["data.consumed.in.nMsg"] == "20000"
