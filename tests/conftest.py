"""Fixtures. Whatever is started through them is killed when the test ends.

To share a server between the tests of a module, build `Amphour` or `Java` on `module_processes`.
"""

import signal
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from harness import Amphour, Broker, Certificates, Java, KafkaBroker, Processes

# Workers take the files in order. A long one that began last would end up running alone.
# These are the starts of names.
LONGEST_FILES = (
    "test_install",
    "test_bridge_kafka",
    "test_torture",
    "test_cluster",
    "test_exactly_once",
    "test_clients",
    "test_main_job",
    "test_round_trip",
    "test_access",
    "test_groups",
    "test_kafka_files",
    "test_overload",
)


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


@pytest.fixture(scope="session")
def certificates(tmp_path_factory: pytest.TempPathFactory) -> Certificates:
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def cluster(request: pytest.FixtureRequest, module_processes: Processes) -> Broker | KafkaBroker:
    """A broker for tests that Apache Kafka must pass too. `--apache-kafka` checks that it does."""
    # Members of the new group protocol hear of a rebalance only at their next heartbeat.
    settings = {
        "group.consumer.heartbeat.interval.ms": 200,
        "group.consumer.min.heartbeat.interval.ms": 200,
    }
    if request.config.getoption("--apache-kafka"):
        return Java(module_processes).broker(settings)
    return Amphour(module_processes).serve(settings=settings)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--apache-kafka",
        action="store_true",
        help="make the cluster fixture a real Apache Kafka broker, to test the tests",
    )


def pytest_configure() -> None:
    # Treat SIGTERM like Ctrl-C, so that the fixtures still clean up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: [not item.path.name.startswith(name) for name in LONGEST_FILES])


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
