//! Frames and headers: what surrounds a message on a connection.
//!
//! ```
//! use bytes::BytesMut;
//! use kafka_proto::messages::{MetadataRequest, MetadataResponse};
//! use kafka_proto::{ApiKey, Message, frame};
//!
//! let mut socket = BytesMut::new();
//! frame::encode_request(&mut socket, 7, 12, Some("me"), &MetadataRequest::default())?;
//!
//! // The broker's side.
//! let request = frame::split(&mut socket, 1 << 20)?.expect("the whole frame is there");
//! let (header, body) = frame::RequestHeader::decode(request)?;
//! assert_eq!(header.api_key, ApiKey::Metadata);
//! assert_eq!(MetadataRequest::decode(&body, header.api_version)?.topics, None);
//! let response = MetadataResponse::default().controller_id(1);
//! frame::encode_response(&mut socket, header.correlation_id, header.api_version, &response)?;
//!
//! // The client's side again.
//! let reply = frame::split(&mut socket, 1 << 20)?.expect("the whole frame is there");
//! assert_eq!(frame::correlation_id(&reply)?, 7);
//! assert_eq!(frame::decode_response::<MetadataResponse>(reply, 12)?, response);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::codec::{Decoder, Encoder, Wire};
use crate::message::append;
use crate::{ApiKey, DecodeError, EncodeError, ErrorCode, Hole, Request, Response, Str};

/// The size of the length that starts each frame.
pub const PREFIX_LEN: usize = 4;

/// How many bytes follow `prefix` in its frame, checked against `max`.
pub fn length(prefix: [u8; PREFIX_LEN], max: usize) -> Result<usize, DecodeError> {
    let len = i32::from_be_bytes(prefix);
    usize::try_from(len).ok().filter(|&len| len <= max).ok_or(DecodeError::FrameLength { len, max })
}

/// Takes the first frame out of `buffer`, without its length, once all of it has arrived.
///
/// A length over `max` is refused as soon as it is seen.
pub fn split(buffer: &mut BytesMut, max: usize) -> Result<Option<Bytes>, DecodeError> {
    let Some((&prefix, rest)) = buffer.split_first_chunk() else { return Ok(None) };
    let len = length(prefix, max)?;
    if rest.len() < len {
        return Ok(None);
    }
    buffer.advance(PREFIX_LEN);
    Ok(Some(buffer.split_to(len).freeze()))
}

/// What comes before the body of a request.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestHeader {
    /// The API.
    pub api_key: ApiKey,
    /// The version of the body, and of the response. It may be one that has no codec.
    pub api_version: i16,
    /// Chosen by the client and repeated in the response.
    pub correlation_id: i32,
    /// The client's name for itself.
    pub client_id: Option<Str>,
}

impl RequestHeader {
    /// Splits a frame (without its length) into header and body.
    ///
    /// An unsupported version is not an error yet, because an ApiVersions request of any version
    /// gets an answer: see [`unsupported_version`].
    ///
    /// [`unsupported_version`]: crate::messages::ApiVersionsResponse::unsupported_version
    pub fn decode(mut frame: Bytes) -> Result<(Self, Bytes), DecodeError> {
        // Even a flexible header has a classic client id, so that an old broker can read it.
        let mut src = Decoder::new(&frame, 0, false);
        let code = src.named("api_key").map_err(DecodeError::Header)?;
        let header = Self {
            api_key: ApiKey::from_code(code).ok_or(DecodeError::UnknownApi(code))?,
            api_version: src.named("api_version").map_err(DecodeError::Header)?,
            correlation_id: src.named("correlation_id").map_err(DecodeError::Header)?,
            client_id: src.named("client_id").map_err(DecodeError::Header)?,
        };
        let Self { api_key, api_version, .. } = header;
        if api_key.versions().contains(&api_version) && api_key.is_flexible(api_version) {
            src.skip_header_tags().map_err(DecodeError::Header)?;
        }
        let header_len = src.consumed();
        frame.advance(header_len);
        Ok((header, frame))
    }
}

/// Appends a request's frame to `out`. After an error `out` is as it was.
///
/// Gives one [`Hole`] for each [`Records::External`](crate::Records::External), in order.
pub fn encode_request<R: Request>(
    out: &mut BytesMut,
    correlation_id: i32,
    version: i16,
    client_id: Option<&str>,
    request: &R,
) -> Result<Vec<Hole>, EncodeError> {
    framed(out, |out| {
        out.put_i16(R::KEY.code());
        out.put_i16(version);
        out.put_i32(correlation_id);
        let mut classic = Encoder::new(out, 0, false);
        classic.string(client_id);
        classic.finish()?;
        if R::KEY.is_flexible(version) {
            out.put_u8(NO_TAGS);
        }
        append(out, request, version).map(|(holes, _)| holes)
    })
}

/// Appends a response's frame to `out`. After an error `out` is as it was.
///
/// Gives one [`Hole`] for each [`Records::External`](crate::Records::External), in order.
pub fn encode_response<R: Response>(
    out: &mut BytesMut,
    correlation_id: i32,
    version: i16,
    response: &R,
) -> Result<Vec<Hole>, EncodeError> {
    encode_response_with_outcome(out, correlation_id, version, response).map(|(holes, _)| holes)
}

/// Like [`encode_response`], and also gives the first error that the response reports, at whatever
/// depth, or else [`ErrorCode::NONE`].
pub fn encode_response_with_outcome<R: Response>(
    out: &mut BytesMut,
    correlation_id: i32,
    version: i16,
    response: &R,
) -> Result<(Vec<Hole>, ErrorCode), EncodeError> {
    let mut outcome = ErrorCode::NONE;
    let holes = framed(out, |out| {
        out.put_i32(correlation_id);
        if response_header_has_tags(R::KEY, version) {
            out.put_u8(NO_TAGS);
        }
        let holes;
        (holes, outcome) = append(out, response, version)?;
        Ok(holes)
    })?;
    Ok((holes, outcome))
}

/// The correlation id of a response's frame (without its length).
pub fn correlation_id(frame: &Bytes) -> Result<i32, DecodeError> {
    Decoder::new(frame, 0, false).named("correlation_id").map_err(DecodeError::Header)
}

/// Decodes the frame (without its length) that answers a request of this version.
pub fn decode_response<R: Response>(mut frame: Bytes, version: i16) -> Result<R, DecodeError> {
    let mut src = Decoder::new(&frame, 0, false);
    src.named::<i32>("correlation_id").map_err(DecodeError::Header)?;
    if response_header_has_tags(R::KEY, version) {
        src.skip_header_tags().map_err(DecodeError::Header)?;
    }
    let header_len = src.consumed();
    // A broker that does not know our version of ApiVersions says so in the layout of version 0.
    let refused = R::KEY == ApiKey::ApiVersions
        && ErrorCode::read(&mut src) == Ok(ErrorCode::UNSUPPORTED_VERSION);
    frame.advance(header_len);
    R::decode(&frame, if refused { 0 } else { version })
}

const NO_TAGS: u8 = 0;

/// A client must find the error code of ApiVersions before it knows which versions the broker
/// speaks, so that response keeps the first header for ever.
fn response_header_has_tags(api: ApiKey, version: i16) -> bool {
    api != ApiKey::ApiVersions && api.is_flexible(version)
}

fn framed(
    out: &mut BytesMut,
    write: impl FnOnce(&mut BytesMut) -> Result<Vec<Hole>, EncodeError>,
) -> Result<Vec<Hole>, EncodeError> {
    let start = out.len();
    out.extend_from_slice(&[0; PREFIX_LEN]);
    let result = write(out).and_then(|holes| {
        let (prefix, body) = out[start..].split_at_mut(PREFIX_LEN);
        let len = holes.iter().fold(body.len(), |len, hole| len.saturating_add(hole.len));
        let len = i32::try_from(len).map_err(|_| EncodeError::TooLarge)?;
        prefix.copy_from_slice(&len.to_be_bytes());
        Ok(holes)
    });
    result.inspect_err(|_| out.truncate(start))
}
