//! Bytes that must not be shown.

use std::fmt;

use bytes::Bytes;

/// A field that holds a password, or what stands for one. On the wire it is plain bytes, but
/// `Debug` and [outlines](crate::outline) hide it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Confidential(Bytes);

impl Confidential {
    pub(crate) const SHOWN: &str = "[hidden]";

    /// The bytes themselves.
    pub fn expose(&self) -> &Bytes {
        &self.0
    }
}

impl<T: Into<Bytes>> From<T> for Confidential {
    fn from(bytes: T) -> Self {
        Self(bytes.into())
    }
}

impl fmt::Debug for Confidential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::SHOWN)
    }
}

#[cfg(test)]
mod tests {
    use crate::messages::SaslAuthenticateRequest;
    use crate::outline::Outlined;

    #[test]
    fn a_login_is_hidden_wherever_its_message_is_shown() {
        let request = SaslAuthenticateRequest::default().auth_bytes(b"\0alice\0hunter2".to_vec());
        for shown in [format!("{request:?}"), format!("{:?}", request.outline(2))] {
            assert!(shown.contains("[hidden]") && !shown.contains("hunter2"), "{shown}");
        }
    }
}
