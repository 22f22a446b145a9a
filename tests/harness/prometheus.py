"""Prometheus's own tool and parser, pointed at amphour."""

import shutil
import subprocess
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from harness.paths import TOOLS
from harness.waiting import PATIENCE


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
