//! Cuts the bytes that arrive on a connection into frames.

use std::io;

use bytes::{Bytes, BytesMut};
use kafka_proto::{DecodeError, frame};
use tokio::io::Interest;
use tokio::net::TcpStream;

/// The least room offered to a read.
const MIN_READ_BYTES: usize = 4 << 10;
/// The most room made for a frame on the strength of its length field alone.
const MAX_TRUSTED_BYTES: usize = 2 << 20;
/// How far to read ahead of a request that is being answered.
const MAX_READ_AHEAD_BYTES: usize = 64 << 10;

pub(super) struct Inbox {
    buffer: BytesMut,
    max_frame_bytes: usize,
}

impl Inbox {
    pub(super) fn new(max_frame_bytes: usize) -> Self {
        Self { buffer: BytesMut::new(), max_frame_bytes }
    }

    /// The next frame, if all of it is here. It shares the buffer's memory, so a produced batch is
    /// never copied.
    pub(super) fn next_frame(&mut self) -> Result<Option<Bytes>, DecodeError> {
        frame::split(&mut self.buffer, self.max_frame_bytes)
    }

    /// Waits for more bytes, and says whether they came or the client has finished.
    pub(super) async fn fill(&mut self, socket: &TcpStream) -> io::Result<bool> {
        loop {
            socket.readable().await?;
            self.buffer.reserve(self.room_wanted());
            let room = self.buffer.capacity() - self.buffer.len();
            let mut read = None;
            // A read that leaves room has emptied the socket. Reporting it as "would block" spares
            // the system call that would find that out.
            let outcome = socket.try_io(Interest::READABLE, || {
                match *read.insert(socket.try_read_buf(&mut self.buffer)?) {
                    bytes if 0 < bytes && bytes < room => Err(io::ErrorKind::WouldBlock.into()),
                    _ => Ok(()),
                }
            });
            match (read, outcome) {
                (Some(bytes), _) => return Ok(bytes > 0),
                (None, Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {
                    return Err(error);
                }
                (None, _) => {}
            }
        }
    }

    /// Resolves if the client goes away. Whatever it sends first is kept for later.
    pub(super) async fn closed(&mut self, socket: &TcpStream) {
        while self.buffer.len() < MAX_READ_AHEAD_BYTES {
            if !self.fill(socket).await.unwrap_or(false) {
                return;
            }
        }
        std::future::pending().await
    }

    fn room_wanted(&self) -> usize {
        let arrived = self.buffer.len();
        let frame_len = self.buffer.first_chunk().and_then(|&prefix| {
            Some(frame::PREFIX_LEN + frame::length(prefix, self.max_frame_bytes).ok()?)
        });
        match frame_len {
            Some(len) if len > arrived => {
                let has_room = self.buffer.capacity() > arrived && len > MAX_TRUSTED_BYTES;
                if has_room { 0 } else { (len - arrived).min(arrived.max(MAX_TRUSTED_BYTES)) }
            }
            _ => MIN_READ_BYTES,
        }
    }
}
