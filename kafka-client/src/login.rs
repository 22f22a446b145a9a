//! Proving who we are, and proving it again before the broker's patience ends (KIP-368).

use std::fmt::Display;
use std::time::Duration;

use kafka_proto::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kafka_proto::{ApiKey, ErrorCode, Str};
use security::sasl::{Login, Mechanism};
use security::tls::Connector;
use security::{Lookup, Protocol, SettingError};
use tokio::time::Instant;

use crate::{Client, Connection, Error, Result};

/// The version after which a login travels in requests of its own. Kafka has had it since 1.0.
const HANDSHAKE_VERSION: i16 = 1;

/// How connections are protected. By default they are not.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Security {
    /// Whom to trust, and our own certificate if we have one.
    pub tls: Option<Connector>,
    /// Who to log in as.
    pub login: Option<Login>,
}

impl Security {
    /// Reads `security.protocol`, and the `ssl.*` and `sasl.*` settings that it calls for.
    pub fn from_settings(lookup: Lookup<'_>) -> Result<Self, SettingError> {
        const KEY: &str = "security.protocol";
        let protocol = lookup(KEY).map(|name| name.parse::<Protocol>()).transpose();
        let protocol = protocol.map_err(|why| SettingError::new(KEY, why))?.unwrap_or_default();
        Ok(Self {
            tls: protocol.has_tls().then(|| Connector::from_settings(lookup)).transpose()?,
            login: protocol.has_sasl().then(|| Login::from_settings(lookup)).transpose()?,
        })
    }
}

/// A login, and when it has to be repeated.
#[derive(Debug)]
pub(crate) struct Session {
    pub(crate) login: Login,
    pub(crate) renew_at: Instant,
}

/// Logs in, with nothing else being sent meanwhile. Gives a session unless the login lasts for ever.
pub(crate) async fn log_in(connection: &Connection, login: &Login) -> Result<Option<Session>> {
    let refused = |why: &dyn Display| Error::Login {
        address: connection.address().into(),
        reason: format!("as {:?} by {}: {why}", login.user(), login.mechanism()),
    };
    let no_sasl = "this listener takes no login; set security.protocol to PLAINTEXT or SSL";
    if connection.version(ApiKey::SaslHandshake).is_err() {
        return Err(refused(&no_sasl));
    }
    let began = Instant::now();
    let handshake = SaslHandshakeRequest::default().mechanism(login.mechanism().name());
    let answer = connection.call_unchecked(HANDSHAKE_VERSION, &handshake).await?;
    match answer.error_code {
        ErrorCode::NONE => {}
        ErrorCode::ILLEGAL_SASL_STATE => return Err(refused(&no_sasl)),
        ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
            let offered = list(&answer.mechanisms);
            return Err(refused(&format!(
                "this listener takes only {offered}; see sasl.mechanism"
            )));
        }
        code => return Err(refused(&code)),
    }

    let version = connection.version(ApiKey::SaslAuthenticate)?;
    let (mut attempt, mut message) = login.start();
    loop {
        let request = SaslAuthenticateRequest::default().auth_bytes(message);
        let answer = connection.call_unchecked(version, &request).await?;
        if answer.error_code.is_error() {
            let explanation = answer.error_message.filter(|text| !text.is_empty());
            return Err(explanation.map_or(refused(&answer.error_code), |text| refused(&text)));
        }
        match attempt.step(answer.auth_bytes.expose()).map_err(|why| refused(&why))? {
            Some(next) => message = next,
            None => {
                let lifetime = u64::try_from(answer.session_lifetime_ms).ok().filter(|&ms| ms > 0);
                // The rest is for requests that are still queued at the broker by then.
                let due =
                    lifetime.and_then(|ms| began.checked_add(Duration::from_millis(ms / 4 * 3)));
                return Ok(due.map(|renew_at| Session { login: login.clone(), renew_at }));
            }
        }
    }
}

impl Client {
    /// Fails with [`Error::Login`] if the broker wants a login and the settings have none.
    ///
    /// Such a broker only hangs up, which every other call takes for a passing fault.
    pub async fn check_admission(&self) -> Result<()> {
        if self.config().security.login.is_some() {
            return Ok(());
        }
        let Err(Error::Disconnected { address, .. }) = self.metadata(Some(&[])).await else {
            return Ok(());
        };
        let offered = async {
            let handshake = SaslHandshakeRequest::default().mechanism(Mechanism::Plain.name());
            Connection::open_with(&address, self.config()).await?.call(&handshake).await
        };
        let offered = offered.await.map(|answer| answer.mechanisms).unwrap_or_default();
        if offered.is_empty() {
            return Ok(());
        }
        let protocol = match self.config().security.tls {
            Some(_) => Protocol::SaslSsl,
            None => Protocol::SaslPlaintext,
        };
        let reason = format!(
            "without a user: set security.protocol={protocol}, sasl.mechanism ({}), sasl.username \
             and sasl.password",
            list(&offered)
        );
        Err(Error::Login { address, reason })
    }
}

fn list(mechanisms: &[Str]) -> String {
    mechanisms.iter().map(Str::as_str).collect::<Vec<_>>().join(" or ")
}
