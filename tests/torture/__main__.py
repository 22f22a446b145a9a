"""Runs clients against the real broker while it is killed, paused and starved, and checks what they
saw. The status is 0 if there was no anomaly, and 1 otherwise. See docs/torture.md."""

import argparse
import os
import random
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from harness import Processes
from torture.campaign import Campaign
from torture.checker import check
from torture.history import History, Recorder
from torture.system import System

HISTORY = "history.jsonl"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/torture", description=__doc__)
    parser.add_argument("--seed", type=int, help="picks the faults and the work (default: random)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--minutes", type=length, help="how long faults go on (default: 1)")
    mode.add_argument("--seconds", type=length, help="the same in seconds")
    mode.add_argument("--check", type=Path, metavar="DIR", help="only check a run that was kept")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="run in a new DIR, and keep it")
    return parser.parse_args()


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


def judge(directory: Path) -> bool:
    verdict = check(History(directory / HISTORY))
    print(verdict)
    return not verdict.counts


def run(seed: int, seconds: float, keep: Path | None) -> bool:
    if keep:
        keep.mkdir(parents=True)
    directory = (keep or Path(tempfile.mkdtemp(prefix="amphour-torture-"))).resolve()
    print(f"seed {seed}, {seconds:.0f} s, in {directory}", flush=True)
    # The clients that a failed run leaves behind go on logging during the check.
    with standard_error_to(directory / "clients.log"):
        with Processes(directory) as processes, closing(Recorder(directory / HISTORY)) as recorder:
            system = System(processes, recorder, seed, seconds)
            Campaign(system, recorder, seed).run(seconds)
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
    seed = random.randrange(10**6) if arguments.seed is None else arguments.seed
    seconds = arguments.seconds or 60 * (arguments.minutes or 1)
    try:
        passed = judge(arguments.check) if arguments.check else run(seed, seconds, arguments.keep)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if passed else 1


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    # A client whose broker has gone can hang in its destructor.
    os._exit(status)
