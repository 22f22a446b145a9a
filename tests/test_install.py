"""Each way to get amphour, as a user would take it.

These tests are in one file because they share Cargo's target directory, for the dependencies that
are built already, and so must not run at the same time.
"""

import re
import shutil

import pytest

from harness import ROOT
from harness.paths import TARGET

BUILD_PATIENCE = 1200
pytestmark = pytest.mark.timeout(BUILD_PATIENCE + 100)

# Cargo compiles our own crates again for a git checkout. Unoptimised and without debug information
# it does that much sooner, and only once for all the tests.
CARGO = {"CARGO_TARGET_DIR": str(TARGET), "CARGO_PROFILE_DEV_DEBUG": "false"}


@pytest.fixture(scope="module")
def git_url(module_processes):
    """A repository of its own, since Cargo cannot fetch from a shallow clone or an archive.

    The same files give the same URL and commit, so that a second run has nothing to compile.
    """
    repository = TARGET / "tmp" / "repository"
    shutil.rmtree(repository, ignore_errors=True)
    repository.mkdir(parents=True)
    git = ["git", f"--git-dir={repository}", "-c", "user.name=test", "-c", "user.email=test"]
    env = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2020-01-01T00:00:00Z")
    for command in (["init", "--bare"], ["add", "--all"], ["commit", "--no-gpg-sign", "-m", "all"]):
        work_tree = [] if command[0] == "init" else [f"--work-tree={ROOT}"]
        module_processes.start("git", [*git, *work_tree, *command], cwd=ROOT, env=env).succeed()
    return repository.as_uri()


def assert_runs_the_demo(processes, binary):
    elsewhere = processes.new_directory("elsewhere")
    command = [binary, "demo", "--listen=127.0.0.1:0", "--exit-after=1"]
    shown = processes.start("demo", command, cwd=elsewhere).succeed().stdout
    assert len(re.findall(r"^ +\d+ +\w+ +\{.*\}$", shown, re.MULTILINE)) >= 10
    assert "kcat -C -b 127.0.0.1:" in shown


@pytest.mark.parametrize("source", ["path", "git"])
def test_cargo_installs_a_binary_that_runs_from_any_directory(processes, tmp_path, git_url, source):
    place = {"path": ["--path", ROOT / "amphour"], "git": ["--git", git_url, "--debug"]}[source]
    install = ["cargo", "install", "--locked", *place, "--root", tmp_path, "--target-dir", TARGET]
    processes.start("cargo", install, cwd=ROOT, env=CARGO).succeed(BUILD_PATIENCE)
    [binary] = (tmp_path / "bin").iterdir()
    assert binary.name == "amphour"
    assert_runs_the_demo(processes, binary)
