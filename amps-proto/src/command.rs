//! Command names, and the bit masks that connector files use to pick among them.

/// Declares each command once, with its name on the wire and its bit in a [`CommandMask`].
macro_rules! commands {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $bit:literal;)*) => {
        /// What a frame asks for or carries.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Command {
            $($(#[$doc])* $variant,)*
            /// A command that this crate does not know, or a header that names none.
            Unknown,
        }

        impl Command {
            const KNOWN: &[Self] = &[$(Self::$variant),*];

            /// The long name, such as `publish` or `sow_and_subscribe`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Unknown => "unknown",
                }
            }

            const fn bit(self) -> u32 {
                match self {
                    $(Self::$variant => $bit,)*
                    Self::Unknown => 0,
                }
            }
        }
    };
}

commands! {
    /// A message, in either direction.
    Publish = "publish", 1;
    /// Asks for the messages of a topic.
    Subscribe = "subscribe", 2;
    /// Ends subscriptions.
    Unsubscribe = "unsubscribe", 4;
    /// A query of the state of the world, or a batch of its results.
    Sow = "sow", 8;
    /// A sign of life, or a request for them.
    Heartbeat = "heartbeat", 16;
    /// Deletes records, or acknowledges queue messages.
    SowDelete = "sow_delete", 32;
    /// The changed fields of a record.
    DeltaPublish = "delta_publish", 64;
    /// The first command on a connection.
    Logon = "logon", 128;
    /// A query, followed by the updates to its result.
    SowAndSubscribe = "sow_and_subscribe", 256;
    /// Asks for the changed fields of each update.
    DeltaSubscribe = "delta_subscribe", 512;
    /// A query, followed by the changed fields of each update.
    SowAndDeltaSubscribe = "sow_and_delta_subscribe", 1024;
    /// Starts a timer on the server.
    StartTimer = "start_timer", 2048;
    /// Stops a timer on the server.
    StopTimer = "stop_timer", 4096;
    /// Opens a query's results.
    GroupBegin = "group_begin", 8192;
    /// Closes a query's results.
    GroupEnd = "group_end", 16384;
    /// "Out of focus": a record no longer belongs to a subscription.
    Oof = "oof", 32768;
    /// The server's answer to a command.
    Ack = "ack", 65536;
    /// Asks the server to say when it has processed all earlier commands.
    Flush = "flush", 131072;
}

impl Command {
    /// The command with this name. `p` is short for `publish`.
    #[inline]
    pub fn from_name(name: &[u8]) -> Self {
        if name == b"p" {
            return Self::Publish;
        }
        let known = Self::KNOWN.iter().find(|command| command.name().as_bytes() == name);
        known.copied().unwrap_or(Self::Unknown)
    }
}

impl std::fmt::Display for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// A set of commands, numbered as in a connector's `cmdTypeFilter`. It never goes on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CommandMask(u32);

impl CommandMask {
    /// The commands that carry a message: publish, delta publish, SOW and `oof`.
    pub const MESSAGES: Self = Self(
        Command::Publish.bit()
            | Command::DeltaPublish.bit()
            | Command::Sow.bit()
            | Command::Oof.bit(),
    );

    /// The set with these bits. Bits that stand for no command match nothing.
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// The number that a connector file would give.
    pub const fn bits(self) -> u32 {
        self.0
    }

    /// Whether the set holds `command`.
    #[inline]
    pub const fn contains(self, command: Command) -> bool {
        self.0 & command.bit() != 0
    }
}

impl Default for CommandMask {
    fn default() -> Self {
        Self::MESSAGES
    }
}
