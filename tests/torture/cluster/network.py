"""Hosts on a network whose packets can be dropped.

The run has a network namespace of its own, where the clients are, and which routes between the
hosts. Each host is another namespace. None has a name or a link to the machine's network, so they
go with their processes, and those go with this one however it ends.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from harness import Process, Processes

_INSIDE = "TORTURE_HAS_OWN_NETWORK"
_ENDS_WITH_US = ["setpriv", "--pdeathsig=KILL"]


def enter_private_network() -> None:
    """Starts this program afresh in a new network namespace, unless that is where it runs."""
    if os.environ.get(_INSIDE) == str(os.getpid()):
        return
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    for program in ["ip", "unshare", "nsenter", "setpriv"]:
        if not shutil.which(program):
            raise FileNotFoundError(f"{program} is missing; install iproute2 and util-linux")
    unshare = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if (trial := subprocess.run([*unshare, "true"], capture_output=True, text=True)).returncode:
        raise PermissionError(f"{trial.stderr.strip()}; be root, or allow user namespaces")
    environment = {**os.environ, _INSIDE: str(os.getpid())}
    os.execvpe("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], environment)


class Network(Processes):
    """What it starts runs beside the clients, and every host can always reach it."""

    address = "10.0.0.1"

    def __init__(self, directory: Path) -> None:
        if os.environ.get(_INSIDE) != str(os.getpid()):
            raise RuntimeError("this would change the machine's network; enter a private one first")
        super().__init__(directory)
        self._hosts = 0
        _configure(["link set lo up", f"address add {self.address}/32 dev lo"])
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")

    def add_host(self, name: str) -> "Host":
        self._hosts += 1
        router, address = f"10.0.{self._hosts}.1", f"10.0.{self._hosts}.2"
        script = "echo unshared && exec sleep infinity"
        holder = self.start("host", [*_ENDS_WITH_US, "unshare", "--net", "sh", "-c", script])
        holder.wait_until(lambda: holder.stdout, "it had a network namespace")
        enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        here = [
            f"link add name {name} type veth peer name eth0 netns {holder.pid}",
            f"address add {router}/24 dev {name}",
            f"link set dev {name} up",
        ]
        there = [
            "link set lo up",
            f"address add {address}/24 dev eth0",
            "link set eth0 up",
            f"route add default via {router}",
        ]
        _configure(here)
        _configure(there, enter)
        return Host(self, name, address, enter)


class Host(Processes):
    """Starts processes in one namespace. They are the network's to end."""

    def __init__(self, network: Network, name: str, address: str, enter: list[str]) -> None:
        super().__init__(network.directory)
        self.name, self.address = name, address
        self._network, self._enter = network, enter

    def start(self, name: str, command: Sequence[object], **options: Any) -> Process:
        wrapped = [*_ENDS_WITH_US, *self._enter, *command]
        return self._network.start(f"{self.name}-{name}", wrapped, **options)

    def new_directory(self, name: str) -> Path:
        return self._network.new_directory(name)


class Route(NamedTuple):
    """The packets from one host to another, or only those for one port there."""

    source: Host
    destination: Host
    port: int | None = None


def between(one: Host, others: Iterable[Host]) -> list[Route]:
    return [route for other in others for route in (Route(one, other), Route(other, one))]


@contextmanager
def dropping(routes: Iterable[Route]) -> Iterator[None]:
    """The router discards them, so their sender gets neither a reset nor an ICMP error."""
    rules = [
        f"from {source.address} to {destination.address}"
        + (f" ipproto tcp dport {port}" if port else "")
        for source, destination, port in routes
    ]
    _configure(f"rule add {rule} blackhole" for rule in rules)
    try:
        yield
    finally:
        _configure(f"rule delete {rule} blackhole" for rule in rules)


def _configure(commands: Iterable[str], enter: Sequence[str] = ()) -> None:
    script = "".join(f"{command}\n" for command in commands)
    ip = subprocess.run([*enter, "ip", "-batch", "-"], input=script, capture_output=True, text=True)
    if ip.returncode:
        raise OSError(f"ip failed: {ip.stderr.strip()}, in\n{script}")
