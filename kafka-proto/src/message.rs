//! What all messages have in common.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use bytes::{Bytes, BytesMut};

use crate::codec::{Decoder, Encoder, Malformed, Struct};
use crate::{ApiKey, ErrorCode, Hole};

/// The body of a request or a response, or another structure that has versions of its own.
///
/// One struct stands for all versions. Encoding leaves out the fields that the version lacks, and
/// decoding gives them their defaults, so a handler can fill in everything that it knows.
pub trait Message: Struct + Debug + Clone + PartialEq + Send + Sync + 'static {
    /// The versions that can be encoded and decoded.
    const VERSIONS: RangeInclusive<i16>;

    /// The first version with compact lengths and tagged fields, if any has them.
    const FLEXIBLE_FROM: Option<i16>;

    /// Whether a version that is too new can be read as the newest known one.
    const ONLY_GROWS_AT_THE_END: bool = false;

    /// Whether decoding applies the limits for requests.
    #[doc(hidden)]
    const IS_REQUEST: bool = false;

    /// Reads the message from the start of `bytes`.
    ///
    /// Unknown tagged fields are skipped. So are bytes after the last field, as in Kafka, because
    /// some clients send them. Only [`Records`](crate::Records) share memory with `bytes`.
    fn decode(bytes: &Bytes, version: i16) -> Result<Self, DecodeError> {
        let message = Self::NAME;
        if !Self::VERSIONS.contains(&version) {
            return Err(DecodeError::UnsupportedVersion { message, version });
        }
        let mut src = Decoder::new(bytes, version, is_flexible::<Self>(version));
        if Self::IS_REQUEST {
            src.limit_request();
        }
        Self::read(&mut src).map_err(|cause| DecodeError::Malformed { message, version, cause })
    }

    /// Encodes the message alone. The functions in [`frame`](crate::frame) add a length and a
    /// header.
    fn to_bytes(&self, version: i16) -> Result<Bytes, EncodeError> {
        encode_after(&[], self, version)
    }

    /// Reads a version and then the message, as they stand in a record or in a group's metadata.
    /// Gives the version that the message was read as.
    fn decode_versioned(bytes: &Bytes) -> Result<(i16, Self), DecodeError> {
        let mut version: i16 =
            Decoder::new(bytes, 0, false).named("version").map_err(DecodeError::Header)?;
        if Self::ONLY_GROWS_AT_THE_END {
            version = version.min(*Self::VERSIONS.end());
        }
        Ok((version, Self::decode(&bytes.slice(size_of::<i16>()..), version)?))
    }

    /// Encodes the version and then the message.
    fn to_versioned_bytes(&self, version: i16) -> Result<Bytes, EncodeError> {
        encode_after(&version.to_be_bytes(), self, version)
    }
}

/// What a client sends.
pub trait Request: Message {
    /// The API that the request belongs to.
    const KEY: ApiKey;

    /// What the broker answers.
    type Response: Response;
}

/// What a broker answers.
pub trait Response: Message {
    /// The API that the response belongs to.
    const KEY: ApiKey;
}

fn is_flexible<M: Message>(version: i16) -> bool {
    M::FLEXIBLE_FROM.is_some_and(|first| version >= first)
}

fn encode_after(prefix: &[u8], message: &impl Message, version: i16) -> Result<Bytes, EncodeError> {
    let mut out = BytesMut::from(prefix);
    let (holes, _) = append(&mut out, message, version)?;
    if holes.is_empty() { Ok(out.freeze()) } else { Err(EncodeError::ExternalRecords) }
}

/// Appends `message` to `out`, which holds a part of it after an error. Gives its holes, and the
/// first error code in it.
pub(crate) fn append<M: Message>(
    out: &mut BytesMut,
    message: &M,
    version: i16,
) -> Result<(Vec<Hole>, ErrorCode), EncodeError> {
    if !M::VERSIONS.contains(&version) {
        return Err(EncodeError::UnsupportedVersion { message: M::NAME, version });
    }
    let mut encoder = Encoder::new(out, version, is_flexible::<M>(version));
    message.write(&mut encoder);
    let outcome = encoder.outcome;
    Ok((encoder.finish()?, outcome))
}

/// Bytes are not the frame or the message that was expected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// A frame's length is negative or over the limit. Often the peer speaks another protocol.
    #[error("a frame claims {len} bytes, outside the limit of 0 to {max}")]
    FrameLength {
        /// The length that the frame gave.
        len: i32,
        /// The limit.
        max: usize,
    },
    /// A header is cut short or otherwise unreadable.
    #[error("malformed header: {0}")]
    Header(Malformed),
    /// A request names an API that has no codec here.
    #[error("API key {0} is not supported")]
    UnknownApi(i16),
    /// The version has no codec here.
    #[error("{message} v{version} is not supported")]
    UnsupportedVersion {
        /// The message's name.
        message: &'static str,
        /// The version asked for.
        version: i16,
    },
    /// The body does not follow its version's layout.
    #[error("malformed {message} v{version}: {cause}")]
    Malformed {
        /// The message's name.
        message: &'static str,
        /// The version that it was read as.
        version: i16,
        /// What is wrong, and where.
        cause: Malformed,
    },
}

/// A message cannot be put on the wire.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// The version has no codec here.
    #[error("{message} v{version} is not supported")]
    UnsupportedVersion {
        /// The message's name.
        message: &'static str,
        /// The version asked for.
        version: i16,
    },
    /// A string has this many bytes, which is too many.
    #[error("a string of {0} bytes is over the protocol's limit of 32767")]
    LongString(usize),
    /// The message does not fit a frame.
    #[error("the message is over the protocol's limit of 2 GiB")]
    TooLarge,
    /// [`Records::External`](crate::Records::External) was used where no hole can be left.
    #[error("external records can only be encoded as part of a frame")]
    ExternalRecords,
}
