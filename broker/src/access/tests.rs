//! The index of ACLs, against a plain reading of them.

use std::net::IpAddr;

use super::Operation::*;
use super::Permission::{Allow, Deny};
use super::ResourceType::{Group, Topic};
use super::network::Network;
use super::rules::{Rules, Subject};
use super::{Acl, AclFilter, Operation, PatternFilter, PatternType, Permission};

fn alice(address: &str) -> Subject<'static> {
    Subject::new("User:alice", address.parse().unwrap())
}

/// A name that ends in `+` is a prefix.
fn acl(permission: Permission, operation: Operation, name: &str) -> Acl {
    let mut acl = Acl::new(permission, "User:alice", operation, Topic, name.trim_end_matches('+'));
    if name.ends_with('+') {
        acl.pattern_type = PatternType::Prefixed;
    }
    acl
}

fn rules(acls: &[Acl]) -> Rules {
    let mut rules = Rules::default();
    acls.iter().for_each(|acl| rules.insert(acl));
    rules
}

fn permitted(acls: &[Acl], name: &str) -> Vec<Operation> {
    let permitted = rules(acls).grants(&alice("10.0.0.1"), Topic, name).permitted();
    Topic.operations().iter().copied().filter(|&operation| permitted.contains(operation)).collect()
}

#[test]
fn an_allowance_implies_describing_and_a_denial_does_not() {
    assert_eq!(permitted(&[acl(Allow, Read, "t")], "t"), [Read, Describe]);
    assert_eq!(permitted(&[acl(Allow, Create, "t")], "t"), [Create]);
    assert_eq!(permitted(&[acl(Allow, AlterConfigs, "t")], "t"), [DescribeConfigs, AlterConfigs]);
    assert_eq!(permitted(&[acl(Allow, Read, "t"), acl(Deny, Read, "*")], "t"), [Describe]);
    assert_eq!(permitted(&[acl(Allow, Read, "t"), acl(Deny, Describe, "t+")], "t"), [Read]);
    assert_eq!(permitted(&[acl(Allow, All, "t"), acl(Deny, All, "t+")], "t"), []);
}

#[test]
fn a_star_is_a_wildcard_only_as_a_whole_literal_name() {
    assert_eq!(permitted(&[acl(Allow, Create, "*")], "t"), [Create]);
    assert_eq!(permitted(&[acl(Allow, Create, "*+"), acl(Allow, Create, "t*")], "tt"), []);
}

#[test]
fn a_host_is_an_address_as_java_writes_it_or_a_network() {
    let applies = |host: &str, address| {
        let acl = Acl { host: host.into(), ..acl(Allow, Read, "t") };
        rules(&[acl]).grants(&alice(address), Topic, "t").permitted().contains(Read)
    };
    assert!(applies("10.0.0.1", "::ffff:10.0.0.1") && !applies("10.0.0.1", "10.0.0.10"));
    assert!(applies("0:0:0:0:0:0:0:1", "::1") && !applies("::1", "::1"));
    assert!(applies("10.0.0.0/9", "10.127.0.1") && !applies("10.0.0.0/9", "10.128.0.1"));
    assert!(applies("0.0.0.0/0", "10.0.0.1") && !applies("0.0.0.0/0", "::1"));
    assert!(applies("2001:db8::/32", "2001:db8::1") && !applies("2001:db8::/32", "2001:db9::1"));
    for mistake in ["10.0.0.0/33", "10.0.0/8", "10.0.0.0/", "::/129", "::ffff:10.0.0.0/104"] {
        assert!(Network::parse(mistake).is_none(), "{mistake}");
    }
}

#[test]
fn some_topic_can_be_written_unless_denials_cover_every_allowance() {
    let any = |allowed, denied| {
        let rules = rules(&[acl(Allow, Write, allowed), acl(Deny, All, denied)]);
        rules.allow_any(&alice("10.0.0.1"), Write, Topic)
    };
    assert!(any("ab", "a") && any("ab+", "ab") && any("a+", "ab+") && any("*", "a+"));
    assert!(!any("ab", "ab") && !any("ab", "a+") && !any("ab+", "ab+") && !any("*", "*"));
}

#[test]
fn every_topic_can_be_read_only_by_the_wildcard_and_with_no_denial() {
    let every = |acls: &[Acl]| rules(acls).allow_every(&alice("10.0.0.1"), Read, Topic);
    assert!(every(&[acl(Allow, All, "*"), acl(Deny, Write, "t")]));
    assert!(!every(&[acl(Allow, All, "*"), acl(Deny, Read, "t+")]));
    assert!(!every(&[acl(Allow, All, "*+"), acl(Allow, Write, "*")]));
}

#[test]
fn the_index_agrees_with_a_scan_as_acls_come_and_go() {
    let mut random = fastrand::Rng::with_seed(9);
    let name = |random: &mut fastrand::Rng| -> String {
        // Two of the letters start with the same byte.
        (0..random.usize(1..4)).map(|_| random.choice(['a', 'é', 'è', '*']).unwrap()).collect()
    };
    let (mut rules, mut acls, mut outcomes) = (Rules::default(), Vec::<Acl>::new(), [0; 2]);
    let address = IpAddr::from([10, 0, 0, 1]);
    for _ in 0..3000 {
        if acls.len() > random.usize(..60) {
            rules.remove(&acls.swap_remove(random.usize(..acls.len())));
        } else {
            let hosts = ["*", "10.0.0.1", "10.0.0.2", "10.0.0.0/24", "10.0.1.0/24"];
            let acl = Acl {
                resource_type: random.choice([Topic, Topic, Group]).unwrap(),
                name: name(&mut random),
                pattern_type: *random.choice(PatternType::VALUES).unwrap(),
                principal: random.choice(["User:alice", "User:bob", "User:*"]).unwrap().into(),
                host: random.choice(hosts).unwrap().into(),
                operation: random.choice([All, Read, Write]).unwrap(),
                permission: random.choice([Allow, Allow, Deny]).unwrap(),
            };
            rules.insert(&acl);
            acls.retain(|other| *other != acl);
            acls.push(acl);
        }

        let name = name(&mut random);
        let on_topic = AclFilter {
            resource_type: Some(Topic),
            name: Some(name.clone()),
            pattern: PatternFilter::Match,
            ..AclFilter::default()
        };
        let on_topic: Vec<_> = acls.iter().filter(|acl| on_topic.matches(acl)).collect();
        let says = |permission| {
            on_topic.iter().any(|acl| {
                (acl.permission == permission && acl.operation != Write)
                    && acl.principal != "User:bob"
                    && !["10.0.0.2", "10.0.1.0/24"].contains(&&*acl.host)
            })
        };
        let expected = says(Allow) && !says(Deny);
        let grants = rules.grants(&Subject::new("User:alice", address), Topic, &name);
        assert_eq!(grants.permitted().contains(Read), expected, "{name} under {on_topic:?}");
        assert_eq!(rules.mention(Topic, &name), !on_topic.is_empty(), "{name}");
        outcomes[usize::from(expected)] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 200), "{outcomes:?}");
    acls.iter().for_each(|acl| rules.remove(acl));
    assert_eq!(format!("{rules:?}"), format!("{:?}", Rules::default()));
}
