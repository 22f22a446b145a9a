"""Three Apache Kafka nodes, and a way to them on which Produce requests can be held up."""

import socket
import struct
import threading
from collections.abc import Mapping
from contextlib import suppress

from confluent_kafka.admin import AdminClient

from harness.apache_kafka import Java, KafkaBroker, new_cluster_id
from harness.waiting import PATIENCE, free_port, wait_until

NODES = (1, 2, 3)
PRODUCE = 0
SESSION_SECONDS = 4


class Detour:
    """Forwards loopback ports to others. While it is shut, Produce requests wait in it, and go on
    when it opens even if their client has gone."""

    def __init__(self) -> None:
        self.held = 0
        self.acks: set[int] = set()
        self._open = threading.Event()
        self._open.set()
        self._count = threading.Lock()
        self._listeners: list[socket.socket] = []

    def add(self, target: int) -> int:
        listener = socket.create_server(("127.0.0.1", free_port()))
        self._listeners.append(listener)
        threading.Thread(target=self._accept, args=(listener, target), daemon=True).start()
        return int(listener.getsockname()[1])

    def shut(self) -> None:
        self._open.clear()

    def open(self) -> None:
        """Returns once Kafka has dealt with all that was held."""
        self._open.set()
        wait_until(lambda: self.held == 0, "answers to the requests that were held")

    def close(self) -> None:
        self._open.set()
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()

    def _accept(self, listener: socket.socket, target: int) -> None:
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                threading.Thread(target=self._carry, args=(client, target), daemon=True).start()

    def _carry(self, client: socket.socket, target: int) -> None:
        """One request at a time, which is how Kafka takes them anyway."""
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", target)) as kafka:
            while request := _frame(client):
                is_produce = struct.unpack_from(">h", request, 4)[0] == PRODUCE
                if is_produce:
                    # After the client's id come no tags and no transactional id.
                    (name_bytes,) = struct.unpack_from(">h", request, 12)
                    self.acks.add(struct.unpack_from(">h", request, 16 + name_bytes)[0])
                is_held = is_produce and not self._open.is_set()
                with self._count:
                    self.held += is_held
                try:
                    if is_held:
                        self._open.wait()
                    kafka.sendall(request)
                    answer = _frame(kafka)
                finally:
                    with self._count:
                        self.held -= is_held
                if not answer:
                    return
                client.sendall(answer)


def _frame(source: socket.socket) -> bytes:
    length = source.recv(4, socket.MSG_WAITALL)
    return length and length + source.recv(int.from_bytes(length), socket.MSG_WAITALL)


class KafkaCluster:
    """Each node is a broker and a controller. A client that starts from `kafka` reaches them
    directly, and one that starts from `by_detour` stays on the detour."""

    def __init__(self, java: Java, settings: Mapping[str, object]) -> None:
        self.detour = Detour()
        direct, behind, quorum = ({node: free_port() for node in NODES} for _ in range(3))
        front = {node: self.detour.add(behind[node]) for node in NODES}
        self.kafka = ",".join(f"127.0.0.1:{port}" for port in direct.values())
        self.by_detour = ",".join(f"127.0.0.1:{port}" for port in front.values())
        cluster_id = new_cluster_id()

        def format_node(node: int) -> KafkaBroker:
            plain, control = f"127.0.0.1:{direct[node]}", f"127.0.0.1:{quorum[node]}"
            both = f"PLAINTEXT://{plain},CONTROLLER://{control},DETOUR://127.0.0.1:"
            own = {
                "node.id": node,
                "listeners": f"{both}{behind[node]}",
                "advertised.listeners": f"{both}{front[node]}",
                "listener.security.protocol.map": ",".join(
                    f"{name}:PLAINTEXT" for name in ("PLAINTEXT", "CONTROLLER", "DETOUR")
                ),
                "controller.quorum.voters": ",".join(
                    f"{each}@127.0.0.1:{port}" for each, port in quorum.items()
                ),
                "default.replication.factor": 3,
                "min.insync.replicas": 2,
                "offsets.topic.replication.factor": 3,
                "transaction.state.log.replication.factor": 3,
                "transaction.state.log.min.isr": 2,
                "transaction.state.log.num.partitions": 3,
                "broker.session.timeout.ms": SESSION_SECONDS * 1000,
                "replica.fetch.backoff.ms": 100,
                "replica.fetch.wait.max.ms": 100,
            }
            return KafkaBroker(java, {**own, **settings}, cluster_id)

        self.nodes = {node: format_node(node) for node in NODES}
        for broker in self.nodes.values():
            broker.launch()
        for broker in self.nodes.values():
            broker.wait_until_started()
        self.admin = AdminClient({"bootstrap.servers": self.kafka, "log_level": 0})

    def leader(self, topic: str, partition: int = 0) -> KafkaBroker:
        def find() -> KafkaBroker | None:
            found = self.admin.list_topics(timeout=PATIENCE).topics.get(topic)
            return self.nodes.get(found.partitions[partition].leader) if found else None

        return wait_until(find, f"a leader of {topic}")

    def wait_until_in_sync(self) -> None:
        def is_in_sync() -> bool:
            topics = self.admin.list_topics(timeout=PATIENCE).topics.values()
            return all(
                len(p.isrs) == len(p.replicas) for t in topics for p in t.partitions.values()
            )

        wait_until(is_in_sync, "every replica to catch up")
