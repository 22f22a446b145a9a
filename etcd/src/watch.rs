//! A watch on one member, which is probed meanwhile.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use cluster::store::{Change, Reply, Revision, StoreError, Watch};
use http_body_util::BodyExt;
use hyper::Response;
use hyper::body::Incoming;
use tokio::task::JoinSet;

use crate::failure::{Failure, Kind};
use crate::member::{Connection, Encoded, MAX_MESSAGE_BYTES, Member};
use crate::members::Members;
use crate::messages::{Events, Page, Probe, Streamed, WatchRequest};
use crate::prefix::Prefix;

const PROBE_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Changes {
    members: Arc<Members>,
    index: usize,
    lines: Lines,
    revisions: Revisions,
    /// One task, which ends when the member is no longer to be relied on.
    prober: JoinSet<Failure>,
}

pub(crate) async fn open(
    members: Arc<Members>,
    prefix: Prefix,
    after: Revision,
) -> Result<Changes, StoreError> {
    // This finds a member that works, and renews the token.
    let probe = Encoded::new(&Probe { key: prefix.key("") });
    let (index, now) = members.race::<Page>(probe.clone()).await?;
    if now.header.revision < after {
        // etcd has been restored from a backup, and would be silent until it got this far again.
        return Err(StoreError::Compacted);
    }
    let (key, range_end) = prefix.range();
    // One revision early: older servers let a watch start at the very revision that they have
    // compacted to, and leave out what that one removed.
    let create =
        WatchRequest::Create { key, range_end, start_revision: after.max(1), fragment: true };
    let opened =
        members.all()[index].stream(&Encoded::new(&create), members.token().as_ref()).await;
    let (connection, response) = opened.inspect_err(|failure| members.note(index, failure))?;

    let mut prober = JoinSet::new();
    prober.spawn(keep_probing(Arc::clone(&members), index, probe));
    let lines = Lines { _connection: connection, response, buffer: BytesMut::new(), searched: 0 };
    Ok(Changes { members, index, lines, revisions: Revisions::new(prefix, after), prober })
}

/// A member that is paused, or cut off from the others, keeps its connections open.
async fn keep_probing(members: Arc<Members>, index: usize, probe: Encoded) -> Failure {
    loop {
        tokio::time::sleep(PROBE_INTERVAL).await;
        if let Err(failure) = members.call::<Page>(index, &probe).await {
            return failure;
        }
    }
}

impl Changes {
    async fn receive(&mut self) -> Result<Vec<Change>, StoreError> {
        let member = &self.members.all()[self.index];
        loop {
            let message = tokio::select! {
                biased;
                message = self.lines.next(member) => message,
                failure = self.prober.join_next() => Err(match failure {
                    Some(Ok(failure)) => failure,
                    _ => Failure::new(Kind::Unknown, &member.url, "the watch has ended"),
                }),
            };
            let message = message.inspect_err(|failure| self.members.note(self.index, failure))?;
            if message.compact_revision > 0 {
                return Err(StoreError::Compacted);
            }
            if message.canceled {
                let reason = format!("it ended the watch: {}", message.cancel_reason);
                // The probe was let in, so a refusal is more likely of the token than of the user.
                return Err(StoreError::Unavailable(
                    Failure::said(&member.url, &reason, Kind::Unknown).text,
                ));
            }
            let whole = self.revisions.add(message);
            if self.revisions.held_bytes() > MAX_MESSAGE_BYTES {
                // A snapshot gets past such a revision in pages.
                return Err(StoreError::Compacted);
            }
            if !whole.is_empty() {
                return Ok(whole);
            }
        }
    }
}

impl Watch for Changes {
    fn next(&mut self) -> Reply<'_, Vec<Change>> {
        Box::pin(self.receive())
    }
}

/// The gateway writes one message a line.
struct Lines {
    _connection: Connection,
    response: Response<Incoming>,
    buffer: BytesMut,
    /// So much of the buffer has no end of a line.
    searched: usize,
}

impl Lines {
    async fn next(&mut self, member: &Member) -> Result<Events, Failure> {
        let failed = |cause| Failure::new(Kind::Unknown, &member.url, cause);
        let length = loop {
            if let Some(at) = self.buffer[self.searched..].iter().position(|&byte| byte == b'\n') {
                break self.searched + at + 1;
            }
            self.searched = self.buffer.len();
            if self.searched > MAX_MESSAGE_BYTES {
                return Err(failed("a message of the watch is over 32 MiB"));
            }
            match self.response.body_mut().frame().await {
                Some(Ok(frame)) => self.buffer.extend(frame.into_data().ok()),
                Some(Err(_)) => return Err(failed("the watch's connection was lost")),
                None if self.buffer.is_empty() => return Err(failed("it ended the watch")),
                // An error comes without an end of line.
                None => break self.buffer.len(),
            }
        };
        self.searched = 0;
        let line = self.buffer.split_to(length);
        member.decode(self.response.status(), &line).map(|Streamed { result }| result)
    }
}

/// Puts fragments together, so that no revision is given out in part.
struct Revisions {
    prefix: Prefix,
    after: Revision,
    held: Vec<Change>,
}

impl Revisions {
    fn new(prefix: Prefix, after: Revision) -> Self {
        Self { prefix, after, held: Vec::new() }
    }

    /// Gives the revisions that are now whole.
    fn add(&mut self, message: Events) -> Vec<Change> {
        let changes = message.events.into_iter().filter_map(|event| self.prefix.change(event));
        self.held.extend(changes.filter(|change| change.revision > self.after));
        let open = self.held.last().filter(|_| message.fragment).map(|change| change.revision);
        let whole = self.held.partition_point(|change| Some(change.revision) != open);
        self.held.drain(..whole).collect()
    }

    fn held_bytes(&self) -> usize {
        let size = |c: &Change| c.key.len() + c.value.as_ref().map_or(0, |value| value.len());
        self.held.iter().map(size).sum()
    }
}
