"""`amphour serve --ephemeral`, and its test controls."""

import json
from typing import Any

from harness.amphour import Amphour
from harness.rest import Rest


class Ephemeral:
    """Listens on a free port, and on any others that `args` give."""

    def __init__(self, amphour: Amphour, *args: object) -> None:
        ready_file = amphour.processes.new_directory("ephemeral") / "ready.json"
        self.process = amphour.start(
            "serve", "--ephemeral", "--listen=127.0.0.1:0", f"--ready-file={ready_file}", *args
        )
        self.process.wait_until(ready_file.exists, "the ready file")
        self.ready: dict[str, Any] = json.loads(ready_file.read_text())
        self.kafka: str = self.ready["kafka"]
        self.rest = Rest(self.ready["http"])

    def get(self, path: str) -> Any:
        return self.rest.call("GET", f"/_test/{path}")

    def post(self, path: str, body: object = None) -> Any:
        return self.rest.call("POST", f"/_test/{path}", body)

    def inject(self, **fault: object) -> None:
        self.post("faults", fault)

    def seed(self, topic: str, *values: str, **fields: object) -> None:
        self.post(f"topics/{topic}/records", [{"value": value, **fields} for value in values])

    def values(self, topic: str) -> list[str]:
        return [record["value"] for record in self.get(f"topics/{topic}/records")]

    def faults_met(self, api: str) -> list[str | None]:
        """What befell each request of an API."""
        return [request["fault"] for request in self.get(f"requests?api={api}")]
