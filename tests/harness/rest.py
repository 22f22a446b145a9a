"""A client of Kafka Connect's REST API, which amphour and a real worker both serve."""

import http.client
import json
import ssl
from base64 import b64encode
from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple

from harness.waiting import PATIENCE, wait_until


class Reply(NamedTuple):
    status: int
    body: Any
    """Parsed if it is JSON, None if it is empty, and otherwise text."""
    location: str | None


class Rest:
    """`address` is HOST:PORT, `login` is USER:PASSWORD, and `tls` makes it https."""

    def __init__(
        self,
        address: str,
        login: str | None = None,
        *,
        tls: ssl.SSLContext | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.address = address
        self.headers = dict(headers or {})
        if login is not None:
            self.headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        self._tls = tls

    def connect(self) -> http.client.HTTPConnection:
        if self._tls is None:
            return http.client.HTTPConnection(self.address, timeout=PATIENCE)
        return http.client.HTTPSConnection(self.address, timeout=PATIENCE, context=self._tls)

    def send(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Reply:
        """Sends bytes as they are, and any other body as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = self.headers | ({"Content-Type": content_type} if data else {})
        with closing(self.connect()) as connection:
            connection.request(method, path, data, headers)
            response = connection.getresponse()
            text = response.read().decode()
        try:
            parsed = json.loads(text)
        except ValueError:
            parsed = text or None
        return Reply(response.status, parsed, response.getheader("Location"))

    def call(self, method: str, path: str, body: object = None) -> Any:
        """The body of a reply that must report success."""
        reply = self.send(method, path, body)
        if reply.status >= 300:
            raise ConnectionError(f"{method} {path} gave {reply.status}: {reply.body}")
        return reply.body

    def create(self, name: str, config: Mapping[str, object]) -> None:
        self.call("POST", "/connectors", {"name": name, "config": config})

    def status(self, name: str) -> Any:
        return self.call("GET", f"/connectors/{name}/status")

    def task(self, name: str, index: int = 0, **fields: object) -> Any:
        """A task's status, once these of its fields have these values."""

        def matching() -> Any:
            task = self.call("GET", f"/connectors/{name}/tasks/{index}/status")
            if task["state"] == "FAILED" and fields.get("state") != "FAILED":
                raise ConnectionError(f"task {index} of {name} failed: {task['trace']}")
            return task if fields.items() <= task.items() else None

        return wait_until(matching, f"task {index} of {name} to have {fields}")
