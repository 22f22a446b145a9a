"""etcd, and amphour nodes that it coordinates."""

import shutil
import signal
import ssl
import struct
import urllib.request
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from harness.amphour import Amphour, Broker
from harness.certificates import Certificates
from harness.paths import etcd_program
from harness.process import Process, Processes
from harness.sockets import connect
from harness.waiting import PATIENCE, free_port, wait_until

QUICK = {"broker.session.timeout.ms": 2000, "replica.lag.time.max.ms": 3000}


class EtcdMember:
    """One etcd process. It keeps its ports and its data from one start to the next."""

    process: Process

    def __init__(self, processes: Processes, scheme: str) -> None:
        self.data_dir = processes.new_directory("etcd") / "data"
        self.name = self.data_dir.parent.name
        self.url = f"{scheme}://{processes.address}:{free_port()}"
        self.peer_url = f"http://{processes.address}:{free_port()}"
        self.args: list[object] = []
        self._processes = processes

    def launch(self) -> None:
        command = [
            etcd_program("etcd"),
            f"--name={self.name}",
            f"--data-dir={self.data_dir}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={self.peer_url}",
            f"--initial-advertise-peer-urls={self.peer_url}",
            "--heartbeat-interval=50",
            "--election-timeout=500",
            "--logger=zap",
            "--log-level=warn",
        ]
        self.process = self._processes.start("etcd", [*command, *self.args])


class Etcd:
    """A running etcd. With `certificates` it has TLS, and wants a certificate from each client.

    With `hosts`, each of those starts one member.
    """

    def __init__(
        self,
        processes: Processes,
        *args: object,
        size: int = 1,
        certificates: Certificates | None = None,
        hosts: Sequence[Processes] = (),
    ) -> None:
        scheme = "https" if certificates else "http"
        self.members = [EtcdMember(host, scheme) for host in hosts or [processes] * size]
        self.url = ",".join(member.url for member in self.members)
        self._processes = processes
        self._ctl_args: list[object] = [f"--endpoints={self.url}"]
        self._tls: ssl.SSLContext | None = None
        peers = ",".join(f"{member.name}={member.peer_url}" for member in self.members)
        flags = [f"--initial-cluster={peers}", *args]
        if certificates:
            # With logins on, etcd's gateway refuses a client's certificate that has a common name.
            self.client = client = certificates.authority.issue("/O=amphour")
            ca, server = certificates.ca, certificates.server
            flags += [f"--cert-file={server.certificate}", f"--key-file={server.key}"]
            flags += ["--client-cert-auth", f"--trusted-ca-file={ca}"]
            self._ctl_args += [f"--cacert={ca}", f"--cert={client.certificate}"]
            self._ctl_args += [f"--key={client.key}"]
            self._tls = ssl.create_default_context(cafile=ca)
            self._tls.load_cert_chain(client.certificate, client.key)
        for member in self.members:
            member.args = flags
        self.start()

    def start(self) -> None:
        """Starts the members that are not running, and waits until all answer."""
        for member in self.members:
            if not hasattr(member, "process") or member.process.status is not None:
                member.launch()
        for member in self.members:
            self._wait_for(member)

    def kill(self) -> None:
        for member in self.members:
            member.process.kill()

    def restart(self) -> None:
        self.kill()
        self.start()

    def ctl(self, *args: object, stdin: bytes = b"") -> str:
        """Runs etcdctl, and gives its output."""
        patience = [f"--dial-timeout={PATIENCE}s", f"--command-timeout={PATIENCE}s"]
        command = [etcd_program("etcdctl"), *self._ctl_args, *patience, *args]
        return self._processes.start("etcdctl", command, stdin=stdin).succeed().stdout

    def _wait_for(self, member: EtcdMember) -> None:
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self._tls)
        )

        def is_healthy() -> bool:
            with suppress(OSError), opener.open(f"{member.url}/health", timeout=5):
                return True
            return False

        member.process.wait_until(is_healthy, "etcd to have a leader")


class Node(Broker):
    """A broker in a cluster."""

    id: int
    is_paused = False

    @property
    def is_running(self) -> bool:
        return hasattr(self, "process") and self.process.status is None and not self.is_paused

    def launch(self) -> None:
        self.is_paused = False
        super().launch()

    def restart(self) -> None:
        """Stops it cleanly and starts it again."""
        self.stop()
        self.start()

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)
        self.is_paused = True

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.is_paused = False

    def wipe(self) -> None:
        """Kills it and removes its data."""
        self.kill()
        shutil.rmtree(self.data_dir)


class Placement(NamedTuple):
    """A partition, as Metadata has it. `leader` is -1 if there is none."""

    leader: int
    epoch: int
    replicas: list[int]
    isr: set[int]


class Metadata(NamedTuple):
    brokers: dict[int, str]
    controller: int
    topics: dict[str, list[Placement]]


class Cluster:
    """Running nodes with the ids 1 to `size`, which `cluster[id]` gives.

    Each gets the flags in `args`, and `settings` on top of a short lease and a short lag limit.
    """

    def __init__(
        self,
        amphour: Amphour,
        *args: object,
        size: int = 3,
        settings: Mapping[str, object] | None = None,
        env: Mapping[str, str] | None = None,
        etcd: Etcd | None = None,
    ) -> None:
        self.etcd = etcd or Etcd(amphour.processes)
        self.nodes: dict[int, Node] = {}
        self._amphour = amphour
        self._args = [*args, *_flags({**QUICK, **(settings or {})})]
        self._env = env
        self.start(self.add(node_id) for node_id in range(1, size + 1))

    def __getitem__(self, node_id: int) -> Node:
        return self.nodes[node_id]

    def add(
        self, node_id: int, *args: object, settings: Mapping[str, object] | None = None
    ) -> Node:
        """One more node, not yet started. Its `data_dir` can still be changed."""
        own = [f"--node-id={node_id}", f"--etcd={self.etcd.url}"]
        flags = [*own, *self._args, *args, *_flags(settings or {})]
        node = self.nodes[node_id] = Node(self._amphour, flags, None, self._env)
        node.id = node_id
        return node

    def start(self, nodes: Iterable[Node]) -> None:
        """Starts these at once, and waits until every running node knows of them."""
        starting = list(nodes)
        for node in starting:
            node.launch()
        for node in starting:
            node.wait_until_ready()
        ids = {node.id for node in starting}
        self.wait_for_all(lambda seen: ids <= seen.brokers.keys(), f"nodes {ids} in Metadata")

    @property
    def running(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.is_running]

    @property
    def bootstrap(self) -> str:
        """The nodes that are running now."""
        return ",".join(f"127.0.0.1:{node.port}" for node in self.running)

    def create_topic(
        self,
        topic: str,
        partitions: int = 1,
        replicas: int | Sequence[Sequence[int]] = 3,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        """`replicas` is a count, or each partition's nodes. It waits until all are in sync."""
        config = {key: str(value) for key, value in (settings or {}).items()}
        if isinstance(replicas, int):
            new = NewTopic(topic, partitions, replicas, config=config)
        else:
            assignment = [list(each) for each in replicas]
            new = NewTopic(topic, len(assignment), replica_assignment=assignment, config=config)
        admin = AdminClient({"bootstrap.servers": self.bootstrap})
        admin.create_topics([new])[topic].result(PATIENCE)
        self.wait_until_in_sync(topic)

    def metadata(self, node_id: int | None = None) -> Metadata:
        """What one node says, by default the first that runs."""
        node = self.running[0] if node_id is None else self[node_id]
        return ask_for_metadata(f"127.0.0.1:{node.port}")

    def wait_for_all(self, holds: Callable[[Metadata], object], what: str) -> None:
        """Waits until something holds of the Metadata of every running node."""
        wait_until(lambda: all(holds(self.metadata(node.id)) for node in self.running), what)

    def wait_for(
        self, topic: str, holds: Callable[[Placement], object], what: str, partition: int = 0
    ) -> Placement:
        """Waits until the running nodes agree on a placement of which something holds."""

        def agreed() -> Placement | None:
            seen = [self.metadata(node.id).topics.get(topic, []) for node in self.running]
            first, *rest = (each[partition] if partition < len(each) else None for each in seen)
            return first if first and holds(first) and all(p == first for p in rest) else None

        return wait_until(agreed, f"{what} of {topic}-{partition}")

    def leader(self, topic: str, partition: int = 0) -> Node:
        """Waits until a running node leads."""
        running = {node.id for node in self.running}
        found = self.wait_for(topic, lambda p: p.leader in running, "a leader", partition)
        return self[found.leader]

    def wait_for_isr(self, topic: str, isr: Iterable[int], partition: int = 0) -> Placement:
        ids = set(isr)
        return self.wait_for(
            topic, lambda p: p.isr == ids and p.leader in ids, f"the in-sync set {ids}", partition
        )

    def wait_until_in_sync(self, topic: str) -> None:
        """Waits until every partition has a leader, and all of its replicas are in sync."""

        def is_in_sync(seen: Metadata) -> bool:
            found = seen.topics.get(topic)
            return bool(found and all(p.leader >= 0 and p.isr == set(p.replicas) for p in found))

        self.wait_for_all(is_in_sync, f"every replica of {topic} to be in sync")


def _flags(settings: Mapping[str, object]) -> list[str]:
    return [f"--set={key}={value}" for key, value in settings.items()]


def ask_for_metadata(address: str) -> Metadata:
    """Metadata v7 for all topics. A client library would choose for itself which node to ask."""
    request = struct.pack(">hhihi?", 3, 7, 0, -1, -1, False)
    with connect(address) as connection, connection.makefile("rb") as reply:
        connection.sendall(struct.pack(">i", len(request)) + request)

        def read(fields: str) -> tuple[Any, ...]:
            return struct.unpack(f">{fields}", reply.read(struct.calcsize(f">{fields}")))

        def text() -> str:
            return reply.read(max(read("h")[0], 0)).decode()

        def each() -> range:
            return range(read("i")[0])

        def ids() -> list[int]:
            return [read("i")[0] for _ in each()]

        _size, _correlation, _throttle = read("iii")
        brokers = {}
        for _ in each():
            (node_id,), host, (port,), _rack = read("i"), text(), read("i"), text()
            brokers[node_id] = f"{host}:{port}"
        _cluster_id, (controller,) = text(), read("i")
        topics = {}
        for _ in each():
            _error, name, _is_internal = read("h"), text(), read("?")
            partitions = {}
            for _ in each():
                _code, index, leader, epoch = read("hiii")
                replicas, isr, _offline = ids(), ids(), ids()
                partitions[index] = Placement(leader, epoch, replicas, set(isr))
            topics[name] = [partitions[index] for index in sorted(partitions)]
    return Metadata(brokers, controller, topics)
