"""The Dockerfile and the systemd unit, as far as that goes without Docker or a running systemd.

Their own command lines and variables run the binary, with only paths and addresses replaced.
"""

import json
import os
import re
import shutil
import socket
import sys
import tempfile
import tomllib

import pytest

from harness import ROOT, consume, create_topic, free_port, wait_until
from harness.connectors import plain_source
from harness.paths import TOOLS
from harness.rest import Rest
from harness.waiting import PATIENCE

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" and not os.environ.get("CI"), reason="both are for Linux"
)

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
UNIT = (ROOT / "deploy/amphour.service").read_text()


def instructions(name):
    return re.findall(rf"^{name} (.*)$", DOCKERFILE, re.M)


def directives(name):
    return re.findall(rf"^{name}=(.*)$", UNIT, re.M)


def test_the_images_command_serves_and_its_health_check_follows_it(
    amphour, processes, certificates
):
    [volume], home = instructions("VOLUME"), processes.new_directory("volume")
    env = dict(pair.replace(volume, str(home)).split("=") for pair in instructions("ENV"))
    kafka, http = instructions("EXPOSE")[0].split()
    assert (env["AMPHOUR_LISTEN"], env["AMPHOUR_HTTP"]) == (f"0.0.0.0:{kafka}", f"127.0.0.1:{http}")
    env |= {name: f"127.0.0.1:{free_port()}" for name in ["AMPHOUR_LISTEN", "AMPHOUR_HTTP"]}
    check = ["sh", "-c", instructions("HEALTHCHECK")[0].partition(" CMD ")[2]]

    def is_healthy():
        return processes.start("check", check, env=env).wait() == 0

    assert not is_healthy()
    program, *args = json.loads(instructions("ENTRYPOINT")[0]) + json.loads(instructions("CMD")[0])
    assert instructions("COPY")[-1].endswith(f"/bin/{program}")
    server = amphour.start(*args, env=env)
    server.wait_until(is_healthy, "the health check to pass")
    create_topic(env["AMPHOUR_LISTEN"], "orders")
    assert list(home.glob("*/orders-0"))
    assert server.stop() == 0

    secure = {"http.basic.auth": "ops:pw", **certificates.misnamed_server.settings("http.")}
    env["AMPHOUR_SET"] = ";".join(f"{key}={value}" for key, value in secure.items())
    fixture = amphour.start("serve", "--ephemeral", env=env)
    fixture.wait_until(is_healthy, "the health check to pass")
    create_topic(env["AMPHOUR_LISTEN"], "scratch")
    assert not list(home.glob("*/scratch-0"))
    assert amphour.run("serve", env={**env, "AMPHOUR_EPHEMERAL": "true"}).status == 2


def test_the_images_build_has_all_that_cargo_reads(processes):
    context = processes.new_directory("context")
    for pattern in re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.M):
        for found in ROOT.glob(pattern):
            copy = context / found.relative_to(ROOT)
            copy.parent.mkdir(exist_ok=True)
            (shutil.copytree if found.is_dir() else shutil.copy)(found, copy)

    def targets(root):
        listed = processes.start("cargo", ["cargo", "metadata", "--no-deps"], cwd=root).succeed()
        packages = json.loads(listed.stdout)["packages"]
        found = {(p["name"], t["name"], t["kind"][0]) for p in packages for t in p["targets"]}
        return {target for target in found if target[2] != "test"}

    assert targets(context) == targets(ROOT)
    # The build script reads files too.
    out = processes.new_directory("out")
    build = ["rustc", "--edition=2024", "--out-dir", out, context / "amphour/build.rs"]
    processes.start("rustc", build).succeed()
    host = processes.start("rustc", ["rustc", "--print=host-tuple"]).succeed().stdout.strip()
    env = {"PROFILE": "release", "CARGO_CFG_TARGET_OS": "linux", "OUT_DIR": str(out)}
    env |= {"RUSTC": "rustc", "TARGET": host, "HOST": host}
    # It passes nothing to a linker that refuses it.
    for linker, is_passed in [("cc", True), ("false", False)]:
        env["RUSTC_LINKER"] = linker
        script = processes.start("build", [out / "build"], cwd=context / "amphour", env=env)
        assert ("rustc-link-arg" in script.succeed().stdout) == is_passed

    package = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]
    assert instructions("FROM")[0].startswith(f"rust:{package['rust-version']}-")


def test_systemd_finds_no_fault_in_the_unit(amphour, processes, tmp_path):
    unit = tmp_path / "amphour.service"
    unit.write_text(UNIT.replace("/usr/local/bin/amphour", str(amphour.binary)))
    unpacked = TOOLS / "systemd"
    program = shutil.which("systemd-analyze") or unpacked / "usr/bin/systemd-analyze"
    libraries = {str(path.parent) for path in unpacked.rglob("lib*.so*")}
    env = {"LD_LIBRARY_PATH": ":".join(libraries), "SYSTEMD_UNIT_PATH": str(tmp_path)}
    (tmp_path / "sysinit.target").write_text("[Unit]\nDefaultDependencies=no\n")
    # A directive that it does not know is only a warning.
    assert processes.start("verify", [program, "verify", unit], env=env).succeed().stderr == ""


def test_the_units_command_reports_when_it_is_ready_and_logs_for_the_journal(amphour, processes):
    home, amps = processes.new_directory("state"), amphour.amps_sim()
    [state], [command] = directives("WorkingDirectory"), directives("ExecStart")
    env = dict(pair.replace(state, str(home)).split("=") for pair in directives("Environment"))
    kafka, http = (f"127.0.0.1:{free_port()}" for _ in range(2))
    connector = amphour.connector_file("feed", plain_source(amps.uri, "feed"))
    args = command.replace("$CONNECTORS", str(connector)).split()[1:]

    # A socket's path must be short.
    with (
        tempfile.TemporaryDirectory() as run,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        systemd.bind(f"{run}/notify")
        systemd.settimeout(PATIENCE)
        env |= {"AMPHOUR_LISTEN": kafka, "AMPHOUR_HTTP": http, "NOTIFY_SOCKET": f"{run}/notify"}
        as_journal = 'JOURNAL_STREAM=$(stat -L -c %d:%i /dev/stderr) exec "$@"'
        service = processes.start(
            "service", ["sh", "-c", as_journal, "sh", amphour.binary, *args], cwd=home, env=env
        )
        assert systemd.recv(100) == b"READY=1\n"
        assert Rest(http).send("GET", "/readyz").status == 200
        wait_until(lambda: Rest(http).call("GET", "/readyz")["status"] == "ready", "the feed")
        with amps.publisher() as publisher:
            publisher.publish("feed", [b"{}"])
        assert [record.value for record in consume(kafka, "feed", 1)] == [b"{}"]
        assert service.stop() == 0
        assert systemd.recv(100) == b"STOPPING=1\n"
    assert list(home.glob("*/feed-0"))
    assert "<6>stopping" in service.stderr.splitlines()

    mistake = amphour.run(*args, env={**env, "AMPHOUR_SET": "no.such=1"})
    assert [str(mistake.status)] == directives("RestartPreventExitStatus")
