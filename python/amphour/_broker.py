"""The broker, driven through its HTTP port."""

import json
import ssl
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, fields
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlencode

from amphour._process import PATIENCE_SECONDS, AmphourError, Server
from amphour._record import Record, Seed, from_json, to_json


@dataclass(frozen=True)
class Request:
    """A request that a client sent. `body` has all of its fields, by the protocol's names."""

    api: str
    version: int
    client_id: str
    topics: dict[str, list[int]]
    fault: str | None
    body: dict[str, Any]


class KafkaBroker(Server):
    """`amphour serve --ephemeral` on free ports.

    `topics` gives each topic's number of partitions, `settings` are broker settings by Kafka's
    names, and `args` are further flags. A call returns when its effect is complete.

    The calls log in with the `http.basic.auth` of `settings`, if there is one.
    """

    def __init__(
        self,
        topics: Mapping[str, int] | None = None,
        *,
        settings: Mapping[str, object] | None = None,
        args: Sequence[str] = (),
    ) -> None:
        if not isinstance(topics, Mapping | None):
            raise TypeError(f"topics maps names to partitions, like {{'orders': 3}}: {topics!r}")
        flags = ["--ephemeral", "--listen=127.0.0.1:0"]
        flags += [f"--topic={name}:{count}" for name, count in (topics or {}).items()]
        flags += [f"--set={name}={value}" for name, value in _as_text(settings).items()]
        self._headers = {"Content-Type": "application/json"}
        if login := _as_text(settings).get("http.basic.auth"):
            self._headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        super().__init__("serve", flags, args)

    @property
    def bootstrap_servers(self) -> str:
        """HOST:PORT, for a client's `bootstrap.servers`."""
        return str(self._ready["kafka"])

    @property
    def listeners(self) -> list[str]:
        """Every address that it listens on: `bootstrap_servers`, then each `--listen` of `args`."""
        return list(self._ready["listeners"])

    @property
    def url(self) -> str:
        """Where it serves HTTP: the console, Kafka Connect's REST API and these controls."""
        return str(self._ready.get("http_url") or f"http://{self._ready['http']}")

    def create_topic(
        self, name: str, partitions: int = 1, config: Mapping[str, object] | None = None
    ) -> None:
        """Creates a topic, with these topic settings."""
        topic = {"name": name, "partitions": partitions, "config": _as_text(config)}
        self._call("POST", "/_test/topics", topic)

    def seed(self, topic: str, records: Iterable[Seed]) -> list[tuple[int, int]]:
        """Appends records, creating the topic if need be. Gives each one's partition and offset."""
        if isinstance(records, Mapping):
            raise TypeError("seed would take only the keys of a mapping; give it .items()")
        if isinstance(records, str | bytes | Record):
            raise TypeError("seed takes a list of records, even if there is only one")
        stored = self._call("POST", _records_path(topic), [to_json(each) for each in records])
        return [(place["partition"], place["offset"]) for place in stored]

    def records(self, topic: str) -> list[Record]:
        """What a `read_committed` consumer would see, by partition and offset."""
        return [from_json(each) for each in self._call("GET", _records_path(topic))]

    def wait_for_records(self, topic: str, at_least: int, timeout_ms: int = 10_000) -> list[Record]:
        """Like `records`, once the topic exists and has that many."""
        path = _records_path(topic) + _query(at_least=at_least, timeout_ms=timeout_ms)
        return [from_json(each) for each in self._call("GET", path, wait_ms=timeout_ms)]

    def inject(
        self,
        api: str | None = None,
        *,
        topic: str | None = None,
        partition: int | None = None,
        client_id: str | None = None,
        times: int | None = None,
        error: str | None = None,
        delay_ms: int | None = None,
        disconnect: bool = False,
        lose_reply: bool = False,
    ) -> None:
        """Makes the requests that match fail, `times` times or until `clear_faults`.

        The action is one of `error`, `disconnect` and `lose_reply`, or `delay_ms`, or both.
        """
        fault = _given(
            api=api,
            topic=topic,
            partition=partition,
            client_id=client_id,
            times=times,
            error=error,
            delay_ms=delay_ms,
            disconnect=disconnect or None,
            lose_reply=lose_reply or None,
        )
        self._call("POST", "/_test/faults", fault)

    def faults(self) -> list[dict[str, Any]]:
        """The faults in force, with `times` counting down."""
        return list(self._call("GET", "/_test/faults"))

    def clear_faults(self) -> None:
        """Removes every fault. Requests that are being delayed go on at once."""
        self._call("DELETE", "/_test/faults")

    def requests(
        self, api: str | None = None, *, topic: str | None = None, client_id: str | None = None
    ) -> list[Request]:
        """The latest requests that match, oldest first."""
        path = "/_test/requests" + _query(api=api, topic=topic, client_id=client_id)
        names = [field.name for field in fields(Request)]
        return [Request(*(each[name] for name in names)) for each in self._call("GET", path)]

    def clear_requests(self) -> None:
        """Empties the log of requests."""
        self._call("DELETE", "/_test/requests")

    def now_ms(self) -> int:
        """The broker's time."""
        return int(self._call("GET", "/_test/clock")["now_ms"])

    def advance_clock(self, ms: int) -> None:
        """Moves the broker's time on: sessions expire, transactions time out, retention runs."""
        self._call("POST", "/_test/clock", {"advance_ms": ms})

    def run_retention(self) -> None:
        """Deletes what has outlived its topic's retention."""
        self._call("POST", "/_test/retention")

    def run_compaction(self) -> None:
        """Compacts every `compact` topic, up to its newest record."""
        self._call("POST", "/_test/compaction")

    def restart(self) -> None:
        """Stops cleanly, and starts again with the same ports and data."""
        self._call("POST", "/_test/restart")

    def power_cut(self) -> None:
        """Restarts without all that had not been synced."""
        self._call("POST", "/_test/restart", {"power_cut": True})

    def reset(self) -> None:
        """Makes it as it was when it started. Make new clients afterwards."""
        self._call("POST", "/_test/reset")

    def add_connector(self, name: str, config: Mapping[str, object]) -> None:
        """Starts an AMPS source connector, and waits until it has subscribed.

        `config` needs at least `uri` and `ampsTopic`.
        """
        self._call("POST", "/_test/connectors", {"name": name, "config": _as_text(config)})

    def _call(self, method: str, path: str, body: object = None, wait_ms: int = 0) -> Any:
        __tracebackhide__ = True  # pytest then points at the test's own line.
        if self._ready["http"] is None:
            raise AmphourError("the controls need the HTTP port, which --http=off has closed")
        content = None if body is None else json.dumps(body)
        timeout = PATIENCE_SECONDS + max(wait_ms, 0) / 1000
        try:
            # Not urllib, which would send this through the proxy that the environment names.
            with closing(self._connect(timeout)) as connection:
                connection.request(method, path, content, self._headers)
                response = connection.getresponse()
                reply = response.read()
        except (OSError, HTTPException) as error:
            raise self._failure(f"did not answer {method} {path} ({error})") from None
        if response.status >= 400:
            raise AmphourError(_message(reply) or f"{method} {path}: {response.reason}")
        return json.loads(reply) if reply else None

    def _connect(self, timeout: float) -> HTTPConnection:
        if not self.url.startswith("https:"):
            return HTTPConnection(self._ready["http"], timeout=timeout)
        # The server is our own child, at the address that it gave, whatever its certificate says.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return HTTPSConnection(self._ready["http"], timeout=timeout, context=context)


def _message(reply: bytes) -> str:
    try:
        return str(json.loads(reply)["message"])
    except (ValueError, KeyError, TypeError):
        return reply.decode(errors="replace")


def _as_text(settings: Mapping[str, object] | None) -> dict[str, str]:
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in (settings or {}).items()
    }


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


def _query(**values: object) -> str:
    return f"?{urlencode(given)}" if (given := _given(**values)) else ""


def _records_path(topic: str) -> str:
    return f"/_test/topics/{quote(topic, safe='')}/records"
