//! A connection's socket, with or without TLS.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use bytes::BytesMut;
use security::Stream;
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::TcpStream;

pub(super) enum Transport {
    /// Shared, so that another thread can send files to it.
    Plain(Arc<TcpStream>),
    Secure(Stream),
}

impl Transport {
    /// Waits until a read is worth making room for. TLS has buffers of its own, which the socket
    /// says nothing of, so there it is the read that waits.
    pub(super) async fn readable(&self) -> io::Result<()> {
        match self {
            Self::Plain(socket) => socket.readable().await,
            Self::Secure(_) => Ok(()),
        }
    }

    /// Reads into the room that `buffer` has. Zero is the end, and `None` a false alarm.
    pub(super) async fn read(&mut self, buffer: &mut BytesMut) -> io::Result<Option<usize>> {
        match self {
            Self::Plain(socket) => read_now(socket, buffer),
            Self::Secure(stream) => stream.read_buf(buffer).await.map(Some),
        }
    }
}

/// The outcome of `step`, if there is no need to wait for it.
pub(super) async fn at_once<T>(mut step: Pin<&mut impl Future<Output = T>>) -> Option<T> {
    match poll_fn(|cx| Poll::Ready(step.as_mut().poll(cx))).await {
        Poll::Ready(outcome) => Some(outcome),
        Poll::Pending => None,
    }
}

fn read_now(socket: &TcpStream, buffer: &mut BytesMut) -> io::Result<Option<usize>> {
    let (room, mut read) = (buffer.capacity() - buffer.len(), None);
    // A read that leaves room has emptied the socket. Reporting it as "would block" spares the
    // system call that would find that out.
    let outcome =
        socket.try_io(Interest::READABLE, || match *read.insert(socket.try_read_buf(buffer)?) {
            bytes if 0 < bytes && bytes < room => Err(ErrorKind::WouldBlock.into()),
            _ => Ok(()),
        });
    match outcome {
        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
        _ => Ok(read),
    }
}
