"""The cluster under test."""

from collections.abc import Callable
from contextlib import suppress
from random import Random

from harness import Amphour, Etcd, wait_until
from harness.cluster import QUICK, Placement, ask_for_metadata
from harness.rest import Rest
from harness.waiting import PATIENCE
from torture import wire
from torture.cluster import files
from torture.cluster.network import Network
from torture.cluster.watching import Watch, by_partition
from torture.events import Settled, topic_of
from torture.history import Recorder
from torture.system import QUEUE, Node, System
from torture.workloads import BOOKMARK, COMMITTERS, COPIERS, TRANSACTIONAL_IDS
from torture.workloads.base import PARTITIONS, high_watermarks
from torture.workloads.probe import PROBES

SIZE = 3
SETTINGS = {
    **QUICK,
    "offsets.topic.num.partitions": 2,
    # Or leaders would gather on one node, and faults elsewhere would meet only followers.
    "leader.imbalance.check.interval.seconds": 20,
    # Only the run's own processes can reach the network that it is on.
    "http.allow.unauthenticated": "true",
}


class Cluster(System):
    def __init__(self, network: Network, recorder: Recorder, seed: int, seconds: float) -> None:
        super().__init__(network)
        self.recorder = recorder
        self.watch = Watch(recorder)
        self.etcd_hosts = [network.add_host(f"etcd-{number}") for number in range(1, SIZE + 1)]
        self.etcd = Etcd(network, hosts=self.etcd_hosts)
        settings = {**SETTINGS, "min.insync.replicas": 1 + seed % 2}
        args = [f"--etcd={self.etcd.url}", *(f"--set={k}={v}" for k, v in settings.items())]
        self.ids, self.hosts = {}, {}
        for number in range(1, SIZE + 1):
            host = network.add_host(f"node-{number}")
            own = [f"--node-id={number}", *args]
            node = Node(host.name, Amphour(host, self._binary), recorder, seed, seconds, own)
            self.ids[node], self.hosts[node] = number, host
            self.watch.follow(number, f"{host.address}:{node.port}")
        self.nodes = list(self.ids)

    def node(self, node_id: int) -> Node:
        return self.nodes[node_id - 1]

    def others(self, node: Node) -> list[Node]:
        return [other for other in self.nodes if other is not node]

    def view(self, node: Node) -> dict[str, Placement]:
        return by_partition(ask_for_metadata(node.kafka))

    def restart(self) -> None:
        self.etcd.start()
        super().restart()
        wait_until(
            lambda: all(len(ask_for_metadata(node.kafka).brokers) == SIZE for node in self.nodes),
            "the nodes to know of each other",
        )

    def target(self, fault: str, chance: Random) -> tuple[Node, str]:
        partition = f"{PROBES}-{chance.randrange(PARTITIONS)}"
        group = chance.choice([*COMMITTERS, *COPIERS])
        producer = chance.choice(TRANSACTIONAL_IDS)
        connector = chance.choice([BOOKMARK, QUEUE])
        asked = chance.choice(self.nodes)
        leader = f"the leader of {partition}"
        roles: dict[str, Callable[[], int]] = {
            leader: lambda: self.watch.latest()[partition].leader,
            f"the coordinator of {group}": (
                lambda: wire.find_coordinator(asked.kafka, wire.GROUP, group)
            ),
            f"the coordinator of {producer}": (
                lambda: wire.find_coordinator(asked.kafka, wire.TRANSACTION, producer)
            ),
            "the controller": lambda: ask_for_metadata(asked.kafka).controller,
            f"the owner of {connector}": lambda: self._owner(asked, connector),
        }
        role = chance.choice(list(roles))
        # The others strike any role, and so may leave no probe with a deposed leader.
        if fault == "depose" or (found := roles[role]()) < 0:
            role, found = leader, roles[leader]()
        return self.node(found), role

    def _owner(self, asked: Node, connector: str) -> int:
        reply = Rest(asked.http).send("GET", f"/connectors/{connector}/tasks/0/status")
        worker = reply.body.get("worker_id") if reply.status == 200 else None
        return next((self.ids[node] for node in self.nodes if node.http == worker), -1)

    def settle(self) -> None:
        """Waits until every node says that every partition is in sync on all of them."""
        views: dict[Node, dict[str, Placement]] = {}

        def is_whole() -> bool:
            views.update({node: self.view(node) for node in self.nodes})
            return not any(map(_lacking, views.values()))

        with suppress(TimeoutError):
            wait_until(is_whole, "all replicas to be in sync")
        for node, view in views.items():
            in_sync = {name: sorted(p.isr) if p.leader >= 0 else [] for name, p in view.items()}
            self.recorder.note(Settled(node.name, in_sync))
        if any(map(_lacking, views.values())):
            raise TimeoutError(f"{PATIENCE:.0f} s without a fault left replicas out of sync")

    def stop(self) -> None:
        """Stops the brokers, and notes what their files hold."""
        # Or each would move from node to node, and wait on the last for replicas that have gone.
        for connector in [BOOKMARK, QUEUE]:
            Rest(self.nodes[0].http).call("PUT", f"/connectors/{connector}/stop")
        # The brokers write markers and their own records to the last, and stop one by one.
        topics = {topic_of(name) for name in self.watch.latest()}
        ends = {
            f"{topic}-{index}": end
            for topic in topics
            for index, end in enumerate(high_watermarks(self.bootstrap, topic))
        }
        for node in self.nodes:
            node.stop()
        for name, end in ends.items():
            held = files.held_records if name.startswith("__") else files.held_batches
            for node in self.nodes:
                self.recorder.note(held(node.name, node.data_dir / name, end))


def _lacking(view: dict[str, Placement]) -> bool:
    return any(placement.leader < 0 or len(placement.isr) < SIZE for placement in view.values())
