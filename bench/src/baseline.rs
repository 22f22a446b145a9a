//! Bare loops that show what the machine can do at best.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

const CHUNK: usize = 256 << 10;

/// The CPU time that one thread needs to move `bytes` from a loopback socket into a new file,
/// without looking at them and without a sync.
pub(crate) fn socket_to_file(path: &Path, bytes: usize) -> io::Result<Duration> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut sender = TcpStream::connect(listener.local_addr()?)?;
    let (mut receiver, _) = listener.accept()?;
    let mut file = File::create(path)?;
    let sending = std::thread::spawn(move || {
        let chunk = vec![b'x'; CHUNK];
        (0..bytes)
            .step_by(CHUNK)
            .try_for_each(|sent| sender.write_all(&chunk[..CHUNK.min(bytes - sent)]))
    });

    let (mut buffer, started) = (vec![0; CHUNK], thread_cpu());
    while let len @ 1.. = receiver.read(&mut buffer)? {
        file.write_all(&buffer[..len])?;
    }
    let cpu = thread_cpu() - started;
    sending.join().expect("the sender does not panic")?;
    Ok(cpu)
}

fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}
