//! DescribeUserScramCredentials (key 50).

use std::collections::BTreeMap;

use kafka_proto::messages::describe_user_scram_credentials::{ResponseCredential, ResponseUser};
use kafka_proto::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};
use kafka_proto::{ErrorCode, Str};

use super::Context;
use crate::Broker;
use crate::access::Operation;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let response = DescribeUserScramCredentialsResponse::default();
    let named = request.users.into_iter().flatten().map(|user| user.name);
    match cx.access().cluster(Operation::Describe) {
        Ok(()) => cx.broker.blocking(|broker| response.results(describe(broker, named))).await,
        Err(code) => {
            let entries = named.map(|_| ResponseUser::default().error_code(code));
            response.error_code(code).results(entries)
        }
    }
}

/// The users that are named, or all if none is.
fn describe(broker: &Broker, named: impl Iterator<Item = Str>) -> Vec<ResponseUser> {
    let mut known = BTreeMap::<Str, Vec<_>>::new();
    for stored in broker.users() {
        let entry = ResponseCredential::default().mechanism(stored.hash.code());
        known
            .entry(stored.user.into())
            .or_default()
            .push(entry.iterations(stored.iterations as i32));
    }
    let mut mentions = BTreeMap::<Str, usize>::new();
    named.for_each(|name| *mentions.entry(name).or_default() += 1);
    if mentions.is_empty() {
        mentions.extend(known.keys().map(|name| (name.clone(), 1)));
    }
    let entries = mentions.into_iter().map(|(name, mentions)| {
        let entry = ResponseUser::default().user(&name);
        match (mentions, known.remove(&name)) {
            (1, Some(credentials)) => entry.credential_infos(credentials),
            (1, None) => entry
                .error_code(ErrorCode::RESOURCE_NOT_FOUND)
                .error_message("there is no such user"),
            _ => entry
                .error_code(ErrorCode::DUPLICATE_RESOURCE)
                .error_message("the request names the user twice"),
        }
    });
    entries.collect()
}
