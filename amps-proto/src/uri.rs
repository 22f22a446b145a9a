//! Server addresses: `tcp[s]://[user[:password]@]host:port/amps/<message type>[?name=value&...]`.
//!
//! A mistyped URI can put its password in any position, so no error quotes the URI.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

const HIDDEN: &str = "****";

/// What is wrong with a URI, and how to put it right.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UriError {
    /// It does not start with `tcp://` or `tcps://`.
    #[error("an AMPS URI starts with tcp:// or tcps://, as in tcp://localhost:9007/amps/json")]
    Scheme,
    /// The user or password is not properly encoded.
    #[error("the user or password is not percent-encoded UTF-8; write a literal % as %25")]
    Credentials,
    /// The host is missing or malformed.
    #[error(
        "the host is missing or malformed; write tcp://HOST:PORT/amps/json, with an IPv6 address in [brackets]"
    )]
    Host,
    /// The port is missing or malformed.
    #[error("the port is missing or not from 1 to 65535; write tcp://HOST:PORT/amps/json")]
    Port,
    /// The path is not `/amps` and a message type.
    #[error(
        "the path must be /amps/ and a message type, as in tcp://localhost:9007/amps/json; in a \
         comma list, start each URI with tcp://"
    )]
    Path,
    /// The query names an option that does not exist here.
    #[error(
        "the option {0:?} is not supported; remove it, or use tcp_nodelay, tcp_keepalive, tcp_sndbuf, \
         tcp_rcvbuf, tcp_connecttimeout, bind or ip_protocol_prefer"
    )]
    UnknownOption(String),
    /// An option has a value that it cannot take.
    #[error("the option {name} must be {expected}")]
    OptionValue {
        /// The option.
        name: String,
        /// What it takes.
        expected: &'static str,
    },
    /// One URI of a list is wrong.
    #[error("URI {position} of the list: {cause}")]
    InList {
        /// Which one, counted from 1.
        position: usize,
        /// What is wrong with it.
        cause: Box<UriError>,
    },
}

/// A secret that `Debug` does not show.
#[derive(Clone, PartialEq, Eq)]
pub struct Password(String);

impl Password {
    /// Wraps a secret.
    pub fn new(secret: impl Into<String>) -> Self {
        Self(secret.into())
    }

    /// The secret itself, for a logon and nothing else.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

/// The settings of a URI's query, which whoever opens the socket applies. `None` means not given.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SocketOptions {
    /// `tcp_nodelay`.
    pub nodelay: Option<bool>,
    /// `tcp_keepalive`.
    pub keepalive: Option<bool>,
    /// `tcp_sndbuf`, in bytes.
    pub send_buffer: Option<u32>,
    /// `tcp_rcvbuf`, in bytes.
    pub receive_buffer: Option<u32>,
    /// `tcp_connecttimeout`, given in milliseconds.
    pub connect_timeout: Option<Duration>,
    /// `bind`: the local address, with port 0 unless one was given.
    pub bind: Option<SocketAddr>,
    /// `ip_protocol_prefer`: whether a host's IPv6 addresses are tried before its IPv4 ones.
    pub prefer_ipv6: Option<bool>,
}

impl SocketOptions {
    fn set(&mut self, name: &str, value: &str) -> Result<(), UriError> {
        let invalid = |expected| UriError::OptionValue { name: name.to_owned(), expected };
        let value = percent_decode(value).unwrap_or_default().to_ascii_lowercase();
        let choice = |yes, no| (value == yes || value == no).then_some(value == yes);
        let flag = || choice("true", "false").ok_or_else(|| invalid("true or false"));
        let count = |unit| {
            value.parse::<u32>().ok().filter(|&count| count > 0).ok_or_else(|| invalid(unit))
        };
        match name {
            "tcp_nodelay" => self.nodelay = Some(flag()?),
            "tcp_keepalive" => self.keepalive = Some(flag()?),
            "tcp_sndbuf" => self.send_buffer = Some(count("a number of bytes above 0")?),
            "tcp_rcvbuf" => self.receive_buffer = Some(count("a number of bytes above 0")?),
            "tcp_connecttimeout" => {
                let millis = count("a number of milliseconds above 0")?;
                self.connect_timeout = Some(Duration::from_millis(millis.into()));
            }
            "bind" => {
                let address = value.trim_matches(['[', ']']).parse::<IpAddr>();
                let address = address.map(|ip| SocketAddr::new(ip, 0)).or_else(|_| value.parse());
                self.bind = Some(
                    address.map_err(|_| invalid("a local IP address, with or without a port"))?,
                );
            }
            "ip_protocol_prefer" => {
                self.prefer_ipv6 =
                    Some(choice("ipv6", "ipv4").ok_or_else(|| invalid("ipv4 or ipv6"))?);
            }
            _ => return Err(UriError::UnknownOption(name.to_owned())),
        }
        Ok(())
    }
}

/// Where an AMPS server is, and how to log on to it. `Display` and `Debug` hide the password.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Uri {
    /// Whether the scheme is `tcps`, which is the same protocol inside TLS.
    pub tls: bool,
    /// A name or an IP address, without brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
    /// The user to log on as.
    pub user: Option<String>,
    /// That user's password.
    pub password: Option<Password>,
    /// The message type, which a listener that serves only one does not need.
    pub message_type: Option<String>,
    /// How to tune the socket.
    pub socket: SocketOptions,
}

impl Uri {
    /// Reads one URI, or several separated by commas. The result is never empty.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, UriError> {
        let entries = split_list(text.trim().trim_end_matches(','));
        let locate = |position, cause| match entries.len() {
            1 => cause,
            _ => UriError::InList { position, cause: Box::new(cause) },
        };
        (1..)
            .zip(&entries)
            .map(|(at, entry)| entry.parse().map_err(|cause| locate(at, cause)))
            .collect()
    }

    /// `text` with its passwords hidden. It need not be a valid URI or list of them.
    pub fn redact(text: &str) -> String {
        let redact_one = |entry: &str| {
            let start = entry.len() - split_scheme(entry).map_or(entry, |(_, rest)| rest).len();
            match (entry[start..].find(':').map(|at| start + at + 1), entry.rfind('@')) {
                (Some(from), Some(to)) if from < to => {
                    [&entry[..from], HIDDEN, &entry[to..]].concat()
                }
                _ => entry.to_owned(),
            }
        };
        split_list(text).into_iter().map(redact_one).collect::<Vec<_>>().join(",")
    }

    /// `host:port`, ready to resolve.
    pub fn address(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

impl FromStr for Uri {
    type Err = UriError;

    fn from_str(text: &str) -> Result<Self, UriError> {
        let (tls, rest) = match split_scheme(text.trim_end()) {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("tcp") => (false, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("tcps") => (true, rest),
            _ => return Err(UriError::Scheme),
        };
        // The last @, so that a password with a bare @, / or ? in it is still only a password.
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if credentials.contains("/amps/") {
            return Err(UriError::Path);
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, "amps"));
        let (host, port) = host_and_port(authority)?;

        let is_type = |name: &str| {
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        let message_type = match path.trim_end_matches('/').split_once('/') {
            None if matches!(path, "" | "amps" | "amps/") => None,
            Some(("amps", name)) if is_type(name) => Some(name.to_owned()),
            _ => return Err(UriError::Path),
        };

        let mut socket = SocketOptions::default();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            socket.set(name, value)?;
        }

        let decode = |part: &str| match part {
            "" => Ok(None),
            _ => percent_decode(part).map(Some).ok_or(UriError::Credentials),
        };
        let (user, password) = (decode(user)?, decode(password)?.map(Password));
        Ok(Self { tls, host, port, user, password, message_type, socket })
    }
}

impl fmt::Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.tls { "tcps://" } else { "tcp://" })?;
        match (&self.user, &self.password) {
            (None, None) => {}
            (Some(user), None) => write!(f, "{user}@")?,
            (user, Some(_)) => write!(f, "{}:{HIDDEN}@", user.as_deref().unwrap_or_default())?,
        }
        write!(f, "{}/amps", self.address())?;
        self.message_type.iter().try_for_each(|name| write!(f, "/{name}"))
    }
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let (scheme, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic())?);
    Some((scheme, rest.strip_prefix("://")?))
}

/// Splits only at a comma that a scheme follows, since a password may hold a bare comma.
fn split_list(text: &str) -> Vec<&str> {
    let mut entries = Vec::new();
    let mut start = 0;
    for (comma, _) in text.match_indices(',') {
        if split_scheme(&text[comma + 1..]).is_some() {
            entries.push(&text[start..comma]);
            start = comma + 1;
        }
    }
    entries.push(&text[start..]);
    entries
}

fn host_and_port(authority: &str) -> Result<(String, u16), UriError> {
    let (host, port) = authority.rsplit_once(':').ok_or(UriError::Port)?;
    let port = port.parse().ok().filter(|&port| port != 0).ok_or(UriError::Port)?;
    let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) if address.parse::<Ipv6Addr>().is_ok() => Ok((address.to_owned(), port)),
        None if !host.is_empty() && host.bytes().all(is_name) => Ok((host.to_owned(), port)),
        _ => Err(UriError::Host),
    }
}

fn percent_decode(text: &str) -> Option<String> {
    let mut decoded = Vec::with_capacity(text.len());
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        decoded.push(if byte == b'%' { (digit()? << 4 | digit()?) as u8 } else { byte });
    }
    String::from_utf8(decoded).ok()
}
