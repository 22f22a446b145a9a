//! The machinery behind [`wire_structs!`](crate::wire_structs).
//!
//! It is public so that the macro works in other crates of this workspace, which declare Kafka's
//! internal record schemas with it. It is not a stable interface.

mod declare;
mod decoder;
mod encoder;
mod into_field;
mod types;

pub use crate::api_key::Visitor;
pub use decoder::{Decoder, Malformed};
pub use encoder::{Encoder, TaggedFields};
pub use into_field::IntoField;

/// Kafka refuses longer strings even in flexible versions, where the length could say more.
const MAX_STRING_BYTES: usize = i16::MAX as usize;

/// A type that can be a field of a message.
pub trait Wire: Sized {
    /// Writes the value.
    fn write(&self, out: &mut Encoder<'_>);

    /// Reads a value.
    fn read(src: &mut Decoder<'_>) -> Result<Self, Malformed>;

    /// Writes the value in a version that has no null for it.
    fn write_non_null(&self, out: &mut Encoder<'_>) {
        self.write(out);
    }

    /// Reads a value in a version that has no null for it.
    fn read_non_null(src: &mut Decoder<'_>) -> Result<Self, Malformed> {
        Self::read(src)
    }
}

/// A type that has a null on the wire, so that an `Option` of it can be a field.
pub trait Nullable: Wire + Default {
    /// Writes the value or null.
    fn write_nullable(value: Option<&Self>, out: &mut Encoder<'_>);

    /// Reads a value or null.
    fn read_nullable(src: &mut Decoder<'_>) -> Result<Option<Self>, Malformed>;
}

/// A struct declared with [`wire_structs!`](crate::wire_structs).
pub trait Struct: Wire + Default {
    /// The struct's name, for errors.
    const NAME: &'static str;
}

/// What a field's declaration says about one version.
#[derive(Debug, Clone, Copy)]
pub struct Field {
    pub(crate) name: &'static str,
    pub(crate) present: bool,
    pub(crate) nullable: bool,
    tagged: bool,
}

impl Field {
    /// A field that is in every version.
    #[inline]
    pub const fn new(name: &'static str) -> Self {
        Self { name, present: true, nullable: true, tagged: false }
    }

    /// Says whether this version has the field.
    #[inline]
    pub const fn present(self, present: bool) -> Self {
        Self { present, ..self }
    }

    /// Says whether this version allows `None`.
    #[inline]
    pub const fn nullable(self, nullable: bool) -> Self {
        Self { nullable, ..self }
    }

    /// Moves the field to the tagged section that ends its struct.
    #[inline]
    pub const fn tagged(self, _tag: u32) -> Self {
        Self { tagged: true, ..self }
    }

    #[inline]
    const fn is_inline(self) -> bool {
        self.present && !self.tagged
    }
}
