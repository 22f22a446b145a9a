"""One short run of `scripts/torture --cluster`, and what such a run leaves behind."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from harness import ROOT, wait_until
from harness.paths import amphour_binary

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" and not os.environ.get("CI"), reason="needs Linux's namespaces"
)


def start(processes, *args):
    keep = f"--keep={processes.directory / 'run'}"
    command = [ROOT / "scripts/torture", "--cluster", "--seconds=1", keep, *args]
    return processes.start("torture", command, env={"AMPHOUR_BIN": str(amphour_binary())})


def test_a_short_run_has_no_anomaly(processes):
    run = start(processes, "--seed=1", "--faults=partition,depose,pause,etcd-restart,wipe")
    assert run.wait(280) == 0, run.stdout + run.stderr
    assert "probes held by a deposed one\nno anomaly\n" in run.stdout


def is_running(pid):
    with suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


def test_a_run_that_is_killed_leaves_no_process_and_no_interface(processes):
    interfaces = socket.if_nameindex()
    run = start(processes)
    run.wait_until(lambda: list(processes.directory.glob("run/output/*node-3*")), "a broker began")
    children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    assert len(children) >= 12
    assert socket.if_nameindex() == interfaces
    run.kill()
    wait_until(lambda: not any(map(is_running, children)), "the run's processes to end")
