"""A row for each API: what a user with no ACL is told, and the requests that show it.

The requests are about the things in `secured.World`. Those that are allowed leave it as it was, or
fail for some other reason, so each user meets the same broker.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from parity import groups
from parity.batches import TRANSACTIONAL, batch
from parity.codec import Struct
from parity.groups import offsets
from parity.peer import BROKER, GROUP, TOPIC
from parity.records import MISSING, fetch, list_offsets, produce
from parity.secured import World, acl, acl_filter, joining

NO_TOPIC, NO_GROUP, NO_CLUSTER, NO_TRANSACTION = 29, 30, 31, 53
DENIALS = {NO_TOPIC, NO_GROUP, NO_CLUSTER, NO_TRANSACTION}

NAMES = ("open", "shut", "open-missing", "shut-missing")
PATIENT = {"TimeoutMs": 30_000}
STRANGER = {"ProducerId": 900_000, "ProducerEpoch": 0}

Cases = Iterator[tuple[str, Struct]]
Requests = Callable[[World, int], Cases]


class Row(NamedTuple):
    """`denials` is empty for an API that is open to all who have logged in, or that filters."""

    denials: set[int]
    requests: Requests


ROWS: dict[str, Row] = {}


def row(api: str, *denials: int) -> Callable[[Requests], None]:
    return lambda requests: ROWS.__setitem__(api, Row({*denials}, requests))


def one(api: str, *denials: int, **fields: Any) -> None:
    row(api, *denials)(lambda *_: iter([("only", fields)]))


def by_name(api: str, denial: int, key: str, **fields: Any) -> None:
    row(api, denial)(lambda *_: ((name, {key: name, **fields}) for name in ("open", "shut", "")))


def each(key: str, **fields: Any) -> list[Struct]:
    return [{key: name, **fields} for name in NAMES]


def merged(key: str, requests: list[Struct]) -> Struct:
    return {**requests[0], key: [item for request in requests for item in request[key]]}


one("ApiVersions", ClientSoftwareName="parity", ClientSoftwareVersion="1")
one("SaslHandshake", Mechanism="PLAIN")
one("SaslAuthenticate", AuthBytes=b"\0admin\0guess")
one("DescribeCluster", IncludeClusterAuthorizedOperations=True)
one("DescribeLogDirs", NO_CLUSTER, Topics=[{"Topic": "shut", "Partitions": [1]}])
one("ListPartitionReassignments", NO_CLUSTER)
one("DescribeClientQuotas", NO_CLUSTER, Components=[{"EntityType": "user", "Match": "most"}])
one("DescribeAcls", NO_CLUSTER, **acl_filter(PrincipalFilter="User:wild"))
one("CreateAcls", NO_CLUSTER, Creations=[acl("most", "topic", "all")] * 2)
one("DeleteAcls", NO_CLUSTER, Filters=[acl_filter(PrincipalFilter="User:nobody")] * 2)
one("DescribeUserScramCredentials", NO_CLUSTER, Users=[{"Name": "nobody"}])
one("AlterUserScramCredentials", NO_CLUSTER, Deletions=[{"Name": "nobody", "Mechanism": 1}])


@row("Produce", NO_TOPIC, NO_TRANSACTION)
def _(world: World, _version: int) -> Cases:
    def to_all(records: bytes, **fields: Any) -> Struct:
        topics = [
            world.open,
            world.shut,
            ("open-missing", MISSING[1]),
            ("shut-missing", b"\6" * 16),
        ]
        return merged("TopicData", [produce(topic, (0, records), **fields) for topic in topics])

    yield "plain", to_all(batch(b"a"), TransactionalId="shut")
    records = batch(b"a", attributes=TRANSACTIONAL, producer=(900_000, 0), sequence=0)
    for name in ("open", "shut", None):
        yield f"in transaction {name}", to_all(records, TransactionalId=name)


@row("Fetch", NO_TOPIC)
def _(world: World, version: int) -> Cases:
    topics = [world.open, world.shut, ("open-missing", MISSING[1]), ("shut-missing", b"\6" * 16)]
    yield "consumer", merged("Topics", [fetch(topic, (1, 0)) for topic in topics])
    if version < 15:
        yield "replica", merged("Topics", [fetch(t, (9, 0), ReplicaId=2) for t in topics])


@row("Metadata", NO_TOPIC)
def _(world: World, version: int) -> Cases:
    operations = {
        "IncludeTopicAuthorizedOperations": True,
        "IncludeClusterAuthorizedOperations": True,
    }
    # Older versions cannot ask about a topic without creating it.
    names = ["open", "shut", "__consumer_offsets", *(NAMES[2:] if version >= 4 else [])]
    named = [{"Name": name} for name in names]
    yield "named", {"Topics": named, "AllowAutoTopicCreation": False, **operations}
    yield "on demand", {"Topics": [{"Name": "open/illegal"}, {"Name": "shut/illegal"}]}
    yield "all", {"Topics": None if version else [], "AllowAutoTopicCreation": False, **operations}
    if version >= 12:
        by_id = [{"TopicId": i, "Name": None} for _, i in (world.open, world.shut, MISSING)]
        yield "by id", {"Topics": by_id, **operations}


@row("DescribeTopicPartitions", NO_TOPIC)
def _(_world: World, _version: int) -> Cases:
    yield "named", {"Topics": each("Name")}
    yield "first page", {"Topics": each("Name"), "ResponsePartitionLimit": 1}
    yield "last page", {"Topics": each("Name"), "Cursor": {"TopicName": "shut"}}
    yield "all", {}


@row("DeleteTopics", NO_TOPIC)
def _(world: World, version: int) -> Cases:
    for name in ("open-doomed", "shut-doomed", "open-missing", "shut-missing"):
        if name.endswith("doomed") and version >= 6:
            by_id = {"Name": None, "TopicId": world.doomed(name)[1]}
            yield f"{name} by id", {"Topics": [by_id], **PATIENT}
        if name.endswith("doomed"):
            world.doomed(name)
        yield name, {"Topics": [{"Name": name}], "TopicNames": [name], **PATIENT}


_NEW = each("Name", NumPartitions=1, ReplicationFactor=1)
_GROWN = each("Name", Count=3, Assignments=None)
one("CreateTopics", NO_TOPIC, Topics=_NEW, validateOnly=True)
one("CreatePartitions", NO_TOPIC, Topics=_GROWN, ValidateOnly=True, **PATIENT)
one("DeleteRecords", NO_TOPIC, Topics=each("Name", Partitions=[{"PartitionIndex": 1}]))
one("ListOffsets", NO_TOPIC, **merged("Topics", [list_offsets(name, (1, -1)) for name in NAMES]))
one("OffsetForLeaderEpoch", NO_TOPIC, Topics=each("Topic", Partitions=[{"Partition": 1}]))
one("ElectLeaders", NO_CLUSTER, TopicPartitions=each("Topic", Partitions=[1]), **PATIENT)
_CANCELLED = each("Name", Partitions=[{"PartitionIndex": 1, "Replicas": None}])
one("AlterPartitionReassignments", NO_CLUSTER, Topics=_CANCELLED, **PATIENT)
one("DescribeProducers", NO_TOPIC, Topics=each("Name", PartitionIndexes=[1]))


def _settings(fields: Callable[[str], Struct]) -> list[Struct]:
    resources = [(TOPIC, name, "retention.ms") for name in NAMES]
    resources += [(GROUP, f"{name}-group", "consumer.heartbeat.interval.ms") for name in NAMES[:2]]
    resources += [(BROKER, "1", "log.segment.delete.delay.ms")]
    return [
        {"ResourceType": kind, "ResourceName": name, **fields(k)} for kind, name, k in resources
    ]


_ON_SETTINGS = (NO_TOPIC, NO_GROUP, NO_CLUSTER)
_CHANGES = _settings(lambda key: {"Configs": [{"Name": key, "Value": "6000"}]})
one("DescribeConfigs", *_ON_SETTINGS, Resources=_settings(lambda k: {"ConfigurationKeys": [k]}))
one("AlterConfigs", *_ON_SETTINGS, Resources=_CHANGES, ValidateOnly=True)
one("IncrementalAlterConfigs", *_ON_SETTINGS, Resources=_CHANGES, ValidateOnly=True)


@row("FindCoordinator", NO_GROUP, NO_TRANSACTION)
def _(_world: World, _version: int) -> Cases:
    for kind in (0, 1):
        yield f"type {kind}", {"KeyType": kind, "Key": "open", "CoordinatorKeys": ["open", "shut"]}


@row("JoinGroup", NO_GROUP)
def _(_world: World, _version: int) -> Cases:
    for name in ("open", "shut", ""):
        yield name, groups.joining(name, "shut", MemberId="stranger")


@row("OffsetFetch", NO_GROUP)
def _(_world: World, version: int) -> Cases:
    for name in ("open", "shut"):
        for case, topics in {"named": each("Name", PartitionIndexes=[0]), "all": None}.items():
            if topics or version >= 2:
                group = {"GroupId": name, "Topics": topics}
                yield f"{case} of {name}", {**group, "Groups": [group]}


@row("ConsumerGroupHeartbeat", NO_GROUP)
def _(_world: World, _version: int) -> Cases:
    for group, topic in [("shut", "open"), *(("open-narrow", name) for name in NAMES)]:
        stranger = joining("open", topic, GroupId=group, MemberId="stranger", MemberEpoch=1)
        yield f"{topic} in {group}", stranger


_OFFSETS = [topic for name in NAMES for topic in offsets(name, 0)]
_MEMBER = {"MemberId": "stranger"}
_PROTOCOL = {"ProtocolType": "consumer", "ProtocolName": "range"}
_GROUPS = ["open-narrow", "open-wide", *NAMES]
by_name("Heartbeat", NO_GROUP, "GroupId", **_MEMBER)
by_name("SyncGroup", NO_GROUP, "GroupId", **_MEMBER, **_PROTOCOL)
by_name("LeaveGroup", NO_GROUP, "GroupId", **_MEMBER, Members=[_MEMBER])
by_name("OffsetCommit", NO_GROUP, "GroupId", Topics=_OFFSETS)
by_name(
    "OffsetDelete", NO_GROUP, "GroupId", Topics=each("Name", Partitions=[{"PartitionIndex": 1}])
)
one("ListGroups")
one("DescribeGroups", NO_GROUP, Groups=[*NAMES], IncludeAuthorizedOperations=True)
one("ConsumerGroupDescribe", NO_GROUP, GroupIds=_GROUPS, IncludeAuthorizedOperations=True)
one("DeleteGroups", NO_GROUP, GroupsNames=["open-wide", "shut", *NAMES[2:]])


@row("InitProducerId", NO_CLUSTER, NO_TRANSACTION)
def _(_world: World, _version: int) -> Cases:
    for name in ("open", "shut", None):
        yield f"{name}", {"TransactionalId": name, "TransactionTimeoutMs": 0}


@row("AddPartitionsToTxn", NO_CLUSTER, NO_TRANSACTION)
def _(_world: World, _version: int) -> Cases:
    for name in ("open", "shut"):
        fields = {"TransactionalId": name, "Topics": each("Name", Partitions=[0]), **STRANGER}
        older = {f"V3AndBelow{key}": value for key, value in fields.items()}
        yield name, {"Transactions": [fields], **older}


def _with_group(**fields: Any) -> Requests:
    pairs = [(name, group) for name in ("open", "shut") for group in ("open", "shut")]
    return lambda *_: (
        (f"{group} in {name}", {"TransactionalId": name, "GroupId": group, **STRANGER, **fields})
        for name, group in pairs
    )


_MARKER = {"Topics": [{"Name": "shut", "PartitionIndexes": [9]}], **STRANGER}
row("AddOffsetsToTxn", NO_TRANSACTION)(_with_group())
row("TxnOffsetCommit", NO_TRANSACTION)(_with_group(Topics=_OFFSETS))
by_name("EndTxn", NO_TRANSACTION, "TransactionalId", **STRANGER)
one("WriteTxnMarkers", NO_CLUSTER, Markers=[_MARKER])
one("DescribeTransactions", NO_TRANSACTION, TransactionalIds=[*NAMES])
one("ListTransactions")
