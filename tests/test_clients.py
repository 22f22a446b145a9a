"""Each client library produces, consumes in a group that rebalances, and runs transactions."""

import re
import sys

import pytest
from confluent_kafka.admin import AdminClient

from harness import consume, create_topic, end_offsets, wait_until
from harness.clients import committed_offsets, produce
from harness.drivers import LIBRARIES, Driver, kcat
from harness.paths import ROOT, TOOLS
from harness.waiting import PATIENCE

PARTITIONS = {0, 1, 2, 3}
READ_COMMITTED = {"isolation.level": "read_committed"}


@pytest.fixture
def topic(cluster, request):
    name = re.sub(r"\W+", "-", request.node.name)
    create_topic(cluster.kafka, name, len(PARTITIONS))
    return name


@pytest.fixture
def driver(cluster, processes, library):
    return Driver(library, cluster.kafka, processes)


def stored(cluster, topic, settings=None):
    records = consume(cluster.kafka, topic, settings=settings)
    return sorted((r.partition, r.offset, r.key.decode(), r.value.decode()) for r in records)


def describe(cluster, group):
    admin = AdminClient({"bootstrap.servers": cluster.kafka})
    return admin.describe_consumer_groups([group])[group].result(PATIENCE)


@pytest.mark.parametrize("library", LIBRARIES)
def test_produce(cluster, driver, topic):
    sent = [(f"key-{i % 50}", f"order {i}") for i in range(2000)]
    driver.produce(topic, sent)

    records = stored(cluster, topic)
    assert {partition for partition, *_ in records} == PARTITIONS
    # The sort is stable, so this also checks the order of each key's records.
    by_key = sorted(((key, value) for _, _, key, value in records), key=lambda pair: pair[0])
    assert by_key == sorted(sent, key=lambda pair: pair[0])


@pytest.mark.parametrize(
    ("library", "protocol"), [(name, each) for name, known in LIBRARIES.items() for each in known]
)
def test_group(cluster, driver, topic, protocol):
    """Members come and go between three waves of records, and each record is read once."""
    group, members = topic, []

    def join():
        members.append(driver.join(topic, group, protocol))
        return members[-1]

    def read():
        return sorted(record for member in members for record in member.records)

    def wave(name, owners):
        def is_shared_evenly():
            shares = [owner.holding for owner in owners]
            return sorted(p for share in shares for p in share) == sorted(PARTITIONS) and all(
                len(share) == len(PARTITIONS) / len(owners) for share in shares
            )

        owners[-1].process.wait_until(is_shared_evenly, f"the rebalance before {name}")
        produce(cluster.kafka, topic, [(i % 4, name, f"order {i}") for i in range(100)])
        ends = end_offsets(cluster.kafka, topic)
        owners[-1].process.wait_until(lambda: len(read()) >= sum(ends), f"the records of {name}")
        for owner in owners:
            assert {p for p, _, key, _ in owner.records if key == name} == owner.holding

    first = join()
    wave("alone", [first])
    second = join()
    wave("together", [first, second])
    description = describe(cluster, group)
    assert len(description.members) == 2
    assert description.type.name == ("CONSUMER" if protocol == "consumer" else "CLASSIC")
    first.leave()
    wave("left-behind", [second])
    second.leave()

    assert read() == stored(cluster, topic)
    assert committed_offsets(cluster.kafka, group, topic) == [75] * 4
    assert describe(cluster, group).members == []


@pytest.mark.parametrize("library", LIBRARIES)
def test_transactions(cluster, driver, topic):
    job = f"{topic}-job"
    create_topic(cluster.kafka, job)
    produce(cluster.kafka, job, [(0, "input", str(i)) for i in range(3)])
    driver.transact(topic, job)

    # The markers may be written after the producer has had its answer.
    wait_until(lambda: end_offsets(cluster.kafka, topic) == [6, 6, 0, 0], "the last markers")
    produce(cluster.kafka, topic, [(partition, "plain", "plain") for partition in (0, 1)])

    def in_both_partitions(*places):
        return [(p, offset, name, name) for p in (0, 1) for offset, name in places]

    visible = in_both_partitions((0, "first"), (2, "second"), (6, "plain"))
    assert stored(cluster, topic, READ_COMMITTED) == visible
    assert stored(cluster, topic) == sorted(visible + in_both_partitions((4, "doomed")))
    assert committed_offsets(cluster.kafka, job, job) == [2]

    reader = driver.join(topic, topic, "eager")
    reader.process.wait_until(lambda: set(visible) <= set(reader.records), "the committed records")
    assert sorted(reader.records) == visible


def test_kcat_lists_writes_and_reads(cluster, processes, topic):
    def run(*args, stdin=""):
        return kcat(processes, cluster.kafka, *args, stdin=stdin.encode())

    assert f'topic "{topic}" with 4 partitions' in run("-L")
    run("-P", "-t", topic, "-p", 1, "-K:", "-H", "desk=7", "-z", "lz4", stdin="a:one\nb:two\nc:\n")

    assert run("-C", "-t", topic, "-o", "beginning", "-e") == "one\ntwo\n\n"
    last_two = run("-C", "-t", topic, "-p", 1, "-o", -2, "-e", "-f", "%p %o %k=%s %h\n")
    assert last_two == "1 1 b=two desk=7\n1 2 c= desk=7\n"
    assert run("-Q", "-t", f"{topic}:1:0") == f"{topic} [1] offset 0\n"

    in_group = ["-G", topic, "-X", "auto.offset.reset=earliest", "-e", topic]
    assert run(*in_group) == "one\ntwo\n\n"
    assert run(*in_group) == "", "the second run resumes where the first one committed"


def test_a_client_that_guesses_the_release_from_our_versions(cluster, processes, topic):
    script = ROOT / "tests" / "clients" / "python" / "old_kafka_python.py"
    command = [sys.executable, script, cluster.kafka, topic]
    env = {"PYTHONPATH": str(TOOLS / "old-python")}
    assert processes.start("old", command, env=env).succeed().stdout == "2.0.2 a b c\n"
    assert committed_offsets(cluster.kafka, topic, topic)[0] == 3
