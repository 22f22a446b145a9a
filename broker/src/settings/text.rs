//! The broker settings that are neither a number nor a switch.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, ToSocketAddrs};

use log_store::ConfigError;

const AUTHORIZER: &str = "authorizer.class.name";
const CONNECTIONS_BY_IP: &str = "max.connections.per.ip.overrides";
const SUPER_USERS: &str = "super.users";
pub(super) const RACK: &str = "broker.rack";
pub(super) const NAMES: [&str; 4] = [AUTHORIZER, RACK, CONNECTIONS_BY_IP, SUPER_USERS];

/// Kafka's own, with KRaft and in the two forms that it had with ZooKeeper. They decide alike.
const AUTHORIZERS: [&str; 3] = [
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "kafka.security.authorizer.AclAuthorizer",
    "kafka.security.auth.SimpleAclAuthorizer",
];

type Given = BTreeMap<String, String>;

pub(super) fn authorizer(given: &Given) -> Result<bool, ConfigError> {
    match given.get(AUTHORIZER).map_or("", |class| class.trim()) {
        "" => Ok(false),
        class if AUTHORIZERS.contains(&class) => Ok(true),
        _ => Err(invalid(given, AUTHORIZER, AUTHORIZERS[0])),
    }
}

pub(super) fn super_users(given: &Given) -> Result<Vec<String>, ConfigError> {
    let expected = "principals with semicolons between them, such as User:alice;User:bob";
    let checked = |user: &str| match user.contains(':') {
        true => Ok(user.to_owned()),
        false => Err(invalid(given, SUPER_USERS, expected)),
    };
    list(given, SUPER_USERS, ';').map(checked).collect()
}

/// Names are looked up once, as in Kafka.
pub(super) fn connections_by_ip(given: &Given) -> Result<HashMap<IpAddr, usize>, ConfigError> {
    let read = |entry: &str| {
        let (host, most) = entry.rsplit_once(':')?;
        let most: usize = most.trim().parse().ok()?;
        let found = (host.trim().trim_matches(['[', ']']), 0).to_socket_addrs().ok()?;
        Some(found.map(move |address| (address.ip().to_canonical(), most)))
    };
    let expected = "hosts that can be looked up and their counts, such as 10.0.0.7:200,[::1]:50";
    let hosts: Option<Vec<_>> = list(given, CONNECTIONS_BY_IP, ',').map(read).collect();
    let hosts = hosts.ok_or_else(|| invalid(given, CONNECTIONS_BY_IP, expected))?;
    Ok(hosts.into_iter().flatten().collect())
}

fn list<'a>(given: &'a Given, name: &str, separator: char) -> impl Iterator<Item = &'a str> {
    let text = given.get(name).map_or("", String::as_str);
    text.split(separator).map(str::trim).filter(|item| !item.is_empty())
}

fn invalid(given: &Given, name: &str, expected: &str) -> ConfigError {
    let value = given.get(name).cloned().unwrap_or_default();
    ConfigError::Invalid { name: name.into(), value, expected: expected.into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    #[test]
    fn a_super_users_name_may_have_commas() {
        let settings = Settings::new([(SUPER_USERS, "User:CN=a,O=b ; User:bob;")]).unwrap();
        assert_eq!(settings.super_users, ["User:CN=a,O=b", "User:bob"]);
    }

    #[test]
    fn addresses_of_both_families_have_counts() {
        let settings = Settings::new([(CONNECTIONS_BY_IP, "127.0.0.1:2, [::1]:0")]).unwrap();
        let expected = [("127.0.0.1".parse().unwrap(), 2), ("::1".parse().unwrap(), 0)];
        assert_eq!(settings.connections_by_ip, HashMap::from(expected));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused() {
        let wrong =
            [(AUTHORIZER, "com.example.Ranger"), (SUPER_USERS, "bob"), (CONNECTIONS_BY_IP, "7")];
        for (name, value) in wrong {
            let refusal = Settings::new([(name, value)]).unwrap_err().to_string();
            assert!(refusal.starts_with(&format!("{name} cannot be {value:?}")), "{refusal}");
        }
    }
}
