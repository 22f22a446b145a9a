//! The publishes of one connection that await their answer. No I/O.

use std::ops::Range;

use super::runs::Runs;

#[derive(Debug)]
pub(super) struct Flight {
    /// The last number that the server held at the logon.
    pub(super) held: i64,
    /// Lower numbers may have been sent on an earlier connection.
    fresh_from: i64,
    /// All below this has been sent, or has nothing to send.
    cursor: i64,
    unanswered: Runs,
    /// The highest number that the server has reported persisted.
    pub(super) persisted: i64,
    /// Where the cursor was when the server was asked to confirm what it has.
    asked_at: Option<i64>,
}

/// What a failure ack means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The server has the message from an earlier connection.
    Duplicate,
    /// The server has the number, but not from us.
    NumberTaken,
    Refused,
    /// A refusal of something that awaits no answer.
    Stray,
}

impl Flight {
    pub(super) fn new(held: i64, fresh_from: i64) -> Self {
        let unanswered = Runs::default();
        Self { held, fresh_from, cursor: 0, unanswered, persisted: 0, asked_at: None }
    }

    pub(super) fn cursor(&self) -> i64 {
        self.cursor
    }

    /// All below this number is persisted, refused or empty.
    pub(super) fn frontier(&self) -> i64 {
        self.unanswered.first().map_or(self.cursor, |run| run.start)
    }

    /// No number from here on has been sent on any connection.
    pub(super) fn unsent_from(&self) -> i64 {
        self.cursor.max(self.fresh_from)
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.unanswered.is_empty()
    }

    pub(super) fn sent(&mut self, numbers: Range<i64>) {
        self.unanswered.insert(numbers);
    }

    pub(super) fn advance_to(&mut self, number: i64) {
        self.cursor = self.cursor.max(number);
    }

    pub(super) fn stored(&mut self, number: i64) {
        self.persisted = self.persisted.max(number.min(self.cursor - 1));
        self.unanswered.remove(0..number.saturating_add(1));
    }

    /// Whether to ask the server to confirm what it has, now that there is nothing to send. A
    /// duplicate gets no `persisted` ack of its own, and no later publish may come to cover it.
    pub(super) fn take_question(&mut self) -> bool {
        let is_due =
            self.asked_at.is_none() && self.is_waiting() && self.frontier() < self.fresh_from;
        if is_due {
            self.asked_at = Some(self.cursor);
        }
        is_due
    }

    pub(super) fn confirmed(&mut self) {
        self.unanswered.remove(0..self.asked_at.unwrap_or(0));
    }

    pub(super) fn failed(&mut self, number: i64, reason: &str) -> Verdict {
        let is_duplicate = reason.to_ascii_lowercase().contains("duplicate");
        let verdict = match (is_duplicate, self.unanswered.contains(number)) {
            // That the server has it does not mean that its replicas do, so it goes on waiting.
            (true, _) if number < self.fresh_from => return Verdict::Duplicate,
            (_, false) => return Verdict::Stray,
            (true, true) => Verdict::NumberTaken,
            (false, true) => Verdict::Refused,
        };
        self.unanswered.remove(number..number + 1);
        verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Numbers 1 to 9 are on their way, of which 1 to 5 have been sent before.
    fn flight() -> Flight {
        let mut flight = Flight::new(3, 6);
        flight.sent(1..10);
        flight.advance_to(12);
        flight
    }

    #[test]
    fn a_duplicate_is_not_persisted_until_the_server_says_so() {
        let mut flight = flight();
        assert_eq!(flight.failed(1, "Duplicate"), Verdict::Duplicate);
        flight.confirmed();
        assert_eq!(flight.frontier(), 1);
        assert!(flight.take_question() && !flight.take_question());
        flight.sent(12..14);
        flight.advance_to(20);
        flight.confirmed();
        assert_eq!((flight.frontier(), flight.persisted), (12, 0));
        flight.stored(13);
        assert_eq!((flight.frontier(), flight.persisted), (20, 13));
    }

    #[test]
    fn a_number_that_was_never_sent_before_cannot_be_our_duplicate() {
        assert_eq!(flight().failed(6, "duplicate"), Verdict::NumberTaken);
    }

    #[test]
    fn a_refusal_settles_only_its_own_number_and_is_reported_even_when_late() {
        let mut flight = flight();
        assert_eq!((flight.failed(2, "not entitled"), flight.frontier()), (Verdict::Refused, 1));
        flight.stored(1);
        assert_eq!((flight.failed(1, "not entitled"), flight.frontier()), (Verdict::Stray, 3));
    }
}
