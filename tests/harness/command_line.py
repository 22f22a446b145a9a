"""amphour's client commands, pointed at one server."""

import json
import os
import pty
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from harness.amphour import Amphour
from harness.process import Process
from harness.waiting import PATIENCE


class CommandLine:
    """A command is given as it would be typed after `amphour`, with any more words after it."""

    def __init__(self, amphour: Amphour, kafka: str, http: str | None = None) -> None:
        self.kafka = kafka
        self._amphour = amphour
        self._env = {
            "AMPHOUR_BOOTSTRAP_SERVER": kafka,
            "AMPHOUR_URL": http or kafka,
            "AMPHOUR_CONNECT_TIMEOUT": str(int(PATIENCE * 1000)),
        }

    def start(self, command: str, *words: object, stdin: bytes = b"") -> Process:
        return self._amphour.processes.start(
            "amphour", self._argv(command, words), env=self._env, stdin=stdin
        )

    def run(self, command: str, *words: object, stdin: bytes = b"") -> str:
        """The output of a command that must succeed."""
        return self.start(command, *words, stdin=stdin).succeed().stdout

    def json(self, command: str, *words: object) -> Any:
        return json.loads(self.run(command, *words, "--json"))

    def records(self, topic: str, *words: object) -> list[Any]:
        """All that the topic holds now."""
        lines = self.run("consume --from-beginning --until-end --json --topic", topic, *words)
        return [json.loads(line) for line in lines.splitlines()]

    def fail(self, status: int, command: str, *words: object, stdin: bytes = b"") -> str:
        """The error message of a command that must end with this status."""
        process = self.start(command, *words, stdin=stdin)
        if process.wait() != status:
            raise ChildProcessError(f"{command} exited with {process.status}:\n{process.stderr}")
        return process.stderr

    @contextmanager
    def piped(
        self, command: str, *words: object, stdin: int = subprocess.PIPE, out: int = subprocess.PIPE
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Runs a command on pipes that the test works by itself."""
        argv = [str(word) for word in self._argv(command, words)]
        with subprocess.Popen(argv, env=self._env, stdin=stdin, stdout=out, stderr=out) as child:
            try:
                yield child
            finally:
                child.kill()

    def on_terminal(self, command: str, *words: object) -> str:
        """All that a command sends to a terminal, whatever its status."""
        screen, terminal = pty.openpty()
        shown = b""
        with open(screen, "rb", buffering=0) as reader, self.piped(command, *words, out=terminal):
            os.close(terminal)
            # Linux reports the end of a terminal as an error.
            with suppress(OSError):
                while chunk := reader.read(1 << 16):
                    shown += chunk
        return shown.decode().replace("\r\n", "\n")

    def _argv(self, command: str, words: tuple[object, ...]) -> list[object]:
        return [self._amphour.binary, *shlex.split(command), *words]
