//! What two connectors of one process must not share.

use std::path::{Path, PathBuf};

use amps_proto::Uri;

use super::{
    BookmarkConfig, BookmarkStore, Checked, ConnectorConfig, Environment, Problem, Problems,
    Settings, Subscription, keys,
};

/// Connector files that cannot be run. It displays the problems of all of them, one on each line.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
pub struct FilesError(Vec<Problems>);

/// Reads and checks the connector files of one process, each alone and against the others.
pub fn check_files(
    paths: &[impl AsRef<Path>],
    environment: &Environment,
) -> Result<Vec<Checked>, FilesError> {
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    for path in paths {
        let checked =
            Settings::read_file(path.as_ref()).and_then(|settings| settings.check(environment));
        match checked.and_then(|checked| checked.check_against(&good).map(|()| checked)) {
            Ok(checked) => good.push(checked),
            Err(problems) => bad.push(problems),
        }
    }
    if bad.is_empty() { Ok(good) } else { Err(FilesError(bad)) }
}

impl Checked {
    /// Refuses to share a name, a bookmark log, a group, or a client name on a server.
    pub(crate) fn check_against<'a>(
        &self,
        others: impl IntoIterator<Item = &'a Self>,
    ) -> Result<(), Problems> {
        let mut problems = Vec::new();
        for other in others {
            let (ours, theirs) = (&self.config, &other.config);
            let name = other.settings.name();
            let owner = match other.settings.file() {
                Some(file) => format!("the connector {name:?} in {}", file.display()),
                None => format!("the connector {name:?}"),
            };
            let mut refuse = |key: &str, harm: &str| {
                let message = format!("is also used by {owner}, and {harm}; give each its own");
                problems.push(Problem::error(self.settings.line(key), Some(key), message));
            };
            if self.settings.name() == name {
                refuse(keys::NAME.name, "positions are stored under it");
            }
            if log_path(ours).is_some_and(|path| Some(path) == log_path(theirs)) {
                refuse(keys::BOOKMARK_LOG.name, "each would overwrite the other's position");
            }
            if ours
                .sink()
                .zip(theirs.sink())
                .is_some_and(|(a, b)| a.group == b.group && a.name != b.name)
            {
                refuse(keys::sink::GROUP.name, "each would overwrite the other's offsets");
            }
            let ((our_client, our_uris), (their_client, their_uris)) =
                (ours.logon(), theirs.logon());
            let shares_server =
                our_uris.iter().any(|a| their_uris.iter().any(|b| is_same_server(a, b)));
            if our_client == their_client && shares_server {
                refuse(
                    keys::CLIENT_NAME.name,
                    "on one AMPS server each would evict the other for ever",
                );
            }
        }
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Problems::new(self.settings.file(), problems))
        }
    }
}

/// The log's path, through any links to its directory.
fn log_path(config: &ConnectorConfig) -> Option<PathBuf> {
    let Subscription::Bookmark(BookmarkConfig { store: BookmarkStore::Logged(log), .. }) =
        &config.source()?.subscription
    else {
        return None;
    };
    let real = |ancestor: &Path| {
        Some(ancestor.canonicalize().ok()?.join(log.path.strip_prefix(ancestor).ok()?))
    };
    Some(log.path.ancestors().skip(1).find_map(real).unwrap_or_else(|| log.path.clone()))
}

/// As far as can be told without asking DNS, whose answer may change.
fn is_same_server(a: &Uri, b: &Uri) -> bool {
    let is_local = |host: &str| {
        ["localhost", "127.0.0.1", "::1"].iter().any(|name| host.eq_ignore_ascii_case(name))
    };
    a.port == b.port
        && (a.host.eq_ignore_ascii_case(&b.host) || is_local(&a.host) && is_local(&b.host))
}
