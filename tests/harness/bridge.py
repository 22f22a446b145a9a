"""`amphour bridge`."""

import json
from pathlib import Path

from harness.amphour import Amphour
from harness.rest import Rest


class Bridge:
    """One instance, with a data directory of its own, as on another machine."""

    def __init__(self, amphour: Amphour, bootstrap: str, *args: object) -> None:
        home = amphour.processes.new_directory("bridge")
        self.ready_file: Path = home / "ready.json"
        self.process = amphour.start(
            "bridge",
            f"--bootstrap-server={bootstrap}",
            f"--data-dir={home / 'data'}",
            "--http=127.0.0.1:0",
            f"--ready-file={self.ready_file}",
            *args,
        )

    def rest(self, login: str | None = None) -> Rest:
        """Waits until it is ready."""
        self.process.wait_until(self.ready_file.exists, "the bridge's ready file")
        return Rest(json.loads(self.ready_file.read_text())["http"], login)

    def stop(self) -> None:
        """Shuts down with SIGTERM, and requires status 0."""
        self.process.stop()
        self.process.succeed()
