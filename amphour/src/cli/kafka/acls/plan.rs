//! From the flags to the resources that they name, and the rules for each. No I/O.

use std::collections::BTreeSet;
use std::fmt;

use broker::access::{
    Acl, AclFilter, CLUSTER_NAME, Operation, PatternFilter, PatternType, Permission, ResourceType,
};

use super::Args;

/// One resource, or with a loose pattern several.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Resource {
    pub(super) kind: ResourceType,
    pub(super) name: String,
    pub(super) pattern: PatternFilter,
}

/// An ACL without its resource.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rule {
    principal: String,
    host: String,
    operation: Operation,
    permission: Permission,
}

impl Resource {
    pub(super) fn of(acl: &Acl) -> Self {
        let pattern = PatternFilter::Exactly(acl.pattern_type);
        Self { kind: acl.resource_type, name: acl.name.clone(), pattern }
    }

    /// Picks this rule here, or all of them.
    pub(super) fn filter(&self, rule: Option<&Rule>) -> AclFilter {
        let mut filter = AclFilter::default();
        (filter.resource_type, filter.name) = (Some(self.kind), Some(self.name.clone()));
        filter.pattern = self.pattern;
        if let Some(Rule { principal, host, operation, permission }) = rule.cloned() {
            (filter.principal, filter.host) = (Some(principal), Some(host));
            (filter.operation, filter.permission) = (Some(operation), Some(permission));
        }
        filter
    }

    pub(super) fn acl(&self, rule: &Rule) -> Result<Acl, String> {
        let PatternFilter::Exactly(pattern_type) = self.pattern else {
            return Err("--add takes a --resource-pattern-type of literal or prefixed".into());
        };
        let Rule { principal, host, operation, permission } = rule.clone();
        let mut acl = Acl::new(permission, principal, operation, self.kind, &self.name);
        (acl.pattern_type, acl.host) = (pattern_type, host);
        acl.check().map(|()| acl).map_err(|refusal| refusal.to_string())
    }
}

impl Rule {
    pub(super) fn of(acl: &Acl) -> Self {
        let Acl { principal, host, operation, permission, .. } = acl.clone();
        Self { principal, host, operation, permission }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, pattern } = self;
        let pattern = match pattern {
            PatternFilter::Exactly(pattern_type) => pattern_type.name(),
            PatternFilter::Match => "MATCH",
            _ => "ANY",
        };
        write!(f, "ResourcePattern(resourceType={kind}, name={name}, patternType={pattern})")
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { principal, host, operation, permission } = self;
        write!(
            f,
            "(principal={principal}, host={host}, operation={operation}, \
             permissionType={permission})"
        )
    }
}

pub(super) fn resources(args: &Args) -> Vec<Resource> {
    let named = [
        (ResourceType::Topic, &args.topic),
        (ResourceType::Group, &args.group),
        (ResourceType::TransactionalId, &args.transactional_id),
        (ResourceType::DelegationToken, &args.delegation_token),
        (ResourceType::User, &args.user_principal),
    ];
    let pattern = args.resource_pattern_type;
    let named = named.into_iter().flat_map(|(kind, names)| {
        let names: BTreeSet<_> = names.iter().map(|name| name.trim().to_owned()).collect();
        names.into_iter().map(move |name| Resource { kind, name, pattern })
    });
    let cluster = (args.cluster || args.idempotent).then(|| Resource {
        kind: ResourceType::Cluster,
        name: CLUSTER_NAME.into(),
        pattern: PatternFilter::Exactly(PatternType::Literal),
    });
    named.chain(cluster).collect()
}

/// What to add or remove. Without principals, each resource has no rules.
pub(super) fn changes(args: &Args) -> Result<Vec<(Resource, BTreeSet<Rule>)>, String> {
    let resources = resources(args);
    if resources.is_empty() {
        return Err(
            "name a resource, with --topic, --group, --transactional-id or --cluster".into()
        );
    }
    let with_rules = |resource: Resource| {
        let operations = operations(args, resource.kind)?;
        Ok((resource, rules(args, &operations)))
    };
    resources.into_iter().map(with_rules).collect()
}

fn operations(args: &Args, kind: ResourceType) -> Result<Vec<Operation>, String> {
    use Operation::{All, Create, Describe, IdempotentWrite, Read, Write};

    if !args.producer && !args.consumer {
        let known = kind.operations();
        if let Some(odd) = args.operation.iter().find(|&it| *it != All && !known.contains(it)) {
            let known = Vec::from_iter(known.iter().map(|it| it.name())).join(", ");
            return Err(format!("a {kind} has no operation {odd}; it has {known} and ALL"));
        }
        return Ok(if args.operation.is_empty() { vec![All] } else { args.operation.clone() });
    }
    let roles: [(_, _, &[_]); 5] = [
        (args.producer, ResourceType::Topic, &[Write, Describe, Create]),
        (args.producer, ResourceType::TransactionalId, &[Write, Describe]),
        (args.idempotent, ResourceType::Cluster, &[IdempotentWrite]),
        (args.consumer, ResourceType::Topic, &[Read, Describe]),
        (args.consumer, ResourceType::Group, &[Read]),
    ];
    let needed = roles.into_iter().filter(|&(is_asked, on, _)| is_asked && on == kind);
    match Vec::from_iter(needed.flat_map(|(.., operations)| operations).copied()) {
        none if none.is_empty() => {
            Err(format!("this role needs nothing of a {kind}; leave it out"))
        }
        some => Ok(some),
    }
}

fn rules(args: &Args, operations: &[Operation]) -> BTreeSet<Rule> {
    let sides = [
        (Permission::Allow, &args.allow_principal, &args.allow_host),
        (Permission::Deny, &args.deny_principal, &args.deny_host),
    ];
    let (mut rules, any_host) = (BTreeSet::new(), vec!["*".to_owned()]);
    for (permission, principals, hosts) in sides {
        for principal in principals {
            for host in if hosts.is_empty() { &any_host } else { hosts } {
                rules.extend(operations.iter().map(|&operation| {
                    let (principal, host) = (principal.clone(), host.trim().to_owned());
                    Rule { principal, host, operation, permission }
                }));
            }
        }
    }
    rules
}
