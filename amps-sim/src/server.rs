//! The sockets and the thread around the instances.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use amps_proto::{FrameBuffer, Message};
use parking_lot::Mutex;
use security::tls::Acceptor;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use tokio::task::AbortHandle;

use crate::engine::{ClientId, Link, TICK};
use crate::world::World;
use crate::{Error, Verdict};

/// How long a connection that was cut on request waits for the client to hang up.
const LINGER: Duration = Duration::from_secs(10);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type Hook = Box<dyn FnMut(&Message<'_>) -> Verdict + Send>;

/// The simulator's own thread, which lets it serve a test that blocks or has paused tokio's clock.
/// Dropping it closes every connection.
pub(crate) struct Thread {
    runtime: Handle,
    running: Option<(oneshot::Sender<()>, std::thread::JoinHandle<()>)>,
}

impl Thread {
    pub(crate) fn start(world: Arc<Mutex<World>>) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.spawn(async move {
            loop {
                tokio::time::sleep(TICK).await;
                world.lock().tick();
            }
        });
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        let thread = std::thread::Builder::new().name("amps-sim".to_owned()).stack_size(8 << 20);
        let thread = thread.spawn(move || drop(runtime.block_on(stopped)))?;
        Ok(Self { runtime: handle, running: Some((stop, thread)) })
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // The last handle may be dropped by a hook, and a thread cannot wait for itself.
            if thread.thread().id() != std::thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

enum Port {
    Listening(TcpListener, AbortHandle),
    /// Bound but not listening: clients are refused, and no other test can be given the port.
    Reserved(TcpSocket),
    Released,
}

/// One instance's address, and what its connections share.
pub(crate) struct Server {
    pub(crate) world: Arc<Mutex<World>>,
    /// The instance's place in the world.
    pub(crate) index: usize,
    pub(crate) address: SocketAddr,
    pub(crate) tls: Option<Acceptor>,
    pub(crate) hook: Mutex<Option<Hook>>,
    port: Mutex<Port>,
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

impl Server {
    pub(crate) fn bind(
        world: Arc<Mutex<World>>,
        index: usize,
        address: SocketAddr,
        tls: Option<Acceptor>,
    ) -> Result<Arc<Self>, Error> {
        let bound = bind(address).and_then(|socket| Ok((socket.local_addr()?, socket)));
        let (address, socket) = bound.map_err(|cause| Error::Listen { address, cause })?;
        Ok(Arc::new(Self {
            world,
            index,
            address,
            tls,
            hook: Mutex::new(None),
            port: Mutex::new(Port::Reserved(socket)),
        }))
    }

    pub(crate) fn listen(self: &Arc<Self>, thread: &Thread) -> Result<(), Error> {
        let mut port = self.port.lock();
        let socket = match std::mem::replace(&mut *port, Port::Released) {
            Port::Reserved(socket) => Ok(socket),
            Port::Released => bind(self.address),
            listening @ Port::Listening(..) => {
                *port = listening;
                return Ok(());
            }
        };
        let _context = thread.runtime.enter();
        let listener = socket.and_then(|socket| socket.listen(1024));
        let listener = listener.map_err(|cause| Error::Listen { address: self.address, cause })?;
        *port =
            Port::Listening(listener, thread.runtime.spawn(self.clone().accept()).abort_handle());
        Ok(())
    }

    /// Stops listening and drops every connection. The listener is kept here, not in its task, so
    /// that it has closed by the time this returns.
    pub(crate) fn stop(&self) {
        let mut port = self.port.lock();
        if let Port::Listening(_, accepting) = &*port {
            accepting.abort();
            *port = Port::Released;
            *port = bind(self.address).map_or(Port::Released, Port::Reserved);
        }
        let mut world = self.world.lock();
        world.replicate();
        world.instances[self.index].disconnect_all();
    }

    async fn accept(self: Arc<Self>) {
        loop {
            let wake = Arc::new(Notify::new());
            // The client is admitted under the port's lock, so that `stop` cannot miss it.
            let accepted = poll_fn(|context| match &*self.port.lock() {
                Port::Listening(listener, _) => {
                    listener.poll_accept(context).map_ok(|(stream, _)| {
                        let mut world = self.world.lock();
                        let now = world.now();
                        (stream, world.instances[self.index].connect(wake.clone(), now))
                    })
                }
                _ => Poll::Pending,
            });
            match accepted.await {
                Ok((stream, Some(id))) => {
                    let server = self.clone();
                    tokio::spawn(async move {
                        if let Err(error) = server.serve(stream, id, &wake).await {
                            tracing::info!("a connection ended: {error}");
                        }
                        server.world.lock().instances[server.index].disconnect(id);
                    });
                }
                Ok((_refused, None)) => {}
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(10 * TICK).await;
                }
            }
        }
    }

    async fn serve(&self, socket: TcpStream, id: ClientId, wake: &Notify) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let stream = match &self.tls {
            Some(tls) => tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await??,
            None => socket.into(),
        };
        let (mut reader, mut writer) = tokio::io::split(stream);
        let mut is_flushed = true;
        let (mut frames, mut out, mut written) = (FrameBuffer::default(), Vec::new(), 0_usize);
        loop {
            // Asked afresh, since the server may have fallen silent during the last read.
            if frames.has_frame() && !self.world.lock().instances[self.index].faults().silent {
                self.handle_frames(id, &mut frames).map_err(io::Error::other)?;
            }
            let (link, faults) = {
                let mut world = self.world.lock();
                let now = world.now();
                let instance = &mut world.instances[self.index];
                (instance.take_output(id, &mut out, now), instance.faults())
            };
            let piece = if faults.byte_at_a_time { 1 } else { usize::MAX };
            match link {
                Link::Open => {}
                Link::Closed => return Ok(()),
                Link::Closing => {
                    for piece in out.chunks(piece) {
                        writer.write_all(piece).await?;
                    }
                    // Closing with input unread would reset the connection, and the client could
                    // then lose bytes that it was promised.
                    writer.shutdown().await?;
                    let _ = tokio::time::timeout(
                        LINGER,
                        tokio::io::copy(&mut reader, &mut tokio::io::sink()),
                    )
                    .await;
                    return Ok(());
                }
            }
            let unwritten = &out[written..out.len().min(written.saturating_add(piece))];
            let can_read = !faults.silent && !frames.has_frame();
            let can_write = !(faults.silent || unwritten.is_empty() && is_flushed);
            let write = async {
                match unwritten {
                    [] => writer.flush().await.map(|()| 0),
                    bytes => writer.write(bytes).await,
                }
            };
            tokio::select! {
                () = wake.notified() => {}
                count = reader.read(frames.spare()), if can_read => match count? {
                    0 => return Ok(()),
                    count => frames.filled(count),
                },
                count = write, if can_write => {
                    // TLS may keep some of what it has taken.
                    is_flushed = self.tls.is_none() || unwritten.is_empty();
                    written += count?;
                    if written == out.len() {
                        out.clear();
                        written = 0;
                    }
                }
            }
            tokio::task::yield_now().await;
        }
    }

    fn handle_frames(
        &self,
        id: ClientId,
        frames: &mut FrameBuffer,
    ) -> Result<(), amps_proto::FrameError> {
        while let Some(frame) = frames.next_frame()? {
            let command = Message::parse(frame)?;
            // The hook runs outside the world's lock, so that it may use the simulator.
            let verdict = self.hook.lock().as_mut().map_or(Verdict::Handle, |hook| hook(&command));
            let mut world = self.world.lock();
            world.prepare(self.index);
            let now = world.now();
            world.instances[self.index].handle(id, (frame, &command), verdict, now);
        }
        Ok(())
    }
}
