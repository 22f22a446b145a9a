//! What a command says when no server answers it.

use std::fmt::Display;
use std::time::Duration;

use anyhow::anyhow;

use super::Failure;

#[derive(clap::Args)]
pub(super) struct Patience {
    /// How long to wait for the server's first answer, in milliseconds
    #[arg(
        long,
        value_name = "MS",
        env = "AMPHOUR_CONNECT_TIMEOUT",
        default_value_t = 1500,
        value_parser = clap::value_parser!(u32).range(1..),
        help_heading = "Connection"
    )]
    connect_timeout: u32,
}

impl Patience {
    pub(super) fn duration(&self) -> Duration {
        Duration::from_millis(self.connect_timeout.into())
    }

    /// Waits for the first exchange with `server`, which is a phrase such as `broker at HOST:PORT`.
    /// `flag` is the one that names another.
    pub(super) async fn reach<T, E: Display>(
        &self,
        server: &str,
        flag: &str,
        greeting: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        let cause = match tokio::time::timeout(self.duration(), greeting).await {
            Ok(Ok(reached)) => return Ok(reached),
            Ok(Err(cause)) => cause.to_string(),
            Err(_) => format!(
                "no answer within {} ms; --connect-timeout allows longer",
                self.connect_timeout
            ),
        };
        let problem = format!("no {server} ({cause})");
        Err(anyhow!(
            "{}\nStart one with `amphour serve`, or try `amphour demo`. To use another, give {flag}.",
            platform::escaped(&problem)
        )
        .into())
    }
}
