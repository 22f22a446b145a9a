//! The words that an ACL is made of, with Kafka's names and numbers.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! terms {
    ($($(#[$doc:meta])* $term:ident { $($variant:ident = $code:literal $name:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $term {
            $(#[doc = concat!("Kafka's `", $name, "`.")] #[serde(rename = $name)] $variant = $code,)*
        }

        impl $term {
            /// Every value.
            pub const VALUES: &[Self] = &[$(Self::$variant),*];

            /// Its number in Kafka's requests.
            pub fn code(self) -> i8 {
                self as i8
            }

            /// The value that has this [`code`](Self::code).
            pub fn from_code(code: i8) -> Option<Self> {
                Self::VALUES.iter().copied().find(|value| value.code() == code)
            }

            /// Its name as Kafka's tools print it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl fmt::Display for $term {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        /// Case, `_` and `-` make no difference.
        impl FromStr for $term {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::VALUES.iter().find(|value| bare(value.name()) == bare(text));
                found.copied().ok_or_else(|| format!("expected one of {}", [$($name),*].join(", ")))
            }
        }
    )*};
}

fn bare(name: &str) -> String {
    name.replace(['_', '-'], "").to_ascii_uppercase()
}

terms! {
    /// A kind of thing to which access is controlled.
    ResourceType {
        Topic = 2 "TOPIC",
        Group = 3 "GROUP",
        Cluster = 4 "CLUSTER",
        TransactionalId = 5 "TRANSACTIONAL_ID",
        DelegationToken = 6 "DELEGATION_TOKEN",
        User = 7 "USER",
    }

    /// How an ACL names its resources. The literal name `*` stands for all of them.
    PatternType {
        Literal = 3 "LITERAL",
        Prefixed = 4 "PREFIXED",
    }

    /// Something that can be done to a resource.
    Operation {
        All = 2 "ALL",
        Read = 3 "READ",
        Write = 4 "WRITE",
        Create = 5 "CREATE",
        Delete = 6 "DELETE",
        Alter = 7 "ALTER",
        Describe = 8 "DESCRIBE",
        ClusterAction = 9 "CLUSTER_ACTION",
        DescribeConfigs = 10 "DESCRIBE_CONFIGS",
        AlterConfigs = 11 "ALTER_CONFIGS",
        IdempotentWrite = 12 "IDEMPOTENT_WRITE",
        CreateTokens = 13 "CREATE_TOKENS",
        DescribeTokens = 14 "DESCRIBE_TOKENS",
        TwoPhaseCommit = 15 "TWO_PHASE_COMMIT",
    }

    /// Whether an ACL allows or denies.
    Permission {
        Deny = 2 "DENY",
        Allow = 3 "ALLOW",
    }
}

impl ResourceType {
    /// The operations that mean something for this kind of resource.
    pub fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Topic => {
                &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
            }
            Self::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::Cluster => &[
                Create,
                Alter,
                Describe,
                ClusterAction,
                DescribeConfigs,
                AlterConfigs,
                IdempotentWrite,
            ],
            Self::TransactionalId => &[Write, Describe, TwoPhaseCommit],
            Self::DelegationToken => &[Describe],
            Self::User => &[CreateTokens, DescribeTokens],
        }
    }
}
