"""The history's file: a line with its version, then a JSON object for each event."""

import json
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from torture.events import Event

HEADER = "amphour torture history 1\n"
KINDS = {kind.__name__: kind for kind in Event.__subclasses__()}


class Recorder:
    """Puts the events of all threads in one order."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("x", buffering=1)
        self._file.write(HEADER)
        self._changed = threading.Condition()
        self._by_author: Counter[tuple[str, str]] = Counter()
        self._by_kind: Counter[str] = Counter()

    def note(self, event: Event) -> None:
        kind = type(event).__name__
        line = {"at": round(time.time(), 4), "event": kind, **vars(event)}
        with self._changed:
            # A workload that hangs can outlive the run.
            if not self._file.closed:
                self._file.write(json.dumps(line, separators=(",", ":")) + "\n")
            self._by_author[event.by, kind] += 1
            self._by_kind[kind] += 1
            self._changed.notify_all()

    def count(self, by: str, kind: str) -> int:
        with self._changed:
            return self._by_author[by, kind]

    def await_next(self, kind: type[Event], timeout: float) -> None:
        with self._changed:
            before = self._by_kind[kind.__name__]
            self._changed.wait_for(lambda: self._by_kind[kind.__name__] > before, timeout)

    def close(self) -> None:
        with self._changed:
            self._file.close()


class History:
    """The events in a file. Each iteration reads it anew, so they are never all in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __iter__(self) -> Iterator[Event]:
        with self._path.open() as lines:
            if lines.readline() != HEADER:
                raise ValueError(f"{self._path} does not begin with {HEADER!r}")
            for number, line in enumerate(lines, 2):
                try:
                    fields = json.loads(line)
                    del fields["at"]
                    event = KINDS[fields.pop("event")](**fields)
                except (ValueError, KeyError, TypeError) as error:
                    raise ValueError(f"{self._path}:{number} is no event: {error}") from error
                yield event
