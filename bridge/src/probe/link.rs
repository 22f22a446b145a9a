//! One of the probe's connections. Everything that the probe sends goes through here.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use amps_proto::{
    Command, Event, Field, FrameBuffer, Message, ServerVersion, Session, SessionConfig,
    SessionError, Subscription, Uri,
};
use security::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout_at;

use super::{ProbeError, Trace};
use crate::config::Tls;

/// How long the server may take over something that it owes.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// The most bytes of deliveries that are kept because they came before their command's ack.
const EARLY_BYTES: usize = 16 << 20;

/// A frame whose header is known to parse.
pub(super) struct Frame(Vec<u8>);

impl Frame {
    pub(super) fn message(&self) -> Message<'_> {
        Message::parse(&self.0).expect("the session has parsed it")
    }

    pub(super) fn is_ack(&self, kind: &str) -> bool {
        let message = self.message();
        message.command() == Command::Ack
            && message.text(Field::AckType).is_some_and(|found| found == kind)
    }

    /// The server's reason, if this is a failure.
    pub(super) fn refusal(&self) -> Option<String> {
        let message = self.message();
        (message.text(Field::Status)? == "failure")
            .then(|| message.text(Field::Reason).unwrap_or_default().into_owned())
    }

    /// The header's field names, as the server spelled them.
    pub(super) fn field_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        let _ = amps_proto::visit_header(&self.0, |name, _| {
            names.push(name.escape_ascii().to_string())
        });
        names
    }
}

pub(super) struct Link<'a> {
    stream: Stream,
    session: Session,
    buffer: FrameBuffer,
    early: VecDeque<Frame>,
    trace: &'a mut Trace,
    pub(super) version: ServerVersion,
}

impl<'a> Link<'a> {
    /// Connects and logs on under a name that no other client has, so that it evicts none.
    pub(super) async fn open(
        uri: &Uri,
        tls: Option<&Tls>,
        heartbeat: Duration,
        trace: &'a mut Trace,
    ) -> Result<Self, ProbeError> {
        trace.begin_connection(uri);
        let stream = crate::amps::connect(uri, tls).await.map_err(ProbeError::Connect)?;
        let mut config =
            SessionConfig::new(format!("amphour-probe-{:016x}", fastrand::u64(..)), uri);
        config.heartbeat = heartbeat;
        let mut session = Session::new(config, Instant::now());
        // Every wait here has a deadline of its own, so silence need not be an error too.
        session.pause_reading();
        let (buffer, early, version) = Default::default();
        let mut link = Self { stream, session, buffer, early, trace, version };
        let deadline = Instant::now() + PATIENCE;
        while !link.session.is_logged_on() {
            link.receive(deadline).await?.ok_or(SessionError::LogonTimeout(PATIENCE))?;
        }
        Ok(link)
    }

    /// Sends a query or a bookmark subscription, and returns its `processed` ack.
    ///
    /// # Panics
    /// On any other subscription. The topic may be a queue whatever the connector's file says, and
    /// only a bookmark keeps a subscription from taking its messages.
    pub(super) async fn request(&mut self, request: &Subscription) -> Result<Frame, ProbeError> {
        let replays = request.command == Command::Subscribe && request.bookmark.is_some();
        assert!(replays || request.command == Command::Sow, "the probe must never consume a queue");
        self.session.subscribe(request)?;
        let (deadline, mut early_bytes) = (Instant::now() + PATIENCE, 0);
        loop {
            let frame = self.receive(deadline).await?.ok_or(ProbeError::NoAnswer(PATIENCE))?;
            if frame.is_ack("processed") {
                return Ok(frame);
            }
            early_bytes += size_of::<Frame>() + frame.0.len();
            if early_bytes <= EARLY_BYTES {
                self.early.push_back(frame);
            }
        }
    }

    /// The next frame, or `None` once it is `deadline`.
    pub(super) async fn next(&mut self, deadline: Instant) -> Result<Option<Frame>, ProbeError> {
        match self.early.pop_front() {
            Some(frame) => Ok(Some(frame)),
            None => self.receive(deadline).await,
        }
    }

    async fn receive(&mut self, deadline: Instant) -> Result<Option<Frame>, ProbeError> {
        while Instant::now() < deadline {
            self.session.handle_timeout(Instant::now())?;
            self.send().await?;
            if let Some(frame) = self.buffer.next_frame().map_err(SessionError::from)? {
                self.trace.frame('<', frame);
                if let Event::LoggedOn(server) = self.session.handle_frame(frame, Instant::now())? {
                    self.version = server.version;
                }
                return Ok(Some(Frame(frame.to_vec())));
            }
            let wake = self.session.poll_timeout().map_or(deadline, |timer| timer.min(deadline));
            if let Ok(read) = timeout_at(wake.into(), self.stream.read(self.buffer.spare())).await {
                match read.map_err(ProbeError::Lost)? {
                    0 => return Err(ProbeError::Closed),
                    count => self.buffer.filled(count),
                }
            }
        }
        Ok(None)
    }

    async fn send(&mut self) -> Result<(), ProbeError> {
        let output = self.session.output();
        let mut rest = output;
        while let Some((length, tail)) = rest.split_first_chunk() {
            let frame;
            (frame, rest) = tail.split_at(u32::from_be_bytes(*length) as usize);
            self.trace.frame('>', frame);
        }
        let write = async {
            self.stream.write_all(output).await?;
            self.stream.flush().await
        };
        let written = tokio::time::timeout(PATIENCE, write).await;
        written.map_err(|_| ProbeError::NoAnswer(PATIENCE))?.map_err(ProbeError::Lost)?;
        self.session.consume_output(output.len());
        Ok(())
    }
}
