"""amphour log dump, verify and repair, on what a broker wrote."""

import os
import pty
import re
import subprocess

import pytest

from harness import Cluster, consume, create_topic, histories
from harness.segments import stored_batches

COUNT = 1000


@pytest.fixture
def broker(amphour):
    """Stopped, with several segments in orders-0."""
    broker = amphour.serve()
    create_topic(broker.kafka, "orders", settings=histories.ROLLING)
    histories.send(histories.producer(broker.kafka), "orders", range(COUNT))
    broker.stop()
    return broker


def segments(broker):
    return sorted((broker.data_dir / "orders-0").glob("*.log"))


def spoil(segment, position):
    data = bytearray(segment.read_bytes())
    data[position] ^= 1
    segment.write_bytes(data)


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_damage_is_named_foretold_and_cut_out(amphour, broker):
    assert amphour.run("log", "verify", broker.data_dir).succeed().stdout.endswith("no problems\n")
    segment = segments(broker)[1]
    first = int(segment.stem)
    [batch] = [b for b in stored_batches(segment.parent) if b.base_offset == first]
    lost = range(first, first + batch.records)
    spoil(segment, 70)
    before = contents(broker.data_dir)

    for path in [broker.data_dir, segment.parent, segment]:
        verified = amphour.run("log", "verify", path)
        assert verified.status == 1
        assert verified.stdout.startswith(f"{segment}: byte 0: the batch stores checksum")
    assert amphour.run("log", "dump", segment).status == 1
    dry_run = amphour.run("log", "repair", "--dry-run", broker.data_dir).succeed()
    assert re.search(rf"would give up offsets? ({first} to )?{lost[-1]};", dry_run.stdout)
    assert contents(broker.data_dir) == before

    assert "repaired 1 problem" in amphour.run("log", "repair", segment.parent).succeed().stdout
    [cut] = segment.parent.glob("*.cut")
    assert before[segment].startswith(cut.read_bytes())
    amphour.run("log", "verify", broker.data_dir).succeed()
    broker.start()
    histories.send(histories.producer(broker.kafka), "orders", [COUNT])
    assert [(r.offset, int(r.headers[0][1])) for r in consume(broker.kafka, "orders")] == [
        (number, number) for number in range(COUNT + 1) if number not in lost
    ]


def test_a_consumer_gets_past_lost_records_at_the_end(amphour, broker):
    *_, last = stored_batches(broker.data_dir / "orders-0")
    spoil(segments(broker)[-1], -2)
    broker.start()
    assert "amphour log repair" in broker.process.stderr
    refused = amphour.run("log", "repair", broker.data_dir)
    assert (refused.status, "stop the broker first" in refused.stderr) == (1, True)
    broker.stop()

    amphour.run("log", "repair", broker.data_dir).succeed()
    broker.start()
    assert [r.offset for r in consume(broker.kafka, "orders")] == list(range(last.base_offset))


def test_a_replica_is_repaired_only_if_it_is_said_to_be_the_only_copy(amphour):
    cluster = Cluster(amphour, size=1)
    cluster.create_topic("orders", replicas=1, settings=histories.ROLLING)
    node = cluster[1]
    histories.send(histories.producer(node.kafka), "orders", range(COUNT))
    node.stop()
    segment = segments(node)[0]
    spoil(segment, 70)
    before = contents(node.data_dir)

    for path in [node.data_dir, segment.parent]:
        refused = amphour.run("log", "repair", path)
        assert refused.status == 2
        assert "belongs to a node of a cluster" in refused.stderr
        assert "1 problem to repair" in amphour.run("log", "repair", "-n", path).succeed().stdout
    assert contents(node.data_dir) == before

    amphour.run("log", "repair", "--only-copy", segment.parent).succeed()
    cluster.start([node])
    cluster.leader("orders")
    assert max(record.offset for record in consume(node.kafka, "orders")) == COUNT - 1


def test_dump_prints_the_chosen_records(amphour, broker):
    dump = amphour.run("log", "dump", broker.data_dir / "orders-0", "--from=2", "--to=3").succeed()
    assert re.findall(r"^  record (offset=\d+) .* (value=.{4})", dump.stdout, re.MULTILINE) == [
        ("offset=2", "value='ord"),
        ("offset=3", "value=null"),
    ]


def test_a_closed_pipe_is_no_error_and_hides_none(amphour, broker):
    def run_into_closed_pipe(*args):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb") as out:
            command = [amphour.binary, "log", *args, broker.data_dir]
            return subprocess.run(command, stdout=out, stderr=subprocess.PIPE, check=False)

    dumped = run_into_closed_pipe("dump")
    assert (dumped.returncode, dumped.stderr) == (0, b"")
    spoil(segments(broker)[0], 70)
    assert run_into_closed_pipe("verify").returncode == 1
    assert run_into_closed_pipe("repair").returncode == 0
    assert run_into_closed_pipe("verify").returncode == 0


def test_progress_is_shown_only_on_a_terminal(amphour, broker):
    assert amphour.run("log", "verify", broker.data_dir).succeed().stderr == ""
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as err:
        command = [amphour.binary, "log", "verify", broker.data_dir]
        subprocess.run(command, stderr=err, env={"TERM": "xterm"}, check=True)
        err.write(b"end")
        err.flush()
        assert b" left" in shown.read(4096)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["verify", "nowhere"], "cannot read nowhere: No such file"),
        (["dump", "."], "neither a data directory nor a partition's directory"),
        (["dump", ".", "--from=5", "--to=4"], "--from 5 is after --to 4"),
    ],
)
def test_a_wrong_argument_is_explained(amphour, args, message):
    refused = amphour.run("log", *args)
    assert refused.status == 2
    assert message in refused.stderr
