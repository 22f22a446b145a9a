//! AMPS frames, bookmarks, options and client session state, with no I/O.
