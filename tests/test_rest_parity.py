"""One conversation with a real Kafka Connect worker and with amphour gives the same replies.

The worker runs java/AMPSKafkaSource.java, so that both are sent the very same requests.
"""

import pytest

from harness import ROOT, Amphour, Java, free_port, is_listening, wait_until
from harness.connectors import logged_source
from harness.rest import Rest

SOURCE = "com.crankuptheamps.kafka.AMPSKafkaSource"
VALIDATE = "/connector-plugins/AMPSKafkaSource/config/validate"

# Fields whose value belongs to the implementation. They must still be there.
OWN_VALUES = {"bookmark", "commit", "kafka_cluster_id", "message", "trace", "version", "worker_id"}
OWN_VALUES |= {"display_name", "documentation", "group", "importance", "order_in_group", "width"}
ONLY_CONNECT = {"task.class"}
ONLY_AMPHOUR = {"connection", "counters", "guarantee", "last_error", "last_message_ms", "server"}
ONLY_AMPHOUR |= {"sequences", "time_ms", "warnings"}
SHARED_KEYS = ["name", "tasks.max", "clientName", "ampsTopic", "maxBatch"]


def start_worker(java):
    home = java.processes.new_directory("connect")
    services = home / "META-INF" / "services"
    services.mkdir(parents=True)
    (services / "org.apache.kafka.connect.source.SourceConnector").write_text(SOURCE)
    source = ROOT / "tests" / "java" / "AMPSKafkaSource.java"
    jars = ":".join(map(str, java.jars.glob("*.jar")))
    java.run("com.sun.tools.javac.Main", "-proc:none", "-cp", jars, "-d", home, source)

    port = free_port()
    settings = {
        "bootstrap.servers": java.broker().kafka,
        "listeners": f"http://127.0.0.1:{port}",
        "group.id": "connect",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        "offset.flush.interval.ms": 100,
        "offset.storage.partitions": 1,
        "status.storage.partitions": 1,
        "plugin.discovery": "service_load",
    }
    for store in ["config", "offset", "status"]:
        settings |= {f"{store}.storage.topic": store, f"{store}.storage.replication.factor": 1}
    properties = home / "worker.properties"
    properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    worker = java.start("connect-distributed", properties, class_path=[home])
    rest = Rest(f"127.0.0.1:{port}")
    worker.wait_until(
        lambda: is_listening(port) and rest.send("GET", "/health").status == 200, "the worker"
    )
    return rest


def comparable(value):
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {k: v for k, v in value.items() if k not in ONLY_CONNECT | ONLY_AMPHOUR}
    if "worker_id" in fields:
        fields.pop("bookmark", None)
    if "connector.class" in fields:
        return fields
    return {k: "some value" if k in OWN_VALUES else comparable(v) for k, v in fields.items()}


def of_shared_keys(definitions):
    by_name = {definition["name"]: definition for definition in definitions}
    return [by_name[name] for name in ["clientName", "ampsTopic", "maxBatch"]]


def validation(report):
    """Each side has keys of its own, and words its errors in its own way."""
    entries = {entry["value"]["name"]: entry for entry in report["configs"]}
    for entry in entries.values():
        entry["value"]["errors"] = len(entry["value"]["errors"])
    return report | {"groups": bool(report["groups"]), "configs": [entries[k] for k in SHARED_KEYS]}


def without_tasks(info):
    """Connect answers before it has assigned tasks, so the list may be empty or not."""
    return info | {"tasks": type(info["tasks"])}


class Conversation:
    def __init__(self, rest):
        self.rest = rest
        self.transcript = []

    def ask(self, method, path, body=None, view=None, exact=False, **options):
        def settled():
            reply = self.rest.send(method, path, body, **options)
            rebalancing = reply.status in (409, 500) and "rebalance" in str(reply.body)
            return None if rebalancing else reply

        status, answer, location = wait_until(settled, "the end of a rebalance")
        answer = view(answer) if view and status < 300 else answer
        location = location and location.replace(self.rest.address, "HOST")
        reply = (status, answer if exact else comparable(answer), location)
        self.transcript.append((f"{method} {path} {body}", reply))

    def wait_for(self, path, condition):
        def is_met():
            reply = self.rest.send("GET", path)
            return reply.status == 200 and condition(reply.body)

        wait_until(is_met, path)

    def settle(self, name, connector, *tasks):
        def states(status):
            return [entry["state"] for entry in [status["connector"], *status["tasks"]]]

        def is_settled():
            # Connect passes through other states even after it has shown the final one, so it is
            # the replies that are checked that go into the transcript.
            replies = {part: self.rest.send("GET", f"/connectors/{name}{part}") for part in parts}
            _, config, status, task_list, task = (reply.body for reply in replies.values())
            return (
                all(replies[part].status == 200 for part in parts[:4])
                and states(status) == [connector, *tasks]
                and [comparable(entry["config"]) for entry in task_list] == [config] * len(tasks)
                and len(replies[""].body["tasks"]) == len(tasks)
                and task.get("state") == next(iter(tasks), None)
                and replies
            )

        parts = ["", "/config", "/status", "/tasks", "/tasks/0/status"]
        for part, reply in wait_until(is_settled, f"{name} to be {connector}").items():
            self.transcript.append((f"GET {name}{part}", (reply.status, comparable(reply.body))))


def an_empty_worker(talk, uri):
    for path in ["/", "/health", "/connectors", "/connectors/", "/connectors?expand=status"]:
        talk.ask("GET", path)
    talk.ask("GET", "/nowhere", exact=True)
    talk.ask("DELETE", "/connectors", exact=True)
    talk.ask("GET", "/connectors/x", exact=True)
    for method, parts in [
        ("GET", ["/config", "/status", "/tasks", "/tasks/0/status", "/topics", "/offsets"]),
        ("PUT", ["/pause", "/resume", "/stop", "/topics/reset"]),
        ("POST", ["/restart", "/restart?includeTasks=true", "/tasks/0/restart"]),
        ("DELETE", ["", "/offsets"]),
    ]:
        for part in parts:
            talk.ask(method, f"/connectors/x{part}")
    talk.ask("PATCH", "/connectors/x/config", {"uri": uri})


def plugins_and_validation(talk, uri):
    config = {"name": "v", **logged_source(uri, "v")}
    talk.ask("GET", "/connector-plugins", view=lambda it: [p for p in it if p["class"] == SOURCE])
    talk.ask("GET", f"/connector-plugins/{SOURCE}/config", view=of_shared_keys)
    talk.ask("GET", "/connector-plugins/RegexRouter/config")
    talk.ask("GET", "/connector-plugins/Other/config", exact=True)
    talk.ask("PUT", VALIDATE, config, view=validation)
    talk.ask("PUT", VALIDATE, {"connector.class": SOURCE}, view=validation)
    talk.ask("PUT", VALIDATE, config | {"connector.class": "Other"})


def refused_creations(talk, uri):
    config = logged_source(uri, "r")
    for body in [
        {"config": config},
        {"name": "r", "config": {}},
        {"name": "r", "config": {"connector.class": "Other"}},
        {"name": "r", "config": {"connector.class": SOURCE}},
        {"name": "r", "config": config | {"maxBatch": "many"}},
        {"name": "r", "config": config | {"name": "other"}},
    ]:
        talk.ask("POST", "/connectors", body)
    talk.ask("POST", "/connectors", {"name": "r", "config": config}, content_type="text/plain")
    talk.ask("PUT", "/connectors/r/config", config | {"name": "other"})
    talk.ask("GET", "/connectors")


def a_connectors_life(talk, uri):
    config, url = logged_source(uri, "orders"), "/connectors/orders"
    offsets = {"offsets": [{"partition": {"task": 0}, "offset": {"bookmark": "0"}}]}
    request = {"name": "orders", "config": config | {"maxBatch": 5}}
    talk.ask("POST", "/connectors/", request, view=without_tasks)
    talk.settle("orders", "RUNNING", "RUNNING")
    talk.ask("POST", "/connectors", request, exact=True)
    talk.wait_for(f"{url}/topics", lambda it: it["orders"]["topics"])
    talk.wait_for(f"{url}/offsets", lambda it: it["offsets"])
    for part in ["/topics", "/offsets", "/tasks/7/status", "/tasks/x/status"]:
        talk.ask("GET", url + part)
    for query in ["", "?expand=status", "?expand=info&expand=status", "?expand=other"]:
        talk.ask("GET", f"/connectors{query}")
    # Before any restart, since this reply shows whichever states Connect is passing through.
    talk.ask("POST", f"{url}/restart?onlyFailed=true")

    talk.ask("PUT", f"{url}/config", {"connector.class": SOURCE})
    for method, body in [("PUT", config | {"key": "k"}), ("PATCH", {"key": None, "maxBatch": "9"})]:
        talk.ask(method, f"{url}/config", body)
        talk.settle("orders", "RUNNING", "RUNNING")
    for query in ["", "?includeTasks=TRUE", "?includeTasks=maybe"]:
        talk.ask("POST", f"{url}/restart{query}")
        talk.settle("orders", "RUNNING", "RUNNING")
    talk.ask("POST", f"{url}/tasks/0/restart")
    talk.ask("POST", f"{url}/tasks/7/restart", exact=True)

    talk.ask("PUT", f"{url}/pause")
    talk.settle("orders", "PAUSED", "PAUSED")
    talk.ask("PATCH", f"{url}/offsets", offsets)
    talk.ask("DELETE", f"{url}/offsets")
    talk.ask("PUT", f"{url}/stop")
    talk.settle("orders", "STOPPED")
    talk.ask("PUT", f"{url}/topics/reset")
    talk.wait_for(f"{url}/topics", lambda it: not it["orders"]["topics"])
    talk.ask("PATCH", f"{url}/offsets", {"offsets": []})
    talk.ask("PATCH", f"{url}/offsets", offsets, exact=True)
    talk.ask("GET", f"{url}/offsets")
    talk.ask("DELETE", f"{url}/offsets", exact=True)
    talk.ask("GET", f"{url}/offsets")
    talk.ask("PUT", f"{url}/resume")
    talk.settle("orders", "RUNNING", "RUNNING")
    talk.ask("DELETE", url)
    talk.ask("GET", url)


def initial_states_and_failure(talk, uri):
    for state in ["PAUSED", "STOPPED"]:
        request = {
            "name": state,
            "config": logged_source(uri, state),
            "initial_state": state.lower(),
        }
        talk.ask("POST", "/connectors", request)
        talk.settle(state, state)
    config = logged_source(uri, "failing") | {"filter": "/a = = 1"}
    talk.ask("PUT", "/connectors/a%20b/config", config, view=without_tasks)
    talk.settle("a%20b", "RUNNING", "FAILED")
    talk.ask("POST", "/connectors/a%20b/restart?includeTasks=true&onlyFailed=true")


@pytest.fixture(scope="module")
def servers(module_processes):
    amphour = Amphour(module_processes)
    amps = amphour.amps_sim()
    with amps.publisher() as publisher:
        publisher.publish("orders", [b"{}"])
    return start_worker(Java(module_processes)), Rest(amphour.serve().http), amps.uri


@pytest.fixture
def conversations(servers):
    connect, ours, _ = servers
    yield Conversation(connect), Conversation(ours)
    for rest in [connect, ours]:
        for name in rest.call("GET", "/connectors"):
            Conversation(rest).ask("DELETE", f"/connectors/{name.replace(' ', '%20')}")


@pytest.mark.parametrize(
    "script",
    [
        an_empty_worker,
        plugins_and_validation,
        refused_creations,
        a_connectors_life,
        initial_states_and_failure,
    ],
)
def test_replies_are_those_of_kafka_connect(servers, conversations, script):
    for talk in conversations:
        script(talk, uri=servers[2])
    connect, ours = (talk.transcript for talk in conversations)
    assert connect
    differences = [
        f"{request}\n  Connect: {theirs}\n  amphour: {reply}"
        for (request, theirs), (_, reply) in zip(connect, ours, strict=True)
        if reply != theirs
    ]
    assert not differences, "\n".join(differences)
