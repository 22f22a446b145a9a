//! What the setters of messages accept.

use bytes::Bytes;

use super::Struct;
use crate::{Confidential, ErrorCode, Records, Str, Uuid};

/// A value that can be stored in a field of type `T`.
///
/// `Into` would not do: it leaves the type of an integer literal open, and it cannot turn `"a"`
/// into an `Option<Str>` or an iterator into a list.
#[diagnostic::on_unimplemented(message = "a field of type `{T}` cannot be set to a `{Self}`")]
pub trait IntoField<T> {
    /// Converts the value.
    fn into_field(self) -> T;
}

macro_rules! conversions {
    ($($field:ty: $($from:ty),* => |$value:ident| $convert:expr;)*) => {$($(
        impl IntoField<$field> for $from {
            #[inline]
            fn into_field(self) -> $field {
                let $value = self;
                $convert
            }
        }
    )*)*};
}

conversions! {
    bool: bool => |value| value;
    i8: i8 => |value| value;
    i16: i16 => |value| value;
    i32: i32 => |value| value;
    i64: i64 => |value| value;
    f64: f64 => |value| value;
    Uuid: Uuid => |value| value;
    ErrorCode: ErrorCode => |value| value;
    Bytes: Bytes => |value| value;
    Confidential: Confidential => |value| value;
    Confidential: Bytes, Vec<u8> => |value| value.into();
    Records: Records => |value| value;
    Records: Bytes => |value| Records::Bytes(value);
    Str: Str => |value| value;
    Str: &Str => |value| value.clone();
    Str: &str, &String, String => |value| value.into();
    Option<Str>: Str, &Str, &str, &String, String => |value| Some(value.into_field());
    Option<Bytes>: Bytes => |value| Some(value);
}

impl<T: Struct> IntoField<T> for T {
    fn into_field(self) -> T {
        self
    }
}

impl<T: Struct> IntoField<Option<T>> for T {
    fn into_field(self) -> Option<T> {
        Some(self)
    }
}

impl<T> IntoField<Option<T>> for Option<T> {
    fn into_field(self) -> Option<T> {
        self
    }
}

impl<T, I: IntoIterator<Item: IntoField<T>>> IntoField<Vec<T>> for I {
    fn into_field(self) -> Vec<T> {
        self.into_iter().map(IntoField::into_field).collect()
    }
}

impl<T> IntoField<Option<Vec<T>>> for Vec<T> {
    fn into_field(self) -> Option<Vec<T>> {
        Some(self)
    }
}

impl<T, V: IntoField<T>, const N: usize> IntoField<Option<Vec<T>>> for [V; N] {
    fn into_field(self) -> Option<Vec<T>> {
        Some(self.into_iter().map(IntoField::into_field).collect())
    }
}
