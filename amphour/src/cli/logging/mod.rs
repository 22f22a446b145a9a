//! The log: one line on standard error for each event, as text or as JSON.

mod line;
mod throttle;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::time::Instant;

use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use self::line::{Line, Style};
use self::throttle::Throttle;

static STYLE: OnceLock<Style> = OnceLock::new();

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// The time, the level and the message
    #[default]
    Text,
    /// An object on each line, with time, level, target and message
    Json,
}

/// `AMPHOUR_LOG` chooses what is logged: a level such as `debug`, or `warn,bridge=debug`.
pub(super) fn start(format: Format) {
    let wanted = std::env::var_os("AMPHOUR_LOG").unwrap_or_default();
    let wanted = wanted.to_string_lossy();
    let filter = parse_filter(&wanted);
    let is_understood = filter.is_some();
    let filter = filter.unwrap_or_else(|| Targets::new().with_default(Level::INFO));

    // Whoever asks for detail wants every line.
    let mut levels = filter.iter().map(|(_, level)| level).chain(filter.default_level());
    let throttle = levels.all(|level| level <= Level::INFO).then(Mutex::default);
    let style = *STYLE.get_or_init(|| Style {
        format,
        colour: io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
        journal: is_journal(),
    });
    let subscriber = tracing_subscriber::registry().with(Lines { style, throttle }).with(filter);
    tracing::subscriber::set_global_default(subscriber).expect("logging starts once");

    // A panic's message may quote a client, and must not break the form of the log.
    std::panic::set_hook(Box::new(move |panic| {
        let thread = std::thread::current();
        let mut message = format!("thread {} {panic}", thread.name().unwrap_or("with no name"));
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            message += &format!("\n{backtrace}");
        }
        write(&Line::new(Level::ERROR, "panic", message), style);
    }));
    if !is_understood {
        tracing::warn!(
            "AMPHOUR_LOG={wanted} is ignored; give a level (off, error, warn, info, debug or \
             trace), or several as in warn,bridge=debug"
        );
    }
}

/// Logs why the command ends, whatever the filter, if the log is read by a program. If not, it
/// gives `false`.
pub(super) fn report_to_collector(message: &str) -> bool {
    let style = STYLE.get().filter(|style| style.format == Format::Json || style.journal);
    style.map(|&style| write(&Line::new(Level::ERROR, "amphour", message.into()), style)).is_some()
}

/// `Targets` would take a mistyped level for the name of a module, and log nothing at all.
fn parse_filter(text: &str) -> Option<Targets> {
    let mut parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
    parts.try_fold(Targets::new().with_default(Level::INFO), |filter, part| {
        Some(match part.split_once('=') {
            Some((_, "")) => return None,
            Some((target, level)) => filter.with_target(target, level.parse::<LevelFilter>().ok()?),
            None => filter.with_default(part.parse::<LevelFilter>().ok()?),
        })
    })
}

/// systemd names its journal's socket in the environment, which a redirected child inherits too.
fn is_journal() -> bool {
    std::env::var("JOURNAL_STREAM").is_ok_and(|journal| {
        let ours = rustix::fs::fstat(io::stderr());
        ours.is_ok_and(|ours| journal == format!("{}:{}", ours.st_dev, ours.st_ino))
    })
}

struct Lines {
    style: Style,
    throttle: Option<Mutex<Throttle<tracing::callsite::Identifier>>>,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line::of(event);
        let site = event.metadata().callsite();
        let admit =
            |throttle: &Mutex<Throttle<_>>| throttle.lock().admit(site, &mut line, Instant::now());
        if self.throttle.as_ref().is_none_or(admit) {
            write(&line, self.style);
        }
    }
}

fn write(line: &Line, style: Style) {
    // One write, so that lines do not mix. If nobody reads them any more, the work goes on.
    let _ = io::stderr().write_all(line.render(style, jiff::Timestamp::now()).as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_a_level_and_exceptions_to_it() {
        let lowest = |text: &str, target: &str| {
            let filter = parse_filter(text)?;
            let levels = [Level::TRACE, Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR];
            Some(levels.into_iter().find(|level| filter.would_enable(target, level)))
        };
        assert_eq!(lowest("", "broker"), Some(Some(Level::INFO)));
        assert_eq!(lowest("off", "broker"), Some(None));
        assert_eq!(lowest("WARN, bridge=debug", "bridge::source"), Some(Some(Level::DEBUG)));
        assert_eq!(lowest("WARN, bridge=debug", "broker"), Some(Some(Level::WARN)));
        assert_eq!(lowest("bridge=debug", "broker"), Some(Some(Level::INFO)));
        for mistake in ["verbose", "bridge=", "bridge=loud"] {
            assert_eq!(lowest(mistake, "broker"), None, "{mistake}");
        }
    }
}
