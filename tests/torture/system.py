"""The system under test: brokers, each on a disk of its own, and the AMPS that feeds them."""

import os
import resource
import shutil
import signal
import socket
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random

from harness import Amphour, Broker, Processes
from harness.disk import fill, small_disk
from harness.paths import amphour_binary
from harness.rest import Rest
from torture.events import BrokerEnded
from torture.history import Recorder

QUEUE = "amps.queue"
AMPS_CONFIG = f"""
[[topic]]
name = "{QUEUE}"
queue = {{ max_backlog = 200 }}
"""

# Rolls, checkpoints, compaction and expiry come every few seconds, so that faults meet them.
SETTINGS = {
    "auto.create.topics.enable": "false",
    "log.roll.ms": 15_000,
    "log.roll.jitter.ms": 10_000,
    "log.index.size.max.bytes": 65_536,
    "log.flush.offset.checkpoint.interval.ms": 2000,
    "log.initial.task.delay.ms": 500,
    "log.retention.check.interval.ms": 2000,
    "log.cleaner.backoff.ms": 1000,
    "log.segment.delete.delay.ms": 500,
    "transaction.state.log.num.partitions": 2,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.session.timeout.ms": 6000,
}


class Node:
    """A broker, and what can be done to it. The end of each of its processes is noted."""

    def __init__(
        self,
        name: str,
        amphour: Amphour,
        recorder: Recorder,
        seed: int,
        seconds: float,
        args: Sequence[str] = (),
    ) -> None:
        self.name = name
        self._recorder = recorder
        self._chance = Random(f"{seed} {name}")
        self._args = args
        self._disk = small_disk(amphour.processes, mebibytes=64 + int(seconds / 5))
        self._broker = Broker(amphour, [], self._disk / "data", None)
        self._running = False
        self._log_read = 0

    @property
    def kafka(self) -> str:
        return self._broker.kafka

    @property
    def http(self) -> str:
        return self._broker.http

    @property
    def port(self) -> int:
        return self._broker.port

    @property
    def data_dir(self) -> Path:
        return self._broker.data_dir

    def launch(self) -> None:
        """Starts it, under either durability: both promise the same short of a power cut."""
        sets = [f"--set={key}={value}" for key, value in SETTINGS.items()]
        durability = self._chance.choice(["disk", "os"])
        self._broker.args = ["--exit-with-parent", f"--durability={durability}", *sets, *self._args]
        self._broker.launch()
        self._running, self._log_read = True, 0

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def wait_until_ready(self) -> None:
        self._broker.wait_until_ready()

    def kill(self) -> None:
        self._end(signal.SIGKILL, -signal.SIGKILL)

    def stop(self) -> None:
        self._end(signal.SIGTERM, 0)

    def _end(self, how: signal.Signals, expected: int) -> None:
        if not self._running:
            return
        process, alive = self._broker.process, self.is_alive()
        process.send_signal(how)
        status = process.wait()
        self._running = False
        with process.stderr_path.open(errors="replace") as log:
            panics = [line.strip() for line in log if "panicked" in line]
        self._recorder.note(BrokerEnded(self.name, status, expected if alive else None, panics))

    def is_alive(self) -> bool:
        return self._broker.process.status is None

    def pause(self) -> None:
        self._broker.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._broker.process.send_signal(signal.SIGCONT)

    def fill_disk(self, leaving: int) -> None:
        fill(self._disk, leaving)

    def free_disk(self) -> None:
        (self._disk / "ballast").unlink()

    def limit_descriptors(self, limit: int) -> int:
        """Gives the limit that it had."""
        pid = self._broker.process.pid
        soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, hard))
        return soft

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self._broker.process.pid}/fd"))

    def connections(self) -> int:
        """How many Kafka clients are connected."""
        table = Path(f"/proc/{self._broker.process.pid}/net/tcp").read_text()
        rows = (line.split() for line in table.splitlines())
        established = "01"
        return sum(r[1].endswith(f":{self._broker.port:04X}") and r[3] == established for r in rows)

    def answers_within(self, seconds: float) -> bool:
        host, _, port = self.http.rpartition(":")
        try:
            with socket.create_connection((host, int(port)), seconds) as connection:
                connection.sendall(f"GET /healthz HTTP/1.0\r\nHost: {self.http}\r\n\r\n".encode())
                return bool(connection.recv(1))
        except TimeoutError:
            return False

    def new_log_lines(self) -> list[str]:
        """What it has logged since the last call."""
        with self._broker.process.stderr_path.open("rb") as log:
            log.seek(self._log_read)
            text = log.read()
        whole = text[: text.rfind(b"\n") + 1]
        self._log_read += len(whole)
        return whole.decode(errors="replace").splitlines()

    def save_data(self, directory: Path) -> None:
        """Copies its data, which would otherwise go with its disk."""
        if self._broker.data_dir.exists():
            subprocess.run(["cp", "-a", self._broker.data_dir, directory / self.name], check=True)


class System(ABC):
    nodes: Sequence[Node]

    def __init__(self, processes: Processes) -> None:
        # A copy, so that a build during the run does not change what is restarted.
        self._binary = Path(shutil.copy(amphour_binary(), processes.new_directory("bin")))
        config = processes.directory / "amps.toml"
        config.write_text(AMPS_CONFIG)
        amphour = Amphour(processes, self._binary)
        self.amps = amphour.amps_sim(f"--config={config}", "--exit-with-parent")

    @property
    def bootstrap(self) -> str:
        return ",".join(node.kafka for node in self.nodes)

    def add_connector(self, name: str, config: Mapping[str, object]) -> None:
        Rest(self.nodes[0].http).create(name, config)

    def restart(self) -> None:
        """Kills all the brokers before it starts any."""
        for step in (Node.kill, Node.launch, Node.wait_until_ready):
            for node in self.nodes:
                step(node)

    @abstractmethod
    def target(self, fault: str, chance: Random) -> tuple[Node, str]:
        """The broker to strike, and what it is."""

    @abstractmethod
    def settle(self) -> None:
        """Waits until the brokers have got over the faults so far."""

    @abstractmethod
    def stop(self) -> None:
        """The clean end of a run."""


class LoneBroker(System):
    def __init__(self, processes: Processes, recorder: Recorder, seed: int, seconds: float) -> None:
        super().__init__(processes)
        self.nodes = [Node("broker", Amphour(processes, self._binary), recorder, seed, seconds)]

    def target(self, fault: str, chance: Random) -> tuple[Node, str]:
        return chance.choice(self.nodes), "the only broker"

    def settle(self) -> None:
        self.nodes[0].wait_until_ready()

    def stop(self) -> None:
        self.nodes[0].stop()
