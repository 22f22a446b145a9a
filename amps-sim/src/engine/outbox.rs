//! The frames that wait to go to one client, and the acks that a command asked for.

use amps_proto::{Command, Field, FrameWriter, Message, Spelling};

#[derive(Debug, Default)]
pub(super) struct Outbox {
    pub(super) bytes: Vec<u8>,
    pub(super) spelling: Spelling,
    /// How many messages `bytes` holds.
    pub(super) deliveries: u64,
    /// How much of `bytes` is the latest snapshot. It is written in one go, so its size says
    /// nothing about how fast the client reads.
    pub(super) snapshot_bytes: usize,
}

impl Outbox {
    pub(super) fn frame(&mut self, command: Command) -> FrameWriter<'_> {
        FrameWriter::spelled(&mut self.bytes, command, self.spelling)
    }

    /// Starts an ack that answers no command in particular.
    pub(super) fn ack(&mut self, kind: &str, status: &str) -> FrameWriter<'_> {
        self.frame(Command::Ack).text(Field::AckType, kind).text(Field::Status, status)
    }
}

/// How to answer one command. The server sends only the acks asked for, even on failure.
#[derive(Debug, Clone)]
pub(super) struct Reply {
    pub(super) command_id: Option<String>,
    pub(super) sequence: Option<u64>,
    wanted: String,
}

impl Reply {
    pub(super) fn to(command: &Message<'_>) -> Self {
        Self {
            command_id: command.text(Field::CommandId).map(String::from),
            sequence: command.number(Field::Sequence).filter(|&sequence| sequence > 0),
            wanted: command.text(Field::AckType).unwrap_or_default().into_owned(),
        }
    }

    pub(super) fn wants(&self, kind: &str) -> bool {
        self.wanted.split(',').any(|wanted| wanted.trim() == kind)
    }

    /// Starts the ack of this kind, if it was asked for.
    pub(super) fn start<'a>(
        &self,
        out: &'a mut Outbox,
        kind: &str,
        status: &str,
    ) -> Option<FrameWriter<'a>> {
        let ack = self
            .wants(kind)
            .then(|| out.ack(kind, status))?
            .optional(Field::CommandId, self.command_id.as_ref());
        Some(match self.sequence {
            Some(sequence) => ack.number(Field::Sequence, sequence),
            None => ack,
        })
    }

    pub(super) fn succeed(&self, out: &mut Outbox, kind: &str) {
        if let Some(ack) = self.start(out, kind, "success") {
            ack.finish(&[]);
        }
    }

    pub(super) fn count(&self, out: &mut Outbox, counters: &[(Field, usize)]) {
        if let Some(ack) = self.start(out, "stats", "success") {
            counters
                .iter()
                .fold(ack, |ack, &(field, count)| ack.number(field, count as u64))
                .finish(&[]);
        }
    }

    pub(super) fn fail(&self, out: &mut Outbox, reason: &str) {
        for kind in ["processed", "completed", "persisted", "stats"] {
            if let Some(ack) = self.start(out, kind, "failure") {
                ack.text(Field::Reason, reason).finish(&[]);
            }
        }
    }
}
