//! How each type of field looks on the wire.

use bytes::Bytes;

use super::decoder::Problem;
use super::{Decoder, Encoder, Malformed, Nullable, Struct, Wire};
use crate::{Confidential, ErrorCode, Records, Str, Uuid};

macro_rules! fixed_width {
    ($($ty:ty: $to_bytes:expr, $from_bytes:expr;)*) => {$(
        impl Wire for $ty {
            #[inline]
            fn write(&self, out: &mut Encoder<'_>) {
                out.put(&$to_bytes(*self));
            }

            #[inline]
            fn read(src: &mut Decoder<'_>) -> Result<Self, Malformed> {
                src.array().map($from_bytes)
            }
        }
    )*};
}

fixed_width! {
    bool: |flag| [u8::from(flag)], |[byte]| byte != 0;
    i8: i8::to_be_bytes, i8::from_be_bytes;
    i16: i16::to_be_bytes, i16::from_be_bytes;
    i32: i32::to_be_bytes, i32::from_be_bytes;
    i64: i64::to_be_bytes, i64::from_be_bytes;
    f64: f64::to_be_bytes, f64::from_be_bytes;
    Uuid: |id: Uuid| *id.as_bytes(), Uuid::from_bytes;
}

impl Wire for ErrorCode {
    #[inline]
    fn write(&self, out: &mut Encoder<'_>) {
        if !out.outcome.is_error() {
            out.outcome = *self;
        }
        self.code().write(out);
    }

    #[inline]
    fn read(src: &mut Decoder<'_>) -> Result<Self, Malformed> {
        i16::read(src).map(Self::from_code)
    }
}

/// For types whose null is a special length: a value looks the same whether or not it may be null.
macro_rules! wire_through_nullable {
    () => {
        fn write(&self, out: &mut Encoder<'_>) {
            Self::write_nullable(Some(self), out);
        }

        fn read(src: &mut Decoder<'_>) -> Result<Self, Malformed> {
            Self::read_nullable(src)?.ok_or(Problem::Null.into())
        }
    };
}

impl Wire for Str {
    wire_through_nullable!();
}

impl Nullable for Str {
    fn write_nullable(value: Option<&Self>, out: &mut Encoder<'_>) {
        out.string(value.map(Str::as_str));
    }

    fn read_nullable(src: &mut Decoder<'_>) -> Result<Option<Self>, Malformed> {
        src.string()
    }
}

impl Wire for Bytes {
    wire_through_nullable!();
}

impl Nullable for Bytes {
    fn write_nullable(value: Option<&Self>, out: &mut Encoder<'_>) {
        out.length(value.map(Bytes::len));
        out.put(value.map_or(&[], |bytes| bytes));
    }

    fn read_nullable(src: &mut Decoder<'_>) -> Result<Option<Self>, Malformed> {
        src.length()?.map(|len| src.copied_bytes(len)).transpose()
    }
}

impl Wire for Confidential {
    fn write(&self, out: &mut Encoder<'_>) {
        self.expose().write(out);
    }

    fn read(src: &mut Decoder<'_>) -> Result<Self, Malformed> {
        Bytes::read(src).map(Self::from)
    }
}

impl<T: Wire> Wire for Vec<T> {
    wire_through_nullable!();
}

impl<T: Wire> Nullable for Vec<T> {
    fn write_nullable(value: Option<&Self>, out: &mut Encoder<'_>) {
        out.length(value.map(Vec::len));
        for element in value.map_or(&[][..], Vec::as_slice) {
            element.write(out);
        }
    }

    fn read_nullable(src: &mut Decoder<'_>) -> Result<Option<Self>, Malformed> {
        src.length()?.map(|count| src.list(count)).transpose()
    }
}

impl Wire for Records {
    fn write(&self, out: &mut Encoder<'_>) {
        out.records(self);
    }

    fn read(src: &mut Decoder<'_>) -> Result<Self, Malformed> {
        let len = src.length()?.unwrap_or(0);
        src.shared_bytes(len).map(Records::Bytes)
    }
}

/// A struct that may be null follows a marker byte: 1 if it is there, otherwise -1 (or 0, in a
/// tagged field).
impl<T: Struct> Nullable for T {
    fn write_nullable(value: Option<&Self>, out: &mut Encoder<'_>) {
        let Some(value) = value else { return (-1_i8).write(out) };
        1_i8.write(out);
        value.write(out);
    }

    fn read_nullable(src: &mut Decoder<'_>) -> Result<Option<Self>, Malformed> {
        (i8::read(src)? > 0).then(|| T::read(src)).transpose()
    }
}

impl<T: Nullable> Wire for Option<T> {
    fn write(&self, out: &mut Encoder<'_>) {
        T::write_nullable(self.as_ref(), out);
    }

    fn read(src: &mut Decoder<'_>) -> Result<Self, Malformed> {
        T::read_nullable(src)
    }

    fn write_non_null(&self, out: &mut Encoder<'_>) {
        self.as_ref().unwrap_or(&T::default()).write(out);
    }

    fn read_non_null(src: &mut Decoder<'_>) -> Result<Self, Malformed> {
        T::read(src).map(Some)
    }
}
