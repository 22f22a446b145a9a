"""amphour and Apache Kafka read each other's files.

Kafka is slow to start, so one broker's life serves every test: it fills its topics, stops cleanly,
is given our segments, starts again, takes more records and is killed.
"""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from harness import Amphour, Java, consume, create_topic, histories, wait_until
from harness.histories import COUNT, TOPICS
from harness.segments import CODECS, stored_batches

OURS = "ours-"
DUMPED_FILES = [".log", ".index", ".timeindex", ".txnindex", ".snapshot"]


class Stopped(NamedTuple):
    """A data directory, and what its broker served before it stopped."""

    data_dir: Path
    served: dict


class KafkaRun(NamedTuple):
    clean: Stopped
    killed: Stopped
    ours_served: dict
    ours_extended: list
    log_of_second_start: str


def copy(source, target):
    # Unlike shutil, cp keeps the holes in active indexes.
    subprocess.run(["cp", "-a", source, target], check=True)
    return target


@pytest.fixture(scope="module")
def ours(module_processes):
    broker = Amphour(module_processes).serve(
        settings={"log.cleaner.backoff.ms": 50, "log.initial.task.delay.ms": 0}
    )
    histories.create_all(broker.kafka, OURS)
    histories.fill_all(broker.kafka, OURS)
    served = histories.read_all(broker.kafka, OURS)
    broker.stop()
    return Stopped(broker.data_dir, served)


@pytest.fixture(scope="module")
def kafka_run(module_processes, ours):
    kafka = Java(module_processes).broker({"log.cleaner.backoff.ms": 50})
    histories.create_all(kafka.kafka)
    histories.create_all(kafka.kafka, OURS)
    histories.fill_all(kafka.kafka)
    served = histories.read_all(kafka.kafka)
    kafka.stop()
    clean = Stopped(copy(kafka.data_dir, module_processes.directory / "clean"), served)

    for name in TOPICS:
        theirs = kafka.data_dir / f"{OURS}{name}-0"
        for file in (ours.data_dir / theirs.name).iterdir():
            if file.name != "partition.metadata":
                shutil.copy(file, theirs)
    kafka.start()
    ours_served = histories.read_all(kafka.kafka, OURS)
    more = range(COUNT, COUNT + 400)
    histories.send(histories.producer(kafka.kafka), f"{OURS}none", more)
    ours_extended = list(consume(kafka.kafka, f"{OURS}none"))

    histories.send(histories.producer(kafka.kafka, {"compression.type": "gzip"}), "gzip", more)
    histories.transact(kafka.kafka, "transactions", more)
    served = histories.read_all(kafka.kafka)
    kafka.kill()
    killed = Stopped(kafka.data_dir, served)
    return KafkaRun(clean, killed, ours_served, ours_extended, kafka.process.stderr)


def dump_with_kafka(java, partitions):
    files = [f for p in partitions for f in sorted(p.iterdir()) if f.suffix in DUMPED_FILES]
    names = ",".join(map(str, files))
    return java.run("dump-log", "--deep-iteration", "--print-data-log", "--files", names)


def complaints(dump):
    """The tool exits with 0 whatever it finds, so every line but the plain ones is a complaint."""
    plain = re.compile(
        r"Dumping /|Log starting offset: \d+$|baseOffset: .* isvalid: true$|\| offset: "
        r"|offset: \d+ position: \d+$|timestamp: \d+ offset: \d+$|version: 0 producerId: "
        r"|producerId: \d+ producerEpoch: |.*index is empty\.$"
    )
    # Gaps are what compaction is for. The tool also sees one before each segment, Kafka's too.
    gaps = r"Non-consecutive offsets in .*"
    errors = re.sub(gaps + r"compacted-0.*\n(  .* is followed by .*\n)+", "", dump.stderr)
    errors = re.sub(gaps + r"/0*(\d+)\.log\n  -1 is followed by \1\n", "", errors)
    return [line for line in (dump.stdout + errors).splitlines() if not plain.match(line)]


def assert_has_every_kind_of_file(data_dir, prefix):
    for codec in CODECS:
        partition = data_dir / f"{prefix}{codec}-0"
        assert codec in {batch.codec for batch in stored_batches(partition)}
        assert len(list(partition.glob("*.log"))) > 2
        assert any(index.stat().st_size for index in partition.glob("*.index"))
        assert any(partition.glob("*.snapshot"))
    assert any((data_dir / f"{prefix}transactions-0").glob("*.txnindex"))


def test_kafkas_dump_tool_finds_our_records_and_no_mismatch(java, ours):
    assert_has_every_kind_of_file(ours.data_dir, OURS)
    dump = dump_with_kafka(java, [ours.data_dir / f"{OURS}{name}-0" for name in TOPICS])

    assert complaints(dump) == []
    record = r"^\| offset: (\d+) \w+: (\d+) .* key: (\S+)(?: payload: (.*))?$"
    assert re.findall(record, dump.stdout, re.MULTILINE) == [
        (str(r.offset), str(r.timestamp), r.key.decode(), (r.value or b"").decode())
        for name in TOPICS
        for r in ours.served[name]
    ]
    assert re.search(rf"^producerId: .* lastSequence: {COUNT - 1} ", dump.stdout, re.MULTILINE)
    assert dump.stdout.count("version: 0 producerId: ") == 3, "one for each abort"


def test_planted_mismatches_would_be_noticed(java, ours, tmp_path):
    partition = copy(ours.data_dir / f"{OURS}none-0", tmp_path / "planted-0")
    first, second, *_ = sorted(partition.glob("*.log"))
    snapshot = max(partition.glob("*.snapshot"))
    for file, position in [
        (first.with_suffix(".index"), 3),
        (first.with_suffix(".timeindex"), 7),
        (second, 17),
        (snapshot, 20),
    ]:
        data = bytearray(file.read_bytes())
        data[position] ^= 1
        file.write_bytes(data)

    found = "\n".join(complaints(dump_with_kafka(java, [partition])))
    for complaint in [
        "Mismatches in",
        "timestamp mismatch",
        "isvalid: false",
        "Snapshot is corrupt",
    ]:
        assert complaint in found


def test_kafka_serves_our_segments_and_appends_to_them(kafka_run, ours):
    assert kafka_run.ours_served == ours.served
    assert kafka_run.ours_extended[:COUNT] == ours.served["none"]
    assert [r.offset for r in kafka_run.ours_extended] == list(range(COUNT + 400))
    assert not re.search(r"corrupt|Could not find|rebuilding", kafka_run.log_of_second_start, re.I)


@pytest.mark.parametrize("stop", ["clean", "killed"])
def test_we_serve_a_copy_of_kafkas_data_directory(amphour, kafka_run, tmp_path, stop):
    theirs = getattr(kafka_run, stop)
    assert_has_every_kind_of_file(theirs.data_dir, "")
    assert any(record.value is None for record in theirs.served["compacted"])
    assert len(theirs.served["committed"]) < len(theirs.served["transactions"])
    data_dir = copy(theirs.data_dir, tmp_path / "copy")
    assert "no problems" in amphour.run("log", "verify", data_dir).stdout

    broker = amphour.serve(data_dir=data_dir)
    assert histories.read_all(broker.kafka) == theirs.served
    if stop == "clean":
        assert "rebuilding" not in broker.process.stderr, "Kafka's indexes are used as they are"

    histories.send(histories.producer(broker.kafka), "zstd", [COUNT])
    broker.kill_and_restart()
    *old, new = consume(broker.kafka, "zstd")
    assert (old, new.offset) == (theirs.served["zstd"], COUNT)


def test_we_serve_the_layout_from_before_kafka_2_8(amphour, kafka_run, tmp_path):
    data_dir = copy(kafka_run.clean.data_dir, tmp_path / "copy")
    shutil.rmtree(data_dir / "__cluster_metadata-0")
    for file in [*data_dir.glob("*/partition.metadata"), *data_dir.glob("bootstrap.checkpoint")]:
        file.unlink()
    (data_dir / ".kafka_cleanshutdown").write_text("")
    (data_dir / "meta.properties").write_text(
        "#\ncluster.id=q1Sh-9_ISia_zwGINzRvyQ\nversion=0\nbroker.id=7\n"
    )

    broker = amphour.serve(data_dir=data_dir)
    assert histories.read_all(broker.kafka) == kafka_run.clean.served
    cluster = histories.producer(broker.kafka).list_topics(timeout=90)
    assert (cluster.cluster_id, list(cluster.brokers)) == ("q1Sh-9_ISia_zwGINzRvyQ", [7])
    broker.kill_and_restart()
    assert list(consume(broker.kafka, "lz4")) == kafka_run.clean.served["lz4"]


def test_adopted_topics_keep_the_settings_that_kafka_recorded(amphour, kafka_run, tmp_path):
    broker = amphour.serve(data_dir=copy(kafka_run.clean.data_dir, tmp_path / "copy"))
    # Its retention was the default in a server.properties that we have not seen.
    assert re.search(r"WARN .*retention.ms=-1.*\bstamped\b", broker.process.stderr)

    admin = AdminClient({"bootstrap.servers": broker.kafka})
    described = admin.describe_configs([ConfigResource("topic", name) for name in TOPICS])
    for topic, settings in described.items():
        own = {name: s.value for name, s in settings.result(90).items() if not s.is_default}
        expected = {"retention.ms": -1, **TOPICS[topic.name]}
        assert own.items() >= {name: str(value) for name, value in expected.items()}.items()


def test_a_topic_with_unknown_settings_gets_a_warning_and_no_cleaning(amphour, kafka_run, tmp_path):
    eager = {
        "log.cleanup.policy": "compact,delete",
        "log.retention.ms": 1,
        "log.retention.bytes": 1,
        "log.initial.task.delay.ms": 0,
        "log.retention.check.interval.ms": 20,
        "log.cleaner.backoff.ms": 20,
    }
    data_dir = copy(kafka_run.clean.data_dir, tmp_path / "copy")
    shutil.rmtree(data_dir / "__cluster_metadata-0")
    broker = amphour.serve(data_dir=data_dir, settings=eager)
    assert re.search(r"WARN .*no retention and no compaction.*\bgzip\b", broker.process.stderr)

    # After a restart too. A new topic, whose name sorts last, shows that a pass has been made.
    broker.kill_and_restart()
    create_topic(broker.kafka, "zz-new")
    histories.send(histories.producer(broker.kafka), "zz-new", range(10))
    first_segment = data_dir / "zz-new-0" / f"{0:020}.log"
    wait_until(lambda: not first_segment.exists(), "retention")
    assert histories.read_all(broker.kafka) == kafka_run.clean.served
