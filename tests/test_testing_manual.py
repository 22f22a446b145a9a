"""The examples of docs/testing.md. Those for Rust and pytest run in test_install.py."""

import json
import os
import shutil

import pytest

from harness.manual import EXAMPLES, code_blocks

# A first run downloads and compiles the client libraries.
BUILD_PATIENCE = 600
pytestmark = pytest.mark.timeout(BUILD_PATIENCE + 100)


@pytest.mark.parametrize(
    ("language", "file"),
    [
        ("rust", "rust/orders.rs"),
        ("python", "pytest/test_orders.py"),
        ("java", "junit/src/test/java/OrdersTest.java"),
        ("go", "go/orders_test.go"),
    ],
)
def test_the_manual_shows_the_code_that_is_run_and_no_other(language, file):
    assert code_blocks(language) == [(EXAMPLES / file).read_text()]


@pytest.fixture
def on_path(amphour, processes):
    """Variables that put amphour on the PATH."""
    directory = processes.new_directory("bin")
    (directory / "amphour").symlink_to(amphour.binary)
    return {"PATH": f"{directory}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def run_example(on_path, processes, tmp_path):
    """Runs a command in a copy of an example, with amphour on the PATH, and gives its output."""

    def run(example, command):
        project = shutil.copytree(EXAMPLES / example, tmp_path / example)
        process = processes.start(example, command.split(), cwd=project, env=on_path)
        assert process.wait(BUILD_PATIENCE) == 0, process.stdout[-6000:]
        return process.stdout

    return run


def test_the_junit_example_passes(run_example):
    output = run_example("junit", "mvn --batch-mode --no-transfer-progress test")
    assert "Tests run: 1, Failures: 0, Errors: 0, Skipped: 0" in output


def test_the_go_example_passes(run_example):
    assert run_example("go", "go test -count=1 -v").count("--- PASS") == 1


def test_the_shell_example_shows_its_fault_despite_an_old_ready_file(on_path, processes, tmp_path):
    [script] = code_blocks("sh")
    (tmp_path / "ready.json").write_text("{}")
    env = {**on_path, "no_proxy": "*"}
    shell = processes.start("sh", ["sh", "-ec", script], cwd=tmp_path, env=env)
    assert json.loads(shell.succeed().stdout) == ["NOT_LEADER_OR_FOLLOWER"] * 2 + [None]
