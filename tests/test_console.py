"""Each page of the web console, in Chromium, against `amphour demo`."""

import re
import socket
from contextlib import suppress
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from harness import Amphour, wait_until
from harness.browser import chromium, console_tab, start_demo
from harness.rest import Rest

POSITIVE = re.compile(r"^[1-9]")
PAGES = {
    "": "Busiest topics",
    "topics": "executions",
    "topics/orders?open=0": "Storage",
    "topics/orders": "Live tail",
    "topics/executions/partitions": "End offset",
    "topics/orders/consumers": "risk-engine",
    "topics/orders/settings": "retention.ms",
    "groups": "trade-capture",
    "groups/risk-engine": "risk-engine-1",
    "connectors": "Pause",
    "connectors/orders": "Passwords are masked",
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def demo(module_processes):
    return start_demo(Amphour(module_processes))


@pytest.fixture
def console(browser, demo):
    with console_tab(browser, demo.http) as console:
        yield console


def test_a_browser_is_sent_to_the_console_and_an_api_client_is_not(console):
    for path in ["/", "/ui"]:
        console.page.goto(console.origin + path)
        expect(console.page).to_have_url(f"{console.origin}/ui/")
        expect(console.page).to_have_title("Overview · amphour")

    javas_default = "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"
    for accept in ["*/*", "application/json", javas_default]:
        with urlopen(Request(console.origin, headers={"Accept": accept})) as reply:
            assert b"kafka_cluster_id" in reply.read()


def test_the_overview_says_that_the_feed_flows_and_who_is_behind(console):
    console.open("")
    expect(console.page.locator("h1")).to_have_text("3 feeds connected, records are flowing")
    for chart in ["Records per second", "Bytes per second", "Consumer lag"]:
        expect(console.region(chart).locator("strong").first).to_have_text(POSITIVE)
        line = console.region(chart).locator(".stroke").first
        expect(line).to_have_attribute("d", re.compile(r"^M[\d.,]+L"))
    expect(console.region("Feeds").locator(".badge")).to_have_text(["Connected"] * 3)
    expect(console.region("Busiest topics").locator("td a").first).to_have_text("orders")
    expect(console.row("risk-engine").locator("strong")).to_have_text(POSITIVE)
    expect(console.row("risk-engine")).to_contain_text(re.compile(r"\d s"))


def test_a_chart_is_dotted_where_nothing_was_sampled(console):
    console.open("groups")
    draw = """async (times) => {
        const { sparkline } = await import("./chart.js");
        const drawn = sparkline("in", times.map((at) => ({ at, value: 0 })));
        return [".stroke", ".unseen"].map((line) => drawn.querySelector(line).getAttribute("d"));
    }"""
    solid, dotted = console.page.evaluate(draw, [0, 1000, 99_000, 100_000])
    assert re.findall(r"([ML]\d+)", solid) == ["M0", "L10", "M990", "L1000"]
    assert re.findall(r"([ML]\d+)", dotted) == ["M10", "L990"]


def test_topics_are_filtered_and_show_their_partitions_and_settings(console):
    page, names = console.page, console.page.locator("td .name")
    console.open("topics")
    expect(names).to_have_text(["executions", "orders", "prices"])
    console.click("Show internal")
    expect(console.row("__consumer_offsets")).to_contain_text("internal")
    page.get_by_label("Filter topics").fill("nothing")
    expect(page.get_by_text("No topics match “nothing”")).to_be_visible()
    page.get_by_label("Filter topics").fill("EXEC")
    expect(names).to_have_text(["executions"])

    console.click("executions")
    console.click("Settings")
    expect(page.get_by_role("row", name="retention.bytes").first).to_contain_text("(64 MiB)topic")
    expect(page.get_by_role("row", name="retention.ms 6048")).to_contain_text("(7 days)default")
    console.open("topics/executions/partitions")
    expect(names).to_have_text(["0", "1", "2"])
    expect(page.locator("tbody tr")).to_contain_text(["KiB"] * 3)
    console.click("Consumers")
    expect(names).to_have_text(["trade-capture"])


def test_the_tail_follows_the_feed_until_it_is_stopped(console):
    console.open("topics/orders")
    console.page.get_by_role("button", name="Live tail").click()
    expect(console.page.get_by_text("Following the newest records")).to_be_visible()
    first_seen = console.offsets.last.inner_text()
    expect(console.offsets.last).not_to_have_text(first_seen)
    expect(console.offsets.last).to_be_in_viewport()

    console.page.get_by_role("button", name="Stop tail").click()
    expect(console.page.get_by_role("button", name="Live tail")).to_be_visible()
    stopped_before = console.parameter("before")
    console.page.reload()
    expect(console.offsets.last).to_have_text(str(stopped_before - 1))


def test_the_demos_fills_are_fix_with_named_fields(console):
    console.open("topics/executions")
    console.offsets.last.click()
    expect(console.record.get_by_role("row", name="MsgType")).to_contain_text("ExecutionReport")
    expect(console.record.get_by_role("row", name="54 Side")).to_contain_text(
        re.compile("Buy|Sell")
    )


def test_a_groups_offset_leads_to_the_records_that_it_reads_next(console):
    console.open("groups")
    expect(console.row("trade-capture")).to_contain_text("Stable")
    console.click("risk-engine")
    expect(console.region("Members")).to_contain_text("risk-engine-1")
    expect(console.row("orders").locator("strong")).to_have_text(POSITIVE)
    console.page.get_by_title("Show the records that the group reads next").click()
    expect(console.offsets.first).to_have_text(str(console.parameter("from")))


def test_a_connector_is_paused_after_a_question_and_resumed(console, demo):
    page, rest = console.page, Rest(demo.http)
    console.open("connectors")
    expect(console.row("prices")).to_contain_text("Snapshot")
    console.click("orders")
    expect(page.locator(".figures")).to_contain_text("Exactly once")
    expect(console.region("Tasks").locator("code")).to_have_text(re.compile(r"\d+\|\d+\|"))

    for answer, state in [("Cancel", "RUNNING"), ("Pause", "PAUSED")]:
        page.get_by_role("button", name="Pause orders").click()
        expect(page.get_by_role("dialog")).to_contain_text("it catches up")
        page.get_by_role("dialog").get_by_role("button", name=answer).click()
        expect(page.get_by_role("dialog")).to_have_count(0)
        wait_until(lambda s=state: rest.status("orders")["connector"]["state"] == s, state)
    console.click("Overview")
    expect(page.locator("h1")).to_contain_text("1 feed paused")

    console.click("Connectors")
    page.get_by_role("button", name="Resume orders").click()
    expect(console.row("orders")).to_contain_text("Connected")
    assert rest.status("orders")["connector"]["state"] == "RUNNING"
    assert demo.process.status is None


def test_it_works_behind_a_proxy_that_adds_a_prefix(console):
    def proxy(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace("/prefix/", "/")))

    console.page.route("**/prefix/**", proxy)
    console.page.goto(f"{console.origin}/prefix/ui/#/connectors/prices")
    console.page.get_by_role("button", name="Pause prices").click()
    console.page.get_by_role("dialog").get_by_role("button", name="Pause").click()
    console.page.get_by_role("button", name="Resume prices").click()
    expect(console.page.locator(".heading")).to_contain_text("Connected")
    console.page.unroute_all(behavior="ignoreErrors")
    assert all("/prefix/" in url for url in console.requests)


def test_a_proxys_login_page_is_not_taken_for_the_broker(console):
    console.open("groups")
    expect(console.row("risk-engine")).to_be_visible()
    login = {"content_type": "text/html", "body": "<h1>Sign in</h1>"}
    console.page.route("**/api/**", lambda route: route.fulfill(**login))
    expect(console.page.get_by_role("alert")).to_contain_text("is not answering")
    console.page.unroute_all(behavior="ignoreErrors")
    expect(console.page.get_by_role("alert")).to_be_hidden()


def test_a_page_that_is_slow_to_come_fades_the_last(console):
    main = console.page.locator("main")
    console.open("groups")
    expect(console.row("risk-engine")).to_be_visible()
    console.page.route("**/api/connectors", lambda _: None)
    console.click("Connectors")
    expect(main).to_have_attribute("aria-busy", "true")
    expect(main).to_have_css("opacity", "0.55")
    console.click("Topics")
    expect(console.row("prices")).to_contain_text("compacted")
    expect(main).to_have_css("opacity", "1")
    console.page.unroute_all(behavior="ignoreErrors")


def test_the_keyboard_alone_finds_and_reads_a_record(console):
    page, press = console.page, console.page.keyboard.press
    console.open("")
    expect(page.locator("h1")).to_be_visible()
    for key in ["Tab", "Tab", "Enter"]:
        press(key)
    expect(page.locator("h1")).to_have_text("Topics")
    press("/")
    page.keyboard.type("ord")
    expect(page.locator("td .name")).to_have_text(["orders"])
    press("Escape")
    press("j")

    # The focus must outlast the redrawing of the row that it is in.
    row = console.row("orders")
    expect(row).not_to_have_text(row.text_content())
    expect(row.get_by_role("link")).to_be_focused()
    press("Enter")
    expect(console.offsets.first).to_be_attached()
    press("/")
    page.keyboard.type("3\n")
    expect(page).to_have_url(re.compile("from=3$"))
    expect(console.offsets.first).to_have_text("3")
    for key in ["j", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"]:
        press(key)
    expect(console.record).to_contain_text('"id": 5,')
    expect(console.record.locator(".body")).to_be_focused()
    for key in ["j", "Enter"]:
        press(key)
    expect(console.record).to_contain_text('"id": 6,')
    press("Escape")
    expect(console.record).to_have_count(0)
    expect(console.row("5").get_by_role("link")).to_be_focused()
    press("[")
    console.expect_offsets([0, 1, 2])
    press("t")
    expect(page.get_by_role("button", name="Stop tail")).to_be_visible()


def test_the_theme_follows_the_system_until_one_is_chosen(console):
    page, body = console.page, console.page.locator("body")
    light, dark = "rgb(244, 245, 248)", "rgb(12, 16, 23)"
    console.open("groups")
    expect(body).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark)
    page.get_by_role("button", name="Theme: auto").click()
    page.reload()
    expect(page.get_by_role("button", name="Theme: light")).to_be_visible()
    expect(body).to_have_css("background-color", light)


def test_every_page_fits_a_phone(console):
    console.page.set_viewport_size({"width": 375, "height": 740})
    for route, text in PAGES.items():
        console.load(route)
        expect(console.page.locator("main")).to_contain_text(text)
        assert console.page.evaluate("document.documentElement.scrollWidth") == 375, route


@pytest.mark.parametrize("width", [375, 800])
def test_lag_and_pause_need_no_scrolling_in_a_narrow_window(console, width):
    console.page.set_viewport_size({"width": width, "height": 740})
    console.open("groups")
    expect(console.row("risk-engine").locator("strong")).to_be_in_viewport(ratio=0.9)
    console.click("Connectors")
    expect(console.row("orders").get_by_role("button")).to_be_in_viewport(ratio=0.9)


def test_the_browser_itself_refuses_markup_inline_scripts_and_other_servers(console, demo):
    console.open("groups")
    attempts = """async (elsewhere) => {
        const refused = new Set();
        addEventListener("securitypolicyviolation", (it) => refused.add(it.effectiveDirective));
        try { document.body.innerHTML = "<b>markup</b>"; } catch {}
        document.head.appendChild(document.createElement("style")).append("* { color: red }");
        await fetch(elsewhere).catch(() => {});
        while (refused.size < 3) await new Promise((later) => setTimeout(later, 10));
        return [...refused].sort();
    }"""
    # The same server under another name is another origin.
    refused = console.page.evaluate(attempts, console.origin.replace("127.0.0.1", "localhost"))
    assert refused == ["connect-src", "require-trusted-types-for", "style-src-elem"]
    for words in ["Content Security Policy", "TrustedHTML"]:
        console.forgive(words)


def test_a_wrong_address_says_what_is_wrong(console):
    for route, why in [
        ("nowhere", "There is no such page."),
        ("topics/gone", "There is no topic gone."),
        ("topics/orders/nowhere", "A topic has no page “nowhere”."),
        ("topics/orders/messages?partition=7", "no partition 7; its last is 0"),
        ("topics/orders/messages?from=abc", "from: invalid digit"),
        ("topics/orders/messages?from=900000000", "Offset 900000000 has not been written"),
        ("topics/orders/messages?open=900000000", "No record has offset 900000000"),
        ("topics?sort=colour", "unknown variant `colour`"),
        ("groups/gone", "There is no group gone."),
        ("connectors/gone", "Connector gone not found"),
    ]:
        console.open(route)
        expect(console.page.locator("main")).to_contain_text(why)
    console.forgive("the server responded with a status of 40")


def test_the_demo_finds_another_port_when_the_usual_one_is_taken(amphour, tmp_path):
    with socket.socket() as taker:
        try:
            # Bound but not listening, so that other tests still find nobody there.
            taker.bind(("127.0.0.1", 8083))
        except OSError:
            # Either another program has it, or it is held only by connections that have closed.
            taker.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            with suppress(OSError):
                taker.bind(("127.0.0.1", 8083))
                taker.listen()
        command = ["demo", "--listen=127.0.0.1:0", "--exit-after=0"]
        shown = amphour.run(*command, env={"TMPDIR": str(tmp_path)}).succeed().stdout
    assert re.search(r"http://127.0.0.1:(?!8083/)\d+/ui/", shown)


def test_an_empty_broker_says_how_to_begin_and_its_absence_is_plain(browser, amphour):
    broker = amphour.serve()
    with console_tab(browser, broker.http) as console:
        page = console.page
        console.open("")
        expect(page.locator("h1")).to_have_text("The broker is up, no records are arriving")
        expect(page.locator(".command")).to_contain_text(["connectors", "consume", "topics"])
        expect(page.get_by_role("alert")).to_be_hidden()

        broker.kill()
        expect(page.get_by_role("alert")).to_contain_text(f"{broker.http} is not answering")
        expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
        broker.start()
        expect(page.get_by_role("alert")).to_be_hidden()
        console.forgive("net::ERR_")
