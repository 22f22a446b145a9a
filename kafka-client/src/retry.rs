//! When to try again, and when to give up.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Config, Error, Result};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Shorter trouble is routine: a leader moves, or a coordinator loads its groups.
const WARN_AFTER: Duration = Duration::from_secs(2);

/// The course of one run of failures.
#[derive(Debug)]
pub struct Backoff {
    first_pause: Duration,
    timeout: Duration,
    max_retries: u32,
    failing_since: Option<Instant>,
    retries: u32,
    has_warned: bool,
}

impl Backoff {
    /// No failure yet. The retry settings of `config` apply.
    pub fn new(config: &Config) -> Self {
        Self {
            first_pause: config.retry_backoff,
            timeout: config.retry_timeout,
            max_retries: config.max_retries,
            failing_since: None,
            retries: 0,
            has_warned: false,
        }
    }

    /// How long to pause after `error`, or the error itself if there is to be no other try.
    pub(crate) fn pause_after(&mut self, error: Error) -> Result<Duration> {
        let failing_for = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        if !error.is_retriable() || failing_for >= self.timeout || self.retries >= self.max_retries
        {
            return Err(error);
        }
        if failing_for >= WARN_AFTER && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("{error}; trying again");
        }
        let doubled = self.first_pause.saturating_mul(2_u32.saturating_pow(self.retries));
        self.retries += 1;
        // Jitter keeps the clients of a broker that has come back from arriving all at once.
        let pause = doubled.min(LONGEST_PAUSE.max(self.first_pause));
        Ok(pause.mul_f64(0.8 + fastrand::f64() / 5.0))
    }

    /// Pauses after `error`, or gives it back if there is to be no other try.
    pub async fn wait_after(&mut self, error: Error) -> Result<()> {
        tokio::time::sleep(self.pause_after(error)?).await;
        Ok(())
    }

    /// Ends the run of failures.
    pub fn succeeded(&mut self) {
        (self.failing_since, self.retries, self.has_warned) = (None, 0, false);
    }
}

/// Repeats `attempt` until it succeeds or the settings say to give up.
pub(crate) async fn retry<T, F: Future<Output = Result<T>>>(
    config: &Config,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let mut backoff = Backoff::new(config);
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => backoff.wait_after(error).await?,
        }
    }
}

#[cfg(test)]
mod tests {
    use kafka_proto::ErrorCode;

    use super::*;

    async fn attempts(config: &Config, code: ErrorCode) -> u32 {
        let mut count = 0;
        let outcome = retry(config, || {
            count += 1;
            std::future::ready(Error::check(code, None, String::new))
        });
        assert_eq!(outcome.await.unwrap_err().code(), Some(code));
        count
    }

    #[tokio::test(start_paused = true)]
    async fn retries_slow_down_and_end_at_the_timeout() {
        let (config, start) = (Config::default(), Instant::now());
        let count = attempts(&config, ErrorCode::NOT_LEADER_OR_FOLLOWER).await;
        assert!((30..50).contains(&count), "{count}");
        assert!((start.elapsed() - config.retry_timeout) <= LONGEST_PAUSE);
    }

    #[tokio::test(start_paused = true)]
    async fn retries_are_counted_and_a_lasting_error_gets_none() {
        let config = Config { max_retries: 2, ..Config::default() };
        assert_eq!(attempts(&config, ErrorCode::NOT_COORDINATOR).await, 3);
        assert_eq!(attempts(&config, ErrorCode::INVALID_CONFIG).await, 1);
    }
}
