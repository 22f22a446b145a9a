//! AMPS frames, the session that reads them, and the keys that the bridge finds in their bodies.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use amps_proto::{
    Event, Field, FrameBuffer, FrameWriter, Message, MessageParser, Session, SessionConfig,
    Subscription, visit_header,
};
use serde_json::Value;

use crate::input::{parts, seed};

const FRAMES: u8 = 0;
const STREAM: u8 = 1;
const BODY: u8 = 2;

const MAX_FRAME_BYTES: usize = 1000;

/// Three readers of a header agree with each other and with a JSON library, and a session writes
/// only whole frames.
pub fn check(input: &[u8]) {
    match input {
        [FRAMES, frames @ ..] => {
            let (frames, mut parser) = (parts(frames), MessageParser::default());
            frames.iter().for_each(|frame| header(frame, &mut parser));
            session(&frames);
        }
        [STREAM, piece, bytes @ ..] => stream(bytes, usize::from(*piece) + 1),
        [BODY, body @ ..] => key(body),
        _ => {}
    }
}

fn header(frame: &[u8], parser: &mut MessageParser) {
    let mut fields = HashMap::new();
    let mut is_plain = true;
    let body = visit_header(frame, |name, value| {
        let field = Field::from_name(name).filter(|_| value.quoted || value.raw != b"null");
        let repeats = field.is_some_and(|field| fields.insert(field, value.unescaped()).is_some());
        is_plain &= !repeats && !name.contains(&b'\\');
    });
    let readings = [Message::parse(frame), parser.parse(frame)];
    for message in &readings {
        assert_eq!(message.as_ref().map(Message::body), body.as_ref().copied());
    }
    let [Ok(fresh), Ok(remembered)] = readings else { return };
    assert_eq!(fresh.command(), remembered.command());

    let mut rewritten = Vec::new();
    let mut writer = FrameWriter::new(&mut rewritten, fresh.command());
    for (&field, value) in &fields {
        assert_eq!(fresh.bytes(field).as_ref(), Some(value));
        assert_eq!(remembered.bytes(field).as_ref(), Some(value));
        if let Some(number) = fresh.number(field) {
            assert_eq!(fresh.text(field).unwrap().parse(), Ok(number));
        }
        writer = writer.text(field, value);
    }
    writer.finish(fresh.body());
    let again = Message::parse(&rewritten[4..]).unwrap();
    assert_eq!(again.body(), fresh.body());
    assert!(fields.iter().all(|(&field, value)| again.bytes(field).as_ref() == Some(value)));

    let header = &frame[..frame.len() - fresh.body().len()];
    if let (true, Ok(Value::Object(json))) = (is_plain, serde_json::from_slice(header)) {
        for (name, value) in json {
            if let (Some(field), Value::String(text)) = (Field::from_name(name.as_bytes()), value) {
                assert_eq!(fresh.text(field).unwrap(), text);
            }
        }
    }
}

fn session(frames: &[&[u8]]) {
    let mut now = Instant::now();
    let uri = "tcp://ops:secret@amps:9007/amps/json".parse().unwrap();
    let mut session = Session::new(SessionConfig::new("reader", &uri), now);
    for frame in frames {
        match session.handle_frame(frame, now) {
            Ok(Event::LoggedOn(_) | Event::Refused { .. }) => {
                session.subscribe(&Subscription::new("s", "orders")).unwrap();
                session.acknowledge("work", "1|2|").unwrap();
            }
            Ok(Event::Sow(records)) => {
                let sizes = records.flatten().map(|record| {
                    let _ = (record.bookmark(), record.timestamp(), record.route());
                    assert_eq!(record.number(Field::Length), Some(record.body().len() as u64));
                    record.body().len()
                });
                assert!(sizes.sum::<usize>() < frame.len());
            }
            Ok(_) => {}
            Err(_) => break,
        }
        now += Duration::from_secs(3);
        if session.handle_timeout(now).is_err() {
            break;
        }
        assert!(session.poll_timeout().is_none_or(|due| due > now), "it would spin");
    }
    let (written, rest) = cut(session.output(), usize::MAX);
    assert!(rest.is_empty() && written.iter().all(|frame| Message::parse(frame).is_ok()));
}

/// The whole frames that `bytes` start with, and the rest.
fn cut(mut bytes: &[u8], limit: usize) -> (Vec<&[u8]>, &[u8]) {
    let mut frames = Vec::new();
    while let Some((&prefix, rest)) = bytes.split_first_chunk()
        && let Some((frame, rest)) = rest.split_at_checked(u32::from_be_bytes(prefix) as usize)
        && frame.len() <= limit
    {
        frames.push(frame);
        bytes = rest;
    }
    (frames, bytes)
}

fn stream(bytes: &[u8], piece: usize) {
    let (mut buffer, mut frames) = (FrameBuffer::new(MAX_FRAME_BYTES), Vec::new());
    for chunk in bytes.chunks(piece) {
        buffer.extend(chunk);
        while buffer.has_frame()
            && let Ok(frame) = buffer.next_frame()
        {
            frames.push(frame.unwrap().to_vec());
        }
    }
    let (expected, rest) = cut(bytes, MAX_FRAME_BYTES);
    assert_eq!(frames, expected);
    assert_eq!(buffer.buffered(), rest.len());
}

/// The bridge takes the first of two members with one name and a library the last, so the two are
/// compared on the body as the library writes it.
fn key(body: &[u8]) {
    let keys = |body: &[u8]| bridge::source::fuzzing::keys(body, &["a", "b"], "55");
    let (_, fix) = keys(body);
    let mut pairs = body.split(|&byte| byte == 1);
    assert_eq!(fix.as_deref(), pairs.find_map(|pair| pair.strip_prefix(b"55=")));

    let Ok(json) = serde_json::from_slice::<Value>(body) else { return };
    let expected = match json.get("a").and_then(|inner| inner.get("b")) {
        None | Some(Value::Null) => None,
        Some(Value::String(text)) => Some(text.clone()),
        Some(other) => Some(other.to_string()),
    };
    assert_eq!(keys(json.to_string().as_bytes()).0, expected.map(String::into_bytes));
}

/// Conversations with a server, from the logon's answer on.
pub fn seeds() -> Vec<Vec<u8>> {
    let logon = r#"{"c":"ack","a":"processed","status":"success","s":9,"bm":"7|9|","v":"5.3.5"}"#;
    let frames = [
        r#"{"c":"p","t":"orders","sids":"s","bm":"123456789012|3|","ts":"20250102T030405.6Z"}{}"#,
        r#"{"c":"sow","t":"a\u00e9\\","n":[{"x":"]"}],"bs":2}{"k":"1","l":2}ab{"l":"1"}c"#,
        r#"{"c":"ack","cid":"s","a":"processed","status":"success","opts":"max_backlog=5"}"#,
        r#"{"c":"ack","sub_id":"s","a":"completed","status":"failure","reason":"\ud83d\ude00"}"#,
        r#"{ "cmd" : "ack", "cid":"amphour.ack.10", "ack_type":"persisted", "x":null }"#,
        r#"{"c":"ack","cid":"amphour.heartbeat","status":"failure"}"#,
        r#"{"c":"ack","cid":"amphour.flush","a":"completed"}"#,
    ];
    let mut seeds: Vec<_> = frames.map(|frame| seed(FRAMES, &[logon, frame, frame])).into();
    seeds.extend([
        seed(FRAMES, &[r#"{"c":"ack","status":"retry","user_id":"other"}"#, logon]),
        seed(STREAM, &[b"\x02\0\0\0\x02{}\0\0\0\0\0\0\0\x05abc"]),
        seed(BODY, &[r#"{"x":[1,{"b":"]"}],"a":{"c":null,"b":"I\u0042M"}}"#]),
        seed(BODY, &["35=D\x01155=no\x0155=IBM\x01"]),
    ]);
    seeds
}
