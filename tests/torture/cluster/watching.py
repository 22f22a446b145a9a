"""Who leads what, from the Metadata of all the nodes."""

import struct
import threading
import time
from contextlib import suppress

from harness.cluster import Metadata, Placement, ask_for_metadata
from torture.events import Led
from torture.history import Recorder

INTERVAL = 0.2


def by_partition(metadata: Metadata) -> dict[str, Placement]:
    return {
        f"{topic}-{index}": placement
        for topic, placements in metadata.topics.items()
        for index, placement in enumerate(placements)
    }


class Watch:
    """Each node is asked by a thread of its own, since any of them may hang."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._lock = threading.Lock()
        self._noted: set[tuple[str, int, int]] = set()
        self._latest: dict[str, Placement] = {}

    def follow(self, node: int, address: str) -> None:
        threading.Thread(target=self._poll, args=[node, address], daemon=True).start()

    def latest(self) -> dict[str, Placement]:
        """Each partition in the highest epoch that has had a leader, as that leader last saw it."""
        with self._lock:
            return dict(self._latest)

    def led_by(self, node: int) -> set[str]:
        return {name for name, placement in self.latest().items() if placement.leader == node}

    def _poll(self, node: int, address: str) -> None:
        while True:
            # A node that is killed leaves its answer short.
            with suppress(OSError, struct.error):
                self._learn(node, by_partition(ask_for_metadata(address)))
            time.sleep(INTERVAL)

    def _learn(self, node: int, placements: dict[str, Placement]) -> None:
        with self._lock:
            for name, seen in placements.items():
                if seen.leader < 0:
                    continue
                if (term := (name, seen.leader, seen.epoch)) not in self._noted:
                    self._noted.add(term)
                    self._recorder.note(Led(f"node-{node}", *term))
                known = self._latest.setdefault(name, seen)
                if seen.epoch > known.epoch or (seen.epoch == known.epoch and seen.leader == node):
                    self._latest[name] = seen
