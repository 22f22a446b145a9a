"""Who may use the HTTP port, and how much of it: logins, TLS, other sites, ACLs and limits."""

import json
import resource
import ssl
import sys
from contextlib import ExitStack, closing, suppress

import pytest
from playwright.sync_api import expect

from harness import wait_until
from harness.browser import chromium, console_tab
from harness.clients import produce
from harness.connectors import plain_source
from harness.rest import Rest
from harness.sockets import connect, read_to_end
from harness.waiting import PATIENCE, free_port

RECORDS = "/ui/api/topics/{}/partitions/0/records"
PATHS = [
    "/",
    "/connectors",
    "/connector-plugins",
    "/metrics",
    "/ui/",
    "/ui/api/groups",
    RECORDS.format("orders"),
    "/_test/clock",
    "/nowhere",
    "/healthz/../metrics",
]
PROBES = ["/healthz", "/readyz", "/readyz/replicas", "/health"]
AUTHORIZER = {"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer"}


def private_file(path, text):
    path.touch(0o600)
    path.write_text(text)
    return path


def start(amphour, *args, settings):
    """An ephemeral broker, which has the test controls too, and its ready file."""
    ready = amphour.processes.new_directory("ready") / "ready.json"
    sets = [f"--set={key}={value}" for key, value in settings.items()]
    flags = ["--ephemeral", "--listen=127.0.0.1:0", f"--ready-file={ready}", "--topic=orders"]
    server = amphour.start("serve", *flags, *sets, *args, env={"TMPDIR": str(ready.parent)})
    server.wait_until(ready.exists, "the ready file")
    return server, json.loads(ready.read_text())


def trusting(certificates, identity=None):
    context = ssl.create_default_context(cafile=certificates.ca)
    if identity is not None:
        context.load_cert_chain(identity.keystore)
    return context


def test_a_placeholder_is_never_itself_the_password(amphour, tmp_path):
    placeholder = f"${{file:{private_file(tmp_path / 'secrets', 'ann=filled-in')}:ann}}"
    _, ready = start(amphour, settings={"http.basic.auth": f"ann:{placeholder}"})
    assert Rest(ready["http"], "ann:filled-in").send("GET", "/").status == 200
    assert Rest(ready["http"], f"ann:{placeholder}").send("GET", "/").status == 401

    unset = amphour.run("serve", "--ephemeral", "--set=http.basic.auth=ann:${env:NO_SUCH_NAME}")
    assert unset.status == 2
    assert "http.basic.auth: cannot resolve ${env:NO_SUCH_NAME}" in unset.stderr


def test_everything_but_the_probes_needs_a_login(amphour, tmp_path):
    users = private_file(tmp_path / "users", "# The desk\nbob: p:w;x\n")
    _, ready = start(
        amphour, settings={"http.basic.auth": "ann:pä;ss", "http.basic.auth.file": users}
    )
    http = ready["http"]
    for path in PATHS:
        refusal = Rest(http).send("GET", path)
        assert (refusal.status, refusal.body["error_code"]) == (401, 401), path
        for login in ["ann:pä;ss", "bob:p:w;x"]:
            assert Rest(http, login).send("GET", path).status in (200, 404), path
    for wrong in ["ann:p:w;x", "ann:", "ann", "eve:pä;ss"]:
        assert "is wrong" in Rest(http, wrong).send("POST", "/_test/reset").body["message"]
    for header in ["Basic", "Basic !", "Bearer Ym9iOnA6dzt4"]:
        assert Rest(http, headers={"Authorization": header}).send("GET", "/").status == 401
    with closing(Rest(http).connect()) as connection:
        connection.request("GET", "/ui/")
        assert connection.getresponse().getheader("WWW-Authenticate").startswith("Basic realm=")

    assert [Rest(http).send("GET", path).status for path in PROBES] == [200] * 4
    ann = Rest(http, "ann:pä;ss")
    ann.create("fx", plain_source(f"tcp://127.0.0.1:{free_port()}/amps/json", "fx"))
    assert "connector fx" in wait_until(lambda: ann.call("GET", "/readyz")["problems"], "it")[0]
    assert Rest(http).call("GET", "/readyz") == {"status": "degraded", "problems": []}


def test_another_site_is_refused_and_a_proxy_can_be_listed(amphour):
    proxy = {"http.allowed.hosts": "ops.example", "http.allowed.origins": "https://ops.example"}
    http = start(amphour, settings=proxy)[1]["http"]
    foreign = [{"Host": "a.example"}, {"Origin": "http://a.example"}, {"Origin": "null"}]
    for headers in foreign:
        for path in PATHS + PROBES:
            refusal = Rest(http, headers=headers).send("GET", path)
            assert (refusal.status, refusal.body["error_code"]) == (403, 403), (headers, path)
    for headers in [
        {"Host": "localhost:1"},
        {"Host": "ops.example"},
        {"Origin": f"http://{http}"},
        {"Origin": "https://ops.example"},
    ]:
        assert Rest(http, headers=headers).send("GET", "/connectors").status == 200, headers


def test_beyond_loopback_it_takes_a_login_or_the_users_word(amphour, tmp_path):
    data_dir, everywhere = tmp_path / "data", "--http=0.0.0.0:0"
    for command in [["serve", f"--data-dir={data_dir}"], ["demo"]]:
        refused = amphour.run(*command, "--listen=127.0.0.1:0", everywhere)
        assert refused.status == 2
        assert "http.basic.auth" in refused.stderr
        assert "http.allow.unauthenticated=true" in refused.stderr
    assert not data_dir.exists()

    for setting, status, warning in [
        ({"http.allow.unauthenticated": "true"}, 200, "has no login"),
        ({"http.basic.auth": "ann:pw"}, 401, "has no TLS"),
    ]:
        server, ready = start(amphour, everywhere, settings=setting)
        rest = Rest(ready["http"].replace("0.0.0.0", "127.0.0.1"), headers={"Host": "any.example"})
        assert rest.send("GET", "/connectors").status == status
        assert warning in server.stderr
        server.kill()


def test_the_command_line_logs_in_over_https(amphour, certificates):
    tls = certificates.encrypted_server.settings("listeners.https.")
    _, ready = start(amphour, settings={"http.basic.auth": "ann:p@ss", **tls})
    http, url, ca = ready["http"], f"--url={ready['http_url']}", f"--cacert={certificates.ca}"
    config = plain_source(f"tcp://127.0.0.1:{free_port()}/amps/json", "fx")
    rest = Rest(http, "ann:p@ss", tls=trusting(certificates))
    created = rest.send("PUT", "/connectors/fx/config", config)
    assert created.location == f"https://{http}/connectors/fx"

    def connectors(*args, **env):
        return amphour.run(
            "connectors", "list", f"--connect-timeout={PATIENCE:.0f}000", *args, env=env
        )

    assert "fx" in connectors(url, ca, "--user=ann:p@ss").succeed().stdout
    assert "fx" in connectors(f"--url=https://ann:p%40ss@{http}", ca).succeed().stdout
    assert "fx" in connectors(url, ca, AMPHOUR_USER="ann:p@ss").succeed().stdout
    for args, advice in [
        ([url, ca], "--user USER:PASSWORD"),
        ([url, ca, "--user=ann:guess"], "is wrong"),
        ([url, f"--cacert={certificates.stranger.certificate}"], "not signed by an authority"),
        ([f"--url=http://{http}"], "write https://"),
    ]:
        refused = connectors(*args)
        assert (refused.status, advice in refused.stderr) == (1, True), refused.stderr


def test_a_required_certificate_is_a_login(amphour, certificates):
    settings = {
        **certificates.server.settings("http."),
        **certificates.authority.settings("http."),
        "http.ssl.client.auth": "required",
        "http.ssl.principal.mapping.rules": "RULE:^CN=(.*?),.*$/$1/,DEFAULT",
        "super.users": "User:alice",
        **AUTHORIZER,
    }
    _, ready = start(amphour, settings=settings)

    def get(identity):
        return Rest(ready["http"], tls=trusting(certificates, identity)).send("GET", "/metrics")

    assert get(certificates.client).status == 200
    assert "User:CN=bob needs" in get(certificates.authority.issue("/CN=bob")).body["message"]
    for identity in [None, certificates.untrusted_client]:
        with pytest.raises((ssl.SSLError, ConnectionError)):
            get(identity)

    own = certificates.encrypted_client
    command = ["connectors", "list", f"--url={ready['http_url']}", f"--cacert={certificates.ca}"]
    command.append(f"--connect-timeout={PATIENCE:.0f}000")
    identity = [f"--cert={own.certificate}", f"--key={own.key}"]
    amphour.run(*command, *identity, env={"AMPHOUR_PASS": own.password}).succeed()
    assert "--pass: it is missing" in amphour.run(*command, *identity).stderr

    mistyped = [
        f"--set={k.replace('.auth', '.aut')}={v}" for k, v in settings.items() if "http" in k
    ]
    refused = amphour.run("serve", "--ephemeral", *mistyped)
    assert (refused.status, "http.ssl.client.aut: " in refused.stderr) == (2, True)


@pytest.mark.parametrize("control", ["authorizer", "sasl", "certificates"])
def test_where_kafka_is_controlled_a_port_with_no_users_is_shut(amphour, certificates, control):
    mutual = {**certificates.server.settings(), **certificates.authority.settings()}
    listen, settings = {
        "authorizer": ("PLAINTEXT", AUTHORIZER),
        "sasl": ("SASL_PLAINTEXT", {"sasl.enabled.mechanisms": "SCRAM-SHA-256"}),
        "certificates": ("SSL", {**mutual, "ssl.client.auth": "required"}),
    }[control]
    settings = {**settings, "http.allow.unauthenticated": "true"}
    server, ready = start(amphour, f"--listen={listen}://127.0.0.1:0", settings=settings)
    for rest in [Rest(ready["http"]), Rest(ready["http"], "ANONYMOUS:")]:
        assert {rest.send("GET", path).status for path in PATHS} == {401}
        assert {rest.send("GET", path).status for path in PROBES} == {200}
    assert "serves only the health probes" in server.stderr


def test_acls_hold_for_http_users(amphour, tmp_path):
    names = ["root", "nobody", "reader", "watcher", "auditor", "almost"]
    users = private_file(tmp_path / "users", "".join(f"{name}:pw\n" for name in names))
    # Its Kafka port has no login, so that this test can set the scene.
    settings = {**AUTHORIZER, "super.users": "User:root;User:ANONYMOUS"}
    _, ready = start(amphour, "--topic=pay", settings={**settings, "http.basic.auth.file": users})
    for topic in ["orders", "pay"]:
        produce(ready["kafka"], topic, [(0, "key", "value")])
    overseers = " ".join(f"--allow-principal User:{name}" for name in names[3:])
    for acl in [
        "--allow-principal User:reader --operation Read --topic orders",
        f"{overseers} --operation Describe --topic * --group * --cluster",
        "--allow-principal User:auditor --operation DescribeConfigs --topic orders --cluster",
        "--deny-principal User:almost --operation Describe --topic pay",
    ]:
        amphour.run("acls", "--add", f"--bootstrap-server={ready['kafka']}", *acl.split()).succeed()

    overview = {"watcher", "auditor"}
    orders, lists = (
        RECORDS.format("orders"),
        ["pulse", "overview", "topics", "groups", "connectors", "nodes"],
    )
    allowed = {
        **{f"GET {path}": set(names) for path in ["/", "/ui/", "/ui/main.js", *PROBES]},
        **{f"GET /ui/api/{page}": overview for page in [*lists, "topics/pay", "group?name=g"]},
        "GET /metrics": overview,
        **{f"GET {orders}{rest}": {"reader"} for rest in ["", "/0", "/0/value"]},
        f"GET {RECORDS.format('%6Frders')}": {"reader"},
        f"GET {RECORDS.format('pay')}": set(),
        f"HEAD {RECORDS.format('pay')}/0/value": set(),
        "GET /ui/api/topics/orders/settings": {"auditor"},
        "GET /ui/api/topics/pay/settings": set(),
        "GET /ui/api/connector?name=fx": {"auditor"},
        "GET /connectors?expand=info": {"auditor"},
        "POST /connectors": set(),
        "PUT /connectors/fx/pause": set(),
        "PUT /connector-plugins/AMPSKafkaSource/config/validate": set(),
        "GET /_test/topics/pay/records": set(),
        "GET /_test/requests": set(),
        "POST /_test/retention": set(),
        "GET /ui/api/not-yet-written": set(),
    }
    for call, expected in allowed.items():
        statuses = {n: Rest(ready["http"], f"{n}:pw").send(*call.split()).status for n in names}
        assert {n for n in names if statuses[n] != 403} == expected | {"root"}, call
        assert 401 not in statuses.values()
    refusal = Rest(ready["http"], "reader:pw").send("GET", RECORDS.format("pay"))
    assert refusal.body["message"] == "User:reader needs READ on the topic pay for this"


def test_the_console_works_behind_a_login(amphour):
    http = start(amphour, settings={"http.basic.auth": "ann:pw"})[1]["http"]
    rest = Rest(http, "ann:pw")
    rest.create("fx", plain_source(amphour.amps_sim().uri, "fx"))
    rest.call("PUT", "/connectors/fx/pause")
    login = {"username": "ann", "password": "pw"}
    with chromium() as browser, console_tab(browser, http, http_credentials=login) as console:
        console.open("connectors")
        console.page.get_by_role("button", name="Resume fx").click()
        expect(console.page.get_by_role("button", name="Pause fx")).to_be_visible()


def test_those_who_cannot_log_in_cannot_take_every_connection(amphour):
    settings = {"http.basic.auth": "ann:pw", "http.max.connections": 4, "http.timeout.ms": 600_000}
    http = start(amphour, settings=settings)[1]["http"]
    ann = Rest(http, "ann:pw")
    with ExitStack() as stack:
        silent = [stack.enter_context(connect(http)) for _ in range(20)]
        for _ in range(4):
            connection = stack.enter_context(closing(ann.connect()))
            connection.request("GET", "/connectors", headers=ann.headers)
            assert connection.getresponse().read() == b"[]"
        assert {read_to_end(connection) for connection in silent} == {b""}
        head, _, body = read_to_end(stack.enter_context(connect(http))).partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 503 ")
        assert "http.max.connections" in json.loads(body)["message"]
    wait_until(lambda: answers(ann), "room for a connection")


def answers(rest):
    with suppress(ConnectionError):
        return rest.send("GET", "/connectors").status == 200
    return False


def test_a_client_that_stalls_is_dropped(amphour, certificates):
    hurried = {"http.timeout.ms": 300}
    secure = start(amphour, settings={**hurried, **certificates.server.settings("http.")})[1]
    plain = start(amphour, settings={**hurried, "http.max.connections": 1})[1]
    for ready, sent in [(secure, b""), (secure, b"\x16\x03"), (plain, b"GET / HTTP/1.1\r\nHo")]:
        with connect(ready["http"]) as connection:
            connection.sendall(sent)
            assert read_to_end(connection) == b""

    # It asks for far more than the sockets hold, takes none of it, and has the only place.
    with connect(plain["http"]) as deaf:
        deaf.sendall(b"GET /ui/pages/messages.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2000)
        assert deaf.recv(12) == b"HTTP/1.1 200"
        wait_until(lambda: answers(Rest(plain["http"])), "the deaf client to be dropped")


def test_what_is_too_large_is_refused_before_it_has_all_come(amphour):
    http = start(amphour, settings={})[1]["http"]
    post = b"POST /connectors HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    for sent, status in [
        (post + b"Content-Length: 1048577\r\n\r\n", b"413"),
        (post + b"Content-Length: 20000000\r\n\r\n" + bytes(20_000_000), b"413"),
        (post + b"Transfer-Encoding: chunked\r\n\r\n200000\r\n" + b" " * 1048577, b"413"),
        ((post + b"Cookie: ").ljust(64 << 10, b"x"), b"431"),
    ]:
        with connect(http) as connection:
            connection.sendall(sent)
            assert connection.recv(12) == b"HTTP/1.1 " + status


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit a running process")
def test_the_port_outlives_running_out_of_descriptors(amphour):
    server, ready = start(amphour, settings={})
    limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with connect(ready["http"]) as waiting:
        waiting.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        server.wait_until(lambda: "cannot accept an HTTP" in server.stderr, "accept to fail")
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
        assert b"alive" in read_to_end(waiting)
