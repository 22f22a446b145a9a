//! Bare loops that show what the machine can do at best. Each runs on the broker's core, with the
//! other end of its socket on the load's, and gives its CPU time.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::cores;
use crate::servers::thread_cpu;
use crate::setup::Setup;

const CHUNK: usize = 256 << 10;
const SENDFILE_BYTES: usize = 1 << 20;

/// Moves `bytes` from a socket into a new file, without looking at them and without a sync.
pub(crate) fn socket_to_file(setup: &Setup, bytes: u64) -> Result<Duration> {
    touch_memory(setup, bytes)?;
    let mut file = tempfile::tempfile_in(&setup.dir)?;
    let receive = |mut socket: TcpStream| {
        let mut buffer = vec![0; CHUNK];
        while let len @ 1.. = socket.read(&mut buffer)? {
            file.write_all(&buffer[..len])?;
        }
        ensure!(file.metadata()?.len() == bytes, "the bare loop lost bytes");
        Ok(())
    };
    over_loopback(setup, receive, |socket| fill(socket, bytes))
}

/// Sends a file that is in the page cache.
pub(crate) fn sendfile(setup: &Setup, file: &File) -> Result<Duration> {
    let send = |socket: TcpStream| {
        let mut position = 0;
        while rustix::fs::sendfile(&socket, file, Some(&mut position), SENDFILE_BYTES)? > 0 {}
        Ok(())
    };
    over_loopback(setup, send, |mut socket| {
        let (mut buffer, mut received) = (vec![0; SENDFILE_BYTES], 0);
        while let len @ 1.. = socket.read(&mut buffer)? {
            received += len as u64;
        }
        ensure!(received == file.metadata()?.len(), "the bare loop lost bytes");
        Ok(())
    })
}

/// Fills this much page cache and frees it. A virtual machine's host takes back memory that lies
/// free, and whoever next touches it pays several times over, which would decide a contest by luck.
pub(crate) fn touch_memory(setup: &Setup, bytes: u64) -> Result<()> {
    fill(tempfile::tempfile_in(&setup.dir)?, bytes)
}

/// Writes this many bytes.
pub(crate) fn fill(mut out: impl Write, bytes: u64) -> Result<()> {
    let (chunk, bytes) = (vec![b'x'; CHUNK], usize::try_from(bytes)?);
    for written in (0..bytes).step_by(CHUNK) {
        out.write_all(&chunk[..CHUNK.min(bytes - written)])?;
    }
    Ok(())
}

fn over_loopback(
    setup: &Setup,
    server: impl FnOnce(TcpStream) -> Result<()>,
    client: impl FnOnce(TcpStream) -> Result<()> + Send,
) -> Result<Duration> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let client_end = TcpStream::connect(listener.local_addr()?)?;
    let (server_end, _) = listener.accept()?;
    std::thread::scope(|scope| {
        let client = scope.spawn(|| client(client_end));
        let cpu = cores::on(setup.broker_core(), || {
            let started = thread_cpu();
            server(server_end).map(|()| thread_cpu() - started)
        })?;
        client.join().expect("the client does not panic").map(|()| cpu)
    })
}
