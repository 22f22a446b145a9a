//! `--exit-with-parent`.
//!
//! Linux can signal a child when its parent ends, but it means the *thread* that started the
//! child, and test runners retire threads all the time. The parent's id changes only when the whole
//! process has gone, on every Unix, so we watch that.

use std::time::Duration;

use rustix::process::getppid;

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// Stop when the process that started this one ends, even if it is killed
    #[arg(long, env = "AMPHOUR_EXIT_WITH_PARENT", value_parser = clap::builder::BoolishValueParser::new())]
    exit_with_parent: bool,
}

impl Args {
    /// Resolves once the parent has ended, if that was asked for. The parent is the one at the time
    /// of the call, so call it first of all.
    pub(super) fn orphaned(&self) -> impl Future<Output = ()> + use<> {
        let parent = self.exit_with_parent.then(getppid);
        async move {
            let Some(parent) = parent else { return std::future::pending().await };
            while getppid() == parent {
                tokio::time::sleep(POLL).await;
            }
            tracing::info!("the parent process has ended");
        }
    }
}
