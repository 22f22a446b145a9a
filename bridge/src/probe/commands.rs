//! Experiments that need no transaction log: heartbeats, SOW batches, escapes and refusals.

use std::time::{Duration, Instant};

use amps_proto::{Bookmark, Command, Field, SessionError, Subscription};

use super::link::{Link, PATIENCE};
use super::{Finding, Point, Probe, ProbeError};

const AWKWARD_ID: &str = r#"probe"\}"#;

type Found = Result<[Finding; 1], ProbeError>;

impl Probe<'_> {
    pub(super) async fn heartbeats(&mut self) -> Found {
        let mut link =
            Link::open(self.uri, self.config.tls.as_ref(), Duration::from_secs(1), self.trace)
                .await?;
        let deadline = Instant::now() + PATIENCE;
        while let Some(frame) = link.next(deadline).await? {
            if let Some(reason) = frame.refusal() {
                return Ok([Finding::judged(false, format!("it refused: \"{reason}\""))]);
            }
            if frame.message().command() == Command::Heartbeat {
                return Ok([Finding::judged(
                    true,
                    format!("fields: {}", frame.field_names().join(" ")),
                )]);
            }
        }
        Ok([Finding::judged(
            false,
            format!("one was due after a second, and none came in {PATIENCE:?}"),
        )])
    }

    pub(super) async fn sow_batches(&mut self) -> Found {
        let Some(query) = self.query() else {
            return Ok([Finding::not_seen("the probe does not query a queue")]);
        };
        let mut link = self.connect().await?;
        if let Some(reason) = link.request(&query).await?.refusal() {
            return Ok([Finding::not_seen(format!(
                "a query of the topic was refused: \"{reason}\""
            ))]);
        }
        let (deadline, mut records, mut batches) = (Instant::now() + PATIENCE, 0, 0);
        while let Some(frame) = link.next(deadline).await?
            && frame.message().command() != Command::GroupEnd
        {
            let batch = frame.message();
            if batch.command() == Command::Sow {
                let announced = batch.number(Field::BatchSize);
                let count = match batch
                    .into_records()
                    .try_fold(0, |count, record| record.map(|_| count + 1))
                {
                    Ok(count) => count,
                    Err(error) => return Ok([Finding::judged(false, error.to_string())]),
                };
                if let Some(announced) = announced.filter(|&announced| announced < count) {
                    return Ok([Finding::judged(
                        false,
                        format!("a batch of {announced} read as {count} records"),
                    )]);
                }
                (records, batches) = (records + count, batches + 1);
            }
        }
        Ok([match records {
            0 => Finding::not_seen("the query returned no record"),
            _ => Finding::judged(true, format!("read {records} records from {batches} frames")),
        }])
    }

    /// Each of these changes one thing in a request that the server accepts, so that a refusal can
    /// only be due to that change.
    pub(super) async fn try_commands(&mut self) {
        let mut elsewhere = Subscription::new("probe", "amphour-probe-no-such-topic");
        elsewhere.command = Command::Sow;
        let found = self.refused_with(&elsewhere, &["invalid topic"]).await;
        self.record([Point::InvalidTopic], found);

        let points = [
            Point::Filter,
            Point::ReadsEscapes,
            Point::WritesEscapes,
            Point::UnknownOption,
            Point::BadFilter,
            Point::BadRegex,
        ];
        let base = match self.accepted_request().await {
            Ok(Some(base)) => base,
            other => {
                let why = "the topic takes neither a bookmark nor a query, and any other subscription could drain a queue";
                return self.record(points, other.map(|_| points.map(|_| Finding::not_seen(why))));
            }
        };
        for point in points {
            let found = self.vary(point, base.clone()).await;
            self.record([point], found);
        }
    }

    async fn accepted_request(&mut self) -> Result<Option<Subscription>, ProbeError> {
        for request in [self.replay_from(Bookmark::NOW)].into_iter().chain(self.query()) {
            if self.refusal_of(&request).await?.is_none() {
                return Ok(Some(request));
            }
        }
        Ok(None)
    }

    async fn vary(&mut self, point: Point, mut request: Subscription) -> Found {
        match point {
            Point::Filter => match self.config.task_filter(0) {
                Some(filter) => request.filter = Some(filter),
                None => return Ok([Finding::not_seen("the connector has none")]),
            },
            // With its backslashes left in, this is not a filter.
            Point::ReadsEscapes => request.filter = Some(r#"/amphour_probe = "a""#.to_owned()),
            Point::WritesEscapes => return self.echoes_escapes(request).await,
            Point::UnknownOption => request.options.set_flag("amphour_probe_no_such_option"),
            Point::BadFilter => {
                request.filter = Some("/a = = (".to_owned());
                return self.refused_with(&request, &["bad filter"]).await;
            }
            _ => {
                "^amphour-probe-(".clone_into(&mut request.topic);
                request.options.remove("non_regex_topic");
                return self.refused_with(&request, &["bad regex", "bad regex topic"]).await;
            }
        }
        let sent = request
            .filter
            .as_ref()
            .map_or("a made-up option".to_owned(), |filter| format!("the filter {filter}"));
        Ok([match self.refusal_of(&request).await? {
            None => Finding::judged(true, format!("it accepted {sent}")),
            Some(reason) => Finding::judged(false, format!("it refused {sent} with \"{reason}\"")),
        }])
    }

    async fn echoes_escapes(&mut self, mut request: Subscription) -> Found {
        AWKWARD_ID.clone_into(&mut request.id);
        Ok([match self.connect().await?.request(&request).await {
            Ok(ack) => match ack.message().text(Field::CommandId) {
                Some(id) => Finding::judged(
                    id == AWKWARD_ID,
                    format!("the id {AWKWARD_ID} came back as {id}"),
                ),
                None => Finding::not_seen("the ack had no command id"),
            },
            Err(ProbeError::Session(SessionError::Frame(_))) => {
                Finding::judged(false, format!("the ack of the id {AWKWARD_ID} could not be read"))
            }
            Err(error) => return Err(error),
        }])
    }

    async fn refused_with(&mut self, request: &Subscription, expected: &[&str]) -> Found {
        Ok([judge_refusal(self.refusal_of(request).await?, |reason| expected.contains(&reason))])
    }
}

pub(super) fn judge_refusal(
    refusal: Option<String>,
    is_expected: impl Fn(&str) -> bool,
) -> Finding {
    match refusal {
        Some(reason) => {
            Finding::judged(is_expected(&reason), format!("the reason was \"{reason}\""))
        }
        None => Finding::judged(false, "it was accepted"),
    }
}
