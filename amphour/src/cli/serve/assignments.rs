//! `--set KEY=VALUE`. A value may be a secret, so it is read here, where no error quotes it.

use std::path::PathBuf;

use super::Failure;

/// The keys and values of every `--set`, in order.
pub(in crate::cli) fn read(flags: &[String]) -> Result<Vec<(String, String)>, Failure> {
    let pairs = flags.iter().flat_map(|flag| split(flag)).map(|text| {
        let pair = text.split_once('=').filter(|(key, _)| is_key(key));
        pair.map(|(key, value)| (key.trim().to_owned(), value.to_owned()))
    });
    let pairs = pairs.collect::<Option<_>>();
    pairs.ok_or_else(|| Failure::usage("--set: expected KEY=VALUE, such as num.partitions=6"))
}

/// A setting without its flag would be taken for a connector file, and quoted as a missing one.
pub(in crate::cli) fn refuse_strays(files: &[PathBuf]) -> Result<(), Failure> {
    let mut missing = files.iter().filter(|file| !file.exists()).filter_map(|file| file.to_str());
    match missing.find_map(|word| word.split_once('=').filter(|(key, _)| is_key(key))) {
        Some((key, _)) => Err(Failure::usage(format_args!("{key}=... needs a --set before it"))),
        None => Ok(()),
    }
}

/// Reads the HTTP port's settings. A placeholder that was left as it is would be the password.
#[cfg(feature = "http")]
pub(in crate::cli) fn for_http<'a>(
    settings: impl Iterator<Item = (&'a str, &'a str)>,
    providers: &bridge::config::Providers,
) -> Result<amphour::HttpSettings, Failure> {
    let own = settings.filter(|(key, _)| amphour::HttpSettings::is_setting(key));
    let resolved = own.map(|(key, value)| match providers.resolve_own(value) {
        Ok(value) => Ok((key, value)),
        Err(cause) => Err(Failure::usage(format_args!("{key}: {cause}"))),
    });
    let resolved = resolved.collect::<Result<Vec<_>, _>>()?;
    amphour::HttpSettings::from_settings(resolved.iter().map(|(key, value)| (*key, &**value)))
        .map_err(Failure::usage)
}

/// A semicolon parts two settings only if a key with a dot in it comes next. Others belong to the
/// value: a JAAS line ends in one, and a password may have any.
fn split(mut flag: &str) -> Vec<&str> {
    let mut settings = Vec::new();
    while let Some((at, _)) = flag.match_indices(';').find(|&(at, _)| {
        flag[at + 1..].split_once('=').is_some_and(|(key, _)| is_key(key) && key.contains('.'))
    }) {
        settings.push(&flag[..at]);
        flag = &flag[at + 1..];
    }
    settings.push(flag);
    settings
}

fn is_key(text: &str) -> bool {
    text.trim().chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_semicolon_ends_a_value_only_before_the_next_key() {
        assert_eq!(split("a.b=1;c.d=2,3; e.f="), ["a.b=1", "c.d=2,3", " e.f="]);
        assert_eq!(split("a.b=al:x;y=z;"), ["a.b=al:x;y=z;"]);
        assert_eq!(split(r#"a.b=M required p="x";;c.d=2"#), [r#"a.b=M required p="x";"#, "c.d=2"]);
    }
}
