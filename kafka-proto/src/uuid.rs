//! Kafka's 128-bit identifiers.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

/// Identifies a topic, a cluster or a log directory.
///
/// Kafka writes these as 22 characters of URL-safe base64, not in the usual hexadecimal form.
///
/// ```
/// let id: kafka_proto::Uuid = "AAAAAAAAAAAAAAAAAAAAAQ".parse()?;
/// assert_eq!(id.as_bytes()[15], 1);
/// # Ok::<(), kafka_proto::ParseUuidError>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid([u8; 16]);

/// Tells a topic from an earlier one of the same name.
pub type TopicId = Uuid;

impl Uuid {
    /// Stands for "no id" on the wire.
    pub const ZERO: Self = Self([0; 16]);

    /// The id with these bytes, most significant first.
    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    /// The id's bytes, most significant first.
    pub const fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }

    /// Whether this is [`Uuid::ZERO`].
    pub fn is_zero(&self) -> bool {
        *self == Self::ZERO
    }

    /// Makes a new id, asking `random` for bytes until they give one that Kafka would hand out.
    pub fn generate(mut random: impl FnMut() -> [u8; 16]) -> Self {
        loop {
            let id = Self(random());
            // Kafka reserves the lowest ids, and its tools take a leading dash for an option.
            if id.0[..8] != [0; 8] && !id.to_string().starts_with('-') {
                return id;
            }
        }
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Uuid {
    type Err = ParseUuidError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = URL_SAFE_NO_PAD.decode(text.strip_suffix("==").unwrap_or(text)).ok();
        let bytes = bytes.and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or_else(|| ParseUuidError(text.to_owned()))
    }
}

/// The text is not an id in Kafka's form.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a Kafka id: expected 22 characters of URL-safe base64")]
pub struct ParseUuidError(String);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_url_safe_base64_without_padding() {
        let id = Uuid::from_bytes(0xfbff_0000_0000_0000_0000_0000_0000_0001_u128.to_be_bytes());
        assert_eq!(id.to_string(), "-_8AAAAAAAAAAAAAAAAAAQ");
        assert_eq!("-_8AAAAAAAAAAAAAAAAAAQ".parse(), Ok(id));
        assert_eq!("-_8AAAAAAAAAAAAAAAAAAQ==".parse(), Ok(id));
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "AAAA", "+/8AAAAAAAAAAAAAAAAAAQ", "123e4567-e89b-12d3-a456-426614174000"] {
            assert!(text.parse::<Uuid>().is_err(), "{text}");
        }
    }

    #[test]
    fn generated_ids_are_not_reserved_and_do_not_start_with_a_dash() {
        let mut draws = [[0; 16], 1_u128.to_be_bytes(), [0xf8; 16], [7; 16]].into_iter();
        assert_eq!(Uuid::generate(|| draws.next().unwrap()), Uuid::from_bytes([7; 16]));
    }
}
