//! A record of the probe's frames that is safe to send to a stranger.

use std::fmt::{self, Write};
use std::time::Instant;

use amps_proto::{Command, Field, Message, Password, Token, visit_header};

const HIDDEN: &str = "****";
/// A busy topic would otherwise fill the trace with deliveries that all look alike.
const FRAMES_PER_CONNECTION: usize = 300;
const LINE_CHARS: usize = 2000;

/// One line for each frame: the time, `>` for sent or `<` for received, the header and the size of
/// the body. It never holds a password or a body.
#[derive(Debug)]
pub struct Trace {
    text: String,
    started: Instant,
    frames: usize,
    password: Option<Password>,
}

impl Default for Trace {
    fn default() -> Self {
        let text =
            format!("{} 1\n# written by amphour {}\n", Self::SIGNATURE, env!("CARGO_PKG_VERSION"));
        Self { text, started: Instant::now(), frames: 0, password: None }
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Trace {
    /// How every trace starts. The version of its format follows.
    pub const SIGNATURE: &str = "amphour-trace";

    pub(super) fn begin_connection(&mut self, uri: &amps_proto::Uri) {
        (self.frames, self.password) = (0, uri.password.clone());
        self.note(&format_args!("connecting to {uri}"));
    }

    pub(super) fn note(&mut self, note: &dyn fmt::Display) {
        let _ = writeln!(self.text, "# {note}");
    }

    /// Text from the server, which could quote the password back or hold terminal codes.
    pub(super) fn scrub(&self, text: &str) -> String {
        let text = self
            .password
            .as_ref()
            .map_or_else(|| text.to_owned(), |secret| text.replace(secret.expose(), HIDDEN));
        text.replace(char::is_control, "\u{fffd}")
    }

    pub(super) fn frame(&mut self, direction: char, frame: &[u8]) {
        self.frames += 1;
        if self.frames == FRAMES_PER_CONNECTION + 1 {
            self.note(&"this connection's later frames are left out");
        } else if self.frames <= FRAMES_PER_CONNECTION {
            let line = self.describe(frame);
            let _ = writeln!(
                self.text,
                "{:8.3} {direction} {line:.LINE_CHARS$}",
                self.started.elapsed().as_secs_f64()
            );
        }
    }

    fn describe(&self, frame: &[u8]) -> String {
        let mut fields = Vec::new();
        let body = visit_header(frame, |name, value| {
            fields.push(format!(
                "\"{}\":{}",
                name.escape_ascii(),
                self.value(Field::from_name(name), value)
            ));
        });
        let (Ok(body), Ok(message)) = (body, Message::parse(frame)) else {
            return format!("{} bytes that do not start with a header", frame.len());
        };
        let mut line = format!("{{{}}}", fields.join(","));
        if !body.is_empty() {
            let _ = write!(line, " + {} bytes", body.len());
        }
        if message.command() == Command::Sow && !body.is_empty() {
            // Only sizes: were the layout not as assumed, a record's "header" would be a body.
            let sizes = message
                .into_records()
                .map(|record| record.map_or("?".to_owned(), |it| it.body().len().to_string()));
            let _ = write!(line, " in records of {}", sizes.collect::<Vec<_>>().join(", "));
        }
        line
    }

    fn value(&self, field: Option<Field>, value: Token<'_>) -> String {
        let secret = self.password.as_ref().map(Password::expose);
        let has_secret = secret
            .is_some_and(|secret| String::from_utf8_lossy(&value.unescaped()).contains(secret));
        match field {
            // There is no knowing what an unknown field holds.
            None => format!("<{} bytes>", value.raw.len()),
            Some(field) if field == Field::Password || has_secret => format!("\"{HIDDEN}\""),
            Some(_) => {
                let quote = if value.quoted { "\"" } else { "" };
                format!("{quote}{}{quote}", self.scrub(&String::from_utf8_lossy(value.raw)))
            }
        }
    }
}
