//! The codecs, each in the framing that Kafka's clients expect.

use std::{fmt, io};

use super::BatchError;

/// The most that one batch's records may take uncompressed. It keeps a small batch from unpacking
/// into all the memory there is.
pub const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;

/// How a batch's records are packed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None = 0,
    /// As a gzip stream.
    Gzip = 1,
    /// As Snappy blocks.
    Snappy = 2,
    /// As an LZ4 frame.
    Lz4 = 3,
    /// As Zstandard frames.
    Zstd = 4,
}

impl Compression {
    /// Every codec, in the order of their numbers.
    pub const ALL: &[Self] = &[Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// The name that a producer's `compression.type` gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    /// The codec with this [name](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|codec| codec.name() == name)
    }

    pub(super) fn from_id(id: u8) -> Result<Self, BatchError> {
        Self::ALL.get(usize::from(id)).copied().ok_or(BatchError::UnknownCompression(id))
    }

    /// Adds the packed form of `plain` to `out`.
    pub(super) fn compress(self, plain: &[u8], out: &mut Vec<u8>) -> Result<(), BatchError> {
        (self.codec()?.compress)(plain, out).map_err(|error| self.failure(&error))
    }

    /// Unpacks into `out`, which is empty, and gives up soon after it holds `limit` bytes.
    pub(super) fn decompress(
        self,
        packed: &[u8],
        out: &mut Vec<u8>,
        limit: usize,
    ) -> Result<(), BatchError> {
        (self.codec()?.decompress)(packed, out, limit).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => BatchError::TooLarge { limit },
            _ => self.failure(&error),
        })
    }

    fn codec(self) -> Result<Codec, BatchError> {
        match self {
            #[cfg(feature = "gzip")]
            Self::Gzip => Ok(gzip::CODEC),
            #[cfg(feature = "snappy")]
            Self::Snappy => Ok(snappy::CODEC),
            #[cfg(feature = "lz4")]
            Self::Lz4 => Ok(lz4::CODEC),
            #[cfg(feature = "zstd")]
            Self::Zstd => Ok(zstandard::CODEC),
            _ => Err(BatchError::CompressionDisabled(self)),
        }
    }

    fn failure(self, error: &io::Error) -> BatchError {
        BatchError::Codec { codec: self, reason: error.to_string() }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

struct Codec {
    compress: fn(&[u8], &mut Vec<u8>) -> io::Result<()>,
    decompress: fn(&[u8], &mut Vec<u8>, usize) -> io::Result<()>,
}

#[cfg(any(feature = "gzip", feature = "lz4", feature = "zstd"))]
fn read_within(stream: impl io::Read, out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    match io::Read::read_to_end(&mut stream.take(limit as u64 + 1), out)? {
        read if read > limit => Err(io::ErrorKind::FileTooLarge.into()),
        _ => Ok(()),
    }
}

#[cfg(feature = "gzip")]
mod gzip {
    use std::io::Write;

    use flate2::bufread::MultiGzDecoder;
    use flate2::write::GzEncoder;

    pub(super) const CODEC: super::Codec = super::Codec {
        compress: |plain, out| {
            let mut encoder = GzEncoder::new(out, flate2::Compression::default());
            encoder.write_all(plain)?;
            encoder.try_finish()
        },
        decompress: |packed, out, limit| {
            super::read_within(MultiGzDecoder::new(packed), out, limit)
        },
    };
}

#[cfg(feature = "lz4")]
mod lz4 {
    use std::io::Write;

    use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

    pub(super) const CODEC: super::Codec = super::Codec {
        compress: |plain, out| {
            // The Java client refuses blocks that refer to earlier ones.
            let frame =
                FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Independent);
            let mut encoder = FrameEncoder::with_frame_info(frame, out);
            encoder.write_all(plain)?;
            Ok(encoder.try_finish()?)
        },
        decompress: |packed, out, limit| super::read_within(FrameDecoder::new(packed), out, limit),
    };
}

#[cfg(feature = "zstd")]
mod zstandard {
    use zstd::stream::{copy_encode, read::Decoder};

    pub(super) const CODEC: super::Codec = super::Codec {
        compress: |plain, out| copy_encode(plain, out, zstd::DEFAULT_COMPRESSION_LEVEL),
        decompress: |packed, out, limit| {
            super::read_within(Decoder::with_buffer(packed)?, out, limit)
        },
    };
}

/// Java writes a stream header and then blocks, each behind its length. librdkafka writes one bare
/// block. Every client reads Java's form, so that is what we write.
#[cfg(feature = "snappy")]
mod snappy {
    use std::io;

    const MAGIC: &[u8] = b"\x82SNAPPY\0";
    /// The stream's version, and the oldest version that can read it.
    const VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
    const BLOCK_BYTES: usize = 32 << 10;

    pub(super) const CODEC: super::Codec = super::Codec { compress, decompress };

    fn compress(plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        out.extend(MAGIC.iter().chain(&VERSIONS));
        let mut encoder = snap::raw::Encoder::new();
        let mut block = vec![0; snap::raw::max_compress_len(plain.len().min(BLOCK_BYTES))];
        for chunk in plain.chunks(BLOCK_BYTES) {
            let len = encoder.compress(chunk, &mut block)?;
            out.extend_from_slice(&(len as u32).to_be_bytes());
            out.extend_from_slice(&block[..len]);
        }
        Ok(())
    }

    fn decompress(packed: &[u8], out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
        let Some(stream) = packed.strip_prefix(MAGIC) else {
            return decompress_block(packed, out, limit);
        };
        let cut_short = || io::Error::from(io::ErrorKind::UnexpectedEof);
        let mut blocks = stream.get(VERSIONS.len()..).ok_or_else(cut_short)?;
        while !blocks.is_empty() {
            let (&len, rest) = blocks.split_first_chunk().ok_or_else(cut_short)?;
            let len = u32::from_be_bytes(len) as usize;
            let (block, rest) = rest.split_at_checked(len).ok_or_else(cut_short)?;
            decompress_block(block, out, limit)?;
            blocks = rest;
        }
        Ok(())
    }

    fn decompress_block(block: &[u8], out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
        let (start, claimed) = (out.len(), snap::raw::decompress_len(block)?);
        // Snappy's densest element makes 64 bytes from 3, so a larger claim is false.
        if claimed / 22 > block.len() {
            return Err(io::Error::other("a block claims more bytes than it could hold"));
        }
        if claimed > limit - start {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        out.resize(start + claimed, 0);
        snap::raw::Decoder::new().decompress(block, &mut out[start..])?;
        Ok(())
    }
}

#[cfg(all(test, feature = "compression"))]
mod tests {
    use super::*;

    #[test]
    fn unpacking_stops_at_the_limit() {
        for &codec in &Compression::ALL[1..] {
            let mut packed = Vec::new();
            codec.compress(&[0; 200_000], &mut packed).unwrap();
            assert_eq!(codec.decompress(&packed, &mut Vec::new(), 200_000), Ok(()));
            let mut out = Vec::new();
            let refusal = codec.decompress(&packed, &mut out, 1000);
            assert_eq!(refusal, Err(BatchError::TooLarge { limit: 1000 }), "{codec}");
            assert!(out.len() <= 1001);
        }
    }

    #[test]
    fn snappy_is_read_as_a_bare_block_too() {
        let packed = snap::raw::Encoder::new().compress_vec(b"tick tick tick").unwrap();
        let mut out = Vec::new();
        Compression::Snappy.decompress(&packed, &mut out, 100).unwrap();
        assert_eq!(out, b"tick tick tick");
    }

    #[test]
    fn a_snappy_block_gets_no_memory_on_its_word_alone() {
        let mut out = Vec::new();
        let claims_128_mib = [0x80, 0x80, 0x80, 0x40];
        assert!(Compression::Snappy.decompress(&claims_128_mib, &mut out, usize::MAX).is_err());
        assert_eq!(out.capacity(), 0);
    }

    #[test]
    fn lz4_is_written_in_independent_blocks() {
        let mut packed = Vec::new();
        Compression::Lz4.compress(&[7; 200_000], &mut packed).unwrap();
        assert_eq!(packed[4] & 0x20, 0x20);
    }
}
