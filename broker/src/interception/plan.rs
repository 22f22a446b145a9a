//! Choosing the faults for a request, and carrying them out.

use std::future::poll_fn;
use std::time::Duration;

use bytes::Bytes;
use kafka_proto::frame::{self, RequestHeader};
use kafka_proto::messages::{FetchRequest, FetchResponse};
use kafka_proto::{ApiKey, ErrorCode, Message};
use tokio_util::sync::CancellationToken;

use super::subject::{Errors, Reach, Subject};
use super::{Action, Fault, apis};
use crate::connection::{Hangup, Outbox};
use crate::handlers::{self, Context};

/// What is to happen to one request.
pub(crate) struct Plan {
    /// The first gives the action. Any others are errors for other parts of the request.
    faults: Vec<Fault>,
    cleared: CancellationToken,
    /// A Fetch in a session names only the partitions that have changed, so no fault could find
    /// the others. While one may need to, sessions are refused, as a broker short of room would.
    refuses_session: bool,
}

impl Plan {
    /// Counts the request against the faults that it takes.
    pub(super) fn choose(
        in_force: &mut Vec<Fault>,
        cleared: &CancellationToken,
        header: &RequestHeader,
        subject: &Subject,
    ) -> Option<Box<Self>> {
        let needs_partitions = |fault: &Fault| {
            fault.matches_header(header) && (fault.reach() > Reach::Whole || fault.code().is_some())
        };
        let refuses_session =
            subject.session_epoch.is_some() && in_force.iter().any(needs_partitions);
        let mut faults: Vec<Fault> = Vec::new();
        // A session that is under way is only ended. The faults wait for the full request.
        if !refuses_session || subject.session_epoch == Some(0) {
            in_force.retain_mut(|fault| {
                if fault.applies(header, subject, &faults) {
                    faults.push(fault.clone());
                    fault.times = fault.times.map(|times| times - 1);
                }
                fault.times != Some(0)
            });
        }
        (refuses_session || !faults.is_empty())
            .then(|| Box::new(Self { faults, cleared: cleared.clone(), refuses_session }))
    }

    pub(super) fn action(&self) -> Option<Action> {
        self.faults.first().map(|fault| fault.action)
    }

    /// Gives the request back if it is still to be handled as usual. Otherwise its reply, if it
    /// has one, is in `outbox`.
    pub(crate) async fn carry_out(
        self: Box<Self>,
        cx: &Context<'_>,
        mut body: Bytes,
        outbox: &mut Outbox,
    ) -> Result<Option<Bytes>, Hangup> {
        if self.refuses_session {
            let request = FetchRequest::decode(&body, cx.header.api_version)?;
            if request.session_epoch != 0 {
                let gone =
                    FetchResponse::default().error_code(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
                outbox.put(&cx.header, &gone)?;
                return Ok(None);
            }
            body = request.session_epoch(-1).to_bytes(cx.header.api_version)?;
        }
        self.wait(cx).await?;
        match self.action() {
            None | Some(Action::Delay) => Ok(Some(body)),
            Some(Action::Disconnect) => Err(Hangup::Injected),
            Some(Action::LoseReply) => ask_handler(cx, body).await.and(Err(Hangup::Injected)),
            Some(Action::Error(_)) => self.fail(cx, &body, outbox).await.map(|()| None),
        }
    }

    /// A client that gives up does not end the wait: its request is still applied, late.
    async fn wait(&self, cx: &Context<'_>) -> Result<(), Hangup> {
        let delay = self.faults.iter().map(|fault| fault.delay).max().unwrap_or_default();
        if delay > Duration::ZERO {
            tokio::select! {
                biased;
                () = cx.session.closing.cancelled() => return Err(Hangup::Injected),
                () = self.cleared.cancelled() => {}
                () = tokio::time::sleep(delay) => {}
            }
        }
        Ok(())
    }

    async fn fail(
        &self,
        cx: &Context<'_>,
        body: &Bytes,
        outbox: &mut Outbox,
    ) -> Result<(), Hangup> {
        let errors =
            Errors { broker: cx.broker, version: cx.header.api_version, faults: &self.faults };
        let request = apis::decode(&cx.header, body)?;
        let answer = match request.spared_bytes(&errors)? {
            Some(rest) => ask_handler(cx, rest).await?,
            None => None,
        };
        request.reply(&errors, answer, &cx.header, outbox)
    }
}

/// Handles a request to its end, and gives the reply without its length, if there is a reply.
async fn ask_handler(cx: &Context<'_>, body: Bytes) -> Result<Option<Bytes>, Hangup> {
    let mut outbox = Outbox::default();
    if cx.header.api_key == ApiKey::Produce {
        let mut producing = handlers::begin_produce(cx, &body).await?;
        poll_fn(|task| producing.poll_commits(task)).await;
        producing.reply(&mut outbox)?;
    } else {
        handlers::answer(cx, body, &mut outbox).await?;
    }
    let reply = crate::blocking(|| outbox.into_bytes()).await?;
    Ok((!reply.is_empty()).then(|| reply.slice(frame::PREFIX_LEN..)))
}
