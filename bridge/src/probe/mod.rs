//! Tries the bridge's unconfirmed assumptions on a server, without disturbing it.
//!
//! The bridge was written from documents, so a user will be the first to point it at a real AMPS.
//! The probe logs on under names of its own, publishes and acknowledges nothing, and subscribes only
//! with a bookmark, which takes nothing from a queue. Each experiment has a connection to itself:
//! closing it is the one sure way to end a replay, and one that goes wrong spoils no other.

mod commands;
mod link;
mod replay;
mod report;
#[cfg(test)]
mod tests;
mod trace;

use std::io;
use std::time::Duration;

use amps_proto::{Bookmark, Command, Options, ServerVersion, SessionError, Subscription, Uri};

use self::link::Link;
pub use self::report::{Finding, Outcome, Point, Report};
pub use self::trace::Trace;
use crate::config::{self, ConnectorConfig, SourceConfig, Topics};

/// Why the probe could not talk to a server.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProbeError {
    /// No connection could be made.
    #[error("cannot connect: {0}; {advice}", advice = advice(.0))]
    Connect(io::Error),
    /// The connection broke.
    #[error("the connection was lost: {0}")]
    Lost(io::Error),
    /// The server hung up.
    #[error("the server closed the connection; its log may say why")]
    Closed,
    /// A command got no ack.
    #[error("the server did not answer within {0:?}")]
    NoAnswer(Duration),
    /// The logon failed, or a frame made no sense.
    #[error(transparent)]
    Session(#[from] SessionError),
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::InvalidData => "check uri and the ssl.* keys",
        _ => "check the host and port in uri, and that AMPS is running",
    }
}

/// What to [`probe`] for a connector. For a sink it is a subscription to a topic that it publishes
/// to, which shows whether that topic is journaled.
pub fn subject(config: ConnectorConfig) -> SourceConfig {
    let sink = match config {
        ConnectorConfig::Source(source) => return *source,
        ConnectorConfig::Sink(sink) => *sink,
    };
    let required = ["name", "clientName", "ampsTopic"].map(|key| (key, "probe"));
    let pairs =
        required.into_iter().chain([("uri", "tcp://probe:1"), ("options", "non_regex_topic")]);
    let plain = SourceConfig::from_pairs(pairs, "".as_ref()).expect("these settings are valid");
    let amps_topic = match &sink.topics {
        Topics::Named(names) => sink.route(&names[0]),
        Topics::Matching(..) => sink.amps_topic,
    };
    SourceConfig { amps_topic, uris: sink.uris, tls: sink.tls, ..plain }
}

/// Probes the server at `uri` with `config`'s topic and filter, and adds its frames to `trace`.
///
/// `watch` is the longest that it waits for live messages. It fails only if it cannot log on at all.
pub async fn probe(
    config: &SourceConfig,
    uri: &Uri,
    watch: Duration,
    trace: &mut Trace,
) -> Result<Report, ProbeError> {
    let logon =
        Link::open(uri, config.tls.as_ref(), Duration::ZERO, trace).await.map(|link| link.version);
    let version = logon.map_err(|mut error| {
        if let ProbeError::Session(SessionError::LogonRefused { reason, .. }) = &mut error {
            *reason = trace.scrub(reason);
        }
        trace.note(&error);
        error
    })?;
    let report = Report::new(uri.to_string(), trace.scrub(&version.to_string()));
    let mut probe = Probe { config, uri, version, trace, report };
    probe.run(watch).await;
    Ok(probe.report)
}

struct Probe<'a> {
    config: &'a SourceConfig,
    uri: &'a Uri,
    version: ServerVersion,
    trace: &'a mut Trace,
    report: Report,
}

impl Probe<'_> {
    async fn run(&mut self, watch: Duration) {
        for (point, finding) in [
            (Point::Framing, Finding::judged(true, "the logon was understood, and so was its ack")),
            (Point::DuplicatePublish, Finding::not_seen("the probe publishes nothing")),
            (Point::LeaseTimes, Finding::not_seen("the probe takes no message from a queue")),
            (Point::JavaConstants, Finding::not_seen("those numbers never go on the wire")),
        ] {
            self.record([point], Ok([finding]));
        }
        let found = self.heartbeats().await;
        self.record([Point::Heartbeats], found);
        let found = self.sow_batches().await;
        self.record([Point::SowBatches], found);
        self.try_replays(watch).await;
        self.try_commands().await;
    }

    /// Notes an experiment's findings. If it broke off, that is why its points were not seen.
    fn record<const N: usize>(
        &mut self,
        points: [Point; N],
        found: Result<[Finding; N], ProbeError>,
    ) {
        let findings = found.unwrap_or_else(|error| {
            self.trace.note(&self.trace.scrub(&error.to_string()));
            if let ProbeError::Session(SessionError::Frame(cause)) = &error {
                self.report
                    .findings
                    .insert(Point::Framing, Finding::judged(false, cause.to_string()));
            }
            points.map(|_| Finding::not_seen(error.to_string()))
        });
        for (point, Finding { outcome, detail }) in points.into_iter().zip(findings) {
            self.report
                .findings
                .insert(point, Finding { outcome, detail: self.trace.scrub(&detail) });
        }
    }

    async fn connect(&mut self) -> Result<Link<'_>, ProbeError> {
        Link::open(self.uri, self.config.tls.as_ref(), Duration::ZERO, self.trace).await
    }

    /// Sends one request on a new connection, and returns the reason if it is refused.
    async fn refusal_of(&mut self, request: &Subscription) -> Result<Option<String>, ProbeError> {
        Ok(self.connect().await?.request(request).await?.refusal())
    }

    /// A bookmark subscription to the connector's topic.
    fn replay_from(&self, bookmark: impl Into<String>) -> Subscription {
        let mut request = Subscription::new("probe", &self.config.amps_topic);
        request.bookmark = Some(bookmark.into());
        if Options::parse(&self.config.options).is_ok_and(|options| options.has("non_regex_topic"))
        {
            request.options.set_flag("non_regex_topic");
        }
        request
    }

    /// A query for a few records of the connector's topic, unless that is known to be a queue. One
    /// that is a queue after all comes to no harm: the vendor documents such a query as read-only.
    fn query(&self) -> Option<Subscription> {
        let mut request = self.replay_from(Bookmark::NOW);
        (request.command, request.bookmark) = (Command::Sow, None);
        request.options.set("top_n", 25);
        (!matches!(self.config.subscription, config::Subscription::Queue(_))).then_some(request)
    }
}
