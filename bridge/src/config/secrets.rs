//! Hides the passwords in a setting that is about to be shown.

use amps_proto::Uri;

use super::keys::{self, Kind, SOURCE_KEYS};
use super::placeholder;

pub(super) const HIDDEN: &str = "****";

/// A key that this connector does not use can still hold a secret of the deployment it came from.
const SECRET_WORDS: &[&str] = &[
    "pass",
    "pwd",
    "secret",
    "token",
    "credential",
    "jaas",
    "keystore.key",
    "key.pem",
    "basic.auth",
    "user.info",
];

/// `value` without its passwords. A placeholder stays, since it only says where a secret is kept.
pub(super) fn redact(key: &str, value: &str) -> String {
    if has_private_key(value) {
        return HIDDEN.to_owned();
    }
    let is_plain = SOURCE_KEYS.iter().any(|known| known.name == key && known.kind != Kind::Secret);
    if is_plain && key != keys::URI.name {
        return value.to_owned();
    }
    let lowercase = key.to_ascii_lowercase();
    let is_placeholder = placeholder::find_all(value).any(|found| found.written == value.trim());
    if SECRET_WORDS.iter().any(|word| lowercase.contains(word)) && !is_placeholder {
        return HIDDEN.to_owned();
    }
    redact_uris(value)
}

/// PEM text is easily pasted under the wrong key.
pub(super) fn has_private_key(text: &str) -> bool {
    text.contains("PRIVATE KEY-----")
}

/// Hides whatever stands where a URI has its password, unless that is a placeholder.
pub(super) fn redact_uris(text: &str) -> String {
    // A colon before an @ is what marks a password. So the colons of a placeholder are masked, and
    // so is the one before a placeholder that is a whole password.
    const MASK: u8 = 0;
    let mut masked = text.as_bytes().to_vec();
    for found in placeholder::find_all(text) {
        let end = found.start + found.written.len();
        let is_password = text[..found.start].ends_with(':') && text[end..].starts_with('@');
        for byte in &mut masked[found.start - usize::from(is_password)..end] {
            if *byte == b':' {
                *byte = MASK;
            }
        }
    }
    Uri::redact(&String::from_utf8_lossy(&masked)).replace(char::from(MASK), ":")
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn passwords_are_hidden_wherever_they_are_written() {
        for (key, value, shown) in [
            (
                "uri",
                "tcp://u:pw@a:1/amps,tcp://u:pw@b:1/amps",
                "tcp://u:****@a:1/amps,tcp://u:****@b:1/amps",
            ),
            ("uri", "tcp://${env:USER}:pw@${env:HOST}:1", "tcp://${env:USER}:****@${env:HOST}:1"),
            ("uri", "tcp://u:pw:${env:SALT}@a:1", "tcp://u:****@a:1"),
            ("uri", "tcp://u:pw${env:SALT}@a:1", "tcp://u:****@a:1"),
            ("url", "tcp://u:pw@a:1", "tcp://u:****@a:1"),
            ("ssl.key.password", "pw", "****"),
            ("producer.override.sasl.jaas.config", "Plain required password=\"pw\";", "****"),
        ] {
            assert_eq!(redact(key, value), shown);
        }
    }

    #[test]
    fn placeholders_and_ordinary_values_are_shown_as_written() {
        for (key, value) in [
            ("uri", "tcp://u:${file:/run/amps.properties:pw}@a:1/amps/json"),
            ("uri", "tcp://${env:USER}:${env:PW}@a:1,tcp://u:${env:PW}@b:1"),
            ("ssl.key.password", "${env:PW}"),
            ("filter", "/time > '09:30' AND /order/@id = 7"),
        ] {
            assert_eq!(redact(key, value), value);
        }
    }
}
