"""The pytest plugin. Each test that asks for a server gets one of its own, on free ports."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import pytest

from amphour import AmphourError, AmpsServer, KafkaBroker
from amphour._process import Server

S = TypeVar("S", bound=Server)


def pytest_configure(config: pytest.Config) -> None:
    for marker in (
        "kafka_broker(topics={}, settings={}, args=[]): how the kafka_broker fixture starts",
        "amps_server(config='', replica=False, args=[]): how the amps_server fixture starts",
    ):
        config.addinivalue_line("markers", marker)


@pytest.fixture
def kafka_broker(request: pytest.FixtureRequest) -> Iterator[KafkaBroker]:
    """A real Kafka broker that fails on request. The marker of this name gives its arguments."""
    yield from _serve(KafkaBroker, "kafka_broker", request.node)


@pytest.fixture
def amps_server(request: pytest.FixtureRequest) -> Iterator[AmpsServer]:
    """A simulated AMPS server. The marker of this name gives its arguments."""
    yield from _serve(AmpsServer, "amps_server", request.node)


def _serve(start: Callable[..., S], name: str, test: pytest.Item) -> Iterator[S]:
    marker = test.get_closest_marker(name)
    try:
        server = start(*marker.args, **marker.kwargs) if marker else start()
    except AmphourError as error:
        # The message says it all, and a traceback through this package would bury it.
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    with server:
        yield server
    test.add_report_section("teardown", f"{name} log", server.log)
