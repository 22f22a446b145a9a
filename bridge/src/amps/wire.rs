//! Reads and writes a connection without waiting, whether or not it has TLS.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use security::Stream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Its calls fail with [`ErrorKind::WouldBlock`] instead of waiting.
pub(super) struct Wire {
    stream: Stream,
    /// What TLS holds between us and the socket, whose readiness says nothing of it.
    tls: Option<Held>,
}

#[derive(Default)]
struct Held {
    may_have_input: bool,
    has_output: bool,
    /// It came after bytes that had to be handed over first.
    fault: Option<io::Error>,
}

impl Wire {
    pub(super) fn new(stream: Stream, has_tls: bool) -> Self {
        Self { stream, tls: has_tls.then(|| Held { may_have_input: true, ..Held::default() }) }
    }

    pub(super) fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(held) = &mut self.tls else { return self.stream.socket().try_read(buffer) };
        if let Some(fault) = held.fault.take() {
            return Err(fault);
        }
        // TLS gives one record at a time, and a turn of the task for each would be slow.
        let mut buffer = ReadBuf::new(buffer);
        while buffer.remaining() > 0 {
            let before = buffer.filled().len();
            let read = at_once(|cx| Pin::new(&mut self.stream).poll_read(cx, &mut buffer));
            held.may_have_input = !would_block(&read);
            match read {
                Ok(()) if buffer.filled().len() > before => continue,
                Err(error) if before == 0 => return Err(error),
                Err(error) if held.may_have_input => held.fault = Some(error),
                _ => {}
            }
            break;
        }
        Ok(buffer.filled().len())
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(held) = &mut self.tls else { return self.stream.socket().try_write(bytes) };
        held.has_output = true;
        at_once(|cx| Pin::new(&mut self.stream).poll_write(cx, bytes))
    }

    /// Gives the socket what it will take of the bytes that TLS has kept back.
    pub(super) fn flush(&mut self) {
        if let Some(held) = self.tls.as_mut().filter(|held| held.has_output) {
            held.has_output = would_block(&at_once(|cx| Pin::new(&mut self.stream).poll_flush(cx)));
        }
    }

    /// Whether a read, or a write and a flush, may get somewhere.
    pub(super) fn poll_ready(&self, cx: &mut Context<'_>, read: bool, write: bool) -> Poll<()> {
        let (socket, held) = (self.stream.socket(), self.tls.as_ref());
        let write = write || held.is_some_and(|held| held.has_output);
        let may_have_input = held.is_some_and(|held| held.may_have_input);
        let is_ready = read && (may_have_input || socket.poll_read_ready(cx).is_ready())
            || write && socket.poll_write_ready(cx).is_ready();
        if is_ready { Poll::Ready(()) } else { Poll::Pending }
    }
}

fn at_once<T>(poll: impl FnOnce(&mut Context<'_>) -> Poll<io::Result<T>>) -> io::Result<T> {
    match poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => Err(ErrorKind::WouldBlock.into()),
    }
}

fn would_block<T>(outcome: &io::Result<T>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}
