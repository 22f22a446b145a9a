//! Replies on their way to the socket.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use kafka_proto::frame::{self, RequestHeader};
use kafka_proto::messages::ApiVersionsResponse;
use kafka_proto::{EncodeError, ErrorCode, Response};
use log_store::FileRange;
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::Hangup;
use crate::partition::Crowded;
use crate::{Partition, threads};

/// A buffer that grew past this for one large reply is not kept for the next.
const KEEP_BYTES: usize = 64 << 10;
/// Once a lane has sent this much from files, its other connections get a turn before the next
/// range. One range goes on until it ends or the socket is full.
const LANE_TURN_BYTES: usize = 1 << 20;

/// The records of a response that are sent straight from their files, in order.
#[derive(Default)]
pub(crate) struct Ranges {
    pub(crate) ranges: Vec<(Partition, FileRange)>,
    /// Whether some may have left the page cache.
    pub(crate) may_be_cold: bool,
}

/// Encoded replies, and the file ranges that belong in them.
#[derive(Default)]
pub(crate) struct Outbox {
    bytes: BytesMut,
    /// How many bytes have left the front of `bytes` since it was last empty.
    sent: usize,
    /// Each range, and how many bytes come before it, counting those that have been sent.
    ranges: VecDeque<(usize, (Partition, FileRange))>,
    /// How much of the first range has been sent.
    range_sent: usize,
    /// The first error in the latest reply.
    pub(super) latest_error: ErrorCode,
    may_be_cold: bool,
}

impl Outbox {
    pub(crate) fn put(
        &mut self,
        to: &RequestHeader,
        response: &impl Response,
    ) -> Result<(), EncodeError> {
        self.put_with_ranges(to, response, Ranges::default())
    }

    /// Refuses an ApiVersions request in version 0, which every client can read.
    pub(crate) fn put_unsupported_version(
        &mut self,
        to: &RequestHeader,
    ) -> Result<(), EncodeError> {
        let mut to = to.clone();
        to.api_version = 0;
        self.put(&to, &ApiVersionsResponse::unsupported_version())
    }

    pub(crate) fn put_with_ranges(
        &mut self,
        to: &RequestHeader,
        response: &impl Response,
        Ranges { ranges, may_be_cold }: Ranges,
    ) -> Result<(), EncodeError> {
        let (holes, error) = frame::encode_response_with_outcome(
            &mut self.bytes,
            to.correlation_id,
            to.api_version,
            response,
        )?;
        self.latest_error = error;
        assert_eq!(holes.len(), ranges.len(), "each hole has its range");
        self.ranges.extend(holes.iter().map(|hole| self.sent + hole.position).zip(ranges));
        self.may_be_cold |= may_be_cold;
        Ok(())
    }

    /// All that would be sent, for an outbox that has sent nothing. It waits for the disk.
    pub(crate) fn into_bytes(self) -> io::Result<Bytes> {
        let (mut whole, mut copied) = (Vec::new(), 0);
        for (at, (_, range)) in &self.ranges {
            whole.extend_from_slice(&self.bytes[copied..*at]);
            whole.extend_from_slice(&range.read().map_err(io::Error::other)?);
            copied = *at;
        }
        whole.extend_from_slice(&self.bytes[copied..]);
        Ok(whole.into())
    }

    /// Sends everything. It gives up on a client that takes nothing for `patience`.
    pub(super) async fn flush(
        &mut self,
        socket: &Arc<TcpStream>,
        patience: Duration,
    ) -> Result<(), Hangup> {
        let large = self.bytes.capacity() > KEEP_BYTES;
        while !self.bytes.is_empty() || !self.ranges.is_empty() {
            let outcome = if self.ranges.is_empty() {
                self.send(socket)
            } else {
                // The socket never blocks, but `sendfile` waits for pages that are not in memory.
                let (mut moved, socket) = (std::mem::take(self), Arc::clone(socket));
                let may_be_cold = moved.may_be_cold;
                let send = move || (moved.send(&socket), moved);
                let outcome;
                (outcome, *self) = match may_be_cold {
                    true => threads::blocking(send).await,
                    false => threads::errand(send).await,
                };
                outcome
            };
            match outcome {
                Err(Hangup::Socket(error)) if error.kind() == ErrorKind::WouldBlock => {
                    let writable = tokio::time::timeout(patience, socket.writable()).await;
                    writable.map_err(|_| io::Error::from(ErrorKind::TimedOut))??;
                }
                Err(hangup) => return Err(hangup),
                Ok(Some(crowded)) => crowded.eased().await,
                Ok(None) => {}
            }
        }
        (self.sent, self.may_be_cold) = (0, false);
        if large {
            self.bytes = BytesMut::new();
        }
        Ok(())
    }

    /// Sends until all is sent, the socket is full, the turn is over, or a partition has too many
    /// readers.
    fn send(&mut self, socket: &TcpStream) -> Result<Option<Crowded>, Hangup> {
        let mut allowance = if threads::is_on_lane() { LANE_TURN_BYTES } else { usize::MAX };
        while allowance > 0 {
            let before_range =
                self.ranges.front().map_or(self.bytes.len(), |(at, _)| at - self.sent);
            if before_range > 0 {
                let bytes = &self.bytes[..before_range];
                let sent = match self.ranges.is_empty() {
                    true => socket.try_write(bytes)?,
                    false => socket.try_io(Interest::WRITABLE, || {
                        platform::send_more(socket.as_fd(), bytes)
                    })?,
                };
                self.bytes.advance(sent);
                self.sent += sent;
                continue;
            }
            let Some((_, (partition, range))) = self.ranges.front() else { return Ok(None) };
            let send = || range.send_to(socket.as_fd(), self.range_sent);
            let sent = match partition.reading(|| socket.try_io(Interest::WRITABLE, send)) {
                Ok(sent) => sent?,
                Err(crowded) => return Ok(Some(crowded)),
            };
            (self.range_sent, allowance) = (self.range_sent + sent, allowance.saturating_sub(sent));
            if self.range_sent == range.len() {
                self.ranges.pop_front();
                self.range_sent = 0;
            }
        }
        Ok(None)
    }
}
