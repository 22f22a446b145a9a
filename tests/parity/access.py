"""Managing ACLs and users, and what a broker without logins or an authorizer says of them."""

import hashlib
from typing import Any

from parity.codec import Struct
from parity.peer import Peer, scenario
from parity.secured import ALLOW, DENY, LITERAL, MATCH, PREFIXED, acl, acl_filter

SHA_256, SHA_512 = 1, 2


def upsertion(name: str, password: str = "secret", **changes: Any) -> Struct:
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), b"salt", 4096)
    keys = {"Iterations": 4096, "Salt": b"salt", "SaltedPassword": salted}
    return {"Name": name, "Mechanism": SHA_256, **keys, **changes}


@scenario("SaslHandshake", "SaslAuthenticate", "DescribeAcls", "CreateAcls", "DeleteAcls")
def without_security(peer: Peer) -> None:
    peer.ask("SaslHandshake", "no logins", Mechanism="PLAIN")
    peer.ask("SaslAuthenticate", "no logins", AuthBytes=b"\0alice\0secret")
    peer.ask("DescribeAcls", "no authorizer", **acl_filter())
    peer.ask("CreateAcls", "no authorizer", Creations=[acl("alice", "topic", "read")] * 2)
    peer.ask("DeleteAcls", "no authorizer", Filters=[acl_filter()] * 2)


@scenario("AlterUserScramCredentials", "DescribeUserScramCredentials", "DescribeClientQuotas")
def scram_users(peer: Peer) -> None:
    def alter(case: str, *upsertions: Struct, **deletions: int) -> None:
        deleted = [{"Name": name, "Mechanism": code} for name, code in deletions.items()]
        peer.ask("AlterUserScramCredentials", case, Upsertions=[*upsertions], Deletions=deleted)
        peer.settle()

    def describe(case: str, *names: str) -> None:
        users = [{"Name": name} for name in names] or None
        peer.ask("DescribeUserScramCredentials", case, Users=users)

    describe("none yet")
    alter("new", upsertion("alice"), upsertion("bob", Iterations=16_384))
    alter("second mechanism", upsertion("alice", Mechanism=SHA_512), upsertion("bob"))
    alter(
        "bad",
        upsertion(""),
        upsertion("few", Iterations=4095),
        upsertion("many", Iterations=16_385),
        upsertion("odd", Mechanism=9),
        upsertion("twice"),
        upsertion("twice", Mechanism=SHA_512),
        upsertion("bob", Mechanism=SHA_512),
        upsertion("good"),
        bob=SHA_256,
        missing=SHA_256,
        alice=0,
    )
    describe("all")
    peer.ask("DescribeClientQuotas", "none", Components=[{"EntityType": "user", "Match": "bob"}])
    describe("some", "alice", "bob", "bob", "missing")
    peer.ask("DescribeUserScramCredentials", "an empty list", Users=[])
    alter("remove", alice=SHA_256, bob=SHA_512, good=SHA_256)
    describe("after removing")
    alter("remove the rest", alice=SHA_512, bob=SHA_256)


def managing_acls(peer: Peer) -> None:
    """For a super user of a broker that has an authorizer."""

    def on(name: str, pattern: int = LITERAL, kind: str = "topic", **changes: Any) -> Struct:
        return acl("carol", kind, "read", ResourceName=name, ResourcePatternType=pattern, **changes)

    def carols(**changes: Any) -> Struct:
        return acl_filter(PrincipalFilter="User:carol", **changes)

    good = [on("*"), on("ab"), on("ab"), on("ab", PREFIXED), on("a", PREFIXED), on("b", PREFIXED)]
    good += [on("ab", kind="group"), on("ab", PermissionType=DENY), on("ab", Host="10.0.0.0/8")]
    good += [on("t", kind="txn", Operation=15), on("u", ResourceType=7, Operation=13)]
    bad = [on(""), on("other", kind="cluster"), on("t", Principal="carol"), on("t", Host="")]
    bad += [on("t", Host=host) for host in ("10.0.0.0/33", "here/8", "::ffff:10.0.0.0/104")]
    peer.ask("CreateAcls", "good and bad", Creations=[*good, *bad])
    peer.ask("CreateAcls", "again", Creations=good[:1])
    peer.ask("CreateAcls", "any operation", Creations=[on("t", Operation=1)])
    peer.settle()
    filters = {
        "all": carols(),
        "any pattern": carols(ResourceNameFilter="ab"),
        "literal": carols(ResourceNameFilter="ab", PatternTypeFilter=LITERAL),
        "prefixed": carols(PatternTypeFilter=PREFIXED),
        "match": carols(ResourceNameFilter="abc", PatternTypeFilter=MATCH, ResourceTypeFilter=2),
        "host": carols(HostFilter="10.0.0.0/8", PermissionType=ALLOW),
        "operation all": carols(Operation=2),
    }
    for case, fields in filters.items():
        peer.ask("DescribeAcls", case, **fields)
    overlapping = [filters["match"], filters["prefixed"], filters["operation all"]]
    peer.ask("DeleteAcls", "overlapping", Filters=overlapping)
    peer.ask("DeleteAcls", "the rest", Filters=[carols()])
    peer.settle()
    peer.ask("DescribeAcls", "none left", **carols())
