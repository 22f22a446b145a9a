//! The users who log in with a password. Only what SCRAM derives from it is kept.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use parking_lot::RwLock;
use security::sasl::{Credential, Hash, Mechanism, SaltedPassword};
use serde::{Deserialize, Serialize};

use super::MAX_NAME_BYTES;
use crate::error::refuse;
use crate::metadata::{self, MetadataStore, Update};
use crate::{Broker, Refusal};

const PREFIX: &str = "broker/users/";
const MAX_USERS: usize = 100_000;
const MAX_SALT_BYTES: usize = 1024;

/// A credential to keep for a user, or with `None` to remove.
pub(crate) type UserChange = (String, Hash, Option<Credential>);

/// One stored password of a user, without its keys.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct UserCredential {
    /// The name to log in with.
    pub user: String,
    /// Says which SCRAM mechanism it is for.
    pub hash: Hash,
    /// How often the hash is applied.
    pub iterations: u32,
}

#[derive(Debug)]
pub(crate) struct Users {
    by_name: RwLock<BTreeMap<String, BTreeMap<Hash, Credential>>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    user: String,
    mechanism: i8,
    iterations: u32,
    salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl Users {
    pub(crate) fn load(store: &MetadataStore) -> Result<Self, String> {
        let mut by_name = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (key, value) in store.list(PREFIX) {
            let key = format!("{PREFIX}{key}");
            let Stored { user, mechanism, iterations, salt, stored_key, server_key } =
                metadata::decode(&key, &value)?;
            let hash = Hash::from_code(mechanism)
                .ok_or_else(|| format!("the entry {key} is for an unknown mechanism"))?;
            let credential = Credential::from_parts(salt, iterations, stored_key, server_key);
            by_name.entry(user).or_default().insert(hash, credential);
        }
        Ok(Self { by_name: by_name.into() })
    }

    /// Takes the stored users in place of these, if one of the keys is a user's.
    pub(super) fn reload(&self, store: &MetadataStore, changed: &[&str]) -> Result<(), String> {
        if changed.iter().any(|key| key.starts_with(PREFIX)) {
            let by_name = Self::load(store)?.by_name.into_inner();
            *self.by_name.write() = by_name;
        }
        Ok(())
    }

    /// It never waits for the disk.
    pub(crate) fn credential(&self, user: &str, hash: Hash) -> Option<Credential> {
        self.by_name.read().get(user)?.get(&hash).cloned()
    }

    /// The change that gives the user this password, if it is acceptable.
    pub(crate) fn setting(user: &str, password: &SaltedPassword) -> Result<UserChange, Refusal> {
        check_name(user)?;
        if !Hash::ITERATIONS.contains(&password.iterations) {
            let (least, most) = Hash::ITERATIONS.into_inner();
            refuse!(UNACCEPTABLE_CREDENTIAL, "the iterations must be from {least} to {most}");
        }
        if password.salt.len() > MAX_SALT_BYTES {
            refuse!(UNACCEPTABLE_CREDENTIAL, "a salt may have {MAX_SALT_BYTES} bytes at most");
        }
        if password.bytes.is_empty() {
            refuse!(UNACCEPTABLE_CREDENTIAL, "the salted password is empty");
        }
        Ok((user.to_owned(), password.hash, Some(password.credential())))
    }

    /// The change that takes a password away from the user, if there is one.
    pub(crate) fn removal(&self, user: &str, hash: Hash) -> Result<UserChange, Refusal> {
        if self.credential(user, hash).is_none() {
            check_name(user)?;
            refuse!(RESOURCE_NOT_FOUND, "{user} has no password for {}", Mechanism::Scram(hash));
        }
        Ok((user.to_owned(), hash, None))
    }

    /// Makes all of the changes or none. It waits for the disk.
    pub(crate) fn change(&self, broker: &Broker, changes: Vec<UserChange>) -> Result<(), Refusal> {
        broker.metadata.update(|update| self.store(broker, update, &changes))
    }

    fn store(
        &self,
        broker: &Broker,
        update: &Update<'_>,
        changes: &[UserChange],
    ) -> Result<(), Refusal> {
        let known = self.by_name.read();
        let names = changes.iter().map(|(user, ..)| user);
        let new = names.filter(|&user| !known.contains_key(user)).collect::<BTreeSet<_>>().len();
        if new > 0 && known.len() + new > MAX_USERS {
            refuse!(POLICY_VIOLATION, "a broker keeps {MAX_USERS} users at most");
        }
        drop(known);

        let entries: Vec<_> = changes.iter().map(entry).collect();
        broker.with_room(|| update.write(&entries))?;
        if broker.cluster.is_some() {
            return Ok(());
        }
        let mut known = self.by_name.write();
        for (user, hash, credential) in changes.iter().cloned() {
            let credentials = known.entry(user.clone()).or_default();
            match credential {
                Some(credential) => credentials.insert(hash, credential),
                None => credentials.remove(&hash),
            };
            if credentials.is_empty() {
                known.remove(&user);
            }
        }
        Ok(())
    }
}

fn check_name(user: &str) -> Result<(), Refusal> {
    if user.is_empty() || user.len() > MAX_NAME_BYTES {
        refuse!(UNACCEPTABLE_CREDENTIAL, "a user's name must have 1 to {MAX_NAME_BYTES} bytes");
    }
    Ok(())
}

pub(super) fn entry((user, hash, credential): &UserChange) -> (String, Option<Bytes>) {
    let stored = credential.clone().map(|credential| Stored {
        user: user.clone(),
        mechanism: hash.code(),
        iterations: credential.iterations,
        salt: credential.salt,
        stored_key: credential.stored_key,
        server_key: credential.server_key,
    });
    (format!("{PREFIX}{}/{user}", Mechanism::Scram(*hash)), stored.as_ref().map(metadata::encode))
}

impl Broker {
    /// Every stored password, in order of user.
    pub fn users(&self) -> Vec<UserCredential> {
        let known = self.users.by_name.read();
        let each = known.iter().flat_map(|(user, credentials)| {
            credentials.iter().map(|(&hash, credential)| UserCredential {
                user: user.clone(),
                hash,
                iterations: credential.iterations,
            })
        });
        each.collect()
    }

    /// Makes the user, or replaces its password for one mechanism. It waits for the disk.
    pub fn set_password(&self, user: &str, password: &SaltedPassword) -> Result<(), Refusal> {
        self.users.change(self, vec![Users::setting(user, password)?])
    }

    /// Removes the user's password for one mechanism. It waits for the disk.
    pub fn remove_password(&self, user: &str, hash: Hash) -> Result<(), Refusal> {
        self.users.change(self, vec![self.users.removal(user, hash)?])
    }
}
