//! A client of Kafka Connect's REST API, which amphour's HTTP port speaks too.

use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{ACCEPT, CONTENT_TYPE, HOST};
use hyper::{Method, Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::net::TcpStream;

use crate::cli::Failure;
use crate::cli::reach::Patience;

const MAX_REPLY_BYTES: usize = 64 << 20;

/// Longer than the 90 seconds after which Connect gives up by itself.
const REPLY_TIMEOUT: Duration = Duration::from_secs(100);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(super) struct Server {
    /// amphour's HTTP port, or a Kafka Connect worker's
    #[arg(long, env = "AMPHOUR_URL", default_value = "http://127.0.0.1:8083", value_parser = url)]
    url: Uri,

    #[command(flatten)]
    patience: Patience,
}

fn url(text: &str) -> Result<Uri, &'static str> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let form = "write it as in http://127.0.0.1:8083";
    let url: Uri = format!("{scheme}{text}").parse().map_err(|_| form)?;
    match (url.scheme_str(), url.authority()) {
        (Some("https"), _) => Err("only http is supported, since amphour has no TLS"),
        (_, Some(authority)) if authority.as_str().contains('@') => Err("a login is not supported"),
        (Some("http"), Some(_)) => Ok(url),
        _ => Err(form),
    }
}

/// The path of a connector.
pub(super) fn path_of(name: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    format!("/connectors/{}", utf8_percent_encode(name, RESERVED))
}

impl Server {
    /// Checks that something answers. A real call may rightly take longer than that is given.
    pub(super) async fn greet(&self) -> Result<(), Failure> {
        let server = format!("amphour or Kafka Connect at {}", self.url);
        self.patience.reach(&server, "--url", self.exchange(Method::GET, "/", None)).await.map(drop)
    }

    /// The reply's JSON, or `null` if it has no body.
    pub(super) async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        let exchange = tokio::time::timeout(REPLY_TIMEOUT, self.exchange(method, path, body)).await;
        let (status, body) = (exchange
            .unwrap_or_else(|_| Err(anyhow!("it took over {REPLY_TIMEOUT:?}"))))
        .with_context(|| format!("no reply from {}", self.url))?;
        let json = if body.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&body) };
        let message = json.as_ref().ok().and_then(|json| json["message"].as_str());
        match (status, message) {
            (StatusCode::BAD_REQUEST, Some(message)) => Err(Failure::usage(message)),
            (_, Some(message)) if !status.is_success() => {
                Err(anyhow!("{}", platform::escaped(message)).into())
            }
            _ => json.ok().filter(|_| status.is_success()).ok_or_else(|| {
                anyhow!("{} answered {status}, and not as Kafka Connect's REST API would", self.url)
                    .into()
            }),
        }
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> anyhow::Result<(StatusCode, Bytes)> {
        let (host, port) = (self.url.host().unwrap_or_default(), self.url.port_u16().unwrap_or(80));
        let address = format!("{host}:{port}");
        let stream = TokioIo::new(TcpStream::connect(&address).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection);
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url.path().trim_end_matches('/')))
            .header(HOST, address)
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/json")
            .body(Full::<Bytes>::from(body.map(Value::to_string).unwrap_or_default()))?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body =
            Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(|error| anyhow!(error))?;
        Ok((head.status, body.to_bytes()))
    }
}
