//! A TCP connection, with or without TLS.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// A TCP connection, with or without TLS. With it, what is written may stay in a buffer until it
/// is flushed.
#[derive(Debug)]
pub struct Stream(pub(crate) Layer);

#[derive(Debug)]
pub(crate) enum Layer {
    Plain(TcpStream),
    #[cfg(feature = "tls")]
    Tls(Box<tokio_rustls::TlsStream<TcpStream>>),
}

impl Stream {
    /// The socket underneath, for its addresses and options.
    pub fn socket(&self) -> &TcpStream {
        match &self.0 {
            Layer::Plain(socket) => socket,
            #[cfg(feature = "tls")]
            Layer::Tls(stream) => stream.get_ref().0,
        }
    }

    /// On a server, the host name that the client asked for, if it named one.
    pub fn server_name(&self) -> Option<&str> {
        match &self.0 {
            Layer::Plain(_) => None,
            #[cfg(feature = "tls")]
            Layer::Tls(stream) => match &**stream {
                tokio_rustls::TlsStream::Server(stream) => stream.get_ref().1.server_name(),
                tokio_rustls::TlsStream::Client(_) => None,
            },
        }
    }

    /// The subject of the certificate that the peer proved to be its own, as Java writes it:
    /// `CN=alice,OU=Trading,O=Example`.
    pub fn peer_subject(&self) -> io::Result<Option<String>> {
        match &self.0 {
            Layer::Plain(_) => Ok(None),
            #[cfg(feature = "tls")]
            Layer::Tls(stream) => {
                let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
                chain.first().map(|certificate| crate::tls::subject(certificate)).transpose()
            }
        }
    }
}

impl From<TcpStream> for Stream {
    fn from(socket: TcpStream) -> Self {
        Self(Layer::Plain(socket))
    }
}

macro_rules! forward {
    ($stream:ident.$method:ident($($argument:expr),*)) => {
        match &mut $stream.get_mut().0 {
            Layer::Plain(socket) => Pin::new(socket).$method($($argument),*),
            #[cfg(feature = "tls")]
            Layer::Tls(stream) => Pin::new(stream).$method($($argument),*),
        }
    };
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        forward!(self.poll_read(cx, buffer)).map(|outcome| match outcome {
            // Many peers close without a TLS farewell. Each protocol above has lengths of its own,
            // so a message that is cut short is still noticed.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            // In TLS 1.3 a server's verdict on a client's certificate comes after the handshake.
            #[cfg(feature = "tls")]
            Err(error) => Err(crate::tls::explained(error, "TLS failed")),
            outcome => outcome,
        })
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        forward!(self.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        forward!(self.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        forward!(self.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        forward!(self.poll_shutdown(cx))
    }
}
