//! The `rate` option, which slows a replay down.

use std::time::Duration;

use amps_proto::{Options, Timestamp, parse_interval};

use super::topic::Record;
use super::{Refusal, TICK};

#[derive(Debug, Clone, Copy)]
enum Unit {
    Messages,
    Bytes,
    /// A multiple of the pace at which the messages were published.
    Original,
}

#[derive(Debug)]
pub(super) struct Pace {
    per_second: f64,
    unit: Unit,
    max_gap: Duration,
    /// When the previous message was due, in microseconds, and the message itself.
    previous: Option<(f64, Timestamp, usize)>,
}

impl Pace {
    pub(super) fn from_options(options: &Options) -> Result<Option<Self>, Refusal> {
        let Some(rate) = options.get("rate") else { return Ok(None) };
        let (number, unit) =
            rate.split_at(rate.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(rate.len()));
        let (scale, unit) = match unit.to_ascii_uppercase().as_str() {
            "" => (1.0, Unit::Messages),
            "KB" => (1e3, Unit::Bytes),
            "MB" => (1e6, Unit::Bytes),
            "GB" => (1e9, Unit::Bytes),
            "X" => (1.0, Unit::Original),
            _ => return Err("invalid options"),
        };
        let number =
            number.parse::<f64>().ok().filter(|&number| number > 0.0).ok_or("invalid options")?;
        let max_gap = options
            .get("rate_max_gap")
            .map_or(Some(Duration::MAX), parse_interval)
            .ok_or("invalid options")?;
        Ok(Some(Self { per_second: number * scale, unit, max_gap, previous: None }))
    }

    /// Whether `record` may go now. If so, it is counted as sent.
    pub(super) fn admits(&mut self, record: &Record, now: Timestamp) -> bool {
        let now = now.unix_micros() as f64;
        let due = self.previous.map_or(now, |(due, time, bytes)| {
            let cost_micros = match self.unit {
                Unit::Messages => 1e6,
                Unit::Bytes => 1e6 * bytes as f64,
                Unit::Original => (record.time.unix_micros() - time.unix_micros()) as f64,
            };
            due + (cost_micros / self.per_second).min(self.max_gap.as_micros() as f64)
        });
        if due <= now {
            // Time lost between ticks is made up, but a long lull does not earn a burst.
            let earliest = now - 10.0 * TICK.as_micros() as f64;
            self.previous = Some((due.max(earliest), record.time, record.body.len()));
        }
        due <= now
    }
}
