"""Finds the binary, and runs one of its servers as a child that cannot outlive this process."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, Self

# Only a failure waits this long, so it can be generous to a loaded machine.
PATIENCE_SECONDS = 60.0
LOG_TAIL_BYTES = 64 << 10


class AmphourError(Exception):
    """A server could not start, has died, or refused a request."""


def find_binary() -> Path:
    """AMPHOUR_BIN, or else the binary that was installed with this package, or else the PATH's."""
    if named := os.environ.get("AMPHOUR_BIN"):
        return Path(shutil.which(named) or named).absolute()
    # The PATH has our own only in a virtual environment that has been activated.
    for distribution in metadata.distributions(name="amphour"):
        for file in distribution.files or ():
            if file.name == "amphour" and (path := Path(file.locate())).is_file():
                return path.resolve()
    if found := shutil.which("amphour"):
        return Path(found)
    raise AmphourError("there is no amphour binary; put one on the PATH, or set AMPHOUR_BIN")


class Server:
    """A running command of the binary. Leaving its `with` block ends it."""

    def __init__(self, command: str, flags: Sequence[str], args: Sequence[str]) -> None:
        if isinstance(args, str):
            raise TypeError(f"args is a list of flags, like {args.split()!r}")
        binary = find_binary()
        self._name = f"amphour {command}"
        # A file never fills up as a pipe does, and one without a name is never left behind.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # Variables meant for a real broker, such as AMPHOUR_DATA_DIR, would change this one.
        env = {
            k: v
            for k, v in os.environ.items()
            if k == "AMPHOUR_LOG" or not k.startswith("AMPHOUR_")
        }
        with tempfile.TemporaryDirectory(prefix="amphour-ready-") as directory:
            ready_file = Path(directory, "ready.json")
            ours = ["--exit-with-parent", f"--ready-file={ready_file}"]
            try:
                self._process = subprocess.Popen(
                    [binary, command, *ours, *flags, *args],
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=self._log,
                    # Ctrl-C must not take the server from a debugger, or from other teardowns.
                    start_new_session=True,
                )
            except OSError as error:
                self._log.close()
                hint = "AMPHOUR_BIN chooses the binary"
                raise AmphourError(f"cannot run {binary}: {error.strerror} ({hint})") from None
            try:
                self._ready = self._read_when_ready(ready_file)
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        """The id of its process."""
        return self._process.pid

    @property
    def log(self) -> str:
        """The end of what it has logged. AMPHOUR_LOG=debug makes it say more."""
        if self._log.closed:
            return self._last_log
        # The child shares the file's position, so this must not seek.
        file = self._log.fileno()
        start = max(0, os.fstat(file).st_size - LOG_TAIL_BYTES)
        return os.pread(file, LOG_TAIL_BYTES, start).decode(errors="replace")

    def close(self) -> None:
        """Ends it, and with it all that it stores. Closing twice does no harm."""
        self._process.terminate()
        try:
            self._process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._last_log = self.log
        self._log.close()

    def _read_when_ready(self, ready_file: Path) -> dict[str, Any]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not ready_file.exists():
            if self._process.poll() is not None:
                raise self._failure("could not start")
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {PATIENCE_SECONDS:.0f} s")
            time.sleep(0.001)
        ready: dict[str, Any] = json.loads(ready_file.read_text())
        return ready

    def _failure(self, what: str) -> AmphourError:
        match self._process.poll():
            case None:
                state = "it is still running"
            case status if status < 0:
                state = f"it was ended by signal {-status}"
            case status:
                state = f"it exited with status {status}"
        return AmphourError(f"{self._name} {what}; {state}\n{self.log[-4000:]}".rstrip())
