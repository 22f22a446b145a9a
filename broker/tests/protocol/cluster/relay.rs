//! A port that passes connections on to another, until a test shuts it.

use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    is_open: watch::Sender<bool>,
}

impl Relay {
    pub(crate) async fn to(target: SocketAddr) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, is_open) = (socket.local_addr().unwrap(), watch::Sender::new(true));
        let gate = is_open.subscribe();
        tokio::spawn(async move {
            while let Ok((caller, _)) = socket.accept().await {
                tokio::spawn(pass_on(caller, target, gate.clone()));
            }
        });
        Self { address, is_open }
    }

    /// While it is shut it passes on nothing, and ends every connection.
    pub(crate) fn set_open(&self, is_open: bool) {
        self.is_open.send_replace(is_open);
    }
}

async fn pass_on(mut caller: TcpStream, target: SocketAddr, mut gate: watch::Receiver<bool>) {
    let copying = async {
        let mut called = TcpStream::connect(target).await?;
        caller.set_nodelay(true).and(called.set_nodelay(true))?;
        tokio::io::copy_bidirectional(&mut caller, &mut called).await
    };
    tokio::select! {
        biased;
        _ = gate.wait_for(|is_open| !is_open) => {}
        _ = copying => {}
    }
}
