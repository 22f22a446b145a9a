"""`amphour demo`, as built and as installed."""

import json
import re
import signal

import pytest

from harness import ROOT, consume
from harness.paths import TARGET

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


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "source",
    [
        # These reuse what earlier stages have compiled. Cargo rebuilds our own crates for a git
        # checkout, which holds only what is committed; a debug build does that much sooner.
        pytest.param(["--path", ROOT / "amphour"], id="path"),
        pytest.param(["--git", ROOT.as_uri(), "--debug"], id="git"),
    ],
)
def test_installed_binary_runs_the_demo_from_any_directory(processes, tmp_path, source):
    prefix = tmp_path / "prefix"
    install = ["cargo", "install", "--locked", *source, "--root", prefix, "--target-dir", TARGET]
    processes.start("cargo", install, cwd=ROOT).succeed(timeout=800)
    [binary] = (prefix / "bin").iterdir()
    assert binary.name == "amphour"

    demo, _ = start_demo(processes, binary, "--exit-after=1")
    demo.succeed()
    assert len(SHOWN_RECORD.findall(demo.stdout)) >= 10
    assert KCAT_LINE.search(demo.stdout)
