//! Taking over the ACLs and SCRAM users in the metadata log that a Kafka broker left.
//!
//! That happens once. From then on they are ours to keep, so one that is removed stays removed.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;

use bytes::Bytes;
use kafka_proto::{Confidential, Message, Str, Uuid};
use security::sasl::{Credential, Hash};
use serde::Serialize;

use super::{Acl, Operation, PatternType, Permission, ResourceType, acls, users};
use crate::metadata::{self, MetadataStore};
use crate::topics::{KafkaMetadata, only_version_0};
use crate::{Config, OpenError};

const ADOPTED: &str = "broker/access-adopted";
/// A write is one batch, which must fit a segment.
const ENTRIES_PER_WRITE: usize = 500;

const CREDENTIAL: u8 = 11;
const ACL: u8 = 18;
const REMOVE_ACL: u8 = 19;
const REMOVE_CREDENTIAL: u8 = 22;

kafka_proto::wire_structs! {
    struct AclRecord {
        id: Uuid,
        resource_type: i8,
        resource_name: Str,
        pattern_type: i8,
        principal: Str,
        host: Str,
        operation: i8,
        permission: i8,
    }

    struct RemoveAclRecord {
        id: Uuid,
    }

    struct CredentialRecord {
        user: Str,
        mechanism: i8,
        salt: Bytes,
        stored_key: Confidential,
        server_key: Confidential,
        iterations: i32,
    }

    struct RemoveCredentialRecord {
        user: Str,
        mechanism: i8,
    }
}
only_version_0!(AclRecord, RemoveAclRecord, CredentialRecord, RemoveCredentialRecord);

#[derive(Serialize)]
struct Adopted {
    acls: usize,
    passwords: usize,
}

/// The ACLs and the credentials that Kafka's records come to.
#[derive(Debug, Default)]
pub(crate) struct KafkaAccess {
    acls: HashMap<Uuid, Acl>,
    credentials: BTreeMap<(Str, Hash), Credential>,
}

impl KafkaAccess {
    /// It passes over the kinds of record that are about something else.
    pub(crate) fn apply(
        &mut self,
        kind: u8,
        body: &Bytes,
        version: i16,
    ) -> Result<(), Box<dyn Error>> {
        let hash = |code| Hash::from_code(code).ok_or("a user has an unknown SCRAM mechanism");
        match kind {
            ACL => {
                let record = AclRecord::decode(body, version)?;
                let id = record.id;
                self.acls.insert(id, record.into_acl().ok_or("an ACL has an unknown term")?);
            }
            REMOVE_ACL => drop(self.acls.remove(&RemoveAclRecord::decode(body, version)?.id)),
            CREDENTIAL => {
                let record = CredentialRecord::decode(body, version)?;
                let credential = Credential::from_parts(
                    record.salt.to_vec(),
                    record.iterations.try_into()?,
                    record.stored_key.expose().to_vec(),
                    record.server_key.expose().to_vec(),
                );
                self.credentials.insert((record.user, hash(record.mechanism)?), credential);
            }
            REMOVE_CREDENTIAL => {
                let record = RemoveCredentialRecord::decode(body, version)?;
                self.credentials.remove(&(record.user, hash(record.mechanism)?));
            }
            _ => {}
        }
        Ok(())
    }
}

impl AclRecord {
    fn into_acl(self) -> Option<Acl> {
        Some(Acl {
            resource_type: ResourceType::from_code(self.resource_type)?,
            name: self.resource_name.into(),
            pattern_type: PatternType::from_code(self.pattern_type)?,
            principal: self.principal.into(),
            host: self.host.into(),
            operation: Operation::from_code(self.operation)?,
            permission: Permission::from_code(self.permission)?,
        })
    }
}

/// No limit applies here, since an ACL that was left out could be a denial.
pub(crate) fn adopt(config: &Config, node_id: i32, store: &MetadataStore) -> Result<(), OpenError> {
    if store.get(ADOPTED).is_some() {
        return Ok(());
    }
    let dir = KafkaMetadata::dir(&config.data_dir);
    let KafkaAccess { acls, credentials } =
        match KafkaMetadata::try_read(&*config.fs, &dir, node_id) {
            Ok(Some(kafka)) => kafka.access,
            Ok(None) => return Ok(()),
            Err(error) if config.settings.authorizer => {
                let reason = format!(
                    "cannot learn Kafka's ACLs and users: {error}; to do without them, move this \
                 directory away and add them again"
                );
                return Err(OpenError::file(dir, reason));
            }
            Err(error) => {
                tracing::warn!("cannot learn ACLs and users from {}: {error}", dir.display());
                return Ok(());
            }
        };
    let found = Adopted { acls: acls.len(), passwords: credentials.len() };
    let passwords = (credentials.into_iter())
        .map(|((user, hash), credential)| users::entry(&(user.into(), hash, Some(credential))))
        .filter(|(key, _)| store.get(key).is_none());
    // The mark comes last, so after a crash the next start does it all again.
    let entries: Vec<_> = (acls.values().map(|acl| acls::entry(acl, true)).chain(passwords))
        .chain([(ADOPTED.to_owned(), Some(metadata::encode(&found)))])
        .collect();
    for entries in entries.chunks(ENTRIES_PER_WRITE) {
        store.write(entries).map_err(|refusal| OpenError::file(&config.data_dir, refusal))?;
    }
    if found.acls + found.passwords > 0 {
        let Adopted { acls, passwords } = found;
        tracing::info!("took over {acls} ACLs and {passwords} SCRAM passwords from Kafka");
    }
    Ok(())
}
