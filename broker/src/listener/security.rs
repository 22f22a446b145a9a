//! How a listener is secured, read from Kafka's settings.

use std::sync::Arc;
use std::time::Duration;

use security::sasl::{Hash, Jaas, Mechanism};
use security::tls::Acceptor;
use security::{MappingRules, Protocol, SettingError};

const PROTOCOLS: &str = "listener.security.protocol.map";
const MECHANISMS: &str = "sasl.enabled.mechanisms";
const LIFETIME: &str = "connections.max.reauth.ms";
const RULES: &str = "ssl.principal.mapping.rules";
const JAAS: &str = "sasl.jaas.config";
/// Each names a Java class that decides who gets in, and as whom.
const CLASSES: [&str; 3] =
    ["principal.builder.class", "ssl.engine.factory.class", "sasl.server.callback.handler.class"];

/// A listener's encryption and login. The default has neither.
#[derive(Debug, Clone, Default)]
pub struct ListenerSecurity {
    protocol: Protocol,
    pub(crate) tls: Option<Tls>,
    pub(crate) sasl: Option<Arc<Sasl>>,
}

#[derive(Debug, Clone)]
pub(crate) struct Tls {
    pub(crate) acceptor: Acceptor,
    /// Unless it is SASL that says who a client is.
    pub(crate) principals: Option<MappingRules>,
}

#[derive(Debug)]
pub(crate) struct Sasl {
    pub(crate) mechanisms: Vec<Mechanism>,
    /// PLAIN's users, if the settings list them.
    pub(crate) passwords: Option<Jaas>,
    /// How long a login lasts.
    pub(crate) lifetime: Option<Duration>,
}

impl ListenerSecurity {
    /// Reads the settings of the listener called `name`, and the files that they name. As in
    /// Kafka, `listener.name.NAME.KEY` comes before `KEY`.
    ///
    /// `lookup` is asked only for settings that have an effect.
    pub fn from_settings(
        name: &str,
        lookup: &mut dyn FnMut(&str) -> Option<String>,
    ) -> Result<Self, SettingError> {
        let protocol = protocol(name, &lookup(PROTOCOLS).unwrap_or_default())?;
        let prefix = format!("listener.name.{}.", name.to_ascii_lowercase());
        let mut settings = Scope { prefix, lookup };
        let mut read = || {
            settings.refuse_classes(protocol)?;
            let tls = protocol.has_tls().then(|| settings.tls(protocol)).transpose()?;
            let sasl = protocol.has_sasl().then(|| settings.sasl()).transpose()?;
            Ok(Self { protocol, tls, sasl: sasl.map(Arc::new) })
        };
        read().map_err(|error| settings.as_given(error))
    }

    /// Whether `key` is of the kind that [`from_settings`](Self::from_settings) reads.
    pub fn is_setting(key: &str) -> bool {
        ["ssl.", "sasl.", "listener.name."].iter().any(|prefix| key.starts_with(prefix))
            && key != "sasl.server.max.receive.size"
            || [PROTOCOLS, LIFETIME, CLASSES[0]].contains(&key)
    }

    /// Kafka's name for what it has.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Whether every client must prove who it is.
    pub fn authenticates(&self) -> bool {
        self.sasl.is_some()
            || self.tls.as_ref().is_some_and(|tls| tls.acceptor.requires_certificate())
    }

    /// Whether passwords would cross the network as they are.
    pub fn exposes_passwords(&self) -> bool {
        let has_plain = |sasl: &Arc<Sasl>| sasl.mechanisms.contains(&Mechanism::Plain);
        self.tls.is_none() && self.sasl.as_ref().is_some_and(has_plain)
    }

    /// Whether nobody can log in until a user has been stored.
    pub(super) fn needs_stored_users(&self) -> bool {
        self.sasl.as_ref().is_some_and(|sasl| sasl.passwords.is_none())
    }
}

/// A name that the map lacks must be a protocol's own.
fn protocol(name: &str, map: &str) -> Result<Protocol, SettingError> {
    let entries = map.split(',').filter_map(|entry| entry.split_once(':'));
    let mut mapped = entries.filter(|(other, _)| other.trim().eq_ignore_ascii_case(name));
    let protocol = match (mapped.next(), mapped.next()) {
        (Some((_, protocol)), None) => protocol.parse(),
        (Some(_), Some(_)) => Err(format!("it has the listener {name} twice")),
        (None, _) => name.parse().map_err(|_| {
            format!("the listener {name} has no protocol; add {name}:PLAINTEXT, {name}:SASL_SSL or the like")
        }),
    };
    protocol.map_err(|reason| SettingError::new(PROTOCOLS, reason))
}

/// The settings as one listener sees them.
struct Scope<'a> {
    prefix: String,
    lookup: &'a mut dyn FnMut(&str) -> Option<String>,
}

impl Scope<'_> {
    fn own(&mut self, key: &str) -> Option<String> {
        (self.lookup)(&format!("{}{key}", self.prefix))
    }

    fn get(&mut self, key: &str) -> Option<String> {
        self.own(key).or_else(|| (self.lookup)(key))
    }

    /// SASL's settings can also be given for one mechanism.
    fn get_for(&mut self, mechanism: Mechanism, key: &str) -> Option<String> {
        self.own(&format!("{}.{key}", mechanism.name().to_ascii_lowercase()))
            .or_else(|| self.get(key))
    }

    /// Names the key as the user wrote it.
    fn as_given(&mut self, error: SettingError) -> SettingError {
        let mut keys = [error.key.clone(), format!("plain.{}", error.key)].into_iter();
        match keys.rfind(|key| self.own(key).is_some()) {
            Some(key) => SettingError::new(format!("{}{key}", self.prefix), error.reason),
            None => error,
        }
    }

    fn refuse_classes(&mut self, protocol: Protocol) -> Result<(), SettingError> {
        for (key, applies) in
            CLASSES.into_iter().zip([true, protocol.has_tls(), protocol.has_sasl()])
        {
            let mut classes =
                Mechanism::ALL.into_iter().filter_map(|mechanism| self.get_for(mechanism, key));
            let is_foreign = |class: String| {
                !class.trim().is_empty() && !class.trim().starts_with("org.apache.kafka.")
            };
            if applies && classes.any(is_foreign) {
                let reason =
                    "amphour runs no Java classes; remove it to have what Kafka has without it";
                return Err(SettingError::new(key, reason));
            }
        }
        Ok(())
    }

    fn tls(&mut self, protocol: Protocol) -> Result<Tls, SettingError> {
        let acceptor = Acceptor::from_settings(&mut |key| match key {
            // A listener with SASL asks for certificates only by a setting of its own (KIP-684).
            "ssl.client.auth" if protocol.has_sasl() => self.own(key),
            _ => self.get(key),
        })?;
        let rules = (!protocol.has_sasl()).then(|| {
            self.get(RULES).map_or_else(|| Ok(MappingRules::default()), |text| text.parse())
        });
        let principals = rules.transpose().map_err(|reason| SettingError::new(RULES, reason))?;
        Ok(Tls { acceptor, principals })
    }

    fn sasl(&mut self) -> Result<Sasl, SettingError> {
        let passwords = self.get_for(Mechanism::Plain, JAAS).map(|line| line.parse::<Jaas>());
        let passwords = passwords.transpose().map_err(|reason| SettingError::new(JAAS, reason))?;
        let passwords = passwords.filter(Jaas::has_users);
        let mechanisms = match self.get(MECHANISMS) {
            // Kerberos and OAuth can be listed, and are not offered.
            Some(list) => list.split(',').filter_map(|name| name.parse().ok()).collect(),
            None => {
                let plain = passwords.as_ref().map(|_| Mechanism::Plain);
                plain.into_iter().chain(Hash::ALL.map(Mechanism::Scram)).collect::<Vec<_>>()
            }
        };
        if mechanisms.is_empty() {
            let reason = "list at least one of PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512";
            return Err(SettingError::new(MECHANISMS, reason));
        }
        // One lifetime serves them all: the shortest.
        let mut lifetimes = Vec::new();
        for text in mechanisms.iter().filter_map(|&mechanism| self.get_for(mechanism, LIFETIME)) {
            let millis =
                text.trim().parse::<i64>().ok().and_then(|millis| u64::try_from(millis).ok());
            let wrong = || SettingError::new(LIFETIME, "expected milliseconds, or 0 for no end");
            lifetimes.push(millis.ok_or_else(wrong)?);
        }
        let lifetime =
            lifetimes.into_iter().filter(|&millis| millis > 0).min().map(Duration::from_millis);
        let passwords = passwords.filter(|_| mechanisms.contains(&Mechanism::Plain));
        Ok(Sasl { mechanisms, passwords, lifetime })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALICE: &str =
        "org.apache.kafka.common.security.plain.PlainLoginModule required user_alice=\"hunter2\";";

    fn read(name: &str, settings: &[(&str, &str)]) -> Result<ListenerSecurity, String> {
        let mut lookup = |key: &str| {
            settings.iter().find(|(other, _)| *other == key).map(|(_, value)| (*value).into())
        };
        ListenerSecurity::from_settings(name, &mut lookup).map_err(|error| error.to_string())
    }

    fn mechanisms(name: &str, settings: &[(&str, &str)]) -> Vec<&'static str> {
        let sasl = read(name, settings).unwrap().sasl.unwrap();
        sasl.mechanisms.iter().map(|mechanism| mechanism.name()).collect()
    }

    #[test]
    fn a_listeners_own_settings_come_first() {
        let settings = [
            (PROTOCOLS, "INSIDE:SASL_PLAINTEXT, Outside : sasl_plaintext"),
            (MECHANISMS, "GSSAPI, SCRAM-SHA-512"),
            ("listener.name.inside.sasl.enabled.mechanisms", "PLAIN"),
        ];
        assert_eq!(mechanisms("INSIDE", &settings), ["PLAIN"]);
        assert_eq!(mechanisms("OUTSIDE", &settings), ["SCRAM-SHA-512"]);
        assert!(!read("PLAINTEXT", &settings).unwrap().authenticates());
    }

    #[test]
    fn plain_is_offered_unasked_only_if_it_has_users() {
        assert_eq!(mechanisms("SASL_PLAINTEXT", &[]), ["SCRAM-SHA-256", "SCRAM-SHA-512"]);
        let listed = [("listener.name.sasl_plaintext.plain.sasl.jaas.config", ALICE)];
        assert_eq!(mechanisms("SASL_PLAINTEXT", &listed)[0], "PLAIN");
        assert!(!format!("{:?}", read("SASL_PLAINTEXT", &listed)).contains("hunter2"));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_the_key_that_was_given() {
        for (key, value) in [
            (PROTOCOLS, "SASL_PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SSL"),
            (PROTOCOLS, "SASL_PLAINTEXT:KERBEROS"),
            (MECHANISMS, "GSSAPI"),
            (LIFETIME, "-1"),
            ("principal.builder.class", "com.example.Builder"),
            (
                "listener.name.sasl_plaintext.plain.sasl.server.callback.handler.class",
                "com.example.Ldap",
            ),
            ("listener.name.sasl_plaintext.plain.sasl.jaas.config", "user_alice=hunter2"),
        ] {
            let refusal = read("SASL_PLAINTEXT", &[(key, value)]).unwrap_err();
            assert!(
                refusal.starts_with(&format!("{key}: ")) && !refusal.contains("hunter2"),
                "{refusal}"
            );
        }
    }
}
