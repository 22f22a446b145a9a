//! Cuts the bytes that arrive on a connection into frames.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use kafka_proto::{DecodeError, frame};
use tokio::time::{Instant, timeout, timeout_at};

use super::memory::{FREE_BYTES, Lease, MAX_STALL, Memory};
use super::transport::at_once;
use super::{Hangup, Transport};

/// The least room offered to a read, beyond the frame that is expected. A length is believed only
/// once this much of its frame has come, or if the last frame was much the same.
const MIN_READ_BYTES: usize = 4 << 10;
/// Below this size, a read has room for as many frames as a producer keeps in flight. Above it,
/// moving a part of one to the next buffer would cost more than the system calls that are saved.
const LARGE_FRAME_BYTES: usize = 32 << 10;
const FRAMES_A_READ: usize = 6;
/// The most room made for a frame before its length is known.
const MAX_GUESS_BYTES: usize = 2 << 20;
/// Less than this in [`MAX_STALL`] is no progress.
const MIN_PROGRESS_BYTES: usize = 32 << 10;
/// By then a client has given up on its request.
const MAX_WAIT_FOR_MEMORY: Duration = Duration::from_secs(30);

pub(super) struct Inbox {
    buffer: BytesMut,
    pub(super) memory: Arc<Memory>,
    /// Unless the buffer is small.
    loan: Option<Loan>,
    pub(super) max_frame_bytes: usize,
    /// The size of the last frame, which is the best guess at the next.
    last_frame_bytes: usize,
    /// Whether the last frame keeps a lease for as long as it lives.
    pub(super) was_last_leased: bool,
}

/// The buffer's lease, and what has come of it since progress was last checked.
struct Loan {
    lease: Arc<Lease>,
    check_at: Instant,
    received: usize,
}

/// A frame keeps its buffer alive, and so the buffer's lease.
struct Leased {
    frame: Bytes,
    _lease: Arc<Lease>,
}

impl AsRef<[u8]> for Leased {
    fn as_ref(&self) -> &[u8] {
        &self.frame
    }
}

impl Inbox {
    pub(super) fn new(memory: Arc<Memory>, max_frame_bytes: usize) -> Self {
        let buffer = BytesMut::new();
        Self {
            buffer,
            memory,
            loan: None,
            max_frame_bytes,
            last_frame_bytes: 0,
            was_last_leased: false,
        }
    }

    pub(super) fn has_lease(&self) -> bool {
        self.loan.is_some()
    }

    /// The next frame, if all of it is here. It shares the buffer's memory, so a produced batch is
    /// never copied.
    pub(super) fn next_frame(&mut self) -> Result<Option<Bytes>, DecodeError> {
        let Some(frame) = frame::split(&mut self.buffer, self.max_frame_bytes)? else {
            return Ok(None);
        };
        self.last_frame_bytes = frame::PREFIX_LEN + frame.len();
        self.was_last_leased = self.has_lease();
        let Some(Loan { lease, .. }) = &self.loan else { return Ok(Some(frame)) };
        let frame = Bytes::from_owner(Leased { frame, _lease: Arc::clone(lease) });
        self.release_if_empty();
        Ok(Some(frame))
    }

    /// Waits for more of the next frame, and says whether it came or the client has finished.
    pub(super) async fn fill(&mut self, transport: &mut Transport) -> Result<bool, Hangup> {
        loop {
            watched(&mut self.loan, &self.memory, transport.readable()).await?;
            if let Err(bytes) = self.make_room(matches!(transport, Transport::Plain(_))) {
                // Boxed, so that no connection carries room for it.
                let lease = Box::pin(timeout(MAX_WAIT_FOR_MEMORY, self.memory.lease(bytes))).await;
                self.resize(bytes, Some(lease.map_err(|_| Hangup::NoMemory { bytes })?));
            }
            match watched(&mut self.loan, &self.memory, transport.read(&mut self.buffer)).await? {
                Some(bytes) => {
                    self.loan.iter_mut().for_each(|loan| loan.received += bytes);
                    return Ok(bytes > 0);
                }
                None => self.release_if_empty(),
            }
        }
    }

    /// Gives up the buffer's lease, if what has arrived needs none.
    pub(super) fn shrink(&mut self) {
        if self.has_lease() && self.buffer.len() < FREE_BYTES {
            self.resize(FREE_BYTES, None);
        }
    }

    /// Resolves if the client goes away. Whatever it sends first is kept for later.
    pub(super) async fn closed(&mut self, transport: &mut Transport) {
        while self.buffer.len() < MIN_READ_BYTES {
            let read = async {
                transport.readable().await?;
                if self.buffer.len() == self.buffer.capacity() {
                    self.resize(FREE_BYTES, None);
                }
                transport.read(&mut self.buffer).await
            };
            if let Ok(Some(0)) | Err(_) = read.await {
                return;
            }
        }
        std::future::pending().await
    }

    /// Makes room for a read, or says how much memory it must wait for.
    fn make_room(&mut self, may_guess: bool) -> Result<(), usize> {
        let (arrived, capacity) = (self.buffer.len(), self.buffer.capacity());
        let announced = self.buffer.first_chunk().and_then(|&prefix| {
            Some(frame::PREFIX_LEN + frame::length(prefix, self.max_frame_bytes).ok()?)
        });
        let believed = announced
            .filter(|&bytes| arrived >= MIN_READ_BYTES || bytes <= 2 * self.last_frame_bytes);
        // Whoever reads ahead may come to wait with a lease in hand, so only a few can.
        let reads_ahead = self.memory.is_plentiful();
        let guessed =
            (may_guess && reads_ahead && announced.is_none()).then_some(self.last_frame_bytes);
        let frame_bytes = believed.or(guessed.map(|bytes| bytes.min(MAX_GUESS_BYTES))).unwrap_or(0);
        if arrived < capacity && frame_bytes <= capacity {
            return Ok(());
        }
        let best = match frame_bytes {
            ..LARGE_FRAME_BYTES if reads_ahead => {
                (FRAMES_A_READ * frame_bytes).max(arrived + MIN_READ_BYTES)
            }
            _ => frame_bytes.max(arrived) + MIN_READ_BYTES,
        };
        if best <= FREE_BYTES {
            self.resize(best, None);
        } else if let Some(lease) = self.memory.try_lease(best) {
            self.resize(best, Some(lease));
        } else {
            // Whether it waits or not, it should hold nothing that it can do without.
            if arrived < FREE_BYTES {
                self.resize(FREE_BYTES, None);
            }
            return believed.filter(|&bytes| bytes > FREE_BYTES).map_or(Ok(()), Err);
        }
        Ok(())
    }

    fn resize(&mut self, bytes: usize, lease: Option<Lease>) {
        if lease.is_none() && self.loan.is_none() {
            // This can take the same memory again.
            return self.buffer.reserve(bytes - self.buffer.len());
        }
        let arrived = std::mem::replace(&mut self.buffer, BytesMut::with_capacity(bytes));
        self.buffer.extend_from_slice(&arrived);
        self.loan = lease.map(|lease| Loan {
            lease: Arc::new(lease),
            check_at: Instant::now() + MAX_STALL,
            received: 0,
        });
    }

    /// The memory then goes with its frames, and a quiet connection holds none of it.
    fn release_if_empty(&mut self) {
        if self.buffer.is_empty() && self.loan.take().is_some() {
            self.buffer = BytesMut::new();
        }
    }
}

/// Waits for the client, unless it sits on a loan while memory is short.
async fn watched<T>(
    loan: &mut Option<Loan>,
    memory: &Memory,
    wait: impl Future<Output = io::Result<T>>,
) -> Result<T, Hangup> {
    let mut wait = pin!(wait);
    let Some(loan) = loan else { return Ok(wait.await?) };
    // Most reads are ready, and are spared the timer.
    if let Some(done) = at_once(wait.as_mut()).await {
        return Ok(done?);
    }
    loop {
        match timeout_at(loan.check_at, wait.as_mut()).await {
            Ok(done) => return Ok(done?),
            Err(_) if loan.received < MIN_PROGRESS_BYTES && memory.is_short() => {
                return Err(Hangup::Stalled);
            }
            Err(_) => (loan.check_at, loan.received) = (Instant::now() + MAX_STALL, 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inbox() -> Inbox {
        Inbox::new(Memory::with_limit(usize::MAX), usize::MAX)
    }

    /// Moves what fits of `stream` in, as a read would.
    fn read(inbox: &mut Inbox, stream: &mut &[u8], at_most: usize) {
        if let Err(bytes) = inbox.make_room(true) {
            // As if it had waited.
            inbox.resize(bytes, Memory::with_limit(usize::MAX).try_lease(bytes));
        }
        let room = inbox.buffer.capacity() - inbox.buffer.len();
        assert!(room > 0, "a read with no room would look like the end of the stream");
        assert!(inbox.has_lease() || inbox.buffer.capacity() <= 2 * FREE_BYTES);
        let arrived = stream.split_off(..room.min(at_most).min(stream.len())).unwrap();
        inbox.buffer.extend_from_slice(arrived);
    }

    fn framed(len: usize) -> Vec<u8> {
        [&(len as u32).to_be_bytes()[..], &vec![len as u8; len]].concat()
    }

    fn receive(inbox: &mut Inbox, len: usize) -> Bytes {
        let mut rest = &framed(len)[..];
        loop {
            read(inbox, &mut rest, usize::MAX);
            if let Some(frame) = inbox.next_frame().unwrap() {
                return frame;
            }
        }
    }

    #[test]
    fn frames_of_any_sizes_come_out_whole_however_they_arrive_and_whatever_memory_is_left() {
        let mut rng = fastrand::Rng::with_seed(3);
        let sizes = [0, 1, 170, 4092, 4096, 8188, 8189, 16_400, 32_764, 300_000, 5_000_000];
        for limit in [usize::MAX, 400_000, 1] {
            let sent: Vec<usize> = (0..80).map(|_| rng.choice(sizes).unwrap()).collect();
            let stream = sent.iter().map(|&len| framed(len)).collect::<Vec<_>>().concat();
            let mut inbox = Inbox::new(Memory::with_limit(limit), usize::MAX);
            let _another_client = inbox.memory.try_lease(1);
            let (mut rest, mut received) = (&stream[..], Vec::new());
            while !rest.is_empty() {
                read(&mut inbox, &mut rest, rng.choice([1, 3, 1500, 65_536, usize::MAX]).unwrap());
                while let Some(frame) = inbox.next_frame().unwrap() {
                    assert!(frame == framed(frame.len())[frame::PREFIX_LEN..]);
                    received.push(frame.len());
                }
            }
            assert_eq!(received, sent);
        }
    }

    #[test]
    fn frames_like_the_last_take_one_read_each_and_leave_no_buffer_behind() {
        for len in [3000, 16_400, 300_000] {
            let mut inbox = inbox();
            receive(&mut inbox, len);
            read(&mut inbox, &mut &framed(len)[..], usize::MAX);
            assert_eq!(inbox.next_frame().unwrap().unwrap().len(), len);
            assert_eq!(inbox.buffer.capacity(), 0);
        }
    }

    #[test]
    fn a_lease_lasts_as_long_as_any_part_of_its_frames() {
        let mut inbox = inbox();
        let part = receive(&mut inbox, 1_000_000).slice(..10);
        assert_eq!(inbox.memory.leased(), 1_000_004 + MIN_READ_BYTES);
        drop(part);
        receive(&mut inbox, 20);
        assert_eq!((inbox.memory.leased(), inbox.buffer.capacity()), (0, 0));
    }

    #[test]
    fn a_length_alone_costs_no_memory() {
        let mut inbox = inbox();
        let mut start = &[&100_000_000_u32.to_be_bytes()[..], &[0; 4000]].concat()[..];
        while !start.is_empty() {
            read(&mut inbox, &mut start, 100);
        }
        assert_eq!((inbox.memory.leased(), inbox.buffer.capacity()), (0, MIN_READ_BYTES));
    }
}
