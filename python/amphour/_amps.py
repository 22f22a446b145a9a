"""The AMPS simulator, driven through its control port."""

import json
import socket
import tempfile
from collections.abc import Sequence
from copy import copy
from typing import Any, Self

from amphour._process import PATIENCE_SECONDS, AmphourError, Server


class AmpsServer(Server):
    """`amphour amps-sim` on a free port.

    `config` is the text of its TOML file, `replica` makes it a replicated pair, and `args` are
    further flags.
    """

    def __init__(
        self, config: str = "", *, replica: bool = False, args: Sequence[str] = ()
    ) -> None:
        self._is_replica = False
        flags = ["--listen=127.0.0.1:0", "--control=127.0.0.1:0"]
        if replica:
            flags.append("--replica=127.0.0.1:0")
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".toml") as file:
            if config:
                print(config, file=file, flush=True)
                flags.append(f"--config={file.name}")
            super().__init__("amps-sim", flags, args)

    @property
    def uri(self) -> str:
        """What an AMPS client or a connector connects to."""
        return str(self._ready["replica_uri" if self._is_replica else "uri"])

    @property
    def replica(self) -> Self:
        """The other instance of the pair, with the same controls. They share one process."""
        if "replica" not in self._ready:
            raise AmphourError("there is no replica; start the simulator with replica=True")
        other = copy(self)
        other._is_replica = not self._is_replica
        return other

    def publish(self, topic: str, body: str, *, publisher: str | None = None) -> str:
        """Publishes one message, even while stopped, and gives its bookmark."""
        return str(self._do("publish", topic=topic, body=body, publisher=publisher))

    def delete(self, topic: str, filter: str) -> int:
        """Deletes the SOW records that match, and says how many there were."""
        return int(self._do("delete", topic=topic, filter=filter))

    def drop_connections(self) -> None:
        """Drops every connection now."""
        self._do("drop")

    def drop_after(self, messages: int, *, mid_frame: bool = False) -> None:
        """Drops one connection after that many more deliveries, or halfway through the next."""
        self._do("drop", after=messages, mid_frame=mid_frame)

    def set_faults(self, **faults: bool | int) -> None:
        """Switches lasting faults, as in `set_faults(silent=True)`."""
        self._do("faults", set=faults)

    def stop(self) -> None:
        """Goes down, but keeps its port and all that it stores."""
        self._do("stop")

    def restart(self) -> None:
        """Comes back after `stop`."""
        self._do("restart")

    def advance_clock(self, ms: int) -> None:
        """Moves the server's time, for leases, expiry, conflation and timestamps."""
        self._do("advance", by=f"{ms}ms")

    def trim_journal(self, keep: int) -> None:
        """Forgets all but the newest messages, so that old bookmarks are unknown."""
        self._do("trim_journal", keep=keep)

    def rebuild_journal(self) -> None:
        """Empties the log and the queues, so that old bookmarks name new messages."""
        self._do("rebuild_journal")

    def status(self) -> dict[str, Any]:
        """Its `stats`, `clients`, `queues` and `faults`."""
        return dict(self._do("status"))

    def commands(self) -> list[dict[str, str]]:
        """The headers of the latest commands that clients sent."""
        return list(self._do("commands"))

    def journal(self) -> list[dict[str, Any]]:
        """The messages of the transaction log."""
        return list(self._do("journal"))

    def sow(self, topic: str) -> list[dict[str, Any]]:
        """The records of a SOW topic."""
        return list(self._do("sow", topic=topic))

    def _do(self, do: str, **fields: object) -> Any:
        __tracebackhide__ = True  # pytest then points at the test's own line.
        request = json.dumps({"do": do, "replica": self._is_replica, **fields})
        host, _, port = self._ready["control"].rpartition(":")
        try:
            with socket.create_connection((host, int(port)), PATIENCE_SECONDS) as connection:
                connection.sendall(f"{request}\n".encode())
                with connection.makefile("rb") as answers:
                    answer = json.loads(answers.readline())
        except (OSError, json.JSONDecodeError) as error:
            raise self._failure(f"did not answer ({error})") from None
        if "error" in answer:
            raise AmphourError(answer["error"])
        return answer["ok"]
