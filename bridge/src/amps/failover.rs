//! Which server to try next, and when.

use std::time::Duration;

use amps_proto::SessionError;

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// Keeps two clients that evict each other from doing so as fast as they can.
const SHORTEST_DELAY: Duration = Duration::from_millis(10);

/// The wait after `failures` in a row. It is randomised so that tasks do not all come back at once.
pub(crate) fn backoff(failures: u32) -> Duration {
    let delay = FIRST_DELAY.saturating_mul(1 << failures.min(16)).min(LONGEST_DELAY);
    delay.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Why a connection, or an attempt at one, is over.
#[derive(Debug)]
pub(crate) enum Loss {
    Io(std::io::Error),
    Session(SessionError),
    /// The server would not have the subscription just now.
    Busy(String),
    /// The server has persisted no publish for this long.
    Overdue(Duration),
    /// The task needs a new subscription, and nothing is wrong with the server.
    Renew,
}

impl From<std::io::Error> for Loss {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<SessionError> for Loss {
    fn from(error: SessionError) -> Self {
        Self::Session(error)
    }
}

#[derive(Debug)]
pub(super) struct Failover {
    servers: usize,
    current: usize,
    /// Attempts since a connection last did some good.
    failures: usize,
    has_logged_on: bool,
    refusal: Option<(usize, SessionError)>,
}

impl Failover {
    pub(super) fn new(servers: usize) -> Self {
        Self { servers, current: 0, failures: 0, has_logged_on: false, refusal: None }
    }

    /// The index of the URI to use.
    pub(super) fn current(&self) -> usize {
        self.current
    }

    pub(super) fn logged_on(&mut self) {
        self.has_logged_on = true;
    }

    /// How long to wait before the next attempt, or the refusal that makes one pointless.
    ///
    /// Credentials that have worked are tried for ever, since the service that checks them can be
    /// down like any other. Those that never have would only get an account locked.
    pub(super) fn lost(
        &mut self,
        loss: &Loss,
        was_useful: bool,
    ) -> Result<Duration, (usize, SessionError)> {
        let is_silent = matches!(loss, Loss::Session(SessionError::Silent(_)) | Loss::Overdue(_));
        if was_useful || matches!(loss, Loss::Renew) {
            self.failures = 0;
            // The same server can resume from a bookmark, where another has to go back in time.
            if !is_silent {
                return Ok(SHORTEST_DELAY);
            }
        }
        if let Loss::Session(error) = loss
            && is_about_credentials(error)
        {
            self.refusal = Some((self.current, error.clone()));
        }
        self.current = (self.current + 1) % self.servers;
        self.failures += 1;
        if !self.failures.is_multiple_of(self.servers) {
            return Ok(SHORTEST_DELAY);
        }
        match self.refusal.take() {
            Some(refusal) if !self.has_logged_on => Err(refusal),
            _ => Ok(backoff((self.failures / self.servers).try_into().unwrap_or(u32::MAX))),
        }
    }
}

fn is_about_credentials(error: &SessionError) -> bool {
    match error {
        // A name is in use until the server notices that its last connection is dead.
        SessionError::LogonRefused { reason, .. } => !reason.contains("in use"),
        SessionError::LogonRetries => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use super::*;

    fn down() -> Loss {
        Loss::Io(ErrorKind::ConnectionRefused.into())
    }

    fn refused(reason: &str) -> Loss {
        SessionError::LogonRefused { client_name: "c".into(), reason: reason.into() }.into()
    }

    #[test]
    fn servers_are_tried_in_turn_with_a_wait_that_grows_after_each_round() {
        let mut failover = Failover::new(2);
        let mut longest = Duration::ZERO;
        for _ in 0..100 {
            assert_eq!(
                (failover.lost(&down(), false), failover.current()),
                (Ok(SHORTEST_DELAY), 1)
            );
            longest = longest.max(failover.lost(&down(), false).unwrap());
            assert_eq!(failover.current(), 0);
        }
        assert!((LONGEST_DELAY / 2..=LONGEST_DELAY).contains(&longest), "{longest:?}");
    }

    #[test]
    fn a_server_that_was_of_use_gets_another_chance_unless_it_fell_silent() {
        let mut failover = Failover::new(2);
        assert_eq!((failover.lost(&down(), true), failover.current()), (Ok(SHORTEST_DELAY), 0));
        let silent = SessionError::Silent(Duration::from_secs(10)).into();
        assert_eq!((failover.lost(&silent, true), failover.current()), (Ok(SHORTEST_DELAY), 1));
    }

    #[test]
    fn a_password_that_never_worked_is_fatal_once_every_server_has_been_tried() {
        let mut failover = Failover::new(2);
        assert!(failover.lost(&refused("auth failure"), false).is_ok());
        assert_eq!(failover.lost(&down(), false).unwrap_err().0, 0);
    }

    #[test]
    fn a_password_that_has_worked_and_a_name_in_use_are_tried_again() {
        let mut failover = Failover::new(1);
        assert!(failover.lost(&refused("name in use"), false).is_ok());
        failover.logged_on();
        assert!(failover.lost(&refused("auth failure"), false).is_ok());
    }
}
