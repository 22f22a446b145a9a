"""Publishers to AMPS, and the connectors that bring their messages to the broker."""

import time

from harness import AmpsSim, consume
from harness.connectors import logged_source, plain_source
from torture.events import Acked, Sent
from torture.workloads.base import Context, Stage, Workload, value_of


def bookmark_connector(uri: str, topic: str) -> dict[str, str]:
    return {**logged_source(uri, topic), "keyField": "/key", "maxBatch": "20"}


def queue_connector(uri: str, topic: str) -> dict[str, str]:
    two_tasks = {"tasks.max": "2", "taskFilter": "%d > %d"}
    return {**plain_source(uri, topic), "isQueue": "y", "maxBacklog": "100", **two_tasks}


class Feed(Workload):
    """Two publishers take turns. What AMPS has acknowledged, the bridge owes to the topic."""

    stage = Stage.WRITERS
    goals = (Acked,)

    def __init__(self, context: Context, amps: AmpsSim, topic: str, ordered: bool) -> None:
        super().__init__(context, f"{topic}.feed")
        self._topic, self._ordered = topic, ordered
        self._publishers = {name: amps.publisher(name) for name in self.new_names(2)}
        self._published = 0

    def step(self) -> None:
        time.sleep(self.chance.uniform(0, 0.3))
        publisher = self.chance.choice(list(self._publishers))
        records = self.new_names(self.chance.choice([1, 2, 3, 25]))
        self.note(Sent(self.name, self._topic, records, publisher if self._ordered else None))
        self._publishers[publisher].publish(self._topic, map(value_of, records))
        self.note(Acked(self.name, [(record, None, None) for record in records]))
        self._published += len(records)

    def finish(self) -> None:
        for publisher in self._publishers.values():
            publisher.close()
        # Offsets would not tell when all are there: in a cluster, markers take some of them.
        for _ in consume(self.bootstrap, self._topic, self._published):
            pass
