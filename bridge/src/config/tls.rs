//! The keys that secure a `tcps://` connection.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use amps_proto::Uri;
use security::SettingError;
use security::tls::Connector;

use super::keys::{self, Key, Kind, SOURCE_KEYS};
use super::reader::Reader;
use super::secrets;

type Values = BTreeMap<&'static str, String>;

/// How a connector checks its AMPS servers, and proves itself to them.
#[derive(Clone)]
pub struct Tls {
    values: Arc<Values>,
    checked: Connector,
}

impl Tls {
    /// Reads the files again, so that a renewed certificate needs no restart. While they cannot be
    /// used, which may be halfway through their renewal, it makes do with those that were checked.
    pub(crate) async fn connector(&self) -> Connector {
        let values = self.values.clone();
        match tokio::task::spawn_blocking(move || load(&values)).await {
            Ok(Ok(connector)) => return connector,
            Ok(Err(SettingError { key, .. })) => tracing::warn!(
                "a connector's {key} can no longer be used, so it keeps what it read at its start"
            ),
            Err(_) => {}
        }
        self.checked.clone()
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
    }
}

fn is_path(key: &str) -> bool {
    key.ends_with(".location")
}

fn load(values: &Values) -> Result<Connector, SettingError> {
    // Opening a pipe would wait for its writer, and hold up every other connector.
    let is_special = |path: &Path| path.exists() && !path.is_file();
    match values.iter().find(|(key, path)| is_path(key) && is_special(Path::new(path))) {
        Some((&key, _)) => Err(SettingError::new(key, "the path is not a regular file")),
        None => Connector::from_settings(&mut |key| values.get(key).cloned()),
    }
}

/// `None` unless one of the `uris` has TLS.
pub(super) fn read(reader: &mut Reader, uris: &[Uri]) -> Option<Tls> {
    let tls_keys = || SOURCE_KEYS.iter().copied().filter(|key| key.group == keys::CA.group);
    if !uris.iter().any(|uri| uri.tls) {
        let message = "secures nothing, since uri starts with tcp://; write tcps:// there, or \
                       remove the key";
        for key in tls_keys() {
            match reader.take(key.name).filter(|_| !uris.is_empty()) {
                // Whoever names these believes that the connection is protected. Java's keys may
                // only be left over from a Connect worker's own Kafka clients.
                Some(_) if [keys::CA, keys::CERTIFICATE, keys::PRIVATE_KEY].contains(&key) => {
                    reader.fail(key.name, message);
                }
                Some(_) => reader.warn(key.name, message),
                None => {}
            }
        }
        return None;
    }
    let value = |key: &'static Key| match key.kind {
        Kind::Flag | Kind::Choice(_) => Some((key.name, reader.choice(key)?.to_owned())),
        _ => Some((key.name, reader.text(key)?)),
    };
    let values: Values = tls_keys().filter_map(value).collect();
    warn_of_weakness(reader, uris, &values);
    let checked = load(&values).map_err(|error| report(reader, &values, error)).ok()?;
    Some(Tls { values: values.into(), checked })
}

fn warn_of_weakness(reader: &mut Reader, uris: &[Uri], values: &Values) {
    if !uris.iter().all(|uri| uri.tls) {
        reader.warn(keys::URI.name, "mixes tcps:// with tcp://, so a failover can go without TLS");
    }
    for (key, off, harm) in [
        (keys::VERIFICATION, "false", "lets anyone pose as the server"),
        (keys::NAME_CHECK, "none", "lets anyone with a trusted certificate pose as the server"),
    ] {
        if values.get(key.name).is_some_and(|value| value == off) {
            reader.warn(key.name, format!("{off} {harm}"));
        }
    }
    if reader.settings.get(keys::NAME_CHECK.name).is_some_and(|value| value.trim().is_empty()) {
        let message = "is empty, which here leaves the check on; write none to turn it off";
        reader.warn(keys::NAME_CHECK.name, message);
    }
}

fn report(reader: &mut Reader, values: &Values, SettingError { key, reason, .. }: SettingError) {
    let is_from_rest = reader.settings.file().is_none();
    // The reason would tell a caller which files exist and what is in them, or quote a placeholder.
    if is_path(&key) && values.contains_key(&*key) && (is_from_rest || reader.has_placeholder(&key))
    {
        let message = "cannot be used; it must name a PEM file that amphour can read, and a key \
                       needs its certificate. To learn the cause, write the path in a connector \
                       file and run `amphour connectors validate`";
        return reader.fail(&key, message);
    }
    match key.as_str() {
        "ssl.*" => reader.fail(keys::URI.name, reason),
        _ => reader.fail(&key, secrets::redact_uris(&reason)),
    }
}
