//! How a client judges a server's certificate.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::material::Trust;
use crate::settings::choose;
use crate::{Lookup, SettingError};

/// rustls's own checks, apart, so that the one of the host name can be left out.
pub(super) struct Verifier {
    /// Without it, any certificate will do.
    trust: Option<Trust>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(super) fn read(
        lookup: Lookup<'_>,
        provider: &CryptoProvider,
    ) -> Result<Self, SettingError> {
        let mut is_on = |key, choices: &[(&str, bool)]| match lookup(key) {
            Some(text) => choose(&text, choices).map_err(|reason| SettingError::new(key, reason)),
            None => Ok(true),
        };
        let checks =
            is_on("enable.ssl.certificate.verification", &[("true", true), ("false", false)])?;
        let algorithms = [("https", true), ("none", false), ("", false)];
        let checks_name = checks && is_on("ssl.endpoint.identification.algorithm", &algorithms)?;
        let trust = checks.then(|| Trust::read(lookup)?.map_or_else(Trust::of_system, Ok));
        let algorithms = provider.signature_verification_algorithms;
        Ok(Self { trust: trust.transpose()?, checks_name, algorithms })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(shown)?;
        // `openssl req -x509` makes a certificate that is its own authority. Java and OpenSSL
        // accept one from the truststore as a server's, where rustls finds no path to it.
        if trust.certificates.contains(shown) {
            check_dates(shown, now)?;
        } else {
            let (roots, algorithms) = (&trust.roots, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl std::fmt::Debug for Verifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Verifier").field("checks_name", &self.checks_name).finish_non_exhaustive()
    }
}

fn check_dates(certificate: &[u8], now: UnixTime) -> Result<(), CertificateError> {
    let parsed = Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let validity = parsed.tbs_certificate().validity();
    match now.as_secs() {
        now if now < validity.not_before.to_unix_duration().as_secs() => {
            Err(CertificateError::NotValidYet)
        }
        now if now > validity.not_after.to_unix_duration().as_secs() => {
            Err(CertificateError::Expired)
        }
        _ => Ok(()),
    }
}
