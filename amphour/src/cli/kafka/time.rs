//! Times on the command line. Each comes to milliseconds since 1970.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};

/// As milliseconds this is in 1973, and as seconds in the year 5138.
const LEAST_TIMESTAMP: i64 = 100_000_000_000;

pub(super) fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

/// A date with or without a time. As in Kafka's tools, it is UTC unless it gives its offset.
pub(super) fn datetime(text: &str) -> Result<i64, &'static str> {
    // The parser takes a zone's name in brackets, and would pass over it.
    if text.contains('[') && text.parse::<Timestamp>().is_err() {
        return Err("give the zone as an offset, as in 2025-01-02T03:04:05-05:00");
    }
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?);
    let time = text.parse::<Timestamp>().or_else(in_utc);
    time.map(Timestamp::as_millisecond).map_err(|_| "write it as in 2025-01-02T03:04:05.000")
}

/// So long ago, written as `PT10M` or as `10m`.
pub(super) fn ago(text: &str) -> Result<i64, &'static str> {
    let span = text.parse::<Span>();
    match span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())) {
        // `10m ago` reads as a negative span, and means the same. `09:30:00` reads as a span too,
        // but whoever writes that means a time of day.
        Ok(length) if !text.starts_with('-') && !text.contains(':') => {
            Ok(now() - length.abs().as_millis() as i64)
        }
        _ => Err("write it as in PT1H30M or 1h30m, in days or smaller units"),
    }
}

/// Either of those, or a record's timestamp.
pub(super) fn any(text: &str) -> Result<i64, &'static str> {
    let time = match text.parse::<i64>() {
        // A smaller number is meant as seconds, a date or an age, and would quietly read everything.
        Ok(ms) => (ms == 0 || ms >= LEAST_TIMESTAMP).then_some(ms),
        Err(_) => datetime(text).or_else(|_| ago(text)).ok(),
    };
    time.ok_or(
        "write a time as in 2025-01-02T03:04:05 or 2025-01-02T03:04:05-05:00, an age as in 10m, \
         or milliseconds since 1970 as in 1735787045000",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_utc_unless_it_says_otherwise() {
        for text in [
            "2025-01-02T03:04:05.000",
            "2025-01-02 03:04:05",
            "2025-01-02T03:04:05Z",
            "2025-01-02T05:04:05.000+02:00",
            "1735787045000",
        ] {
            assert_eq!(any(text), Ok(1_735_787_045_000), "{text}");
        }
        assert_eq!(any("2025-01-02"), Ok(1_735_776_000_000));
    }

    #[test]
    fn an_age_counts_back_from_now() {
        for text in ["P1DT2H", "26h", "1d 2h ago"] {
            let (before, then, after) = (now(), any(text).unwrap(), now());
            assert!((before..=after).contains(&(then + 26 * 3_600_000)), "{text}");
        }
        for bad in ["", "yesterday", "-5", "-PT1H", "P1M", "2025-13-01"] {
            assert!(any(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn what_would_be_read_as_another_time_than_was_meant_is_refused() {
        for bad in ["09:30:00", "1735787045", "20250102", "10", "2025-01-02T03:04[Asia/Tokyo]"] {
            assert!(any(bad).is_err(), "{bad}");
        }
        assert_eq!(any("2025-01-02T12:04:05+09:00[Asia/Tokyo]"), Ok(1_735_787_045_000));
        assert_eq!(any("0"), Ok(0));
    }
}
