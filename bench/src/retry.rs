//! Waiting for a server.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// How long a server may make no progress.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Tries until it works. The pause is a hundredth of the time so far: short enough not to show in
/// a start that takes milliseconds, long enough not to hinder one that takes seconds.
pub(crate) fn retry<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(_) if started.elapsed() < PATIENCE => {
                std::thread::sleep((started.elapsed() / 100).min(Duration::from_millis(50)));
            }
            outcome => return outcome.with_context(|| format!("gave up waiting for {what}")),
        }
    }
}
