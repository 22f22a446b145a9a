//! What must hold for any input.

use std::time::Instant;

use amps_proto::{
    Bookmark, Command, Event, Field, FrameBuffer, FrameWriter, Message, MessageParser, Options,
    Replay, Session, SessionConfig, Subscription, Timestamp, Uri,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::framed;

/// Strings made of the grammar's own pieces, which reach far more branches than random bytes do.
fn jumble(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    vec(select(pieces), 0..24).prop_map(|pieces| pieces.concat())
}

const FRAMES: &[&str] = &[
    r#"{"c":"sow","t":"a\u00e9\\","n":[{"x":"]"}],"bs":2}{"k":"1","l":2}ab{"l":"1","ts":"20250102T030405.6Z"}c"#,
    r#"{"c":"ack","cid":"s","a":"processed","status":"success","opts":"max_backlog=5","bm":"123456789012|3|","s":9}"#,
    r#"{"c":"ack","cid":"amphour.ack.7","sub_id":"s","a":"persisted","status":"failure","reason":"\ud83d\ude00"}"#,
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(9007), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn parser_that_remembers_the_last_header_reads_what_a_fresh_one_reads(
        frame in select(FRAMES),
        edits in vec((any::<prop::sample::Index>(), select(b"0123456789/:\"}cn".to_vec()), any::<bool>()), 1..12),
    ) {
        let (mut frame, mut parser) = (frame.as_bytes().to_vec(), MessageParser::default());
        let shown = |read: Result<Message<'_>, _>| format!("{:?}", read.map(|it| (it.command(), it.body(), it)));
        for (at, byte, only_a_digit) in edits {
            prop_assert_eq!(shown(parser.parse(&frame)), shown(Message::parse(&frame)));
            let places: Vec<_> = (0..frame.len()).filter(|&at| !only_a_digit || frame[at].is_ascii_digit()).collect();
            if !places.is_empty() {
                frame[*at.get(&places)] = byte;
            }
        }
    }

    #[test]
    fn damaged_frame_is_an_event_within_its_bounds_or_an_error(
        frame in select(FRAMES),
        edits in vec((any::<prop::sample::Index>(), select(b"{}[]\",:\\u09 \xff".to_vec())), 0..4),
        keep in 0..160_usize,
    ) {
        let mut frame = frame.as_bytes().to_vec();
        edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut frame) = byte);
        frame.truncate(keep);
        let now = Instant::now();
        let mut session = Session::new(SessionConfig::new("n", &"tcp://h:1".parse().unwrap()), now);
        session.handle_frame(br#"{"c":"ack","status":"success"}"#, now).unwrap();
        session.subscribe(&Subscription::new("s", "t")).unwrap();
        if let Ok(Event::Sow(records)) = session.handle_frame(&frame, now) {
            let bodies: usize = records.flatten().map(|record| {
                let _ = (format!("{record:?}"), record.timestamp(), record.bookmark());
                record.body().len()
            }).sum();
            prop_assert!(bodies < frame.len());
        }
    }

    #[test]
    fn written_frame_reads_back(topic in vec(any::<u8>(), 0..40), body in vec(any::<u8>(), 0..20), numbers in any::<[u64; 3]>(), shift in 0..64_u32) {
        let [publisher, sequence, length] = numbers.map(|number| number >> shift);
        let bookmark = Bookmark::new(publisher, sequence);
        let mut out = Vec::new();
        FrameWriter::new(&mut out, Command::Oof).text(Field::Topic, &topic).bookmark(bookmark).number(Field::Length, length).finish(&body);
        let message = Message::parse(&out[4..]).unwrap();
        prop_assert_eq!((&*message.topic(), message.body()), (&topic[..], &body[..]));
        prop_assert_eq!((message.bookmark(), message.number(Field::Length)), (Some(bookmark), Some(length)));
    }

    #[test]
    fn numbers_read_as_the_standard_library_reads_them(text in "[0-9]{0,22}[0-9/:a]?[0-9]{0,3}") {
        let frame = format!(r#"{{"s":"{text}"}}"#);
        prop_assert_eq!(Message::parse(frame.as_bytes()).unwrap().number(Field::Sequence), text.parse().ok());
    }

    #[test]
    fn frames_survive_any_cutting(frames in vec(vec(any::<u8>(), 0..12), 0..6), piece in 1..20_usize) {
        let (mut buffer, mut read) = (FrameBuffer::default(), Vec::new());
        for bytes in frames.iter().flat_map(framed).collect::<Vec<_>>().chunks(piece) {
            buffer.extend(bytes);
            while let Some(frame) = buffer.next_frame().unwrap() {
                read.push(frame.to_vec());
            }
        }
        prop_assert_eq!(read, frames);
    }

    #[test]
    fn timestamp_reads_back(micros in any::<i64>(), shift in 0..20_u32) {
        let time = Timestamp::from_unix_micros(micros >> shift);
        prop_assert_eq!(Timestamp::parse(&time.text()), Some(time));
    }

    #[test]
    fn accepted_options_read_back(text in jumble(&["a", "é", "=", ",", " ", "[", "]", "'", "\"", "\\"])) {
        if let Ok(options) = Options::parse(&text) {
            prop_assert_eq!(Options::parse(&options.to_string()), Ok(options));
        }
    }

    #[test]
    fn accepted_replay_has_a_start(text in jumble(&["0", "1|2|", "20250102T030405", "é", ",", ":", "[", ")", ""])) {
        prop_assert!(text.parse::<Replay>().map_or(true, |replay| !replay.start.places.is_empty()));
    }

    #[test]
    fn no_uri_shows_its_password(
        before in jumble(&["é", "%", "%4", "@", ":", "/", "?", ",", "=", "&", "[", "1"]),
        after in jumble(&["h", ":1", "/amps", "/json", "?", "bind=", ",", "tcp://", "é", "%"]),
    ) {
        let text = format!("tcp://ops:{before}hunter2@{after}");
        let shown = format!("{:?} {}", Uri::parse_list(&text), Uri::redact(&text));
        prop_assert!(!shown.contains("hunter2"), "{}", shown);
    }
}
