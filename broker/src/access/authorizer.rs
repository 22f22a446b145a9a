//! Deciding what a principal may do, as Kafka's `StandardAuthorizer` does.

use std::net::IpAddr;

use super::rules::{Operations, Subject};
use super::{Operation, ResourceType};
use crate::Broker;

impl Broker {
    /// Whether ACLs are enforced. If not, everybody may do everything.
    pub fn has_authorizer(&self) -> bool {
        self.config.settings.authorizer
    }

    /// Whether `principal`, such as `User:alice`, may do this from `address`. The cluster's name
    /// is [`CLUSTER_NAME`](super::CLUSTER_NAME). It never waits for the disk, and logs nothing.
    pub fn allows(
        &self,
        principal: &str,
        address: IpAddr,
        operation: Operation,
        resource_type: ResourceType,
        name: &str,
    ) -> bool {
        !self.has_authorizer()
            || self
                .permitted(&Subject::new(principal, address), resource_type, name)
                .contains(operation)
    }

    /// Whether `principal` may do this to every resource of the type, present or future.
    pub fn allows_every(
        &self,
        principal: &str,
        address: IpAddr,
        operation: Operation,
        resource_type: ResourceType,
    ) -> bool {
        if !self.has_authorizer() || self.is_super_user(principal) {
            return true;
        }
        let rules = self.acls.rules.read();
        (self.config.settings.allow_if_no_acl && !rules.mention_any(resource_type))
            || rules.allow_every(&Subject::new(principal, address), operation, resource_type)
    }

    /// Whether `super.users` names the principal, so that no ACL applies to it.
    pub fn is_super_user(&self, principal: &str) -> bool {
        self.config.settings.super_users.iter().any(|user| user == principal)
    }

    /// Whether there could be a resource of the type to which the subject may do this.
    pub(super) fn allows_any(
        &self,
        who: &Subject,
        operation: Operation,
        kind: ResourceType,
    ) -> bool {
        // Kafka tries this very name, to find super users and those who need no ACL.
        self.permitted(who, kind, "hardcode").contains(operation)
            || self.acls.rules.read().allow_any(who, operation, kind)
    }

    pub(super) fn permitted(
        &self,
        who: &Subject,
        resource_type: ResourceType,
        name: &str,
    ) -> Operations {
        if self.is_super_user(who.principal) {
            return Operations::EVERY;
        }
        let rules = self.acls.rules.read();
        if self.config.settings.allow_if_no_acl && !rules.mention(resource_type, name) {
            return Operations::EVERY;
        }
        rules.grants(who, resource_type, name).permitted()
    }
}
