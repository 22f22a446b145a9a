"""Each way to get amphour, as a user would take it.

These tests are in one file because they share Cargo's target directory, for the dependencies that
are built already, and so must not run at the same time.
"""

import json
import os
import re
import shutil
import sys
import tomllib

import pytest
from confluent_kafka import Producer

from harness import ROOT, consume
from harness.manual import EXAMPLES, code_blocks
from harness.paths import TARGET
from harness.waiting import PATIENCE

BUILD_PATIENCE = 1200
pytestmark = pytest.mark.timeout(BUILD_PATIENCE + 100)

CARGO = {"CARGO_TARGET_DIR": str(TARGET)}
# Away from our tree Cargo does not find our flags, and would compile every dependency again.
FLAGS = tomllib.loads((ROOT / ".cargo" / "config.toml").read_text())["build"]["rustflags"]
ELSEWHERE = {**CARGO, "RUSTFLAGS": " ".join(FLAGS)}

# Cargo compiles our own crates again from a git checkout. This makes that quick, and
# changes nothing for the dependencies.
QUICKLY = [
    "--config=profile.dev.debug=false",
    "--config=profile.dev.incremental=false",
    "--config=profile.dev.package.amps-proto.opt-level=0",
    "--config=profile.dev.package.amps-sim.opt-level=0",
]


@pytest.fixture(scope="module")
def git_url(module_processes):
    """A repository of its own, since Cargo cannot fetch from a shallow clone or an archive.

    The same files give the same URL and commit, so that a second run has little to compile.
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


def cargo_install(processes, root, *args):
    install = ["cargo", "install", "--locked", *args, "--root", root, "--target-dir", TARGET]
    return processes.start("cargo", install, cwd=ROOT, env=ELSEWHERE)


def test_cargo_installs_a_binary_that_runs_from_any_directory(processes, tmp_path):
    cargo_install(processes, tmp_path, "--path", ROOT / "amphour").succeed(BUILD_PATIENCE)
    [binary] = (tmp_path / "bin").iterdir()
    assert binary.name == "amphour"
    assert_runs_the_demo(processes, binary)


def test_cargo_finds_what_to_install_from_our_git_url_alone(processes, tmp_path, git_url):
    """The wrong name stops it before it compiles. The next test compiles such a checkout."""
    cargo = cargo_install(processes, tmp_path, "--git", git_url, "--bin=absent")
    assert cargo.wait(BUILD_PATIENCE) == 101
    assert "Installing amphour v" in cargo.stderr
    assert re.search(r"available bin targets:\s+amphour\n", cargo.stderr), cargo.stderr


def test_a_crate_that_depends_on_our_git_url_runs_the_documented_example(processes, git_url):
    crate = processes.new_directory("outsider")
    [dependencies] = code_blocks("toml")
    # With our profile and our versions, it shares the dependencies that are compiled already.
    profiles = re.findall(r"^\[profile\.dev.*?\n\n", (ROOT / "Cargo.toml").read_text(), re.M | re.S)
    shutil.copy(ROOT / "Cargo.lock", crate)
    manifest = [
        '[package]\nname = "outsider"\nedition = "2024"\n[workspace]',
        dependencies.replace("REPOSITORY_URL", git_url),
        *profiles,
    ]
    (crate / "Cargo.toml").write_text("\n".join(manifest))
    shutil.copytree(EXAMPLES / "rust", crate / "tests")

    cargo = processes.start("cargo", ["cargo", "test", *QUICKLY], cwd=crate, env=ELSEWHERE)
    assert cargo.wait(BUILD_PATIENCE) == 0, cargo.stdout
    assert "test result: ok. 2 passed" in cargo.stdout
    assert f'source = "git+{git_url}#' in (crate / "Cargo.lock").read_text()


@pytest.fixture(scope="module")
def dist(module_processes):
    """What scripts/package builds."""
    directory = module_processes.new_directory("dist")
    command = [ROOT / "scripts" / "package", directory]
    module_processes.start("package", command, env=CARGO).succeed(BUILD_PATIENCE)
    return directory


def new_environment(processes, requirements, env):
    """Makes a virtual environment that has only these, and gives its `bin` directory."""
    home = processes.new_directory("venv")
    processes.start("venv", [sys.executable, "-m", "venv", home]).succeed()
    pins = ROOT / "tests" / "requirements.txt"
    install = [home / "bin" / "pip", "install", "--no-compile", "--constraint", pins, *requirements]
    processes.start("pip", install, cwd=ROOT, env=env).succeed(BUILD_PATIENCE)
    return home / "bin"


def test_the_wheel_runs_the_documented_example_where_there_is_no_rust(processes, dist, tmp_path):
    [wheel] = dist.glob("amphour-*-py3-none-manylinux*.whl")
    # Nothing at all is on this PATH, not even the environment's own amphour.
    env = {"PATH": str(processes.new_directory("empty"))}
    programs = new_environment(processes, [wheel, "pytest-xdist", "confluent-kafka"], env)
    project = shutil.copytree(EXAMPLES / "pytest", tmp_path / "project")

    for workers in (0, 2):
        command = [programs / "pytest", "--strict-markers", "-W=error", f"--numprocesses={workers}"]
        run = processes.start("pytest", command, cwd=project, env=env)
        assert run.wait() == 0, run.stdout
        assert " 3 passed in " in run.stdout


def test_pip_installs_the_binary_and_a_typed_package_that_needs_nothing_else(processes):
    programs = new_environment(processes, ["."], CARGO)
    assert_runs_the_demo(processes, programs / "amphour")

    script = processes.directory / "script.py"
    script.write_text(
        "from amphour import KafkaBroker\n"
        "with KafkaBroker() as broker:\n"
        "    offset: str = broker.seed('orders', ['a', 'b'])[1][1]\n"
        "    print(offset)\n"
    )
    python = programs / "python"
    assert processes.start("python", [python, script]).succeed().stdout == "1\n"
    mypy = [sys.executable, "-m", "mypy", "--strict", f"--python-executable={python}", script]
    checked = processes.start("mypy", mypy)
    assert checked.wait() == 1
    assert 'expression has type "int", variable has type "str"' in checked.stdout
    assert "Found 1 error" in checked.stdout


def test_the_static_binary_serves_by_name_on_a_system_with_no_libraries(processes, dist):
    root = processes.new_directory("root")
    shutil.copy(dist / "amphour", root)
    (root / "etc").mkdir()
    (root / "etc" / "hosts").write_text("127.0.0.1 broker.test\n")
    # A source that glibc would have to load a library for.
    (root / "etc" / "nsswitch.conf").write_text("hosts: myhostname\n")
    # Every system and container has these, but only root could make the real ones.
    (root / "dev").mkdir()
    for device in ("random", "urandom"):
        (root / "dev" / device).write_bytes(os.urandom(4096))
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    amphour = ["unshare", *as_root, f"--root={root}", "/amphour"]

    flags = ["--ephemeral", "--listen=broker.test:0", "--ready-file=/ready.json"]
    broker = processes.start("amphour", [*amphour, "serve", *flags], env={"TMPDIR": "/"})
    broker.wait_until((root / "ready.json").exists, "the ready file")
    kafka = json.loads((root / "ready.json").read_text())["kafka"]
    producer = Producer({"bootstrap.servers": kafka, "compression.type": "zstd"})
    producer.produce("orders", b"buy 100 " * 100)
    assert producer.flush(PATIENCE) == 0
    assert [record.value for record in consume(kafka, "orders")] == [b"buy 100 " * 100]
    assert broker.stop() == 0
