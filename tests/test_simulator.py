"""`amphour amps-sim`, as a test in another language would drive it."""

import json
import socket
from pathlib import Path

import pytest

from harness import Amphour, wait_until

TOPICS = """
[[topic]]
name = "prices"
key = ["/symbol"]

[[topic]]
name = "work"
queue = { max_backlog = 10 }
"""


@pytest.fixture
def config(tmp_path: Path) -> Path:
    path = tmp_path / "topics.toml"
    path.write_text(TOPICS)
    return path


def test_files_and_counted_orders_are_published_before_it_is_ready(
    amphour: Amphour, config: Path, tmp_path: Path
) -> None:
    lines = tmp_path / "prices.jsonl"
    lines.write_bytes(b'\xef\xbb\xbf{"symbol":"A","px":1}\r\n\r\n{"symbol":"A","px":2}')
    sim = amphour.amps_sim(
        f"--config={config}",
        f"--feed=prices={lines}",
        "--orders=work",
        "--count=500",
        "--publishers=2",
    )
    journal = sim.control("journal")
    assert [m["body"] for m in journal[:2]] == ['{"symbol":"A","px":1}', '{"symbol":"A","px":2}']
    assert [json.loads(m["body"])["id"] for m in journal[2:]] == list(range(1, 501))
    assert len({m["bookmark"].split("|")[0] for m in journal}) == 2
    assert [m["body"] for m in sim.control("sow", topic="prices")] == ['{"symbol":"A","px":2}']
    assert sim.control("status")["queues"]["work"]["depth"] == 500


def test_port_0_standard_input_and_a_clean_stop(amphour: Amphour, tmp_path: Path) -> None:
    ready = tmp_path / "ready.json"
    command = [amphour.binary, "amps-sim", "--listen=127.0.0.1:0", f"--ready-file={ready}"]
    process = amphour.processes.start("amps-sim", [*command, "--feed=t=-"], stdin=b"1\n2\n")
    process.wait_until(lambda: "published 2 messages" in process.stderr, "the feed's end")
    process.wait_until(lambda: process.stdout, "the URI")
    addresses = json.loads(ready.read_text())
    assert process.stdout.strip() == addresses["uri"] == f"tcp://{addresses['amps']}/amps/json"
    assert not addresses["amps"].endswith(":0")
    assert process.stop() == 0


def test_control_port_stops_one_of_a_pair_and_the_other_has_its_messages(amphour: Amphour) -> None:
    sim = amphour.amps_sim("--replica=127.0.0.1:0")
    with sim.publisher("desk") as publisher:
        publisher.publish("t", [b"kept"])
        assert [client["name"] for client in sim.control("status")["clients"]] == ["desk"]
        sim.control("stop")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", sim.port))
    assert [m["body"] for m in sim.control("journal", replica=True)] == ["kept"]
    sim.control("restart")
    with sim.publisher("desk") as publisher:
        assert publisher.sequence == 1


def test_orders_keep_coming_at_a_rate(amphour: Amphour) -> None:
    sim = amphour.amps_sim("--orders=orders", "--rate=200")
    first = sim.control("status")["stats"]["published"]
    wait_until(lambda: sim.control("status")["stats"]["published"] > first + 10, "more orders")


def test_each_mistake_gets_one_message_and_the_right_status(
    amphour: Amphour, config: Path, tmp_path: Path
) -> None:
    typo, keyless = tmp_path / "typo.toml", tmp_path / "keyless.jsonl"
    typo.write_text('[[topic]]\nname = "a"\nkeys = ["/id"]\n')
    keyless.write_text('{"symbol":"A"}\n{"px":1}\n')
    free, busy = "--listen=127.0.0.1:0", f"--listen=127.0.0.1:{amphour.amps_sim().port}"
    for args, status, message in [
        ([free, f"--config={typo}"], 2, "typo.toml: line 3: unknown field `keys`"),
        ([free, "--feed=t=absent.jsonl"], 2, "cannot read absent.jsonl"),
        ([free, "--feed=t"], 2, "orders=orders.jsonl"),
        ([free, "--count=5"], 2, "--orders"),
        ([free, f"--config={config}", f"--feed=prices={keyless}"], 1, "keyless.jsonl, line 2"),
        ([busy], 1, "port 0 picks a free one"),
    ]:
        process = amphour.run("amps-sim", *args)
        assert (process.status, process.stderr.count("error:")) == (status, 1), process.stderr
        assert message in process.stderr
