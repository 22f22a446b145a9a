//! Kafka's frames, headers, requests and responses, in every API and version.

use bytes::{Bytes, BytesMut};
use kafka_proto::codec::Visitor;
use kafka_proto::frame::{self, PREFIX_LEN, RequestHeader};
use kafka_proto::messages::consumer_protocol::{Assignment, Subscription};
use kafka_proto::{ApiKey, Message, Request};

use crate::input::seed;

const REQUEST: u8 = 0;
/// A request's header, which gives the API and the version, and then a response.
const RESPONSE: u8 = 1;
const STREAM: u8 = 2;
const GROUP_METADATA: u8 = 3;

const MAX_FRAME_BYTES: usize = 1000;

/// What is read can be written, and reads back the same, but not if it is cut short.
pub fn check(input: &[u8]) {
    let Some((&parser, bytes)) = input.split_first() else { return };
    let bytes = Bytes::copy_from_slice(bytes);
    match parser {
        REQUEST | RESPONSE => {
            if let Ok((header, body)) = RequestHeader::decode(bytes) {
                header.api_key.visit(Exchange { parser, header, body });
            }
        }
        STREAM => stream(&bytes),
        GROUP_METADATA => {
            versioned::<Subscription>(&bytes);
            versioned::<Assignment>(&bytes);
        }
        _ => {}
    }
}

struct Exchange {
    parser: u8,
    header: RequestHeader,
    body: Bytes,
}

impl Visitor for Exchange {
    fn visit<R: Request>(self) {
        let RequestHeader { api_version: version, correlation_id: id, .. } = self.header;
        let mut out = BytesMut::new();
        if self.parser == REQUEST {
            let Ok(request) = R::decode(&self.body, version) else { return };
            let client = self.header.client_id.as_deref();
            frame::encode_request(&mut out, id, version, client, &request).unwrap();
            let (header, body) = RequestHeader::decode(only_frame(out)).unwrap();
            assert_eq!(header, self.header);
            reads_back(&request, &body, version);
        } else if let Ok(response) = frame::decode_response::<R::Response>(self.body, version) {
            // A refusal of ApiVersions is read in version 0, whichever was asked for.
            let version = if R::KEY.versions().contains(&version) { version } else { 0 };
            frame::encode_response(&mut out, id, version, &response).unwrap();
            assert_eq!(frame::correlation_id(&only_frame(out)), Ok(id));
            reads_back(&response, &response.to_bytes(version).unwrap(), version);
        }
    }
}

fn only_frame(mut written: BytesMut) -> Bytes {
    let frame = frame::split(&mut written, usize::MAX).unwrap().unwrap();
    assert!(written.is_empty());
    frame
}

fn reads_back<M: Message>(message: &M, written: &Bytes, version: i16) {
    assert_eq!(M::decode(written, version).as_ref(), Ok(message));
    if let Some(all_but_one) = written.len().checked_sub(1) {
        assert!(M::decode(&written.slice(..all_but_one), version).is_err(), "{message:?}");
    }
}

fn versioned<M: Message>(bytes: &Bytes) {
    if let Ok((version, message)) = M::decode_versioned(bytes) {
        let written = message.to_versioned_bytes(version).unwrap();
        assert_eq!(M::decode_versioned(&written), Ok((version, message)));
    }
}

/// The frames are the same however the bytes arrive, and account for every byte.
fn stream(bytes: &[u8]) {
    let read_in = |piece: usize| {
        let (mut buffer, mut frames) = (BytesMut::new(), Vec::new());
        for chunk in bytes.chunks(piece) {
            buffer.extend_from_slice(chunk);
            loop {
                match frame::split(&mut buffer, MAX_FRAME_BYTES) {
                    Ok(Some(frame)) => frames.push(frame),
                    Ok(None) => break,
                    Err(error) => return (frames, Some(error)),
                }
            }
        }
        let framed: usize = frames.iter().map(|frame| PREFIX_LEN + frame.len()).sum();
        assert_eq!(framed + buffer.len(), bytes.len());
        (frames, None)
    };
    assert_eq!(read_in(3), read_in(usize::MAX));
}

/// Each request and response in each version, both empty and with something in every list.
pub fn seeds() -> Vec<Vec<u8>> {
    struct Seeds<'a>(&'a mut Vec<Vec<u8>>);

    impl Visitor for Seeds<'_> {
        fn visit<R: Request>(self) {
            for version in R::VERSIONS {
                let (mut request, mut response) = (BytesMut::new(), BytesMut::new());
                let empty = R::default();
                frame::encode_request(&mut request, 7, version, Some("me"), &empty).unwrap();
                let header_end = request.len() - empty.to_bytes(version).unwrap().len();
                let header = &request[PREFIX_LEN..header_end];
                let reply = filled::<R::Response>(version);
                frame::encode_response(&mut response, 7, version, &reply).unwrap();
                let full = filled::<R>(version).to_bytes(version).unwrap();
                self.0.extend([
                    seed(REQUEST, &[&request[PREFIX_LEN..]]),
                    seed(REQUEST, &[[header, &full].concat()]),
                    seed(RESPONSE, &[[header, &response[PREFIX_LEN..]].concat()]),
                ]);
            }
        }
    }

    let mut seeds = vec![seed(STREAM, &[b"\0\0\0\x02ab\0\0\0\0\0\0\0\x05abc"])];
    ApiKey::ALL.iter().for_each(|api| api.visit(Seeds(&mut seeds)));
    let subscription = filled::<Subscription>(3).to_versioned_bytes(3).unwrap();
    seeds.push(seed(GROUP_METADATA, &[subscription]));
    seeds
}

/// A message of unknown layout is filled by trial: raise one byte at a time, and keep the change
/// if that makes a longer message.
fn filled<M: Message>(version: i16) -> M {
    const ENOUGH_BYTES: usize = 150;
    let is_flexible = M::FLEXIBLE_FROM.is_some_and(|first| version >= first);
    // What stands for an empty string or list, and in a flexible version also passes for a tagged
    // section with one field.
    let padding = [u8::from(is_flexible); ENOUGH_BYTES];
    let (mut message, mut at) = (M::default(), 0);
    let mut bytes = message.to_bytes(version).unwrap();
    while at < bytes.len().min(ENOUGH_BYTES) {
        let trial = [&bytes[..at], &[padding[0] + 1], &padding].concat();
        if let Ok(other) = M::decode(&trial.into(), version)
            && let Some(longer) = other.to_bytes(version).ok().filter(|it| it.len() > bytes.len())
            && longer.len() < ENOUGH_BYTES
        {
            (message, bytes) = (other, longer);
        }
        at += 1;
    }
    message
}
