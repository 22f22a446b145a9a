"""A real Kafka broker and an AMPS simulator for tests.

With pytest, ask for the `kafka_broker` and `amps_server` fixtures. Anywhere else, or to share a
server between tests, use the classes as context managers.
"""

from amphour._amps import AmpsServer
from amphour._broker import KafkaBroker, Request
from amphour._process import AmphourError
from amphour._record import Record

__all__ = ["AmphourError", "AmpsServer", "KafkaBroker", "Record", "Request"]
