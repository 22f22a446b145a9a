"""Access control on every API that we advertise, alone and beside a real Kafka broker."""

import shutil
from collections import defaultdict
from contextlib import closing

import pytest
from confluent_kafka.admin import AdminClient

from harness import Amphour, Java, wait_until
from parity import secured
from parity.access import managing_acls, upsertion
from parity.differences import DELIBERATE, WITH_AUTHORIZER, explanation, mismatches
from parity.every_api import DENIALS, ROWS
from parity.peer import Call, Peer, error_codes, offered_versions, password_of
from parity.secured import USERS, World, acl_filter, joining

OURS = {**secured.SETTINGS, "listeners": "SASL_PLAINTEXT://127.0.0.1:0"}
KAFKAS = {
    **secured.SETTINGS,
    "inter.broker.listener.name": "SASL_PLAINTEXT",
    "listener.security.protocol.map": "SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "sasl.mechanism.inter.broker.protocol": "PLAIN",
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.assignor.offload.enable": "false",
    "connection.failed.authentication.delay.ms": 0,
}


class Secured:
    """A broker with the world of parity/secured.py in it."""

    def __init__(self, broker, offered):
        self.broker, self.offered = broker, offered
        self.newest = {api: versions[-1] for api, versions in offered.items()}
        self.world = World(self.peer("admin"))

    def peer(self, user, versions=None):
        return Peer(self.broker.kafka, self.newest | (versions or {}), "", user)

    def walk(self, user, api, version):
        """Sends the API's row. Gives the replies, and their transcript."""
        with closing(self.peer(user, {api: version})) as peer:
            # The order of a reply must not decide which id is called the first.
            ids = {name: {"TopicId": id} for name, id in (self.world.open, self.world.shut)}
            peer.transcript.add("World", "topics", ids)
            replies = []
            for case, fields in ROWS[api].requests(self.world, version):
                replies.append(reply := peer.quietly(api, **fields))
                if case == "all":
                    # Kafka's broker hears of these some time after its controller.
                    reply["Topics"] = [t for t in reply["Topics"] if "doomed" not in t["Name"]]
                    reply["Topics"].sort(key=lambda topic: topic["Name"])
                peer.note(api, case, reply)
            return replies, peer.transcript

    def served(self, api):
        """Produce is on offer in versions that are refused."""
        return [v for v in self.offered[api] if api != "Produce" or v >= 3]


@pytest.fixture(scope="module")
def ours(module_processes):
    broker = Amphour(module_processes).serve("--durability=os", settings=OURS)
    secured = Secured(broker, offered_versions(broker.kafka))
    with closing(secured.world.admin):
        yield secured


@pytest.fixture(scope="module")
def kafka(module_processes, ours):
    secured = Secured(Java(module_processes).broker(KAFKAS), ours.offered)
    with closing(secured.world.admin):
        yield secured


def assert_alike(found):
    unexplained = defaultdict(list)
    for where, mismatch in found:
        if not explanation(mismatch, DELIBERATE | WITH_AUTHORIZER):
            unexplained[str(mismatch)].append(where)
    lines = [f"{text} | {', '.join(places)}" for text, places in unexplained.items()]
    if lines:
        pytest.fail("\n".join(["API | case | field | ours | Kafka's", *lines]), pytrace=False)


def walk_both(ours, kafka, user, api, version):
    transcripts = (side.walk(user, api, version)[1] for side in (ours, kafka))
    return [(f"{user} v{version}", m) for m in mismatches(*transcripts, {api: version})]


def test_every_api_on_offer_has_a_row(ours):
    assert sorted(ours.offered) == sorted(ROWS)


def test_before_a_login_only_the_way_to_one_is_answered(ours, kafka):
    def answered(side):
        found = set()
        for api in ours.offered:
            for version in ours.served(api):
                _, fields = next(ROWS[api].requests(side.world, version))
                call = Call(side.broker.kafka)
                with call.socket:
                    reply = call.send(api, version, fields).receive()
                found |= set() if reply == {"Closed": True} else {api}
        return found

    assert answered(ours) == answered(kafka) == {"ApiVersions", "SaslHandshake"}


def test_a_user_without_acls_is_denied_and_learns_no_name(ours):
    for api in ours.offered:
        denials = set()
        for version in ours.served(api):
            replies, _ = ours.walk("nobody", api, version)
            denials |= DENIALS.intersection(error_codes(replies))
            asked = str(list(ROWS[api].requests(ours.world, version)))
            for name in ("open", "shut", "__consumer_offsets"):
                assert name in asked or name not in str(replies), (api, version)
        assert denials == ROWS[api].denials, api


def test_denied_and_partly_allowed_replies_are_kafkas_in_every_version(ours, kafka):
    walks = [(u, api, v) for u in ("nobody", "most") for api in ROWS for v in ours.served(api)]
    assert_alike([found for walk in walks for found in walk_both(ours, kafka, *walk)])


def test_each_operation_opens_what_it_opens_in_kafka(ours, kafka):
    # The older ones are for clients, and the newer for brokers or by topic id.
    versions = [*ours.newest.items(), ("AddPartitionsToTxn", 3), ("Fetch", 12), ("Metadata", 10)]
    walks = [(user, api, version) for user in USERS for api, version in versions]
    assert_alike([found for walk in walks for found in walk_both(ours, kafka, *walk)])


def test_acls_are_managed_as_in_kafka(ours, kafka):
    def transcript(side, versions):
        with closing(side.peer("admin", versions)) as peer:
            managing_acls(peer)
            return peer.transcript

    found = []
    for version in ours.offered["CreateAcls"]:
        versions = dict.fromkeys(["CreateAcls", "DeleteAcls", "DescribeAcls"], version)
        both = (transcript(side, versions) for side in (ours, kafka))
        found += [(f"v{version}", mismatch) for mismatch in mismatches(*both, versions)]
    assert_alike(found)


@pytest.mark.parametrize("side", ["ours", "kafka"])
def test_a_regular_expression_matches_only_what_may_be_described(request, side):
    side = request.getfixturevalue(side)
    with closing(side.peer("most")) as peer:
        join = joining(GroupId="open-regex", SubscribedTopicRegex="open|shut")

        def assigned():
            return peer.quietly("ConsumerGroupHeartbeat", **join)["Assignment"]["TopicPartitions"]

        wait_until(assigned, "an assignment")
        assert [topic["TopicId"] for topic in assigned()] == [side.world.open[1]]
        peer.quietly("ConsumerGroupHeartbeat", GroupId="open-regex", MemberId="m", MemberEpoch=-1)
        peer.quietly("DeleteGroups", GroupsNames=["open-regex"])


def test_a_denial_is_logged_once_for_a_connection(amphour):
    broker = amphour.serve(settings=OURS)
    with closing(Peer(broker.kafka, {"Heartbeat": 4, "ListGroups": 4}, "", "nobody")) as peer:
        peer.quietly("ListGroups")
        for group in ["a", "a", *map(str, range(20))]:
            peer.quietly("Heartbeat", GroupId=group)
    broker.stop()
    lines = [line for line in broker.process.stderr.splitlines() if "is Denied" in line]
    assert len(lines) == 10
    assert lines[0].endswith(
        "Principal = User:nobody is Denied operation = READ from host = 127.0.0.1 on resource = "
        "Group:LITERAL:a for request = Heartbeat based on rule DefaultDeny"
    )
    assert "Group:LITERAL:0" in lines[1]


def topics_seen_by(broker, user, password):
    login = {"sasl.mechanism": "SCRAM-SHA-256", "sasl.username": user, "sasl.password": password}
    settings = {"bootstrap.servers": broker.kafka, "security.protocol": "SASL_PLAINTEXT", **login}
    client = AdminClient(settings)
    return set(client.list_topics(timeout=60).topics)


def test_kafkas_directory_brings_its_acls_and_users(amphour, kafka, tmp_path):
    def listed(peer):
        peer.ask("DescribeAcls", "all", **acl_filter())
        peer.ask("DescribeUserScramCredentials", "all", Users=None)
        return peer.transcript

    admin = kafka.world.admin
    admin.quietly("AlterUserScramCredentials", Upsertions=[upsertion("most"), upsertion("gone")])
    admin.quietly("AlterUserScramCredentials", Deletions=[{"Name": "gone", "Mechanism": 1}])
    admin.quietly("CreateAcls", Creations=[secured.acl("gone", "topic", "all")])
    admin.quietly("DeleteAcls", Filters=[acl_filter(PrincipalFilter="User:gone")])
    admin.settle()
    for name in ("__cluster_metadata-0", "open-0", "shut-0"):
        shutil.copytree(kafka.broker.data_dir / name, tmp_path / "data" / name)

    broker = amphour.serve(data_dir=tmp_path / "data", settings=OURS)
    with closing(Peer(broker.kafka, kafka.newest, "", "admin")) as peer:
        adopted = listed(peer)
    with closing(kafka.peer("admin")) as peer:
        assert_alike([("", m) for m in mismatches(adopted, listed(peer), kafka.newest)])
    assert len(adopted.fields) > len(USERS)
    assert topics_seen_by(broker, "most", "secret") == {"open"}
    broker.stop()

    unguarded = amphour.serve(data_dir=tmp_path / "data")
    unguarded.process.wait_until(lambda: "not enforced" in unguarded.process.stderr, "a warning")


def test_kafkas_tools_manage_users_and_acls(amphour, java, tmp_path):
    broker = amphour.serve(settings=OURS)
    with closing(Peer(broker.kafka, {}, "", "admin")) as peer:
        topics = [{"Name": n, "NumPartitions": 1, "ReplicationFactor": 1} for n in ("fx-1", "eq-1")]
        peer.quietly("CreateTopics", 7, Topics=topics)
    config = tmp_path / "admin.properties"
    config.write_text(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"
        "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "
        f'username="admin" password="{password_of("admin")}";\n'
    )

    def tool(name, words):
        args = ["--bootstrap-server", broker.kafka, "--command-config", config, *words.split()]
        return java.run(name, *args).stdout

    dave = "--entity-type users --entity-name dave"
    tool("configs", f"--alter {dave} --add-config SCRAM-SHA-256=[iterations=8192,password=pw]")
    assert topics_seen_by(broker, "dave", "pw") == set()

    grant = "--allow-principal User:dave --producer --topic fx- --resource-pattern-type prefixed"
    tool("acls", f"--add {grant}")
    listing = tool("acls", "--list --topic fx-1 --resource-pattern-type match")
    assert "(principal=User:dave, host=*, operation=WRITE, permissionType=ALLOW)" in listing
    assert topics_seen_by(broker, "dave", "pw") == {"fx-1"}
    tool("acls", f"--remove --force {grant}")
    assert topics_seen_by(broker, "dave", "pw") == set()
    assert "SCRAM-SHA-256=iterations=8192" in tool("configs", f"--describe {dave}")
    for change in ("added", "removed"):
        acl = "ALLOW User:dave from * to WRITE TOPIC:PREFIXED:fx-"
        assert f"User:admin {change} the ACL {acl}" in broker.process.stderr
    assert "User:admin set or removed a password of dave" in broker.process.stderr
