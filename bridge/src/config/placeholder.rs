//! `${env:NAME}` and `${file:PATH:KEY}`, which keep secrets out of connector settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use properties::Properties;
use regex::Regex;

use super::file::{MAX_FILE_BYTES, read_bounded};
use super::keys::names_class;

const ENV_CLASS: &str = "org.apache.kafka.common.config.provider.EnvVarConfigProvider";
const FILE_CLASS: &str = "org.apache.kafka.common.config.provider.FileConfigProvider";

/// One `${provider:reference}` in a value.
pub(super) struct Placeholder<'a> {
    pub(super) start: usize,
    pub(super) written: &'a str,
    provider: &'a str,
    reference: &'a str,
}

/// Without a colon it is not a placeholder: `${name}` is a group in a router's replacement.
pub(super) fn find_all(value: &str) -> impl Iterator<Item = Placeholder<'_>> {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{([^}:]*):([^}]*)\}").expect("the pattern is valid"));
    PATTERN.captures_iter(value).map(|groups| {
        let (written, [provider, reference]) = groups.extract();
        Placeholder { start: groups.get_match().start(), written, provider, reference }
    })
}

/// The placeholders that a connector made over REST may use: Connect's `config.providers`.
///
/// There are none by default, since whoever can call the API could otherwise have any file or
/// variable of this process sent to a server of their choice.
#[derive(Debug, Clone, Default)]
pub struct Providers {
    by_name: BTreeMap<String, Provider>,
}

#[derive(Debug, Clone)]
enum Provider {
    Env { allowed_names: Option<Regex> },
    File { allowed_paths: Option<Vec<PathBuf>> },
}

/// A `config.providers` setting that cannot be honoured.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {message}")]
pub struct ProvidersError {
    key: String,
    message: &'static str,
}

impl Providers {
    /// Whether `key` is one of the worker settings that [`Providers::from_settings`] reads.
    pub fn is_setting(key: &str) -> bool {
        key == "config.providers" || key.starts_with("config.providers.")
    }

    /// Reads `config.providers` and the keys under it, and passes over all others.
    pub fn from_settings<'a>(
        settings: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, ProvidersError> {
        let mut unread: BTreeMap<_, _> =
            settings.into_iter().filter(|(key, _)| Self::is_setting(key)).collect();
        let mut by_name = BTreeMap::new();
        for name in super::reader::split_list(unread.remove("config.providers").unwrap_or_default())
        {
            let key = |suffix| format!("config.providers.{name}.{suffix}");
            let mut take = |suffix| unread.remove(key(suffix).as_str()).map(str::trim);
            let class = take("class").unwrap_or(name);
            let provider = if class == "env" || names_class(class, ENV_CLASS) {
                let pattern = take("param.allowlist.pattern")
                    .map(|pattern| Regex::new(&format!(r"\A(?:{pattern})\z")));
                let allowed_names = pattern.transpose().map_err(|_| ProvidersError {
                    key: key("param.allowlist.pattern"),
                    message: "is not a regular expression; write one such as AMPS_.*",
                })?;
                Provider::Env { allowed_names }
            } else if class == "file" || names_class(class, FILE_CLASS) {
                let paths = take("param.allowed.paths").map(super::reader::split_list);
                Provider::File {
                    allowed_paths: paths.map(|paths| paths.map(PathBuf::from).collect()),
                }
            } else {
                let message =
                    "Java classes cannot be loaded; use EnvVarConfigProvider or FileConfigProvider";
                return Err(ProvidersError { key: key("class"), message });
            };
            by_name.entry(name.to_owned()).or_insert(provider);
        }
        // A mistyped restriction must not leave a provider open to everything.
        match unread.into_keys().next() {
            None => Ok(Self { by_name }),
            Some(key) => Err(ProvidersError {
                key: key.to_owned(),
                message: "is not a setting of a provider in config.providers; an env provider takes \
                          param.allowlist.pattern and a file provider param.allowed.paths",
            }),
        }
    }

    /// One of the server's own settings, with its placeholders replaced.
    #[doc(hidden)]
    pub fn resolve_own(&self, value: &str) -> Result<String, String> {
        self.resolve(value, true)
    }

    /// `value` with its placeholders replaced. `env` and `file` always work in `trusted` settings.
    pub(super) fn resolve(&self, value: &str, trusted: bool) -> Result<String, String> {
        let mut resolved = String::new();
        let mut copied = 0;
        for found in find_all(value) {
            let replacement = match (found.provider, self.by_name.get(found.provider)) {
                ("env", _) if trusted => {
                    Provider::Env { allowed_names: None }.look_up(found.reference)
                }
                ("file", _) if trusted => {
                    Provider::File { allowed_paths: None }.look_up(found.reference)
                }
                (_, Some(provider)) => provider.look_up(found.reference),
                (name @ ("env" | "file"), None) => Err(format!(
                    "over REST this needs the server to be started with --set config.providers={name}"
                )),
                (_, None) => {
                    Err("there is no such provider; write ${env:NAME} or ${file:PATH:KEY}"
                        .to_owned())
                }
            };
            resolved += &value[copied..found.start];
            resolved += &replacement
                .map_err(|cause| format!("cannot resolve {}: {cause}", found.written))?;
            copied = found.start + found.written.len();
            if resolved.len() > MAX_FILE_BYTES {
                return Err(
                    "is longer than 1 MiB with its placeholders resolved; use fewer".to_owned()
                );
            }
        }
        Ok(resolved + &value[copied..])
    }
}

impl Provider {
    fn look_up(&self, reference: &str) -> Result<String, String> {
        match self {
            Self::Env { allowed_names: Some(allowed) } if !allowed.is_match(reference) => {
                Err("the provider's param.allowlist.pattern does not allow this variable"
                    .to_owned())
            }
            Self::Env { .. } => std::env::var(reference).map_err(|_| {
                "the variable is not set; set it in the environment of amphour".to_owned()
            }),
            Self::File { allowed_paths } => {
                let (path, key) =
                    reference.split_once(':').ok_or("it names no key; write ${file:PATH:KEY}")?;
                let path = Path::new(path);
                if allowed_paths.as_ref().is_some_and(|allowed| !is_within(path, allowed)) {
                    return Err("there is no such file within the provider's param.allowed.paths"
                        .to_owned());
                }
                // Opening a pipe would wait for its writer, and hold up every other connector.
                if path.exists() && !path.is_file() {
                    return Err("the path is not a regular file".to_owned());
                }
                let file = Properties::from_bytes(&read_bounded(path)?)
                    .map_err(|error| error.to_string())?;
                security::warn_if_public(path);
                file.get(key)
                    .map(str::to_owned)
                    .ok_or_else(|| format!("the file has no such key; add {key}=VALUE to it"))
            }
        }
    }
}

/// Compares real paths, so that neither `..` nor a link leads out of an allowed directory.
fn is_within(path: &Path, allowed: &[PathBuf]) -> bool {
    let mut roots = allowed.iter().filter_map(|root| root.canonicalize().ok());
    path.canonicalize().is_ok_and(|path| roots.any(|root| path.starts_with(root)))
}
