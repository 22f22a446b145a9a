"""The flags of `amphour serve`."""

import json
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient

from harness import free_port


def start(amphour, tmp_path, *args, env=None):
    ready_file = tmp_path / "ready.json"
    process = amphour.start("serve", f"--ready-file={ready_file}", *args, env=env)
    process.wait_until(ready_file.exists, "the ready file")
    return process, json.loads(ready_file.read_text())


def partition_count(kafka, topic):
    """Asking for a topic creates it."""
    client = AdminClient({"bootstrap.servers": kafka, "allow.auto.create.topics": True})
    return len(client.list_topics(topic, timeout=30).topics[topic].partitions)


def test_an_ephemeral_broker_takes_free_ports_and_leaves_nothing(amphour, tmp_path):
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    env = {"TMPDIR": str(temporary)}
    process, ready = start(amphour, tmp_path, "--ephemeral", "--listen=127.0.0.1:0", env=env)
    assert not ready["http"].endswith((":0", ":8083"))
    assert partition_count(ready["kafka"], "t") == 1
    [partition] = temporary.glob("*/t-0")
    assert partition.parent.stat().st_mode & 0o777 == 0o700
    process.stop()
    process.succeed()
    assert list(temporary.iterdir()) == []
    assert not (tmp_path / "ready.json").exists()


def test_variables_stand_for_flags(amphour, tmp_path):
    env = {
        "AMPHOUR_DATA_DIR": str(tmp_path / "data"),
        "AMPHOUR_LISTEN": "127.0.0.1:0",
        "AMPHOUR_HTTP": "off",
        "AMPHOUR_DURABILITY": "os",
        "AMPHOUR_SET": "num.partitions=3;log.cleanup.policy=compact,delete",
    }
    _, ready = start(amphour, tmp_path, env=env)
    assert ready["http"] is None
    assert partition_count(ready["kafka"], "t") == 3
    assert (tmp_path / "data").stat().st_mode & 0o777 == 0o700


def test_a_first_start_that_fails_leaves_its_directory_closed_to_others(amphour, tmp_path):
    flags = [f"--data-dir={tmp_path}/data", "--listen=127.0.0.1:0", "--http=off"]
    assert "cannot create topic" in amphour.run("serve", *flags, "--topic=no/such").stderr
    assert (tmp_path / "data").stat().st_mode & 0o777 == 0o700


def test_a_server_properties_gives_the_listener_the_directory_and_settings(amphour, tmp_path):
    port, properties = free_port(), tmp_path / "server.properties"
    properties.write_text(
        f"listeners=PLAINTEXT://127.0.0.1:{port}\n"
        f"advertised.listeners=PLAINTEXT://localhost:{port}\n"
        f"log.dirs={tmp_path}/logs\n"
        "node.id=5\nnum.partitions=2\nnum.io.threads=8\n"
    )
    process, ready = start(
        amphour, tmp_path, f"--config={properties}", "--http=off", "--set=num.partitions=4"
    )
    assert partition_count(ready["kafka"], "t") == 4
    client = AdminClient({"bootstrap.servers": ready["kafka"]})
    assert str(client.list_topics(timeout=30).brokers[5]) == f"localhost:{port}/5"
    assert (tmp_path / "logs" / "t-3").is_dir()
    assert "no effect here: num.io.threads" in process.stderr


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--set=num.partition=2", "did you mean num.partitions?"),
        ("--set=num.partitions=0", "num.partitions cannot be"),
        ("--set=num.partitions", "expected KEY=VALUE"),
        ("--listen=9092", "expected HOST:PORT"),
        ("--advertise=0.0.0.0:9092", "cannot advertise"),
        ("--config=missing.properties", "missing.properties"),
        ("--ephemeral", "--data-dir"),
    ],
)
def test_bad_usage_exits_with_2_before_the_disk_is_touched(amphour, tmp_path, flag, message):
    data_dir = Path(tmp_path, "data")
    process = amphour.run("serve", f"--data-dir={data_dir}", flag)
    assert process.wait() == 2
    assert message in process.stderr
    assert not data_dir.exists()
