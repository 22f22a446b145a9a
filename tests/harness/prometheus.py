"""Prometheus's own tool and parser, pointed at amphour."""

import json
import re
import shutil
import subprocess
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from harness.paths import ROOT, TOOLS
from harness.waiting import PATIENCE

ALERTS = ROOT / "deploy/alerts.yml"
MANUAL = ROOT / "docs/operations.md"

Kinds = dict[str, tuple[str, set[str]]]
"""The type and the labels of each metric."""


def promtool(*args: object, stdin: str = "") -> None:
    """Runs it, and requires that it finds no fault."""
    program = shutil.which("promtool") or TOOLS / "promtool/usr/bin/promtool"
    command = [str(word) for word in (program, *args)]
    done = subprocess.run(command, input=stdin.encode(), capture_output=True, timeout=PATIENCE)
    if done.returncode != 0:
        raise ChildProcessError((done.stdout + done.stderr).decode(errors="replace"))


class Scrape:
    """`/metrics` at one moment. `address` is HOST:PORT."""

    def __init__(self, address: str) -> None:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{address}/metrics", timeout=PATIENCE) as response:
            self.content_type = response.headers["Content-Type"]
            self.text = response.read().decode()
        self.families = list(text_string_to_metric_families(self.text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def values(self, name: str, **labels: str) -> list[float]:
        """Those of the series that have these labels, among others."""
        named = (sample for sample in self.samples if sample.name == name)
        return [sample.value for sample in named if labels.items() <= sample.labels.items()]

    def __call__(self, name: str, **labels: str) -> float:
        """The value of the one such series."""
        [value] = self.values(name, **labels)
        return value

    def label_values(self, label: str) -> set[str]:
        return {sample.labels[label] for sample in self.samples if label in sample.labels}

    def kinds(self) -> Kinds:
        found = {}
        for family in self.families:
            name = family.name + ("_total" if family.type == "counter" else "")
            found[name] = (family.type, {key for s in family.samples for key in s.labels} - {"le"})
        return found


class Documented(NamedTuple):
    alone: Kinds
    cluster: Kinds


def documented_metrics() -> Documented:
    """Those that the manual gives every broker, and those that it adds for a node of a cluster."""

    def kinds(text: str) -> Kinds:
        rows = re.findall(r"^\| `(\w+)` \| (counter|gauge|histogram) \|([^|]*)\|", text, re.M)
        return {name: (kind, set(re.findall(r"\w+", keys))) for name, kind, keys in rows}

    return Documented(*map(kinds, MANUAL.read_text().split("\n### Cluster\n")))


def assert_alerts(
    scrapes: Scrape | Sequence[Scrape], directory: Path, *names: str, minutes: int = 2
) -> None:
    """Which of the suggested alerts would fire if nothing changed for so long."""
    series = []
    for instance, scrape in enumerate([scrapes] if isinstance(scrapes, Scrape) else scrapes):
        for name, labels, value, *_ in scrape.samples:
            # How full the disk is depends on the machine.
            if name.startswith("amphour_") and not name.startswith("amphour_disk_"):
                pairs = (labels | {"instance": str(instance)}).items()
                inside = ",".join(f"{key}={json.dumps(text)}" for key, text in pairs)
                series.append({"series": f"{name}{{{inside}}}", "values": f"{value}x{minutes}"})
    firing = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names]
    query = 'group by (alertname) (ALERTS{alertstate="firing"})'
    test = {
        "interval": "1m",
        "input_series": series,
        "promql_expr_test": [{"expr": query, "eval_time": f"{minutes}m", "exp_samples": firing}],
    }
    path = directory / "alerts-test.yml"
    path.write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    promtool("test", "rules", path)
