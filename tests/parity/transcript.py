"""Turning replies into flat tables that two brokers can agree on."""

from collections import Counter
from typing import Any

from parity import batches
from parity.codec import NO_ID, Struct

# Each broker makes these up. They are replaced by their order of first appearance.
_MADE_UP = {
    "TopicId": "topic",
    "ClusterId": "cluster",
    "Port": "port",
    "MemberId": "member",
    "Leader": "member",
    "ProducerId": "producer",
    "SessionId": "session",
    "LogDir": "directory",
}
_NOTHING = (None, "", -1, NO_ID)
# Of these only the presence is compared.
_MEASURED = {"TransactionStartTimeMs", "LogAppendTimeMs", "TotalBytes", "UsableBytes"}
# The order of a list means nothing in the protocol, so its items go by the first of these.
_KEYS = (
    *("Name", "Topic", "TopicName", "ResourceName", "Key", "GroupId", "TransactionalId", "ApiKey"),
    *("Index", "Partition", "PartitionIndex", "Offset", "MemberId", "TopicId", "ProducerId"),
    *("User", "Mechanism", "PartitionId"),
)
# ACLs have no one field to go by.
_UNORDERED = {"Resources", "Acls", "MatchingAcls"}
_ACL_FIELDS = ("ResourceType", "PatternType", "Principal", "Host", "Operation", "PermissionType")


class Transcript:
    """Maps the API, the case and a field's path to its value."""

    def __init__(self) -> None:
        self.fields: dict[tuple[str, str, str], Any] = {}
        self._cases: set[tuple[str, str]] = set()
        self._symbols: dict[tuple[str, Any], str] = {}

    def add(self, api: str, case: str, reply: Struct) -> None:
        assert (api, case) not in self._cases, f"{api} has two cases called {case}"
        self._cases.add((api, case))
        for path, value in self._flatten("", "", reply):
            self.fields[api, case, path.removeprefix(".")] = value

    def _flatten(self, path: str, name: str, value: Any) -> list[tuple[str, Any]]:
        if name == "Records" and value:
            value = batches.describe(value)
        if isinstance(value, dict):
            return [row for k, v in value.items() for row in self._flatten(f"{path}.{k}", k, v)]
        if not (isinstance(value, list) and value and isinstance(value[0], dict)):
            return [(path, self._plain(name, value))]
        rows, seen = [], Counter[str]()
        if name in _UNORDERED:
            value = sorted(value, key=lambda item: [item.get(k, 0) for k in _ACL_FIELDS])
        for item in value:
            keys = (self._plain(k, item[k]) for k in _KEYS if item.get(k) not in _NOTHING)
            key = str(next(keys, ""))
            rows += self._flatten(f"{path}[{key}{'+' * seen[key]}]", "", item)
            seen[key] += 1
        return rows

    def _plain(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            return sorted(value)
        if value in _NOTHING or (name, value) == ("SessionId", 0):
            return value
        if name in _MADE_UP:
            kind = _MADE_UP[name]
            count = sum(other == kind for other, _ in self._symbols)
            return self._symbols.setdefault((kind, value), f"{kind}{count}")
        return "some" if name in _MEASURED else value
