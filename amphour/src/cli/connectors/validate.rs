//! `amphour connectors validate`: checks connector files without connecting to anything.

use std::io::{self, Write};
use std::path::PathBuf;

use amps_proto::Uri;
use bridge::config::{
    BookmarkStore, ConnectorConfig, Environment, Settings, SinkConfig, SourceConfig, Subscription,
    Topics, check_files,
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
            let _ = say(format_args!("{}: ok: {}", file.display(), summary(&checked.config)));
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
fn summary(config: &ConnectorConfig) -> String {
    let (what, tasks) = match config {
        ConnectorConfig::Source(config) => (source_summary(config), config.tasks),
        ConnectorConfig::Sink(config) => (sink_summary(config), config.tasks),
    };
    if tasks == 1 { what } else { format!("{what}, in {tasks} tasks") }
}

fn servers(uris: &[Uri]) -> String {
    uris.iter().map(Uri::address).collect::<Vec<_>>().join(" or ")
}

fn sink_summary(config: &SinkConfig) -> String {
    let (from, to) = match &config.topics {
        Topics::Named(names) => {
            let mut targets: Vec<_> =
                names.iter().map(|it| format!("{:?}", config.route(it))).collect();
            targets.dedup();
            (names.join(", "), targets.join(", "))
        }
        Topics::Matching(pattern, _) => {
            let to = match config.use_topic_header {
                true => "topics named after them".to_owned(),
                false => format!("{:?}", config.amps_topic),
            };
            (format!("the topics that match {pattern:?}"), to)
        }
    };
    format!("{:?} publishes {from} to {to} at {}", config.name, servers(&config.uris))
}

fn source_summary(config: &SourceConfig) -> String {
    let how = match &config.subscription {
        Subscription::Bookmark(bookmark) if bookmark.store == BookmarkStore::Memory => {
            "from a bookmark that a restart forgets"
        }
        Subscription::Bookmark(_) => "from a stored bookmark",
        Subscription::Queue(_) => "as a queue",
        Subscription::Plain if config.command.has_snapshot() => "from a snapshot",
        Subscription::Plain => "only while connected",
    };
    format!("{:?} reads {:?} at {} {how}", config.name, config.amps_topic, servers(&config.uris))
}
