//! Gets an outbox onto the socket, at the client's pace and within limits.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use security::Stream;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::memory::{FREE_BYTES, Lease, Memory};
use super::transport::at_once;
use super::{Hangup, Outbox, Transport};

/// How much of a file is read at a time to be encrypted.
const CHUNK_BYTES: usize = 128 << 10;
const SCARCE_CHUNK_BYTES: usize = 16 << 10;
/// What TLS takes in before it makes a writer wait.
const TLS_BUFFER_BYTES: usize = 64 << 10;

/// One emptying of an outbox.
pub(super) struct Sender<'a> {
    memory: &'a Arc<Memory>,
    /// How long a client may take nothing.
    patience: Duration,
    /// The connection holds leased memory besides this.
    holds_more: bool,
    /// Most replies are taken by the socket at once, and need none.
    lease: Option<Lease>,
}

impl<'a> Sender<'a> {
    pub(super) fn new(memory: &'a Arc<Memory>, patience: Duration, holds_more: bool) -> Self {
        Self { memory, patience, holds_more, lease: None }
    }

    pub(super) async fn send(
        mut self,
        outbox: &mut Outbox,
        to: &mut Transport,
    ) -> Result<(), Hangup> {
        let held = outbox.held_bytes();
        self.lease = outbox.copies.take();
        match to {
            _ if outbox.is_empty() => {}
            Transport::Plain(socket) => self.send_plain(outbox, held, socket).await?,
            // Boxed, so that no connection carries room for it.
            Transport::Secure(stream) => Box::pin(self.send_secure(outbox, held, stream)).await?,
        }
        outbox.reset(held > FREE_BYTES);
        Ok(())
    }

    async fn send_plain(
        &mut self,
        outbox: &mut Outbox,
        held: usize,
        socket: &Arc<TcpStream>,
    ) -> Result<(), Hangup> {
        while !outbox.is_empty() {
            let outcome = if outbox.has_ranges() {
                // The socket never blocks, but `sendfile` waits for pages that are not in memory.
                let socket = Arc::clone(socket);
                outbox.with_files(move |outbox| outbox.send(&socket)).await
            } else {
                outbox.send(socket)
            };
            match outcome {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    Box::pin(self.wait(held, socket.writable())).await?;
                }
                Err(error) => return Err(error.into()),
                Ok(Some(crowded)) => crowded.eased().await,
                Ok(None) => {}
            }
        }
        Ok(())
    }

    async fn send_secure(
        &mut self,
        outbox: &mut Outbox,
        held: usize,
        stream: &mut Stream,
    ) -> Result<(), Hangup> {
        let most = if self.memory.is_plentiful() { CHUNK_BYTES } else { SCARCE_CHUNK_BYTES };
        let held = held + TLS_BUFFER_BYTES + if outbox.has_ranges() { most } else { 0 };
        while !outbox.is_empty() {
            let (chunk, crowded) = match outbox.has_ranges() {
                true => outbox.with_files(move |outbox| outbox.take(most)).await?,
                false => outbox.take(most)?,
            };
            let mut rest = &chunk[..];
            while !rest.is_empty() {
                match self.wait(held, stream.write(rest)).await? {
                    0 => return Err(io::Error::from(ErrorKind::WriteZero).into()),
                    written => rest = &rest[written..],
                }
            }
            if let Some(crowded) = crowded {
                crowded.eased().await;
            }
        }
        self.wait(held, stream.flush()).await
    }

    /// Waits for the client to take something, with `held` bytes in hand.
    async fn wait<T>(
        &mut self,
        held: usize,
        progress: impl Future<Output = io::Result<T>>,
    ) -> Result<T, Hangup> {
        let mut progress = pin!(progress);
        if let Some(made) = at_once(progress.as_mut()).await {
            return Ok(made?);
        }
        if held > self.lease.as_ref().map_or(0, Lease::bytes) + FREE_BYTES {
            self.lease = None;
            self.lease = Some(self.memory.try_lease(held).ok_or(Hangup::NoMemory { bytes: held })?);
        }
        tokio::select! {
            biased;
            made = progress => Ok(made?),
            () = tokio::time::sleep(self.patience) => Err(io::Error::from(ErrorKind::TimedOut).into()),
            () = self.memory.wanted_back(), if self.lease.is_some() || self.holds_more => Err(Hangup::Stalled),
        }
    }
}
