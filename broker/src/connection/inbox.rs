//! Cuts the bytes that arrive on a connection into frames.

use std::io;

use bytes::{Bytes, BytesMut};
use kafka_proto::{DecodeError, frame};
use tokio::io::Interest;
use tokio::net::TcpStream;

/// The least room offered to a read, beyond the frame that is expected.
const MIN_READ_BYTES: usize = 4 << 10;
/// The largest buffer that is kept while it is empty.
const MAX_KEPT_BYTES: usize = 2 * MIN_READ_BYTES;
/// Below this size, a read has room for as many frames as a producer keeps in flight. Above it,
/// moving a part of one to the next buffer would cost more than the system calls that are saved.
const LARGE_FRAME_BYTES: usize = 32 << 10;
const FRAMES_A_READ: usize = 6;
/// The most room made for a frame on the strength of its length field alone.
const MAX_TRUSTED_BYTES: usize = 2 << 20;
/// How far to read ahead of a request that is being answered.
const MAX_READ_AHEAD_BYTES: usize = 64 << 10;

pub(super) struct Inbox {
    buffer: BytesMut,
    max_frame_bytes: usize,
    /// The size of the last frame, which is the best guess at the next.
    last_frame_bytes: usize,
    /// The most room that the buffer has had. It holds all of that, however little is left.
    held_bytes: usize,
}

impl Inbox {
    pub(super) fn new(max_frame_bytes: usize) -> Self {
        Self { buffer: BytesMut::new(), max_frame_bytes, last_frame_bytes: 0, held_bytes: 0 }
    }

    /// The next frame, if all of it is here. It shares the buffer's memory, so a produced batch is
    /// never copied.
    pub(super) fn next_frame(&mut self) -> Result<Option<Bytes>, DecodeError> {
        let frame = frame::split(&mut self.buffer, self.max_frame_bytes)?;
        if let Some(frame) = &frame {
            self.last_frame_bytes = frame::PREFIX_LEN + frame.len();
            // The memory then goes with its frames, and a quiet connection holds none of it.
            if self.buffer.is_empty() && self.held_bytes > MAX_KEPT_BYTES {
                (self.buffer, self.held_bytes) = (BytesMut::new(), 0);
            }
        }
        Ok(frame)
    }

    /// Waits for more bytes, and says whether they came or the client has finished.
    pub(super) async fn fill(&mut self, socket: &TcpStream) -> io::Result<bool> {
        loop {
            socket.readable().await?;
            self.make_room();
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

    fn make_room(&mut self) {
        let (arrived, capacity) = (self.buffer.len(), self.buffer.capacity());
        let announced = self.buffer.first_chunk().and_then(|&prefix| {
            Some(frame::PREFIX_LEN + frame::length(prefix, self.max_frame_bytes).ok()?)
        });
        let frame_bytes = announced.unwrap_or(self.last_frame_bytes);
        let trusted = frame_bytes.min(MAX_TRUSTED_BYTES.max(2 * arrived));
        // A huge frame fills each buffer before it gets one of twice the size.
        let is_huge = announced.is_some_and(|bytes| bytes > MAX_TRUSTED_BYTES);
        if arrived < capacity && (trusted <= capacity || is_huge) {
            return;
        }
        let wanted = match frame_bytes {
            ..LARGE_FRAME_BYTES => (FRAMES_A_READ * frame_bytes).max(arrived + MIN_READ_BYTES),
            _ => trusted.max(arrived) + MIN_READ_BYTES,
        };
        self.buffer.reserve(wanted - arrived);
        self.held_bytes = self.held_bytes.max(self.buffer.capacity());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Moves what fits of `stream` in, as a read would, and gives the size of the buffer.
    fn read(inbox: &mut Inbox, stream: &mut &[u8], at_most: usize) -> usize {
        inbox.make_room();
        let room = inbox.buffer.capacity() - inbox.buffer.len();
        assert!(room > 0, "a read with no room would look like the end of the stream");
        inbox
            .buffer
            .extend_from_slice(stream.split_off(..room.min(at_most).min(stream.len())).unwrap());
        inbox.buffer.capacity()
    }

    fn framed(len: usize) -> Vec<u8> {
        [&(len as u32).to_be_bytes()[..], &vec![len as u8; len]].concat()
    }

    #[test]
    fn frames_of_any_sizes_come_out_whole_however_they_arrive() {
        let mut rng = fastrand::Rng::with_seed(3);
        let sizes = [0, 1, 170, 4092, 4096, 16_400, 32_764, 300_000, 2_097_148, 5_000_000];
        let sent: Vec<usize> = (0..80).map(|_| rng.choice(sizes).unwrap()).collect();
        let stream = sent.iter().map(|&len| framed(len)).collect::<Vec<_>>().concat();
        let (mut inbox, mut rest, mut received) = (Inbox::new(usize::MAX), &stream[..], Vec::new());
        while !rest.is_empty() {
            read(&mut inbox, &mut rest, rng.choice([1, 3, 1500, 65_536, usize::MAX]).unwrap());
            while let Some(frame) = inbox.next_frame().unwrap() {
                assert!(frame == framed(frame.len())[frame::PREFIX_LEN..]);
                received.push(frame.len());
            }
        }
        assert_eq!(received, sent);
    }

    #[test]
    fn frames_like_the_last_take_one_read_each_and_leave_no_buffer_behind() {
        for len in [3000, 16_400, 300_000] {
            let (mut inbox, frame) = (Inbox::new(usize::MAX), framed(len));
            let mut first = &frame[..];
            while inbox.next_frame().unwrap().is_none() {
                read(&mut inbox, &mut first, usize::MAX);
            }
            read(&mut inbox, &mut &frame[..], usize::MAX);
            assert_eq!(inbox.next_frame().unwrap().unwrap().len(), len);
            assert_eq!(inbox.buffer.capacity(), 0);
        }
    }

    #[test]
    fn a_small_frame_after_a_large_one_leaves_no_buffer_behind() {
        let mut inbox = Inbox::new(usize::MAX);
        for len in [1_000_000, 20] {
            let mut rest = &framed(len)[..];
            while inbox.next_frame().unwrap().is_none() {
                read(&mut inbox, &mut rest, usize::MAX);
            }
        }
        assert_eq!(inbox.buffer.capacity(), 0);
    }

    #[test]
    fn a_length_is_believed_only_as_far_as_bytes_bear_it_out() {
        let (mut inbox, frame) = (Inbox::new(usize::MAX), framed(40_000_000));
        let mut rest = &frame[..];
        while !rest.is_empty() {
            let arrived = frame.len() - rest.len();
            let capacity = read(&mut inbox, &mut rest, 100_000);
            assert!(
                capacity <= (2 * arrived).max(MAX_TRUSTED_BYTES) + MIN_READ_BYTES,
                "at {arrived}"
            );
        }
    }
}
