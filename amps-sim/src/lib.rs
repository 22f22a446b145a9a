//! An AMPS server for demos and tests.
