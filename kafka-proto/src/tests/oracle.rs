//! Holds every message, at every version, against the independent `kafka-protocol` crate.

use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages as theirs;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

use super::{Sample, Source, Tree};
use crate::frame::{self, RequestHeader};
use crate::messages::consumer_protocol::{Assignment, Subscription};
use crate::{ApiKey, Message, Request, Str};

const SEEDS: u64 = 48;

/// Called with the table of APIs, so that a new API is tested as soon as it is listed there.
macro_rules! test_apis {
    ($($api:ident: $request:ident -> $response:ident;)*) => {$(
        #[allow(non_snake_case, reason = "named after the API")]
        mod $api {
            use crate::messages as ours;

            #[test]
            fn agrees_with_an_independent_codec() {
                crate::tests::api_agrees::<ours::$request, kafka_protocol::messages::$request>();
            }

            #[test]
            fn survives_damaged_bytes() {
                crate::tests::survives_damage::<ours::$request>();
                crate::tests::survives_damage::<ours::$response>();
            }
        }
    )*};
}
pub(crate) use test_apis;

pub(crate) fn api_agrees<Ours, Theirs>()
where
    Ours: Request<Response: Sample> + Sample,
    Theirs: kafka_protocol::protocol::Request<Response: Debug> + Debug,
{
    assert_eq!(Ours::KEY.code(), Theirs::KEY);
    assert_eq!(ApiKey::from_code(Theirs::KEY), Some(Ours::KEY));
    assert_eq!(Ours::VERSIONS, Theirs::VERSIONS.min..=Theirs::VERSIONS.max);
    message_agrees::<Ours, Theirs>();
    message_agrees::<Ours::Response, Theirs::Response>();
    for version in Ours::VERSIONS {
        request_header_agrees::<Ours>(version, Theirs::header_version(version));
        response_header_agrees::<Ours>(version, Theirs::Response::header_version(version));
    }
}

#[test]
fn consumer_protocol_agrees_with_an_independent_codec() {
    message_agrees::<Subscription, theirs::ConsumerProtocolSubscription>();
    message_agrees::<Assignment, theirs::ConsumerProtocolAssignment>();
}

fn message_agrees<Ours: Message + Sample, Theirs: Encodable + Decodable + Debug>() {
    for version in Ours::VERSIONS {
        for seed in 0..SEEDS {
            let case = format!("{} v{version}, seed {seed}", Ours::NAME);
            let ours = Ours::sample(&mut Source::new(seed, version));
            let our_bytes = ours.to_bytes(version).expect(&case);

            let theirs: Theirs = their_decode(our_bytes.clone(), version, &case);
            assert_same(&ours, &theirs, version, &case);

            let their_bytes = their_encode(&theirs, version).expect(&case);
            assert_eq!(Ours::decode(&their_bytes, version).expect(&case), ours, "{case}");
            assert_eq!(their_bytes, our_bytes, "{case}");

            // So far our declaration chose which fields to fill, and a tagged field that it wrongly
            // kept out of a version would go unnoticed. Here the other crate chooses.
            let other = if seed % 2 == 0 { version - 1 } else { version + 1 };
            if Ours::VERSIONS.contains(&other)
                && let Some(bytes) = their_encode(&theirs, other)
            {
                let case = format!("{case}, recoded as v{other}");
                let theirs: Theirs = their_decode(bytes.clone(), other, &case);
                match Ours::decode(&bytes, other) {
                    Ok(ours) => assert_same(&ours, &theirs, other, &case),
                    // Unlike Kafka, the other crate writes null in versions that forbid it.
                    Err(error) => assert!(error.to_string().contains("is null"), "{case}: {error}"),
                }
            }
        }
    }
}

fn request_header_agrees<R: Request>(version: i16, header_version: i16) {
    for client_id in [None, Some(""), Some("rdkafka")] {
        let mut out = BytesMut::new();
        frame::encode_request(&mut out, -7, version, client_id, &R::default()).unwrap();
        let ours = frame::split(&mut out, usize::MAX).unwrap().unwrap();

        let mut header = theirs::RequestHeader::default()
            .with_request_api_key(R::KEY.code())
            .with_request_api_version(version)
            .with_correlation_id(-7)
            .with_client_id(client_id.map(Into::into));
        let body = R::default().to_bytes(version).unwrap();
        assert_eq!(ours, their_frame(&header, header_version, &body));

        header.unknown_tagged_fields.insert(300, Bytes::from_static(b"from the future"));
        let expected = RequestHeader {
            api_key: R::KEY,
            api_version: version,
            correlation_id: -7,
            client_id: client_id.map(Str::from),
        };
        let decoded = RequestHeader::decode(their_frame(&header, header_version, &body));
        assert_eq!(decoded, Ok((expected, body)));
    }
}

fn response_header_agrees<R: Request>(version: i16, header_version: i16) {
    let mut out = BytesMut::new();
    frame::encode_response(&mut out, -7, version, &R::Response::default()).unwrap();
    let ours = frame::split(&mut out, usize::MAX).unwrap().unwrap();

    let mut header = theirs::ResponseHeader::default().with_correlation_id(-7);
    let body = R::Response::default().to_bytes(version).unwrap();
    assert_eq!(ours, their_frame(&header, header_version, &body));

    header.unknown_tagged_fields.insert(300, Bytes::from_static(b"from the future"));
    let decoded = frame::decode_response(their_frame(&header, header_version, &body), version);
    assert_eq!(decoded, Ok(R::Response::decode(&body, version).unwrap()));
}

fn assert_same(ours: &impl Sample, theirs: &impl Debug, version: i16, case: &str) {
    if let Some(difference) = ours.tree(version).difference(&Tree::of_theirs(theirs)) {
        panic!("{case}: {difference}");
    }
}

fn their_decode<M: Decodable>(mut bytes: Bytes, version: i16, case: &str) -> M {
    let message = M::decode(&mut bytes, version).expect(case);
    assert!(bytes.is_empty(), "{case}: {} bytes are left over", bytes.len());
    message
}

/// `None` if the message has a field that the version cannot do without losing.
fn their_encode(message: &impl Encodable, version: i16) -> Option<Bytes> {
    let mut out = BytesMut::new();
    message.encode(&mut out, version).ok().map(|()| out.freeze())
}

fn their_frame(header: &impl Encodable, header_version: i16, body: &[u8]) -> Bytes {
    [&their_encode(header, header_version).unwrap()[..], body].concat().into()
}
