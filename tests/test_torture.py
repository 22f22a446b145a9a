"""One short run of scripts/torture, and faults planted in the data that it leaves."""

import os
import shutil
import sys
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from harness import ROOT, consume
from harness.clients import produce
from harness.paths import amphour_binary
from harness.waiting import PATIENCE
from torture.checker import Kind, check
from torture.history import History, Recorder
from torture.workloads import BOOKMARK, LAST_READER, Context, read_back
from torture.workloads.base import name_of

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" and not os.environ.get("CI"), reason="needs Linux's namespaces"
)


def torture(processes, *args):
    env = {"AMPHOUR_BIN": str(amphour_binary())}
    process = processes.start("torture", [ROOT / "scripts/torture", *args], env=env)
    process.wait(280)
    return process


@pytest.fixture(scope="module")
def kept(module_processes):
    directory = module_processes.directory / "run"
    process = torture(module_processes, "--seed=1", "--seconds=30", f"--keep={directory}")
    assert process.status == 0, process.stdout + process.stderr
    return directory


def test_a_short_run_has_no_anomaly(kept, processes):
    assert torture(processes, "--check", kept).succeed().stdout.endswith("no anomaly\n")


def lose(bootstrap, record):
    admin = AdminClient({"bootstrap.servers": bootstrap})
    after = TopicPartition(BOOKMARK, record.partition, record.offset + 1)
    [deletion] = admin.delete_records([after]).values()
    deletion.result(PATIENCE)


def duplicate(bootstrap, record):
    produce(bootstrap, BOOKMARK, [(record.partition, record.key, record.value)])


@pytest.mark.parametrize(
    ("plant", "expected"),
    [
        (lose, {Kind.LOST: 1}),
        # It came after the run, so the run's own reader has not seen it.
        (duplicate, {Kind.DUPLICATED: 1, Kind.SKIPPED: 1}),
    ],
)
def test_a_fault_planted_in_the_brokers_data_is_caught(kept, amphour, tmp_path, plant, expected):
    broker = amphour.serve(data_dir=shutil.copytree(kept / "broker", tmp_path / "data"))
    [record] = consume(broker.kafka, BOOKMARK, 1)
    plant(broker.kafka, record)

    path = tmp_path / "history.jsonl"
    with closing(Recorder(path)) as recorder:
        for event in History(kept / "history.jsonl"):
            if event.by != LAST_READER:
                recorder.note(event)
        read_back(Context(broker.kafka, recorder, seed=1))

    assert check(History(path)).counts == expected
    checked = torture(amphour.processes, "--check", tmp_path)
    assert checked.status == 1
    assert f"ANOMALY {next(iter(expected))}: 1\n" in checked.stdout
    assert name_of(record.value) in checked.stdout
