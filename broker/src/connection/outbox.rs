//! Replies on their way to the socket.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_proto::frame::{self, RequestHeader};
use kafka_proto::messages::ApiVersionsResponse;
use kafka_proto::{EncodeError, ErrorCode, Response};
use log_store::FileRange;
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::Lease;
use crate::partition::Crowded;
use crate::{Partition, threads};

/// Once a lane has sent this much from files, its other connections get a turn before the next
/// range. One range goes on until it ends or the socket is full.
const LANE_TURN_BYTES: usize = 1 << 20;

/// The records of a response that are sent straight from their files, in order.
#[derive(Default)]
pub(crate) struct Ranges {
    pub(crate) ranges: Vec<(Partition, FileRange)>,
    /// Whether some may have left the page cache.
    pub(crate) may_be_cold: bool,
    /// For the records that were copied into the response instead.
    pub(crate) copies: Option<Lease>,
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
    /// It covers a reply until the socket has been tried.
    pub(super) copies: Option<Lease>,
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
        Ranges { ranges, may_be_cold, copies }: Ranges,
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
        self.copies = copies;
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

    /// A frame with no header.
    pub(super) fn put_bare(&mut self, message: &[u8]) {
        self.bytes.put_u32(message.len() as u32);
        self.bytes.put_slice(message);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.ranges.is_empty()
    }

    pub(super) fn has_ranges(&self) -> bool {
        !self.ranges.is_empty()
    }

    /// The memory that it has filled, for an outbox that has sent nothing.
    pub(super) fn held_bytes(&self) -> usize {
        self.bytes.len() + self.ranges.len() * size_of::<(usize, Partition, FileRange)>()
    }

    /// Readies it for more, once it is empty. Memory that one large reply needed is not kept.
    pub(super) fn reset(&mut self, was_large: bool) {
        (self.sent, self.may_be_cold) = (0, false);
        if was_large {
            (self.bytes, self.ranges) = Default::default();
        }
    }

    /// Runs `work` on a thread that may read this outbox's ranges.
    pub(super) async fn with_files<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Self) -> T + Send + 'static,
    ) -> T {
        let (may_be_cold, mut moved) = (self.may_be_cold, std::mem::take(self));
        let work = move || (work(&mut moved), moved);
        let outcome;
        (outcome, *self) = match may_be_cold {
            true => threads::blocking(work).await,
            false => threads::errand(work).await,
        };
        outcome
    }

    /// Sends until all is sent, the socket is full, the turn is over, or a partition has too many
    /// readers.
    pub(super) fn send(&mut self, socket: &TcpStream) -> io::Result<Option<Crowded>> {
        let mut allowance = if threads::is_on_lane() { LANE_TURN_BYTES } else { usize::MAX };
        while allowance > 0 {
            if let bytes @ [_, ..] = self.before_range() {
                let sent = match self.ranges.is_empty() {
                    true => socket.try_write(bytes)?,
                    false => socket.try_io(Interest::WRITABLE, || {
                        platform::send_more(socket.as_fd(), bytes)
                    })?,
                };
                self.pass_bytes(sent);
                continue;
            }
            let Some((_, (partition, range))) = self.ranges.front() else { break };
            let send = || range.send_to(socket.as_fd(), self.range_sent);
            let sent = match partition.reading(|| socket.try_io(Interest::WRITABLE, send)) {
                Ok(sent) => sent?,
                Err(crowded) => return Ok(Some(crowded)),
            };
            allowance = allowance.saturating_sub(sent);
            self.pass_range(sent);
        }
        Ok(None)
    }

    /// Takes up to `most` bytes off the front, and fewer if a partition has too many readers.
    pub(super) fn take(&mut self, most: usize) -> io::Result<(Vec<u8>, Option<Crowded>)> {
        let mut chunk = Vec::with_capacity(if self.has_ranges() { most } else { 0 });
        while let (start, room @ 1..) = (chunk.len(), most - chunk.len()) {
            if let bytes @ [_, ..] = self.before_range() {
                chunk.extend_from_slice(&bytes[..bytes.len().min(room)]);
                self.pass_bytes(chunk.len() - start);
                continue;
            }
            let Some((_, (partition, range))) = self.ranges.front() else { break };
            let read = || {
                chunk.resize(start + room.min(range.len() - self.range_sent), 0);
                range.read_into(&mut chunk[start..], self.range_sent)
            };
            match partition.reading(read) {
                Ok(read) => read?,
                Err(crowded) => return Ok((chunk, Some(crowded))),
            }
            self.pass_range(chunk.len() - start);
        }
        Ok((chunk, None))
    }

    fn before_range(&self) -> &[u8] {
        &self.bytes[..self.ranges.front().map_or(self.bytes.len(), |(at, _)| at - self.sent)]
    }

    fn pass_bytes(&mut self, count: usize) {
        self.bytes.advance(count);
        self.sent += count;
    }

    fn pass_range(&mut self, count: usize) {
        self.range_sent += count;
        if self.ranges.pop_front_if(|(_, (_, range))| range.len() == self.range_sent).is_some() {
            self.range_sent = 0;
        }
    }
}
