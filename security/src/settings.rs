//! Where settings come from, and what is said when one is wrong.

use std::fmt::Display;

/// Gives the value of a setting by its name. Only settings that have an effect are asked for, so
/// the caller can report those that are left.
pub type Lookup<'a> = &'a mut dyn FnMut(&'static str) -> Option<String>;

/// A security setting is missing or cannot be used. It never quotes a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {reason}")]
#[non_exhaustive]
pub struct SettingError {
    /// The setting.
    pub key: String,
    /// What is wrong, and what to do.
    pub reason: String,
}

impl SettingError {
    /// An error about the setting `key`.
    pub fn new(key: impl Into<String>, reason: impl Display) -> Self {
        Self { key: key.into(), reason: reason.to_string() }
    }
}

/// The value of `key`, trimmed, unless it is blank.
pub(crate) fn given(lookup: Lookup<'_>, key: &'static str) -> Option<String> {
    lookup(key).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The one of `choices` that `text` names, in capitals or not.
pub(crate) fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("{text:?} is not supported; choose from {}", names.join(", "))
    })
}
