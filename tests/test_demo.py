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


def by_path(processes):
    return ["--path", ROOT / "amphour"]


def by_git_url(processes):
    """A repository of its own, since Cargo cannot fetch from a shallow clone or an archive."""
    repository = processes.new_directory("repository")
    git = ["git", f"--git-dir={repository}", "-c", "user.name=test", "-c", "user.email=test"]
    for command in (["init", "--bare"], ["add", "--all"], ["commit", "--no-gpg-sign", "-m", "all"]):
        work_tree = [] if command[0] == "init" else [f"--work-tree={ROOT}"]
        processes.start("git", [*git, *work_tree, *command], cwd=ROOT).succeed()
    # Cargo compiles our own crates again for a git checkout; a debug build does that much sooner.
    return ["--git", repository.as_uri(), "--debug"]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("locate", [by_path, by_git_url])
def test_installed_binary_runs_the_demo_from_any_directory(processes, tmp_path, locate):
    source = locate(processes)
    prefix = tmp_path / "prefix"
    install = ["cargo", "install", "--locked", *source, "--root", prefix, "--target-dir", TARGET]
    processes.start("cargo", install, cwd=ROOT).succeed(timeout=800)
    [binary] = (prefix / "bin").iterdir()
    assert binary.name == "amphour"

    demo, _ = start_demo(processes, binary, "--exit-after=1")
    demo.succeed()
    assert len(SHOWN_RECORD.findall(demo.stdout)) >= 10
    assert KCAT_LINE.search(demo.stdout)
