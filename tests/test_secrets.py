"""Plants a secret in every place that takes one, and looks for it in all that comes out."""

import base64
import hashlib
import hmac
import json
import os
import re
import stat
from contextlib import suppress

import pytest
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from harness import free_port, wait_until
from harness.connectors import plain_source
from harness.rest import Rest
from harness.sockets import connect, read_to_end
from harness.waiting import PATIENCE

# Each password has it, so that one search finds any of them, or a part of one.
MARK = "Zq7Wx9"
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
METADATA = "__amphour_metadata-0"
TRACE = {"AMPHOUR_LOG": "trace"}


def forms(secret):
    """As text, in base64 at each alignment, in hex, and as Rust prints bytes."""
    shifted = (base64.b64encode(bytes(pad) + secret).decode() for pad in range(3))
    cores = [
        text[start : (len(secret) + pad) * 4 // 3]
        for pad, (text, start) in enumerate(zip(shifted, [0, 2, 3], strict=True))
    ]
    return [secret.decode("latin-1"), *cores, secret.hex(), ", ".join(map(str, secret))]


def assert_clean(text, *more):
    for form in [form for secret in (MARK.encode(), *more) for form in forms(secret)]:
        at = text.find(form)
        assert at < 0, text[max(0, at - 300) : at + 100]


def file_with(path, text, mode=0o600):
    path.write_text(text)
    path.chmod(mode)
    return path


def test_the_search_finds_a_secret_in_each_form():
    logins = [base64.b64encode(f"{user}:{MARK}".encode()).decode() for user in ["a", "ab", "abc"]]
    for leak in [f"x{MARK}x", *logins, MARK.encode().hex(), str(list(MARK.encode()))]:
        with pytest.raises(AssertionError):
            assert_clean(leak)


def test_a_running_server_shows_no_secret(amphour, certificates, tmp_path):
    own = certificates.authority.issue("/CN=localhost", ["IP:127.0.0.1"], password=f"key-{MARK}")
    key_line = own.key.read_text().splitlines()[2].encode()
    inline = {
        "ssl.keystore.key": own.key.read_text(),
        "ssl.keystore.certificate.chain": own.certificate.read_text(),
        "ssl.key.password": own.password,
    }
    settings = {
        **inline,
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{PLAIN} user_ann="plain-{MARK}";',
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": f'{PLAIN} user_ann="{MARK}";',
        "http.basic.auth": f"ops:http;{MARK}",
        "config.providers": "file",
    }
    ready = tmp_path / "ready.json"
    flags = ["--ephemeral", "--listen=SASL_SSL://127.0.0.1:0", f"--ready-file={ready}"]
    flags.append("--listen=SASL_PLAINTEXT://127.0.0.1:0")
    flags += [f"--set={key}={value}" for key, value in settings.items()]
    amps = amphour.amps_sim(
        "--config", file_with(tmp_path / "amps.toml", f'[users]\nfeed = "amps-{MARK}"\n')
    )
    uri = f"tcp://feed:{{}}@127.0.0.1:{amps.port}/amps/json"
    filed = amphour.connector_file("filed", plain_source(uri.format(f"amps-{MARK}"), "filed"))
    server = amphour.start("serve", *flags, filed, env={**TRACE, "TMPDIR": str(tmp_path)})
    server.wait_until(ready.exists, "the ready file")
    kafka, http = (json.loads(ready.read_text())[port] for port in ["kafka", "http"])
    rest, seen = Rest(http, f"ops:http;{MARK}"), [ready.read_text()]

    vault = file_with(tmp_path / "vault", f"password=amps-{MARK}\n")
    secure = f"tcps://feed:{MARK}@127.0.0.1:{free_port()}/amps/json"
    leftovers = {"password": MARK, "producer.override.sasl.jaas.config": f'{PLAIN} p="{MARK}";'}
    trust = {"ssl.truststore.certificates": certificates.ca.read_text()}
    connectors = {
        "good": plain_source(uri.format(f"amps-{MARK}"), "good") | leftovers,
        "placed": plain_source(uri.format(f"${{file:{vault}:password}}"), "placed"),
        "refused": plain_source(uri.format(f"wrong-{MARK}"), "refused"),
        "secure": plain_source(secure, "secure") | inline | trust,
    }
    for name, config in connectors.items():
        seen.append(rest.call("PUT", f"/connectors/{name}/config", config))
    for name in ["filed", "good", "placed"]:
        rest.task(name, connection="connected")
    for name in ["refused", "secure"]:
        wait_until(lambda n=name: rest.status(n)["tasks"][0]["last_error"], f"an error in {name}")
    for mistake in [
        {"uri": f"tcp://feed:{MARK}@host:port/amps"},
        {"uri": f"udp://feed:a@{MARK}@127.0.0.1:1"},
        {"uri": f"tcp://feed:{MARK}/x@127.0.0.1:1", "maxBatch": "0"},
        {"ssl.key.password": f"wrong-{MARK}"},
        {"ssl.keystore.key": key_line.decode()},
        {"ssl.keystore.key": None, "ssl.key.location": own.key.read_text()},
        {"ssl.key.password": [MARK]},
    ]:
        config = connectors["secure"] | mistake
        refusal = rest.send("POST", "/connectors", {"name": "bad", "config": config})
        assert refusal.status == 400, mistake
        checked = rest.send("PUT", "/connector-plugins/AMPSKafkaSource/config/validate", config)
        seen += [refusal, checked]
    cut_short = json.dumps({"config": connectors["good"]})[:-2].encode()
    for path in ["/connectors", "/_test/connectors"]:
        seen += [
            rest.send("POST", path, body) for body in (cut_short, {"config": uri.format(MARK)})
        ]
    seen.append(Rest(http, f"{MARK}:{MARK}").send("GET", "/"))

    # A login at the wrong port, and one that comes with no handshake, as from the oldest clients.
    token = f"\0ann\0plain-{MARK}-and-some-more".encode()
    for address in [http, *json.loads(ready.read_text())["listeners"]]:
        for sent in [len(token).to_bytes(4) + token, f"GET /{MARK} HTTP/9\r\n\r\n".encode()]:
            with connect(address) as connection:
                connection.sendall(sent)
                seen.append(read_to_end(connection))

    def client(mechanism, user, password):
        return {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(certificates.ca),
            "sasl.mechanism": mechanism,
            "sasl.username": user,
            "sasl.password": password,
        }

    admin = AdminClient({"bootstrap.servers": kafka, **client("PLAIN", "ann", f"plain-{MARK}")})
    password, salt = f"scram-{MARK}", b"a known salt"
    info = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096)
    upsertion = UserScramCredentialUpsertion("bob", info, password.encode(), salt)
    admin.alter_user_scram_credentials([upsertion])["bob"].result(PATIENCE)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 4096)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    scram_keys = [salted, stored_key, hmac.digest(salted, b"Server Key", "sha256")]
    node = str(next(iter(admin.list_topics(timeout=PATIENCE).brokers)))
    for key, is_kept in [("ssl.key.password", False), ("a.plugins.password", True)]:
        entry = ConfigEntry(key, MARK, incremental_operation=AlterConfigOpType.SET)
        change = ConfigResource("broker", node, incremental_configs=[entry])
        [changed] = admin.incremental_alter_configs([change]).values()
        seen.append(changed.exception(PATIENCE))
        assert (seen[-1] is None) == is_kept
    [described] = admin.describe_configs([ConfigResource("broker", node)]).values()
    seen.append({key: entry.value for key, entry in described.result(PATIENCE).items()})
    assert "a.plugins.password" in seen[-1]

    commands = []
    for login, status in [
        (client("SCRAM-SHA-256", "bob", password), 0),
        (client("SCRAM-SHA-256", "bob", f"wrong-{MARK}"), 1),
        (client("PLAIN", "ann", f"wrong-{MARK}"), 1),
    ]:
        properties = [f"--command-property={key}={value}" for key, value in login.items()]
        commands.append((["users", "--list", f"--bootstrap-server={kafka}", *properties], status))
    url = f"--url=http://ops:http;{MARK}@{http}"
    commands += [(["connectors", "show", name, url], 0) for name in ["good", "secure"]]
    [data_dir] = tmp_path.glob("amphour-*")
    commands += [(["log", "dump", "--all-files", data_dir], 0), (["log", "verify", data_dir], None)]
    for command, status in commands:
        done = amphour.run(*command, env={**TRACE, "AMPHOUR_CONNECT_TIMEOUT": "60000"})
        assert status in (done.status, None), done.stderr
        seen += [done.stdout, done.stderr]
    segment = ["log", "dump", f"{0:020}.log"]
    inside = amphour.processes.start("dump", [amphour.binary, *segment], cwd=data_dir / METADATA)
    assert "key='connectors/good' value=hidden" in inside.succeed().stdout

    paths = ["/metrics", "/readyz", "/connectors?expand=info&expand=status", "/_test/requests"]
    paths += [f"/ui/api/{page}" for page in ["pulse", "overview", "topics", "connectors"]]
    for name in [*connectors, "filed"]:
        paths += [f"/connectors/{name}/{part}" for part in ["config", "status", "tasks"]]
        paths.append(f"/ui/api/connector?name={name}")
    seen += [rest.call("GET", path) for path in paths]
    assert "AlterUserScramCredentials" in str(seen)
    for path in ["/ui/api/topics/{}/partitions/0/records", "/_test/topics/{}/records"]:
        assert rest.send("GET", path.format(METADATA.removesuffix("-0"))).status == 404

    del admin
    assert server.stop() == 0
    assert "DEBUG" in server.stderr
    everything = [*map(str, seen), inside.stdout, server.stdout, server.stderr, amps.process.stderr]
    assert_clean("\n".join(everything), key_line, *scram_keys)


SERVE = "serve --ephemeral --listen=127.0.0.1:0"
SASL = "serve --ephemeral --listen=SASL_PLAINTEXT://127.0.0.1:0 --set=sasl.enabled.mechanisms=PLAIN"


@pytest.mark.parametrize(
    ("command", "last_word"),
    [
        (SERVE, f"--set=http.basic.auth={MARK}"),
        (SERVE, f"--set=http.basic.auth:ops:{MARK}"),
        (SERVE, f"--set=http.basic.auth ops:{MARK}=="),
        (SERVE, f"--set=http.basic.auht=ops:{MARK}"),
        (SERVE, f"--set=htp.basic.auth=ops:{MARK}"),
        (SERVE, f"--sett=http.basic.auth=ops:{MARK}"),
        (SERVE, f"http.basic.auth=ops:{MARK}"),
        (SERVE, f"--set=http.ssl.key.password={MARK}"),
        (SERVE, f"--set=http.ssl.keystore.key={MARK}"),
        (SERVE, f"--set=ssl.key.password={MARK}"),
        (SERVE, f"--http=ops:{MARK}@127.0.0.1"),
        (SASL, f'--set=sasl.jaas.config={PLAIN} user_a="{MARK};'),
        (SASL, f"--set=sasl.jaas.config={PLAIN} user_a=x {MARK};"),
        (SASL, f'--set=sasl.jaas.config=user_a="{MARK}";'),
        ("demo", f"http.basic.auth=ops:{MARK}"),
        ("connectors list", f"--url=ftp://ops:{MARK}@127.0.0.1"),
        ("connectors list", f"--url=http://ops:{MARK}"),
        ("connectors list", f"--user={MARK}"),
        ("connectors list", f"http://ops:{MARK}@127.0.0.1"),
        ("topics --list", f"sasl.password={MARK}"),
        ("topics --list", f"--command-property=sasl.password:{MARK}"),
        ("topics --list", f"--bootstrap-server=ann:{MARK}@127.0.0.1"),
    ],
)
def test_a_usage_error_quotes_no_secret(amphour, tmp_path, command, last_word):
    refused = amphour.run(*command.split(), last_word, env={**TRACE, "TMPDIR": str(tmp_path)})
    assert refused.status == 2
    assert_clean(refused.stdout + refused.stderr)


def test_help_shows_no_variable_that_can_hold_a_secret(amphour):
    env = {f"AMPHOUR_{name}": MARK for name in ["SET", "URL", "USER", "PASS"]}
    helps = [amphour.run(*c.split(), "--help", env=env) for c in ["serve", "connectors list"]]
    shown = "".join(each.succeed().stdout for each in helps)
    assert set(env) <= set(re.findall(r"AMPHOUR_\w+", shown))
    assert_clean(shown)


@pytest.fixture
def careless_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def assert_private(data_dir):
    holders = [p for p in data_dir.rglob("*") if p.is_file() and MARK.encode() in p.read_bytes()]
    assert {path.parent.name for path in holders} == {METADATA}
    for path in [data_dir / METADATA, *(data_dir / METADATA).iterdir()]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


@pytest.mark.usefixtures("careless_umask")
def test_only_their_owner_can_read_the_files_with_secrets(amphour, tmp_path):
    data_dir = tmp_path / "data"
    data_dir.mkdir(0o777)
    broker = amphour.serve(data_dir=data_dir, settings={"log.cleaner.backoff.ms": 100})
    rest = Rest(broker.http)
    config = plain_source(f"tcp://feed:{MARK}@127.0.0.1:{free_port()}/amps/json", "fx")
    rest.create("fx", config)
    assert_private(data_dir)

    # As an earlier version has left them.
    broker.stop()
    for path in [data_dir / METADATA, *(data_dir / METADATA).iterdir()]:
        path.chmod(0o777 if path.is_dir() else 0o666)
    broker.start()
    assert_private(data_dir)

    first = data_dir / METADATA / f"{0:020}.log"
    original = first.stat().st_ino
    for round_ in range(20):
        rest.call("PUT", "/connectors/fx/config", config | {"note": f"{round_:02}" * 450_000})

    def is_compacted():
        with suppress(FileNotFoundError):
            return first.stat().st_ino != original
        return True

    wait_until(is_compacted, "compaction to replace the first segment")
    broker.stop()
    assert_private(data_dir)


@pytest.mark.parametrize("mode", [0o644, 0o640])
def test_a_secret_in_a_file_that_all_can_read_earns_a_warning(
    amphour, certificates, tmp_path, mode
):
    uri = f"tcp://feed:{{}}@127.0.0.1:{free_port()}/amps/json"
    vault = file_with(tmp_path / "vault", f"password={MARK}", mode)
    users = file_with(tmp_path / "users", f"ops:{MARK}", mode)
    key = file_with(tmp_path / "key.pem", certificates.server.keystore.read_text(), mode)
    lines = f"http.basic.auth=ann:{MARK}\nhttp.basic.auth.file={users}\nconfig.providers=file\n"
    config = file_with(tmp_path / "server.properties", lines, mode)
    written = amphour.connector_file("a", plain_source(uri.format(MARK), "a"))
    written.chmod(mode)
    placed = amphour.connector_file(
        "b", plain_source(uri.format(f"${{file:{vault}:password}}"), "b")
    )
    placed.chmod(0o644)
    settings = {"http.ssl.keystore.location": key}
    broker = amphour.serve(f"--config={config}", written, placed, settings=settings)
    warned = set(re.findall(r"every user can read (\S+),", broker.process.stderr))
    assert warned == set(map(str, [vault, users, key, config, written] if mode & 0o004 else []))
