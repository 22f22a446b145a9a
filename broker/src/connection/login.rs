//! SASL on one connection: the handshake, the exchange, and logging in again (KIP-368).

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_proto::frame::RequestHeader;
use kafka_proto::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use kafka_proto::{ApiKey, ErrorCode, Message, Str};
use security::Secret;
use security::sasl::{Credential, Gate, Hash, LoginError, Mechanism, Step, Users};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::{Hangup, Outbox};
use crate::listener::Sasl;
use crate::{Broker, threads};

/// Checking a PLAIN password takes milliseconds, and anyone can ask for it.
static PASSWORD_CHECKS: Semaphore = Semaphore::const_new(2);

pub(super) struct Login {
    broker: Arc<Broker>,
    sasl: Arc<Sasl>,
    exchange: Option<Exchange>,
    /// The last login that succeeded.
    granted: Option<Granted>,
}

struct Exchange {
    mechanism: Mechanism,
    gate: Gate,
    /// After a handshake of version 0, the messages are frames with no header.
    is_bare: bool,
}

struct Granted {
    mechanism: Mechanism,
    user: String,
    expires: Option<Instant>,
}

/// Why a client is not let in.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Denial {
    #[error("it sent {0} without logging in; is its security.protocol that of the listener?")]
    Early(ApiKey),
    #[error("its login has expired (connections.max.reauth.ms)")]
    Expired,
    #[error("it asked for a mechanism that is not in sasl.enabled.mechanisms")]
    Mechanism,
    #[error("it tried to log in again as another user, or by another mechanism")]
    Changed,
    #[error("the {mechanism} login of {user} failed: {cause}")]
    Failed { mechanism: Mechanism, user: String, cause: LoginError },
}

impl Login {
    pub(super) fn new(broker: Arc<Broker>, sasl: Arc<Sasl>) -> Self {
        Self { broker, sasl, exchange: None, granted: None }
    }

    pub(super) fn principal(&self) -> Option<Str> {
        self.granted.as_ref().map(|granted| format!("User:{}", granted.user).into())
    }

    pub(super) fn awaits_bare_frame(&self) -> bool {
        self.exchange.as_ref().is_some_and(|exchange| exchange.is_bare)
    }

    /// Whether a request is one for [`answer`](Self::answer) rather than for a handler.
    pub(super) fn claims(&self, api: ApiKey) -> Result<bool, Denial> {
        match (api, &self.exchange, &self.granted) {
            // As in Kafka, a login that does not expire cannot be renewed.
            (_, None, Some(Granted { expires: None, .. })) => Ok(false),
            (ApiKey::SaslHandshake, None, _) | (ApiKey::SaslAuthenticate, Some(_), _) => Ok(true),
            (ApiKey::ApiVersions, None, None) => Ok(false),
            (_, None, Some(Granted { expires, .. })) => {
                match expires.is_some_and(|expires| expires <= Instant::now()) {
                    true => Err(Denial::Expired),
                    false => Ok(false),
                }
            }
            _ => Err(Denial::Early(api)),
        }
    }

    /// After an error the outbox may hold a refusal, which is the last thing to send.
    pub(super) async fn answer(
        &mut self,
        header: &RequestHeader,
        body: &Bytes,
        outbox: &mut Outbox,
    ) -> Result<(), Hangup> {
        let Some(exchange) = self.exchange.take() else {
            let request = SaslHandshakeRequest::decode(body, header.api_version)?;
            let begun = self.begin(&request.mechanism, header.api_version == 0);
            let names = self.sasl.mechanisms.iter().map(|mechanism| mechanism.name());
            let code =
                begun.as_ref().map_or(ErrorCode::UNSUPPORTED_SASL_MECHANISM, |()| ErrorCode::NONE);
            outbox.put(
                header,
                &SaslHandshakeResponse::default().error_code(code).mechanisms(names),
            )?;
            return Ok(begun?);
        };
        let request = SaslAuthenticateRequest::decode(body, header.api_version)?;
        let outcome = self.step(exchange, request.auth_bytes.expose().clone()).await;
        let response = SaslAuthenticateResponse::default();
        let lifetime = self.sasl.lifetime.filter(|_| self.exchange.is_none());
        let lifetime_ms = lifetime.map_or(0, |lifetime| lifetime.as_millis() as i64);
        let failed = |reason: String| {
            let response = response.clone().error_code(ErrorCode::SASL_AUTHENTICATION_FAILED);
            response.error_message(format!("Authentication failed: {reason}"))
        };
        let response = match &outcome {
            Ok(reply) => response.auth_bytes(reply.clone()).session_lifetime_ms(lifetime_ms),
            // Whether the user exists is for the log alone.
            Err(Denial::Failed { cause, .. }) => failed(cause.to_string()),
            Err(other) => failed(other.to_string()),
        };
        outbox.put(header, &response)?;
        Ok(outcome.map(drop)?)
    }

    /// A refusal has no form here: the connection just ends.
    pub(super) async fn answer_bare(
        &mut self,
        frame: Bytes,
        outbox: &mut Outbox,
    ) -> Result<(), Denial> {
        if let Some(exchange) = self.exchange.take() {
            outbox.put_bare(&self.step(exchange, frame).await?);
        }
        Ok(())
    }

    fn begin(&mut self, name: &str, is_bare: bool) -> Result<(), Denial> {
        let mut enabled = self.sasl.mechanisms.iter().copied();
        let mechanism = enabled.find(|known| known.name() == name).ok_or(Denial::Mechanism)?;
        self.exchange = Some(Exchange { mechanism, gate: Gate::new(mechanism), is_bare });
        Ok(())
    }

    async fn step(&mut self, exchange: Exchange, message: Bytes) -> Result<Vec<u8>, Denial> {
        let Exchange { mechanism, mut gate, is_bare } = exchange;
        let users = match mechanism {
            Mechanism::Plain if self.sasl.passwords.is_some() => {
                Known::Listed(Arc::clone(&self.sasl))
            }
            _ => Known::Stored(Arc::clone(&self.broker)),
        };
        let step = move || (gate.step(&message, &users), gate, users);
        let (outcome, gate, users) = if mechanism == Mechanism::Plain {
            let turn = PASSWORD_CHECKS.acquire().await;
            threads::blocking(move || (step(), turn).0).await
        } else {
            step()
        };
        let user = gate.user().unwrap_or_default().to_owned();
        let denial = match (outcome, &self.granted) {
            (Ok(Step { reply, is_done: false, .. }), _) => {
                self.exchange = Some(Exchange { mechanism, gate, is_bare });
                return Ok(reply);
            }
            (Ok(_), Some(old)) if old.user != user || old.mechanism != mechanism => Denial::Changed,
            (Ok(Step { reply, .. }), _) => {
                let lifetime = self.sasl.lifetime;
                let expires = lifetime.and_then(|lifetime| Instant::now().checked_add(lifetime));
                self.granted = Some(Granted { mechanism, user, expires });
                return Ok(reply);
            }
            (Err(cause), _) => {
                // A name that nobody has may be a password in the wrong field.
                let user = if users.knows(&user) { user } else { "an unknown user".into() };
                Denial::Failed { mechanism, user, cause }
            }
        };
        // It slows a client that retries at once, or that guesses.
        let delay_ms = self.broker.config.settings.failed_login_delay_ms;
        tokio::time::sleep(Duration::from_millis(delay_ms)).await;
        Err(denial)
    }
}

/// A listener that lists its PLAIN users admits no others, as in Kafka.
enum Known {
    Listed(Arc<Sasl>),
    Stored(Arc<Broker>),
}

impl Known {
    fn knows(&self, user: &str) -> bool {
        let is_stored = |hash| self.credential(user, hash).is_some();
        self.password(user).is_some() || Hash::ALL.into_iter().any(is_stored)
    }
}

impl Users for Known {
    fn password(&self, user: &str) -> Option<Secret> {
        let Self::Listed(sasl) = self else { return None };
        sasl.passwords.as_ref()?.option(&format!("user_{user}")).cloned()
    }

    fn credential(&self, user: &str, hash: Hash) -> Option<Credential> {
        let Self::Stored(broker) = self else { return None };
        broker.users.credential(user, hash)
    }
}
