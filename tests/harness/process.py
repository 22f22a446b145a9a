"""Child processes whose output is kept and which never outlive their test."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

from harness.waiting import PATIENCE, wait_until

T = TypeVar("T")


class Process:
    """A running program. Its output goes to files, so it never blocks on a full pipe."""

    def __init__(
        self,
        command: Sequence[object],
        files: Path,
        cwd: Path,
        env: Mapping[str, str],
        stdin: bytes,
    ) -> None:
        self.name = files.name
        self.stdout_path = files.with_name(f"{self.name}.out")
        self.stderr_path = files.with_name(f"{self.name}.err")
        stdin_path = files.with_name(f"{self.name}.in")
        stdin_path.write_bytes(stdin)
        # A developer's own AMPHOUR_* settings must not change what a test runs.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("AMPHOUR_")}
        with (
            stdin_path.open("rb") as source,
            self.stdout_path.open("wb") as out,
            self.stderr_path.open("wb") as err,
        ):
            self._child = subprocess.Popen(
                [str(word) for word in command],
                cwd=cwd,
                env={**inherited, **env},
                stdin=source,
                stdout=out,
                stderr=err,
            )
        self.pid = self._child.pid

    @property
    def status(self) -> int | None:
        """The exit status, or None while it runs."""
        return self._child.poll()

    @property
    def stdout(self) -> str:
        return self.stdout_path.read_text(encoding="utf-8", errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_path.read_text(encoding="utf-8", errors="replace")

    def wait(self, timeout: float = PATIENCE) -> int:
        return self._child.wait(timeout)

    def succeed(self, timeout: float = PATIENCE) -> Self:
        """Waits for the end, and requires status 0."""
        if (status := self.wait(timeout)) != 0:
            raise ChildProcessError(f"{self.name} exited with {status}:\n{self.stderr[-4000:]}")
        return self

    def wait_until(self, probe: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
        """Like `harness.wait_until`, but gives up at once if this process has ended."""

        def probe_while_alive() -> T | None:
            status = self.status
            if (result := probe()) or status is None:
                return result
            raise ChildProcessError(
                f"{self.name} exited with {status} before {what}:\n{self.stderr[-4000:]}"
            )

        return wait_until(probe_while_alive, what, timeout)

    def send_signal(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def stop(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        self.send_signal(signal.SIGTERM)
        return self.wait()

    def kill(self) -> None:
        """kill -9."""
        self._child.kill()
        self._child.wait()


class Processes:
    """Starts processes in one directory, and kills those that are left when it is closed."""

    address = "127.0.0.1"
    """Where the servers among them listen."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._started: list[Process] = []
        self._directories = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._started):
            process.kill()

    def start(
        self,
        name: str,
        command: Sequence[object],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
    ) -> Process:
        files = self.directory / "output" / f"{len(self._started)}-{name}"
        files.parent.mkdir(exist_ok=True)
        process = Process(command, files, cwd or self.directory, env or {}, stdin)
        self._started.append(process)
        return process

    def new_directory(self, name: str) -> Path:
        self._directories += 1
        path = self.directory / f"{name}-{self._directories}"
        path.mkdir()
        return path

    def last_words(self) -> list[tuple[str, str]]:
        """The end of what the latest processes wrote to standard error, for a failure report."""
        return [(p.name, text[-4000:]) for p in self._started[-6:] if (text := p.stderr)]
