//! A client of Kafka Connect's REST API, which amphour's HTTP port speaks too.

use std::io;
use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::endpoint::{self, Endpoint};
use crate::cli::Failure;
use crate::cli::reach::Patience;

const MAX_REPLY_BYTES: usize = 64 << 20;

/// Longer than the 90 seconds after which Connect gives up by itself.
const REPLY_TIMEOUT: Duration = Duration::from_secs(100);

#[derive(clap::Args)]
pub(super) struct Server {
    #[command(flatten)]
    endpoint: endpoint::Args,

    #[command(flatten)]
    patience: Patience,
}

/// A server that has answered.
pub(super) struct Client(Endpoint);

/// The path of a connector.
pub(super) fn path_of(name: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    format!("/connectors/{}", utf8_percent_encode(name, RESERVED))
}

impl Server {
    /// Checks that something answers. A real call may rightly take longer than that is given.
    pub(super) async fn greet(&self) -> Result<Client, Failure> {
        let client = Client(self.endpoint.endpoint()?);
        let server = format!("amphour or Kafka Connect at {}", client.0);
        // A server that turns us away is there, and needs other advice than to start one.
        let greeting = async {
            match client.exchange(Method::GET, "/", None).await {
                Ok(_) => Ok(None),
                Err(error) => advice(&error).map(Some).ok_or(error),
            }
        };
        match self.patience.reach(&server, "--url", greeting).await? {
            Some(advice) => Err(anyhow!("{}: {advice}", client.0).into()),
            None => Ok(client),
        }
    }
}

/// What to do about an error that comes from TLS, or from the lack of it.
fn advice(error: &anyhow::Error) -> Option<String> {
    if error.downcast_ref().is_some_and(hyper::Error::is_parse) {
        return Some("it does not answer in HTTP; if it has TLS, write https://".into());
    }
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    let fault = causes.find(|cause| cause.kind() == io::ErrorKind::InvalidData)?;
    Some(format!("{fault}; check --url, --cacert and --cert"))
}

impl Client {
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
        .with_context(|| format!("no reply from {}", self.0))?;
        let json = if body.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&body) };
        let message = json.as_ref().ok().and_then(|json| json["message"].as_str());
        match (status, message) {
            (StatusCode::UNAUTHORIZED, message) => {
                let message = platform::escaped(message.unwrap_or("the login is missing or wrong"));
                Err(anyhow!("{message}\nGive a login with --user USER:PASSWORD or AMPHOUR_USER.")
                    .into())
            }
            (StatusCode::BAD_REQUEST, Some(message)) => Err(Failure::usage(message)),
            (_, Some(message)) if !status.is_success() => {
                Err(anyhow!("{}", platform::escaped(message)).into())
            }
            _ => json.ok().filter(|_| status.is_success()).ok_or_else(|| {
                anyhow!("{} answered {status}, and not as Kafka Connect's REST API would", self.0)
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
        let stream = TokioIo::new(self.0.connect().await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection);
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.0.prefix()))
            .header(HOST, self.0.address())
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/json")
            .body(Full::<Bytes>::from(body.map(Value::to_string).unwrap_or_default()))?;
        if let Some(login) = &self.0.authorization {
            request.headers_mut().insert(AUTHORIZATION, login.expose().try_into()?);
        }
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body =
            Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(|error| anyhow!(error))?;
        Ok((head.status, body.to_bytes()))
    }
}
