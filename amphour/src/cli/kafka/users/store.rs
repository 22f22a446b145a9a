//! Reading and changing the users of a registry.

use anyhow::Result;
use kafka_client::{Client, Error, Target};
use kafka_proto::ErrorCode;
use kafka_proto::messages::DescribeUserScramCredentialsRequest;
use kafka_proto::messages::alter_user_scram_credentials::{
    AlterUserScramCredentialsRequest, RequestDeletion, RequestUpsertion,
};
use security::sasl::{Hash, SaltedPassword};

use crate::cli::kafka::registry::Registry;

/// One password of one user.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) user: String,
    pub(super) hash: Hash,
    pub(super) iterations: i64,
}

/// Every stored password, in order.
pub(super) async fn list(registry: &Registry) -> Result<Vec<Entry>> {
    let client = match registry {
        Registry::Cluster(client) => client,
        Registry::Directory(broker) => {
            let entries = broker.users().into_iter();
            return Ok(entries
                .map(|it| Entry { user: it.user, hash: it.hash, iterations: it.iterations.into() })
                .collect());
        }
    };
    // Null means all too, but Kafka never answers that if it has to refuse it.
    let request = DescribeUserScramCredentialsRequest::default().users(Some(Vec::new()));
    let users = client.ask(Target::AnyBroker, &request, |answer| {
        Error::check(answer.error_code, answer.error_message, || "cannot list the users".into())?;
        Ok(answer.results)
    });
    let mut entries = Vec::new();
    for found in users.await? {
        let subject = || format!("cannot describe user {}", found.user);
        Error::check(found.error_code, found.error_message, subject)?;
        entries.extend(found.credential_infos.iter().filter_map(|it| {
            let (user, hash) = (found.user.to_string(), Hash::from_code(it.mechanism)?);
            Some(Entry { user, hash, iterations: it.iterations.into() })
        }));
    }
    entries.sort();
    Ok(entries)
}

pub(super) async fn set(registry: &Registry, user: &str, password: SaltedPassword) -> Result<()> {
    let client = match registry {
        Registry::Cluster(client) => client,
        Registry::Directory(broker) => return Ok(broker.set_password(user, &password)?),
    };
    let change = RequestUpsertion::default()
        .name(user)
        .mechanism(password.hash.code())
        .iterations(password.iterations as i32)
        .salt(bytes::Bytes::from(password.salt))
        .salted_password(password.bytes);
    Ok(alter(client, user, AlterUserScramCredentialsRequest::default().upsertions([change]))
        .await?)
}

/// Says whether there was such a password.
pub(super) async fn remove(registry: &Registry, user: &str, hash: Hash) -> Result<bool> {
    let client = match registry {
        Registry::Cluster(client) => client,
        Registry::Directory(broker) => {
            let exists = broker.users().iter().any(|it| it.user == user && it.hash == hash);
            return Ok(exists.then(|| broker.remove_password(user, hash)).transpose()?.is_some());
        }
    };
    let change = RequestDeletion::default().name(user).mechanism(hash.code());
    let request = AlterUserScramCredentialsRequest::default().deletions([change]);
    match alter(client, user, request).await {
        Err(error) if error.code() == Some(ErrorCode::RESOURCE_NOT_FOUND) => Ok(false),
        outcome => Ok(outcome.map(|()| true)?),
    }
}

/// Kafka takes one change to a user in each request.
async fn alter(
    client: &Client,
    user: &str,
    request: AlterUserScramCredentialsRequest,
) -> kafka_client::Result<()> {
    let altered = client.ask(Target::Controller, &request, |answer| {
        answer.results.into_iter().try_for_each(|it| {
            Error::check(it.error_code, it.error_message, || format!("cannot change user {user}"))
        })
    });
    altered.await
}
