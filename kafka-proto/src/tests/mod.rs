//! Tests of the message codecs.

mod error_codes;
mod frames;
mod hostile;
mod oracle;
mod sample;
mod tree;

pub(crate) use hostile::survives_damage;
pub(crate) use oracle::{api_agrees, test_apis};
pub(crate) use sample::{Sample, Source, sample_structs};
pub(crate) use tree::Tree;
