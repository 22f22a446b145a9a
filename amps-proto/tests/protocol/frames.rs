//! Framing, headers and SOW batches.

use std::borrow::Cow;

use amps_proto::{
    Bookmark, Command, Field, FrameBuffer, FrameError, FrameWriter, Message, Spelling,
};

use crate::framed;

fn parse(frame: &str) -> Message<'_> {
    Message::parse(frame.as_bytes()).unwrap()
}

#[test]
fn length_prefix_is_big_endian_and_excludes_itself() {
    let mut buffer = FrameBuffer::default();
    buffer.extend(b"\x00\x00\x00\x1a{\"c\":\"p\",\"t\":\"fx\"}{\"px\":3}\x00\x00");
    assert!(buffer.has_frame());
    assert_eq!(buffer.next_frame().unwrap().unwrap(), br#"{"c":"p","t":"fx"}{"px":3}"#);
    assert!(!buffer.has_frame());
    assert_eq!((buffer.buffered(), buffer.next_frame()), (2, Ok(None)));
}

#[test]
fn frame_over_the_limit_is_refused_from_its_prefix_alone() {
    let mut buffer = FrameBuffer::new(8);
    buffer.extend(&framed("12345678"));
    assert!(buffer.next_frame().unwrap().is_some());
    buffer.extend(&[0, 0, 0, 9]);
    assert_eq!(buffer.next_frame(), Err(FrameError::TooLarge { length: 9, limit: 8 }));
}

#[test]
fn another_protocol_on_the_port_gets_an_error_that_says_so() {
    let mut buffer = FrameBuffer::default();
    buffer.extend(b"HTTP/1.1 400 Bad Request\r\n");
    assert!(buffer.next_frame().unwrap_err().to_string().contains("amps protocol"));
}

#[test]
fn every_spelling_of_a_delivery_reads_alike() {
    for frame in [
        r#"{"c":"p","t":"fills","sids":"a","bm":"31|8|","k":"5","x":"QQ==","l":2}hi"#,
        r#"{"cmd":"publish","topic":"fills","sids":"a","bookmark":"31|8|","sow_key":"5","correlation_id":"QQ==","msg_len":2}hi"#,
        r#"{"l":"2","x":"QQ==","k":5,"bm":"31|8|","sids":"a","t":"fills","c":"publish"}hi"#,
        "{ \"c\" : \"p\" ,\n\"t\":\t\"fills\", \"sids\":\"a\", \"bm\":\"31|8|\", \"k\":\"5\", \"x\":\"QQ==\", \"l\": 2 ,}hi",
        r#"{"c":"p","new":{"a":["}",{"t":"no"}]},"t":"fills","sids":"a","bm":"31|8|","z":-1.5e3,"y":true,"k":"5","x":"QQ==","l":2}hi"#,
    ] {
        let message = parse(frame);
        assert_eq!(message.command(), Command::Publish, "{frame}");
        assert_eq!(&*message.topic(), b"fills", "{frame}");
        assert_eq!(message.bookmark(), Some(Bookmark::new(31, 8)), "{frame}");
        assert_eq!(message.text(Field::SowKey).unwrap(), "5", "{frame}");
        assert_eq!(message.text(Field::CorrelationId).unwrap(), "QQ==", "{frame}");
        assert_eq!(
            (message.number(Field::Length), message.body()),
            (Some(2), &b"hi"[..]),
            "{frame}"
        );
    }
}

#[test]
fn body_is_whatever_follows_the_header() {
    for body in [&b""[..], b" {\"a\":1} ", b"}}\"\\", b"\x00\xff\xfe"] {
        let frame = [br#"{"c":"p","t":"a}b"}"#, body].concat();
        let message = Message::parse(&frame).unwrap();
        assert_eq!((&*message.topic(), message.body()), (&b"a}b"[..], body));
    }
}

#[test]
fn value_is_borrowed_unless_it_holds_an_escape() {
    let message =
        parse(r#"{"t":"plain","reason":"a\"b\\c\/\n\u00e9\ud83d\ude00","f":"\d \ud800"}"#);
    assert!(matches!(message.topic(), Cow::Borrowed(b"plain")));
    assert_eq!(message.text(Field::Reason).unwrap(), "a\"b\\c/\n\u{e9}\u{1f600}");
    assert_eq!(message.text(Field::Filter).unwrap(), r"\d \ud800");
}

#[test]
fn numbers_keep_all_sixty_four_bits() {
    let number = |text: &str| parse(&format!(r#"{{"s":{text}}}"#)).number(Field::Sequence);
    assert_eq!(number("18446744073709551615"), Some(u64::MAX));
    assert_eq!(number("\"9007199254740993\""), Some((1 << 53) + 1));
    for unusable in ["18446744073709551616", "-1", "1.0", "\"\"", "\"1234567:\"", "null"] {
        assert_eq!(number(unusable), None, "{unusable}");
    }
}

#[test]
fn empty_field_is_present_and_null_field_is_not() {
    let message = parse(r#"{"c":"later_addition","t":"","bm":null}"#);
    assert_eq!(message.command(), Command::Unknown);
    assert!(message.has(Field::Topic) && !message.has(Field::Bookmark));
}

#[test]
fn malformed_header_is_an_error_that_gives_the_place() {
    for (frame, at) in [
        ("", 0),
        ("35=D", 0),
        ("{", 1),
        (r#"{"c":"p""#, 8),
        (r#"{"c":"p","t":"a\"}"#, 9),
        (r#"{"c":}"#, 1),
    ] {
        assert_eq!(
            Message::parse(frame.as_bytes()).unwrap_err(),
            FrameError::BadHeader { at },
            "{frame}"
        );
    }
}

#[test]
fn frame_is_routed_by_the_first_id_that_it_has() {
    assert!(parse(r#"{"cid":"d","sub_id":"c","query_id":"b","sids":"a,z"}"#).is_for("z"));
    assert!(!parse(r#"{"query_id":"b","sids":"ab"}"#).is_for("b"));
    assert!(parse(r#"{"cid":"d","sub_id":"c","query_id":"b"}"#).is_for("b"));
    assert!(parse(r#"{"cid":"d"}"#).is_for("d"));
}

#[test]
fn sow_records_inherit_from_the_batch_but_not_from_each_other() {
    let frame = r#"{"c":"sow","t":"book","query_id":"q","bs":3}{"k":"1","x":"Zg==","l":7}{"a":1}{"sow_key":"2","msg_len":"0"}{"l":3,"k":"3"}}{}"#;
    let records: Vec<_> = parse(frame).into_records().map(Result::unwrap).collect();
    let seen: Vec<_> = records
        .iter()
        .map(|record| {
            (record.number(Field::SowKey), record.has(Field::CorrelationId), record.body())
        })
        .collect();
    assert_eq!(
        seen,
        [(Some(1), true, &br#"{"a":1}"#[..]), (Some(2), false, b""), (Some(3), false, b"}{}")]
    );
    assert!(
        records
            .iter()
            .all(|record| record.command() == Command::Sow && *record.topic() == *b"book")
    );
}

#[test]
fn later_value_of_a_field_wins_in_a_header_and_in_a_record() {
    let frame = r#"{"c":"sow","t":"\t","t":"\\","user_id":"a","user_id":"\u0062"}{"l":0,"user_id":"c"}{"l":0}"#;
    assert_eq!(&*parse(frame).topic(), b"\\");
    let users =
        parse(frame).into_records().map(|record| record.unwrap().text(Field::UserId).unwrap());
    assert_eq!(users.collect::<Vec<_>>(), ["c", "b"]);
}

#[test]
fn sow_record_with_no_usable_length_ends_the_batch_with_an_error() {
    for record in [r#"{"k":"1"}ab"#, r#"{"l":3}ab"#, r#"{"l":18446744073709551615}ab"#] {
        let frame = format!(r#"{{"c":"sow","l":2}}{record}"#);
        let outcomes: Vec<_> = parse(&frame).into_records().map(Result::err).collect();
        assert_eq!(outcomes, [Some(FrameError::BadSowRecord { at: 17 })], "{record}");
    }
}

#[test]
fn writer_escapes_as_json_does_and_leaves_other_bytes_alone() {
    let mut out = Vec::new();
    FrameWriter::new(&mut out, Command::Subscribe)
        .text(Field::Filter, "/a = \"é\\\"\n\u{1}")
        .finish(&[]);
    assert_eq!(out, framed(r#"{"c":"subscribe","filter":"/a = \"é\\\"\n\u0001"}"#));
}

#[test]
fn writer_can_use_either_name() {
    for (spelling, expected) in [
        (Spelling::Usual, r#"{"c":"p","opts":"o","s":4,"bm":"1|2|"}"#),
        (Spelling::Long, r#"{"cmd":"publish","opts":"o","seq":4,"bookmark":"1|2|"}"#),
        (Spelling::Short, r#"{"c":"p","o":"o","s":4,"bm":"1|2|"}"#),
    ] {
        let mut out = Vec::new();
        let frame = FrameWriter::spelled(&mut out, Command::Publish, spelling);
        frame
            .text(Field::Options, "o")
            .number(Field::Sequence, 4)
            .bookmark(Bookmark::new(1, 2))
            .finish(&[]);
        assert_eq!(out, framed(expected));
    }
}

#[test]
fn debug_output_has_no_password_and_no_body() {
    let shown = format!("{:?}", parse(r#"{"c":"logon","user_id":"ops","pw":"hunter2"}payload"#));
    assert!(
        shown.contains("ops") && !shown.contains("hunter2") && !shown.contains("payload"),
        "{shown}"
    );
}
