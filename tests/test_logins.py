"""The Java client and confluent-kafka by each way to log in, with right and wrong credentials."""

import json
import random
from pathlib import Path
from typing import NamedTuple

import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import AdminClient

from harness import ROOT, Amphour, Java, consume, end_offsets, free_port, wait_until
from harness.waiting import PATIENCE

MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
LISTENERS = {
    "OPEN": "PLAINTEXT",
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "MISNAMED": "SSL",
    "UNTRUSTED": "SSL",
    "SASL": "SASL_PLAINTEXT",
    "BOTH": "SASL_SSL",
}
# SCRAM escapes the first two in a name, and a JAAS line must quote the rest.
USER, PASSWORD = "desk=1,a", "pä;ss w=rd"
MODULES = {
    "PLAIN": "org.apache.kafka.common.security.plain.PlainLoginModule",
    "SCRAM": "org.apache.kafka.common.security.scram.ScramLoginModule",
}
RECORD_BYTES = 100_000


class Case(NamedTuple):
    listener: str
    identity: str | None = None
    """The name of one of the harness's certificates."""
    login: tuple[str, str, str] | None = None
    """The mechanism, the user and the password."""
    refused_by: str | None = None
    bytes: int = 100


CASES = {
    "tls": Case("TLS", bytes=20_000_000),
    "certificate": Case("MUTUAL", "client"),
    "no-certificate": Case("MUTUAL", refused_by="tls"),
    "untrusted-certificate": Case("MUTUAL", "untrusted_client", refused_by="tls"),
    "misnamed-broker": Case("MISNAMED", refused_by="tls"),
    "untrusted-broker": Case("UNTRUSTED", refused_by="tls"),
}
for listener in ["SASL", "BOTH"]:
    for mechanism in MECHANISMS:
        user = "ann" if mechanism == "PLAIN" else USER
        name = f"{LISTENERS[listener]}-{mechanism}"
        CASES[name] = Case(listener, login=(mechanism, user, PASSWORD))
        CASES[f"{name}-wrong-password"] = Case(listener, None, (mechanism, user, "guess"), "sasl")
        CASES[f"{name}-unknown-user"] = Case(listener, None, (mechanism, "eve", PASSWORD), "sasl")


@pytest.fixture(scope="module")
def addresses(module_processes, certificates):
    """Of one broker, by the names of its listeners. Its usual key is an encrypted one."""
    amphour, home = Amphour(module_processes), module_processes.new_directory("broker")
    data_dir, ready, password = (
        f"--data-dir={home / 'data'}",
        home / "ready.json",
        home / "password",
    )
    password.touch(0o600)
    password.write_text(PASSWORD)
    amphour.run("users", "--add", "--user", USER, f"--password-file={password}", data_dir).succeed()

    jaas = f'{MODULES["PLAIN"]} required user_ann="{PASSWORD}";'
    settings = {
        "listeners": ",".join(f"{name}://127.0.0.1:0" for name in LISTENERS),
        "listener.security.protocol.map": ",".join(f"{k}:{v}" for k, v in LISTENERS.items()),
        **certificates.encrypted_server.settings(),
        **certificates.authority.settings("listener.name.mutual."),
        "listener.name.mutual.ssl.client.auth": "required",
        **certificates.misnamed_server.settings("listener.name.misnamed."),
        **certificates.untrusted_server.settings("listener.name.untrusted."),
        "sasl.enabled.mechanisms": ",".join(MECHANISMS),
        "listener.name.sasl.plain.sasl.jaas.config": jaas,
        "listener.name.both.plain.sasl.jaas.config": jaas,
        "group.initial.rebalance.delay.ms": 0,
    }
    config = write_properties(home / "server.properties", settings)
    flags = [f"--config={config}", f"--ready-file={ready}", "--http=off", "--durability=os"]
    amphour.start("serve", data_dir, *flags).wait_until(ready.exists, "the ready file")
    return dict(zip(LISTENERS, json.loads(ready.read_text())["listeners"], strict=True))


def write_properties(path, settings):
    path.touch(0o600)
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return path


@pytest.fixture(scope="module")
def java_outcomes(module_processes, addresses, certificates):
    home, files = module_processes.new_directory("java"), []
    for name, case in CASES.items():
        settings = {
            "bootstrap.servers": addresses[case.listener],
            "security.protocol": LISTENERS[case.listener],
            "topic": f"java-{name}",
            "bytes": case.bytes,
            **certificates.authority.settings(),
        }
        if case.identity:
            settings |= getattr(certificates, case.identity).settings()
        if case.login:
            mechanism, user, password = case.login
            jaas = f'{MODULES[mechanism[:5]]} required username="{user}" password="{password}";'
            settings |= {"sasl.mechanism": mechanism, "sasl.jaas.config": jaas}
        files.append(write_properties(home / name, settings))
    program = Java(module_processes).start(Path(ROOT, "tests/java/Logins.java"), *files)
    return dict(line.split() for line in program.succeed(3 * PATIENCE).stdout.splitlines())


def test_the_java_client(addresses, java_outcomes):
    names = {None: "ok", "tls": "SslAuthenticationException", "sasl": "SaslAuthenticationException"}
    assert java_outcomes == {name: names[case.refused_by] for name, case in CASES.items()}
    for name, case in CASES.items():
        stored = end_offsets(addresses["OPEN"], f"java-{name}")
        assert stored == ([] if case.refused_by else [-(-case.bytes // RECORD_BYTES)]), name


def test_confluent_kafka(addresses, certificates):
    encrypted = Case("MUTUAL", "encrypted_client")
    for name, case in {**CASES, "encrypted-key": encrypted}.items():
        bootstrap, topic = addresses[case.listener], f"python-{name}"
        settings = {"security.protocol": LISTENERS[case.listener], "log_level": 0}
        if "SSL" in LISTENERS[case.listener]:
            settings["ssl.ca.location"] = str(certificates.ca)
        if case.identity:
            settings |= getattr(certificates, case.identity).librdkafka()
        if case.login:
            keys = ["sasl.mechanism", "sasl.username", "sasl.password"]
            settings |= dict(zip(keys, case.login, strict=True))
        whole = random.Random(1).randbytes(case.bytes)
        values = [whole[at : at + RECORD_BYTES] for at in range(0, case.bytes, RECORD_BYTES)]

        refusal = send({"bootstrap.servers": bootstrap, **settings}, topic, values)
        if case.refused_by is None:
            assert refusal is None, name
            settings["max.partition.fetch.bytes"] = 50_000_000
            read = consume(bootstrap, topic, len(values), settings=settings)
            assert [record.value for record in read] == values, name
            continue
        assert refusal is not None, name
        if case.refused_by == "sasl":
            assert refusal.code() == KafkaError._AUTHENTICATION, (name, refusal)
        else:
            assert "certificate" in refusal.str() or "unknown ca" in refusal.str(), (name, refusal)
        assert end_offsets(addresses["OPEN"], topic) == [], name


def send(settings, topic, values):
    """Gives the first error that says why, or None once all the values are stored."""
    errors, outcomes = [], []
    producer = Producer({**settings, "error_cb": errors.append})
    for value in values:
        producer.produce(topic, value, on_delivery=lambda error, _: outcomes.append(error))

    def causes():
        # A reset can overtake the alert of TLS 1.3, and the client then tries again.
        vague = ("brokers are down", "Disconnected", "Broken pipe", "reset by peer")
        return [e for e in errors if "alert" in e.str() or not any(v in e.str() for v in vague)]

    def has_ended():
        producer.poll(0.01)
        return causes() or len(outcomes) == len(values)

    wait_until(has_ended, f"an answer about {topic}")
    cause = next(filter(None, causes() + outcomes), None)
    producer.purge()
    producer.flush(PATIENCE)
    return cause


def test_a_tls_listener_advertises_a_name_that_its_certificate_can_be_for(amphour, certificates):
    by_address, by_name = free_port(), free_port()
    listeners = [f"--listen=SSL://127.0.0.1:{by_address}", f"--listen=SSL://localhost:{by_name}"]
    amphour.serve(*listeners, settings=certificates.server.settings())
    tls = {"security.protocol": "SSL", "ssl.ca.location": str(certificates.ca)}
    for host, port, advertised in [
        ("localhost", by_address, "localhost"),
        ("127.0.0.1", by_address, "127.0.0.1"),
        ("127.0.0.1", by_name, "localhost"),
    ]:
        admin = AdminClient({"bootstrap.servers": f"{host}:{port}", **tls})
        [broker] = admin.list_topics(timeout=PATIENCE).brokers.values()
        assert (broker.host, broker.port) == (advertised, port)
