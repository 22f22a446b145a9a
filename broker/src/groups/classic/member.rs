//! A member of a classic group, and how members agree on a protocol.

use std::cmp::Reverse;
use std::time::Instant;

use bytes::Bytes;
use kafka_proto::messages::join_group::RequestProtocol;
use kafka_proto::messages::{JoinGroupResponse, SyncGroupResponse};
use kafka_proto::{ErrorCode, Str};
use tokio::sync::oneshot;

use super::{refuse_join, refuse_sync};
use crate::groups::record::ClassicMemberValue;
use crate::groups::{Turn, millis};

/// Clients offer a handful, and comparing them takes the square of their number.
pub(in crate::groups) const MAX_PROTOCOLS: usize = 64;

#[derive(Debug, Default)]
pub(in crate::groups) struct Member {
    pub(in crate::groups) instance_id: Option<Str>,
    pub(in crate::groups) client_id: Str,
    pub(in crate::groups) client_host: Str,
    pub(in crate::groups) rebalance_timeout_ms: i32,
    pub(in crate::groups) session_timeout_ms: i32,
    /// In order of preference.
    pub(in crate::groups) protocols: Vec<RequestProtocol>,
    pub(in crate::groups) assignment: Bytes,
    pub(super) expires_at: Option<Instant>,
    pub(super) parked_join: Option<oneshot::Sender<JoinGroupResponse>>,
    pub(super) parked_sync: Option<oneshot::Sender<SyncGroupResponse>>,
    /// It is in this generation, and has not asked for its share yet.
    pub(super) owes_sync: bool,
}

impl Member {
    pub(super) fn apply(&mut self, stored: ClassicMemberValue, protocol: Str) {
        let chosen = RequestProtocol::default().name(protocol).metadata(stored.subscription);
        if !self.protocols.contains(&chosen) {
            self.protocols = vec![chosen];
        }
        self.instance_id = stored.instance_id;
        self.client_id = stored.client_id;
        self.client_host = stored.client_host;
        self.session_timeout_ms = stored.session_timeout_ms;
        self.rebalance_timeout_ms = match stored.rebalance_timeout_ms {
            -1 => stored.session_timeout_ms,
            given => given,
        };
        self.assignment = stored.assignment;
    }

    pub(super) fn renew_session(&mut self, now: Instant) {
        self.expires_at = Some(now + millis(self.session_timeout_ms));
    }

    /// A member that waits for us cannot send heartbeats, and does not have to.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.expires_at.filter(|_| self.parked_join.is_none() && self.parked_sync.is_none())
    }

    /// Fails whatever request the member has waiting.
    pub(super) fn dismiss(&mut self, turn: &mut Turn<'_>, id: &Str, code: ErrorCode) {
        let join = self.parked_join.take().map(|to| refuse_join(to, id, code));
        let sync = self.parked_sync.take().map(|to| refuse_sync(to, code));
        for reply in join.into_iter().chain(sync) {
            turn.reply(reply);
            self.renew_session(turn.now());
        }
    }

    /// About what it takes in memory, less its assignment.
    pub(super) fn weight(&self) -> usize {
        let names = self.client_id.len() + self.instance_id.as_deref().map_or(0, str::len);
        let protocols = self.protocols.iter().map(|own| own.name.len() + own.metadata.len());
        2 * size_of::<Self>() + names + protocols.sum::<usize>()
    }
}

/// Whether every member supports one of the protocols on offer.
pub(in crate::groups) fn shares_protocol<'a>(
    offered: &[RequestProtocol],
    members: impl Iterator<Item = &'a [RequestProtocol]> + Clone,
) -> bool {
    offered.iter().any(|protocol| all_support(&protocol.name, members.clone()))
}

/// Each member votes for the first of its protocols that all support.
pub(in crate::groups) fn vote<'a>(
    members: impl Iterator<Item = &'a [RequestProtocol]> + Clone,
) -> Option<Str> {
    let names = members.clone().next()?.iter().map(|protocol| &protocol.name);
    let mut tally: Vec<(&Str, usize)> =
        names.filter(|name| all_support(name, members.clone())).map(|name| (name, 0)).collect();
    for protocols in members {
        let place_of =
            |own: &RequestProtocol| tally.iter().position(|(name, _)| own.name == **name);
        let choice = protocols.iter().find_map(place_of)?;
        tally[choice].1 += 1;
    }
    tally.into_iter().min_by_key(|&(_, votes)| Reverse(votes)).map(|(name, _)| name.clone())
}

fn all_support<'a>(name: &Str, mut members: impl Iterator<Item = &'a [RequestProtocol]>) -> bool {
    members.all(|protocols| protocols.iter().any(|protocol| protocol.name == *name))
}
