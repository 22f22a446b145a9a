"""The web console in headless Chromium."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from harness.amphour import Amphour
from harness.paths import TOOLS
from harness.process import Process
from harness.waiting import PATIENCE


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one on the PATH, or else the one that scripts/install-tools has unpacked."""
    path = os.pathsep.join([*os.get_exec_path(), str(TOOLS / "chromium")])
    program = shutil.which("chromium", path=path)
    if program is None:
        raise FileNotFoundError("there is no chromium; run scripts/install-tools browser")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        # Playwright's own flags already keep Chromium from calling home.
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


class Console:
    """A tab on the console of the broker whose HTTP port is at `address`.

    `errors` has what the page threw or logged, and `requests` each URL that it asked for.
    """

    def __init__(self, page: Page, address: str) -> None:
        self.page, self.origin = page, f"http://{address}"
        self.errors: list[str] = []
        self.requests: list[str] = []
        self._expected: list[str] = []
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda message: self.errors.append(message.text))
        page.on("request", lambda request: self.requests.append(request.url))

    def open(self, route: str) -> None:
        self.page.goto(f"{self.origin}/ui/#/{route}")

    def load(self, route: str) -> None:
        """Like `open`, but nothing of the last page is on the screen meanwhile."""
        self.page.goto("about:blank")
        self.open(route)

    def region(self, name: str) -> Locator:
        return self.page.get_by_role("region", name=name, exact=True)

    def row(self, link: str) -> Locator:
        """The row whose first cell has this link."""
        first = self.page.locator("td:first-child").get_by_role("link", name=link, exact=True)
        return self.page.get_by_role("row").filter(has=first)

    def click(self, name: str) -> None:
        self.page.get_by_role("link", name=name, exact=True).first.click()

    @property
    def offsets(self) -> Locator:
        """Of the records that the message browser lists."""
        return self.page.locator(".records td:first-child a")

    @property
    def record(self) -> Locator:
        return self.page.get_by_role("complementary", name="Record")

    def seek(self, place: str) -> None:
        box = self.page.get_by_label("Offset or time")
        box.fill(place)
        box.press("Enter")

    def parameter(self, name: str) -> int:
        """A number in the address, once that has it."""
        pattern = re.compile(rf"[?&]{name}=(\d+)")
        expect(self.page).to_have_url(pattern)
        return int(pattern.findall(self.page.evaluate("location.hash"))[0])

    def expect_offsets(self, offsets: range | list[int]) -> None:
        expect(self.offsets).to_have_text([str(offset) for offset in offsets])

    def forgive(self, text: str) -> None:
        """Allows the errors that have this text, which a test causes on purpose."""
        self._expected.append(text)

    def unforgiven(self) -> list[str]:
        return [error for error in self.errors if not any(it in error for it in self._expected)]


@contextmanager
def console_tab(browser: Browser, address: str, **options: Any) -> Iterator[Console]:
    """Fails at the end if the page has logged anything, or has turned to any other server."""
    context = browser.new_context(**{"viewport": {"width": 1360, "height": 860}, **options})
    console = Console(context.new_page(), address)
    try:
        yield console
        assert console.unforgiven() == []
        assert [url for url in console.requests if not url.startswith(f"{console.origin}/")] == []
    finally:
        context.close()


class Demo(NamedTuple):
    process: Process
    http: str


def start_demo(amphour: Amphour) -> Demo:
    """`amphour demo` on free ports, at the address that it prints."""
    home = str(amphour.processes.new_directory("demo"))
    demo = amphour.start("demo", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", env={"TMPDIR": home})
    printed = demo.wait_until(
        lambda: re.search(r"^  http://(\S+)/ui/$", demo.stdout, re.MULTILINE),
        "the console's address",
    )
    return Demo(demo, printed[1])
