//! The macro that declares messages.

/// Declares structs together with their codec, their defaults and a chained setter per field.
///
/// ```
/// use kafka_proto::{Message, Str};
///
/// kafka_proto::wire_structs! {
///     pub struct Example {
///         id: i32,                               // In every version.
///         epoch: i32 [2..] = -1,                 // From version 2, and -1 before that.
///         name: Option<Str> [0.., null 1..],     // Version 0 writes `None` as "".
///         rack: Option<Str> [3.., tag 0],        // Written only if it is not the default.
///     }
/// }
/// impl Message for Example {
///     const VERSIONS: std::ops::RangeInclusive<i16> = 0..=3;
///     const FLEXIBLE_FROM: Option<i16> = Some(3);
/// }
///
/// let bytes = Example::default().id(7).epoch(1).name("a").to_bytes(0)?;
/// assert_eq!(bytes[..], [0, 0, 0, 7, 0, 1, b'a']);
/// assert_eq!(Example::decode(&bytes, 0)?.epoch, -1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Fields are declared in wire order, and tagged ones in the order of their tags.
#[doc(hidden)]
#[macro_export]
macro_rules! wire_structs {
    ($(
        $(#[$meta:meta])*
        $vis:vis struct $name:ident {$(
            $(#[$field_meta:meta])*
            $field:ident: $ty:ty
            $([$versions:pat $(, null $nullable:pat)? $(, tag $tag:literal)?])?
            $(= $default:expr)?,
        )*}
    )*) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "a field has a comment where its name does not say enough")]
        $vis struct $name {$(
            $(#[$field_meta])*
            $(#[doc = concat!("\n\nVersions `", stringify!($versions), "`.")])?
            $vis $field: $ty,
        )*}

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                Self { $($field: $crate::wire_default!($($default)?),)* }
            }
        }

        #[allow(clippy::wrong_self_convention, reason = "setters are named after their fields")]
        impl $name {$(
            #[doc = concat!("Sets `", stringify!($field), "`.")]
            #[must_use]
            $vis fn $field(mut self, value: impl $crate::codec::IntoField<$ty>) -> Self {
                self.$field = value.into_field();
                self
            }
        )*}

        impl $crate::codec::Struct for $name {
            const NAME: &'static str = stringify!($name);
        }

        impl $crate::codec::Wire for $name {
            fn write(&self, out: &mut $crate::codec::Encoder<'_>) {
                let _version = out.version();
                $(out.field(
                    $crate::wire_field!($field, _version $(, $versions, $($nullable)?, $($tag)?)?),
                    &self.$field,
                );)*
                out.tagged_fields(|_tagged| {$($($(
                    if matches!(_version, $versions) && self.$field != Self::default().$field {
                        _tagged.add($tag, &self.$field);
                    }
                )?)?)*});
            }

            fn read(
                src: &mut $crate::codec::Decoder<'_>,
            ) -> Result<Self, $crate::codec::Malformed> {
                let _version = src.version();
                let inline = Self {$($field: src.field(
                    $crate::wire_field!($field, _version $(, $versions, $($nullable)?, $($tag)?)?),
                    || $crate::wire_default!($($default)?),
                )?,)*};
                src.tagged_fields(inline, |_this, _tag, _src| {
                    $($($(if _tag == $tag && matches!(_version, $versions) {
                        _this.$field = _src.named(stringify!($field))?;
                    })?)?)*
                    Ok(())
                })
            }
        }
    )*};
}

/// The [`Field`](crate::codec::Field) that a declaration comes to in one version.
#[doc(hidden)]
#[macro_export]
macro_rules! wire_field {
    ($name:ident, $version:ident $(, $versions:pat, $($nullable:pat)?, $($tag:literal)?)?) => {
        $crate::codec::Field::new(stringify!($name))
        $(
            .present(matches!($version, $versions))
            $(.nullable(matches!($version, $nullable)))?
            $(.tagged($tag))?
        )?
    };
}

/// A field's declared default, or else its type's.
#[doc(hidden)]
#[macro_export]
macro_rules! wire_default {
    () => {
        Default::default()
    };
    ($value:expr) => {
        $value
    };
}
