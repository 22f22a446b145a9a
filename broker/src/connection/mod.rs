//! One client's connection.
//!
//! Replies leave in the order of their requests, and each request sees the effects of those before
//! it, as in Kafka. Within that rule Produce requests overlap: the next is queued while the last
//! waits for its commit, so that a single producer's batches can share a sync. Any other request
//! runs alone.

mod hangup;
mod inbox;
mod login;
mod memory;
mod outbox;
mod pipeline;
mod sender;
mod setup;
mod transport;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_proto::frame::RequestHeader;
use kafka_proto::{ApiKey, Str};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use self::hangup::Hangup;
use self::inbox::Inbox;
use self::login::Login;
use self::memory::FREE_BYTES;
pub(crate) use self::memory::{Lease, Memory};
pub(crate) use self::outbox::{Outbox, Ranges};
use self::pipeline::Pipeline;
use self::sender::Sender;
use self::transport::Transport;
use crate::access::Permits;
use crate::handlers::{self, Context, FetchSessions};
use crate::listener::{Entrance, Ticket};
use crate::topics::TopicCache;
use crate::{Address, Broker};

/// A group member's request up to this size is not hurried when memory is short.
const MAX_MEMBER_BYTES: usize = 256 << 10;

/// What handlers know about the connection that a request came on.
pub(crate) struct Session {
    /// Where the client is.
    pub(crate) peer: SocketAddr,
    /// Who the client has proved to be, such as `User:alice`, or else `User:ANONYMOUS`.
    pub(crate) principal: Str,
    /// The name of the listener that it came by.
    pub(crate) listener: Str,
    /// Where this client can reach this broker.
    pub(crate) advertised: Address,
    /// The client has gone or the broker is stopping, so a request that is waiting should answer.
    pub(crate) closing: CancellationToken,
    pub(crate) fetches: FetchSessions,
    pub(crate) topics: TopicCache,
    pub(crate) permits: Permits,
}

pub(crate) async fn serve(
    broker: Arc<Broker>,
    socket: TcpStream,
    entrance: Arc<Entrance>,
    ticket: Ticket,
) {
    let (metrics, peer) = (Arc::clone(&broker.metrics), ticket.peer);
    let (_connected, mut is_kafka_client) = (metrics.connected(), false);
    // Boxed, so that no connection carries room for it.
    let outcome = match Box::pin(setup::open(
        broker,
        socket,
        &entrance,
        ticket,
        &mut is_kafka_client,
    ))
    .await
    {
        Ok(Some(mut connection)) => {
            let outcome = connection.run().await;
            is_kafka_client = connection.is_kafka_client;
            // However it ended, the requests before that point get their replies.
            outcome.and(connection.finish_produces().await)
        }
        other => other.map(drop),
    };
    if let Err(hangup) = outcome {
        hangup.report(peer, is_kafka_client, &metrics);
    }
}

struct Connection {
    broker: Arc<Broker>,
    session: Session,
    ticket: Ticket,
    transport: Transport,
    /// On a listener with SASL.
    login: Option<Box<Login>>,
    /// Until it has logged in, the strangers'.
    memory: Arc<Memory>,
    inbox: Inbox,
    produces: Pipeline,
    outbox: Outbox,
    max_idle: Duration,
    /// It has sent a request that made sense, which no port scan does.
    is_kafka_client: bool,
}

impl Connection {
    async fn run(&mut self) -> Result<(), Hangup> {
        let mut closing = pin!(self.session.closing.clone().cancelled_owned());
        let mut idle = pin!(tokio::time::sleep(self.max_idle));
        loop {
            while self.produces.has_room()
                && let Some(frame) = self.inbox.next_frame()?
            {
                self.begin(frame).await?;
            }
            // Moving a timer to a later time costs no more than a store.
            idle.as_mut().reset(Instant::now() + self.max_idle);
            tokio::select! {
                biased;
                () = &mut closing => return Ok(()),
                done = self.produces.reply(&mut self.outbox, &self.broker.metrics), if !self.produces.is_empty() => {
                    done?;
                    self.flush().await?;
                }
                more = self.inbox.fill(&mut self.transport), if self.produces.has_room() => if !more? {
                    return Ok(());
                },
                () = &mut idle, if self.produces.is_empty() => return Ok(()),
            }
        }
    }

    async fn begin(&mut self, frame: Bytes) -> Result<(), Hangup> {
        if let Some(login) = self.login.as_mut().filter(|login| login.awaits_bare_frame()) {
            // Boxed, like all below, so that no connection carries room for it.
            Box::pin(login.answer_bare(frame, &mut self.outbox)).await?;
            return self.flush().await;
        }
        let began = std::time::Instant::now();
        let (header, mut body) = RequestHeader::decode(frame)?;
        let api = header.api_key;
        let is_login = self.login.as_ref().map_or(Ok(false), |login| login.claims(api))?;
        if self.login.is_none() {
            self.ticket.introduce();
        }
        if let Some(interceptor) = &self.broker.config.interceptor
            && let Some(plan) = interceptor.inspect(&self.broker, &header, &body)
        {
            self.finish_produces().await?;
            let cx =
                Context { broker: &self.broker, session: &self.session, header: header.clone() };
            match Box::pin(plan.carry_out(&cx, body, &mut self.outbox)).await? {
                Some(rest) => body = rest,
                None => return self.reply(api, began).await,
            }
        }
        if api == ApiKey::Produce {
            let cx = Context { broker: &self.broker, session: &self.session, header };
            self.produces.push(handlers::begin_produce(&cx, &body).await?, body.len(), began);
            self.is_kafka_client = true;
            return Ok(());
        }
        self.finish_produces().await?;
        match &mut self.login {
            Some(login) if is_login => {
                let outcome = Box::pin(login.answer(&header, &body, &mut self.outbox)).await;
                drop(body);
                outcome.and(self.reply(api, began).await)
            }
            _ => {
                self.answer(header, body).await?;
                self.reply(api, began).await
            }
        }
    }

    /// Has a handler answer, and hurries it if there is no point in waiting.
    async fn answer(&mut self, header: RequestHeader, mut body: Bytes) -> Result<(), Hangup> {
        let cx = Context { broker: &self.broker, session: &self.session, header };
        let memory = &self.memory;
        // These two are mostly bytes that the group keeps, and nobody here looks into.
        let is_opaque = matches!(cx.header.api_key, ApiKey::JoinGroup | ApiKey::SyncGroup);
        let is_small = body.len() <= if is_opaque { MAX_MEMBER_BYTES } else { FREE_BYTES };
        let _workspace = match is_small || is_opaque {
            true => None,
            false => Some(Box::pin(memory.lease_to_answer(body.len())).await?),
        };
        // A request can wait for weeks, so a small one lets go of the buffer that it came in.
        if is_small && self.inbox.was_last_leased {
            body = Bytes::copy_from_slice(&body);
        }
        self.inbox.shrink();
        let has_lease = !is_small || self.inbox.has_lease();
        let mut was_hurried = false;
        let watch = async {
            tokio::select! {
                () = self.inbox.closed(&mut self.transport) => {}
                () = memory.wanted_back(), if has_lease => was_hurried = true,
            }
            cx.session.closing.cancel();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            answered = handlers::answer(&cx, body, &mut self.outbox) => answered?,
            () = watch => {}
        }
        if was_hurried {
            return self.flush().await.and(Err(Hangup::Stalled));
        }
        Ok(())
    }

    async fn reply(&mut self, api: ApiKey, began: std::time::Instant) -> Result<(), Hangup> {
        self.is_kafka_client = true;
        self.broker.metrics.answered(api, began.elapsed(), self.outbox.latest_error);
        self.flush().await
    }

    async fn finish_produces(&mut self) -> Result<(), Hangup> {
        while !self.produces.is_empty() {
            self.produces.reply(&mut self.outbox, &self.broker.metrics).await?;
        }
        self.flush().await
    }

    async fn flush(&mut self) -> Result<(), Hangup> {
        let sender = Sender::new(&self.memory, self.max_idle, self.inbox.has_lease());
        let sent = sender.send(&mut self.outbox, &mut self.transport).await;
        // Nothing can follow a part of a reply.
        sent.inspect_err(|_| (self.outbox, self.produces) = Default::default())
    }
}
