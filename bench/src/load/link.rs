//! A connection to a broker. It blocks until it joins a fleet.

use std::io::{ErrorKind, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, BytesMut};
use kafka_proto::{ErrorCode, Hole, Request, Response, frame};
use rustix::io::Errno;

use crate::retry::PATIENCE;

const MAX_RESPONSE_BYTES: usize = 100 << 20;
const READ_BYTES: usize = 4 << 10;

/// Every request has the newest version that our codecs know, which both brokers speak.
#[derive(Debug)]
pub(super) struct Link {
    pub(super) stream: TcpStream,
    /// What the socket has not taken yet.
    pub(super) output: BytesMut,
    input: BytesMut,
    /// The last read emptied the socket, so another would only cost a system call.
    is_drained: bool,
    sent: i32,
    answered: i32,
}

impl Link {
    pub(super) fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let (output, input) = (BytesMut::new(), BytesMut::new());
        Ok(Self { stream, output, input, is_drained: false, sent: 0, answered: 0 })
    }

    pub(super) fn in_flight(&self) -> i32 {
        self.sent - self.answered
    }

    /// Frames the next request into `out`.
    pub(super) fn encode<R: Request>(
        &mut self,
        out: &mut BytesMut,
        request: &R,
    ) -> Result<Vec<Hole>> {
        self.sent += 1;
        Ok(frame::encode_request(out, self.sent, *R::VERSIONS.end(), Some("bench"), request)?)
    }

    pub(super) fn send(&mut self, request: &impl Request) -> Result<()> {
        let mut output = std::mem::take(&mut self.output);
        self.encode(&mut output, request)?;
        self.output = output;
        self.flush()
    }

    /// Sends a request and waits for its answer.
    pub(super) fn call<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        self.send(request)?;
        self.wait()
    }

    /// Waits for the next answer.
    pub(super) fn wait<R: Response>(&mut self) -> Result<R> {
        loop {
            if let Some(response) = self.take()? {
                return Ok(response);
            }
            ensure!(self.read()?, "the broker does not answer");
        }
    }

    /// Writes as much as the socket takes.
    pub(super) fn flush(&mut self) -> Result<()> {
        while !self.output.is_empty() {
            match self.stream.write(&self.output) {
                Ok(len) => self.output.advance(len),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error).context("cannot write to the broker"),
            }
        }
        Ok(())
    }

    /// The next answer that has arrived. After an event, call it until it gives `None`.
    pub(super) fn receive<R: Response>(&mut self) -> Result<Option<R>> {
        loop {
            if let Some(response) = self.take()? {
                return Ok(Some(response));
            }
            if self.is_drained || !self.read()? {
                self.is_drained = false;
                return Ok(None);
            }
        }
    }

    fn take<R: Response>(&mut self) -> Result<Option<R>> {
        let Some(frame) = frame::split(&mut self.input, MAX_RESPONSE_BYTES)? else {
            return Ok(None);
        };
        self.answered += 1;
        ensure!(frame::correlation_id(&frame)? == self.answered, "answers are out of order");
        Ok(Some(frame::decode_response(frame, *R::VERSIONS.end())?))
    }

    /// Reads once, and says whether there was anything.
    fn read(&mut self) -> Result<bool> {
        let missing = match self.input.first_chunk() {
            Some(&prefix) => {
                frame::PREFIX_LEN + frame::length(prefix, MAX_RESPONSE_BYTES)? - self.input.len()
            }
            None => READ_BYTES,
        };
        self.input.reserve(missing);
        let (len, room_left) = match rustix::io::read(&self.stream, self.input.spare_capacity_mut())
        {
            Ok(([], _)) => bail!("the broker closed the connection"),
            Ok((filled, rest)) => (filled.len(), rest.len()),
            Err(Errno::AGAIN) => return Ok(false),
            Err(error) => return Err(error).context("cannot read from the broker"),
        };
        // SAFETY: the read has filled this many bytes of the spare capacity.
        unsafe { self.input.set_len(self.input.len() + len) };
        self.is_drained = room_left > 0;
        Ok(true)
    }

    /// From now on nothing waits.
    pub(super) fn stop_blocking(&mut self) -> Result<()> {
        self.is_drained = false;
        Ok(self.stream.set_nonblocking(true)?)
    }
}

pub(super) fn check(code: ErrorCode, what: &str) -> Result<()> {
    ensure!(!code.is_error(), "{what} failed with {code}");
    Ok(())
}
