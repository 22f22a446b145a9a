//! Reading a command line as it would be typed for Kafka's tools.

use std::ffi::OsString;

use bridge::config::Settings;
use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use platform::drives_terminal;

use super::Failure;
use super::output::safe_lines;

const KAFKA_COMMANDS: [&str; 7] =
    ["topics", "cluster", "produce", "consume", "groups", "users", "acls"];

/// Flags that Kafka's tools have or once had, and what to do without them.
const UNSUPPORTED: [(&[&str], &str); 12] = [
    (
        &["--authorizer", "--authorizer-properties"],
        "give a broker's address with --bootstrap-server, or a stopped one's --data-dir",
    ),
    (&["--bootstrap-controller"], "give a broker's address with --bootstrap-server"),
    (
        &["--password"],
        "others could see it in the list of processes; use the prompt, standard input or \
         --password-file",
    ),
    (
        &["--zookeeper"],
        "neither amphour nor Kafka 4 has ZooKeeper; give a broker's address instead, as in \
         --bootstrap-server 127.0.0.1:9092",
    ),
    (&["--new-consumer", "--force"], "leave it out, since that is how the command always works"),
    (&["--blacklist"], "name the topics that you want with --include"),
    (
        &["--formatter", "--line-reader"],
        "amphour runs no Java classes; --property sets the format of a line",
    ),
    (&["--skip-message-on-error"], "a record that cannot be decoded is printed as it is"),
    (&["--enable-systest-events", "--disable-rack-aware"], "leave it out"),
    (&["--socket-buffer-size"], "the operating system sizes the socket's buffers; leave it out"),
    (&["--partition-size-limit-per-response"], "the broker sizes its answers; leave it out"),
    (&["--validate-regex"], "`amphour topics --list --topic REGEX` shows what a pattern matches"),
];

/// Prints the help or the version and exits, if asked to.
pub(super) fn parse<C: Parser>() -> Result<C, Failure> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let is_kafkas = words.get(1).is_some_and(|word| KAFKA_COMMANDS.iter().any(|name| word == name));
    if is_kafkas {
        words.iter_mut().skip(2).for_each(double_the_dash);
    }
    C::try_parse_from(&words).map_err(|error| {
        if let Some(advice) = advice(&error).filter(|_| is_kafkas) {
            return Failure::usage(advice);
        }
        // Clap quotes what it was given.
        let is_unsafe = words.iter().any(|word| word.to_string_lossy().contains(drives_terminal));
        match without_secrets(&error).or_else(|| is_unsafe.then(|| error.to_string())) {
            Some(text) if error.use_stderr() => {
                Failure::usage(safe_lines(text).trim_start_matches("error: ").trim_end())
            }
            _ => error.exit(),
        }
    })
}

/// The error's text, if the word that it quotes has a secret, with that hidden. The word may be a
/// setting, the value of a flag for a password, or a URI. A connector's settings have such forms too.
fn without_secrets(error: &clap::Error) -> Option<String> {
    let text = |kind| error.get(kind).map(ToString::to_string);
    let shown = |key: &str, value: &str| {
        Settings::from_pairs([(key, value)]).redacted().into_values().collect::<String>()
    };
    let (word, flag) = match error.kind() {
        ErrorKind::UnknownArgument => (text(ContextKind::InvalidArg)?, None),
        ErrorKind::InvalidSubcommand => (text(ContextKind::InvalidSubcommand)?, None),
        _ => (text(ContextKind::InvalidValue)?, text(ContextKind::InvalidArg)),
    };
    let mut hidden = shown(&flag.unwrap_or_default(), &word);
    if let Some(at) = hidden.find(['=', ':', ' ']).filter(|&at| !hidden[at..].starts_with("://")) {
        let (key, value) = hidden.split_at(at + 1);
        hidden = format!("{key}{}", shown(key, value));
    }
    (hidden != word && !word.is_empty()).then(|| error.to_string().replace(&word, &hidden))
}

/// Kafka's tools read `-topic` as `--topic`.
fn double_the_dash(word: &mut OsString) {
    if let Some(text) = word.to_str()
        && let [b'-', b'a'..=b'z', b'a'..=b'z', ..] = text.as_bytes()
    {
        *word = format!("-{text}").into();
    }
}

fn advice(error: &clap::Error) -> Option<String> {
    let ContextValue::String(word) = error.get(ContextKind::InvalidArg)? else { return None };
    let flag = word.split('=').next().filter(|_| error.kind() == ErrorKind::UnknownArgument)?;
    let (_, advice) = UNSUPPORTED.iter().find(|(flags, _)| flags.contains(&flag))?;
    Some(format!("{flag} is not supported: {advice}"))
}
