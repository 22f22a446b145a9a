"""`amphour bridge` against a cluster that is slow, or has lost a leader."""

from harness import consume, wait_until
from harness.bridge import Bridge
from harness.connectors import logged_source, sink
from harness.ephemeral import Ephemeral


def test_a_cluster_that_takes_over_half_the_lease_to_answer_is_still_written_to(amphour):
    amps, broker = amphour.amps_sim(), Ephemeral(amphour)
    file = amphour.connector_file("orders", logged_source(amps.uri, "orders"))
    Bridge(amphour, broker.kafka, file).rest().task("orders", connection="connected")
    broker.inject(api="ListOffsets", topic="amphour-owners", delay_ms=1100)
    wait_until(lambda: broker.faults_met("ListOffsets").count("delay") >= 2, "slow answers")
    with amps.publisher() as publisher:
        publisher.publish("orders", [b"{}"])
    assert [record.value for record in consume(broker.kafka, "orders", 1)] == [b"{}"]


def test_a_sink_says_that_a_partition_has_no_leader_and_goes_on_when_it_has(amphour):
    amps, broker = amphour.amps_sim(), Ephemeral(amphour, "--topic=fills")
    rest = Bridge(
        amphour, broker.kafka, amphour.connector_file("out", sink(amps.uri, "fills"))
    ).rest()

    def published():
        return [message["body"] for message in amps.control("journal")]

    def is_waiting():
        warnings = rest.task("out").get("warnings", [])
        return any("waiting for Kafka" in warning and "fills-0" in warning for warning in warnings)

    broker.seed("fills", "before")
    wait_until(published, "the first record")
    broker.inject(api="Fetch", topic="fills", error="NOT_LEADER_OR_FOLLOWER")
    wait_until(is_waiting, "a warning")
    broker.seed("fills", "after")
    broker.rest.call("DELETE", "/_test/faults")
    wait_until(lambda: published() == ["before", "after"], "the second record")
    wait_until(lambda: not is_waiting(), "the warning to go")
