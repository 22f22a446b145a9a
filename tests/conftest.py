"""Fixtures. Whatever is started through them is killed when the test ends.

To share a server between the tests of a module, build `Amphour` or `Java` on `module_processes`.
"""

import signal
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from harness import Amphour, Java, Processes


@pytest.fixture
def processes(tmp_path: Path) -> Iterator[Processes]:
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture(scope="module")
def module_processes(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Processes]:
    with Processes(tmp_path_factory.mktemp("module")) as started:
        yield started


@pytest.fixture
def amphour(processes: Processes) -> Amphour:
    return Amphour(processes)


@pytest.fixture
def java(processes: Processes) -> Java:
    return Java(processes)


def pytest_configure() -> None:
    # Treat SIGTERM like Ctrl-C, so that the fixtures still clean up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Shows what the servers logged next to a failure."""
    report = yield
    if report.failed:
        for fixture in getattr(item, "funcargs", {}).values():
            if isinstance(fixture, Processes):
                report.sections += [(f"stderr of {n}", text) for n, text in fixture.last_words()]
    return report
