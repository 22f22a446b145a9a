//! What every request passes before it reaches a route: its `Host`, its `Origin` and its login.
//!
//! The first two keep other sites out of a browser that can reach the port. Such a site can send
//! requests here, but the browser names it in `Origin`. It can also point its own name at this
//! address and so read the replies, but then that name is in `Host`.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, Uri};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use broker::Address;

use super::HttpSettings;
use super::error::ApiError;

/// They need no login, since a supervisor has none to give. They tell nothing without one.
const PROBES: [&str; 5] = ["/healthz", "/readyz", "/readyz/replicas", "/health", "/health/"];
/// Kafka's `connection.failed.authentication.delay.ms`.
const WRONG_LOGIN_DELAY: Duration = Duration::from_millis(100);

/// Who has sent a request. Routes find it among the request's extensions.
#[derive(Debug, Clone)]
pub(super) struct Caller {
    pub(super) identity: Identity,
    pub(super) address: IpAddr,
    pub(super) scheme: &'static str,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Identity {
    /// The port asks for no login.
    Anyone,
    User(String),
    /// It has not logged in, and is let through only to a probe.
    Stranger,
}

/// The other end of a connection.
pub(super) struct Peer {
    pub(super) address: SocketAddr,
    /// The subject of the certificate that it proved to be its own.
    pub(super) subject: Option<String>,
}

pub(crate) struct Guard {
    pub(super) settings: HttpSettings,
    /// As it was asked for, which may be by name.
    own_host: String,
    is_loopback: bool,
    needs_login: bool,
}

impl Guard {
    /// The guard of a port that was asked for as `address` and is bound to `bound`, unless that
    /// would open it to the network without the user's having said so.
    ///
    /// Where Kafka's clients are told apart, `is_controlled`, this port admits nobody without a
    /// login, even if that leaves it only the probes.
    pub(crate) fn new(
        settings: &HttpSettings,
        address: &Address,
        bound: SocketAddr,
        is_controlled: bool,
    ) -> Option<Self> {
        let is_loopback = bound.ip().to_canonical().is_loopback();
        let needs_login = is_controlled || settings.authenticates();
        if !is_loopback && !needs_login && !settings.allows_unauthenticated {
            return None;
        }
        if needs_login && !settings.authenticates() {
            tracing::warn!("HTTP on {bound} serves only the health probes: {NO_USERS}");
        } else if !is_loopback && !needs_login {
            tracing::warn!("HTTP on {bound} has no login: whoever can reach it has full access");
        } else if !is_loopback && settings.tls.is_none() {
            tracing::warn!(
                "HTTP on {bound} has no TLS, so passwords cross the network as they are; \
                 set http.ssl.keystore.location"
            );
        }
        let (settings, own_host) = (settings.clone(), address.host.clone());
        Some(Self { settings, own_host, is_loopback, needs_login })
    }

    pub(super) async fn admit(&self, request: &Parts, peer: &Peer) -> Result<Caller, ApiError> {
        self.check_site(request)?;
        let identity = match self.identify(request.headers.get(AUTHORIZATION), peer).await {
            Ok(identity) => identity,
            Err(_) if PROBES.contains(&request.uri.path()) => Identity::Stranger,
            Err(reason) => return Err(ApiError::new(StatusCode::UNAUTHORIZED, reason)),
        };
        Ok(Caller { identity, address: peer.address.ip(), scheme: self.settings.scheme() })
    }

    fn check_site(&self, request: &Parts) -> Result<(), ApiError> {
        let forbid = |message| Err(ApiError::new(StatusCode::FORBIDDEN, message));
        let headers = &request.headers;
        // A browser always names the host. A load balancer's check may not.
        let hosts = headers.get_all(HOST).iter().map(|host| Authority::try_from(host.as_bytes()));
        let hosts = hosts.map(Result::ok).chain(request.uri.authority().cloned().map(Some));
        let hosts: Vec<_> = hosts.collect();
        if !hosts.iter().all(|host| self.answers_to(host.as_ref())) {
            return forbid(
                "this port does not answer to the name in the Host header; \
                 if it is a proxy's, add it to http.allowed.hosts",
            );
        }
        let host = hosts.first().and_then(Option::as_ref);
        let is_allowed = |origin: &HeaderValue| {
            Uri::try_from(origin.as_bytes()).is_ok_and(|origin| self.serves(&origin, host))
        };
        if !headers.get_all(ORIGIN).iter().all(is_allowed) {
            return forbid(
                "the request comes from a page of another site; \
                 if its Origin is a proxy's, add that to http.allowed.origins",
            );
        }
        Ok(())
    }

    /// Any port will do, since a tunnel has its own.
    fn answers_to(&self, host: Option<&Authority>) -> bool {
        let listed = &self.settings.hosts;
        if !self.is_loopback && listed.is_empty() {
            return true;
        }
        let Some(host) = host.map(Authority::host) else { return false };
        let is = |name: &str| host.eq_ignore_ascii_case(name);
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) if ip.to_canonical().is_loopback() || !self.is_loopback => true,
            _ => is("localhost") || is(&self.own_host) || listed.iter().any(|name| is(name)),
        }
    }

    /// Whether a page at `origin` is our own console. A proxy may have added TLS to it.
    fn serves(&self, origin: &Uri, host: Option<&Authority>) -> bool {
        let (Some(scheme), Some(site)) = (origin.scheme_str(), origin.authority()) else {
            return false;
        };
        let port =
            |of: &Authority| of.port_u16().unwrap_or(if scheme == "http" { 80 } else { 443 });
        let is_site = |other: &Authority| {
            other.host().eq_ignore_ascii_case(site.host()) && port(other) == port(site)
        };
        let is_listed = |listed: &Uri| {
            listed.scheme_str() == Some(scheme) && listed.authority().is_some_and(is_site)
        };
        let is_own =
            ["https", self.settings.scheme()].contains(&scheme) && host.is_some_and(is_site);
        is_own || self.settings.origins.iter().any(is_listed)
    }

    /// As on a Kafka listener that has both, a password names the user rather than a certificate.
    async fn identify(
        &self,
        authorization: Option<&HeaderValue>,
        peer: &Peer,
    ) -> Result<Identity, &'static str> {
        let HttpSettings { users, certificate_names, .. } = &self.settings;
        if !self.needs_login {
            return Ok(Identity::Anyone);
        }
        if users.is_empty() {
            let subject = peer.subject.as_ref().filter(|_| self.settings.authenticates());
            let user = certificate_names.user(subject.ok_or(NO_USERS)?).map(Identity::User);
            return user.ok_or("none of http.ssl.principal.mapping.rules fits the certificate");
        }
        let authorization = authorization.ok_or("this port needs a user name and a password")?;
        match basic_login(authorization) {
            Some((name, password)) if users.admit(&name, &password) => Ok(Identity::User(name)),
            _ => {
                // Not the name, which is where people type a password by mistake.
                tracing::warn!("refused a wrong HTTP login from {}", peer.address.ip());
                tokio::time::sleep(WRONG_LOGIN_DELAY).await;
                Err("the user name or the password is wrong")
            }
        }
    }
}

const NO_USERS: &str = "access to Kafka is controlled, so this port needs a login too, and it has \
                        no users; set http.basic.auth or http.basic.auth.file";

/// The name and the password in `Basic BASE64`.
fn basic_login(authorization: &HeaderValue) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = authorization.to_str().ok()?.split_once(' ')?;
    let login = STANDARD.decode(encoded.trim()).ok()?;
    let colon = memchr::memchr(b':', &login).filter(|_| scheme.eq_ignore_ascii_case("Basic"))?;
    Some((str::from_utf8(&login[..colon]).ok()?.to_owned(), login[colon + 1..].to_vec()))
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::*;

    fn guard(bound: &str, settings: &[(&str, &str)], is_controlled: bool) -> Option<Guard> {
        let settings = HttpSettings::from_settings(settings.iter().copied()).unwrap();
        let address = Address { host: "own.example".into(), port: 0 };
        Guard::new(&settings, &address, bound.parse().unwrap(), is_controlled)
    }

    fn passes(guard: &Guard, host: &str, origin: Option<&str>) -> bool {
        let mut request = Request::builder().header(HOST, host);
        if let Some(origin) = origin {
            request = request.header(ORIGIN, origin);
        }
        guard.check_site(&request.body(()).unwrap().into_parts().0).is_ok()
    }

    #[test]
    fn only_loopback_is_open_without_a_login_or_the_users_word() {
        for bound in ["127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(!guard(bound, &[], false).unwrap().needs_login, "{bound}");
        }
        let opt_in = ("http.allow.unauthenticated", "true");
        for bound in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            assert!(guard(bound, &[], false).is_none(), "{bound}");
            assert!(!guard(bound, &[opt_in], false).unwrap().needs_login);
            assert!(guard(bound, &[opt_in], true).unwrap().needs_login);
            assert!(
                guard(bound, &[opt_in, ("http.basic.auth", "a:b")], false).unwrap().needs_login
            );
        }
    }

    #[test]
    fn a_loopback_port_answers_only_to_its_own_names() {
        let guard =
            guard("127.0.0.1:1", &[("http.allowed.hosts", "Proxy.example")], false).unwrap();
        for host in ["localhost", "LOCALHOST:9", "127.0.0.1:1", "[::1]:1", "own.example:1"] {
            assert!(passes(&guard, host, None), "{host}");
        }
        assert!(passes(&guard, "proxy.example:443", None));
        for host in
            ["a.example", "localhost.a.example", "127.0.0.1.a.example", "192.0.2.1", "", "a b"]
        {
            assert!(!passes(&guard, host, None), "{host}");
        }
        let absolute = Request::builder().uri("http://a.example/").header(HOST, "localhost");
        assert!(guard.check_site(&absolute.body(()).unwrap().into_parts().0).is_err());
    }

    #[test]
    fn a_port_on_the_network_answers_to_any_name_until_some_are_listed() {
        let login = ("http.basic.auth", "a:b");
        assert!(passes(&guard("0.0.0.0:1", &[login], false).unwrap(), "a.example", None));
        let listed = guard("0.0.0.0:1", &[login, ("http.allowed.hosts", "b.example")], false);
        let answers = ["a.example", "b.example", "192.0.2.1:1"];
        let answers = answers.map(|host| passes(listed.as_ref().unwrap(), host, None));
        assert_eq!(answers, [false, true, true]);
    }

    #[test]
    fn an_origin_must_be_the_host_that_it_asks_or_be_listed() {
        let listed = [("http.allowed.origins", "https://proxy.example/")];
        let guard = guard("127.0.0.1:1", &listed, false).unwrap();
        for (host, origin, is_allowed) in [
            ("localhost:1", "http://localhost:1", true),
            ("localhost", "http://localhost:80", true),
            ("localhost:443", "https://localhost", true),
            ("[::1]:1", "http://[::1]:1", true),
            ("localhost:1", "https://proxy.example", true),
            ("localhost:1", "http://proxy.example", false),
            ("localhost:1", "https://proxy.example:2", false),
            ("localhost:1", "http://localhost:2", false),
            ("localhost:1", "http://localhost", false),
            ("localhost:1", "http://localhost:1@a.example", false),
            ("localhost:1", "ftp://localhost:1", false),
            ("localhost:1", "localhost:1", false),
            ("localhost:1", "null", false),
            ("localhost:1", "", false),
        ] {
            assert_eq!(passes(&guard, host, Some(origin)), is_allowed, "{origin} to {host}");
        }
    }
}
