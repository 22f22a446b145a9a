//! The task that owns a socket: it writes requests and pairs each answer with the oldest of them.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use kafka_proto::{Str, frame};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::timeout;

use crate::{Error, Result};

const READ_SIZE: usize = 64 << 10;

/// A request on its way to the socket.
pub(crate) struct Outgoing {
    pub(crate) frame: Bytes,
    pub(crate) waiter: Waiter,
    /// If not, the waiter is released once the frame is written.
    pub(crate) is_answered: bool,
}

/// Someone who waits for an answer.
pub(crate) struct Waiter {
    pub(crate) correlation_id: i32,
    pub(crate) reply: oneshot::Sender<Bytes>,
    /// Held until the answer arrives. This is what bounds both of the driver's queues.
    pub(crate) _in_flight: OwnedSemaphorePermit,
}

pub(crate) struct Driver {
    pub(crate) address: Str,
    pub(crate) request_timeout: Duration,
    pub(crate) max_response_bytes: usize,
    /// Why the connection ended. Set before any waiter is dropped.
    pub(crate) failure: OnceLock<Error>,
}

impl Driver {
    /// Runs until the connection fails, or until `requests` is closed and all are answered.
    pub(crate) async fn run(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite,
        mut requests: mpsc::UnboundedReceiver<Outgoing>,
        departure: impl Future<Output = io::Error>,
    ) {
        let (reader, writer) = tokio::io::split(stream);
        let (sent, mut waiters) = mpsc::unbounded_channel();
        let writing = self.write(writer, &mut requests, sent);
        let reading = self.read(reader, &mut waiters);
        let mut working = std::pin::pin!(async { tokio::try_join!(writing, reading) });
        tokio::select! {
            biased;
            _ = &mut working => {}
            cause = departure => drop(self.fail(self.lost(cause))),
        }
    }

    /// The error for a request that the driver dropped.
    pub(crate) fn failure(&self) -> Error {
        let stopped = || self.lost(io::Error::other("the runtime has shut down"));
        self.failure.get().cloned().unwrap_or_else(stopped)
    }

    async fn write(
        &self,
        socket: impl AsyncWrite + Unpin,
        requests: &mut mpsc::UnboundedReceiver<Outgoing>,
        sent: mpsc::UnboundedSender<Waiter>,
    ) -> Result<()> {
        let mut socket = BufWriter::new(socket);
        while let Some(Outgoing { frame, waiter, is_answered }) = requests.recv().await {
            // The reader must know of the waiter before the answer can arrive.
            let unanswered =
                if is_answered { sent.send(waiter).err().map(|e| e.0) } else { Some(waiter) };
            // Requests that were queued together leave in one system call.
            let flush = unanswered.is_some() || requests.is_empty();
            self.step(async {
                socket.write_all(&frame).await.map_err(|cause| self.lost(cause))?;
                if flush { socket.flush().await.map_err(|cause| self.lost(cause)) } else { Ok(()) }
            })
            .await?;
            if let Some(waiter) = unanswered {
                let _ = waiter.reply.send(Bytes::new());
            }
        }
        Ok(())
    }

    async fn read(
        &self,
        mut socket: impl AsyncRead + Unpin,
        waiters: &mut mpsc::UnboundedReceiver<Waiter>,
    ) -> Result<()> {
        let mut buffer = BytesMut::new();
        loop {
            // Watching the socket while idle lets a pool learn that the broker has gone.
            let waiter = tokio::select! {
                biased;
                waiter = waiters.recv() => waiter,
                filled = self.fill(&mut socket, &mut buffer) => {
                    let unasked = Error::Unexpected("came without a request");
                    return Err(self.fail(filled.err().unwrap_or(unasked)));
                }
            };
            let Some(waiter) = waiter else { return Ok(()) };
            let answer = self.step(self.answer(&mut socket, &mut buffer, waiter.correlation_id));
            let _ = waiter.reply.send(answer.await?);
        }
    }

    async fn answer(
        &self,
        socket: &mut (impl AsyncRead + Unpin),
        buffer: &mut BytesMut,
        correlation_id: i32,
    ) -> Result<Bytes> {
        loop {
            match frame::split(buffer, self.max_response_bytes)? {
                Some(answer) if frame::correlation_id(&answer)? == correlation_id => {
                    return Ok(answer);
                }
                Some(_) => return Err(Error::Unexpected("has another request's correlation id")),
                None => self.fill(socket, buffer).await?,
            }
        }
    }

    async fn fill(
        &self,
        socket: &mut (impl AsyncRead + Unpin),
        buffer: &mut BytesMut,
    ) -> Result<()> {
        if buffer.capacity() - buffer.len() < READ_SIZE / 16 {
            // Doubling follows the bytes that have arrived, not the length that a frame claims.
            buffer.reserve(buffer.len().max(READ_SIZE));
        }
        match socket.read_buf(buffer).await {
            Ok(0) => {
                Err(self.lost(io::Error::new(io::ErrorKind::UnexpectedEof, "the broker closed it")))
            }
            Ok(_) => Ok(()),
            Err(cause) => Err(self.lost(cause)),
        }
    }

    /// Runs one step, whose failure or lateness ends the connection.
    async fn step<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let after = self.request_timeout;
        let late = |_| Err(Error::TimedOut { address: self.address.clone(), after });
        timeout(after, work).await.unwrap_or_else(late).map_err(|error| self.fail(error))
    }

    pub(crate) fn fail(&self, error: Error) -> Error {
        self.failure.get_or_init(|| error).clone()
    }

    fn lost(&self, cause: io::Error) -> Error {
        Error::Disconnected { address: self.address.clone(), cause: Arc::new(cause) }
    }
}
