mod files;
mod meanings;
mod mistakes;
mod placeholders;
mod sink;
mod tls;

use std::path::{Path, PathBuf};

use super::*;

const BOOKMARK_DIR: &str = "/data/bookmarks";

const MINIMAL: [(&str, &str); 5] = [
    ("name", "orders"),
    ("connector.class", SOURCE_CLASS),
    ("clientName", "bridge"),
    ("uri", "tcp://amps:9007/amps/json"),
    ("ampsTopic", "orders"),
];

const LOGGED: [(&str, &str); 3] =
    [("bookmark", "EPOCH"), ("subscriptionId", "s"), ("bookmarkStoreType", "logged")];

/// The minimal settings with `changes`, as if from REST.
fn settings(changes: &[(&str, &str)]) -> Settings {
    Settings::from_pairs(MINIMAL.iter().chain(changes).copied())
}

fn check(changes: &[(&str, &str)]) -> Result<Checked, Problems> {
    settings(changes).check(&Environment::new(BOOKMARK_DIR))
}

/// What settings mean that draw not even a warning.
#[track_caller]
fn config(changes: &[(&str, &str)]) -> SourceConfig {
    let checked = check(changes).unwrap();
    assert_eq!(checked.warnings.to_string(), "");
    source_of(&checked)
}

#[track_caller]
fn source_of(checked: &Checked) -> SourceConfig {
    checked.config.source().unwrap().clone()
}

/// A directory to write connector files into.
struct Files(tempfile::TempDir);

impl Files {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    /// The minimal settings with `changes` as a `.properties` file, whose lines they start at 6.
    fn connector(&self, name: &str, changes: &[(&str, &str)]) -> PathBuf {
        let is_changed = |key: &str| changes.iter().any(|(changed, _)| *changed == key);
        let kept = MINIMAL.iter().map(|(key, value)| {
            if is_changed(key) { "\n".to_owned() } else { format!("{key}={value}\n") }
        });
        self.write(
            name,
            kept.chain(changes.iter().map(|(key, value)| format!("{key}={value}\n")))
                .collect::<String>(),
        )
    }

    /// The error as the user sees it, less this directory.
    #[track_caller]
    fn error(&self, paths: &[PathBuf]) -> String {
        let error = check_files(paths, &Environment::new(BOOKMARK_DIR)).unwrap_err();
        error.to_string().replace(&format!("{}/", self.0.path().display()), "")
    }
}

#[track_caller]
fn load(path: &Path) -> Checked {
    check_files(&[path], &Environment::new(BOOKMARK_DIR)).unwrap().remove(0)
}

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The key and the default in each row under a heading of the manual, in order.
fn documented_keys(heading: &str) -> Vec<(String, String)> {
    let manual = std::fs::read_to_string(repository("docs/connectors.md")).unwrap();
    let reference = manual.split("\n## ").find(|it| it.lines().next() == Some(heading)).unwrap();
    let cells = |row: &str| {
        let mut cells = row
            .split('|')
            .map(|cell| cell.trim().trim_end_matches(" †").trim_matches('`').to_owned());
        (cells.nth(1).unwrap(), cells.next().unwrap())
    };
    let mut rows: Vec<_> =
        reference.lines().filter(|line| line.starts_with("| `")).map(cells).collect();
    rows.sort();
    rows
}

fn default_in_manual(key: &Key) -> String {
    match key.absent {
        Absent::Required => "required".to_owned(),
        Absent::Unset => String::new(),
        Absent::Means(value) => keys::simple_name(value).to_owned(),
    }
}

#[test]
fn manual_has_a_row_with_the_default_for_every_key_and_for_no_other() {
    let mut expected: Vec<_> =
        SOURCE_KEYS.iter().map(|key| (key.name.to_owned(), default_in_manual(key))).collect();
    let of_router = ROUTER_KEYS.iter().chain([&keys::TRANSFORM_TYPE]);
    expected.extend(
        of_router.map(|key| (format!("transforms.NAME.{}", key.name), default_in_manual(key))),
    );
    expected.push(("topic.creation.default.SETTING".to_owned(), String::new()));
    expected.sort();
    assert_eq!(documented_keys("Keys"), expected);
}

#[test]
fn every_key_of_the_table_is_read() {
    let empty: Vec<_> = SOURCE_KEYS
        .iter()
        .filter(|key| key.absent != Absent::Required)
        .map(|key| (key.name, ""))
        .collect();
    assert_eq!(check(&empty).unwrap().warnings.to_string(), "");
}
