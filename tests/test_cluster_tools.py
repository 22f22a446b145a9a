"""Looking after a cluster, with Apache Kafka's tools and with amphour's commands."""

import json
import re

import pytest

from harness import Amphour, Cluster, wait_until
from harness.command_line import CommandLine

SETTINGS = {"auto.leader.rebalance.enable": "false"}
LINES = [f"line {number}" for number in range(50)]


@pytest.fixture(scope="module")
def shared(module_processes):
    return Cluster(Amphour(module_processes), "--durability=os", settings=SETTINGS)


@pytest.fixture
def nodes(shared):
    """Three running nodes."""
    yield shared
    shared.start(node for node in shared.nodes.values() if not node.is_running)


@pytest.fixture
def cli(nodes, amphour):
    return CommandLine(amphour, nodes.bootstrap)


@pytest.fixture
def tool(nodes, java):
    """Starts one of Kafka's tools."""

    def start(name, words, *more):
        return java.start(name, "--bootstrap-server", nodes.bootstrap, *words.split(), *more)

    return start


def output(process):
    return process.succeed().stdout


def write(cli, topic, lines=LINES):
    cli.run("produce --topic", topic, stdin="".join(f"{line}\n" for line in lines).encode())


def read(cli, topic):
    return sorted(record["value"] for record in cli.records(topic))


def columns(description, *names):
    """Some columns of each partition's line. An in-sync set is sorted."""
    lines = [line for line in description.splitlines() if "\tPartition: " in line]
    rows = [dict(re.findall(r"\t([\w ]+): ([^\t]*)", line)) for line in lines]
    for row in rows:
        row["Isr"] = ",".join(sorted(row["Isr"].split(",")))
    return [tuple(row.get(name) for name in names) for row in rows]


def replicas_of(nodes, topic):
    return [partition.replicas for partition in nodes.metadata().topics[topic]]


def holders(nodes, partition):
    return {node.id for node in nodes.nodes.values() if (node.data_dir / partition).exists()}


def plan_file(tmp_path, topic, replicas):
    path = tmp_path / "plan.json"
    partitions = [{"topic": topic, "partition": 0, "replicas": replicas}]
    path.write_text(json.dumps({"version": 1, "partitions": partitions}))
    return path


def test_describe_follows_a_node_that_stops_returns_and_is_elected_again(nodes, cli, tool):
    nodes.create_topic("orders", replicas=[[1, 2], [2, 3]])
    describe = "--describe --topic orders"

    def shown(flags=""):
        return columns(cli.run(f"topics {describe} {flags}"), "Leader", "Replicas", "Isr")

    assert shown() == [("1", "1,2", "1,2"), ("2", "2,3", "2,3")]
    nodes[1].stop()
    nodes.wait_for_isr("orders", {2})
    assert shown() == [("2", "1,2", "2"), ("2", "2,3", "2,3")]
    behind = f"{describe} --under-replicated-partitions"
    assert shown("--under-replicated-partitions") == [("2", "1,2", "2")]
    assert output(tool("topics", behind)) == cli.run(f"topics {behind}")
    listed = cli.json("cluster --list")
    assert [(it["node"], it["state"]) for it in listed] == [(1, "down"), (2, "up"), (3, "up")]
    assert (listed[0]["leaders"], listed[0]["out_of_sync"]) == (0, listed[0]["replicas"])
    refusal = cli.fail(1, "cluster --elect preferred --topic orders")
    assert "orders-0" in refusal
    assert "orders-1" not in refusal

    nodes.start([nodes[1]])
    nodes.wait_until_in_sync("orders")
    assert shown()[0] == ("2", "1,2", "1,2")
    elected = output(tool("leader-election", "--election-type preferred --all-topic-partitions"))
    assert re.search(r"Successfully completed leader election \(PREFERRED\).*orders-0", elected)
    nodes.wait_for("orders", lambda it: it.leader == 1, "the preferred leader")
    assert cli.run("cluster --elect preferred --topic orders") == (
        "No partition needed an election.\n"
    )


def test_kafkas_tool_plans_makes_and_verifies_a_reassignment(nodes, cli, tool, tmp_path):
    nodes.create_topic("moving", replicas=[[1, 2], [2, 1]])
    write(cli, "moving")
    topics, plan = tmp_path / "topics.json", tmp_path / "plan.json"
    topics.write_text(json.dumps({"version": 1, "topics": [{"topic": "moving"}]}))
    generate = "--generate --broker-list 2,3 --topics-to-move-json-file"
    plan.write_text(output(tool("reassign-partitions", generate, topics)).splitlines()[-1])
    proposed = sorted(json.loads(plan.read_text())["partitions"], key=lambda it: it["partition"])

    def reassign(words):
        return tool("reassign-partitions", f"{words} --reassignment-json-file", plan)

    throttled = reassign("--execute --throttle 1000000")
    assert throttled.wait() == 1
    assert "leave out --throttle" in throttled.stdout + throttled.stderr
    assert replicas_of(nodes, "moving") == [[1, 2], [2, 1]]

    assert "Successfully started" in output(reassign("--execute"))
    for index, it in enumerate(proposed):
        nodes.wait_for("moving", lambda p, it=it: p.replicas == it["replicas"], "the move", index)
    verified = output(reassign("--verify"))
    assert verified.count("is completed") == 2
    assert "Clearing topic-level throttles" in verified
    wait_until(lambda: holders(nodes, "moving-0") == {2, 3}, "node 1 to delete its replica")
    assert read(cli, "moving") == sorted(LINES)

    report = json.loads(output(tool("log-dirs", "--describe --topic-list moving")).splitlines()[-1])
    held = {it["broker"]: len(it["logDirs"][0]["partitions"]) for it in report["brokers"]}
    assert held == {1: 0, 2: 2, 3: 2}


def test_a_move_that_cannot_finish_is_shown_cancelled_and_waited_for(nodes, cli, tool, tmp_path):
    nodes.create_topic("stuck", replicas=[[1]])
    write(cli, "stuck")
    nodes[1].stop()
    nodes.wait_for("stuck", lambda it: it.leader == -1, "no leader")
    plan = plan_file(tmp_path, "stuck", [2])

    def start_moving():
        draining = cli.start("cluster --drain 1 --topic stuck")
        nodes.wait_for("stuck", lambda it: len(it.replicas) == 2, "the move to begin")
        return draining

    draining = start_moving()
    describe = "--describe --topic stuck"
    listed, described = tool("reassign-partitions", "--list"), tool("topics", describe)
    assert "stuck-0: replicas: 2,1. adding: 2. removing: 1." in output(listed)
    assert output(described) == cli.run(f"topics {describe}")
    names = "Leader", "Adding Replicas", "Removing Replicas"
    assert columns(described.stdout, *names) == [("none", "2", "1")]
    progress = "Moved 0 of 1 partition; waiting for stuck-0."
    draining.wait_until(lambda: progress in draining.stderr, "a report of progress")
    cancelled = output(tool("reassign-partitions", "--cancel --reassignment-json-file", plan))
    assert "Successfully cancelled partition reassignment for: stuck-0" in cancelled
    assert draining.wait() == 1
    assert "cancelled or replaced" in draining.stderr

    start_moving().kill()
    assert cli.run("cluster --cancel --all-topics") == "Cancelled 1 move.\n"
    nodes.wait_for("stuck", lambda it: it.replicas == [1], "the old replicas")

    draining = start_moving()
    nodes.start([nodes[1]])
    assert "Moved 1 partition." in draining.succeed().stderr
    assert replicas_of(nodes, "stuck") == [[2]]
    assert read(cli, "stuck") == sorted(LINES)


def test_an_unclean_election_gives_up_what_only_the_absent_have(nodes, cli, tool):
    topics = "by-tool", "by-command"
    for topic in topics:
        nodes.create_topic(topic, replicas=[[1, 2]])
        write(cli, topic, ["kept"])
    nodes[2].stop()
    for topic in topics:
        nodes.wait_for_isr(topic, {1})
        write(cli, topic, ["lost", "lost too"])
    nodes[1].stop()
    for topic in topics:
        nodes.wait_for(topic, lambda it: it.leader == -1, "no leader")
    assert "by-command-0" in cli.fail(1, "cluster --elect unclean --topic by-command")
    nodes.start([nodes[2]])
    unavailable = cli.run("topics --describe --topic by-.* --unavailable-partitions")
    assert columns(unavailable, "Leader") == [("none",)] * 2

    elect = "--election-type unclean --topic by-tool --partition 0"
    assert "Successfully completed" in output(tool("leader-election", elect))
    elected = cli.run("cluster --elect unclean --topic by-command --partition 0")
    assert elected == "Node 2 leads by-command-0.\n"
    for topic in topics:
        nodes.wait_for_isr(topic, {2})
        write(cli, topic, ["new"])
    nodes.start([nodes[1]])
    for topic in topics:
        nodes.wait_until_in_sync(topic)
    assert cli.run("cluster --elect preferred --topic by-.*").count("Node 1 leads") == 2
    assert [read(cli, topic) for topic in topics] == [["kept", "new"]] * 2


def test_a_topic_gains_replicas_is_spread_and_leaves_a_node(nodes, cli):
    nodes.create_topic("grown", replicas=[[1]] * 3)
    write(cli, "grown")
    planned = cli.json("cluster --replication-factor 3 --topic grown --dry-run")
    assert replicas_of(nodes, "grown") == [it["from"] for it in planned] == [[1]] * 3
    assert cli.json("cluster --replication-factor 3 --topic grown") == planned
    asked = nodes.metadata(nodes.metadata().controller)
    assert [it.isr for it in asked.topics["grown"]] == [{1, 2, 3}] * 3
    assert "cannot have 4 replicas" in cli.fail(1, "cluster --replication-factor 4 --topic grown")
    assert "besides the drained one" in cli.fail(1, "cluster --drain 1 --topic grown")

    cli.run("cluster --rebalance --topic grown")
    assert [it.leader for it in nodes.metadata().topics["grown"]] == [1, 2, 3]
    cli.run("cluster --replication-factor 2 --topic grown")
    cli.run("cluster --drain 1 --topic grown")
    assert [sorted(replicas) for replicas in replicas_of(nodes, "grown")] == [[2, 3]] * 3
    assert cli.run("cluster --drain 1 --topic grown") == "No partition needs to move.\n"
    assert read(cli, "grown") == sorted(LINES)
    assert "node 9 is not running" in cli.fail(1, "cluster --drain 9")
    assert "has no partition 3" in cli.fail(1, "cluster --cancel --topic grown --partition 3")


def test_what_one_node_is_told_the_others_know(nodes, amphour, tool):
    first, second, third = (CommandLine(amphour, node.kafka) for node in nodes.running)
    change = "--alter --entity-type brokers --entity-default --add-config log.retention.ms=7200000"
    changing = tool("configs", change)

    first.run("topics --create --topic jobs --partitions 2 --replication-factor 2")
    second.run("topics --alter --topic jobs --partitions 3")
    write(third, "jobs")
    consume = "consume --topic jobs --group workers --from-beginning --max-messages"
    taken = first.run(consume, 20) + second.run(consume, 30)
    assert sorted(taken.splitlines()) == sorted(LINES)
    assert third.run("groups --list") == "workers\n"
    first.run("groups --reset-offsets --group workers --topic jobs --to-earliest --execute")
    assert sum(row["lag"] for row in second.json("groups --describe --group workers")) == 50
    lowered = third.json("cluster --replication-factor 1 --all-topics --dry-run")
    assert {it["topic"] for it in lowered} & {"jobs", "__consumer_offsets"} == {"jobs"}

    first.run("users --add --user alice", stdin=b"secret\n")
    wait_until(lambda: "alice" in second.run("users --list"), "the user to be known")
    changing.succeed()
    wait_until(
        lambda: "retention.ms=7200000" in third.run("topics --describe --topic jobs"),
        "the new default",
    )
    second.run("topics --delete --topic jobs")
    assert "jobs" not in first.run("topics --list").split()


def test_groups_are_listed_while_their_coordinator_dies(nodes, cli):
    nodes.create_topic("events")
    write(cli, "events")
    cli.run("consume --topic events --group readers --from-beginning --max-messages 1")
    nodes.wait_until_in_sync("__consumer_offsets")
    nodes.leader("__consumer_offsets").kill()
    assert "readers" in cli.run("groups --list").split()
    cli.run("groups --delete --group readers")
