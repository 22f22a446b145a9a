//! A message as a tree of names and values, for showing it without knowing its type.

use bytes::Bytes;

use crate::{Confidential, ErrorCode, Records, Str, Uuid};

/// A message, or one of its fields.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outline {
    /// A null.
    Null,
    /// A boolean.
    Flag(bool),
    /// An integer of any width, or the size of some record batches.
    Number(i64),
    /// A string, an id, a fraction or the name of an error.
    Text(String),
    /// Bytes that the protocol does not look into.
    Bytes(Bytes),
    /// An array.
    List(Vec<Outline>),
    /// A struct's fields in wire order.
    Fields(Vec<(&'static str, Outline)>),
}

/// What has an [`Outline`]: every message, and all that is in one.
pub trait Outlined {
    /// Leaves out the fields that `version` lacks.
    fn outline(&self, version: i16) -> Outline;
}

macro_rules! leaves {
    ($($($ty:ty),* => |$value:ident| $outline:expr;)*) => {$($(
        impl Outlined for $ty {
            fn outline(&self, _: i16) -> Outline {
                let $value = self;
                $outline
            }
        }
    )*)*};
}

leaves! {
    bool => |flag| Outline::Flag(*flag);
    i8, i16, i32 => |number| Outline::Number(i64::from(*number));
    i64 => |number| Outline::Number(*number);
    Str, Uuid, ErrorCode, f64 => |text| Outline::Text(text.to_string());
    Bytes => |bytes| Outline::Bytes(bytes.clone());
    Confidential => |_bytes| Outline::Text(Confidential::SHOWN.into());
    Records => |records| Outline::Number(records.len() as i64);
}

impl<T: Outlined> Outlined for Option<T> {
    fn outline(&self, version: i16) -> Outline {
        self.as_ref().map_or(Outline::Null, |value| value.outline(version))
    }
}

impl<T: Outlined> Outlined for Vec<T> {
    fn outline(&self, version: i16) -> Outline {
        Outline::List(self.iter().map(|item| item.outline(version)).collect())
    }
}

/// Implements [`Outlined`] from the declarations that `wire_structs!` takes.
macro_rules! outline_structs {
    ($(
        $(#[$meta:meta])*
        $vis:vis struct $name:ident {$(
            $(#[$field_meta:meta])*
            $field:ident: $ty:ty
            $([$versions:pat $(, null $nullable:pat)? $(, tag $tag:literal)?])?
            $(= $default:expr)?,
        )*}
    )*) => {$(
        impl $crate::outline::Outlined for $name {
            // Inline, so that it is compiled only where it is used.
            #[inline]
            fn outline(&self, version: i16) -> $crate::outline::Outline {
                $crate::outline::fields(version, &[$(
                    (stringify!($field), true $(&& matches!(version, $versions))?, &self.$field),
                )*])
            }
        }
    )*};
}
pub(crate) use outline_structs;

/// Takes each field's name, whether this version has it, and its value.
pub(crate) fn fields(version: i16, all: &[(&'static str, bool, &dyn Outlined)]) -> Outline {
    let present = all.iter().filter(|(_, is_present, _)| *is_present);
    Outline::Fields(present.map(|(name, _, value)| (*name, value.outline(version))).collect())
}
