"""/metrics, /healthz and /readyz, judged by Prometheus's own tools and by known traffic."""

import os
import re
import signal
import socket
import struct
import sys
import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from harness import consume, create_topic, free_port, is_listening, wait_until
from harness.clients import produce
from harness.connectors import logged_source, numbered, plain_source
from harness.prometheus import ALERTS, MANUAL, Scrape, assert_alerts, documented_metrics, promtool
from harness.rest import Rest
from harness.waiting import PATIENCE


def commit(broker, group, topic, offsets):
    with closing(Consumer({"bootstrap.servers": broker.kafka, "group.id": group})) as consumer:
        places = [TopicPartition(topic, index, offset) for index, offset in enumerate(offsets)]
        consumer.commit(offsets=places, asynchronous=False)


def scrape_when(broker, name, value, **labels):
    def probe():
        scrape = Scrape(broker.http)
        return scrape if scrape.values(name, **labels) == [value] else None

    return broker.process.wait_until(probe, f"{name}{labels} to be {value}")


def test_counts_match_known_traffic(amphour):
    broker = amphour.serve()
    create_topic(broker.kafka, "orders", 2)
    create_topic(broker.kafka, "small", settings={"max.message.bytes": 100})
    producer = Producer({"bootstrap.servers": broker.kafka, "linger.ms": 0, "retries": 0})
    for topic, partition in [("orders", 0)] * 7 + [("orders", 1)] * 3 + [("small", 0)]:
        producer.produce(topic, b"x" * 500, partition=partition)
        assert producer.flush(PATIENCE) == 0
    del producer
    assert len(list(consume(broker.kafka, "orders"))) == 10
    commit(broker, "billing", "orders", [2, 1])

    scrape = scrape_when(broker, "amphour_connections", 0)
    promtool("check", "metrics", stdin=scrape.text)
    assert scrape.content_type.startswith("text/plain; version=0.0.4")
    stored = sum(path.stat().st_size for path in broker.data_dir.glob("orders-*/*.log"))
    for name, expected in {
        "amphour_topic_records_in_total": 10,
        "amphour_topic_bytes_in_total": stored,
        "amphour_topic_bytes_out_total": stored,
        "amphour_topic_size_bytes": stored,
        "amphour_topic_retained_offsets": 10,
        "amphour_topic_partitions": 2,
        "amphour_topic_offline_partitions": 0,
        "amphour_group_lag": 7,
        "amphour_group_max_partition_lag": 5,
    }.items():
        assert scrape(name, topic="orders") == expected, name
    assert scrape("amphour_topic_records_in_total", topic="small") == 0
    assert scrape("amphour_request_duration_seconds_count", api="Produce") == 11
    assert scrape("amphour_request_duration_seconds_bucket", api="Produce", le="30") == 11
    assert scrape("amphour_request_errors_total", api="Produce", error="MESSAGE_TOO_LARGE") == 1
    assert scrape("amphour_sync_duration_seconds_count") == 11, "ten writes and a commit"
    assert scrape("amphour_start_time_seconds") == pytest.approx(time.time(), abs=300)
    disk = os.statvfs(broker.data_dir)
    assert scrape("amphour_disk_size_bytes") == disk.f_blocks * disk.f_frsize
    if sys.platform == "linux":
        open_now = len(os.listdir(f"/proc/{broker.process.pid}/fd"))
        assert scrape("process_open_fds") == pytest.approx(open_now, abs=3)
        assert 1 << 20 < scrape("process_resident_memory_bytes") < 1 << 28

    with socket.create_connection(("127.0.0.1", broker.port)) as stranger:
        later = scrape_when(broker, "amphour_connections", 1)
        stranger.sendall(b"GET / HTTP/1.1\r\n\r\n")
        scrape_when(broker, "amphour_connections_dropped_total", 1)
    assert (
        later("amphour_connections_opened_total") == scrape("amphour_connections_opened_total") + 1
    )

    broker.kill_and_restart()
    scrape_when(broker, "amphour_group_lag", 7, group="billing")
    scrape_when(broker, "amphour_topic_size_bytes", stored, topic="orders")


def test_tasks_tell_whether_the_feed_is_flowing(amphour, tmp_path):
    amps, bodies = amphour.amps_sim(), numbered(0, 25)
    broker = amphour.serve()
    rest = Rest(broker.http)
    rest.create("replay", logged_source(amps.uri, "replay"))
    rest.create("live", plain_source(amps.uri, "live"))
    scrape_when(broker, "amphour_task_connected", 1, connector="live")
    published_at = time.time()
    with amps.publisher() as publisher:
        publisher.publish("replay", bodies)
    scrape_when(broker, "amphour_topic_retained_offsets", 25, topic="replay")

    scrape = scrape_when(broker, "amphour_task_messages_total", 25, connector="replay", task="0")
    promtool("check", "metrics", stdin=scrape.text)
    assert scrape("amphour_task_bytes_total", connector="replay") == sum(map(len, bodies))
    assert scrape("amphour_topic_records_in_total", topic="replay") == 25
    [age] = scrape.values("amphour_task_last_message_age_seconds")
    assert 0 <= age <= time.time() - published_at + 0.01
    assert rest.call("GET", "/readyz") == {"status": "ready", "problems": []}
    assert_alerts(scrape, tmp_path)
    # `live` has never had a message, so it has no age to grow.
    assert_alerts(scrape, tmp_path, "AmphourFeedSilent", minutes=6)

    amps.control("drop")
    scrape_when(broker, "amphour_task_subscriptions_total", 2, connector="replay")
    scrape = scrape_when(broker, "amphour_task_possible_gaps_total", 1, connector="live")
    assert scrape("amphour_task_possible_gaps_total", connector="replay") == 0

    rest.call("PUT", "/connectors/live/pause")
    amps.kill()
    scrape = scrape_when(broker, "amphour_task_connected", 0, connector="replay")
    assert scrape("amphour_task_state", connector="live", state="paused") == 1
    assert scrape("amphour_task_last_message_age_seconds", connector="replay") > age
    problems = ["connector replay, task 0 is not connected to AMPS"]
    assert rest.call("GET", "/readyz") == {"status": "degraded", "problems": problems}
    assert_alerts(scrape, tmp_path, "AmphourFeedDisconnected", "AmphourPossibleGap")


def test_messages_that_come_again_after_a_failover_count_as_duplicates(amphour):
    amps = amphour.amps_sim("--replica=127.0.0.1:0")
    config = logged_source(f"{amps.uri},{amps.ready['replica_uri']}", "feed")
    broker = amphour.serve(amphour.connector_file("feed", {**config, "failoverRewind": "600000"}))
    with amps.publisher() as publisher:
        publisher.publish("feed", numbered(0, 25))
    wait_until(lambda: len(amps.control("journal", replica=True)) == 25, "replication")
    scrape = scrape_when(broker, "amphour_topic_retained_offsets", 25, topic="feed")
    assert scrape("amphour_task_duplicates_total") == 0

    amps.control("stop")
    scrape = scrape_when(broker, "amphour_task_duplicates_total", 25)
    assert scrape("amphour_task_messages_total") == 25


def test_odd_names_are_safe_labels_and_series_go_with_their_owners(amphour):
    broker = amphour.serve()
    create_topic(broker.kafka, "orders")
    create_topic(broker.kafka, "doomed")
    plain = ['q"uo\\te', '"} 1 # HELP x', "Zürich 📈", "a\\nb"]
    odd = ["a\nb", "a\rb\x1b[2J\u009b\u202e", "x" * 5000 + "1", "x" * 5000 + "2"]
    for group in plain + odd:
        commit(broker, group, "orders", [0])
    commit(broker, plain[0], "doomed", [0])
    rest = Rest(broker.http)
    rest.create('a"b', plain_source(f"tcp://127.0.0.1:{free_port()}/amps/json", "feed"))

    scrape = Scrape(broker.http)
    promtool("check", "metrics", stdin=scrape.text)
    groups = scrape.label_values("group")
    assert len(groups) == len(plain + odd)
    assert groups > set(plain)
    assert all(name.isprintable() and len(name.encode()) <= 256 for name in groups)
    assert scrape.label_values("connector") == {'a"b'}
    assert "doomed" in scrape.label_values("topic")

    admin = AdminClient({"bootstrap.servers": broker.kafka})
    admin.delete_topics(["doomed"])["doomed"].result(PATIENCE)
    for deleted in admin.delete_consumer_groups(plain[1:] + odd).values():
        deleted.result(PATIENCE)
    rest.call("DELETE", "/connectors/a%22b")
    scrape = Scrape(broker.http)
    assert scrape.label_values("group") == {plain[0]}
    assert scrape.label_values("connector") == set()
    assert "doomed" not in scrape.text


def test_a_scrape_does_not_grow_with_the_partitions(amphour):
    broker = amphour.serve("--durability=os")
    create_topic(broker.kafka, "narrow")
    commit(broker, "g", "narrow", [0])
    admin = AdminClient({"bootstrap.servers": broker.kafka})
    admin.create_topics([NewTopic("wide", 1000, 1)])["wide"].result(PATIENCE)
    commit(broker, "g", "wide", [0] * 1000)
    scrape = scrape_when(broker, "amphour_topic_partitions", 1000, topic="wide")
    assert scrape.text.count('"wide"') == scrape.text.count('"narrow"')


def test_the_manual_lists_every_metric_as_it_is(amphour):
    amps = amphour.amps_sim()
    broker = amphour.serve(amphour.connector_file("feed", logged_source(amps.uri, "feed")))
    with amps.publisher() as publisher:
        publisher.publish("feed", [b"{}"])
    scrape_when(broker, "amphour_topic_retained_offsets", 1, topic="feed")
    commit(broker, "g", "feed", [0])
    AdminClient({"bootstrap.servers": broker.kafka}).list_topics("no/such", PATIENCE)
    scrape = scrape_when(broker, "amphour_task_messages_total", 1)

    documented = documented_metrics()
    assert documented.alone == scrape.kinds()

    manual, rules = MANUAL.read_text(), ALERTS.read_text()
    assert set(re.findall(r"\bamphour_\w+", rules)) <= {*documented.alone, *documented.cluster}
    assert re.findall(r"^\| `(Amphour\w+)`", manual, re.M) == re.findall(r"alert: (\w+)", rules)


def test_an_offline_partition_is_named_but_takes_nothing_else_down(amphour, tmp_path):
    broker = amphour.serve()
    create_topic(broker.kafka, "orders", 2)
    broker.stop()
    [segment] = broker.data_dir.glob("orders-1/*.log")
    segment.unlink()
    segment.mkdir()
    broker.start()

    ready = Rest(broker.http).call("GET", "/readyz")
    assert ready["status"] == "degraded"
    assert ["orders-1" in problem for problem in ready["problems"]] == [True]
    scrape = Scrape(broker.http)
    assert scrape("amphour_topic_offline_partitions", topic="orders") == 1
    assert_alerts(scrape, tmp_path, "AmphourPartitionOffline")


def probes(rest):
    replies = [rest.send("GET", path) for path in ("/healthz", "/readyz")]
    return [(reply.status, reply.body["status"]) for reply in replies]


def start_held_up(amphour, data_dir):
    """Opening a pipe holds the start up, as a long recovery would, until the pipe gets a writer."""
    pipe, port = data_dir / "cleaner-offset-checkpoint", free_port()
    os.mkfifo(pipe)
    flags = [f"--data-dir={data_dir}", "--listen=127.0.0.1:0", f"--http=127.0.0.1:{port}"]
    process = amphour.start("serve", *flags)
    process.wait_until(lambda: is_listening(port), "the HTTP port")
    return process, Rest(f"127.0.0.1:{port}"), pipe


def test_a_recovering_broker_is_alive_but_not_ready(amphour, processes):
    process, rest, pipe = start_held_up(amphour, processes.new_directory("data"))
    assert probes(rest) == [(200, "alive"), (503, "starting")]
    assert rest.send("GET", "/metrics").status == 503
    process.wait_until(lambda: "recovering" in process.stderr, "a word on what takes so long")

    pipe.write_text("")
    wait_until(lambda: probes(rest) == [(200, "alive"), (200, "ready")], "readiness")


def test_a_signal_does_not_wait_for_the_end_of_a_recovery(amphour, processes):
    process, _, _ = start_held_up(amphour, processes.new_directory("data"))
    assert process.stop() == 0


def test_a_stopping_broker_is_alive_but_not_ready(amphour):
    broker = amphour.serve("--durability=os")
    create_topic(broker.kafka, "t")
    produce(broker.kafka, "t", [(0, "", "x" * 900_000)] * 30)
    # A client that takes none of its reply holds the stop up for a few seconds.
    header = struct.pack(">hhih", 1, 4, 0, -1)
    wanted = struct.pack(">iiiibih1siiqi", -1, 0, 1, 1 << 30, 0, 1, 1, b"t", 1, 0, 0, 1 << 30)
    with socket.create_connection(("127.0.0.1", broker.port)) as slow:
        slow.sendall(struct.pack(">i", len(header + wanted)) + header + wanted)
        assert slow.recv(1, socket.MSG_PEEK)
        broker.process.send_signal(signal.SIGTERM)
        stopping = [(200, "alive"), (503, "stopping")]
        wait_until(lambda: probes(Rest(broker.http)) == stopping, "the stop to show")
    broker.process.succeed()


def test_past_the_limit_on_series_the_greatest_lags_are_kept(amphour):
    broker, topics = amphour.serve("--durability=os"), [f"t{index}" for index in range(201)]
    admin = AdminClient({"bootstrap.servers": broker.kafka})
    for created in admin.create_topics([NewTopic(topic, 1, 1) for topic in topics]).values():
        created.result(PATIENCE)
    produce(broker.kafka, "t99", [(0, "key", "value")])
    for group in range(50):
        offsets = ConsumerGroupTopicPartitions(
            f"g{group}", [TopicPartition(t, 0, 0) for t in topics]
        )
        admin.alter_consumer_group_offsets([offsets])[f"g{group}"].result(PATIENCE)

    scrape = Scrape(broker.http)
    lags = scrape.values("amphour_group_lag")
    assert (len(lags), sum(lags)) == (10_000, 50)
    assert scrape("amphour_series_left_out") == 2 * 50
