//! How a command ends when it cannot do its job.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use platform::escaped;

use super::output::safe_lines;

/// One message and an exit status. `?` turns any error into a failure with status 1.
#[derive(Debug)]
pub(crate) struct Failure {
    error: anyhow::Error,
    status: u8,
}

impl Failure {
    /// The command line or a configuration file is wrong: status 2.
    pub(crate) fn usage(message: impl Display) -> Self {
        Self { error: anyhow::anyhow!("{message:#}"), status: 2 }
    }

    /// One failure for all of these, if there are any.
    pub(crate) fn of_all(problems: impl IntoIterator<Item: Display>) -> Result<(), Self> {
        let lines: Vec<_> =
            problems.into_iter().map(|p| escaped(&p.to_string()).to_string()).collect();
        if lines.is_empty() { Ok(()) } else { Err(anyhow::anyhow!(lines.join("\nerror: ")).into()) }
    }

    pub(crate) fn report(self) -> ExitCode {
        // The reader of our output has all it wants, as in `amphour log dump DIR | head`.
        if self.error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        // Many errors quote their cause already, and once is enough.
        let mut message = self.error.to_string();
        for cause in self.error.chain().skip(1).map(ToString::to_string) {
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        if !super::logging::report_to_collector(&message) {
            // Our own messages may have several lines. A broker's words get one.
            let message = match self.error.is::<kafka_client::Error>() {
                true => escaped(&message).to_string(),
                false => safe_lines(message),
            };
            let _ = writeln!(io::stderr(), "error: {message}");
        }
        ExitCode::from(self.status)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { error: error.into(), status: 1 }
    }
}
