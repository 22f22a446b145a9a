//! Which versions and cipher suites to speak.

use std::sync::Arc;

use rustls::SupportedProtocolVersion;
use rustls::crypto::CryptoProvider;
use rustls::version::{TLS12, TLS13};

use crate::settings::given;
use crate::{Lookup, SettingError};

pub(super) struct Options {
    pub(super) provider: Arc<CryptoProvider>,
    pub(super) versions: Vec<&'static SupportedProtocolVersion>,
}

impl Options {
    pub(super) fn read(lookup: Lookup<'_>) -> Result<Self, SettingError> {
        let versions = vec![("TLSv1.3".into(), &TLS13), ("TLSv1.2".into(), &TLS12)];
        let versions = narrow(lookup, "ssl.enabled.protocols", versions)?;
        #[expect(
            deprecated,
            reason = "ring has no post-quantum exchange, but needs only cc to build"
        )]
        let mut provider = rustls::crypto::ring::default_provider();
        let named = provider.cipher_suites.iter().map(|&suite| {
            // Only rustls marks the suites of TLS 1.3 in their names.
            (format!("{:?}", suite.suite()).replace("TLS13_", "TLS_"), suite)
        });
        provider.cipher_suites = narrow(lookup, "ssl.cipher.suites", named.collect())?;
        Ok(Self { provider: Arc::new(provider), versions })
    }

    pub(super) fn mismatch(_: rustls::Error) -> SettingError {
        SettingError::new(
            "ssl.cipher.suites",
            "none of them is for a version in ssl.enabled.protocols",
        )
    }
}

/// Those of `ours` that the setting lists. Java's lists name older ones too, which are left out.
fn narrow<T>(
    lookup: Lookup<'_>,
    key: &'static str,
    ours: Vec<(String, T)>,
) -> Result<Vec<T>, SettingError> {
    let list = given(lookup, key);
    let is_listed = |name: &str| {
        list.as_ref().is_none_or(|list| list.split(',').any(|listed| listed.trim() == name))
    };
    if !ours.iter().any(|(name, _)| is_listed(name)) {
        let names: Vec<_> = ours.iter().map(|(name, _)| &**name).collect();
        return Err(SettingError::new(key, format!("list at least one of {}", names.join(", "))));
    }
    Ok(ours.into_iter().filter(|(name, _)| is_listed(name)).map(|(_, value)| value).collect())
}
