//! The configuration file.

use amps_sim::Config;

#[test]
fn each_mistake_is_named_with_its_place_or_its_fix() {
    for (text, expected) in [
        ("\n\nverison = '5'", "line 3: unknown field `verison`"),
        ("persisted_interval = '5'", "write it like \"250ms\""),
        ("[[topic]]\nkey = ['/id']", "missing field `name`"),
        ("[[topic]]\nname = 'a'\nkey = ['id']", "write it like \"/id\""),
        ("[[topic]]\nname = 'a'\n[[topic]]\nname = 'a'", "declared twice"),
        ("[[topic]]\nname = 'a'\nexpiration = '1s'", "give it a key"),
        ("[[topic]]\nname = 'a'\nqueue = { max_backlog = 0 }", "at least 1"),
        ("[[topic]]\nname = 'a'\nqueue = {}\njournal = false", "needs the transaction log"),
        (
            "[[topic]]\nname = 'a'\nqueue = {}\n[[topic]]\nname = 'b'\nqueue = { underlying = 'a' }",
            "another queue",
        ),
    ] {
        let error = Config::from_toml(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn broken_line_is_not_quoted_since_it_may_hold_a_password() {
    let error = Config::from_toml("[users]\nann = 'hunter2").unwrap_err().to_string();
    assert!(error.starts_with("line 2") && !error.contains("hunter2"), "{error}");
}

#[test]
fn byte_order_mark_and_crlf_change_nothing() {
    let config =
        Config::from_toml("\u{feff}version = '5.3.4'\r\n[[topic]]\r\nname = 'a'\r\n").unwrap();
    assert_eq!((config.version.as_str(), config.topics[0].name.as_str()), ("5.3.4", "a"));
}
