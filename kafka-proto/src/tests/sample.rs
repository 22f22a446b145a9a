//! Makes up messages from a seed.

use bytes::Bytes;
use fastrand::Rng;

use super::Tree;
use crate::codec::{Field, Nullable};
use crate::{Confidential, ErrorCode, Records, Str, Uuid};

/// The randomness for one message.
pub(crate) struct Source {
    pub(super) rng: Rng,
    pub(crate) version: i16,
    /// Long lists are allowed once, so that nesting cannot multiply them.
    long_lists: u8,
}

impl Source {
    pub(super) fn new(seed: u64, version: i16) -> Self {
        Self { rng: Rng::with_seed(seed), version, long_lists: 1 }
    }

    /// A field's value: often its default, which is what makes a tagged field disappear.
    pub(crate) fn field<T: Sample>(&mut self, field: Field, default: T) -> T {
        match (field.present, field.nullable) {
            (false, _) => default,
            (true, false) => T::sample_non_null(self),
            (true, true) if self.rng.u8(..6) == 0 => default,
            (true, true) => T::sample(self),
        }
    }

    /// Mostly short, and sometimes on either side of where a varint needs a second byte.
    fn len(&mut self) -> usize {
        if self.rng.u8(..16) == 0 { self.rng.usize(125..131) } else { self.rng.usize(..30) }
    }
}

/// A type of field that the tests can make up and compare.
pub(crate) trait Sample: Sized {
    fn sample(source: &mut Source) -> Self;

    fn sample_non_null(source: &mut Source) -> Self {
        Self::sample(source)
    }

    fn tree(&self, version: i16) -> Tree;
}

macro_rules! sample_structs {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident {$(
            $(#[$field_meta:meta])*
            $field:ident: $ty:ty
            $([$versions:pat $(, null $nullable:pat)? $(, tag $tag:literal)?])?
            $(= $default:expr)?,
        )*}
    )*) => {$(
        impl crate::tests::Sample for $name {
            fn sample(source: &mut crate::tests::Source) -> Self {
                let (_version, default) = (source.version, Self::default());
                Self {$($field: source.field(
                    crate::wire_field!($field, _version $(, $versions, $($nullable)?, $($tag)?)?),
                    default.$field,
                ),)*}
            }

            fn tree(&self, version: i16) -> crate::tests::Tree {
                use crate::tests::Tree;

                Tree::Struct(vec![$((
                    stringify!($field).to_owned(),
                    match self.$field.tree(version) {
                        $(Tree::Null if !matches!(version, $versions) => Tree::Unset,)?
                        tree => tree,
                    },
                )),*])
            }
        }
    )*};
}
pub(crate) use sample_structs;

macro_rules! sample_integers {
    ($($ty:ident)*) => {$(
        impl Sample for $ty {
            fn sample(source: &mut Source) -> Self {
                let edges = [0, 1, -1, $ty::MIN, $ty::MAX];
                edges.get(source.rng.usize(..20)).copied().unwrap_or_else(|| source.rng.$ty(..))
            }

            fn tree(&self, _: i16) -> Tree {
                Tree::leaf(self)
            }
        }
    )*};
}
sample_integers!(i8 i16 i32 i64);

impl Sample for f64 {
    fn sample(source: &mut Source) -> Self {
        f64::from(i32::sample(source)) / 8.0
    }

    fn tree(&self, _: i16) -> Tree {
        Tree::leaf(self)
    }
}

impl Sample for bool {
    fn sample(source: &mut Source) -> Self {
        source.rng.bool()
    }

    fn tree(&self, _: i16) -> Tree {
        Tree::leaf(self)
    }
}

impl Sample for ErrorCode {
    fn sample(source: &mut Source) -> Self {
        Self::from_code(i16::sample(source))
    }

    fn tree(&self, _: i16) -> Tree {
        Tree::leaf(self.code())
    }
}

impl Sample for Uuid {
    fn sample(source: &mut Source) -> Self {
        Self::from_bytes(source.rng.u128(..).to_be_bytes())
    }

    fn tree(&self, _: i16) -> Tree {
        let hex = format!("{:032x}", u128::from_be_bytes(*self.as_bytes()));
        Tree::Leaf([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
    }
}

impl Sample for Str {
    fn sample(source: &mut Source) -> Self {
        let (len, is_ascii) = (source.len(), source.rng.u8(..4) > 0);
        let letter = |_| if is_ascii { source.rng.char('\0'..='~') } else { source.rng.char(..) };
        (0..len).map(letter).collect::<String>().into()
    }

    fn tree(&self, _: i16) -> Tree {
        Tree::leaf(self)
    }
}

impl Sample for Bytes {
    fn sample(source: &mut Source) -> Self {
        (0..source.len()).map(|_| source.rng.u8(..)).collect()
    }

    fn tree(&self, _: i16) -> Tree {
        Tree::leaf(self)
    }
}

impl Sample for Confidential {
    fn sample(source: &mut Source) -> Self {
        Bytes::sample(source).into()
    }

    fn tree(&self, _: i16) -> Tree {
        Tree::leaf(self.expose())
    }
}

impl Sample for Records {
    fn sample(source: &mut Source) -> Self {
        Bytes::sample(source).into()
    }

    fn tree(&self, _: i16) -> Tree {
        Tree::leaf(self.clone().into_bytes())
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(source: &mut Source) -> Self {
        let mut len = source.rng.usize(..4);
        if source.long_lists > 0 && source.rng.u8(..100) == 0 {
            source.long_lists -= 1;
            len += 125;
        }
        (0..len).map(|_| T::sample(source)).collect()
    }

    fn tree(&self, version: i16) -> Tree {
        Tree::List(self.iter().map(|item| item.tree(version)).collect())
    }
}

impl<T: Sample + Nullable> Sample for Option<T> {
    fn sample(source: &mut Source) -> Self {
        (source.rng.u8(..8) > 0).then(|| T::sample(source))
    }

    fn sample_non_null(source: &mut Source) -> Self {
        Some(T::sample(source))
    }

    fn tree(&self, version: i16) -> Tree {
        self.as_ref().map_or(Tree::Null, |value| value.tree(version))
    }
}
