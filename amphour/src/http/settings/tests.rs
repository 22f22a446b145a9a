use super::*;

fn refusal(key: &str, value: &str) -> String {
    HttpSettings::from_settings([(key, value)]).unwrap_err().to_string()
}

#[test]
fn a_mistake_names_its_key_and_never_opens_the_port() {
    for (key, value, reason) in [
        ("http.basic.auth", "hunter2", "expected USER:PASSWORD"),
        ("http.basic.auth", "", "expected USER:PASSWORD"),
        ("http.basic.auth", "alice:", "expected USER:PASSWORD"),
        ("http.basic.auth", ":hunter2", "expected USER:PASSWORD"),
        ("http.basic.auth", "alice:$apr1$hunter2", "not a hash"),
        ("http.basic.auht", "alice:hunter2", "no such setting"),
        ("http.basic.auth.file", "/no/such/file", "/no/such/file"),
        ("http.allow.unauthenticated", "yes", "true or false"),
        ("http.allowed.hosts", "a.example, b.example:8083", "no port"),
        ("http.allowed.hosts", "*", "wildcard"),
        ("http.allowed.origins", "a.example", "https://"),
        ("http.allowed.origins", "https://a.example/console", "no path"),
        ("http.max.connections", "0", "above 0"),
        ("http.timeout.ms", "30s", "above 0"),
    ] {
        let said = refusal(key, value);
        assert!(said.starts_with(&format!("{key}: ")) && said.contains(reason), "{said}");
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[cfg(feature = "tls")]
#[test]
fn half_of_tls_is_an_error_under_either_prefix() {
    let missing = refusal("http.ssl.client.auth", "required");
    assert!(missing.starts_with("http.ssl.keystore.location: it is missing"), "{missing}");
    let key = "listeners.https.ssl.keystore.location";
    assert!(refusal(key, "/no/such/file").starts_with(key));
}

#[test]
fn users_come_from_the_setting_and_the_file_together() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let with_file = |text: &str| {
        std::fs::write(&file, text).unwrap();
        let path = file.path().to_str().unwrap();
        HttpSettings::from_settings([("http.basic.auth", "al:one"), ("http.basic.auth.file", path)])
    };

    let settings = with_file("\u{feff}# the desk\r\nbo: t:w#o\r\n\r\ncy:drei\u{df}").unwrap();
    for (name, password) in [("al", "one"), ("bo", "t:w#o"), ("cy", "drei\u{df}")] {
        assert!(settings.users.admit(name, password.as_bytes()));
        assert!(!settings.users.admit("di", password.as_bytes()));
        assert!(!settings.users.admit(name, b""));
        assert!(!format!("{settings:?}").contains(&format!("{password:?}")));
    }
    assert!(!settings.users.admit("bo", b"one"));

    for (text, reason) in [
        ("# nobody\n", "it has no users"),
        ("bo:two\nhunter2\n", "line 2: expected USER:PASSWORD"),
        ("al:hunter2\n", "line 1: this user has a password already"),
    ] {
        let said = with_file(text).unwrap_err().to_string();
        assert!(said.contains(reason) && !said.contains("hunter2"), "{said}");
    }
}
