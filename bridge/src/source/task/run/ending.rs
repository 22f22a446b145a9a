//! How a run ends cleanly: whatever it has taken is committed, acknowledged and checkpointed.

use std::time::{Duration, Instant};

use super::{AckSync, Run};
use crate::source::SourceError;
use crate::source::ledger::Ledger;
use crate::source::mode::Mode;
use crate::source::task::Outcome;
use crate::source::task::subscriber::Subscriber;

/// How long an ending task waits for each of a queue's last deliveries and its last confirmations.
const PARTING: Duration = Duration::from_secs(3);

pub(super) enum Phase {
    Running,
    /// Unsubscribed from a queue, and storing what it had already sent. An at-most-once queue
    /// would not send that again.
    Leaving {
        until: Instant,
    },
    /// Taking no more messages, and finishing with those taken.
    Draining {
        outcome: Result<Outcome, SourceError>,
        acks_until: Option<Instant>,
    },
}

impl Run<'_> {
    /// Begins a stop that was asked for.
    pub(super) fn leave(&mut self, now: Instant) {
        let link = self.line.link().filter(|_| self.mode == Mode::Queue);
        match link.map(|link| self.subscriber.leave(&mut link.session)) {
            Some(Ok(())) => self.phase = Phase::Leaving { until: now + PARTING },
            _ => self.drain(Ok(Outcome::Stopped)),
        }
    }

    /// Takes no more messages. The first reason to end is the one that counts.
    pub(super) fn drain(&mut self, outcome: Result<Outcome, SourceError>) {
        if !matches!(self.phase, Phase::Draining { .. }) {
            self.phase = Phase::Draining { outcome, acks_until: None };
        }
        (self.subscriber.is_deaf, self.subscriber.must_sweep) = (true, false);
        if self.mode != Mode::Queue || self.line.link().is_none() {
            self.line.close();
            self.subscriber.disconnected();
        }
    }

    /// Moves an ending task on to its next step.
    pub(super) fn wind_down(&mut self, now: Instant) {
        let is_connected = self.line.link().is_some();
        let Subscriber { must_sweep, is_finished, connection, .. } = &self.subscriber;
        match self.phase {
            Phase::Running if *is_finished && !must_sweep => self.drain(Ok(Outcome::Finished)),
            Phase::Leaving { until } if connection.has_left || !is_connected || now >= until => {
                self.drain(Ok(Outcome::Stopped));
            }
            _ => {}
        }
        let Phase::Draining { acks_until, .. } = &mut self.phase else { return };
        if let Ledger::Queue(acks) = &self.subscriber.intake.ledger
            && is_connected
            && (acks.has_unsynced()
                || !matches!(self.ack_sync, AckSync::None)
                || acks.is_busy() && now < *acks_until.get_or_insert(now + PARTING))
        {
            return;
        }
        if self.checkpointer.start_last() {
            self.line.close();
            self.take_checkpoint(now);
        }
    }
}
