//! Record batches in format 2, which are the same bytes on the wire and on disk.
//!
//! A [`Batch`] is a 61-byte [`BatchHeader`] and then its records, which may be compressed as one
//! block. Reading borrows from the batch and [`BatchBuilder`] writes each payload once, so neither
//! allocates per record.
//!
//! ```
//! use kafka_proto::record::{Batch, BatchBuilder, Header};
//!
//! let mut builder = BatchBuilder::new();
//! builder.push(1_700_000_000_000, Some(b"IBM"), Some(b"buy 100"), &[Header::new("desk", b"7")]);
//! let bytes = builder.finish()?.into_bytes();
//!
//! let batch = Batch::parse(bytes)?;
//! let mut scratch = Vec::new();
//! for record in batch.records(&mut scratch)? {
//!     assert_eq!(record?.value, Some(&b"buy 100"[..]));
//! }
//! # Ok::<(), kafka_proto::record::BatchError>(())
//! ```

mod batch;
mod builder;
mod compression;
mod control;
mod error;
mod header;
mod partitioner;
mod records;
mod survey;
#[cfg(test)]
mod tests;
mod varint;

pub use batch::{Batch, Batches};
pub use builder::BatchBuilder;
pub use compression::{Compression, MAX_DECOMPRESSED_BYTES};
pub use control::{Marker, Outcome};
pub use error::BatchError;
pub use header::{Attributes, BatchHeader, NO_TIMESTAMP, Producer, TimestampType};
pub use partitioner::{murmur2, partition_for_key};
pub use records::{Header, Headers, Record, Records};
pub use survey::Survey;
