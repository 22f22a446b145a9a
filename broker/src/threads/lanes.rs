//! Sharing connections out among lanes.

use std::io;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::lane::Lane;

/// Up to a number of lanes, each started when a connection needs it. Dropping this stops them.
pub(crate) struct Lanes {
    most: usize,
    started: Vec<Arc<Seat>>,
}

/// Each of a lane's connections holds one, so that its count is the lane's load.
struct Seat(Arc<Lane>);

impl Lanes {
    /// With none, connections are tasks of the caller's runtime.
    pub(crate) fn new(most: usize) -> Self {
        Self { most, started: Vec::new() }
    }

    /// Has the lane with the fewest connections run `serve`, as one of `connections`.
    pub(crate) fn assign<Serving: Future<Output = ()> + Send + 'static>(
        &mut self,
        socket: TcpStream,
        connections: &mut JoinSet<()>,
        serve: impl FnOnce(TcpStream) -> Serving,
    ) -> io::Result<()> {
        let Some(seat) = self.take_seat() else {
            connections.spawn(serve(socket));
            return Ok(());
        };
        let runtime = seat.0.runtime.clone();
        // A socket is watched by the runtime that it was made in.
        let _on_lane = runtime.enter();
        let serving = serve(TcpStream::from_std(socket.into_std()?)?);
        connections.spawn(async move {
            serving.await;
            drop(seat);
        });
        Ok(())
    }

    fn take_seat(&mut self) -> Option<Arc<Seat>> {
        let started = &mut self.started;
        if started.len() < self.most && started.iter().all(|seat| Arc::strong_count(seat) > 1) {
            match Lane::start(&format!("lane-{}", started.len()), Handle::current()) {
                Ok(lane) => started.push(Arc::new(Seat(lane))),
                Err(error) => tracing::debug!("cannot start another lane: {error}"),
            }
        }
        started.iter().min_by_key(|seat| Arc::strong_count(seat)).cloned()
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        self.started.iter().for_each(|seat| seat.0.stop());
    }
}
