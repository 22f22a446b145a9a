"""Takes docs/console.png from a run of the demo. Run it with scripts/screenshot."""

import tempfile
from pathlib import Path

from harness import ROOT, Amphour, Processes
from harness.browser import chromium, console_tab, start_demo

# Long enough for the slow consumer to fall behind and start to catch up.
WATCH_MS = 48_000

with (
    tempfile.TemporaryDirectory() as directory,
    Processes(Path(directory)) as processes,
    chromium() as browser,
):
    demo = start_demo(Amphour(processes))
    window = {"width": 1280, "height": 720}
    with console_tab(browser, demo.http, color_scheme="dark", viewport=window) as console:
        console.open("")
        console.page.wait_for_timeout(WATCH_MS)
        console.page.screenshot(path=ROOT / "docs" / "console.png", full_page=True)
