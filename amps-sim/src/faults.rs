//! The ways in which a simulator can be asked to misbehave.

use serde::{Deserialize, Serialize};

/// Faults that last until they are switched off. All are off at first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Faults {
    /// Writes each byte to the socket by itself.
    pub byte_at_a_time: bool,
    /// Spells header fields by their long names: `cmd`, `topic`, `bookmark`.
    pub long_names: bool,
    /// Keeps connections open, but neither reads nor writes, like a host that has vanished.
    pub silent: bool,
    /// Closes each new connection at once, and leaves the open ones alone.
    pub refuse_connections: bool,
    /// Holds back every `persisted` ack, to publishers and subscribers alike.
    pub hold_persisted: bool,
    /// Sends nothing to the other instance of a pair. Publishers' `persisted` acks and
    /// `fully_durable` subscriptions wait for it.
    pub pause_replication: bool,
    /// Answers each connection's logon with `retry` this many times.
    pub logon_retries: u32,
}

/// What a hook wants done with a command. See [`Simulator::on_command`](crate::Simulator::on_command).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Carry it out.
    Handle,
    /// Act as if it never arrived.
    Ignore,
    /// Fail it with this reason, in the acks that it asked for.
    Refuse(String),
    /// Drop the connection without carrying it out.
    Disconnect,
}

/// A connection that is to be dropped once some more messages have gone out.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cut {
    pub(crate) messages_left: u64,
    /// Whether half of the next message goes out too.
    pub(crate) mid_frame: bool,
}

impl Cut {
    /// Counts the messages in `frames`, and says how many of its bytes to send if the cut is there.
    pub(crate) fn find_in(&mut self, frames: &[u8]) -> Option<usize> {
        use amps_proto::{CommandMask, Message};

        let mut at = 0;
        while let Some((prefix, rest)) = frames[at..].split_first_chunk() {
            let frame = rest.get(..u32::from_be_bytes(*prefix) as usize)?;
            let end = at + prefix.len() + frame.len();
            if Message::parse(frame)
                .is_ok_and(|message| CommandMask::MESSAGES.contains(message.command()))
            {
                match self.messages_left {
                    0 => return Some(if self.mid_frame { at.midpoint(end) } else { at }),
                    1 if !self.mid_frame => return Some(end),
                    _ => self.messages_left -= 1,
                }
            }
            at = end;
        }
        None
    }
}
