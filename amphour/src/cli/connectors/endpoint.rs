//! Where a REST API is, and how to be let in. The flags have curl's names.

use std::{fmt, io};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::Uri;
use percent_encoding::percent_decode_str;
use security::tls::Connector;
use security::{Secret, Stream};
use tokio::net::TcpStream;

use crate::cli::Failure;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
#[group(id = "endpoint")]
pub(super) struct Args {
    /// amphour's HTTP port, or a Kafka Connect worker's
    #[arg(long, env = "AMPHOUR_URL", hide_env_values = true)]
    #[arg(default_value = "http://127.0.0.1:8083")]
    url: String,

    /// The login; unlike the flag, the variable is not shown to other users by ps
    #[arg(long, env = "AMPHOUR_USER", hide_env_values = true, value_name = "USER:PASSWORD")]
    user: Option<String>,

    /// The authorities to trust for https, in PEM [default: the system's]
    #[arg(long, env = "AMPHOUR_CACERT", value_name = "FILE")]
    cacert: Option<String>,

    /// A certificate to show for https, in PEM, with its key unless --key is given
    #[arg(long, env = "AMPHOUR_CERT", value_name = "FILE")]
    cert: Option<String>,

    /// The private key of --cert
    #[arg(long, env = "AMPHOUR_KEY", value_name = "FILE", requires = "cert")]
    key: Option<String>,

    /// The password of that key, if it is encrypted
    #[arg(long, env = "AMPHOUR_PASS", hide_env_values = true, value_name = "PASSWORD")]
    pass: Option<String>,
}

/// It is shown as its URL, without any login.
pub(super) struct Endpoint {
    url: Uri,
    tls: Option<Connector>,
    /// The value of the `Authorization` header.
    pub(super) authorization: Option<Secret>,
}

impl Args {
    pub(super) fn endpoint(&self) -> Result<Endpoint, Failure> {
        let (url, login) = split_url(&self.url).ok_or_else(|| {
            Failure::usage("--url: write it as in http://127.0.0.1:8083 or https://HOST:8083")
        })?;
        let login = self.user.clone().map(String::into_bytes).or(login);
        if login.as_ref().is_some_and(|login| !login.contains(&b':')) {
            return Err(Failure::usage("a login is written USER:PASSWORD"));
        }
        let tls = match url.scheme_str() {
            Some("https") => Some(self.tls()?),
            _ if self.cacert.is_none() && self.cert.is_none() => None,
            _ => return Err(Failure::usage("--cacert and --cert need an https:// --url")),
        };
        let authorization = login.map(|login| format!("Basic {}", STANDARD.encode(login)).into());
        Ok(Endpoint { url, tls, authorization })
    }

    fn tls(&self) -> Result<Connector, Failure> {
        let flags = [
            ("ssl.truststore.location", "--cacert", &self.cacert),
            ("ssl.keystore.location", "--cert", &self.cert),
            ("ssl.key.location", "--key", &self.key),
            ("ssl.key.password", "--pass", &self.pass),
        ];
        let find = |wanted: &str| flags.iter().find(|(key, ..)| *key == wanted);
        Connector::from_settings(&mut |key| find(key)?.2.clone()).map_err(|error| {
            let flag = find(&error.key).map_or("--url", |(_, flag, _)| flag);
            Failure::usage(format_args!("{flag}: {}", error.reason))
        })
    }
}

/// The URL without its login, and the login.
fn split_url(text: &str) -> Option<(Uri, Option<Vec<u8>>)> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
    let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |(l, rest)| (Some(l), rest));
    let url: Uri = format!("{scheme}://{rest}").parse().ok()?;
    let has_good_port = url.port().is_some() || url.authority()?.as_str() == url.host()?;
    (matches!(url.scheme_str()?, "http" | "https") && has_good_port)
        .then(|| (url, login.map(|login| percent_decode_str(login).collect())))
}

impl Endpoint {
    pub(super) fn address(&self) -> String {
        let port = self.url.port_u16().unwrap_or(if self.tls.is_some() { 443 } else { 80 });
        format!("{}:{port}", self.host())
    }

    /// What a proxy wants before every path.
    pub(super) fn prefix(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }

    pub(super) async fn connect(&self) -> io::Result<Stream> {
        let socket = TcpStream::connect(self.address()).await?;
        let Some(tls) = &self.tls else { return Ok(socket.into()) };
        tls.connect(self.host(), socket).await
    }

    fn host(&self) -> &str {
        self.url.host().unwrap_or_default()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}
