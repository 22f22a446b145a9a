"""Files shaped like those of real brokers load, serve, and earn one warning."""

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from harness import free_port
from harness.clients import produce
from harness.waiting import PATIENCE

# In each file, what follows the blank line has no effect.
FILES = {
    "zookeeper-1.x": r"""
        broker.id=3
        host.name=127.0.0.1
        port={port}
        advertised.host.name=localhost
        log.dir={data}
        log.retention.minutes=4320
        log.cleaner.enable=true
        delete.topic.enable=true

        zookeeper.connect=zk1:2181,\
            zk2:2181/kafka
        inter.broker.protocol.version=1.1
        log.message.format.version=1.1
        default.replication.factor=3
        min.insync.replicas=2
        security.inter.broker.protocol=PLAINTEXT
    """,
    "kraft-3.x-broker": """
        node.id = 3
        listeners = INSIDE://127.0.0.1:{port}
        advertised.listeners = INSIDE://localhost:{port}
        controller.listener.names = QUORUM
        listener.security.protocol.map = QUORUM:SSL,INSIDE:PLAINTEXT,SASL_SSL:SASL_SSL
        log.dirs = {data}
        log.retention.hours = 72
        socket.request.max.bytes = 104857600

        process.roles = broker
        controller.quorum.voters = 1@c1:9093,2@c2:9093
        inter.broker.listener.name = INSIDE
        listener.name.quorum.ssl.keystore.password = hunter2
        offsets.topic.replication.factor = 3
    """,
    "kraft-4.x-combined": """
        node.id=3
        listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:1
        advertised.listeners=PLAINTEXT://localhost:{port},CONTROLLER://localhost:1
        controller.listener.names=CONTROLLER
        log.dirs={data}
        log.retention.ms=259200000
        log.segment.bytes=1073741824

        process.roles=broker,controller
        controller.quorum.bootstrap.servers=localhost:1
        share.coordinator.state.topic.min.isr=1
        num.recovery.threads.per.data.dir=2
    """,
    "confluent": r"""
        broker.id=3
        listeners=PLAINTEXT\://127.0.0.1\:{port}
        advertised.listeners=PLAINTEXT\://localhost\:{port}
        log.dirs={data}
        log.retention.hours=72
        group.initial.rebalance.delay.ms=0

        confluent.balancer.enable=true
        confluent.license.topic.replication.factor=3
        metric.reporters=io.confluent.metrics.reporter.ConfluentMetricsReporter
        config.providers=securepass
        config.providers.securepass.class=io.confluent.kafka.security.config.provider.Secure
        zookeeper.ssl.keystore.password=hunter2
    """,
}


@pytest.mark.parametrize("name", FILES)
def test_a_brokers_file_loads_and_what_has_no_effect_is_listed(amphour, tmp_path, name):
    port, path, ready = free_port(), tmp_path / "server.properties", tmp_path / "ready"
    path.touch(0o600)
    path.write_text(FILES[name].format(port=port, data=tmp_path / "logs"))
    process = amphour.start("serve", f"--config={path}", "--http=off", f"--ready-file={ready}")
    process.wait_until(ready.exists, "the ready file")

    admin = AdminClient({"bootstrap.servers": f"127.0.0.1:{port}"})
    assert str(admin.list_topics(timeout=PATIENCE).brokers[3]) == f"localhost:{port}/3"
    produce(f"127.0.0.1:{port}", "made-on-demand", [(0, "key", "value")])
    [described] = admin.describe_configs([ConfigResource("topic", "made-on-demand")]).values()
    assert described.result(PATIENCE)["retention.ms"].value == str(72 * 3_600_000)
    assert (tmp_path / "logs/made-on-demand-0").is_dir()

    idle = FILES[name].partition("\n\n")[2].splitlines()
    idle = sorted(line.partition("=")[0].strip() for line in idle if "=" in line)
    warnings = [line for line in process.stderr.splitlines() if " INFO " not in line]
    assert all("these settings have no effect" in warning for warning in warnings)
    assert sorted(key for w in warnings for key in w.rpartition(": ")[2].split(", ")) == idle
    assert "hunter2" not in process.stderr


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("listeners=SASL_SSL://127.0.0.1:0", "ssl.keystore.location"),
        ("authorizer.class.name=com.example.Authorizer", "authorizer.class.name"),
        ("principal.builder.class=com.example.Builder", "principal.builder.class"),
    ],
)
def test_security_that_cannot_be_honoured_stops_the_start_whatever_the_flags(
    amphour, tmp_path, line, key
):
    path = tmp_path / "server.properties"
    path.write_text(f"log.dirs={tmp_path}/logs\n{line}\n")
    process = amphour.run("serve", f"--config={path}", "--listen=127.0.0.1:0", "--http=off")
    assert process.status == 2
    assert process.stderr.startswith(f"error: {key}")
    assert not (tmp_path / "logs").exists()
