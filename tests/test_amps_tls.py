"""`tcps://` to AMPS."""

import shutil
import socket
import ssl
from pathlib import Path

import pytest

from harness import Amphour, AmpsSim, Certificates, consume, wait_until
from harness.amps import frame
from harness.certificates import KEY_PASSWORD, Identity
from harness.clients import committed_offsets, produce
from harness.connectors import logged_source, numbered, sink
from harness.rest import Rest


def secured(
    amphour: Amphour, identity: Identity, *args: object, client_ca: Path | None = None
) -> AmpsSim:
    config = amphour.processes.new_directory("tls") / "sim.toml"
    lines = ["[tls]", f'certificate = "{identity.certificate}"', f'key = "{identity.key}"']
    config.write_text("\n".join([*lines, f'client_ca = "{client_ca}"' if client_ca else ""]))
    return amphour.amps_sim(f"--config={config}", *args)


def complaint(rest: Rest, name: str, words: str) -> None:
    wait_until(lambda: words in (rest.task(name).get("last_error") or ""), f"{name}: {words}")


def test_a_failover_between_tls_servers_keeps_each_message_once(
    amphour: Amphour, certificates: Certificates, tmp_path: Path
) -> None:
    # Some bodies span many TLS records, and the last is followed by silence.
    sent = [b" " * 300_000 * (at % 500 == 0) + body for at, body in enumerate(numbered(0, 4001))]
    feed = tmp_path / "feed"
    feed.write_bytes(b"\n".join(sent))
    args = ["--replica=127.0.0.1:0", f"--feed=orders={feed}"]
    sim = secured(amphour, certificates.server, *args, client_ca=certificates.ca)
    sim.control("drop", after=1000, mid_frame=True)
    config = {
        **logged_source(f"{sim.ready['uri']},{sim.ready['replica_uri']}", "orders"),
        **certificates.authority.settings(),
        **certificates.encrypted_client.librdkafka(),
    }
    broker = amphour.serve(amphour.connector_file("orders", config))
    assert [record.value for record in consume(broker.kafka, "orders", len(sent))] == sent

    sim.control("stop")
    sim.control("publish", replica=True, topic="orders", body="later")
    rest = Rest(broker.http)
    rest.task("orders", server=sim.ready["replica"], connection="connected")
    assert [r.value for r in consume(broker.kafka, "orders", len(sent) + 1)] == [*sent, b"later"]
    shown = rest.call("GET", "/connectors/orders/config")
    assert shown["ssl.key.password"] == "****"
    assert KEY_PASSWORD not in broker.process.stderr


def test_a_sink_publishes_more_than_the_socket_takes_at_once(
    amphour: Amphour, certificates: Certificates
) -> None:
    sim, broker = secured(amphour, certificates.server), amphour.serve()
    sent = [f"{number:>500000}" for number in range(30)]
    produce(broker.kafka, "out", [(0, "", body) for body in sent])
    config = {**sink(sim.ready["uri"], "out"), "ssl.ca.location": str(certificates.ca)}
    # No beat may come to push out the last bytes.
    Rest(broker.http).create("out", {**config, "heartbeatInterval": 3600})
    wait_until(lambda: committed_offsets(broker.kafka, "connect-out", "out") == [30], "offset 30")
    assert [message["body"] for message in sim.control("journal")] == sent


def test_a_server_that_fails_a_check_gets_no_logon_and_the_status_says_why(
    amphour: Amphour, certificates: Certificates
) -> None:
    cases = {
        "untrusted": (secured(amphour, certificates.untrusted_server), "not signed by an"),
        "misnamed": (secured(amphour, certificates.misnamed_server), "not valid for name"),
        "mutual": (
            secured(amphour, certificates.server, client_ca=certificates.ca),
            "wants a certificate",
        ),
        "plain": (amphour.amps_sim(), "TLS handshake"),
    }
    rest = Rest(amphour.serve().http)
    trust = {"ssl.ca.location": str(certificates.ca)}
    for name, (sim, words) in cases.items():
        rest.create(name, {**logged_source(sim.uri.replace("tcp:", "tcps:"), name), **trust})
        complaint(rest, name, words)
        assert sim.control("commands") == []

    for name, change in [
        ("misnamed", {"ssl.endpoint.identification.algorithm": "none"}),
        ("untrusted", {"enable.ssl.certificate.verification": "false"}),
        ("mutual", certificates.client.settings()),
    ]:
        rest.call("PATCH", f"/connectors/{name}/config", change)
        rest.task(name, connection="connected")

    # A bad server in the list is passed over.
    good, bad = cases["mutual"][0].ready, cases["untrusted"][0].ready
    both = logged_source(f"{bad['uri']},{good['uri']}", "both")
    rest.create("both", {**both, **trust, **certificates.client.settings()})
    rest.task("both", server=good["amps"], connection="connected")


def test_a_renewed_file_is_used_without_a_restart(
    amphour: Amphour, certificates: Certificates, tmp_path: Path
) -> None:
    sim, rest = secured(amphour, certificates.server), Rest(amphour.serve().http)
    trusted = shutil.copy(certificates.stranger.certificate, tmp_path / "ca.pem")
    rest.create("a", {**logged_source(sim.ready["uri"], "a"), "ssl.ca.location": str(trusted)})
    complaint(rest, "a", "not signed by an")
    shutil.copy(certificates.ca, trusted)
    rest.task("a", connection="connected")


@pytest.mark.parametrize("is_trusted", [True, False])
def test_the_probe_trusts_what_the_system_does(
    amphour: Amphour, certificates: Certificates, is_trusted: bool
) -> None:
    sim = secured(amphour, certificates.server, "--orders=orders", "--count=20")
    file = amphour.connector_file("orders", logged_source(sim.ready["uri"], "orders"))
    roots = certificates.ca if is_trusted else certificates.stranger.certificate
    probe = amphour.run("connectors", "probe", file, "--watch=0", env={"SSL_CERT_FILE": str(roots)})
    assert probe.status == (0 if is_trusted else 1)
    assert (" 0 did not hold" in probe.stdout) == is_trusted
    assert ("not signed by an authority" in probe.stderr) != is_trusted


def test_openssl_can_log_on_to_the_simulator(amphour: Amphour, certificates: Certificates) -> None:
    sim = secured(amphour, certificates.server)
    context = ssl.create_default_context(cafile=certificates.ca)
    with (
        socket.create_connection(("127.0.0.1", sim.port), timeout=60) as plain,
        context.wrap_socket(plain, server_hostname="localhost") as connection,
    ):
        connection.sendall(frame({"c": "logon", "client_name": "a", "a": "processed"}))
        assert b'"status":"success"' in connection.recv(4096)
