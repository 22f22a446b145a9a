"""Topics, settings and the cluster."""

from typing import Any

from parity.batches import batch
from parity.codec import NO_ID, Struct
from parity.peer import BROKER, GROUP, TOPIC, Peer, scenario
from parity.records import MISSING, produce

SET, DELETE, APPEND, SUBTRACT = range(4)


def only_ours(peer: Peer, topics: list[Struct]) -> list[Struct]:
    """Other scenarios' topics are there too."""
    return [topic for topic in topics if topic["Name"].startswith(peer.name(""))]


@scenario("ApiVersions", "DescribeCluster", "FindCoordinator")
def the_cluster(peer: Peer) -> None:
    peer.ask("ApiVersions", "good", ClientSoftwareName="parity", ClientSoftwareVersion="1.0")
    peer.ask("ApiVersions", "bad name", ClientSoftwareName="-", ClientSoftwareVersion="1.0")
    peer.ask("DescribeCluster", "plain")
    peer.ask("DescribeCluster", "operations", IncludeClusterAuthorizedOperations=True)
    for kind in (2, 9):
        peer.ask("DescribeCluster", f"endpoint type {kind}", EndpointType=kind)
    for kind in (0, 1, 9):
        for key in ("some", ""):
            peer.ask(
                "FindCoordinator",
                f"type {kind} '{key}'",
                KeyType=kind,
                Key=key,
                CoordinatorKeys=[key, "b"],
            )


@scenario("Metadata")
def metadata(peer: Peer) -> None:
    name, topic_id = peer.create("t")
    version = peer.versions["Metadata"]

    def ask(case: str, *names: str, **fields: Any) -> None:
        fields = {"AllowAutoTopicCreation": False, **fields}
        peer.ask("Metadata", case, Topics=[{"Name": name} for name in names], **fields)

    ask("known", name, name)
    ask(
        "operations",
        name,
        IncludeTopicAuthorizedOperations=True,
        IncludeClusterAuthorizedOperations=True,
    )
    ask("illegal", "a/b", AllowAutoTopicCreation=True)
    ask("created on demand", peer.name("auto"), AllowAutoTopicCreation=True)
    peer.settle()
    everything = peer.quietly("Metadata", Topics=None if version else [])
    peer.note(
        "Metadata",
        "all",
        {
            **everything,
            "Topics": sorted(only_ours(peer, everything["Topics"]), key=lambda t: t["Name"]),
        },
    )
    if version >= 1:
        ask("none")
    if version >= 4:
        ask("missing", "missing", "a/b", IncludeTopicAuthorizedOperations=True)
    if version >= 10:
        peer.ask(
            "Metadata",
            "by id",
            Topics=[{"TopicId": i, "Name": None} for i in (topic_id, MISSING[1])],
        )


@scenario("CreateTopics", "CreatePartitions", "DeleteTopics")
def the_life_of_a_topic(peer: Peer) -> None:
    def topic(name: str, **fields: Any) -> Struct:
        return {"Name": peer.name(name), "NumPartitions": 1, "ReplicationFactor": 1, **fields}

    def placed(name: str, *places: tuple[int, list[int]], **fields: Any) -> Struct:
        assignments = [{"PartitionIndex": index, "BrokerIds": nodes} for index, nodes in places]
        return topic(
            name,
            **{"NumPartitions": -1, "ReplicationFactor": -1, "Assignments": assignments, **fields},
        )

    def setting(name: str, key: str, value: str | None) -> Struct:
        return topic(name, Configs=[{"Name": key, "Value": value}])

    taken, taken_id = peer.create("a_b")
    good = [
        setting("set", "retention.ms", "5"),
        topic("defaults", NumPartitions=-1, ReplicationFactor=-1),
        placed("placed", (1, [1]), (0, [1])),
    ]
    peer.ask("CreateTopics", "trial", Topics=good, validateOnly=True)
    peer.ask("CreateTopics", "good", Topics=good)
    bad = [
        *map(topic, ("a_b", "a.b", "a/b", "x" * 249, "twice", "twice")),
        {**topic(""), "Name": "__cluster_metadata"},
        topic("no-partitions", NumPartitions=0),
        topic("no-replicas", ReplicationFactor=0),
        topic("two-replicas", ReplicationFactor=2),
        setting("unknown", "no.such", "1"),
        setting("bad-value", "retention.ms", "soon"),
        setting("bad-range", "min.cleanable.dirty.ratio", "2"),
        setting("null", "retention.ms", None),
        placed("gap", (1, [1])),
        placed("stranger", (0, [2])),
        placed("repeat", (0, [1, 1])),
        placed("both", (0, [1]), NumPartitions=1),
    ]
    peer.ask("CreateTopics", "bad", Topics=bad)
    peer.ask("CreateTopics", "huge", Topics=[topic("huge", NumPartitions=10_001)])

    def grow(
        case: str, count: int, *nodes: int, name: str = taken, times: int = 1, **fields: Any
    ) -> None:
        assignments = [{"BrokerIds": [node]} for node in nodes] or None
        asked = {"Name": name, "Count": count, "Assignments": assignments}
        peer.ask("CreatePartitions", case, Topics=[asked] * times, TimeoutMs=30_000, **fields)

    grow("fewer", 1)
    grow("same", 2)
    grow("no such topic", 3, name="missing")
    grow("twice", 3, times=2)
    grow("stranger", 3, 2)
    grow("miscounted", 4, 1)
    grow("trial", 3, ValidateOnly=True)
    grow("good", 3, 1)
    peer.settle()

    def delete(case: str, *topics: tuple[str | None, bytes]) -> None:
        listed = [{"Name": name, "TopicId": topic_id} for name, topic_id in topics]
        peer.ask(
            "DeleteTopics", case, Topics=listed, TopicNames=[n for n, _ in topics], TimeoutMs=30_000
        )

    delete("twice", (taken, NO_ID), (taken, NO_ID))
    delete("by name", (peer.name("set"), NO_ID), ("missing", NO_ID))
    if peer.versions["DeleteTopics"] >= 6:
        delete("both or neither", (taken, taken_id), (None, NO_ID))
        delete("by id", (None, taken_id), (None, MISSING[1]))


@scenario("DescribeConfigs", "AlterConfigs", "IncrementalAlterConfigs")
def settings(peer: Peer) -> None:
    topic, group = (TOPIC, peer.create("t", retention_ms=5)[0]), (GROUP, peer.name("g"))
    node, cluster = (BROKER, "1"), (BROKER, "")

    def describe(case: str, resource: tuple[int, str], *keys: str, **fields: Any) -> None:
        asked = {
            "ResourceType": resource[0],
            "ResourceName": resource[1],
            "ConfigurationKeys": [*keys] or None,
        }
        peer.ask("DescribeConfigs", case, Resources=[asked], **fields)

    def alter(
        case: str,
        resource: tuple[int, str],
        *edits: tuple[int | None, str, str | None],
        **fields: Any,
    ) -> None:
        """With None for the operation, it goes by the older API."""
        api = "AlterConfigs" if edits[0][0] is None else "IncrementalAlterConfigs"
        configs = [
            {"Name": name, "Value": value} | ({} if op is None else {"ConfigOperation": op})
            for op, name, value in edits
        ]
        asked = {"ResourceType": resource[0], "ResourceName": resource[1], "Configs": configs}
        peer.ask(api, case, Resources=[asked], **fields)

    describe("topic", topic)
    describe(
        "broker",
        node,
        "num.partitions",
        "message.max.bytes",
        "log.cleanup.policy",
        "node.id",
        "no.such",
    )
    describe("synonyms", topic, "retention.ms", "cleanup.policy", IncludeSynonyms=True)
    for resource in [
        (TOPIC, "missing"),
        (TOPIC, "a/b"),
        (BROKER, "2"),
        (BROKER, "x"),
        (GROUP, ""),
        cluster,
    ]:
        describe(f"{resource}", resource)

    for op in (None, SET):
        alter("trial", topic, (op, "segment.ms", "8"), ValidateOnly=True)
        alter("unknown", topic, (op, "no.such", "1"))
        alter("bad value", topic, (op, "retention.ms", "soon"))
        alter("null", topic, (op, "retention.ms", None))
        alter("twice", topic, (op, "segment.ms", "1"), (op, "segment.ms", "2"))
        alter("no such topic", (TOPIC, "missing"), (op, "segment.ms", "1"))
        alter("other broker", (BROKER, "2"), (op, "log.retention.ms", "1"))
        alter("fixed", node, (op, "socket.request.max.bytes", "1000"))
        alter("bad broker value", node, (op, "log.retention.ms", "soon"))
        alter("bad group value", group, (op, "consumer.session.timeout.ms", "1"))
        alter("unknown for a group", group, (op, "no.such", "1"))
    alter("not a list", topic, (APPEND, "retention.ms", "1"))
    alter("no such operation", topic, (9, "retention.ms", "1"))

    alter("replace", topic, (None, "segment.ms", "9"), (None, "flush.ms", "9"))
    alter("edit", topic, (APPEND, "cleanup.policy", "compact"), (DELETE, "flush.ms", None))
    alter("subtract", topic, (SUBTRACT, "cleanup.policy", "delete"))
    alter("group", group, (SET, "consumer.session.timeout.ms", "50000"))
    alter("node", node, (SET, "log.segment.delete.delay.ms", "70000"), (SET, "plugin.secret", "x"))
    alter("cluster", cluster, (SET, "log.segment.delete.delay.ms", "80000"))
    peer.settle()
    keys = ("retention.ms", "segment.ms", "flush.ms", "cleanup.policy", "file.delete.delay.ms")
    describe("topic afterwards", topic, *keys)
    describe("layers", topic, "file.delete.delay.ms", IncludeSynonyms=True)
    describe("node afterwards", node, "log.segment.delete.delay.ms", "plugin.secret")
    describe("cluster afterwards", cluster)
    describe("group afterwards", group, "consumer.session.timeout.ms")
    for resource in (node, cluster):
        alter(
            f"reset {resource}",
            resource,
            (DELETE, "log.segment.delete.delay.ms", None),
            (DELETE, "plugin.secret", None),
        )
    peer.settle()


@scenario("DescribeLogDirs", "DescribeTopicPartitions", "ListPartitionReassignments")
def where_partitions_are(peer: Peer) -> None:
    first, second = peer.create("a", 3, retention_ms=-1), peer.create("b")
    peer.quietly("Produce", **produce(first, (1, batch(b"sized"))))
    asked = [{"Topic": name, "Partitions": [0, 1, 9]} for name in (first[0], "missing")]
    peer.ask("DescribeLogDirs", "some", Topics=asked)
    peer.ask("DescribeLogDirs", "none", Topics=[])
    peer.ask("ListPartitionReassignments", "all")
    peer.ask(
        "ListPartitionReassignments", "some", Topics=[{"Name": first[0], "PartitionIndexes": [0]}]
    )

    names = [{"Name": name} for name in (second[0], first[0])]
    peer.ask(
        "DescribeTopicPartitions", "all", Topics=[*names, {"Name": "missing"}, {"Name": "a/b"}]
    )
    for limit in (2, 3, 5):
        page = {"Topics": names, "ResponsePartitionLimit": limit}
        cursor = peer.ask("DescribeTopicPartitions", f"first {limit}", **page)["NextCursor"]
        peer.ask("DescribeTopicPartitions", f"next {limit}", Cursor=cursor, **page)
    for name, index in [("elsewhere", 0), (first[0], -1)]:
        cursor = {"TopicName": name, "PartitionIndex": index}
        peer.ask("DescribeTopicPartitions", f"bad cursor {index}", Topics=names, Cursor=cursor)


@scenario("ElectLeaders", "AlterPartitionReassignments")
def moving_partitions(peer: Peer) -> None:
    name, _ = peer.create("t", 6)
    asked = [{"Topic": topic, "Partitions": [0, 9, -1]} for topic in (name, "missing")]
    for kind in (0, 1, 7):
        peer.ask("ElectLeaders", f"type {kind}", ElectionType=kind, TopicPartitions=asked)
    peer.ask("ElectLeaders", "none", TopicPartitions=[])
    reply = peer.quietly("ElectLeaders", TopicPartitions=None)
    ours = [it for it in reply["ReplicaElectionResults"] if it["Topic"] == name]
    peer.note("ElectLeaders", "all", {**reply, "ReplicaElectionResults": ours})

    targets = {0: [1], 1: None, 2: [], 3: [1, 1], 4: [2], 5: [-1], 9: [1]}
    moves = [{"PartitionIndex": index, "Replicas": to} for index, to in targets.items()]
    topics = [{"Name": name, "Partitions": moves}, {"Name": "missing", "Partitions": moves[:3]}]
    for may_change in (True, False):
        peer.ask(
            "AlterPartitionReassignments",
            f"the factor may change: {may_change}",
            AllowReplicationFactorChange=may_change,
            Topics=topics,
        )
