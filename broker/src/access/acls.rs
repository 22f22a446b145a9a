//! The stored ACLs: keeping them, finding them and changing them.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::RwLock;

use super::rules::Rules;
use super::{Acl, AclFilter};
use crate::error::refuse;
use crate::metadata::{self, MetadataStore, Update};
use crate::{Broker, Refusal};

const PREFIX: &str = "broker/acls/";
const MAX_ACLS: usize = 100_000;
/// How many ACLs one change may add or remove. It is Kafka's number.
const MAX_CHANGED: usize = 10_000;

#[derive(Debug)]
pub(crate) struct Acls {
    pub(super) rules: RwLock<Rules>,
    /// Goes up with each change, once the rules have it.
    generation: AtomicU64,
}

impl Acls {
    pub(crate) fn load(store: &MetadataStore) -> Result<Self, String> {
        let mut rules = Rules::default();
        for (key, value) in store.list(PREFIX) {
            rules.insert(&metadata::decode(&format!("{PREFIX}{key}"), &value)?);
        }
        Ok(Self { rules: rules.into(), generation: AtomicU64::new(0) })
    }

    /// Takes the stored ACLs in place of these, if one of the keys is an ACL's.
    pub(super) fn reload(&self, store: &MetadataStore, changed: &[&str]) -> Result<(), String> {
        if changed.iter().any(|key| key.starts_with(PREFIX)) {
            let rules = Self::load(store)?.rules.into_inner();
            *self.rules.write() = rules;
            self.generation.fetch_add(1, Ordering::Release);
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rules.read().all().is_empty()
    }

    /// A decision that is made after this is read holds until it changes.
    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    fn change(
        &self,
        broker: &Broker,
        update: &Update<'_>,
        acls: BTreeSet<&Acl>,
        keep: bool,
    ) -> Result<(), Refusal> {
        if acls.len() > MAX_CHANGED {
            refuse!(POLICY_VIOLATION, "at most {MAX_CHANGED} ACLs can be changed at once");
        }
        let entries: Vec<_> = acls.iter().map(|acl| entry(acl, keep)).collect();
        // A client that has filled the disk must not thereby keep its access.
        broker.with_room(|| update.write(&entries))?;
        if broker.cluster.is_some() {
            return Ok(());
        }
        let mut rules = self.rules.write();
        acls.iter().for_each(|acl| if keep { rules.insert(acl) } else { rules.remove(acl) });
        self.generation.fetch_add(1, Ordering::Release);
        Ok(())
    }
}

/// The key follows from the ACL, so that none can be stored twice and removed once.
pub(super) fn entry(acl: &Acl, keep: bool) -> (String, Option<Bytes>) {
    let Acl { resource_type, name, pattern_type, principal, host, operation, permission } = acl;
    let fields = (resource_type, name, pattern_type, principal, host, operation, permission);
    let key = serde_json::to_string(&fields).expect("they are all text");
    (format!("{PREFIX}{key}"), keep.then(|| metadata::encode(acl)))
}

impl Broker {
    /// The ACLs that the filter picks, by resource.
    pub fn acls(&self, filter: &AclFilter) -> Vec<Acl> {
        self.acls.rules.read().all().iter().filter(|acl| filter.matches(acl)).cloned().collect()
    }

    /// Adds all of the ACLs or none. One that is there already is no error. It waits for the disk.
    pub fn add_acls(&self, acls: &[Acl]) -> Result<(), Refusal> {
        acls.iter().try_for_each(Acl::check)?;
        self.metadata.update(|update| self.add_new_acls(update, acls))
    }

    fn add_new_acls(&self, update: &Update<'_>, acls: &[Acl]) -> Result<(), Refusal> {
        let rules = self.acls.rules.read();
        let new: BTreeSet<_> = acls.iter().filter(|acl| !rules.all().contains(acl)).collect();
        if !new.is_empty() && rules.all().len() + new.len() > MAX_ACLS {
            refuse!(POLICY_VIOLATION, "a broker keeps {MAX_ACLS} ACLs at most; use prefixes");
        }
        drop(rules);
        self.acls.change(self, update, new, true)
    }

    /// Removes the ACLs that any filter picks, and says which each picked. It waits for the disk.
    pub fn remove_acls(&self, filters: &[AclFilter]) -> Result<Vec<Vec<Acl>>, Refusal> {
        self.metadata.update(|update| self.remove_picked_acls(update, filters))
    }

    fn remove_picked_acls(
        &self,
        update: &Update<'_>,
        filters: &[AclFilter],
    ) -> Result<Vec<Vec<Acl>>, Refusal> {
        let (mut picked, mut count) = (Vec::new(), 0);
        for filter in filters {
            let acls = self.acls(filter);
            count += acls.len();
            // Filters can overlap, so the list could otherwise be far longer than the ACLs.
            if count > MAX_ACLS {
                refuse!(POLICY_VIOLATION, "the filters match more than {MAX_ACLS} times");
            }
            picked.push(acls);
        }
        self.acls.change(self, update, picked.iter().flatten().collect(), false)?;
        Ok(picked)
    }
}
