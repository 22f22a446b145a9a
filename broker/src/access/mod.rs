//! Who may log in, and who may do what: stored users, and ACLs with Kafka's meaning.

mod acl;
mod acls;
mod adopt;
mod authorizer;
mod checks;
mod network;
mod rules;
mod terms;
#[cfg(test)]
mod tests;
mod users;

pub use self::acl::{Acl, AclFilter, PatternFilter};
pub(crate) use self::acls::Acls;
pub(crate) use self::adopt::{KafkaAccess, adopt};
pub(crate) use self::checks::{Access, Permits};
pub use self::terms::{Operation, PatternType, Permission, ResourceType};
pub use self::users::UserCredential;
pub(crate) use self::users::{UserChange, Users};

/// The name of the one resource of type [`ResourceType::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";

/// The longest name of a user, and of anything in an ACL.
const MAX_NAME_BYTES: usize = 1024;

impl crate::Broker {
    /// Has the ACLs and the users follow a change that has come from the cluster.
    pub(crate) fn reload_access(&self, changed: &[&str]) {
        let store = &self.metadata;
        for outcome in [self.acls.reload(store, changed), self.users.reload(store, changed)] {
            outcome.unwrap_or_else(|why| tracing::error!("in etcd, {why}"));
        }
    }
}
