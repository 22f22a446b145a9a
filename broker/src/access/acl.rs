//! An access rule, and the filters that find such rules.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::network::Network;
use super::{CLUSTER_NAME, MAX_NAME_BYTES, Operation, PatternType, Permission, ResourceType};
use crate::Refusal;
use crate::error::refuse;

/// As a host, any host. As a literal resource name, any resource of the type.
pub(super) const WILDCARD: &str = "*";

/// A rule that allows or denies one operation to one principal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Acl {
    /// The kind of resource.
    pub resource_type: ResourceType,
    /// The resource's name, the start of it, or `*`.
    pub name: String,
    /// How `name` is meant.
    pub pattern_type: PatternType,
    /// Such as `User:alice`. `User:*` is everybody.
    pub principal: String,
    /// An IP address as Java writes it, a network such as `10.0.0.0/8`, or `*`.
    pub host: String,
    /// What is allowed or denied.
    pub operation: Operation,
    /// Which of the two.
    pub permission: Permission,
}

impl Acl {
    /// A rule for the resource of exactly this name, and for any host.
    pub fn new(
        permission: Permission,
        principal: impl Into<String>,
        operation: Operation,
        resource_type: ResourceType,
        name: impl Into<String>,
    ) -> Self {
        Self {
            resource_type,
            name: name.into(),
            pattern_type: PatternType::Literal,
            principal: principal.into(),
            host: WILDCARD.into(),
            operation,
            permission,
        }
    }

    /// Whether a broker would take it.
    pub fn check(&self) -> Result<(), Refusal> {
        let Self { resource_type, name, principal, host, .. } = self;
        if [name, principal, host].iter().any(|text| text.len() > MAX_NAME_BYTES) {
            refuse!(INVALID_REQUEST, "a name in an ACL may have {MAX_NAME_BYTES} bytes at most");
        }
        if *resource_type == ResourceType::Cluster && name != CLUSTER_NAME {
            refuse!(INVALID_REQUEST, "the cluster's name in an ACL is {CLUSTER_NAME}");
        }
        if name.is_empty() || host.is_empty() {
            refuse!(INVALID_REQUEST, "an ACL needs a resource name and a host; * stands for any");
        }
        if !principal.contains(':') {
            refuse!(INVALID_REQUEST, "a principal has a type in front, as in User:{principal}");
        }
        if host.contains('/') && Network::parse(host).is_none() {
            refuse!(INVALID_REQUEST, "{host} is not a network such as 10.0.0.0/8");
        }
        Ok(())
    }

    fn applies_to(&self, name: &str) -> bool {
        match self.pattern_type {
            PatternType::Literal => self.name == name || self.name == WILDCARD,
            PatternType::Prefixed => name.starts_with(&self.name),
        }
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource_type, name, pattern_type, principal, host, operation, permission } =
            self;
        write!(
            f,
            "{permission} {principal} from {host} to {operation} {resource_type}:{pattern_type}:{name}"
        )
    }
}

/// Picks ACLs. `None` matches anything, so the default picks them all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each field is compared with the ACL's field of that name")]
pub struct AclFilter {
    pub resource_type: Option<ResourceType>,
    pub name: Option<String>,
    pub pattern: PatternFilter,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
}

/// How a filter's name is compared with an ACL's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PatternFilter {
    /// They are the same, whatever the ACL's pattern type.
    #[default]
    Any,
    /// The ACL applies to a resource of that name: literally, by prefix or as the wildcard.
    Match,
    /// They are the same, and the ACL has this pattern type.
    Exactly(PatternType),
}

impl PatternFilter {
    /// Its number in Kafka's requests.
    pub fn code(self) -> i8 {
        match self {
            Self::Any => 1,
            Self::Match => 2,
            Self::Exactly(pattern_type) => pattern_type.code(),
        }
    }

    /// The value that has this [`code`](Self::code).
    pub fn from_code(code: i8) -> Option<Self> {
        let loose = [Self::Any, Self::Match].into_iter().find(|filter| filter.code() == code);
        loose.or_else(|| PatternType::from_code(code).map(Self::Exactly))
    }
}

impl AclFilter {
    /// Whether it picks this ACL.
    pub fn matches(&self, acl: &Acl) -> bool {
        fn fits<T: PartialEq>(wanted: &Option<T>, found: &T) -> bool {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        }
        let is_named = match self.pattern {
            PatternFilter::Any => fits(&self.name, &acl.name),
            PatternFilter::Match => self.name.as_ref().is_none_or(|name| acl.applies_to(name)),
            PatternFilter::Exactly(kind) => kind == acl.pattern_type && fits(&self.name, &acl.name),
        };
        is_named
            && fits(&self.resource_type, &acl.resource_type)
            && fits(&self.principal, &acl.principal)
            && fits(&self.host, &acl.host)
            && fits(&self.operation, &acl.operation)
            && fits(&self.permission, &acl.permission)
    }
}
