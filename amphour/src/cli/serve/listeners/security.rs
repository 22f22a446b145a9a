//! Securing the listeners, and noticing the settings that fail to.

use std::collections::HashSet;

use amphour::ListenerSecurity;
use anyhow::bail;
use bridge::config::Providers;
use security::Protocol;

use super::Given;

/// The ends of keys that Kafka needs or takes, and that open nothing by having no effect.
const HARMLESS: [&str; 9] = [
    "listener.security.protocol.map",
    "sasl.mechanism.inter.broker.protocol",
    "scram-sha-256.sasl.jaas.config",
    "scram-sha-512.sasl.jaas.config",
    "ssl.endpoint.identification.algorithm",
    "ssl.keystore.password",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.type",
];

pub(super) fn read<'a>(
    names: impl Iterator<Item = &'a str>,
    given: &Given<'_>,
    providers: &Providers,
) -> anyhow::Result<Vec<ListenerSecurity>> {
    let (mut used, mut unresolved) = (HashSet::new(), None);
    let mut lookup = |key: &str| {
        let resolved = providers.resolve_own(given.get(key)?);
        used.insert(key.to_owned());
        resolved.map_err(|cause| unresolved = Some(format!("{key}: {cause}"))).ok()
    };
    let all: Result<Vec<_>, _> =
        names.map(|name| ListenerSecurity::from_settings(name, &mut lookup)).collect();
    if let Some(problem) = unresolved {
        bail!(problem);
    }
    let all = all?;

    let is_unused = |key: &&str| ListenerSecurity::is_setting(key) && !used.contains(*key);
    // Whoever types one of these believes that the broker is safer than it would be.
    let is_mistake = |key: &&str| {
        !HARMLESS.iter().any(|end| key.ends_with(end))
            && !used.iter().any(|stronger| stronger.ends_with(key))
    };
    if let Some(key) = given.by_flag.keys().copied().filter(is_unused).find(is_mistake) {
        match all.iter().all(|listener| listener.protocol() == Protocol::Plaintext) {
            true => bail!(
                "{key} would have no effect, since no listener is secured; give one a protocol, as \
                 in --listen SASL_SSL://0.0.0.0:9093"
            ),
            false => bail!(
                "no listener has a use for {key}; check its spelling, and the listener's name and \
                 protocol"
            ),
        }
    }
    let keys = given.in_file.keys().chain(given.by_flag.keys()).copied();
    let unused: Vec<_> = keys.filter(is_unused).collect();
    if !unused.is_empty() {
        tracing::warn!("these settings have no effect on any listener: {}", unused.join(", "));
    }
    Ok(all)
}

/// Whether the listener of this name has neither TLS nor a login.
pub(super) fn is_open(name: &str, given: &Given<'_>) -> bool {
    let read = ListenerSecurity::from_settings(name, &mut |key| given.get(key).map(str::to_owned));
    read.is_ok_and(|listener| listener.protocol() == Protocol::Plaintext)
}
