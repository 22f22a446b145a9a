"""The fixture's manual, and the example projects that it quotes."""

import re

from harness.paths import ROOT

EXAMPLES = ROOT / "examples" / "testing"


def code_blocks(language: str) -> list[str]:
    manual = (ROOT / "docs" / "testing.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", manual, re.MULTILINE | re.DOTALL)
