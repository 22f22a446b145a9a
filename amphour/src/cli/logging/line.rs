//! What one event looks like in the log.
//!
//! Messages quote clients, so all escaping is done here, where no caller can forget it.

use std::fmt::{self, Write};

use jiff::Timestamp;
use platform::escaped;
use tracing::field::Field;
use tracing::{Event, Level};

use super::Format;
use crate::cli::output::safe_json;

/// Even with every byte escaped, a line stays within the 48 KiB at which the journal splits it.
const MAX_MESSAGE_BYTES: usize = 8000;

#[derive(Debug, Clone, Copy)]
pub(super) struct Style {
    pub(super) format: Format,
    pub(super) colour: bool,
    /// The reader is systemd's journal, which keeps the time and the level apart from the text.
    pub(super) journal: bool,
}

#[derive(Debug)]
pub(super) struct Line {
    pub(super) level: Level,
    target: &'static str,
    pub(super) message: String,
}

impl Line {
    pub(super) fn new(level: Level, target: &'static str, mut message: String) -> Self {
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push_str("...");
        }
        Self { level, target, message }
    }

    pub(super) fn of(event: &Event<'_>) -> Self {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        Self::new(*event.metadata().level(), event.metadata().target(), message)
    }

    pub(super) fn render(&self, style: Style, time: Timestamp) -> String {
        let Self { level, target, message } = self;
        let (syslog_priority, colour) = match *level {
            Level::ERROR => (3, 31),
            Level::WARN => (4, 33),
            Level::INFO => (6, 32),
            _ => (7, 34),
        };
        let text = escaped(message);
        let line = match style.format {
            Format::Json => format!(
                r#"{{"time":"{time:.6}","level":"{level}","target":{},"message":{}}}"#,
                json_string(target),
                json_string(message)
            ),
            Format::Text if style.journal => text.to_string(),
            Format::Text if style.colour => {
                format!("\x1b[2m{time:.6}\x1b[0m \x1b[{colour}m{level:>5}\x1b[0m {text}")
            }
            Format::Text => format!("{time:.6} {level:>5} {text}"),
        };
        if style.journal { format!("<{syslog_priority}>{line}\n") } else { line + "\n" }
    }
}

fn json_string(text: &str) -> String {
    safe_json(&serde_json::Value::from(text).to_string()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\r\n<0>\u{9b}\u{202e}\u{e0041}\x7f\"é";

    fn render(format: Format, journal: bool, message: &str) -> String {
        let style = Style { format, colour: false, journal };
        Line::new(Level::WARN, "broker", message.into()).render(style, Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn text_shows_controls_as_escapes() {
        let shown = r#"a\x1b[2J\r\n<0>\u{9b}\u{202e}\u{e0041}\x7f"é"#;
        let line = format!("1970-01-01T00:00:00.000000Z  WARN {shown}\n");
        assert_eq!(render(Format::Text, false, HOSTILE), line);
        assert_eq!(render(Format::Text, true, HOSTILE), format!("<4>{shown}\n"));
    }

    #[test]
    fn json_has_the_exact_message_and_no_raw_control() {
        let line = render(Format::Json, false, HOSTILE);
        assert!(!line.strip_suffix('\n').unwrap().contains(platform::drives_terminal), "{line:?}");
        let expected = serde_json::json!({
            "time": "1970-01-01T00:00:00.000000Z",
            "level": "WARN",
            "target": "broker",
            "message": HOSTILE,
        });
        assert_eq!(serde_json::from_str::<serde_json::Value>(&line).unwrap(), expected);
    }

    #[test]
    fn the_journal_never_splits_a_line() {
        for format in [Format::Text, Format::Json] {
            for unit in ["\0", "\u{9b}", "€"] {
                assert!(render(format, true, &unit.repeat(1 << 16)).len() < 48 << 10);
            }
        }
    }
}
