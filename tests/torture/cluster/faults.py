"""What is done to a cluster.

As with one broker, a fault leaves every process running and the network whole, and gives the
evidence that it was felt. It does not wait for replicas to catch up, so the next meets them at it.
"""

import shutil
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from random import Random

from harness import wait_until
from torture import faults, wire
from torture.cluster import files
from torture.cluster.network import Route, between, dropping
from torture.cluster.system import Cluster
from torture.events import topic_of
from torture.faults import OVERTIME, Aim, Fault
from torture.system import Node
from torture.workloads import probe

ClusterFault = Callable[[Cluster, Node, Random, Aim], str | None]

LEASE_LOST = "cannot renew this node's lease"


class Effect:
    """Compares the cluster with how it was when this was made."""

    def __init__(self, cluster: Cluster, node: Node) -> None:
        self._watch, self._node = cluster.watch, cluster.ids[node]
        self._before = cluster.watch.latest()
        self._led = cluster.watch.led_by(self._node)

    def deposed(self) -> str | None:
        """Waits until the node leads nothing, and is not counted on as a follower."""
        if not self._led:
            return self.shrunk()
        gone = _soon(lambda: not self._watch.led_by(self._node))
        return f"{len(self._led)} partitions got new leaders" if gone else None

    def shrunk(self) -> str | None:
        def names() -> list[str]:
            now = self._watch.latest()
            return [name for name, earlier in self._before.items() if earlier.isr - now[name].isr]

        return f"{len(names())} in-sync sets shrank" if _soon(names) else None

    def moved(self) -> str | None:
        def names() -> list[str]:
            now = self._watch.latest()
            return [name for name, was in self._before.items() if was.leader != now[name].leader]

        return f"{len(names())} partitions got new leaders" if _soon(names) else None


# Processes


def kill(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """It is back either before its lease has ended, or only after others have taken over."""
    if chance.random() < 0.5:
        return faults.kill(node, chance, aim)
    effect = Effect(cluster, node)
    aim()
    node.kill()
    bite = _linger(effect.deposed(), chance)
    node.start()
    return bite


def pause(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """It wakes as a leader that has been deposed, with requests waiting."""
    effect = Effect(cluster, node)
    aim()
    node.pause()
    try:
        return _linger(effect.deposed(), chance)
    finally:
        node.resume()


def kill_all(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """Sometimes etcd too. They return one by one, in any order."""
    connections, with_etcd = node.connections(), chance.random() < 0.3
    aim()
    for each in cluster.nodes:
        each.kill()
    if with_etcd:
        cluster.etcd.restart()
    for each in chance.sample(cluster.nodes, len(cluster.nodes)):
        time.sleep(chance.choice([0, 0, 1, 3]))
        each.start()
    return f"{connections} connections were cut" if connections else None


# The network


def partition(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """From one other broker or both. All still reach etcd, so nobody's lease ends."""
    peers = chance.sample(cluster.others(node), chance.choice([1, 2]))
    routes = between(cluster.hosts[node], (cluster.hosts[peer] for peer in peers))
    return _drop(routes, Effect(cluster, node).shrunk, chance, aim)


def one_way(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """Loses its packets to the others, or theirs to it, or only those of the calls one way."""
    pairs = [(node, peer) for peer in cluster.others(node)]
    if chance.random() < 0.5:
        pairs = [(peer, node) for node, peer in pairs]
    only_calls, hosts = chance.random() < 0.5, cluster.hosts
    routes = [Route(hosts[a], hosts[b], b.port if only_calls else None) for a, b in pairs]
    return _drop(routes, Effect(cluster, node).shrunk, chance, aim)


def no_etcd(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """Clients and the other brokers still reach it."""
    routes = between(cluster.hosts[node], cluster.etcd_hosts)
    return _drop(routes, Effect(cluster, node).deposed, chance, aim)


def isolate(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """Only clients and AMPS reach it, so nothing tells it that it has been deposed."""
    effect = Effect(cluster, node)

    def deposed_and_probed() -> str | None:
        bite = effect.deposed()
        time.sleep(2 * probe.TIMEOUT_MS / 1000)
        return bite

    return _drop(_all_routes(cluster, node), deposed_and_probed, chance, aim)


def cascade(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """One is isolated, and a successor is killed. The first returns while the second is down."""
    effect, second = Effect(cluster, node), chance.choice(cluster.others(node))
    aim()
    with dropping(_all_routes(cluster, node)):
        bite = effect.deposed()
        time.sleep(chance.choice([0, 0.2, 2]))
        second.kill()
        time.sleep(chance.choice([0, 3]))
    time.sleep(chance.choice([0, 3]))
    second.start()
    return bite


# etcd


def etcd_restart(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """kill -9 of all its members, and then of one again as soon as it has a leader."""
    node.new_log_lines()
    aim()
    cluster.etcd.kill()
    bite = faults.hold(node, 0, ["etcd"], lambda: None)
    cluster.etcd.start()
    chance.choice(cluster.etcd.members).process.kill()
    cluster.etcd.start()
    return bite


def etcd_outage(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """A majority or all of it hangs or dies for longer than a lease, and writes must go on."""
    members = chance.sample(cluster.etcd.members, chance.choice([2, 3]))
    hangs, seconds = chance.random() < 0.5, chance.choice([3, 6])
    cluster.settle()
    node.new_log_lines()
    aim()
    for member in members:
        member.process.send_signal(signal.SIGSTOP) if hangs else member.process.kill()
    try:
        bite = faults.hold(node, seconds, [LEASE_LOST], lambda: None)
        count = cluster.recorder.count
        before = count("patient", "Acked")
        wait_until(lambda: count("patient", "Acked") > before, "a write while etcd is down")
        return bite
    finally:
        for member in members:
            member.process.send_signal(signal.SIGCONT)
        cluster.etcd.start()


# Disks


def wipe(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    bite = None
    if _kill_if_replaceable(cluster, node, aim):
        bite = f"{len(list(node.data_dir.glob('*/*.log')))} segments were removed"
        shutil.rmtree(node.data_dir)
    node.start()
    return bite


def shorten(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """Its logs lose their ends, and sometimes the checkpoint that would have told it so."""
    lost, cuts = 0, Random(chance.random())
    if _kill_if_replaceable(cluster, node, aim):
        lost = sum(files.cut_tail(node.data_dir / each, cuts) for each in cluster.watch.latest())
        if cuts.random() < 0.5:
            (node.data_dir / "recovery-point-offset-checkpoint").unlink(missing_ok=True)
    node.start()
    return f"{lost} bytes were cut off" if lost else None


# Operators


def reassign(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """Takes all its replicas away, and gives them back in some order, done or not."""
    own, asked = cluster.ids[node], chance.choice(cluster.nodes)
    orders, waits = Random(chance.random()), chance.random() < 0.7

    def assign(nodes: list[int]) -> None:
        topics: dict[str, dict[int, list[int]]] = {}
        for name in sorted(cluster.watch.latest()):
            index = int(name.rpartition("-")[2])
            topics.setdefault(topic_of(name), {})[index] = orders.sample(nodes, len(nodes))
        for topic, replicas in topics.items():
            wire.reassign(asked.kafka, topic, replicas)

    effect = Effect(cluster, node)
    aim()
    assign([each for each in cluster.ids.values() if each != own])
    if waits:
        _linger(effect.shrunk(), chance)
    assign(list(cluster.ids.values()))
    return effect.moved()


def elect(cluster: Cluster, node: Node, chance: Random, aim: Aim) -> str | None:
    """A restart moves its leaders away, and a preferred election brings them back."""
    node.stop()
    node.start()
    cluster.settle()
    effect = Effect(cluster, node)
    aim()
    wire.elect_preferred_leaders(chance.choice(cluster.nodes).kafka)
    return effect.moved()


def _as_alone(fault: Fault) -> ClusterFault:
    return lambda _cluster, node, chance, aim: fault(node, chance, aim)


CLUSTER_FAULTS: dict[str, ClusterFault] = {
    "kill": kill,
    "stop": _as_alone(faults.stop),
    "pause": pause,
    "kill-all": kill_all,
    "partition": partition,
    "one-way": one_way,
    "no-etcd": no_etcd,
    "isolate": isolate,
    "depose": isolate,
    "cascade": cascade,
    "etcd-restart": etcd_restart,
    "etcd-outage": etcd_outage,
    "wipe": wipe,
    "shorten": shorten,
    "full-disk": _as_alone(faults.full_disk),
    "no-descriptors": _as_alone(faults.no_descriptors),
    "reassign": reassign,
    "elect": elect,
}


def _soon(holds: Callable[[], object]) -> bool:
    with suppress(TimeoutError):
        return bool(wait_until(holds, "the fault to bite", OVERTIME))
    return False


def _linger(bite: str | None, chance: Random) -> str | None:
    """Keeps a fault up for a while after it has bitten."""
    time.sleep(chance.choice([0, 0.5, 1, 3]))
    return bite


def _drop(
    routes: Iterable[Route], await_bite: Callable[[], str | None], chance: Random, aim: Aim
) -> str | None:
    aim()
    with dropping(routes):
        return _linger(await_bite(), chance)


def _all_routes(cluster: Cluster, node: Node) -> list[Route]:
    peers = [cluster.hosts[peer] for peer in cluster.others(node)]
    return between(cluster.hosts[node], [*peers, *cluster.etcd_hosts])


def _kill_if_replaceable(cluster: Cluster, node: Node, aim: Aim) -> bool:
    """Kills it, and tells whether the others hold all that it has committed."""
    cluster.settle()
    aim()
    node.kill()
    own, witness = cluster.ids[node], cluster.others(node)[0]
    return all(placement.isr - {own} for placement in cluster.view(witness).values())
