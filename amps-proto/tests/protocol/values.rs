//! Bookmarks, timestamps, options, versions and command masks.

use std::time::Duration;

use amps_proto::{
    Bookmark, Command, CommandMask, Options, OptionsError, Place, Replay, ServerVersion, Timestamp,
    parse_interval,
};

#[test]
fn bookmark_is_exactly_two_numbers() {
    assert_eq!(Bookmark::parse(b"18446744073709551615|42|"), Some(Bookmark::new(u64::MAX, 42)));
    for other in ["", "0", "1|2", "1|2|3|", "|2|", "a|2|", "1|2| ", "18446744073709551616|1|"] {
        assert_eq!(Bookmark::parse(other.as_bytes()), None, "{other}");
    }
    assert_eq!(Bookmark::list([Bookmark::new(5, 6), Bookmark::new(7, 8)]), "5|6|,7|8|");
}

#[test]
fn bookmark_field_may_be_a_list_or_a_range() {
    let time = Place::Time(Timestamp::from_unix_millis(86_400_000));
    let list: Replay = "0, 0|1|,5|6|,19700102T000000".parse().unwrap();
    assert_eq!(
        list.start.places,
        [Place::Epoch, Place::Now, Place::Message(Bookmark::new(5, 6)), time]
    );
    assert_eq!((list.start.inclusive, list.end), (false, None));

    let range: Replay = "[5|6|:19700102T000000Z)".parse().unwrap();
    let end = range.end.unwrap();
    assert_eq!((range.start.inclusive, end.inclusive, end.places), (true, false, vec![time]));
    for wrong in ["", "recent", "[0:0", "[0]", "5|6|,,"] {
        assert!(wrong.parse::<Replay>().is_err(), "{wrong}");
    }
}

#[test]
fn timestamp_takes_any_fraction_and_needs_no_z() {
    // 2024-02-29T13:14:15Z, from `date -u -d ... +%s`.
    let second = 1_709_212_455_000_000;
    for (text, micros) in [
        ("20240229T131415", 0),
        ("20240229T131415Z", 0),
        ("20240229T131415.5Z", 500_000),
        ("20240229T131415.000123", 123),
        ("20240229T131415.1234569999Z", 123_456),
    ] {
        assert_eq!(
            Timestamp::parse(text.as_bytes()).unwrap().unix_micros(),
            second + micros,
            "{text}"
        );
    }
    for wrong in [
        "",
        "20230229T131415",
        "20240229 131415",
        "20240229T131415+01",
        "20240229T241415",
        "30000ms",
    ] {
        assert_eq!(Timestamp::parse(wrong.as_bytes()), None, "{wrong}");
    }
    let time = Timestamp::from_unix_micros(second + 999_001);
    assert_eq!(
        (time.to_string().as_str(), time.to_bookmark().as_str()),
        ("20240229T131415.999001Z", "20240229T131415Z")
    );
}

#[test]
fn options_split_only_outside_brackets_and_quotes() {
    let text =
        " oof, projection=[/s, IF([/a,b] = ']\\',', 1, 2) as /x],grouping = [/s] ,conflation=1s,";
    let options = Options::parse(text).unwrap();
    assert_eq!(
        options.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        ["oof", "projection", "grouping", "conflation"]
    );
    assert_eq!(options.list("projection"), Some("/s, IF([/a,b] = ']\\',', 1, 2) as /x"));
    assert_eq!((options.get("grouping"), options.get("oof")), (Some("[/s]"), None));
    assert!(options.has("oof") && options.conflates());
    assert!(!Options::parse("conflation=none").unwrap().conflates());
}

#[test]
fn options_are_passed_on_as_written_with_ours_at_the_end() {
    let mut options = Options::parse("max_backlog=1,select=[-/, +/id],timestamp").unwrap();
    options.set("max_backlog", 50);
    options.set_flag("timestamp");
    options.set_flag("oof");
    assert_eq!(options.to_string(), "select=[-/, +/id],timestamp,max_backlog=50,oof");
}

#[test]
fn unbalanced_options_are_refused() {
    assert_eq!(Options::parse("grouping=[/a,oof"), Err(OptionsError::Unclosed('[')));
    assert_eq!(Options::parse("projection=['a]"), Err(OptionsError::Unclosed('\'')));
    assert_eq!(Options::parse("grouping=/a]"), Err(OptionsError::Unopened));
}

#[test]
fn interval_needs_a_unit() {
    for (text, micros) in [
        ("7us", 7),
        ("250ms", 250_000),
        ("1.5s", 1_500_000),
        ("2m", 120_000_000),
        ("1h", 3_600_000_000),
        ("1d", 86_400_000_000),
    ] {
        assert_eq!(parse_interval(text), Some(Duration::from_micros(micros)));
    }
    assert_eq!(["5", "s", "-1s", "5 weeks"].map(parse_interval), [None; 4]);
}

#[test]
fn versions_compare_by_number() {
    for (text, modern) in [
        ("5.3.5.0.1.abc", true),
        ("5.3.10", true),
        ("6", true),
        ("5.3.4.99", false),
        ("develop.9.9", false),
        ("", false),
    ] {
        assert_eq!(ServerVersion::new(text).has_bookmark_not_found(), modern, "{text}");
    }
}

#[test]
fn command_mask_has_the_connectors_numbers() {
    assert_eq!(CommandMask::default().bits(), 32841);
    let kept = |command| CommandMask::from_bits(9).contains(command);
    assert_eq!(
        [Command::Publish, Command::Sow, Command::Oof, Command::GroupBegin].map(kept),
        [true, true, false, false]
    );
    assert!(!CommandMask::from_bits(u32::MAX).contains(Command::Unknown));
}
