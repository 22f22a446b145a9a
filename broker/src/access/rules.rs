//! The ACLs, indexed so that a decision looks only at those that bear on it. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::Bound::{Included, Unbounded};

use super::acl::WILDCARD;
use super::network::{self, Network};
use super::{Acl, Operation, PatternType, Permission, ResourceType};

const EVERYBODY: &str = "User:*";

/// Who is asking, and from where.
#[derive(Debug)]
pub(super) struct Subject<'a> {
    pub(super) principal: &'a str,
    pub(super) host: String,
    address: IpAddr,
}

impl<'a> Subject<'a> {
    pub(super) fn new(principal: &'a str, address: IpAddr) -> Self {
        let address = address.to_canonical();
        Self { principal, host: network::spelling(address), address }
    }
}

/// A set of operations, as Kafka's replies have it: each one's code is the number of its bit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Operations(pub(super) u16);

impl Operations {
    pub(super) const EVERY: Self = Self(u16::MAX);

    pub(super) fn of(operations: &[Operation]) -> Self {
        Self(operations.iter().fold(0, |bits, operation| bits | 1 << operation.code()))
    }

    pub(super) fn contains(self, operation: Operation) -> bool {
        self.0 & 1 << operation.code() != 0
    }

    fn with_all_spelled_out(self) -> Self {
        if self.contains(Operation::All) { Self::EVERY } else { self }
    }

    /// Whoever may use a resource may also look at it.
    fn with_implied(mut self) -> Self {
        use Operation::*;
        if self.0 & Self::of(&[Read, Write, Delete, Alter]).0 != 0 {
            self.0 |= Self::of(&[Describe]).0;
        }
        if self.contains(AlterConfigs) {
            self.0 |= Self::of(&[DescribeConfigs]).0;
        }
        self
    }
}

/// What some ACLs say, taken together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Grants {
    allowed: Operations,
    denied: Operations,
}

impl Grants {
    /// A denial implies no other, and beats any allowance.
    pub(super) fn permitted(self) -> Operations {
        let allowed = self.allowed.with_all_spelled_out().with_implied();
        Operations(allowed.0 & !self.denied.with_all_spelled_out().0)
    }

    pub(super) fn denies(self, operation: Operation) -> bool {
        self.denied.with_all_spelled_out().contains(operation)
    }

    fn and(self, other: &Self) -> Self {
        Self {
            allowed: Operations(self.allowed.0 | other.allowed.0),
            denied: Operations(self.denied.0 | other.denied.0),
        }
    }

    fn toggle(&mut self, acl: &Acl) {
        let side = match acl.permission {
            Permission::Allow => &mut self.allowed,
            Permission::Deny => &mut self.denied,
        };
        side.0 ^= Operations::of(&[acl.operation]).0;
    }
}

/// A value for each pattern of resources.
#[derive(Debug, Default)]
struct Patterns<T>(BTreeMap<(ResourceType, PatternType), BTreeMap<String, T>>);

impl<T: Default + PartialEq> Patterns<T> {
    /// Changes the value for an ACL's pattern. Default values are not kept.
    fn update(&mut self, acl: &Acl, change: impl FnOnce(&mut T)) {
        let kind = (acl.resource_type, acl.pattern_type);
        let names = self.0.entry(kind).or_default();
        let value = names.entry(acl.name.clone()).or_default();
        change(value);
        if *value == T::default() {
            names.remove(&acl.name);
        }
        if names.is_empty() {
            self.0.remove(&kind);
        }
    }

    /// The values of the patterns that take in every resource that this pattern does.
    fn covering<'a>(
        &'a self,
        resource_type: ResourceType,
        pattern_type: PatternType,
        name: &'a str,
    ) -> impl Iterator<Item = &'a T> {
        let literals = self.0.get(&(resource_type, PatternType::Literal));
        let literal = |name| literals?.get(name);
        let exact = (pattern_type == PatternType::Literal).then(|| literal(name)).flatten();
        let prefixes = self.0.get(&(resource_type, PatternType::Prefixed));
        let prefixed = prefixes.into_iter().flat_map(move |prefixes| starts_of(name, prefixes));
        exact.into_iter().chain(literal(WILDCARD)).chain(prefixed)
    }
}

/// The values of the keys that `name` starts with. Each step shortens the name.
fn starts_of<'a, T>(name: &'a str, map: &'a BTreeMap<String, T>) -> impl Iterator<Item = &'a T> {
    let mut rest = name;
    std::iter::from_fn(move || {
        while !rest.is_empty() {
            let (key, value) = map.range::<str, _>((Unbounded, Included(rest))).next_back()?;
            let common = key.bytes().zip(rest.bytes()).take_while(|(a, b)| a == b).count();
            if common == key.len() {
                rest = &rest[..rest.floor_char_boundary(common.saturating_sub(1))];
                return Some(value);
            }
            // A longer key that the name starts with would have sorted after this one.
            rest = &rest[..rest.floor_char_boundary(common)];
        }
        None
    })
}

/// One principal's ACLs.
#[derive(Debug, Default)]
struct Holdings {
    by_host: BTreeMap<String, Patterns<Grants>>,
    /// The keys of `by_host` that are networks.
    networks: BTreeMap<String, Network>,
}

#[derive(Debug, Default)]
pub(super) struct Rules {
    all: BTreeSet<Acl>,
    by_principal: BTreeMap<String, Holdings>,
    /// How many ACLs each pattern has, whoever they are for.
    counts: Patterns<usize>,
}

impl Rules {
    pub(super) fn all(&self) -> &BTreeSet<Acl> {
        &self.all
    }

    pub(super) fn insert(&mut self, acl: &Acl) {
        if self.all.insert(acl.clone()) {
            self.counts.update(acl, |count| *count += 1);
            self.toggle(acl);
        }
    }

    pub(super) fn remove(&mut self, acl: &Acl) {
        if self.all.remove(acl) {
            self.counts.update(acl, |count| *count -= 1);
            self.toggle(acl);
        }
    }

    /// Each ACL is one bit of the index.
    fn toggle(&mut self, acl: &Acl) {
        let holdings = self.by_principal.entry(acl.principal.clone()).or_default();
        let patterns = holdings.by_host.entry(acl.host.clone()).or_default();
        patterns.update(acl, |grants| grants.toggle(acl));
        if patterns.0.is_empty() {
            holdings.by_host.remove(&acl.host);
            holdings.networks.remove(&acl.host);
        } else if let Some(network) = Network::parse(&acl.host) {
            holdings.networks.insert(acl.host.clone(), network);
        }
        if holdings.by_host.is_empty() {
            self.by_principal.remove(&acl.principal);
        }
    }

    /// Whether any ACL, for anybody, applies to the resource.
    pub(super) fn mention(&self, resource_type: ResourceType, name: &str) -> bool {
        self.counts.covering(resource_type, PatternType::Literal, name).next().is_some()
    }

    pub(super) fn mention_any(&self, resource_type: ResourceType) -> bool {
        self.counts.0.keys().any(|&(mentioned, _)| mentioned == resource_type)
    }

    pub(super) fn grants(&self, who: &Subject, resource_type: ResourceType, name: &str) -> Grants {
        let held = self.held_by(who);
        held.flat_map(|patterns| patterns.covering(resource_type, PatternType::Literal, name))
            .fold(Grants::default(), Grants::and)
    }

    /// Whether some allowance of the operation is not wholly covered by a denial.
    pub(super) fn allow_any(
        &self,
        who: &Subject,
        operation: Operation,
        resource_type: ResourceType,
    ) -> bool {
        let held: Vec<_> = self.held_by(who).collect();
        let is_denied = |pattern_type, name| {
            held.iter()
                .flat_map(|patterns| patterns.covering(resource_type, pattern_type, name))
                .any(|grants| grants.denies(operation))
        };
        PatternType::VALUES.iter().any(|&pattern_type| {
            let named = held.iter().filter_map(|held| held.0.get(&(resource_type, pattern_type)));
            named.flatten().any(|(name, grants)| {
                grants.allowed.with_all_spelled_out().contains(operation)
                    && !is_denied(pattern_type, name)
            })
        })
    }

    /// Whether the wildcard allows the operation, and nothing denies it for any resource.
    pub(super) fn allow_every(
        &self,
        who: &Subject,
        operation: Operation,
        resource_type: ResourceType,
    ) -> bool {
        let named = |pattern_type| {
            self.held_by(who).filter_map(move |held| held.0.get(&(resource_type, pattern_type)))
        };
        let wildcards = named(PatternType::Literal).filter_map(|names| names.get(WILDCARD));
        let mut all = PatternType::VALUES.iter().copied().flat_map(named).flatten();
        wildcards.fold(Grants::default(), Grants::and).permitted().contains(operation)
            && !all.any(|(_, grants)| grants.denies(operation))
    }

    fn held_by<'a>(&'a self, who: &'a Subject) -> impl Iterator<Item = &'a Patterns<Grants>> {
        let holdings = [who.principal, EVERYBODY].map(|name| self.by_principal.get(name));
        holdings.into_iter().flatten().flat_map(|holdings| {
            let around = holdings.networks.iter().filter(|(_, it)| it.contains(who.address));
            let hosts = around.map(|(host, _)| host.as_str()).chain([&who.host, WILDCARD]);
            hosts.filter_map(|host| holdings.by_host.get(host))
        })
    }
}
