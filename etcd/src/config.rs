//! Where etcd is, and how to be let in.

use std::fmt;

use hyper::Uri;
use security::tls::Connector;
use security::{Secret, SettingError};

use crate::prefix::Prefix;

const ENDPOINTS: &str = "etcd.endpoints";
const DEFAULT_PORT: u16 = 2379;

/// Where etcd is, and how to be let in.
#[derive(Debug, Clone)]
pub struct Config {
    pub(crate) urls: Vec<Url>,
    pub(crate) prefix: Prefix,
    pub(crate) tls: Option<Connector>,
    pub(crate) login: Option<(String, Secret)>,
}

impl Config {
    /// Reads these settings, and the files that they name. `lookup` is asked only for those that
    /// have an effect.
    ///
    /// | Setting | Meaning |
    /// |---|---|
    /// | `etcd.endpoints` | The members' client URLs, with commas between them |
    /// | `etcd.prefix` | What every key starts with; by default `/amphour/` |
    /// | `etcd.username`, `etcd.password` | The login |
    /// | `etcd.ssl.*` | For `https`, as Kafka's `ssl.*` |
    pub fn from_settings(
        lookup: &mut dyn FnMut(&str) -> Option<String>,
    ) -> Result<Self, SettingError> {
        let urls = lookup(ENDPOINTS).unwrap_or_default();
        let urls = urls.split(',').map(|url| Url::parse(url.trim())).collect::<Result<Vec<_>, _>>();
        let urls = urls.map_err(|reason| SettingError::new(ENDPOINTS, reason))?;
        let has_tls = urls.iter().any(|url| url.has_tls);
        if urls.iter().any(|url| url.has_tls != has_tls) {
            return Err(SettingError::new(ENDPOINTS, "write https:// in every URL, or in none"));
        }
        let tls = has_tls.then(|| Connector::from_settings(&mut |k| lookup(&format!("etcd.{k}"))));
        let tls =
            tls.transpose().map_err(|e| SettingError::new(format!("etcd.{}", e.key), e.reason));
        let missing = |key| SettingError::new(key, "it is missing; a login needs both");
        let login = match (lookup("etcd.username"), lookup("etcd.password")) {
            (Some(user), Some(password)) => Some((user.trim().to_owned(), password.into())),
            (Some(_), None) => return Err(missing("etcd.password")),
            (None, Some(_)) => return Err(missing("etcd.username")),
            (None, None) => None,
        };
        let prefix = Prefix::new(lookup("etcd.prefix").as_deref().unwrap_or("/amphour/").trim());
        Ok(Self { urls, prefix, tls: tls?, login })
    }

    /// Whether `key` is of the kind that [`from_settings`](Self::from_settings) reads.
    pub fn is_setting(key: &str) -> bool {
        key.starts_with("etcd.")
    }
}

/// A member's client URL.
#[derive(Debug, Clone)]
pub(crate) struct Url {
    has_tls: bool,
    /// An IPv6 address is in brackets.
    pub(crate) host: String,
    port: u16,
}

impl Url {
    /// An error quotes nothing, since the text may have a password.
    fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains('@') {
            return Err("a URL takes no login; give it in etcd.username and etcd.password");
        }
        let read = || {
            let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
            let url: Uri = format!("{scheme}://{rest}").parse().ok()?;
            let host = url.host().filter(|host| !host.is_empty())?.to_owned();
            let port = match url.authority()?.as_str() == host {
                true => DEFAULT_PORT,
                false => url.port_u16()?,
            };
            let is_plain = url.path() == "/" && url.query().is_none();
            (is_plain && matches!(scheme, "http" | "https")).then_some((scheme, host, port))
        };
        let (scheme, host, port) =
            read().ok_or("expected URLs such as http://10.0.0.1:2379,http://10.0.0.2:2379")?;
        Ok(Self { has_tls: scheme == "https", host, port })
    }

    pub(crate) fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.has_tls { "https" } else { "http" }, self.address())
    }
}
