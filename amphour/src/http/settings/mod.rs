//! The `http.*` settings: who may use the port, and how much of it.

#[cfg(test)]
mod tests;
mod users;

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::Uri;
use axum::http::uri::Authority;
use security::tls::Acceptor;
use security::{MappingRules, SettingError};

pub(super) use self::users::Users;

const OURS: &str = "http.";
/// What a Kafka Connect worker puts before its `ssl.*` settings.
const CONNECTS: &str = "listeners.https.";

const NAMES: &str = "http.basic.auth, http.basic.auth.file, http.allow.unauthenticated, \
    http.allowed.hosts, http.allowed.origins, http.max.connections, http.timeout.ms, and Kafka's \
    settings for PEM files under http.ssl., such as http.ssl.keystore.location";

/// These are in many a worker's file without being needed. Any other that TLS does not read may be
/// a mistyped `ssl.client.auth`.
const HARMLESS: [&str; 4] =
    ["ssl.key.password", "ssl.keystore.password", "ssl.truststore.", "ssl.ca.location"];

/// Who may use the HTTP port, and how much of it. The default has no TLS and no login, and so is
/// for loopback only.
#[derive(Debug, Clone)]
pub struct HttpSettings {
    pub(super) tls: Option<Acceptor>,
    pub(super) certificate_names: MappingRules,
    pub(super) users: Users,
    pub(super) allows_unauthenticated: bool,
    pub(super) hosts: Vec<String>,
    pub(super) origins: Vec<Uri>,
    pub(super) max_connections: usize,
    /// For a handshake, for a request's headers, and for a client to take more of a reply.
    pub(super) timeout: Duration,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            tls: None,
            certificate_names: MappingRules::default(),
            users: Users::default(),
            allows_unauthenticated: false,
            hosts: Vec::new(),
            origins: Vec::new(),
            max_connections: 256,
            timeout: Duration::from_secs(30),
        }
    }
}

impl HttpSettings {
    /// Whether `key` is for the HTTP port, rather than the broker.
    pub fn is_setting(key: &str) -> bool {
        key.starts_with(OURS) || key.starts_with(CONNECTS)
    }

    /// Reads those of `settings` that [are its own](Self::is_setting), and the files that they
    /// name. Of two with one key, the later wins.
    pub fn from_settings<'a>(
        settings: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, SettingError> {
        let mut given = Given::of(settings);
        let mut read = Self::default();
        given.read("basic.auth", |login| read.users.add(login))?;
        given.read("basic.auth.file", |path| read.users.add_file(path.as_ref()))?;
        given.set("allow.unauthenticated", &mut read.allows_unauthenticated, |text| {
            text.to_ascii_lowercase().parse().or(Err("expected true or false"))
        })?;
        given.set("allowed.hosts", &mut read.hosts, |list| each(list, host))?;
        given.set("allowed.origins", &mut read.origins, |list| each(list, origin))?;
        given.set("max.connections", &mut read.max_connections, |text| {
            positive(text).map(|count| count as usize)
        })?;
        given.set("timeout.ms", &mut read.timeout, |text| {
            positive(text).map(|ms| Duration::from_millis(ms.into()))
        })?;
        given.set("ssl.principal.mapping.rules", &mut read.certificate_names, str::parse)?;
        read.tls = given.tls()?;
        given.finish()?;
        Ok(read)
    }

    /// `https` with TLS, and otherwise `http`.
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Whether a client must say who it is, by a password or by a certificate.
    pub(super) fn authenticates(&self) -> bool {
        !self.users.is_empty() || self.tls.as_ref().is_some_and(Acceptor::requires_certificate)
    }
}

/// The settings that are still to be read, by their names without the prefix.
struct Given<'a>(BTreeMap<&'a str, Entry<'a>>);

#[derive(Clone, Copy)]
struct Entry<'a> {
    key: &'a str,
    value: &'a str,
}

impl<'a> Given<'a> {
    fn of(settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let entries = settings.into_iter().filter_map(|(key, value)| {
            let name = key.strip_prefix(OURS).or_else(|| key.strip_prefix(CONNECTS))?;
            Some((name, Entry { key, value }))
        });
        Self(entries.collect())
    }

    fn read<E: ToString>(
        &mut self,
        name: &str,
        accept: impl FnOnce(&str) -> Result<(), E>,
    ) -> Result<(), SettingError> {
        let Some(Entry { key, value }) = self.0.remove(name) else { return Ok(()) };
        accept(value.trim()).map_err(|reason| SettingError::new(key, reason.to_string()))
    }

    fn set<T, E: ToString>(
        &mut self,
        name: &str,
        field: &mut T,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<(), SettingError> {
        self.read(name, |text| parse(text).map(|value| *field = value))
    }

    /// Any `ssl.*` setting turns TLS on, so that one that is missing is an error and no open port.
    fn tls(&mut self) -> Result<Option<Acceptor>, SettingError> {
        let all = self.0.clone();
        if !all.keys().any(|name| name.starts_with("ssl.")) {
            return Ok(None);
        }
        let acceptor = Acceptor::from_settings(&mut |name| {
            self.0.remove(name);
            all.get(name).map(|entry| entry.value.to_owned())
        });
        acceptor.map(Some).map_err(|error| match all.get(&*error.key) {
            Some(entry) => SettingError::new(entry.key, error.reason),
            None => SettingError::new(format!("{OURS}{}", error.key), error.reason),
        })
    }

    fn finish(self) -> Result<(), SettingError> {
        for (name, Entry { key, .. }) in self.0 {
            if !HARMLESS.iter().any(|start| name.starts_with(start)) {
                let reason = format!("there is no such setting; the HTTP port has {NAMES}");
                return Err(SettingError::new(key, reason));
            }
            tracing::warn!("{key} has no effect with the other settings of the HTTP port");
        }
        Ok(())
    }
}

fn positive(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|&number| number > 0).ok_or("expected a whole number above 0")
}

fn each<T>(list: &str, parse: fn(&str) -> Result<T, &'static str>) -> Result<Vec<T>, &'static str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(parse).collect()
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_host = text.parse::<Authority>().is_ok_and(|authority| authority.host() == text);
    match is_host && !text.contains('*') {
        true => Ok(text.to_owned()),
        false => Err("expected names with no port or wildcard, such as amphour.example.com"),
    }
}

fn origin(text: &str) -> Result<Uri, &'static str> {
    let is_origin = |uri: &Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.path_and_query().is_none_or(|path| path == "/")
            && !text.contains(['*', '@'])
    };
    let form = "expected origins with no path or wildcard, such as https://amphour.example.com";
    text.parse().ok().filter(is_origin).ok_or(form)
}
