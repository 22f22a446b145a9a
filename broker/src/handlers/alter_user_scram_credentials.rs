//! AlterUserScramCredentials (key 51). As in Kafka, a request changes each user once at most, so
//! passwords for both mechanisms take two. Connections that have logged in stay open.

use std::collections::BTreeMap;

use kafka_proto::messages::alter_user_scram_credentials::{RequestUpsertion, ResponseUser};
use kafka_proto::messages::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};
use kafka_proto::{ErrorCode, Str};
use security::sasl::{Hash, SaltedPassword};

use super::Context;
use crate::access::{Operation, UserChange, Users};
use crate::error::refuse;
use crate::{Broker, Refusal};

type Outcomes = BTreeMap<Str, Result<(), Refusal>>;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let outcomes: Outcomes = match cx.access().cluster(Operation::Alter) {
        Ok(()) => cx.broker.changing(|broker| alter(broker, request)).await,
        Err(code) => {
            let removed = request.deletions.into_iter().map(|asked| asked.name);
            let names = removed.chain(request.upsertions.into_iter().map(|asked| asked.name));
            names.map(|name| (name, Err(code.into()))).collect()
        }
    };
    AlterUserScramCredentialsResponse::default().results(outcomes.into_iter().map(
        |(name, outcome)| {
            let entry = ResponseUser::default().user(name);
            match outcome {
                Ok(()) => {
                    let (principal, user) = (&cx.session.principal, &entry.user);
                    tracing::info!("{principal} set or removed a password of {user}");
                    entry
                }
                Err(refusal) => entry.error_code(refusal.code()).error_message(refusal.message()),
            }
        },
    ))
}

fn alter(broker: &Broker, request: AlterUserScramCredentialsRequest) -> Outcomes {
    let removals = request.deletions.iter().map(|asked| {
        (
            &asked.name,
            hash(asked.mechanism).and_then(|hash| broker.users.removal(&asked.name, hash)),
        )
    });
    let settings = request.upsertions.iter().map(|asked| (&asked.name, setting(asked)));
    let mut planned = BTreeMap::<&Str, Result<UserChange, Refusal>>::new();
    for (name, change) in removals.chain(settings) {
        let twice = || Refusal::new(ErrorCode::DUPLICATE_RESOURCE, "the request changes it twice");
        let refuse_repeat = |earlier: &mut Result<_, _>| {
            if earlier.is_ok() {
                *earlier = Err(twice());
            }
        };
        planned.entry(name).and_modify(refuse_repeat).or_insert(change);
    }
    let changes = planned.values().flatten().cloned().collect();
    let stored = broker.users.change(broker, changes);
    planned.into_iter().map(|(name, change)| (name.clone(), change.and(stored.clone()))).collect()
}

fn setting(asked: &RequestUpsertion) -> Result<UserChange, Refusal> {
    let iterations = asked.iterations.try_into().unwrap_or(0);
    let (salt, salted) = (asked.salt.to_vec(), asked.salted_password.expose().to_vec());
    let password = SaltedPassword::from_parts(hash(asked.mechanism)?, salt, iterations, salted);
    Users::setting(&asked.name, &password)
}

fn hash(mechanism: i8) -> Result<Hash, Refusal> {
    match Hash::from_code(mechanism) {
        Some(hash) => Ok(hash),
        None => refuse!(UNSUPPORTED_SASL_MECHANISM, "there is no SCRAM mechanism {mechanism}"),
    }
}
