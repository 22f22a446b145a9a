//! The protocol, checked against frames that are written out by hand.
//!
//! Nothing here uses the simulator, which shares this crate's codec: a misreading common to both
//! would pass any test of one against the other.

mod frames;
mod properties;
mod session;
mod uri;
mod values;

/// A frame as it goes on the wire.
fn framed(frame: impl AsRef<[u8]>) -> Vec<u8> {
    let frame = frame.as_ref();
    [&u32::try_from(frame.len()).unwrap().to_be_bytes(), frame].concat()
}
