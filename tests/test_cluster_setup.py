"""Getting a cluster started: its flags, its etcd and its secured listeners."""

import base64
import json
import signal
import stat
import urllib.request

import pytest
from confluent_kafka import Producer

from harness import ROOT, Cluster, Etcd, consume, free_port, is_listening, wait_until
from harness.clients import produce
from harness.cluster import ask_for_metadata
from harness.command_line import CommandLine
from harness.waiting import PATIENCE

PASSWORD = "etcd-password-9Zk4"


@pytest.fixture(scope="module")
def etcd(module_processes):
    """Each test takes a prefix of its own."""
    return Etcd(module_processes)


def serve(amphour, *args, data_dir=None, listen="127.0.0.1:0", env=None):
    data_dir = data_dir or amphour.processes.new_directory("node") / "data"
    own = [f"--data-dir={data_dir}", f"--listen={listen}", "--http=off"]
    return amphour.start("serve", *own, *args, env=env)


def last_words(process, status=1):
    assert process.wait() == status, process.stderr
    return process.stderr.splitlines()[-1]


def values(bootstrap, topic, **options):
    return [record.value.decode() for record in consume(bootstrap, topic, **options)]


def test_the_script_runs_a_cluster_whose_brokers_come_and_go_and_cleans_up(amphour, tmp_path):
    ports, home = [free_port() for _ in range(8)], tmp_path / "cluster"
    env = {
        "AMPHOUR_BIN": str(amphour.binary),
        "CLUSTER_DIR": str(home),
        "CLUSTER_PORTS": " ".join(map(str, ports)),
    }

    def script(*args):
        return amphour.processes.start("cluster", [ROOT / "scripts/cluster", *args], env=env)

    def wait_for_isr(*nodes):
        def holds():
            [partition] = ask_for_metadata(cli.kafka).topics["orders"]
            return partition.isr == set(nodes) and partition.leader in nodes

        wait_until(holds, f"the in-sync set {nodes}")

    running = script("--set", "broker.session.timeout.ms=2000")
    try:
        running.wait_until(lambda: "Ctrl-C" in running.stdout, "the instructions")
        assert f"AMPHOUR_BOOTSTRAP_SERVER=127.0.0.1:{ports[0]}," in running.stdout
        assert "has a cluster already" in last_words(script())
        cli = CommandLine(amphour, f"127.0.0.1:{ports[0]}")
        cli.run("topics --create --topic orders --replica-assignment 2:3:1")
        wait_for_isr(1, 2, 3)
        assert "2     stopped" in script("stop", 2).succeed().stdout
        script("kill", 3).succeed()
        script("start", 2).succeed()
        wait_for_isr(1, 2)
        [row] = [line for line in cli.run("topics --describe").splitlines() if "Isr:" in line]
        assert sorted(row.partition("Isr:")[2].split()[0].split(",")) == ["1", "2"]
    finally:
        status = running.stop()
    assert status == 0
    assert not home.exists()
    assert not any(map(is_listening, ports))


def test_a_topic_to_start_with_waits_for_as_many_nodes_as_it_has_replicas(amphour, etcd):
    settings = {"etcd.prefix": "/first-topic", "default.replication.factor": 2}
    cluster = Cluster(amphour, "--topic=orders", size=0, etcd=etcd, settings=settings)
    first = cluster.add(1)
    first.launch()
    first.process.wait_until(lambda: "waiting for more nodes" in first.process.stderr, "the wait")
    cluster.add(2).start()
    first.wait_until_ready()
    cluster.wait_for_isr("orders", [1, 2])


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("--etcd=URL", "--etcd needs --node-id"),
        ("--node-id=1 --etcd=ftp://127.0.0.1", "expected URLs such as"),
        (f"--node-id=1 --etcd=http://u:{PASSWORD}@127.0.0.1:1", "a URL takes no login"),
        ("--node-id=1 --etcd=URL,https://127.0.0.1:1", "https:// in every URL"),
        (f"--set=etcd.password={PASSWORD}", "etcd.password would have no effect without --etcd"),
        ("--node-id=1 --etcd=URL --set=etcd.username=u", "etcd.password: it is missing"),
        ("--node-id=1 --etcd=URL --set=etcd.ssl.truststore.location=ca", "would have no effect"),
        ("--node-id=1 --etcd=URL --set=inter.broker.listener.name=X", "choose from PLAINTEXT"),
        (
            "--node-id=1 --etcd=URL --listen=SASL_PLAINTEXT://127.0.0.1:0 "
            "--set=security.inter.broker.protocol=SASL_PLAINTEXT",
            "sasl.mechanism.inter.broker.protocol: it is missing",
        ),
    ],
)
def test_flags_that_cannot_work_are_refused_before_the_disk_is_touched(
    amphour, etcd, tmp_path, args, words
):
    process = serve(amphour, *args.replace("URL", etcd.url).split(), data_dir=tmp_path / "data")
    assert words in last_words(process, 2)
    assert PASSWORD not in process.stderr
    assert not (tmp_path / "data").exists()


def test_a_node_that_waits_for_etcd_says_so_and_can_be_stopped(amphour, tmp_path):
    url, ready = f"http://127.0.0.1:{free_port()}", tmp_path / "ready"
    env = {"AMPHOUR_NODE_ID": "1", "AMPHOUR_ETCD": url}
    process = serve(amphour, f"--ready-file={ready}", data_dir=tmp_path / "data", env=env)
    process.wait_until(lambda: f"etcd at {url}: cannot connect" in process.stderr, "a complaint")
    assert process.stop() == 0
    assert not ready.exists()
    assert stat.S_IMODE((tmp_path / "data").stat().st_mode) == 0o700


def test_a_directory_and_a_node_id_each_have_one_place(amphour, etcd):
    # Node 1 must keep its id however busy the machine is. The twin waits by its own lease time.
    cluster = Cluster(amphour, size=0, etcd=etcd, settings={"etcd.prefix": "/places"})
    cluster.add(1, settings={"broker.session.timeout.ms": 60_000}).start()
    join = [f"--etcd={etcd.url}", "--set=etcd.prefix=/places;broker.session.timeout.ms=2000"]
    twin = serve(amphour, "--node-id=1", *join)

    lone = amphour.serve("--node-id=2", "--topic=own")
    lone.stop()
    foreign = serve(amphour, "--node-id=2", *join, data_dir=lone.data_dir)
    assert "has topics of its own" in last_words(foreign)

    member = cluster.add(3)
    member.start()
    member.stop()
    assert "start it with --node-id and --etcd" in last_words(
        serve(amphour, data_dir=member.data_dir)
    )
    users = amphour.run("users", "--list", f"--data-dir={member.data_dir}")
    assert "belongs to a node of a cluster" in last_words(users)
    elsewhere = serve(amphour, "--node-id=3", f"--etcd={etcd.url}", data_dir=member.data_dir)
    assert "of which etcd has no record" in last_words(elsewhere)

    # While a node is paused its lease ends, and then its id is free.
    member.start()
    member.pause()
    amphour.serve("--node-id=3", *join)
    member.resume()
    assert "another process has started as node 3" in last_words(member.process)

    assert f"node 1 is running already at {cluster[1].kafka}" in last_words(twin)


def test_each_listener_is_made_known_by_the_address_that_it_bound(amphour, etcd, tmp_path):
    path = tmp_path / "server.properties"
    path.write_text(
        f"etcd.endpoints={etcd.url}\netcd.prefix=/addresses\n"
        "listeners=OUTSIDE://127.0.0.1:0,INSIDE://:0\n"
        "advertised.listeners=OUTSIDE://localhost:0\n"
        "listener.security.protocol.map=INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT\n"
        "inter.broker.listener.name=INSIDE\ndefault.replication.factor=2\n"
    )
    ports = {}
    for node in (1, 2):
        ready = tmp_path / f"ready-{node}"
        own = [f"--node-id={node}", f"--data-dir={tmp_path}/{node}", f"--ready-file={ready}"]
        process = amphour.start("serve", f"--config={path}", "--http=off", *own)
        process.wait_until(ready.exists, "the ready file")
        assert "no effect" not in process.stderr
        ports[node] = [a.rpartition(":")[2] for a in json.loads(ready.read_text())["listeners"]]

    for index, host in enumerate(["localhost", "127.0.0.1"]):
        told = ask_for_metadata(f"127.0.0.1:{ports[2][index]}").brokers
        assert told == {node: f"{host}:{each[index]}" for node, each in ports.items()}
    produce(f"127.0.0.1:{ports[2][0]}", "on-demand", [(0, "key", "value")])
    [partition] = ask_for_metadata(f"127.0.0.1:{ports[2][0]}").topics["on-demand"]
    assert sorted(partition.replicas) == [1, 2]


def test_etcd_with_tls_and_a_password(amphour, certificates):
    etcd = Etcd(amphour.processes, "--bcrypt-cost=4", certificates=certificates)
    for command in [
        "user add root:root-password",
        "user grant-role root root",
        f"user add kafka:{PASSWORD}",
        "role add kafka",
        "role grant-permission kafka --prefix=true readwrite /amphour/",
        "user grant-role kafka kafka",
        "auth enable",
    ]:
        etcd.ctl(*command.split())
    settings = {
        **certificates.authority.settings("etcd."),
        **etcd.client.settings("etcd."),
        "etcd.username": "kafka",
        "etcd.password": "${env:ETCD_PASSWORD}",
    }
    env = {"ETCD_PASSWORD": PASSWORD, "AMPHOUR_LOG": "trace"}

    for wrong, words in [
        ({"etcd.password": f"not-{PASSWORD}"}, "check etcd.username and etcd.password"),
        ({"etcd.prefix": "/other"}, "permission denied"),
        (certificates.stranger.settings("etcd."), "not signed by an authority in the truststore"),
        (certificates.client.settings("etcd."), "a certificate that has a common name"),
    ]:
        sets = [f"--set={key}={value}" for key, value in (settings | wrong).items()]
        process = serve(amphour, "--node-id=1", f"--etcd={etcd.url}", *sets, env=env)
        assert words in last_words(process)
        assert PASSWORD not in process.stderr

    cluster = Cluster(amphour, size=1, etcd=etcd, settings=settings, env=env)
    # A change of password ends every token, even if it is to the same one.
    new_password = ["user", "passwd", "kafka", "--interactive=false"]
    etcd.ctl("--user=root:root-password", *new_password, stdin=f"{PASSWORD}\n".encode())
    cluster.create_topic("after", replicas=1)
    assert PASSWORD not in cluster[1].process.stderr


def test_the_loss_of_the_etcd_member_in_use_costs_no_lease(amphour):
    etcd = Etcd(amphour.processes, size=3)
    cluster = Cluster(amphour, size=2, etcd=etcd, settings={"broker.session.timeout.ms": 5000})

    def leases():
        found = json.loads(etcd.ctl("get", "--prefix", "/amphour/nodes/", "--write-out=json"))
        return [kv["lease"] for kv in found["kvs"]]

    def create(topic):
        command = f"topics --create --if-not-exists --replication-factor 2 --topic {topic}"
        # One that is sent to the member before its loss has been noticed fails.
        wait_until(lambda: cli.start(command).wait() == 0, f"topic {topic}")
        cluster.wait_until_in_sync(topic)

    before, cli = leases(), CommandLine(amphour, cluster.bootstrap)
    first, second, _ = etcd.members
    first.process.kill()
    create("while-one-is-dead")
    etcd.start()
    second.process.send_signal(signal.SIGSTOP)
    create("while-one-hangs")
    second.process.kill()
    assert leases() == before


def test_a_paused_node_catches_up_after_etcd_has_compacted_its_history(amphour):
    cluster = Cluster(amphour, size=2)
    cluster.create_topic("old", replicas=[[1]])
    cluster[2].pause()
    # Otherwise the changes would wait for it in its socket.
    cluster.etcd.restart()

    # More keys than one page of a snapshot has, all before the cluster's own.
    for batch in range(20):
        keys = (base64.b64encode(f"/amphour/a/{batch}/{n}".encode()) for n in range(125))
        body = {"success": [{"request_put": {"key": key.decode()}} for key in keys]}
        url = f"{cluster.etcd.url}/v3/kv/txn"
        urllib.request.urlopen(url, json.dumps(body).encode(), PATIENCE).close()
    cli = CommandLine(amphour, cluster[1].kafka)
    wait_until(lambda: list(cluster.metadata(1).brokers) == [1], "the paused node's lease to end")
    cli.run("topics --delete --topic old")
    # And more partitions than one transaction has operations.
    cluster.create_topic("new", partitions=150, replicas=1)
    now = json.loads(cluster.etcd.ctl("get", "none", "--write-out=json"))["header"]["revision"]
    cluster.etcd.ctl("compact", now)

    cluster[2].resume()
    cluster.wait_until_in_sync("new")
    cluster.wait_for_all(lambda seen: len(seen.brokers) == 2, "both nodes")
    assert "old" not in cluster.metadata(2).topics


def test_replicas_and_markers_travel_over_sasl_ssl_under_acls(amphour, etcd, certificates):
    jaas = (
        "org.apache.kafka.common.security.plain.PlainLoginModule required username=%s "
        'password="%s-secret" user_node="node-secret" user_eve="eve-secret";'
    )
    settings = {
        **certificates.server.settings(),
        **certificates.authority.settings(),
        "etcd.prefix": "/secured",
        "replica.lag.time.max.ms": 2000,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": 2,
        "inter.broker.listener.name": "SASL_SSL",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": jaas % ("node", "node"),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        # The test looks on through the first listener.
        "super.users": "User:node;User:ANONYMOUS",
    }
    cluster = Cluster(
        amphour, "--listen=SASL_SSL://127.0.0.1:0", size=2, etcd=etcd, settings=settings
    )
    client = {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": str(certificates.ca),
        "sasl.mechanism": "PLAIN",
        "sasl.username": "node",
        "sasl.password": "node-secret",
    }
    # Whichever node coordinates, the other must ask it and be sent a marker.
    cluster.create_topic("split", replicas=[[1], [2]])
    secured = {"bootstrap.servers": cluster[1].listeners[1], **client}
    transactional = Producer({**secured, "transactional.id": "both"})
    transactional.init_transactions(PATIENCE)
    transactional.begin_transaction()
    for partition in (0, 1):
        transactional.produce("split", "half", partition=partition)
    transactional.commit_transaction(PATIENCE)
    committed = {**client, "isolation.level": "read_committed"}
    assert values(cluster[1].listeners[1], "split", count=2, settings=committed) == ["half"] * 2

    outsider = {"listener.name.sasl_ssl.plain.sasl.jaas.config": jaas % ("eve", "eve")}
    cluster.start([cluster.add(3, settings=outsider)])
    cli = CommandLine(amphour, cluster.bootstrap)
    cli.run("topics --create --topic orders --replica-assignment 1:2:3")

    outcomes = []
    producer = Producer({"bootstrap.servers": cluster[2].listeners[1], "acks": "all", **client})
    producer.produce("orders", "one", on_delivery=lambda error, _: outcomes.append(error))
    producer.flush(PATIENCE)
    assert outcomes == [None]
    # A node that logs in as a user with no rights cannot copy, and says why.
    cluster.wait_for_isr("orders", [1, 2])
    wait_until(lambda: "AUTHORIZATION_FAILED" in cluster[3].process.stderr, "the reason")
    cluster[1].stop()
    assert values(cluster[2].listeners[1], "orders", count=1, settings=client) == ["one"]
    assert not any("-secret" in node.process.stderr for node in cluster.nodes.values())
