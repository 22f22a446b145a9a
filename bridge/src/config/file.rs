//! The three shapes of a connector file: `{"name":…,"config":{…}}`, flat JSON and `.properties`.

use std::fmt;
use std::io::ErrorKind;
use std::path::Path;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Problem, Problems, Settings, TargetState, keys};

/// The largest connector file or REST body.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// The most keys in one connector. It bounds the work of finding their lines and near misses.
pub(super) const MAX_KEYS: usize = 1000;

impl Settings {
    /// Reads a connector file of any shape, whatever its extension. Whoever names a file is
    /// trusted with placeholders and with a `bookmarkLog` anywhere.
    pub fn read_file(path: &Path) -> Result<Self, Problems> {
        let read = || {
            let bytes = read_bounded(path).map_err(|cause| Problem::error(None, None, cause))?;
            let text = decode(&bytes)?;
            if is_meant_as_json(&text) { from_json(&text) } else { from_properties(&text) }
        };
        let settings = read().map_err(|problem| Problems::new(Some(path), vec![problem]))?;
        if settings.pairs().any(|(key, value)| super::secrets::redact(key, value) != value) {
            security::warn_if_public(path);
        }
        Ok(Self { file: Some(path.to_owned()), ..settings })
    }

    /// Reads the body of a REST call, in either shape of JSON.
    pub fn from_json(body: &[u8]) -> Result<Self, Problems> {
        decode(body)
            .and_then(|text| from_json(&text))
            .map_err(|problem| Problems::new(None, vec![problem]))
    }
}

pub(super) fn read_bounded(path: &Path) -> Result<Vec<u8>, String> {
    platform::read_small_file(path, MAX_FILE_BYTES).map_err(|error| match error.kind() {
        ErrorKind::FileTooLarge => {
            "the file is larger than the limit of 1 MiB; check that it is the right one".to_owned()
        }
        _ => format!("cannot read the file: {error}; check its path and permissions"),
    })
}

fn decode(bytes: &[u8]) -> Result<String, Problem> {
    let text = properties::decode_text(bytes).map_err(|error| Problem::error(None, None, error))?;
    if text.trim().is_empty() {
        let message = r#"it is empty; a connector looks like {"name": "...", "config": {...}}"#;
        return Err(Problem::error(None, None, message));
    }
    Ok(text)
}

/// Almost any text passes for `.properties`, so broken JSON would get a page of unknown keys
/// instead of the line of its fault. No key starts with one of these characters.
fn is_meant_as_json(text: &str) -> bool {
    let mut lines = text.split(['\r', '\n']).map(str::trim_start);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '!']));
    first.is_some_and(|line| line.starts_with(['{', '[', '/', '"', '`']))
}

pub(super) fn too_many_keys() -> Problem {
    Problem::error(
        None,
        None,
        format!("it has more than {MAX_KEYS} keys; check that it describes a connector"),
    )
}

fn from_properties(text: &str) -> Result<Settings, Problem> {
    let mut settings = Settings::default();
    for (index, entry) in properties::entries(text).enumerate() {
        match entry {
            _ if index == MAX_KEYS => return Err(too_many_keys()),
            Ok(properties::Entry { key, value, line, .. }) => {
                if matches!(value.trim().as_bytes(), [b'"', .., b'"']) {
                    let message = "keeps its quotes, since this is not JSON; remove them unless they are meant";
                    settings.problems.push(Problem::warning(Some(line), Some(&key), message));
                }
                settings.read_entry(&key, Some(value), line);
            }
            Err(properties::Error::BadEscape { line }) => {
                let message = r"\u must be followed by the four hex digits of a character; write a backslash as \\";
                settings.problems.push(Problem::error(Some(line), None, message));
            }
            Err(error) => return Err(Problem::error(None, None, error)),
        }
    }
    Ok(settings)
}

fn from_json(text: &str) -> Result<Settings, Problem> {
    // A file pasted from a web page may be indented with spaces that JSON does not know.
    let text = &plain_spaces_outside_strings(text);
    let root: &RawValue = serde_json::from_str(text).map_err(|error| {
        let hint = "JSON needs straight double quotes, a comma between entries but not after the last, \
                    \\\\ for a backslash, and no comments";
        Problem::error(Some(error.line()), None, format!("this is not JSON: {error}; {hint}"))
    })?;
    let mut reader = JsonReader { text, settings: Settings::default() };
    let outer = reader.members(root)?;
    match outer.iter().rfind(|(key, value)| key.trim() == "config" && value.get().starts_with('{'))
    {
        Some((_, config)) => {
            reader.read_entries(&reader.members(config)?);
            reader.read_envelope(&outer);
        }
        None => reader.read_entries(&outer),
    }
    Ok(reader.settings)
}

fn plain_spaces_outside_strings(text: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let plain = |c: char| {
        in_string ^= c == '"' && !escaped;
        escaped = in_string && c == '\\' && !escaped;
        if !in_string && !c.is_ascii() && c.is_whitespace() { ' ' } else { c }
    };
    text.chars().map(plain).collect()
}

/// Values stay slices of the text, which gives their lines and keeps numbers as they were written.
struct JsonReader<'a> {
    text: &'a str,
    settings: Settings,
}

type Member<'a> = (String, &'a RawValue);

impl<'a> JsonReader<'a> {
    fn line(&self, value: &RawValue) -> usize {
        let offset = value.get().as_ptr().addr() - self.text.as_ptr().addr();
        1 + memchr::memchr_iter(b'\n', &self.text.as_bytes()[..offset]).count()
    }

    fn members(&self, object: &'a RawValue) -> Result<Vec<Member<'a>>, Problem> {
        // Serde's message for a value of the wrong type would quote it.
        let Members(members) = serde_json::from_str(object.get()).map_err(|_| {
            let message = r#"this is not one JSON object; a connector looks like {"name": "...", "config": {...}}"#;
            Problem::error(Some(self.line(object)), None, message)
        })?;
        if members.len() > MAX_KEYS { Err(too_many_keys()) } else { Ok(members) }
    }

    fn fail(&mut self, key: &str, value: &RawValue, message: impl fmt::Display) {
        self.settings.problems.push(Problem::error(Some(self.line(value)), Some(key), message));
    }

    fn scalar(&mut self, key: &str, value: &RawValue) -> Option<String> {
        let fault = match value.get() {
            "null" => return None,
            json if json.starts_with('"') => match serde_json::from_str(json) {
                Ok(text) => return Some(text),
                Err(_) => {
                    r"has a \u escape that is half of a character; write the character itself"
                }
            },
            json if json.starts_with('[') => {
                r#"is a JSON array; write a list as one string, as in "a,b""#
            }
            json if json.starts_with('{') => {
                r#"is a JSON object; write each of its keys in full, as in "a.b": "c""#
            }
            number_or_boolean => return Some(number_or_boolean.to_owned()),
        };
        self.fail(key, value, fault);
        None
    }

    fn read_entries(&mut self, members: &[Member<'a>]) {
        for (key, value) in members {
            let text = self.scalar(key.trim(), value);
            self.settings.read_entry(key, text, self.line(value));
        }
    }

    fn read_envelope(&mut self, members: &[Member<'a>]) {
        for (key, value) in members {
            match key.trim() {
                "name" => self.read_name(value),
                "initial_state" => self.read_initial_state(value),
                // The last two are there in a file saved from Connect's GET /connectors/NAME.
                "config" | "tasks" | "type" => {}
                key => self.fail(
                    key,
                    value,
                    r#"stands outside "config"; move it inside, or remove it"#,
                ),
            }
        }
    }

    fn read_name(&mut self, value: &RawValue) {
        let key = keys::NAME.name;
        let Some(name) = self.scalar(key, value) else { return };
        if self.settings.get(key).is_some_and(|inner| inner.trim() != name.trim()) {
            let message = format!(
                "is {name:?} here but {:?} in \"config\"; remove one of them",
                self.settings.name()
            );
            self.fail(key, value, message);
        }
        self.settings.entries.remove(key);
        self.settings.read_entry(key, Some(name), self.line(value));
    }

    fn read_initial_state(&mut self, value: &RawValue) {
        let state =
            self.scalar("initial_state", value).map(|state| state.trim().to_ascii_uppercase());
        self.settings.initial_state = match state.as_deref() {
            None | Some("RUNNING") => TargetState::Running,
            Some("PAUSED") => TargetState::Paused,
            Some("STOPPED") => TargetState::Stopped,
            Some(_) => {
                return self.fail("initial_state", value, "must be RUNNING, PAUSED or STOPPED");
            }
        };
    }
}

/// The members of an object in their order, repeats included, up to one past the limit.
struct Members<'a>(Vec<Member<'a>>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            if self.0.len() <= MAX_KEYS {
                self.0.push(member);
            }
        }
        Ok(self)
    }
}
