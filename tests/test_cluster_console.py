"""The console's JSON, the metrics and the probes, from each node of a cluster.

A restart zeroes a node's counters, so the tests that stop nodes come last.
"""

import struct
from base64 import b64decode
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from harness import Amphour, Cluster, wait_until
from harness.clients import produce
from harness.connectors import numbered, plain_source
from harness.prometheus import Scrape, assert_alerts, documented_metrics, promtool
from harness.rest import Rest
from harness.sockets import connect
from harness.waiting import PATIENCE

ENDS = [3, 5, 7]
TOPICS = {
    "spread": ([[1], [2], [3]], {}),
    "copied": ([[1, 2], [2, 3], [3, 1]], {}),
    "strict": ([[1, 2], [1, 2], [1, 2]], {"min.insync.replicas": 2}),
}
SETTINGS = {
    "broker.rack": "east",
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 1,
    # No test waits for these, and a busy machine must not reach them.
    "broker.session.timeout.ms": 30_000,
    "replica.lag.time.max.ms": 30_000,
}
GROUPS = ["audit", "billing", "pricing", "risk", "settlement"]


@pytest.fixture(scope="module")
def shared(module_processes):
    cluster = Cluster(Amphour(module_processes), "--durability=os", settings=SETTINGS)
    for topic, (replicas, config) in TOPICS.items():
        cluster.create_topic(topic, replicas=replicas, settings=config)
        records = [(p, "key", f"{p}.{n}") for p, end in enumerate(ENDS) for n in range(end)]
        produce(cluster.bootstrap, topic, records)
    for group in GROUPS:
        config = {"bootstrap.servers": cluster.bootstrap, "group.id": group}
        with closing(Consumer(config)) as consumer:
            places = [TopicPartition("spread", index, 1) for index in range(3)]
            consumer.commit(offsets=places, asynchronous=False)
    return cluster


@pytest.fixture
def cluster(shared):
    """Three nodes, all in sync."""
    for node in shared.running:
        wait_until(lambda node=node: replicas_of(node).status == 200, "the replicas to be in sync")
    yield shared
    shared.etcd.start()
    for node in shared.nodes.values():
        if node.is_paused:
            node.resume()
    shared.start(node for node in shared.nodes.values() if not node.is_running)


def replicas_of(node):
    return Rest(node.http).send("GET", "/readyz/replicas")


def get(node, path, holds=lambda reply: not reply.get("sources", {}).get("unheard")):
    """A reply of which something holds. A node may be late to answer on a busy machine."""

    def attempt():
        reply = Rest(node.http).send("GET", f"/ui/api/{path}")
        return reply.body if reply.status == 200 and holds(reply.body) else None

    return wait_until(attempt, f"a fitting reply to {path}")


def column(rows, key):
    return [row[key] for row in rows["rows"]]


def values(page):
    return [b64decode(record["value"]["base64"]).decode() for record in page["records"]]


def scrapes_when(cluster, name, expected, **labels):
    """Of the running nodes, once all of their series of this name have these values."""

    def attempt():
        scrapes = [Scrape(node.http) for node in cluster.running]
        found = sorted(value for scrape in scrapes for value in scrape.values(name, **labels))
        return scrapes if found == expected else None

    return wait_until(attempt, f"{name}{labels} to be {expected}")


def total(scrapes, name, **labels):
    return sum(value for scrape in scrapes for value in scrape.values(name, **labels))


def size(cluster, node, partition):
    return sum(path.stat().st_size for path in cluster[node].data_dir.glob(f"{partition}/*.log"))


def test_every_node_shows_the_nodes_and_every_partition(cluster):
    for node in cluster.running:
        nodes = get(node, "nodes")
        assert nodes["sources"] == {
            "node": node.id,
            "in_touch": True,
            "heard": [node.id, *(other for other in (1, 2, 3) if other != node.id)],
            "unheard": {},
        }
        assert column(nodes, "address") == [each.kafka for each in cluster.running]
        assert (column(nodes, "state"), column(nodes, "rack")) == (["up"] * 3, ["east"] * 3)
        assert column(nodes, "is_controller").count(True) == 1

        for name in ("spread", "copied"):
            reply, replicas = get(node, f"topics/{name}"), TOPICS[name][0]
            sizes = [size(cluster, index + 1, f"{name}-{index}") for index in range(3)]
            assert column(reply["partitions"], "end") == ENDS
            assert column(reply["partitions"], "bytes") == sizes
            placements = column(reply["partitions"], "placement")
            assert [(p["leader"], p["replicas"], p["in_sync"]) for p in placements] == [
                (each[0], each, each) for each in replicas
            ]
            row = reply["topic"]
            assert (row["records"], row["records_in"], row["bytes"]) == (15, 15, sum(sizes))
            assert row in get(node, "topics")["rows"]
        assert get(node, "pulse")["records_in"] == 45


def test_every_node_reads_the_records_of_any_partition(cluster):
    records = "topics/spread/partitions/1/records"
    for node in cluster.running:
        assert values(get(node, records)) == ["1.0", "1.1", "1.2", "1.3", "1.4"]
        assert values(get(node, f"{records}?before=3&limit=2")) == ["1.1", "1.2"]
        assert b64decode(get(node, f"{records}/4")["key"]["base64"]) == b"key"
        rest = Rest(node.http)
        assert rest.call("GET", f"/ui/api/{records}/4/key") == "key"
        missing = rest.send("GET", f"/ui/api/{records}/5")
        assert (missing.status, "offset 5" in missing.body["message"]) == (404, True)


def test_every_node_shows_every_group_and_one_reports_it(cluster):
    for node in cluster.running:
        groups = get(node, "groups", lambda reply: column(reply, "lag") == [12] * len(GROUPS))
        assert column(groups, "name") == GROUPS
        timed = get(node, "group?name=risk", lambda it: all(column(it["offsets"], "unread_ms")))
        assert column(timed["offsets"], "lag") == [2, 4, 6]
        assert get(node, "overview")["lag"] == 12 * len(GROUPS)
    scrapes = scrapes_when(cluster, "amphour_group_lag", [12] * len(GROUPS))
    assert sum(bool(scrape.values("amphour_group_lag")) for scrape in scrapes) > 1


def test_metrics_add_up_over_the_nodes(cluster, tmp_path):
    scrapes = scrapes_when(cluster, "amphour_topic_retained_offsets", ENDS, topic="copied")
    scrapes_when(cluster, "amphour_topic_retained_offsets", [15], topic="strict")
    stored = sum(size(cluster, index + 1, f"copied-{index}") for index in range(3))
    for name in ("size_bytes", "bytes_in_total"):
        assert total(scrapes, f"amphour_topic_{name}", topic="copied") == stored
    assert total(scrapes, "amphour_topic_bytes_out_total", topic="copied") == 0
    assert "strict" not in scrapes[2].label_values("topic")

    placements = [each for topic in cluster.metadata().topics.values() for each in topic]
    assert total(scrapes, "amphour_led_partitions") == len(placements)
    assert total(scrapes, "amphour_held_partitions") == sum(len(p.replicas) for p in placements)
    assert total(scrapes, "amphour_controller") == 1
    for node, scrape in zip(cluster.running, scrapes, strict=True):
        assert (scrape("amphour_nodes"), scrape("amphour_node_info", node=str(node.id))) == (3, 1)

    served, documented = scrapes[0].kinds(), documented_metrics()
    assert {name: served[name] for name in served.keys() - documented.alone} == documented.cluster
    promtool("check", "metrics", stdin=scrapes[0].text)
    assert_alerts(scrapes, tmp_path, minutes=11)


def test_a_connector_is_shown_by_all_and_counted_by_one(cluster, amphour):
    amps, rest = amphour.amps_sim(), Rest(cluster[1].http)
    rest.create("feed", plain_source(amps.uri, "feed"))
    scrapes_when(cluster, "amphour_task_connected", [1])
    with amps.publisher() as publisher:
        publisher.publish("feed", numbered(0, 25))

    def has_all(reply):
        return [counters["messages"] for counters in column(reply, "counters")] == [25]

    # First, because the controller reports the connector too until it has heard from the owner.
    shown = [get(node, "connectors", has_all) for node in cluster.running]
    scrapes = scrapes_when(cluster, "amphour_task_messages_total", [25])
    [owner] = [n for n, scrape in enumerate(scrapes, 1) if scrape.label_values("connector")]
    for reply in shown:
        assert column(reply, "node") == [owner]
    rest.call("DELETE", "/connectors/feed")
    scrapes_when(cluster, "amphour_connector_state", [])


def test_a_lost_node_shows_until_its_replicas_are_in_sync_again(cluster, tmp_path):
    one, two, three = cluster.running
    two.stop()
    get(one, "nodes", lambda reply: column(reply, "state") == ["up", "down", "up"])
    for name, states in {
        "spread": ["whole", "leaderless", "whole"],
        "copied": ["under_replicated", "under_replicated", "whole"],
        "strict": ["under_min_isr"] * 3,
    }.items():

        def has_states(reply, states=states):
            return [p["redundancy"] for p in column(reply["partitions"], "placement")] == states

        ends = column(get(three, f"topics/{name}", has_states)["partitions"], "end")
        assert ends == ([3, None, 7] if name == "spread" else ENDS)
    counts = get(one, "overview")["cluster"]
    assert (counts["down"], counts["leaderless"], counts["under_min_isr"]) == (1, 1, 3)
    unread = Rest(one.http).send("GET", "/ui/api/topics/spread/partitions/1/records")
    assert (unread.status, "No node" in unread.body["message"]) == (503, True)
    groups = get(one, "groups", lambda reply: column(reply, "lag") == [8] * len(GROUPS))
    assert all(column(groups, "is_lag_partial"))
    assert "spread-1 has no leader" in Rest(one.http).call("GET", "/readyz")["problems"]

    scrapes = scrapes_when(cluster, "amphour_leaderless_partitions", [0, 1])
    assert [scrape.values("amphour_group_lag") for scrape in scrapes] == [[], []]
    firing = ["AmphourPartitionLeaderless", "AmphourTooFewInSync", "AmphourUnderReplicated"]
    assert_alerts(scrapes, tmp_path, *firing, minutes=11)

    # Only node 3 has this record, so without it node 2 cannot catch up.
    produce(cluster.bootstrap, "copied", [(1, "key", "missed")])
    three.stop()
    cluster.start([two])
    behind = ["copied-1 is not in sync on this node"]
    wait_until(lambda: replicas_of(two).body["problems"] == behind, "one replica to be behind")
    assert replicas_of(two).status == 503
    assert Rest(two.http).call("GET", "/readyz")["status"] == "degraded"
    assert Scrape(two.http)("amphour_out_of_sync_replicas") == 1
    cluster.start([three])
    wait_until(lambda: replicas_of(two).status == 200, "node 2 to be in sync")
    assert cluster.metadata(2).topics["copied"][1].isr == {2, 3}


def test_without_etcd_a_node_serves_and_a_silent_peer_costs_a_note(cluster, tmp_path):
    leader = cluster.leader("strict")
    asked = cluster[3]
    cluster.create_topic("lagging", replicas=[[asked.id, leader.id]])
    producer = Producer({"bootstrap.servers": asked.kafka, "acks": 1})
    producer.produce("lagging", b"copied")
    assert producer.flush(PATIENCE) == 0
    get(asked, "topics/lagging", lambda reply: column(reply["partitions"], "end") == [1])
    cluster.etcd.kill()
    scrapes = scrapes_when(cluster, "amphour_etcd_in_touch", [0, 0, 0])
    assert_alerts(scrapes, tmp_path, "AmphourEtcdLost", "AmphourNoController")
    problems = ["this node is out of touch with etcd"]
    assert Rest(asked.http).call("GET", "/readyz") == {"status": "degraded", "problems": problems}
    assert replicas_of(asked)[:2] == (503, {"status": "out-of-sync", "problems": problems})

    # No lease can end now, so it stays the leader.
    leader.pause()
    reply = get(asked, "topics/strict", lambda it: [*it["sources"]["unheard"]] == [str(leader.id)])
    assert column(reply["partitions"], "end") == ENDS
    assert not reply["sources"]["in_touch"]
    assert values(get(asked, "topics/strict/partitions/0/records")) == ["0.0", "0.1", "0.2"]

    for _ in range(4):
        producer.produce("lagging", b"not copied")
    assert producer.flush(PATIENCE) == 0
    assert Scrape(asked.http)("amphour_max_follower_lag") == 4


def test_only_a_node_may_ask_what_the_nodes_ask_each_other(amphour):
    authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
    broker = amphour.serve(f"--set=authorizer.class.name={authorizer}")
    # DescribeCluster v0, with the subject "logs" under tag 10001.
    request = struct.pack(">hhih", 60, 0, 0, -1) + b"\0\0\x01\x91\x4e\x05\x05logs"
    with connect(broker.kafka) as connection, connection.makefile("rb") as reply:
        connection.sendall(struct.pack(">i", len(request)) + request)
        *_, error = struct.unpack(">iibih", reply.read(15))
    assert error == 31, "CLUSTER_AUTHORIZATION_FAILED"
