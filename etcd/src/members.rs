//! Choosing a member that works, and staying logged in.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use hyper::header::HeaderValue;
use parking_lot::Mutex;
use security::Secret;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

use crate::Config;
use crate::failure::{Failure, Kind};
use crate::member::{Encoded, Member};
use crate::messages::{Authenticate, Request, Token};

/// How long a member has to itself before the next is asked too. Several fit into a lease.
const HEAD_START: Duration = Duration::from_millis(300);

#[derive(Debug)]
pub(crate) struct Members {
    members: Vec<Member>,
    /// The one to ask first.
    preferred: AtomicUsize,
    login: Option<(String, Secret)>,
    has_logged_in: AtomicBool,
    /// Any member takes it.
    token: Mutex<Option<HeaderValue>>,
}

impl Members {
    pub(crate) fn new(config: &Config) -> Self {
        let members = config.urls.iter().map(|url| Member::new(url.clone(), config.tls.clone()));
        Self {
            members: members.collect(),
            preferred: AtomicUsize::new(0),
            login: config.login.clone(),
            has_logged_in: AtomicBool::new(false),
            token: Mutex::default(),
        }
    }

    pub(crate) fn all(&self) -> &[Member] {
        &self.members
    }

    pub(crate) fn token(&self) -> Option<HeaderValue> {
        self.token.lock().clone()
    }

    /// Makes a request that does no harm if several members get it.
    pub(crate) async fn ask<R: Request>(
        self: &Arc<Self>,
        request: &R,
    ) -> Result<R::Response, Failure> {
        self.race(Encoded::new(request)).await.map(|(_, answer)| answer)
    }

    /// The first answer, and who gave it. A member that is slow is not given up on: it may be that
    /// all are.
    pub(crate) async fn race<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        request: Encoded,
    ) -> Result<(usize, T), Failure> {
        let (mut unasked, mut running, mut failures) = (self.in_turn(), JoinSet::new(), Vec::new());
        loop {
            if let Some(index) = unasked.next() {
                let (members, request) = (Arc::clone(self), request.clone());
                running.spawn(async move { (index, members.call(index, &request).await) });
            }
            let ended = tokio::select! {
                ended = running.join_next() => ended,
                () = tokio::time::sleep(HEAD_START), if unasked.len() > 0 => continue,
            };
            match ended {
                Some(Ok((index, Ok(answer)))) => {
                    self.prefer(index);
                    return Ok((index, answer));
                }
                Some(Ok((_, Err(failure)))) if failure.is_local() => failures.push(failure),
                Some(Ok((_, Err(failure)))) => return Err(failure),
                // The runtime is shutting down.
                Some(Err(cause)) => {
                    return Err(Failure { kind: Kind::Unknown, text: format!("etcd: {cause}") });
                }
                None => return Err(Failure::of_all(&failures)),
            }
        }
    }

    /// Makes a request that must reach etcd at most once. Sent again after it had been made, a swap
    /// would find its own writes, and be reported as not made.
    pub(crate) async fn change<R: Request>(&self, request: &R) -> Result<R::Response, Failure> {
        let (request, mut failures) = (Encoded::new(request), Vec::new());
        for index in self.in_turn() {
            match self.call(index, &request).await {
                Err(failure) if failure.kind == Kind::Untouched => failures.push(failure),
                outcome => return outcome,
            }
        }
        Err(Failure::of_all(&failures))
    }

    /// Asks one member.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        index: usize,
        request: &Encoded,
    ) -> Result<T, Failure> {
        let outcome = self.call_logged_in(&self.members[index], request).await;
        outcome.inspect_err(|failure| self.note(index, failure))
    }

    /// Turns to the next member, if the failure is this one's own.
    pub(crate) fn note(&self, index: usize, failure: &Failure) {
        if failure.is_local() {
            tracing::debug!("{}", failure.text);
            self.members[index].drop_connections();
            let next = (index + 1) % self.members.len();
            let _ = self.preferred.compare_exchange(index, next, Relaxed, Relaxed);
        }
    }

    fn prefer(&self, index: usize) {
        if self.preferred.swap(index, Relaxed) != index {
            tracing::debug!("now using etcd at {}", self.members[index].url);
        }
    }

    fn in_turn(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let (first, count) = (self.preferred.load(Relaxed), self.members.len());
        (first..first + count).map(move |index| index % count)
    }

    async fn call_logged_in<T: DeserializeOwned>(
        &self,
        member: &Member,
        request: &Encoded,
    ) -> Result<T, Failure> {
        let Some((name, password)) = &self.login else {
            return member.call(request, None).await.map_err(|failure| match failure.kind {
                Kind::NoToken => Failure { kind: Kind::Refused, ..failure },
                _ => failure,
            });
        };
        // With no token, some versions take a request to be from the gateway's own certificate.
        if self.has_logged_in.load(Relaxed) {
            match member.call(request, self.token().as_ref()).await {
                Err(Failure { kind: Kind::NoToken | Kind::Denied, .. }) => {}
                outcome => return outcome,
            }
        }
        let token = log_in(member, name, password).await?;
        self.token.lock().clone_from(&token);
        self.has_logged_in.store(true, Relaxed);
        member.call(request, token.as_ref()).await
    }
}

/// Gives a token, unless etcd has its logins turned off.
async fn log_in(
    member: &Member,
    name: &str,
    password: &Secret,
) -> Result<Option<HeaderValue>, Failure> {
    let request = Encoded::new(&Authenticate { name, password: password.expose() });
    match member.call(&request, None).await {
        Ok(Token { token }) => {
            let mut token = HeaderValue::try_from(token).map_err(|error| member.broken(&error))?;
            token.set_sensitive(true);
            Ok(Some(token))
        }
        Err(failure) if failure.kind == Kind::NoLogins => Ok(None),
        // Whatever came of the login, the request that it was for has not been sent.
        Err(failure) if failure.kind == Kind::Unknown => {
            Err(Failure { kind: Kind::Untouched, ..failure })
        }
        Err(failure) => Err(failure),
    }
}
