//! AMPS frames, bookmarks, options and client session state, with no I/O.
//!
//! The caller owns the socket and the clock. It reads into a [`FrameBuffer`], gives each frame to a
//! [`Session`], acts on the [`Event`] and writes the session's output. A delivery is a [`Message`]
//! that borrows from the buffer, so its body is never copied here.
//!
//! The vendor documents what commands mean but few of their bytes, and none of this has been tried
//! against a real AMPS server. So the crate writes only forms that have been seen in real traffic
//! or in the documentation, and reads tolerantly: either name of a field, numbers with or without
//! quotes, whitespace, and fields and commands that it does not know.
//!
//! ```
//! use std::time::Instant;
//! use amps_proto::{Event, Session, SessionConfig, Subscription};
//!
//! let uri = "tcp://localhost:9007/amps/json".parse()?;
//! let now = Instant::now();
//! let mut session = Session::new(SessionConfig::new("reader", &uri), now);
//!
//! let ack = br#"{"c":"ack","a":"processed","status":"success"}"#;
//! assert!(matches!(session.handle_frame(ack, now)?, Event::LoggedOn(_)));
//! session.subscribe(&Subscription::new("s1", "orders"))?;
//!
//! let delivery = br#"{"c":"p","t":"orders","sids":"s1"}{"qty":7}"#;
//! let Event::Message(message) = session.handle_frame(delivery, now)? else { unreachable!() };
//! assert_eq!(message.body(), br#"{"qty":7}"#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod bookmark;
mod command;
mod field;
mod frame;
mod header;
mod message;
mod options;
mod session;
mod timestamp;
mod uri;
mod version;
mod writer;

pub use bookmark::{Bookmark, BookmarkError, Boundary, Place, Replay};
pub use command::{Command, CommandMask};
pub use field::{Field, Spelling};
pub use frame::{DEFAULT_FRAME_LIMIT, FrameBuffer, FrameError};
pub use header::Token;
pub use message::{Message, MessageParser, SowRecords, visit_header};
pub use options::{Options, OptionsError, parse_interval};
pub use session::{Event, LoggedOn, Request, Session, SessionConfig, SessionError, Subscription};
pub use timestamp::Timestamp;
pub use uri::{Password, SocketOptions, Uri, UriError};
pub use version::ServerVersion;
pub use writer::FrameWriter;
