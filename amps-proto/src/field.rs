//! The header fields and their spellings.

/// Which of a field's two names a [`FrameWriter`](crate::FrameWriter) uses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spelling {
    /// The name seen in real traffic, which is short for some fields and long for others.
    #[default]
    Usual,
    /// The long name.
    Long,
    /// The short name, where there is one.
    Short,
}

/// Declares each field once: its usual name, then its other name if it has two.
macro_rules! fields {
    ($($(#[$doc:meta])* $variant:ident = $usual:literal $(| $other:literal)?;)*) => {
        /// A header field. Fields that are not listed here are skipped when a header is read.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Field {
            $($(#[$doc])* $variant,)*
        }

        impl Field {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            /// The field with this name, long or short.
            #[inline(always)]
            pub fn from_name(name: &[u8]) -> Option<Self> {
                match name {
                    $($usual $(| $other)? => Some(Self::$variant),)*
                    _ => None,
                }
            }

            #[inline]
            const fn names(self) -> &'static [&'static [u8]] {
                match self {
                    $(Self::$variant => &[$usual $(, $other)?],)*
                }
            }
        }
    };
}

fields! {
    /// The [`Command`](crate::Command).
    Command = b"c" | b"cmd";
    /// Chosen by the client and echoed in acks.
    CommandId = b"cid" | b"cmd_id";
    /// The acks wanted or, in an ack, the one that it is.
    AckType = b"a" | b"ack_type";
    /// A topic name or, when subscribing, a pattern.
    Topic = b"t" | b"topic";
    /// A content filter.
    Filter = b"filter" | b"f";
    /// The [`Options`](crate::Options) string.
    Options = b"opts" | b"o";
    /// The subscription that a command or an ack concerns.
    SubscriptionId = b"sub_id";
    /// The subscriptions that a delivery is for, separated by commas.
    SubscriptionIds = b"sids";
    /// Names a query and its results.
    QueryId = b"query_id";
    /// A place in the transaction log.
    Bookmark = b"bm" | b"bookmark";
    /// A publisher's sequence number.
    Sequence = b"s" | b"seq";
    /// A record's key in the state of the world.
    SowKey = b"k" | b"sow_key";
    /// Keys to query or delete, separated by commas.
    SowKeys = b"sow_keys";
    /// Passed from publisher to subscriber untouched.
    CorrelationId = b"x" | b"correlation_id";
    /// A message's lifetime in seconds.
    Expiration = b"e" | b"expiration";
    /// When the server processed the message.
    Timestamp = b"ts" | b"timestamp";
    /// When a queue message's lease ends.
    LeaseEnd = b"lp" | b"leaseperiod";
    /// The length of the body in bytes.
    Length = b"l" | b"msg_len";
    /// The most records wanted in a `sow` frame or, in such a frame, how many it holds.
    BatchSize = b"bs" | b"batch_size";
    /// The number of a batch within a query's results.
    GroupSequence = b"gseq";
    /// The sort order of a query.
    OrderBy = b"orderby";
    /// The most records that a query returns.
    TopN = b"top_n";
    /// `success`, `failure` or `retry`.
    Status = b"status";
    /// Explains a status or an `oof`.
    Reason = b"reason";
    /// The client's name, which identifies it as a publisher.
    ClientName = b"client_name";
    /// The user who logs on, or who published a message.
    UserId = b"user_id";
    /// A password or token.
    Password = b"pw" | b"password";
    /// The type of message that a connection carries.
    MessageType = b"mt" | b"message_type";
    /// The sender's software version.
    Version = b"version" | b"v";
    /// In a `stats` ack: the records that matched.
    Matches = b"matches";
    /// In a `stats` ack: the records that were sent.
    RecordsReturned = b"records_returned";
    /// In a `stats` ack: the records that were deleted.
    RecordsDeleted = b"records_deleted";
}

impl Field {
    /// The field's name in the given spelling. It is always ASCII.
    #[inline]
    pub fn name(self, spelling: Spelling) -> &'static [u8] {
        let names = self.names();
        let (usual, other) = (names[0], names[names.len() - 1]);
        match spelling {
            Spelling::Long if other.len() > usual.len() => other,
            Spelling::Short if other.len() < usual.len() => other,
            _ => usual,
        }
    }
}

impl std::fmt::Display for Field {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name(Spelling::Long).escape_ascii().fmt(f)
    }
}
