"""log-store as a dependency of a crate outside the workspace, without its compression features."""

import json
import re
import shutil

import pytest

from harness import ROOT

MANIFEST = """
[package]
name = "outsider"
edition = "2024"

[dependencies]
log-store = {{ path = {path}, default-features = false }}

[profile.dev]
debug = false

[workspace]
"""


@pytest.fixture(scope="module")
def built(module_processes):
    """Cargo's messages from a build in which any use of a C compiler fails."""
    crate = module_processes.new_directory("outsider")
    (crate / "Cargo.toml").write_text(MANIFEST.format(path=json.dumps(str(ROOT / "log-store"))))
    shutil.copytree(ROOT / "tests" / "embedded", crate / "src")
    # The versions that the workspace has fetched already.
    shutil.copy(ROOT / "Cargo.lock", crate)
    env = {"CC": "false", "CXX": "false", "CARGO_TARGET_DIR": str(crate / "target")}
    command = ["cargo", "build", "--message-format=json-render-diagnostics"]
    cargo = module_processes.start("cargo", command, cwd=crate, env=env).succeed(timeout=280)
    return [json.loads(line) for line in cargo.stdout.splitlines()]


def test_it_builds_without_tokio_or_c(built):
    crates = {m["target"]["name"] for m in built if m["reason"] == "compiler-artifact"}
    assert "log_store" in crates
    assert not crates & {"tokio", "mio", "cc", "cmake"}
    assert not [name for name in crates if name.endswith("_sys") and name != "linux_raw_sys"]
    assert not [m for m in built if m.get("linked_libs")]


def test_it_resumes_from_its_saved_offset_after_each_kill(built, processes, tmp_path):
    [program] = [m["executable"] for m in built if m.get("executable")]
    saved = 0
    for _ in range(3):
        running = processes.start("outsider", [program, tmp_path / "data", 10_000_000])
        running.wait_until(lambda r=running: r.stdout.count("saved") > 3, "a few saves")
        running.kill()
        resumed, *_, last_saved = map(int, re.findall(r" (\d+)\n", running.stdout))
        # The kill may come between a save and its line.
        assert resumed in (saved, saved + 100)
        saved = last_saved

    output = processes.start("outsider", [program, tmp_path / "data", 50]).succeed().stdout
    count, total = map(int, output.split()[-2:])
    assert count >= saved + 50
    assert total == sum(range(count)), "each event was added exactly once"
