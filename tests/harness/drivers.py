"""Other people's Kafka clients: the drivers in tests/clients, and kcat."""

import os
import shutil
import sys
from collections.abc import Iterable

from harness.apache_kafka import Java
from harness.paths import ROOT, TOOLS
from harness.process import Process, Processes

CLIENTS = ROOT / "tests" / "clients"

# The group protocols that each library is tried with.
LIBRARIES = {
    "java": ["eager", "cooperative", "consumer"],
    "confluent-kafka": ["eager", "cooperative", "consumer"],
    "kafka-python": ["eager", "cooperative"],
    "aiokafka": ["eager"],
    "franz-go": ["eager", "cooperative", "consumer"],
    "sarama": ["eager"],
    "kafkajs": ["eager"],
}


class Driver:
    """One client library, talking to one broker."""

    def __init__(self, library: str, bootstrap: str, processes: Processes) -> None:
        self._library = library
        self._bootstrap = bootstrap
        self._processes = processes

    def produce(self, topic: str, records: Iterable[tuple[str, str]]) -> None:
        lines = "".join(f"{key} {value}\n" for key, value in records)
        self._start("produce", topic, stdin=lines.encode()).succeed()

    def transact(self, topic: str, group: str) -> None:
        self._start("transact", topic, group).succeed()

    def join(self, topic: str, group: str, protocol: str) -> "Member":
        return Member(self._start("consume", topic, group, protocol))

    def _start(self, command: str, *rest: str, stdin: bytes = b"") -> Process:
        args, name = [command, self._bootstrap, *rest], self._library
        program: list[object]
        match name:
            case "java":
                java = Java(self._processes)
                return java.start("Driver", *args, stdin=stdin, class_path=[TOOLS / "java"])
            case "franz-go" | "sarama":
                program = [TOOLS / "go-driver", name]
            case "kafkajs":
                program = ["node", CLIENTS / "node" / "driver.js"]
            case _:
                program = [sys.executable, CLIENTS / "python" / f"with_{name.replace('-', '_')}.py"]
        env = {"NODE_PATH": str(TOOLS / "node" / "node_modules")}
        return self._processes.start(name, [*program, *args], stdin=stdin, env=env)


class Member:
    """A driver that is consuming in a group."""

    def __init__(self, process: Process) -> None:
        self.process = process

    @property
    def holding(self) -> set[int]:
        """The partitions that it holds now."""
        reports = self._lines("holding")
        return {int(partition) for partition in reports[-1]} if reports else set()

    @property
    def records(self) -> list[tuple[int, int, str, str]]:
        """Partition, offset, key and value of all that it has read."""
        return [(int(p), int(o), key, " ".join(v)) for p, o, key, *v in self._lines("record")]

    def leave(self) -> None:
        self.process.stop()
        self.process.succeed()

    def _lines(self, kind: str) -> list[list[str]]:
        *complete, _being_written = self.process.stdout.split("\n")
        return [words[1:] for line in complete if (words := line.split())[:1] == [kind]]


def kcat(processes: Processes, bootstrap: str, *args: object, stdin: bytes = b"") -> str:
    """Runs kcat to its end, and gives its output."""
    program, env = shutil.which("kcat"), {}
    if program is None:
        home = TOOLS / "kcat" / "usr"
        program = str(home / "bin" / "kcat")
        env["LD_LIBRARY_PATH"] = os.pathsep.join(str(path) for path in home.glob("lib/*"))
    command = [program, "-b", bootstrap, *args]
    return processes.start("kcat", command, stdin=stdin, env=env).succeed().stdout
