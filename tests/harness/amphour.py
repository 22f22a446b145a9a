"""The amphour binary."""

import json
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.amps import Publisher
from harness.paths import amphour_binary
from harness.process import Process, Processes
from harness.waiting import PATIENCE, free_port


class Amphour:
    """Runs the binary's commands."""

    def __init__(self, processes: Processes, binary: Path | None = None) -> None:
        self.binary = binary or amphour_binary()
        self.processes = processes

    def start(self, *args: object, env: Mapping[str, str] | None = None) -> Process:
        return self.processes.start("amphour", [self.binary, *args], env=env)

    def run(self, *args: object, env: Mapping[str, str] | None = None) -> Process:
        """Runs a command to its end, whatever its status."""
        process = self.start(*args, env=env)
        process.wait()
        return process

    def serve(
        self,
        *args: object,
        data_dir: Path | None = None,
        settings: Mapping[str, object] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> "Broker":
        """Starts `amphour serve ARGS` on free ports and waits until it is ready."""
        sets = [f"--set={key}={value}" for key, value in (settings or {}).items()]
        broker = Broker(self, [*args, *sets], data_dir, env)
        broker.start()
        return broker

    def amps_sim(self, *args: object, port: int | None = None) -> "AmpsSim":
        """Starts `amphour amps-sim ARGS` and waits until it listens."""
        sim = AmpsSim(self, args, port or free_port())
        sim.start()
        return sim

    def connector_file(self, name: str, config: Mapping[str, object]) -> Path:
        """Writes a connector file in Kafka Connect's JSON shape."""
        path = self.processes.new_directory("connector") / f"{name}.json"
        path.write_text(json.dumps({"name": name, "config": config}, indent=2))
        return path


class Broker:
    """`amphour serve`. It keeps its ports and its data from one start to the next.

    `kafka`, `http` and `listeners` are the HOST:PORT addresses from its ready file.
    """

    process: Process
    kafka: str
    http: str
    listeners: list[str]

    def __init__(
        self,
        amphour: Amphour,
        args: Sequence[object],
        data_dir: Path | None,
        env: Mapping[str, str] | None,
    ) -> None:
        home = amphour.processes.new_directory("broker")
        self.args = list(args)
        self.data_dir = data_dir or home / "data"
        self.port = free_port()
        self._http_port = free_port()
        self._amphour = amphour
        self._env = env
        self._ready_file = home / "ready.json"

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        self._ready_file.unlink(missing_ok=True)
        self.process = self._amphour.start(
            "serve",
            f"--data-dir={self.data_dir}",
            f"--listen={self._amphour.processes.address}:{self.port}",
            f"--http={self._amphour.processes.address}:{self._http_port}",
            f"--ready-file={self._ready_file}",
            *self.args,
            env=self._env,
        )

    def wait_until_ready(self) -> None:
        self.process.wait_until(self._ready_file.exists, "the ready file")
        ready = json.loads(self._ready_file.read_text())
        self.kafka, self.http = ready["kafka"], ready["http"]
        self.listeners = ready["listeners"]

    def stop(self) -> None:
        """Shuts down with SIGTERM, and requires status 0."""
        self.process.stop()
        self.process.succeed()

    def kill(self) -> None:
        """kill -9."""
        self.process.kill()

    def kill_and_restart(self) -> None:
        self.kill()
        self.start()


class AmpsSim:
    """`amphour amps-sim`. It keeps its port from one start to the next.

    `ready` is its ready file, which has `replica_uri` if it was started with `--replica`.
    """

    process: Process
    ready: dict[str, str]

    def __init__(self, amphour: Amphour, args: Sequence[object], port: int) -> None:
        self.args = list(args)
        self.port = port
        self._host = amphour.processes.address
        self.uri = f"tcp://{self._host}:{port}/amps/json"
        self._amphour = amphour
        self._ready_file = amphour.processes.new_directory("amps-sim") / "ready.json"

    def start(self) -> None:
        self._ready_file.unlink(missing_ok=True)
        self.process = self._amphour.start(
            "amps-sim",
            f"--listen={self._host}:{self.port}",
            "--control=127.0.0.1:0",
            f"--ready-file={self._ready_file}",
            *self.args,
        )
        self.process.wait_until(self._ready_file.exists, "the simulator's ready file")
        self.ready = json.loads(self._ready_file.read_text())

    def control(self, do: str, **fields: object) -> Any:
        """Makes a control request, such as `control("drop", after=100)`, and returns its answer."""
        port = int(self.ready["control"].rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port), timeout=PATIENCE) as connection:
            connection.sendall(json.dumps({"do": do, **fields}).encode() + b"\n")
            with connection.makefile("rb") as answers:
                answer = json.loads(answers.readline())
        if "error" in answer:
            raise ValueError(answer["error"])
        return answer["ok"]

    def kill(self) -> None:
        self.process.kill()

    def publisher(self, client_name: str = "publisher", **logon: str) -> Publisher:
        return Publisher(self.port, client_name, self._host, **logon)
