//! Fetch (key 1). From v13 topics go by id (KIP-516).
//!
//! A fetch that finds too little waits, and the commit that brings more wakes it. Records are
//! answered as ranges of segment files, which go to the socket without passing through us.
//!
//! A follower reads past the high watermark, and the offset that it asks for is how much it has.

mod interest;
mod plan;
mod session;

use std::sync::Arc;
use std::time::Duration;

use cluster::Member;
use kafka_proto::messages::common::READ_COMMITTED;
use kafka_proto::messages::fetch::ReplicaState;
use kafka_proto::messages::{FetchRequest, FetchResponse};
use log_store::Upto;
use tokio::time::Instant;

use self::interest::Interest;
use self::plan::{Answer, Plan, Source, Terms};
pub(crate) use self::session::FetchSessions;
use super::Context;
use crate::connection::Ranges;
use crate::threads;

pub(super) async fn handle(cx: &Context<'_>, request: FetchRequest) -> (FetchResponse, Ranges) {
    let max_wait = Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0));
    let max_bytes = usize::try_from(request.max_bytes).unwrap_or(0);
    let ReplicaState { replica_id, replica_epoch, .. } = request.replica_state;
    let follower = Member { node: replica_id.max(request.replica_id), incarnation: replica_epoch };
    let follower = cx.broker.cluster().filter(|_| follower.node >= 0).map(|_| follower);
    let mut terms = Terms {
        upto: match follower {
            Some(_) => Upto::End,
            None if request.isolation_level == READ_COMMITTED => Upto::LastStable,
            None => Upto::HighWatermark,
        },
        follower,
        min_bytes: usize::try_from(request.min_bytes).unwrap_or(0),
        max_bytes: max_bytes.min(cx.broker.config.settings.fetch_max_bytes),
        version: cx.version(),
    };
    let sessions = &cx.session.fetches;
    let mut session = match sessions.begin(cx, request) {
        Ok(session) => session,
        Err(code) => return (FetchResponse::default().error_code(code), Ranges::default()),
    };
    let interest = &mut session.interest;
    if max_wait.is_zero() || interest.is_empty() {
        terms.min_bytes = 0;
    }
    let (answer, source) = gather(cx, interest, terms, Instant::now() + max_wait).await;
    let response = interest.respond(answer.entries).session_id(sessions.end(session));
    (
        response,
        Ranges {
            ranges: answer.ranges,
            may_be_cold: source == Source::Disk,
            copies: answer.copies,
        },
    )
}

/// Looks until there is enough to answer with, or no time is left.
async fn gather(
    cx: &Context<'_>,
    interest: &mut Interest,
    mut terms: Terms,
    deadline: Instant,
) -> (Answer, Source) {
    loop {
        interest.follow_acls(cx);
        let plan = Plan { wanted: interest.due(), terms, memory: Arc::clone(&cx.broker.memory) };
        let source = plan.source();
        let answer = match source {
            Source::Nowhere => plan.read(false),
            Source::Memory => threads::errand(move || plan.read(true)).await,
            Source::Disk => threads::blocking(move || plan.read(true)).await,
        };
        match answer {
            Ok(Some(answer)) => return (answer, source),
            Err(crowded) => crowded.eased().await,
            Ok(None) if interest.begin_watch() => {}
            Ok(None) => tokio::select! {
                biased;
                () = cx.session.closing.cancelled() => terms.min_bytes = 0,
                () = tokio::time::sleep_until(deadline) => terms.min_bytes = 0,
                () = interest.changed() => {}
            },
        }
    }
}
