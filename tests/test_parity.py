"""Every API and version that we advertise, compared with a real Kafka broker. See parity/."""

import re
from collections import defaultdict
from contextlib import closing

import pytest

from harness import Amphour, Java
from harness.paths import ROOT
from parity import SCENARIOS
from parity.differences import DELIBERATE, WITH_AUTHORIZER, explanation, mismatches
from parity.peer import Peer, offered_versions

MANUAL = ROOT / "docs" / "compatibility.md"
# Kafka would otherwise put off each new assignment by up to a second.
KAFKA_SETTINGS = {
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.assignor.offload.enable": "false",
}


class Comparison:
    """Runs each scenario at most once, whichever tests ask for it."""

    def __init__(self, ours, kafka):
        self.addresses = ours, kafka
        self.offered = offered_versions(ours)
        self.asked = set()
        self._mismatches = {}
        # Kafka has no coordinator until somebody looks for one, and any scenario may come first.
        with closing(Peer(kafka, {}, "")) as peer:
            for kind in (0, 1):
                peer.quietly("FindCoordinator", 3, KeyType=kind, Key="any")

    def mismatches(self, scenario):
        if scenario not in self._mismatches:
            newest = {api: versions[-1] for api, versions in self.offered.items()}
            rounds = []
            for level in range(max(newest[api] for api in scenario.apis) + 1):
                chosen = {a: min(max(level, self.offered[a][0]), newest[a]) for a in scenario.apis}
                rounds += [] if chosen in rounds else [chosen]
            self._mismatches[scenario] = [
                mismatch
                for number, chosen in enumerate(rounds)
                for mismatch in self._compare(scenario, number, newest | chosen)
            ]
        return self._mismatches[scenario]

    def _compare(self, scenario, number, versions):
        prefix = f"s{SCENARIOS.index(scenario)}r{number}"
        ours, kafkas = (self._run(scenario, Peer(a, versions, prefix)) for a in self.addresses)
        for mismatch in mismatches(ours, kafkas, versions):
            yield mismatch._replace(path=mismatch.path.replace(f"{prefix}-", ""))

    def _run(self, scenario, peer):
        try:
            scenario.run(peer)
        finally:
            peer.close()
        self.asked |= peer.asked
        return peer.transcript


@pytest.fixture(scope="module")
def comparison(module_processes):
    ours = Amphour(module_processes).serve("--durability=os")
    return Comparison(ours.kafka, Java(module_processes).broker(KAFKA_SETTINGS).kafka)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.run.__name__)
def test_replies_are_kafkas(comparison, scenario):
    unexplained = defaultdict(list)
    for mismatch in comparison.mismatches(scenario):
        if not explanation(mismatch):
            unexplained[str(mismatch)].append(mismatch.version)
    lines = [f"{text} | versions {versions}" for text, versions in unexplained.items()]
    if lines:
        pytest.fail("\n".join(["API | case | field | ours | Kafka's", *lines]), pytrace=False)


def test_every_version_on_offer_is_compared_and_every_excuse_is_needed(comparison):
    used = {explanation(m) for scenario in SCENARIOS for m in comparison.mismatches(scenario)}
    offered = {(api, v) for api, versions in comparison.offered.items() for v in versions}
    assert offered - comparison.asked == set()
    assert {(t, pattern) for t, patterns in DELIBERATE.items() for pattern in patterns} <= used


def test_the_manual_lists_each_difference_once():
    titles = re.findall(r"(?m)^\| \*\*(.+?)\*\*", MANUAL.read_text())
    known = DELIBERATE | WITH_AUTHORIZER
    assert sorted(title for title in titles if title in known) == sorted(known)


def test_the_manual_has_exactly_the_versions_on_offer(amphour):
    rows = re.findall(r"\| `(\w+)` \| (\d+)-(\d+) (?=\|)", MANUAL.read_text())
    listed = {api: range(int(first), int(last) + 1) for api, first, last in rows}
    assert listed == offered_versions(amphour.serve().kafka)
