"""A broker with an authorizer: its users, its ACLs, and the things that they are about.

Whatever has a name that starts with `open` is granted to some user, and `shut` to nobody.
"""

from typing import Any

from harness import wait_until
from parity.batches import batch
from parity.codec import Struct
from parity.groups import offsets
from parity.peer import Peer, error_codes, password_of
from parity.records import Topic, produce

ANY, MATCH, LITERAL, PREFIXED = 1, 2, 3, 4
DENY, ALLOW = 2, 3
RESOURCE_TYPES = {"topic": 2, "group": 3, "cluster": 4, "txn": 5}
OPERATIONS = {
    "all": 2,
    "read": 3,
    "write": 4,
    "create": 5,
    "delete": 6,
    "alter": 7,
    "describe": 8,
    "action": 9,
    "describeconfigs": 10,
    "alterconfigs": 11,
    "idempotent": 12,
}
_ASKED_FOR = {
    "topic": "read write create delete alter describe describeconfigs alterconfigs",
    "group": "read delete describe describeconfigs alterconfigs",
    "txn": "write describe",
    "cluster": "create delete alter describe action describeconfigs alterconfigs idempotent",
}


def acl(user: str, kind: str, operation: str, **changes: Any) -> Struct:
    return {
        "ResourceType": RESOURCE_TYPES[kind],
        "ResourceName": "kafka-cluster" if kind == "cluster" else "open",
        "ResourcePatternType": LITERAL if kind == "cluster" else PREFIXED,
        "Principal": f"User:{user}",
        "Host": "*",
        "Operation": OPERATIONS[operation],
        "PermissionType": ALLOW,
        **changes,
    }


def acl_filter(**changes: Any) -> Struct:
    codes = ("ResourceTypeFilter", "PatternTypeFilter", "Operation", "PermissionType")
    names = ("ResourceNameFilter", "PrincipalFilter", "HostFilter")
    return {**dict.fromkeys(codes, ANY), **dict.fromkeys(names), **changes}


def _users() -> dict[str, list[Struct]]:
    """Between them they show that each operation is enough, and that it is needed."""

    def everything(user: str) -> list[Struct]:
        return [acl(user, kind, "all") for kind in ("topic", "group", "txn")]

    users = {"nobody": [], "most": everything("most")}
    for kind, operations in _ASKED_FOR.items():
        for operation in operations.split():
            only, but = f"only_{kind}_{operation}", f"but_{kind}_{operation}"
            users[only] = [acl(only, kind, operation)]
            if kind != "cluster":
                users[but] = [*everything(but), acl(but, kind, operation, PermissionType=DENY)]
    for user, host in {"here": "127.0.0.1", "near": "127.0.0.0/8", "far": "192.0.2.0/24"}.items():
        users[user] = [acl(user, "topic", "all", Host=host)]
    users["wild"] = [
        acl("wild", "topic", "all", ResourceName="*", ResourcePatternType=LITERAL),
        acl("wild", "topic", "all", ResourceName="shut", PermissionType=DENY),
    ]
    return users


USERS = _users()
_PASSWORDS = " ".join(f'user_{user}="{password_of(user)}"' for user in ["admin", *USERS])
SETTINGS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    # Kafka's broker reaches its own controller without a login.
    "super.users": "User:admin;User:ANONYMOUS",
    "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
    "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
        "org.apache.kafka.common.security.plain.PlainLoginModule required "
        f'username="admin" password="{password_of("admin")}" {_PASSWORDS};'
    ),
    "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": (
        "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    ),
    "transaction.state.log.num.partitions": 1,
    "group.consumer.session.timeout.ms": 900_000,
    "group.consumer.max.session.timeout.ms": 900_000,
}


def joining(*topics: str, **fields: Any) -> Struct:
    subscription = {"SubscribedTopicNames": [*topics], "TopicPartitions": []}
    return {"MemberId": "m", "RebalanceTimeoutMs": 900_000, **subscription, **fields}


class World:
    """Fills a broker with topics, groups and transactions, and then gives it the users' ACLs."""

    def __init__(self, admin: Peer) -> None:
        self.admin = admin
        self._doomed: dict[str, Topic] = {}
        self.open, self.shut = (self._create(name) for name in ("open", "shut"))
        admin.settle()
        for topic in (self.open, self.shut):
            self._do("Produce", **produce(topic, (1, batch(b"a"))))
        for name in ("open", "shut"):
            self._do("FindCoordinator", CoordinatorKeys=[name])
            self._do("OffsetCommit", GroupId=name, Topics=offsets("open", 0) + offsets("shut", 0))
            self._begin_transaction(name)
        for group, topics in {"open-narrow": ["open"], "open-wide": ["open", "shut"]}.items():
            self._join(group, topics)
        self._do("CreateAcls", Creations=[acl for acls in USERS.values() for acl in acls])
        admin.settle()

    def doomed(self, name: str) -> Topic:
        """A topic that a request may delete. It is made again if one has."""
        if (made := self._create(name))[1] != bytes(16):
            self._doomed[name] = made
        return self._doomed[name]

    def _create(self, name: str) -> Topic:
        topic = {"Name": name, "NumPartitions": 2, "ReplicationFactor": 1}
        topic["Configs"] = [{"Name": "retention.ms", "Value": "-1"}]
        return name, self.admin.quietly("CreateTopics", Topics=[topic])["Topics"][0]["TopicId"]

    def _begin_transaction(self, name: str) -> None:
        self._do("FindCoordinator", KeyType=1, CoordinatorKeys=[name])
        given = self._do("InitProducerId", TransactionalId=name, TransactionTimeoutMs=900_000)
        transaction = {key: given[key] for key in ("ProducerId", "ProducerEpoch")}
        transaction["Topics"] = [{"Name": topic, "Partitions": [0]} for topic in ("open", "shut")]
        self._do("AddPartitionsToTxn", Transactions=[{"TransactionalId": name, **transaction}])

    def _join(self, group: str, topics: list[str]) -> None:
        def is_assigned() -> bool:
            reply = self._do("ConsumerGroupHeartbeat", GroupId=group, **joining(*topics))
            return len(reply["Assignment"]["TopicPartitions"]) == len(topics)

        wait_until(is_assigned, "the group's partitions")

    def _do(self, api: str, **fields: Any) -> Struct:
        reply = self.admin.quietly(api, **fields)
        assert not any(error_codes(reply)), reply
        return reply
