use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[track_caller]
fn assert_pairs(text: &str, expected: &[(&str, &str)]) {
    let file = Properties::parse(text).unwrap();
    let pairs: Vec<_> =
        file.entries().iter().map(|entry| (entry.key.as_str(), entry.value.as_str())).collect();
    assert_eq!(pairs, expected);
}

#[test]
fn key_ends_at_an_equals_sign_a_colon_or_a_blank() {
    for line in ["a=b", "a:b", "a b", "  a \t= b", "a\x0c:\tb"] {
        assert_pairs(line, &[("a", "b")]);
    }
    assert_pairs("a = = b", &[("a", "= b")]);
    assert_pairs("uri=tcp://host:9007/amps?a=b", &[("uri", "tcp://host:9007/amps?a=b")]);
    assert_pairs("alone\n=nameless", &[("alone", ""), ("", "nameless")]);
}

#[test]
fn value_keeps_its_trailing_blanks_and_comment_signs() {
    assert_pairs("a=b # not a comment ", &[("a", "b # not a comment ")]);
}

#[test]
fn escapes_are_undone_in_keys_and_values() {
    assert_pairs(r"a\ b\=c\:=\t\n\f\r\\\q\u00e9", &[("a b=c:", "\t\n\x0c\r\\qé")]);
    assert_pairs(r"a=\uD83D\ude00", &[("a", "😀")]);
}

#[test]
fn odd_backslash_continues_a_line_and_even_does_not() {
    assert_pairs("a=1,\\\n    2,\\\r\n\t#3\nb=4", &[("a", "1,2,#3"), ("b", "4")]);
    assert_pairs("a=1\\\\\nb=2", &[("a", "1\\"), ("b", "2")]);
    assert_pairs("a=\\u00\\\n  e9", &[("a", "é")]);
    assert_pairs("a=1\\\n\nb=2\\", &[("a", "1"), ("b", "2")]);
}

#[test]
fn comment_is_never_continued() {
    assert_pairs("# one \\\na=1\n  ! two \\u12\n", &[("a", "1")]);
}

#[test]
fn entry_knows_its_first_line_whatever_the_line_ending() {
    for ending in ["\n", "\r\n", "\r"] {
        let file = Properties::parse(&"# c\n\na=1\\\n2\nb=3".replace('\n', ending)).unwrap();
        assert_eq!(file.entries().iter().map(|entry| entry.line).collect::<Vec<_>>(), [3, 5]);
    }
}

#[test]
fn last_of_two_entries_wins() {
    assert_eq!(Properties::parse("a=1\na=2").unwrap().get("a"), Some("2"));
}

#[test]
fn every_bad_escape_is_reported_with_its_line() {
    let errors: Vec<_> =
        entries("a=C:\\users\nb=ok\nc=\\ud83d\nd\\u12=x").filter_map(Result::err).collect();
    assert_eq!(errors, [1, 3, 4].map(|line| Error::BadEscape { line }));
}

#[test]
fn text_reads_the_same_in_every_encoding() {
    let text = "café=crème\r\n";
    let with_mark = format!("\u{feff}{text}");
    let mut encodings = vec![
        text.as_bytes().to_vec(),
        with_mark.as_bytes().to_vec(),
        b"caf\xe9=cr\xe8me\r\n".to_vec(),
    ];
    for source in [text, &with_mark] {
        encodings.push(source.encode_utf16().flat_map(u16::to_le_bytes).collect());
        encodings.push(source.encode_utf16().flat_map(u16::to_be_bytes).collect());
    }
    for bytes in encodings {
        assert_eq!(decode_text(&bytes).as_deref(), Ok(text), "{bytes:?}");
    }
}

#[test]
fn binary_and_torn_files_are_not_text() {
    for bytes in
        [&b"PK\x03\x04\x14\0\0\0"[..], b"\xff\xfea\0=", b"\xff\xfe\0\xd8a\0", b"\xef\xbb\xbf\xe9"]
    {
        assert_eq!(decode_text(bytes), Err(Error::NotText), "{bytes:?}");
    }
}

/// Escapes as `Properties.store` may: all but letters and digits become `\uXXXX`.
fn escape(text: &str) -> String {
    let escape_unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(escape_unit).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn escaped_text_comes_back_unchanged(key: String, value: String) {
        assert_pairs(&format!("{}={}", escape(&key), escape(&value)), &[(&key, &value)]);
    }

    #[test]
    fn only_a_unicode_escape_can_fail(text in "[a\\\\=: \t\r\n#!é]{0,40}") {
        prop_assert!(Properties::parse(&text).is_ok());
    }

    #[test]
    fn any_bytes_give_entries_within_the_file_or_an_error(bytes: Vec<u8>) {
        if let Ok(file) = Properties::from_bytes(&bytes) {
            prop_assert!(file.entries().iter().all(|entry| (1..=bytes.len()).contains(&entry.line)));
        }
    }
}
