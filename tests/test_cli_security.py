"""Our own commands against secure listeners. `--apache-kafka` runs them against Apache Kafka's."""

import os
import pty
import re
import select
import stat
import termios
import time
from collections.abc import Mapping
from pathlib import Path

import pytest

from harness import Amphour, Certificates, Java, Processes, free_port, wait_until
from harness.command_line import CommandLine
from harness.waiting import PATIENCE

PASSWORD = 'a "quoted", pass=word é'
PLAIN_MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule"
SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"
SESSION_SECONDS = 2


class Site:
    """A broker with a listener for each protocol. On the plain one, everybody is a super user."""

    def __init__(self, processes: Processes, certificates: Certificates, is_kafka: bool) -> None:
        self.amphour, self.certificates = Amphour(processes), certificates
        names = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
        self.ports = {name: f"127.0.0.1:{free_port()}" for name in names}
        listeners = ",".join(f"{name}://{address}" for name, address in self.ports.items())
        settings: dict[str, object] = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{PLAIN_MODULE} required user_alice="plain-secret";'
            ),
            "listener.name.ssl.ssl.client.auth": "required",
            "connections.max.reauth.ms": SESSION_SECONDS * 1000,
            **certificates.server.settings(),
            **certificates.authority.settings(),
        }
        if is_kafka:
            for name in ("ssl.scram-sha-256", "ssl.scram-sha-512", "plaintext.scram-sha-512"):
                key = f"listener.name.sasl_{name}.sasl.jaas.config"
                settings[key] = f"{SCRAM_MODULE} required;"
            controller = f"127.0.0.1:{free_port()}"
            settings["listeners"] = f"{listeners},CONTROLLER://{controller}"
            settings["controller.quorum.voters"] = f"1@{controller}"
            protocols = [f"{name}:{name}" for name in names] + ["CONTROLLER:PLAINTEXT"]
            settings["listener.security.protocol.map"] = ",".join(protocols)
            Java(processes).broker(settings)
        else:
            config, home = self.file({**settings, "listeners": listeners}), processes.directory
            ready = home / "ready.json"
            flags = ["--config", config, "--data-dir", home / "data", "--ready-file", ready]
            self.amphour.start("serve", "--http=off", *flags).wait_until(ready.exists, "the start")
        self.admin = self.at("PLAINTEXT")

    def at(self, listener: str) -> CommandLine:
        return CommandLine(self.amphour, self.ports[listener])

    def file(self, settings: Mapping[str, object]) -> Path:
        path = self.amphour.processes.new_directory("settings") / "client.properties"
        path.touch(0o600)
        path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return path

    def login(self, user: str, protocol: str = "SASL_SSL", **changes: object) -> Path:
        """In `changes`, underscores stand for dots."""
        settings: dict[str, object] = {"security.protocol": protocol}
        if "SASL" in protocol:
            settings["sasl.mechanism"] = "SCRAM-SHA-512"
            settings |= {"sasl.username": user, "sasl.password": PASSWORD}
        if "SSL" in protocol:
            settings["ssl.ca.location"] = self.certificates.ca
        return self.file(settings | {k.replace("_", "."): v for k, v in changes.items()})

    def add_user(self, user: str) -> Path:
        self.admin.run("users --add --user", user, stdin=f"{PASSWORD}\n".encode())
        self.shows(f"users --list --user {user}", "SCRAM-SHA-512")
        return self.login(user)

    def shows(self, command: str, text: str, present: bool = True) -> None:
        """Kafka's broker hears of a change a moment after its controller has answered."""

        def has_arrived() -> bool:
            process = self.admin.start(command)
            process.wait()
            return (text in process.stdout) == present

        wait_until(has_arrived, f"{command} to show the change")


@pytest.fixture(scope="module")
def site(
    request: pytest.FixtureRequest, module_processes: Processes, certificates: Certificates
) -> Site:
    site = Site(module_processes, certificates, request.config.getoption("--apache-kafka"))
    site.add_user("alice")
    site.admin.run(
        "acls --add --allow-principal User:alice --allow-principal User:CN=alice,O=Example"
        " --producer --consumer --topic open- --group open- --resource-pattern-type prefixed"
    )
    site.shows("acls --list", "resourceType=GROUP")
    return site


def ways_in(site: Site) -> dict[str, tuple[str, Path]]:
    plain = f'{PLAIN_MODULE} required username="alice" password="plain-secret";'
    java_plain = {"sasl.mechanism": "PLAIN", "sasl.jaas.config": plain}
    trust, client = site.certificates.authority.settings(), site.certificates.encrypted_client
    return {
        "plain": ("SASL_SSL", site.file({"security.protocol": "SASL_SSL", **java_plain, **trust})),
        "scram-256": ("SASL_SSL", site.login("alice", sasl_mechanism="SCRAM-SHA-256")),
        "scram-512": ("SASL_PLAINTEXT", site.login("alice", "SASL_PLAINTEXT")),
        "keystore": ("SSL", site.file({"security.protocol": "SSL", **trust, **client.settings()})),
        "librdkafka": ("SSL", site.login("", "SSL", **client.librdkafka())),
    }


@pytest.mark.parametrize("way", ["plain", "scram-256", "scram-512", "keystore", "librdkafka"])
def test_every_command_logs_in(site: Site, way: str) -> None:
    listener, config = ways_in(site)[way]
    cli, name = site.at(listener), f"open-{way}"
    cli.run("topics --create --topic", name, "--command-config", config)
    lines = "".join(f"{number:0>100}\n" for number in range(3000))
    cli.run("produce --topic", name, "--producer.config", config, stdin=lines.encode())
    read = f"consume --from-beginning --max-messages 3000 --topic {name} --group {name}"
    assert cli.run(read, "--consumer.config", config) == lines
    [group] = cli.json("groups --describe --group", name, "--command-config", config)
    assert group["current_offset"] == 3000


def test_a_way_in_that_is_wrong_fails_at_once_and_says_why(site: Site) -> None:
    stranger, untrusted = site.certificates.stranger, site.certificates.untrusted_client
    cases = [
        ("SASL_SSL", site.login("alice", sasl_password="hunter2"), 'cannot log in .* as "alice"'),
        ("SASL_SSL", site.login("nobody"), 'cannot log in .* as "nobody" by SCRAM-SHA-512'),
        ("SASL_SSL", site.login("alice", sasl_mechanism="PLAIN"), "cannot log in .* by PLAIN"),
        ("SASL_SSL", site.login("alice", ssl_ca_location=stranger.certificate), "not signed by"),
        ("SASL_SSL", site.login("", "SSL"), "without a user: set security.protocol=SASL_SSL"),
        ("SASL_SSL", site.login("", "PLAINTEXT"), "if it has TLS, set security.protocol"),
        ("SASL_PLAINTEXT", site.login("", "PLAINTEXT"), r"sasl.mechanism \(SCRAM-SHA-512\)"),
        (
            "SASL_PLAINTEXT",
            site.login("alice", "SASL_PLAINTEXT", sasl_mechanism="PLAIN"),
            "takes only SCRAM-SHA-512",
        ),
        ("PLAINTEXT", site.login("alice", "SASL_PLAINTEXT"), "this listener takes no login"),
        ("PLAINTEXT", site.login("alice"), "without TLS|does not speak TLS"),
        ("SSL", site.login("", "SSL"), "(?i)certificate"),
        ("SSL", site.login("", "SSL", **untrusted.librdkafka()), "(?i)certificate"),
    ]
    # A command that retried would outlast the test's patience.
    patient = f"--command-property=delivery.timeout.ms={int(PATIENCE) * 2000}"
    for listener, config, reason in cases:
        error = site.at(listener).fail(1, "produce --topic t", patient, "--command-config", config)
        assert re.search(reason, error), error
        assert "hunter2" not in error
        assert PASSWORD not in error


def test_a_command_outlives_its_session(site: Site) -> None:
    cli, login = site.at("SASL_SSL"), f"--command-config={site.login('alice')}"
    cli.run("topics --create --topic open-long", login)
    reader = cli.start("consume --topic open-long --from-beginning", login)
    # With no retries, a connection that the broker closed would end the command.
    with cli.piped("produce --topic open-long --message-send-max-retries 0", login) as writer:
        assert writer.stdin
        for line in ("one\n", "two\n"):
            writer.stdin.write(line.encode())
            writer.stdin.flush()
            reader.wait_until(lambda line=line: line in reader.stdout, "the record")
            if line == "one\n":
                time.sleep(SESSION_SECONDS + 0.2)
        writer.stdin.close()
        assert writer.wait(PATIENCE) == 0


def test_what_is_denied_says_so(site: Site) -> None:
    site.admin.run("topics --create --topic closed")
    site.admin.run("topics --create --topic open-denied")
    cli, login = site.at("SASL_SSL"), f"--command-config={site.login('alice')}"
    for command, resource in [
        ("produce --topic closed", "topic"),
        ("consume --topic closed", "topic"),
        ("consume --topic closed --group open-g", "topic"),
        ("consume --topic open-denied --group closed", "group"),
        ("topics --describe --topic closed", "topic"),
        ("topics --create --topic closed-too", "topic"),
        ("topics --delete --topic open-denied", "topic"),
        ("groups --describe --group closed", "group"),
        ("acls --list", "cluster"),
        ("acls --add --allow-principal User:alice --cluster", "cluster"),
        ("acls --remove --force --cluster", "cluster"),
        ("users --list", "cluster"),
        ("users --add --user eve", "cluster"),
    ]:
        error = cli.fail(1, command, login, stdin=b"line\n")
        assert f"the ACLs of the {resource} do not allow this user" in error, command
    assert "closed" not in cli.run("topics --list", login)


def test_users_are_added_changed_and_deleted(site: Site, tmp_path: Path) -> None:
    cli, old = site.at("SASL_SSL"), site.add_user("bob")
    cli.run("topics --list --command-config", old)
    (tmp_path / "password").write_text("new secret\r\n")
    change = "users --add --user bob --iterations 8192 --password-file"
    site.admin.run(change, tmp_path / "password")
    site.shows("users --list --user bob --mechanism SCRAM-SHA-512", "8192")
    assert site.admin.json("users --list --user bob") == [
        {"user": "bob", "mechanism": f"SCRAM-SHA-{bits}", "iterations": 8192} for bits in (256, 512)
    ]
    new = site.login("bob", sasl_password="new secret")
    cli.run("topics --list --command-config", new)
    assert "cannot log in" in cli.fail(1, "topics --list --command-config", old)

    site.admin.run("users --delete --user bob --mechanism SCRAM-SHA-256")
    assert site.admin.run("users --delete --user bob").endswith("bob for SCRAM-SHA-512.\n")
    site.shows("users --list", "bob", present=False)
    assert "cannot log in" in cli.fail(1, "topics --list --command-config", new)
    assert "there is no user" in site.admin.fail(1, "users --delete --user bob")


def test_acls_are_printed_and_removed_as_by_kafkas_tool(site: Site, java: Java) -> None:
    def lines(text: str) -> list[str]:
        return sorted(line.strip() for line in text.splitlines() if line.strip())

    def kafkas(command: str) -> list[str]:
        address = f"--bootstrap-server={site.ports['PLAINTEXT']}"
        return lines(java.run("acls", address, *command.split()).stdout)

    add = "--add --allow-principal User:carol --producer --consumer --idempotent --topic fx"
    add += " --group desk --transactional-id tx --allow-host 10.0.0.1"
    ours = lines(site.admin.run(f"acls {add}"))
    site.shows("acls --list --cluster", "IDEMPOTENT_WRITE")
    removal = add.replace("--add", "--remove")
    assert "--force" in site.admin.fail(1, f"acls {removal}")
    site.admin.run(f"acls {removal}", stdin=b"y\ny\ny\nY\n")
    site.shows("acls --list", "carol", present=False)
    assert ours == kafkas(add)

    site.admin.run(
        "acls --add --deny-principal User:carol --operation Read --operation DescribeConfigs"
        " --topic f --resource-pattern-type prefixed"
    )
    site.shows("acls --list", "DENY")
    query = "--list --topic fx --resource-pattern-type match --principal User:carol"
    assert lines(site.admin.run(f"acls {query}")) == kafkas(query)

    site.admin.run("acls --remove --topic f --resource-pattern-type prefixed", stdin=b"n\n")
    assert len(site.admin.json(f"acls {query}")) == 6
    site.admin.run("acls --remove --topic fx --resource-pattern-type match --force")
    site.shows(f"acls {query}", "Current", present=False)


def test_the_first_user_and_its_acls_are_made_offline(amphour: Amphour, tmp_path: Path) -> None:
    cli, data = CommandLine(amphour, "127.0.0.1:1"), tmp_path / "data"
    assert "is not a data directory" in cli.fail(2, "users --list --data-dir", data)
    cli.run("users --add --user admin --data-dir", data, stdin=b"hunter2")
    cli.run("acls --add --allow-principal User:admin --topic * --data-dir", data)
    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    assert not any(b"hunter2" in file.read_bytes() for file in data.rglob("*") if file.is_file())

    settings = {
        "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
        "sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "node.id": 7,
    }
    broker = amphour.serve(data_dir=data, settings=settings)
    login = ["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=SCRAM-SHA-256"]
    login += ["sasl.username=admin", "sasl.password=hunter2"]
    flags = [f"--command-property={setting}" for setting in login]
    CommandLine(amphour, broker.kafka).run("topics --create --topic orders", *flags)
    assert "another process" in cli.fail(1, "users --list --data-dir", data)

    broker.stop()
    cli.run("users --delete --user admin --data-dir", data)
    cli.run("acls --remove --force --topic * --data-dir", data)
    assert (
        cli.json("users --list --data-dir", data) == cli.json("acls --list --data-dir", data) == []
    )
    assert "node.id=7" in (data / "meta.properties").read_text()


@pytest.mark.filterwarnings("ignore:.*forkpty.*:DeprecationWarning")
def test_a_typed_password_is_not_shown(amphour: Amphour, tmp_path: Path) -> None:
    argv = [str(amphour.binary), "users", "--add", "--user=admin", f"--data-dir={tmp_path}"]
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(argv[0], argv)
    shown = b""
    with open(terminal, "r+b", buffering=0) as screen:
        for awaited in (b"Password for admin: ", b"Once more: ", b"Set the password"):
            while awaited not in shown:
                assert select.select([screen], [], [], PATIENCE)[0], shown
                shown += screen.read(1024)
            if awaited.endswith(b": "):
                wait_until(lambda: not termios.tcgetattr(screen)[3] & termios.ECHO, "no echo")
                screen.write(b"hunter2\n")
        assert os.waitpid(pid, 0)[1] == 0
    assert b"hunter2" not in shown


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("users --add --user a --password hunter2", "--password-file"),
        ("users --add --user a", "the password is empty"),
        ("users --add --user a --iterations 1", "4096"),
        ("users --add --user a --mechanism PLAIN", "SCRAM-SHA-256"),
        ("users --list --data-dir d --bootstrap-server 127.0.0.1:2", "not both"),
        ("acls --add --topic t", "--allow-principal"),
        ("acls --remove --force --topic t --operation Read", "--allow-principal"),
        ("acls --add --allow-principal alice --topic t", "User:alice"),
        ("acls --add --allow-principal User:a", "name a resource"),
        ("acls --add --allow-principal User:a --group g --operation Write", "has no operation"),
        ("acls --add --allow-principal User:a --consumer --topic t", "--group"),
        ("acls --add --allow-principal User:a --topic t --resource-pattern-type any", "literal"),
        ("acls --list --authorizer-properties zookeeper.connect=zk", "--data-dir"),
        ("topics --list --command-property sasl.password=hunter2", "security.protocol"),
        ("topics --list --command-property security.protocol=SASL_PLAINTEXT", "sasl.mechanism"),
    ],
)
def test_bad_usage_gets_advice(amphour: Amphour, command: str, advice: str) -> None:
    error = CommandLine(amphour, "127.0.0.1:1").fail(2, command)
    assert advice in error
    assert "hunter2" not in error
