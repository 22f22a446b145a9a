"""Runs clients against the real broker, or a cluster of them, while brokers are killed, paused,
starved and cut off, and checks what the clients saw. The status is 0 if there was no anomaly, and 1
otherwise. See docs/torture.md."""

import argparse
import os
import random
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from harness import Processes
from torture.campaign import Campaign
from torture.checker import check
from torture.cluster.faults import CLUSTER_FAULTS
from torture.cluster.network import Network, enter_private_network
from torture.cluster.system import Cluster
from torture.faults import FAULTS, Fault
from torture.history import History, Recorder
from torture.system import LoneBroker, System

HISTORY = "history.jsonl"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/torture", description=__doc__)
    parser.add_argument("--cluster", action="store_true", help="run three brokers and etcd")
    parser.add_argument("--faults", metavar="A,B", help="only these kinds (default: all)")
    parser.add_argument("--seed", type=int, help="picks the faults and the work (default: random)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--minutes", type=length, help="how long faults go on (default: 1)")
    mode.add_argument("--seconds", type=length, help="the same in seconds")
    mode.add_argument("--check", type=Path, metavar="DIR", help="only check a run that was kept")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="run in a new DIR, and keep it")
    arguments = parser.parse_args()
    known = list(CLUSTER_FAULTS if arguments.cluster else FAULTS)
    arguments.faults = known if arguments.faults is None else arguments.faults.split(",")
    if unknown := [each for each in arguments.faults if each not in known]:
        parser.error(f"no fault is called {unknown[0]!r}; choose from {', '.join(known)}")
    # The checker wants a deposed leader of every cluster.
    if arguments.cluster and "depose" not in arguments.faults:
        arguments.faults.append("depose")
    return arguments


def length(text: str) -> float:
    if not 0 < (number := float(text)) < float("inf"):
        raise argparse.ArgumentTypeError("must be more than 0")
    return number


@contextmanager
def standard_error_to(path: Path) -> Iterator[None]:
    """That is where librdkafka logs, without asking Python."""
    usual = os.dup(2)
    with path.open("wb") as file:
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(usual, 2)
        os.close(usual)


def assemble(
    processes: Processes, recorder: Recorder, seed: int, seconds: float
) -> tuple[System, dict[str, Fault]]:
    if not isinstance(processes, Network):
        return LoneBroker(processes, recorder, seed, seconds), FAULTS
    cluster = Cluster(processes, recorder, seed, seconds)
    return cluster, {name: partial(fault, cluster) for name, fault in CLUSTER_FAULTS.items()}


def judge(directory: Path) -> bool:
    verdict = check(History(directory / HISTORY))
    print(verdict)
    return not verdict.counts


def run(arguments: argparse.Namespace) -> bool:
    if arguments.cluster:
        enter_private_network()
    seed = random.randrange(10**6) if arguments.seed is None else arguments.seed
    seconds = arguments.seconds or 60 * (arguments.minutes or 1)
    if keep := arguments.keep:
        keep.mkdir(parents=True)
    directory = (keep or Path(tempfile.mkdtemp(prefix="amphour-torture-"))).resolve()
    print(f"seed {seed}, {seconds:.0f} s, in {directory}", flush=True)
    # The clients that a failed run leaves behind go on logging during the check.
    with standard_error_to(directory / "clients.log"):
        processes = Network(directory) if arguments.cluster else Processes(directory)
        with processes, closing(Recorder(directory / HISTORY)) as recorder:
            system, faults = assemble(processes, recorder, seed, seconds)
            chosen = {name: faults[name] for name in arguments.faults}
            Campaign(system, chosen, recorder, seed).run(seconds)
            for node in system.nodes:
                node.save_data(directory)
        passed = judge(directory)
    if passed and not keep:
        shutil.rmtree(directory)
    else:
        print(f"the history, the logs and the data are in {directory}")
    return passed


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        passed = judge(arguments.check) if arguments.check else run(arguments)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if passed else 1


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    # A client whose broker has gone can hang in its destructor.
    os._exit(status)
