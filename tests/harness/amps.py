"""A minimal AMPS client. It shares no code with the product, so it cannot share a mistake."""

import json
import socket
import struct
from collections.abc import Iterable
from typing import Any, Self

from harness.waiting import PATIENCE


def frame(header: dict[str, Any], body: bytes = b"") -> bytes:
    head = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    return struct.pack(">I", len(head) + len(body)) + head + body


class Publisher:
    """Logs on and publishes. `logon` adds fields to the logon, such as `user_id` and `pw`."""

    def __init__(self, port: int, client_name: str, host: str = "127.0.0.1", **logon: str) -> None:
        self._socket = socket.create_connection((host, port), timeout=PATIENCE)
        self._stream = self._socket.makefile("rwb", buffering=1 << 18)
        self._commands = 0
        ack = self.command({"c": "logon", "client_name": client_name, "mt": "json", **logon})
        # The server drops sequence numbers that it has already seen under this client name.
        self.sequence = int(ack.get("s", 0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stream.close()
        self._socket.close()

    def publish(self, topic: str, bodies: Iterable[bytes], **fields: object) -> None:
        """Publishes each body, and returns once the server has processed them all."""
        # Formatting the header once makes a million messages take about a second.
        start = frame({"c": "p", "t": topic, **fields})[4:-1] + b',"s":'
        for body in bodies:
            self.sequence += 1
            message = b"%b%d}%b" % (start, self.sequence, body)
            self._stream.write(struct.pack(">I", len(message)) + message)
        self.command({"c": "flush"})

    def command(self, header: dict[str, Any], body: bytes = b"") -> dict[str, Any]:
        """Sends any command and returns its `processed` ack, which must report success."""
        self._commands += 1
        cid = str(self._commands)
        self._stream.write(frame({**header, "cid": cid, "a": "processed"}, body))
        self._stream.flush()
        while (ack := self.receive()[0]).get("cid") != cid:
            pass
        if ack.get("status") != "success":
            raise ConnectionError(f"the server refused {header['c']}: {ack}")
        return ack

    def receive(self) -> tuple[dict[str, Any], bytes]:
        """The header and body of the next frame, such as a delivery to a subscription."""
        prefix = self._stream.read(4)
        if len(prefix) < 4:
            raise ConnectionError("the server closed the connection")
        message = self._stream.read(int.from_bytes(prefix))
        text = message.decode(errors="replace")
        header, end = json.JSONDecoder().raw_decode(text)
        return header, message[len(text[:end].encode()) :]
