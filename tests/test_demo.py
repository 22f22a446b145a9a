"""`amphour demo`."""

import json
import re
import signal

from harness import consume

KCAT_LINE = re.compile(r"kcat -C -b (\S+) -t (\S+) .*\n")
SHOWN_RECORD = re.compile(r"^ +(\d+) +(\w+) +(\{.*\})$", re.MULTILINE)


def start_demo(processes, binary, *args):
    """Runs it from an empty directory, which is also where it must put its temporary files."""
    home = processes.new_directory("elsewhere")
    command = [binary, "demo", *args]
    return processes.start("demo", command, cwd=home, env={"TMPDIR": str(home)}), home


def test_another_client_finds_what_the_demo_shows_and_ctrl_c_leaves_nothing(amphour, processes):
    demo, home = start_demo(processes, amphour.binary, "--listen=127.0.0.1:0")
    address, topic = demo.wait_until(
        lambda: KCAT_LINE.search(demo.stdout), "the kcat line"
    ).groups()

    shown = SHOWN_RECORD.findall(demo.stdout)[:10]
    read = [(str(r.offset), r.key.decode(), r.value.decode()) for r in consume(address, topic, 10)]
    assert shown == read
    assert all(json.loads(order)["symbol"] == key for _, key, order in shown)

    demo.send_signal(signal.SIGINT)
    assert demo.wait() == 0
    assert not re.search("WARN|ERROR", demo.stderr)
    assert list(home.iterdir()) == []
