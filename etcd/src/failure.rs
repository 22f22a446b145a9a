//! Why a member gave no answer, and what may be done about it.

use std::fmt::Display;

use cluster::store::StoreError;
use hyper::StatusCode;
use serde_json::Value;

use crate::config::Url;

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) kind: Kind,
    /// It names the member.
    pub(crate) text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The request certainly had no effect, and another member may take it.
    Untouched,
    /// The request may have had its effect, or may have it yet.
    Unknown,
    /// What is at this URL will not do, by its TLS or by not being etcd.
    Unfit,
    /// Every member would say no.
    Refused,
    /// The user lacks a right, or we have not said who we are.
    Denied,
    /// It wants a token, or a newer one.
    NoToken,
    /// We tried to log in, and it has no logins.
    NoLogins,
    NoLease,
    /// The answer is larger than we take.
    Oversized,
}

/// By what etcd says, since one gRPC code stands for several of these.
const KNOWN: [(&str, Kind, &str); 14] = [
    ("etcdserver: no leader", Kind::Untouched, "; most of its members must be running"),
    ("too many requests", Kind::Untouched, ""),
    ("invalid auth token", Kind::NoToken, ""),
    ("revision of auth store is old", Kind::NoToken, ""),
    ("revision in header is old", Kind::NoToken, ""),
    ("user name is empty", Kind::NoToken, "; give etcd.username and etcd.password"),
    ("authentication is not enabled", Kind::NoLogins, ""),
    ("authentication failed", Kind::Refused, "; check etcd.username and etcd.password"),
    (
        "permission denied",
        Kind::Denied,
        "; give an etcd.username that may read and write all of etcd.prefix",
    ),
    ("requested lease not found", Kind::NoLease, ""),
    (
        "request is too large",
        Kind::Refused,
        "; make a smaller change, or raise --max-request-bytes",
    ),
    ("larger than max", Kind::Refused, "; make a smaller change, or raise --max-request-bytes"),
    ("too many operations", Kind::Refused, "; --max-txn-ops must be 128 or more"),
    // etcd can make the very write that it answers with this.
    ("space exceeded", Kind::Unknown, "; compact and defragment etcd, then disarm its alarm"),
];

const INVALID_ARGUMENT: i64 = 3;

impl Failure {
    pub(crate) fn new(kind: Kind, url: &Url, cause: impl Display) -> Self {
        Self { kind, text: format!("etcd at {url}: {cause}") }
    }

    /// Reads an error from etcd's own words.
    pub(crate) fn said(url: &Url, message: &str, otherwise: Kind) -> Self {
        let known = KNOWN.iter().find(|(words, ..)| message.contains(words));
        let (kind, advice) = known.map_or((otherwise, ""), |&(_, kind, advice)| (kind, advice));
        let message: String = message.trim().chars().take(300).collect();
        Self::new(kind, url, format_args!("{}{advice}", platform::escaped(&message)))
    }

    /// Reads a body that is not the answer that was expected.
    pub(crate) fn in_body(url: &Url, status: StatusCode, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        // In a stream it is one level down.
        let error = if json["error"].is_object() { &json["error"] } else { &json };
        if let Some(message) = error["message"].as_str() {
            let is_ours = error["code"] == INVALID_ARGUMENT;
            return Self::said(url, message, if is_ours { Kind::Refused } else { Kind::Unknown });
        }
        if body.starts_with(b"CommonName") {
            let cause = "with logins on, its gateway refuses a certificate that has a common name; \
                         use one whose subject has no CN";
            return Self::new(Kind::Unfit, url, cause);
        }
        // A proxy in front of etcd has errors of its own, and they pass.
        let may_pass = status.is_server_error() || body.is_empty() && status.is_success();
        let cause = format_args!(
            "it answered {status}, and not as etcd would; give a client URL of etcd 3.4 or later, \
             with --enable-grpc-gateway"
        );
        Self::new(if may_pass { Kind::Unknown } else { Kind::Unfit }, url, cause)
    }

    /// Whether it is this member's trouble, which another may not have.
    pub(crate) fn is_local(&self) -> bool {
        matches!(self.kind, Kind::Untouched | Kind::Unknown | Kind::Unfit)
    }

    /// One failure for those of all the members.
    pub(crate) fn of_all(failures: &[Self]) -> Self {
        let are_unfit = failures.iter().all(|failure| failure.kind == Kind::Unfit);
        let texts: Vec<_> = failures.iter().map(|failure| &*failure.text).collect();
        Self { kind: if are_unfit { Kind::Refused } else { Kind::Unknown }, text: texts.join("; ") }
    }
}

impl From<Failure> for StoreError {
    fn from(Failure { kind, text }: Failure) -> Self {
        match kind {
            Kind::Refused | Kind::Denied => Self::Refused(text),
            _ => Self::Unavailable(text),
        }
    }
}
