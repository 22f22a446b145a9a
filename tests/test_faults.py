"""Each fault of `/_test/faults` does its job on a real client."""

import time

import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from harness import consume, wait_until
from harness.drivers import Driver
from harness.ephemeral import Ephemeral
from harness.waiting import PATIENCE

MOVED = "NOT_LEADER_OR_FOLLOWER"


@pytest.fixture
def broker(amphour):
    return Ephemeral(amphour, "--topic=orders:2")


def send(broker, *partitions, settings=None):
    """Sends one record to each partition, and gives the error of each."""
    errors = {}
    quick = {"retry.backoff.ms": 10, "reconnect.backoff.ms": 10}
    producer = Producer({"bootstrap.servers": broker.kafka, **quick, **(settings or {})})
    producer.list_topics("orders", PATIENCE)
    for index in partitions:
        producer.produce(
            "orders",
            f"to {index}",
            partition=index,
            on_delivery=lambda error, sent: errors.update(
                {sent.partition(): error and error.code()}
            ),
        )
    assert producer.flush(PATIENCE) == 0
    return [errors[index] for index in partitions]


def test_a_producer_retries_through_an_error(broker):
    broker.inject(api="Produce", error=MOVED, times=2)
    assert send(broker, 0) == [None]
    assert broker.faults_met("Produce") == [MOVED, MOVED, None]
    assert broker.values("orders") == ["to 0"]


def test_an_error_takes_one_clients_partition_until_it_is_cleared(broker):
    fault = {"api": "Produce", "partition": 1, "client_id": "app", "error": "MESSAGE_TOO_LARGE"}
    broker.inject(**fault)
    assert send(broker, 0, 1, settings={"client.id": "app"}) == [
        None,
        KafkaError.MSG_SIZE_TOO_LARGE,
    ]
    assert send(broker, 1) == [None]
    assert broker.get("faults") == [fault]
    broker.rest.call("DELETE", "/_test/faults")
    assert send(broker, 1, settings={"client.id": "app"}) == [None]
    assert broker.values("orders") == ["to 0", "to 1", "to 1"]


@pytest.mark.parametrize(("idempotent", "copies"), [(False, 2), (True, 1)])
def test_a_lost_reply_duplicates_a_record_unless_the_producer_is_idempotent(
    broker, idempotent, copies
):
    broker.inject(api="Produce", lose_reply=True, times=1)
    assert send(broker, 0, settings={"enable.idempotence": idempotent}) == [None]
    assert broker.faults_met("Produce") == ["lose_reply", None]
    assert [record.value for record in consume(broker.kafka, "orders")] == [b"to 0"] * copies


def test_a_disconnect_comes_before_anything_is_stored(broker):
    broker.inject(api="Produce", disconnect=True, times=1)
    assert send(broker, 0) == [None]
    assert broker.faults_met("Produce") == ["disconnect", None]
    assert broker.values("orders") == ["to 0"]


def test_a_delay_holds_a_request_up(broker):
    broker.inject(api="Produce", delay_ms=400)
    started = time.monotonic()
    assert send(broker, 0) == [None]
    assert time.monotonic() - started >= 0.4
    assert broker.faults_met("Produce") == ["delay"]


def test_an_admin_client_hears_of_the_one_topic_that_failed(broker):
    broker.inject(api="CreateTopics", topic="bad", error="POLICY_VIOLATION")
    admin = AdminClient({"bootstrap.servers": broker.kafka})
    outcomes = admin.create_topics([NewTopic("bad", 1), NewTopic("good", 1)])
    outcomes["good"].result(PATIENCE)
    assert "POLICY_VIOLATION" in str(outcomes["bad"].exception(PATIENCE))
    assert broker.rest.send("GET", "/_test/topics/bad/records").status == 404


@pytest.mark.parametrize("library", ["java", "franz-go"])
def test_a_consumer_in_a_fetch_session_loses_one_partition_and_gets_it_back(
    broker, processes, library
):
    broker.inject(api="JoinGroup", error="NOT_COORDINATOR", times=1)
    member = Driver(library, broker.kafka, processes).join("orders", "g", "cooperative")

    def read():
        return [value for *_, value in member.records]

    def has_session():
        return any(r["body"]["session_epoch"] > 0 for r in broker.get("requests?api=Fetch"))

    broker.seed("orders", "first", key="k", partition=0)
    wait_until(has_session, "a fetch session")
    broker.inject(api="Fetch", topic="orders", partition=1, error="KAFKA_STORAGE_ERROR")
    broker.seed("orders", "second", key="k", partition=0)
    wait_until(lambda: any(broker.faults_met("Fetch")), "a failed fetch")
    broker.seed("orders", "blocked", key="k", partition=1)
    broker.seed("orders", "third", key="k", partition=0)
    wait_until(lambda: "third" in read(), "the partition that works")
    assert read() == ["first", "second", "third"]
    broker.rest.call("DELETE", "/_test/faults")
    wait_until(lambda: "blocked" in read(), "the partition that failed")
    assert broker.faults_met("JoinGroup")[0] == "NOT_COORDINATOR"


def test_an_unknown_name_gets_the_valid_ones(broker):
    for fault, valid in [
        ({"api": "Publish", "disconnect": True}, ["AddOffsetsToTxn", "Produce", "WriteTxnMarkers"]),
        ({"error": "OOPS"}, ["UNKNOWN_SERVER_ERROR", MOVED, "CONTROLLER_ID_NOT_REGISTERED"]),
    ]:
        status, body, _ = broker.rest.send("POST", "/_test/faults", fault)
        assert status == 400
        assert set(valid) <= set(body["message"].partition("the names are ")[2].split(", "))
    assert broker.get("faults") == []
