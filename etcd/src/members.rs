//! Choosing a member that works, and staying logged in.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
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
    /// Any member takes it. There is none until etcd has asked for one.
    token: Mutex<Option<HeaderValue>>,
}

impl Members {
    pub(crate) fn new(config: &Config) -> Self {
        let members = config.urls.iter().map(|url| Member::new(url.clone(), config.tls.clone()));
        Self {
            members: members.collect(),
            preferred: AtomicUsize::new(0),
            login: config.login.clone(),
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

    /// Asks one member, and logs in if it wants that.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        index: usize,
        request: &Encoded,
    ) -> Result<T, Failure> {
        let member = &self.members[index];
        let outcome = match member.call(request, self.token().as_ref()).await {
            Err(refusal) if refusal.kind == Kind::NoToken => {
                match self.log_in(member, refusal).await {
                    Ok(token) => member.call(request, token.as_ref()).await,
                    Err(failure) => Err(failure),
                }
            }
            outcome => outcome,
        };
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

    async fn log_in(
        &self,
        member: &Member,
        refusal: Failure,
    ) -> Result<Option<HeaderValue>, Failure> {
        let Some((name, password)) = &self.login else {
            return Err(Failure { kind: Kind::Refused, ..refusal });
        };
        let request = Encoded::new(&Authenticate { name, password: password.expose() });
        let mut token = match member.call(&request, None).await {
            Ok(Token { token }) => {
                Some(HeaderValue::try_from(token).map_err(|e| member.broken(&e))?)
            }
            Err(failure) if failure.kind == Kind::NoLogins => None,
            Err(failure) => return Err(failure),
        };
        token.iter_mut().for_each(|token| token.set_sensitive(true));
        self.token.lock().clone_from(&token);
        Ok(token)
    }
}
