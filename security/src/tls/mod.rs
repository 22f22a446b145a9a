//! TLS 1.2 and 1.3, with keys and certificates in PEM.
//!
//! | Setting | Meaning |
//! |---|---|
//! | `ssl.keystore.location` | A file with our private key and certificate chain |
//! | `ssl.key.location`, `ssl.certificate.location` | The same in two files, as in librdkafka |
//! | `ssl.keystore.key`, `ssl.keystore.certificate.chain` | The same as text |
//! | `ssl.key.password` | For an encrypted PKCS #8 key |
//! | `ssl.truststore.location`, `ssl.ca.location`, `ssl.truststore.certificates` | Whom to trust |
//! | `ssl.keystore.type`, `ssl.truststore.type` | `PEM`, if given |
//! | `ssl.enabled.protocols`, `ssl.cipher.suites` | Fewer versions or suites than all |

mod material;
mod options;
mod subject;
#[cfg(test)]
mod tests;
mod verifier;

use std::io::{self, ErrorKind};
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::server::WebPkiClientVerifier;
use rustls::{AlertDescription, CertificateError, ClientConfig, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use self::material::{Identity, Trust};
use self::options::Options;
pub(crate) use self::subject::subject;
use self::verifier::Verifier;
use crate::settings::{choose, given};
use crate::stream::Layer;
use crate::{Lookup, SettingError, Stream};

/// The server's side of TLS.
#[derive(Debug, Clone)]
pub struct Acceptor {
    config: Arc<ServerConfig>,
    client_auth: ClientAuth,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum ClientAuth {
    None,
    Requested,
    Required,
}

impl Acceptor {
    /// Reads the [module's settings](self) and `ssl.client.auth`, and the files that they name.
    pub fn from_settings(lookup: Lookup<'_>) -> Result<Self, SettingError> {
        let Options { provider, versions } = Options::read(lookup)?;
        let identity = Identity::read(lookup)?.ok_or_else(|| {
            let reason = "it is missing; give a PEM file with the private key and the certificate";
            SettingError::new("ssl.keystore.location", reason)
        })?;
        let choices = [
            ("none", ClientAuth::None),
            ("requested", ClientAuth::Requested),
            ("required", ClientAuth::Required),
        ];
        let wrong = |reason: String| SettingError::new("ssl.client.auth", reason);
        let client_auth = given(lookup, "ssl.client.auth").map(|text| choose(&text, &choices));
        let client_auth = client_auth.transpose().map_err(wrong)?.unwrap_or(ClientAuth::None);

        let verifier = if client_auth == ClientAuth::None {
            WebPkiClientVerifier::no_client_auth()
        } else {
            // Java would fall back on the public authorities, and so admit any site on the web.
            let trust = Trust::read(lookup)?.ok_or_else(|| {
                wrong("give ssl.truststore.location too, with the authority of your clients".into())
            })?;
            let mut verifier = WebPkiClientVerifier::builder_with_provider(
                Arc::new(trust.roots),
                provider.clone(),
            );
            if client_auth == ClientAuth::Requested {
                verifier = verifier.allow_unauthenticated();
            }
            verifier.build().map_err(|error| wrong(error.to_string()))?
        };
        let builder =
            ServerConfig::builder_with_provider(provider).with_protocol_versions(&versions);
        let builder = builder.map_err(Options::mismatch)?.with_client_cert_verifier(verifier);
        let config = identity.install(|chain, key| builder.with_single_cert(chain, key))?;
        Ok(Self { config: Arc::new(config), client_auth })
    }

    /// Whether every client must show a certificate.
    pub fn requires_certificate(&self) -> bool {
        self.client_auth == ClientAuth::Required
    }

    /// Shakes hands with a client. The caller limits the time. A fault of TLS itself, as opposed
    /// to one of the network, is [`ErrorKind::InvalidData`].
    pub async fn accept(&self, socket: TcpStream) -> io::Result<Stream> {
        secured(TlsAcceptor::from(Arc::clone(&self.config)).accept(socket).await)
    }
}

/// The client's side of TLS.
#[derive(Debug, Clone)]
pub struct Connector(Arc<ClientConfig>);

impl Connector {
    /// Reads the [module's settings](self), and the files that they name. With no truststore it
    /// trusts what the system does.
    ///
    /// `ssl.endpoint.identification.algorithm`, if empty or `none`, turns the check of the host
    /// name off. `enable.ssl.certificate.verification=false` turns every check off.
    pub fn from_settings(lookup: Lookup<'_>) -> Result<Self, SettingError> {
        let Options { provider, versions } = Options::read(lookup)?;
        let verifier = Arc::new(Verifier::read(lookup, &provider)?);
        let builder =
            ClientConfig::builder_with_provider(provider).with_protocol_versions(&versions);
        let builder = builder.map_err(Options::mismatch)?.dangerous();
        let builder = builder.with_custom_certificate_verifier(verifier);
        Ok(Self(Arc::new(match Identity::read(lookup)? {
            Some(identity) => {
                identity.install(|chain, key| builder.with_client_auth_cert(chain, key))?
            }
            None => builder.with_no_client_auth(),
        })))
    }

    /// Shakes hands with the server that should be `host`, a name or an IP address. The caller
    /// limits the time. A fault of TLS itself, as opposed to one of the network, is
    /// [`ErrorKind::InvalidData`].
    pub async fn connect(&self, host: &str, socket: TcpStream) -> io::Result<Stream> {
        let name =
            ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(|_| {
                io::Error::new(
                    ErrorKind::InvalidData,
                    format!("no certificate can be for {host:?}"),
                )
            })?;
        secured(TlsConnector::from(Arc::clone(&self.0)).connect(name, socket).await)
    }
}

fn secured(outcome: io::Result<impl Into<TlsStream<TcpStream>>>) -> io::Result<Stream> {
    let stream = outcome.map_err(|error| explained(error, "the TLS handshake failed"))?;
    Ok(Stream(Layer::Tls(Box::new(stream.into()))))
}

/// Puts a fault of TLS into plain words, and leaves any other error as it is.
pub(crate) fn explained(error: io::Error, what: &str) -> io::Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(fault) => {
            io::Error::new(ErrorKind::InvalidData, format!("{what}: {}", explain(fault)))
        }
        None => error,
    }
}

fn explain(fault: &rustls::Error) -> String {
    use AlertDescription::{BadCertificate, CertificateRequired, CertificateUnknown, UnknownCA};
    use rustls::Error;
    match fault {
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "the peer's certificate is not signed by an authority in the truststore".into()
        }
        Error::InvalidMessage(_) => "the peer does not speak TLS".into(),
        Error::AlertReceived(BadCertificate | CertificateUnknown | UnknownCA) => {
            "the peer does not trust our certificate".into()
        }
        Error::AlertReceived(CertificateRequired) => "the peer wants a certificate from us".into(),
        other => other.to_string(),
    }
}
