"""One broker, as a scenario talks to it."""

import socket
import struct
import time
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import Any, NamedTuple

from harness import wait_until
from parity.codec import Codec, Struct, api_name
from parity.transcript import Transcript

TOPIC, BROKER, GROUP = 2, 4, 32
# Kafka gives these while it is still applying an earlier request, and every client tries again.
_NOT_YET = {6, 14, 15, 16, 51}
_PATIENCE = 45


class Scenario(NamedTuple):
    run: Callable[["Peer"], None]
    apis: tuple[str, ...]


SCENARIOS: list[Scenario] = []


def scenario(*apis: str) -> Callable[[Callable[["Peer"], None]], None]:
    """Registers a function to be run at each version of these APIs."""
    return lambda run: SCENARIOS.append(Scenario(run, apis))


def error_codes(value: Any) -> Iterator[int]:
    if isinstance(value, list):
        for item in value:
            yield from error_codes(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from [item] if name.endswith("ErrorCode") else error_codes(item)


def password_of(user: str) -> str:
    return f"{user}-secret"


class Call:
    """A request on a connection of its own, after a login if there is a `user`."""

    def __init__(self, address: str, user: str | None = None) -> None:
        host, _, port = address.rpartition(":")
        self.socket = socket.create_connection((host, int(port)), timeout=_PATIENCE)
        if user:
            self.send("SaslHandshake", 1, {"Mechanism": "PLAIN"}).receive()
            login = {"AuthBytes": f"\0{user}\0{password_of(user)}".encode()}
            reply = self.send("SaslAuthenticate", 1, login).receive()
            assert reply.get("ErrorCode") == 0, reply

    def send(self, api: str, version: int, fields: Struct) -> "Call":
        self.api, self.version = api, version
        codec = Codec(f"{api}Request", version)
        frame = struct.pack(">hhih", codec.message["apiKey"], version, 7, 6) + b"parity"
        frame += b"\0" * codec.flexible + codec.encode(fields)
        self.socket.sendall(struct.pack(">i", len(frame)) + frame)
        return self

    def receive(self) -> Struct:
        with self.socket.makefile("rb") as stream:
            try:
                prefix = stream.read(4)
            except ConnectionResetError:
                prefix = b""
            if not prefix:
                self.socket.close()
                return {"Closed": True}
            reply = BytesIO(stream.read(int.from_bytes(prefix)))
        codec = Codec(f"{self.api}Response", self.version)
        header = b"\0\0\0\7" + b"\0" * (codec.flexible and self.api != "ApiVersions")
        assert reply.read(len(header)) == header
        return codec.decode(reply)


def offered_versions(address: str) -> dict[str, range]:
    call = Call(address)
    with call.socket:
        keys = call.send("ApiVersions", 0, {}).receive()["ApiKeys"]
    return {api_name(k["ApiKey"]): range(k["MinVersion"], k["MaxVersion"] + 1) for k in keys}


class Peer:
    """`versions` says which version of each API to send. Names get `prefix`, to keep runs apart."""

    def __init__(
        self, address: str, versions: dict[str, int], prefix: str, user: str | None = None
    ) -> None:
        self.address, self.versions, self.prefix, self.user = address, versions, prefix, user
        self.transcript = Transcript()
        self.asked: set[tuple[str, int]] = set()
        self._call = Call(address, user)

    def close(self) -> None:
        self._call.socket.close()

    def name(self, name: str) -> str:
        return f"{self.prefix}-{name}"

    def quietly(self, api: str, version: int | None = None, **fields: Any) -> Struct:
        """Sends a request whose reply is not compared."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            if self._call.socket.fileno() < 0:
                self._call = Call(self.address, self.user)
            self._call.send(api, self.versions[api] if version is None else version, fields)
            reply = self._call.receive()
            if _NOT_YET.isdisjoint(error_codes(reply)):
                return reply
            assert time.monotonic() < deadline, f"{api} still gives {reply}"
            time.sleep(0.01)

    def ask(self, api: str, case: str, **fields: Any) -> Struct:
        try:
            return self.note(api, case, self.quietly(api, **fields))
        except TimeoutError as error:
            raise TimeoutError(f"{self.address} does not answer {api}, {case}") from error

    def begin(self, api: str, **fields: Any) -> Call:
        """Sends a request that may be parked."""
        return Call(self.address, self.user).send(api, self.versions[api], fields)

    def finish(self, case: str, call: Call) -> Struct:
        with call.socket:
            return self.note(call.api, case, call.receive())

    def note(self, api: str, case: str, reply: Struct) -> Struct:
        self.transcript.add(api, case, reply)
        self.asked.add((api, self.versions[api]))
        return reply

    def create(self, name: str, partitions: int = 2, **settings: object) -> tuple[str, bytes]:
        """Gives the topic's name and id. In `settings`, underscores stand for dots."""
        configs = [{"Name": k.replace("_", "."), "Value": str(v)} for k, v in settings.items()]
        topic = {"NumPartitions": partitions, "ReplicationFactor": 1, "Configs": configs}
        reply = self.quietly("CreateTopics", 7, Topics=[{"Name": self.name(name), **topic}])
        assert not any(error_codes(reply)), reply
        self.settle()
        return self.name(name), reply["Topics"][0]["TopicId"]

    def settle(self) -> None:
        """Waits until Kafka's broker has caught up with its controller, which answers first."""
        resource = {"ResourceType": GROUP, "ResourceName": "settle"}
        key = "consumer.session.timeout.ms"
        # A change shows before all of its effects do, but after all of those of the last.
        for value in ("50000", "50001"):
            change = {**resource, "Configs": [{"Name": key, "Value": value}]}
            self.quietly("IncrementalAlterConfigs", 1, Resources=[change])
            asked = [{**resource, "ConfigurationKeys": [key]}]

            def has_arrived(value: str = value, asked: list[Struct] = asked) -> bool:
                reply = self.quietly("DescribeConfigs", 4, Resources=asked)
                return bool(reply["Results"][0]["Configs"][0]["Value"] == value)

            wait_until(has_arrived, "the broker to catch up")
