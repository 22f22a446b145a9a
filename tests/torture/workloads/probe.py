"""A producer that never looks at Metadata."""

import select
import socket
import time
from collections import deque

from harness.sockets import connect
from parity.batches import TIME, batch
from torture import wire
from torture.events import Acked, ClientError, Probed, Refused, Sent
from torture.workloads.base import PARTITIONS, Context, Stage, Workload, value_of

PROBES = "probes"
INTERVAL = 0.15
TIMEOUT_MS = 1000
MOST_UNANSWERED = 100


class Probe(Workload):
    """Writes to every partition on one node with acks=all, whoever leads it.

    It does not wait for answers. So a leader that is paused or cut off is sent records after it has
    been deposed, and still holds some of them when it hears of that.
    """

    stage = Stage.WRITERS
    goals = (Probed,)

    def __init__(self, context: Context, node: int, address: str) -> None:
        super().__init__(context, f"probe.{node}")
        self._node, self._address = node, address
        self._connection: socket.socket | None = None
        self._connections = 0
        self._unanswered: deque[list[str]] = deque()
        self._received = b""

    def step(self) -> None:
        until = time.monotonic() + self.chance.uniform(0, 2 * INTERVAL)
        try:
            connection = self._connection or self._connect()
            if len(self._unanswered) < MOST_UNANSWERED:
                self._send(connection)
            while (left := until - time.monotonic()) > 0:
                if select.select([connection], [], [], left)[0]:
                    self._receive(connection)
        except OSError as error:
            self.note(ClientError(self.name, str(error)))
            self.finish()
            time.sleep(INTERVAL)

    def finish(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self._received = None, b""
        self._unanswered.clear()

    def _connect(self) -> socket.socket:
        self._connections += 1
        self._connection = connect(self._address)
        return self._connection

    def _send(self, connection: socket.socket) -> None:
        records, now = self.new_names(PARTITIONS), int(time.time() * 1000) - TIME
        batches = [batch(value_of(record), times=[now]) for record in records]
        partitions = {record: f"{PROBES}-{index}" for index, record in enumerate(records)}
        self.note(Sent(self.name, PROBES, records, stream=f"{self.name}/{self._connections}"))
        self.note(Probed(self.name, self._node, partitions))
        self._unanswered.append(records)
        connection.sendall(wire.produce_request(PROBES, batches, TIMEOUT_MS))

    def _receive(self, connection: socket.socket) -> None:
        if not (more := connection.recv(1 << 16)):
            raise ConnectionError("the broker hung up")
        self._received += more
        while len(self._received) >= (end := 4 + int.from_bytes(self._received[:4])):
            reply, self._received = self._received[4:end], self._received[end:]
            self._note_answer(self._unanswered.popleft(), wire.produce_outcomes(reply, PROBES))

    def _note_answer(self, records: list[str], outcomes: dict[int, tuple[int, int]]) -> None:
        acked, refused = Acked(self.name, []), Refused(self.name, {})
        for index, record in enumerate(records):
            code, offset = outcomes[index]
            if code:
                refused.records[record] = code
            else:
                acked.records.append((record, f"{PROBES}-{index}", offset))
        for event in (acked, refused):
            if event.records:
                self.note(event)
