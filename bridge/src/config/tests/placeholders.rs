//! `${env:NAME}` and `${file:PATH:KEY}`. Cargo sets `CARGO_PKG_NAME` for every test.

use super::*;

fn secret(files: &Files, key: &str) -> String {
    format!("${{file:{}:{key}}}", files.write("secrets.properties", "pw = hunter2\n").display())
}

fn over_rest(providers: &[(&str, &str)], changes: &[(&str, &str)]) -> Result<SourceConfig, String> {
    let mut environment = Environment::new(BOOKMARK_DIR);
    environment.providers = Providers::from_settings(providers.iter().copied()).unwrap();
    settings(changes)
        .check(&environment)
        .map(|checked| source_of(&checked))
        .map_err(|problems| problems.to_string())
}

#[test]
fn placeholders_of_a_file_are_resolved_but_shown_as_written() {
    let files = Files::new();
    let uri = format!("tcp://${{env:CARGO_PKG_NAME}}:{}@amps:1/amps/json", secret(&files, "pw"));
    let checked = load(&files.connector("c", &[("uri", &uri)]));
    let resolved = &source_of(&checked).uris[0];
    assert_eq!(
        (resolved.user.as_deref(), resolved.password.as_ref().unwrap().expose()),
        (Some("bridge"), "hunter2")
    );
    assert_eq!(checked.settings.redacted()["uri"], uri);
}

#[test]
fn placeholder_that_cannot_be_resolved_is_an_error() {
    let files = Files::new();
    for (placeholder, fix) in [
        ("${env:AMPHOUR_NEVER_SET}", "the variable is not set"),
        (&secret(&files, "password"), "add password=VALUE"),
        ("${file:absent.properties:pw}", "cannot read the file"),
        ("${file:pw}", "write ${file:PATH:KEY}"),
        (&format!("${{file:{}:pw}}", files.0.path().display()), "not a regular file"),
        ("${vault:amps:pw}", "no such provider"),
    ] {
        let error = files.error(&[files.connector("c", &[("clientName", placeholder)])]);
        assert!(
            error.starts_with("c:6: clientName: cannot resolve ${") && error.contains(fix),
            "{error}"
        );
        assert_eq!(error.lines().count(), 1, "{error}");
    }
}

#[test]
fn no_error_shows_what_a_placeholder_resolved_to() {
    let files = Files::new();
    let placeholder = secret(&files, "pw");
    let mut environment = Environment::new(BOOKMARK_DIR);
    environment.check_topic_setting = Some(|_, value| Err(value.to_owned()));
    let mut refused = 0;
    for key in SOURCE_KEYS.iter().map(|key| key.name).chain(["topic.creation.default.retention.ms"])
    {
        if let Err(error) =
            check_files(&[files.connector("c", &[(key, &placeholder)])], &environment)
        {
            assert!(!error.to_string().contains("hunter2"), "{error}");
            refused += 1;
        }
    }
    assert!(refused > SOURCE_KEYS.len() / 2);
}

#[test]
fn rest_resolves_only_the_providers_that_are_configured() {
    let files = Files::new();
    let (from_env, from_file) =
        ([("key", "${env:CARGO_PKG_NAME}")], [("key", &*secret(&files, "pw"))]);
    assert!(over_rest(&[], &from_env).unwrap_err().contains("--set config.providers=env"));
    let env_only = [("config.providers", "env")];
    assert_eq!(over_rest(&env_only, &from_env).unwrap().key, RecordKey::Fixed("bridge".to_owned()));
    assert!(over_rest(&env_only, &from_file).unwrap_err().contains("--set config.providers=file"));
}

#[test]
fn providers_keep_connects_names_and_restrictions() {
    let (allowed, forbidden) = (Files::new(), Files::new());
    let providers = [
        ("config.providers", "file, vars"),
        (
            "config.providers.file.class",
            "org.apache.kafka.common.config.provider.FileConfigProvider",
        ),
        ("config.providers.file.param.allowed.paths", allowed.0.path().to_str().unwrap()),
        ("config.providers.vars.class", "EnvVarConfigProvider"),
        ("config.providers.vars.param.allowlist.pattern", "CARGO_PKG_N.*|CARGO"),
    ];
    let resolves = |value: &str| over_rest(&providers, &[("key", value)]).is_ok();
    assert!(resolves("${vars:CARGO_PKG_NAME}") && resolves(&secret(&allowed, "pw")));
    assert!(!resolves("${vars:CARGO_PKG_VERSION}") && !resolves(&secret(&forbidden, "pw")));
    let link = allowed.0.path().join("link");
    std::os::unix::fs::symlink(forbidden.0.path(), &link).unwrap();
    assert!(!resolves(&format!("${{file:{}/secrets.properties:pw}}", link.display())));
}

#[test]
fn provider_setting_that_cannot_be_honoured_is_an_error() {
    for (key, value) in [
        ("config.providers.env.class", "com.firm.VaultProvider"),
        ("config.providers.env.param.allowlist.pattern", "("),
        ("config.providers.env.param.allowlist", "AMPS_.*"),
    ] {
        let error =
            Providers::from_settings([("config.providers", "env"), (key, value)]).unwrap_err();
        assert!(error.to_string().starts_with(&format!("{key}: ")), "{error}");
    }
}
