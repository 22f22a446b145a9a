//! Opens the connection that a URI describes.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use amps_proto::{SocketOptions, Uri};
use security::Stream;
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio::time::timeout;

use crate::config::Tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A fault of TLS itself, as opposed to one of the network, is [`ErrorKind::InvalidData`].
pub(crate) async fn connect(uri: &Uri, tls: Option<&Tls>) -> io::Result<Stream> {
    if !uri.tls {
        return Ok(open_socket(uri).await?.into());
    }
    let fault = |why: String| io::Error::new(ErrorKind::InvalidData, why);
    let tls = tls.ok_or_else(|| fault("the connector has no settings for TLS".into()))?;
    let connector = tls.connector().await;
    let socket = open_socket(uri).await?;
    let patience = uri.socket.connect_timeout.unwrap_or(CONNECT_TIMEOUT);
    match timeout(patience, connector.connect(&uri.host, socket)).await {
        Ok(Err(error)) if error.kind() != ErrorKind::InvalidData => {
            Err(fault(format!("the server broke off the TLS handshake ({error})")))
        }
        Ok(outcome) => outcome,
        Err(_) => Err(fault(format!("no answer to the TLS handshake within {patience:?}"))),
    }
}

/// Tries each address of the host in turn, with the socket options of the URI.
async fn open_socket(uri: &Uri) -> io::Result<TcpStream> {
    let options = &uri.socket;
    let mut addresses: Vec<_> = lookup_host(uri.address()).await?.collect();
    addresses.sort_by_key(|address| address.is_ipv6() != options.prefer_ipv6.unwrap_or(false));
    let patience = options.connect_timeout.unwrap_or(CONNECT_TIMEOUT);
    let mut first_error = None;
    for address in addresses {
        let error = match timeout(patience, connect_to(address, options)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => error,
            Err(_) => io::Error::new(ErrorKind::TimedOut, format!("no answer within {patience:?}")),
        };
        first_error.get_or_insert(error);
    }
    Err(first_error
        .unwrap_or_else(|| io::Error::new(ErrorKind::NotFound, "the host has no address")))
}

async fn connect_to(address: SocketAddr, options: &SocketOptions) -> io::Result<TcpStream> {
    let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
    // A queue with a small backlog waits for each ack, so none may linger.
    socket.set_nodelay(options.nodelay.unwrap_or(true))?;
    socket.set_keepalive(options.keepalive.unwrap_or(true))?;
    if let Some(bytes) = options.send_buffer {
        socket.set_send_buffer_size(bytes)?;
    }
    if let Some(bytes) = options.receive_buffer {
        socket.set_recv_buffer_size(bytes)?;
    }
    if let Some(local) = options.bind {
        socket.bind(local)?;
    }
    socket.connect(address).await
}
