//! `amphour connectors validate`: checks connector files without connecting to anything.

use std::io::{self, Write};
use std::path::PathBuf;

use bridge::config::{
    BookmarkStore, Environment, Settings, SourceConfig, Subscription, check_files,
};

use crate::cli::Failure;
use crate::cli::output::{safe_lines, say};

pub(super) fn validate(files: &[PathBuf], environment: &Environment) -> Result<(), Failure> {
    // A reader that has gone away must not change the exit status, which is the verdict.
    let mut err = io::stderr();
    let mut valid = Vec::new();
    for file in files {
        let outcome = Settings::read_file(file).and_then(|settings| settings.check(environment));
        let problems =
            outcome.as_ref().map_or_else(|problems| problems, |checked| &checked.warnings);
        if !problems.is_empty() {
            let _ = writeln!(err, "{}", safe_lines(problems));
        }
        if let Ok(checked) = outcome {
            let _ = say(format_args!("{}: ok: {}", file.display(), summary(&checked.source)));
            valid.push(file);
        }
    }
    // Only a warning, since the files may well be meant for different processes.
    if let Err(conflicts) = check_files(&valid, environment) {
        let conflicts = safe_lines(conflicts);
        let _ =
            writeln!(err, "warning: one amphour cannot serve these files together:\n{conflicts}");
    }
    match files.len() - valid.len() {
        0 => Ok(()),
        invalid => {
            Err(Failure::usage(format!("{invalid} of {} connector files cannot run", files.len())))
        }
    }
}

/// What the file asks for, in words, so that a key that was left out shows.
fn summary(config: &SourceConfig) -> String {
    let how = match &config.subscription {
        Subscription::Bookmark(bookmark) if bookmark.store == BookmarkStore::Memory => {
            "from a bookmark that a restart forgets"
        }
        Subscription::Bookmark(_) => "from a stored bookmark",
        Subscription::Queue(_) => "as a queue",
        Subscription::Plain if config.command.has_snapshot() => "from a snapshot",
        Subscription::Plain => "only while connected",
    };
    let servers: Vec<_> = config.uris.iter().map(|uri| uri.address()).collect();
    let tasks =
        if config.tasks == 1 { String::new() } else { format!(", in {} tasks", config.tasks) };
    format!(
        "{:?} reads {:?} at {} {how}{tasks}",
        config.name,
        config.amps_topic,
        servers.join(" or ")
    )
}
