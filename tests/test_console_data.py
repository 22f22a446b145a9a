"""The web console on awkward data: hostile text, odd records, and a great deal of both."""

import json
import re
from contextlib import closing
from urllib.parse import quote

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from playwright.sync_api import expect

from harness import Amphour, create_topic, free_port, wait_until
from harness.browser import chromium, console_tab
from harness.connectors import plain_source, sink
from harness.rest import Rest
from harness.waiting import PATIENCE
from parity.batches import TIME, batch
from parity.peer import Peer, error_codes
from parity.records import produce

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
MAX_REPLY_BYTES = 64 << 10
MAX_ELEMENTS = 1500


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def broker(module_processes):
    settings = {"log.retention.ms": -1, "log.cleaner.backoff.ms": 100}
    return Amphour(module_processes).serve("--durability=os", settings=settings)


@pytest.fixture
def console(browser, broker):
    with console_tab(browser, broker.http) as console:
        yield console


def store(broker, topic, *records, **settings):
    """Each record is the keyword arguments of `produce`."""
    producer = Producer({"bootstrap.servers": broker.kafka, **settings})
    for record in records:
        producer.produce(topic, **record)
    assert producer.flush(PATIENCE) == 0


def commit(broker, group, offsets):
    with closing(Consumer({"bootstrap.servers": broker.kafka, "group.id": group})) as consumer:
        consumer.commit(offsets=[TopicPartition(*each) for each in offsets], asynchronous=False)


def open_record(console, topic, offset):
    console.open(f"topics/{topic}/messages?open={offset}")
    expect(console.record.locator("h2")).to_have_text(f"Offset {offset}")
    return console.record


def expect_as_text(console, where, times=1):
    expect(where).to_contain_text(MARKUP)
    assert where.text_content().count(MARKUP) >= times
    expect(console.page.locator("main img, main b, dialog img, dialog b")).to_have_count(0)


def test_markup_in_a_key_a_value_or_a_header_is_text(console, broker):
    values = [MARKUP, f"58={MARKUP}\x01", json.dumps({"<b>": "<img src=x>"}), "a\x1b[2J\u202eb"]
    records = [{"key": MARKUP, "value": value, "headers": {MARKUP: MARKUP}} for value in values]
    store(broker, "markup", *records)
    for offset in [0, 1]:
        expect_as_text(console, open_record(console, "markup", offset), times=4)
        expect_as_text(console, console.row(str(offset)), times=2)
    expect(open_record(console, "markup", 2)).to_contain_text('"<b>": "<img src=x>"')
    expect_as_text(console, console.record)
    expect(open_record(console, "markup", 3).locator("pre")).to_have_text("a␛[2J\\u202eb")


def test_markup_in_a_group_or_a_client_name_is_text(console, broker):
    store(broker, "watched", *[{"value": "v", "timestamp": TIME}] * 7)
    for name in [MARKUP, "..", "a/b?c#d%"]:
        commit(broker, name, [("watched", 0, 2)])
        console.open("groups")
        console.click(name)
        expect(console.page.locator("h1")).to_have_text(name)
        expect(console.row("watched").locator("strong")).to_have_text("5")
        expect(console.row("watched")).to_contain_text("days")

    odd, shown = "a\x1b\u202eb", "a␛\\u202eb"
    commit(broker, odd, [("watched", 0, 2)])
    console.open("groups")
    expect(console.row(shown).locator(".name").first).to_have_attribute("title", shown)
    console.click(shown)
    expect(console.page).to_have_title(f"{shown} · amphour")

    config = {"bootstrap.servers": broker.kafka, "group.id": MARKUP, "client.id": MARKUP}
    with closing(Consumer(config)) as member:
        member.subscribe(["watched"])
        wait_until(lambda: (member.poll(0.1), member.assignment())[1], "the assignment")
        console.open(f"groups/{quote(MARKUP, safe='')}")
        expect_as_text(console, console.region("Members"))
    for route in ["", "groups", f"groups/no{quote(MARKUP, safe='')}"]:
        console.open(route)
        expect_as_text(console, console.page.locator("main"))
    console.forgive("status of 404")


def test_a_connectors_error_is_text_and_its_password_is_masked(console, broker, amphour):
    rest, sim = Rest(broker.http), amphour.amps_sim()
    lost = f"tcp://user:hunter2@127.0.0.1:{free_port()}/amps/json"
    rest.create("lost", {**plain_source(lost, "lost"), "ssl.key.password": "hunter2"})
    rest.create("<b>odd", {**plain_source(sim.uri, "odd"), "filter": MARKUP})
    error = rest.task(quote("<b>odd"), state="FAILED")["last_error"]
    assert MARKUP in error

    console.open("")
    expect(console.page.locator("h1")).to_contain_text("1 feed failed, 1 feed disconnected")
    expect_as_text(console, console.row("<b>odd"))
    console.click("<b>odd")
    expect(console.page.locator(".notice")).to_have_text(f"Error: {error}")
    console.page.get_by_role("button", name="Pause").click()
    expect(console.page.get_by_role("dialog")).to_contain_text("Pause <b>odd?")
    expect(console.page.get_by_role("dialog")).to_contain_text("lost to it for good")
    expect_as_text(console, console.page.locator("main"), times=3)
    console.page.keyboard.press("Escape")

    console.open("connectors/lost")
    expect(console.region("Configuration")).to_contain_text("tcp://user:****@")
    for path in ["overview", "connectors", "connector?name=lost"]:
        assert "hunter2" not in json.dumps(rest.call("GET", f"/ui/api/{path}"))


def test_each_kind_of_value_is_shown_in_its_form_and_unchanged(console, broker):
    numbers = r'{"id":9007199254740993,"px":1.10,"px":1e400,"s":"a\",{","in":[{},[-0]]}'
    fix = "8=FIX.4.4\x0135=D\x0195=3\x0196=a\x01b\x019999=x=y\x01"
    values = [numbers, fix, b"\x00\xff\xfeAB", "{not json", "", None, "side=buy\x01qty=5\x01"]
    values += ["8=FIX.4.2|54=2|\r\n"]
    records = [{"key": "k", "value": value} for value in values]
    store(broker, "forms", *records, **{"compression.type": "zstd", "linger.ms": 500})

    assert open_record(console, "forms", 0).locator("pre").text_content().splitlines() == [
        "{",
        '  "id": 9007199254740993,',
        '  "px": 1.10,',
        '  "px": 1e400,',
        r'  "s": "a\",{",',
        '  "in": [',
        "    {},",
        "    [",
        "      -0",
        "    ]",
        "  ]",
        "}",
    ]
    console.click("Text")
    expect(console.record.locator("pre")).to_have_text(numbers)
    fields = ["8BeginStringFIX.4.4", "35MsgTypeD NewOrderSingle", "95RawDataLength3"]
    fields += ["96RawDataa␁b", "9999x=y"]
    expect(open_record(console, "forms", 1).locator("tr")).to_have_text(fields)
    expect(open_record(console, "forms", 2).locator("pre")).to_have_text(
        "00000 00 ff fe 41 42 ...AB"
    )
    expect(open_record(console, "forms", 3).locator("pre")).to_have_text("{not json")
    expect(open_record(console, "forms", 6).locator("tr")).to_have_text(["sidebuy", "qty5"])
    logged = ["8BeginStringFIX.4.2", "54Side2 Sell"]
    expect(open_record(console, "forms", 7).locator("tr")).to_have_text(logged)
    expect(console.row("4").locator(".value")).to_have_text("empty")
    expect(console.row("5").locator(".value")).to_have_text("tombstonenull")


def test_a_huge_compressed_value_is_cut_and_can_be_downloaded_whole(console, broker):
    value = json.dumps(list(range(100_000)) * 12).encode()
    headers = [(f"h{n}", "v" * 2000) for n in range(150)]
    create_topic(broker.kafka, "huge", settings={"max.message.bytes": 20_000_000})
    settings = {"compression.type": "lz4", "message.max.bytes": 20_000_000}
    store(broker, "huge", {"key": "k" * 50_000, "value": value, "headers": headers}, **settings)

    record = open_record(console, "huge", 0)
    for text in ["the first 64 KiB of 7.9 MiB", "50 more headers", "lz4"]:
        expect(record).to_contain_text(text)
    assert console.page.locator("*").count() < 3000
    assert max(reply_sizes(console)) < 256 << 10
    with console.page.expect_download() as download:
        console.click("Download 7.9 MiB")
    assert download.value.path().read_bytes() == value


def test_transactions_and_their_markers_are_told_apart(console, broker):
    producer = Producer({"bootstrap.servers": broker.kafka, "transactional.id": "console"})
    producer.init_transactions(PATIENCE)
    for end in [producer.commit_transaction, producer.abort_transaction, lambda _: None]:
        producer.begin_transaction()
        producer.produce("trades", "trade")
        producer.flush(PATIENCE)
        end(PATIENCE)

    console.open("topics/trades/messages?from=0")
    values = console.page.locator(".records .value")
    told = ["trade", "commit marker", "abortedtrade", "abort marker", "open transactiontrade"]
    expect(values).to_contain_text(told)
    expect(values.first).to_have_text("trade")
    producer.abort_transaction(PATIENCE)
    expect(values.nth(4)).to_have_text("abortedtrade")


def test_what_compaction_and_deletion_have_removed_is_said(console, broker):
    settings = {"cleanup.policy": "compact,delete", "segment.ms": 1}
    create_topic(broker.kafka, "latest", settings={**settings, "min.cleanable.dirty.ratio": 0})
    store(broker, "latest", *[{"key": key, "value": "v", "timestamp": TIME} for key in "abccccc"])
    store(broker, "latest", {"key": "z", "value": "v"})
    rest, path = Rest(broker.http), "/ui/api/topics/latest/partitions/0/records"
    wait_until(lambda: len(rest.call("GET", path)["records"]) == 4, "compaction")
    admin = AdminClient({"bootstrap.servers": broker.kafka})
    for deletion in admin.delete_records([TopicPartition("latest", 0, 1)]).values():
        deletion.result(PATIENCE)

    console.open("topics/latest/messages?from=0")
    console.expect_offsets([1, 6, 7])
    expect(console.page.locator(".notice")).to_contain_text("Offset 0 has been deleted")
    gap = "No records at offsets 2–5: removed by compaction"
    expect(console.page.locator(".records tbody tr").nth(1)).to_have_text(gap)


def test_each_way_to_name_a_place_is_understood(console):
    noon = 1_735_819_200_000  # 2025-01-02
    places = {
        "1200": {"from": "1200"},
        "14:30": {"time": noon + 9_000_000},
        "2025-01-02 14:30:05.250": {"time": noon + 9_005_250},
        "2025-01-02T09:30-05:00": {"time": noon + 9_000_000},
        "2025-01-01": {"time": noon - 129_600_000},
        "30s": {"time": noon - 30_000},
        "1d": {"time": noon - 86_400_000},
    } | dict.fromkeys(["", "-1", "25:00", "2025-02-30", "2025-13-01", "5 weeks"])
    console.open("groups")
    parse = "async ([text, now]) => (await import('./pages/seek.js')).parseSeek(text, now)"
    assert {text: console.page.evaluate(parse, [text, noon]) for text in places} == places


def test_damage_is_named_and_the_rest_can_still_be_read(browser, amphour):
    broker = amphour.serve()
    create_topic(broker.kafka, "hurt", 2)
    for value in ["first", "second", "third"]:
        store(broker, "hurt", {"value": value, "partition": 0})
    broker.stop()
    [lost] = broker.data_dir.glob("hurt-1/*.log")
    lost.unlink()
    lost.mkdir()
    broker.start()
    [segment] = broker.data_dir.glob("hurt-0/*.log")
    with segment.open("r+b") as file:
        file.seek(file.read().index(b"second"))
        file.write(b"?")

    with console_tab(browser, broker.http) as console:
        page = console.page
        console.forgive("status of 503")
        console.open("")
        expect(page.locator("h1")).to_have_text("1 partition offline")
        console.open("topics/hurt/partitions")
        expect(console.row("1")).to_contain_text(re.compile("Offline.*hurt-1"))
        console.click("1")
        expect(page.locator(".empty")).to_contain_text(re.compile("cannot be read.*hurt-1"))
        page.get_by_label("Partition").fill("0")
        page.keyboard.press("Enter")
        values = ["first", re.compile("^unreadable.*checksum"), "third"]
        expect(page.locator(".records .value")).to_have_text(values)


def reply_sizes(console):
    replies = "performance.getEntriesByType('resource').filter((it) => it.name.includes('/api/'))"
    return console.page.evaluate(f"{replies}.map((it) => it.decodedBodySize)")


def expect_small(console):
    assert 0 < max(reply_sizes(console)) < MAX_REPLY_BYTES
    assert console.page.locator("*").count() < MAX_ELEMENTS


def bytes_read(broker):
    with open(f"/proc/{broker.process.pid}/io") as counts:
        return int(counts.readline().removeprefix("rchar:"))


def test_ten_million_records_are_browsed_without_reading_them(console, broker):
    create_topic(broker.kafka, "long")
    # Forty seconds, each of fifty batches.
    seconds = [batch(*[b"7"] * 5000, key=None, times=[1000 * n] * 5000) for n in range(40)]
    with closing(Peer(broker.kafka, {"Produce": 9}, "")) as peer:
        for records in (each for each in seconds for _ in range(50)):
            reply = peer.quietly("Produce", **produce(("long", b""), (0, records)))
            assert not any(error_codes(reply))
    read_before = bytes_read(broker)

    console.open("topics/long")
    expect(console.page.locator(".heading")).to_contain_text("10,000,000 records")
    console.expect_offsets(range(9_999_950, 10_000_000))
    expect(console.offsets.last).to_be_in_viewport()
    console.seek("5,000,020")
    console.expect_offsets(range(5_000_020, 5_000_070))
    expect(console.offsets.first).to_be_in_viewport()
    for button, first in [("Older", 4_999_970), ("Newer", 5_000_020), ("Oldest", 0)]:
        console.click(button)
        console.expect_offsets(range(first, first + 50))
    console.seek("2023-11-14 22:13:49.5")
    console.expect_offsets(range(7_500_000, 7_500_050))
    console.page.go_back()
    console.expect_offsets(range(50))
    console.seek("2023-02-30")
    expect(console.page.locator("input:invalid")).to_have_count(1)
    console.seek("5m")
    expect(console.page.get_by_text("Nothing that new yet")).to_be_visible()
    console.click("Newest")
    console.expect_offsets(range(9_999_950, 10_000_000))

    expect_small(console)
    assert bytes_read(broker) - read_before < 50 * sum(map(len, seconds)) / 20


def test_five_thousand_partitions_come_a_page_at_a_time(browser, amphour):
    broker = amphour.serve("--durability=os")
    with closing(Peer(broker.kafka, {"CreateTopics": 7}, "")) as peer:
        sizes = {"wide": 5000} | {f"small-{n:03}": 1 for n in range(120)}
        topics = [{"Name": n, "NumPartitions": p, "ReplicationFactor": 1} for n, p in sizes.items()]
        assert not any(error_codes(peer.quietly("CreateTopics", Topics=topics)))
    store(broker, "wide", {"value": "needle", "partition": 4321})
    commit(broker, "everything", [("wide", index, 0) for index in range(5000)])

    with console_tab(browser, broker.http) as console:
        page = console.page
        for route, text in [
            ("", "5,120 partitions"),
            ("topics?sort=partitions", "1–50 of 121"),
            ("topics/wide/partitions", "1–50 of 5,000"),
            ("topics/wide/consumers", "everything"),
            ("topics/wide", "needle"),
            ("groups/everything?sort=lag", "4321"),
        ]:
            console.load(route)
            expect(page.locator("main")).to_contain_text(text)
            expect_small(console)
        console.open("topics/wide/partitions")
        expect(page.locator("h1")).to_have_text("wide")
        console.click("Last")
        expect(page.locator("td .name")).to_have_text([str(n) for n in range(4950, 5000)])
        console.click("4999")
        expect(page.get_by_text("This partition is empty")).to_be_visible()
        page.get_by_label("Partition").fill("4321")
        page.keyboard.press("Enter")
        console.expect_offsets([0])

    greedy = Rest(broker.http).call("GET", "/ui/api/topics/wide?limit=5000")
    assert len(greedy["partitions"]["rows"]) == 200


def test_a_sink_shows_what_it_reads_and_leads_to_its_lag(browser, amphour):
    broker, amps = amphour.serve(), amphour.amps_sim()
    store(broker, "fills", {"value": b"{}"})
    config = {**sink(amps.uri, "fills"), "useTopicHeader": False, "ampsTopic": "/eu"}
    Rest(broker.http).create("outbound", config)
    with console_tab(browser, broker.http) as console:
        console.open("connectors")
        expect(console.row("outbound")).to_contain_text("fills → AMPS /eu")
        console.click("outbound")
        expect(console.page.locator("main")).to_contain_text("Reads fills")
        console.click("connect-outbound")
        expect(console.page.locator("h1")).to_contain_text("connect-outbound")
