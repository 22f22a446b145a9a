//! Securing the listeners, and noticing the settings that fail to.

use amphour::{ListenerSecurity, ServerConfig};
use anyhow::bail;
use security::Protocol;

use super::{Given, Reader};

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

pub(super) fn read(
    names: &[&str],
    given: &Given<'_>,
    config: &mut ServerConfig,
) -> anyhow::Result<()> {
    let mut reader = Reader::new(given, &config.providers);
    let mut read_all = || {
        let read = |name: &&str| ListenerSecurity::from_settings(name, &mut |key| reader.get(key));
        let all = names.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        #[cfg(feature = "etcd")]
        if let Some(cluster) = &mut config.cluster {
            let protocols = all.iter().map(ListenerSecurity::protocol);
            let listeners: Vec<_> = names.iter().copied().zip(protocols).collect();
            crate::cli::serve::cluster::read_peers(cluster, &listeners, &mut reader)?;
        }
        anyhow::Ok(all)
    };
    let all = read_all();
    let used = reader.finish()?;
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
    let unused: Vec<_> = given.keys().filter(is_unused).collect();
    if !unused.is_empty() {
        tracing::warn!("these settings have no effect on any listener: {}", unused.join(", "));
    }
    config.security = all;
    Ok(())
}

/// Whether the listener of this name has neither TLS nor a login.
pub(super) fn is_open(name: &str, given: &Given<'_>) -> bool {
    let read = ListenerSecurity::from_settings(name, &mut |key| given.get(key).map(str::to_owned));
    read.is_ok_and(|listener| listener.protocol() == Protocol::Plaintext)
}
