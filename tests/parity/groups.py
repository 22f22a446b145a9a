"""Consumer groups, in both protocols, and their offsets."""

from typing import Any

from harness import wait_until
from parity.codec import Codec, Struct
from parity.peer import Peer, scenario

MEMBER_ID_REQUIRED = 79


def offsets(
    topic: str, *partitions: int, offset: int = 42, metadata: str | None = "m"
) -> list[Struct]:
    each = {"CommittedOffset": offset, "CommittedLeaderEpoch": 0, "CommittedMetadata": metadata}
    return [{"Name": topic, "Partitions": [{"PartitionIndex": p, **each} for p in partitions]}]


def fetch_offsets(
    peer: Peer, case: str, group: str, topic: str | None, stable: bool = False, **member: Any
) -> None:
    topics = topic and [{"Name": topic, "PartitionIndexes": [0, 1, 9]}]
    if topics or peer.versions["OffsetFetch"] >= 2:
        groups = [{"GroupId": group, "Topics": topics, **member}]
        peer.ask(
            "OffsetFetch", case, GroupId=group, Topics=topics, Groups=groups, RequireStable=stable
        )


def list_groups(peer: Peer, case: str, **filters: Any) -> None:
    reply = peer.quietly("ListGroups", **filters)
    ours = [group for group in reply["Groups"] if group["GroupId"].startswith(peer.name(""))]
    peer.note("ListGroups", case, {**reply, "Groups": ours})


def state_of(peer: Peer, group: str) -> str:
    return str(peer.quietly("DescribeGroups", Groups=[group])["Groups"][0]["GroupState"])


def joining(group: str, topic: str, protocol: str = "range", **fields: Any) -> Struct:
    subscription = b"\0\0" + Codec("ConsumerProtocolSubscription", 0).encode({"Topics": [topic]})
    protocols = [{"Name": protocol, "Metadata": subscription}]
    timeouts = {"SessionTimeoutMs": 120_000, "RebalanceTimeoutMs": 120_000}
    return {
        "GroupId": group,
        "ProtocolType": "consumer",
        "Protocols": protocols,
        **timeouts,
        **fields,
    }


def with_member_id(peer: Peer, case: str, request: Struct) -> Struct:
    if peer.versions["JoinGroup"] < 4:
        return request
    reply = peer.ask("JoinGroup", f"{case}, without an id", **request)
    assert reply["ErrorCode"] == MEMBER_ID_REQUIRED
    return {**request, "MemberId": reply["MemberId"]}


@scenario(
    "JoinGroup",
    "SyncGroup",
    "Heartbeat",
    "LeaveGroup",
    "DescribeGroups",
    "ListGroups",
    "DeleteGroups",
)
def a_classic_group(peer: Peer) -> None:
    (topic, _), group = peer.create("t"), peer.name("g")
    cases: dict[str, Struct] = {
        "no group id": {"GroupId": ""},
        "short session": {"SessionTimeoutMs": 1},
        "no protocols": {"Protocols": []},
        "stranger to no group": {"MemberId": "stranger"},
    }
    for case, fields in cases.items():
        peer.ask("JoinGroup", case, **joining(peer.name("refused"), topic, **fields))

    def as_member(member: str, generation: int, **fields: Any) -> Struct:
        return {"GroupId": group, "MemberId": member, "GenerationId": generation, **fields}

    def check(when: str, member: str, generation: int) -> None:
        for case, who in {
            "member": (member, generation),
            "wrong generation": (member, generation + 7),
            "stranger": ("stranger", generation),
            "outsider": ("", -1),
        }.items():
            peer.ask("Heartbeat", f"{case}, {when}", **as_member(*who))
            commit = {
                "MemberId": who[0],
                "GenerationIdOrMemberEpoch": who[1],
                "Topics": offsets(topic, 0),
            }
            peer.ask("OffsetCommit", f"{case}, {when}", GroupId=group, **commit)
        list_groups(peer, when)

    def describe(when: str) -> None:
        peer.ask(
            "DescribeGroups", when, Groups=[group, "missing"], IncludeAuthorizedOperations=True
        )

    check("no group", "nobody", 1)
    first = peer.ask("JoinGroup", "first", **with_member_id(peer, "first", joining(group, topic)))[
        "MemberId"
    ]
    check("awaiting the leader", first, 1)
    describe("awaiting the leader")
    own = [{"MemberId": first, "Assignment": b"one"}]
    protocol = {"ProtocolType": "consumer", "ProtocolName": "range"}
    peer.ask("SyncGroup", "stranger", **as_member("stranger", 1))
    peer.ask("SyncGroup", "wrong generation", **as_member(first, 9))
    peer.ask("SyncGroup", "alone", **as_member(first, 1, Assignments=own, **protocol))
    peer.ask(
        "SyncGroup",
        "other protocol",
        **as_member(first, 1, ProtocolType="consumer", ProtocolName="x"),
    )
    check("stable", first, 1)
    peer.ask("JoinGroup", "other protocol", **joining(group, topic, "roundrobin"))
    peer.ask("JoinGroup", "other type", **joining(group, topic, ProtocolType="connect"))
    peer.ask("JoinGroup", "stranger", **joining(group, topic, MemberId="stranger"))

    parked = peer.begin("JoinGroup", **with_member_id(peer, "second", joining(group, topic)))
    wait_until(lambda: state_of(peer, group) == "PreparingRebalance", "the second member's join")
    check("collecting joins", first, 1)
    peer.ask("SyncGroup", "collecting joins", **as_member(first, 1, **protocol))
    rejoin = peer.begin("JoinGroup", **joining(group, topic, MemberId=first))
    second = peer.finish("follower", parked)["MemberId"]
    peer.finish("leader", rejoin)
    parked = peer.begin("SyncGroup", **as_member(second, 2, **protocol))
    peer.ask("SyncGroup", "leader", **as_member(first, 2, Assignments=own, **protocol))
    peer.finish("left out", parked)
    describe("stable")
    list_groups(peer, "by state", StatesFilter=["stable"], TypesFilter=["Classic"])
    list_groups(peer, "by another state", StatesFilter=["Empty"])

    partitions = [{"PartitionIndex": 0}, {"PartitionIndex": 9}]
    peer.ask(
        "OffsetDelete",
        "subscribed",
        GroupId=group,
        Topics=[{"Name": topic, "Partitions": partitions}],
    )
    peer.ask("DeleteGroups", "in use", GroupsNames=[group, "missing", ""])
    for case, member in {"stranger": "stranger", "second": second, "first": first}.items():
        peer.ask("LeaveGroup", case, GroupId=group, MemberId=member, Members=[{"MemberId": member}])
    peer.ask("LeaveGroup", "no group", GroupId="missing", MemberId="m", Members=[{"MemberId": "m"}])
    check("empty", first, 3)
    describe("empty")
    peer.ask("DeleteGroups", "empty", GroupsNames=[group])
    describe("deleted")
    fetch_offsets(peer, "deleted", group, topic)

    if peer.versions["JoinGroup"] < 5:
        return
    static = joining(group, topic, GroupInstanceId="i")
    old = peer.ask("JoinGroup", "static", **static)["MemberId"]
    own = [{"MemberId": old, "Assignment": b"kept"}]
    peer.ask(
        "SyncGroup", "static", **as_member(old, 1, GroupInstanceId="i", Assignments=own, **protocol)
    )
    new = peer.ask("JoinGroup", "static again", **static)["MemberId"]
    peer.ask("SyncGroup", "static again", **as_member(new, 1, GroupInstanceId="i", **protocol))
    peer.ask("Heartbeat", "fenced", **as_member(old, 1, GroupInstanceId="i"))
    peer.ask("JoinGroup", "fenced", MemberId=old, **static)
    peer.ask("LeaveGroup", "static", GroupId=group, Members=[{"GroupInstanceId": i} for i in "ij"])


@scenario("OffsetCommit", "OffsetFetch", "OffsetDelete")
def offsets_without_members(peer: Peer) -> None:
    (topic, _), group = peer.create("t"), peer.name("g")
    fetch_offsets(peer, "no group", group, topic)
    fetch_offsets(peer, "all of no group", group, None)
    for case, topics in {
        "some": offsets(topic, 0, 9) + offsets("missing", 0),
        "long metadata": offsets(topic, 0, metadata="m" * 4097),
        "null metadata": offsets(topic, 1, offset=7, metadata=None),
        "nothing": [],
    }.items():
        peer.ask("OffsetCommit", case, GroupId=group, Topics=topics)
    fetch_offsets(peer, "some", group, topic)
    fetch_offsets(peer, "all", group, None)
    fetch_offsets(peer, "no such topic", group, "missing")
    peer.ask("DescribeGroups", "offsets only", Groups=[group])
    list_groups(peer, "offsets only")

    topics = [
        {"Name": name, "Partitions": [{"PartitionIndex": p} for p in (0, 9)]}
        for name in (topic, "missing")
    ]
    for case, name in {"no group": "missing", "no group id": "", "some": group}.items():
        peer.ask("OffsetDelete", case, GroupId=name, Topics=topics)
    fetch_offsets(peer, "after deleting", group, None)


@scenario("ConsumerGroupHeartbeat", "ConsumerGroupDescribe")
def a_group_in_the_new_protocol(peer: Peer) -> None:
    (topic, topic_id), group = peer.create("t"), peer.name("g")
    join = {"RebalanceTimeoutMs": 120_000, "SubscribedTopicNames": [topic], "TopicPartitions": []}

    def beat(case: str, member: str, epoch: int, *owned: int, **fields: Any) -> Struct:
        if owned:
            fields["TopicPartitions"] = [{"TopicId": topic_id, "Partitions": [*owned]}]
        fields = {"GroupId": group, **fields}
        return peer.ask(
            "ConsumerGroupHeartbeat", case, MemberId=member, MemberEpoch=epoch, **fields
        )

    def describe(case: str) -> None:
        peer.ask(
            "ConsumerGroupDescribe",
            case,
            GroupIds=[group, "missing"],
            IncludeAuthorizedOperations=True,
        )

    beat("no group", "a", 1)
    cases: dict[str, Struct] = {
        "no group id": {"GroupId": ""},
        "no timeout": {"RebalanceTimeoutMs": -1},
        "no subscription": {"SubscribedTopicNames": None},
        "no such assignor": {"ServerAssignor": "sticky"},
        "empty instance id": {"InstanceId": ""},
    }
    for case, fields in cases.items():
        beat(case, "a", 0, **{**join, **fields})

    join["ServerAssignor"] = "range"
    epoch = beat("first", "a", 0, **join)["MemberEpoch"]
    beat("steady", "a", epoch, 0, 1)
    beat("ahead", "a", epoch + 5)
    beat("stranger", "z", epoch)
    describe("stable")
    for case, (member, at) in {
        "member": ("a", epoch),
        "stale": ("a", epoch - 1),
        "stranger": ("z", epoch),
    }.items():
        peer.ask(
            "OffsetCommit",
            case,
            GroupId=group,
            MemberId=member,
            GenerationIdOrMemberEpoch=at,
            Topics=offsets(topic, 0),
        )
        fetch_offsets(peer, case, group, topic, MemberId=member, MemberEpoch=at)

    later = beat("second", "b", 0, **join)["MemberEpoch"]
    kept = beat("told to revoke", "a", epoch)["Assignment"]["TopicPartitions"][0]["Partitions"]
    describe("reconciling")
    beat("revoked", "a", epoch, *kept)
    beat("handed over", "b", later)
    describe("shared")
    list_groups(peer, "new protocol", TypesFilter=["consumer"])
    peer.ask("DescribeGroups", "new protocol", Groups=[group])
    peer.ask("DeleteGroups", "in use", GroupsNames=[group])
    beat("second leaves", "b", -1)
    beat("first leaves", "a", -1)
    describe("empty")

    epoch = beat("static", "s", 0, InstanceId="i", **join)["MemberEpoch"]
    beat("instance in use", "t", 0, InstanceId="i", **join)
    beat("static pauses", "s", -2, InstanceId="i")
    beat("static returns", "t", 0, InstanceId="i", **join)
    beat("fenced", "s", epoch, InstanceId="i")
    if peer.versions["ConsumerGroupHeartbeat"] >= 1:
        beat("bad pattern", "r", 0, SubscribedTopicRegex="(", **join)
        beat("no member id", "", 0, **join)
