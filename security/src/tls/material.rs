//! Keys and certificates, from files and from settings.

use std::fmt::Display;
use std::path::Path;

use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};

use crate::sasl::decode_base64;
use crate::settings::given;
use crate::{Lookup, SettingError};

/// Several times a bundle of every public authority.
const MAX_FILE_BYTES: usize = 4 << 20;
const DASHES: &str = "-----";
const CONVERT: &str = "convert a PKCS12 store with `openssl pkcs12 -noenc -in STORE -out FILE.pem`, \
                       and a JKS store to PKCS12 first with `keytool -importkeystore`";

type Chain = Vec<CertificateDer<'static>>;

/// Our own key and certificates.
pub(super) struct Identity {
    chain: Chain,
    key: PrivateKeyDer<'static>,
    key_source: Pem,
}

impl Identity {
    pub(super) fn read(lookup: Lookup<'_>) -> Result<Option<Self>, SettingError> {
        check_type(lookup, "ssl.keystore.type")?;
        let both = "ssl.keystore.location";
        let key = Pem::read(lookup, "ssl.keystore.key", ["ssl.key.location", both])?;
        let chain = Pem::read(
            lookup,
            "ssl.keystore.certificate.chain",
            ["ssl.certificate.location", both],
        )?;
        let (key_source, chain) = match (key, chain) {
            (Some(key), Some(chain)) => (key, chain.certificates()?),
            (None, None) => return Ok(None),
            (Some(key), None) => return Err(key.error("the certificate for this key is not given")),
            (None, Some(chain)) => return Err(chain.error("its private key is not given")),
        };
        let key = key_source.private_key(lookup)?;
        key_source.path.iter().for_each(|path| crate::warn_if_public(path.as_ref()));
        Ok(Some(Self { chain, key, key_source }))
    }

    pub(super) fn install<T>(
        self,
        build: impl FnOnce(Chain, PrivateKeyDer<'static>) -> Result<T, rustls::Error>,
    ) -> Result<T, SettingError> {
        build(self.chain, self.key).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                self.key_source.error("the private key does not belong to the first certificate")
            }
            rustls::Error::InvalidCertificate(why) => self.key_source.error(format_args!(
                "the first certificate cannot be used; it must be X.509 version 3 ({why})"
            )),
            other => self.key_source.error(format_args!(
                "the key must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519 ({other})"
            )),
        })
    }
}

/// Whose certificates to believe.
pub(super) struct Trust {
    pub(super) roots: RootCertStore,
    /// As they were given. A peer may show one of these as its own.
    pub(super) certificates: Chain,
}

impl Trust {
    pub(super) fn read(lookup: Lookup<'_>) -> Result<Option<Self>, SettingError> {
        check_type(lookup, "ssl.truststore.type")?;
        let files = ["ssl.truststore.location", "ssl.ca.location"];
        let Some(pem) = Pem::read(lookup, "ssl.truststore.certificates", files)? else {
            return Ok(None);
        };
        let trust = Self::of(pem.certificates()?);
        trust.map(Some).ok_or_else(|| pem.error("none of its certificates can be read"))
    }

    pub(super) fn of_system() -> Result<Self, SettingError> {
        Self::of(rustls_native_certs::load_native_certs().certs).ok_or_else(|| {
            let reason = "it is missing, and this system has no trusted certificates of its own";
            SettingError::new("ssl.truststore.location", reason)
        })
    }

    fn of(certificates: Chain) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        (!roots.is_empty()).then_some(Self { roots, certificates })
    }
}

fn check_type(lookup: Lookup<'_>, key: &'static str) -> Result<(), SettingError> {
    match given(lookup, key).filter(|kind| !kind.eq_ignore_ascii_case("PEM")) {
        Some(kind) => {
            Err(SettingError::new(key, format!("only PEM is read, not {kind}; {CONVERT}")))
        }
        None => Ok(()),
    }
}

/// PEM text, and where it came from.
struct Pem {
    key: &'static str,
    path: Option<String>,
    text: String,
}

impl Pem {
    /// From the setting that has the text itself, or else from the first that names a file.
    fn read(
        lookup: Lookup<'_>,
        inline: &'static str,
        files: [&'static str; 2],
    ) -> Result<Option<Self>, SettingError> {
        if let Some(text) = given(lookup, inline) {
            return Ok(Some(Self { key: inline, path: None, text: with_line_breaks(&text) }));
        }
        let Some((key, path)) = files.into_iter().find_map(|key| Some((key, given(lookup, key)?)))
        else {
            return Ok(None);
        };
        if path.contains(DASHES) {
            return Err(SettingError::new(
                key,
                format!("expected a path; PEM text goes in {inline}"),
            ));
        }
        let bytes = platform::read_small_file(Path::new(&path), MAX_FILE_BYTES);
        let mut pem = Self { key, path: Some(path), text: String::new() };
        let bytes = bytes.map_err(|error| pem.error(error))?;
        pem.text = with_line_breaks(&String::from_utf8_lossy(&bytes));
        match pem.text.contains("-----BEGIN ") {
            true => Ok(Some(pem)),
            false => Err(pem.error(format_args!("it is not PEM; {CONVERT}"))),
        }
    }

    fn error(&self, reason: impl Display) -> SettingError {
        match &self.path {
            Some(path) => SettingError::new(self.key, format_args!("{path}: {reason}")),
            None => SettingError::new(self.key, reason),
        }
    }

    /// The parser's own errors are not passed on, because they can quote a line of a key.
    fn certificates(&self) -> Result<Chain, SettingError> {
        match CertificateDer::pem_slice_iter(self.text.as_bytes()).collect::<Result<Chain, _>>() {
            Ok(chain) if chain.is_empty() => Err(self.error("it has no certificate")),
            Ok(chain) => Ok(chain),
            Err(_) => Err(self.error("its PEM is damaged or cut short")),
        }
    }

    fn private_key(&self, lookup: Lookup<'_>) -> Result<PrivateKeyDer<'static>, SettingError> {
        let again = "encrypt it again with `openssl pkcs8 -topk8 -v2 aes-256-cbc`";
        let Some((_, rest)) = self.text.split_once("-----BEGIN ENCRYPTED PRIVATE KEY-----") else {
            if self.text.contains("Proc-Type: 4,ENCRYPTED") {
                return Err(self.error(format_args!("the key is not in PKCS #8; {again}")));
            }
            let key = PrivateKeyDer::from_pem_slice(self.text.as_bytes());
            return key.map_err(|_| self.error("it has no private key that can be read"));
        };
        let wrong = |reason| SettingError::new("ssl.key.password", reason);
        let password = lookup("ssl.key.password");
        let password = password.ok_or_else(|| wrong("it is missing, and the key is encrypted"))?;
        let body: String = rest.split(DASHES).take(1).flat_map(str::split_whitespace).collect();
        let der =
            decode_base64(&body).map_err(|_| self.error("its PEM is damaged or cut short"))?;
        let encrypted = EncryptedPrivateKeyInfoRef::try_from(&der[..])
            .map_err(|_| self.error(format_args!("the key's cipher is not supported; {again}")))?;
        let plain = encrypted.decrypt(password).map_err(|_| wrong("it does not open the key"))?;
        Ok(PrivatePkcs8KeyDer::from(plain.as_bytes().to_vec()).into())
    }
}

/// A `.properties` file joins the lines of a value, and PEM wants each marker on a line of its own.
fn with_line_breaks(text: &str) -> String {
    let pieces = text.split(DASHES).map(|piece| {
        match piece.starts_with("BEGIN ") || piece.starts_with("END ") {
            true => format!("\n{DASHES}{piece}{DASHES}\n"),
            false => piece.to_owned(),
        }
    });
    pieces.collect()
}
