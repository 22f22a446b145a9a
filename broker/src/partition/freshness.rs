//! Which of a partition's records are so new that the page cache must still have them.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Writes are remembered in two spans, each at most this long. It is real time, whatever the
/// broker's clock says, because the kernel goes by that.
const SPAN: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Freshness(Mutex<Option<Spans>>);

#[derive(Debug)]
struct Spans {
    /// When the later span began.
    since: Instant,
    /// The first offset of each.
    starts: [i64; 2],
}

impl Freshness {
    pub(super) fn note_write(&self, offset: i64, now: Instant) {
        let mut spans = self.0.lock();
        let earlier = match &*spans {
            Some(last) if now < last.since + SPAN => return,
            Some(last) if now < last.since + 2 * SPAN => last.starts[1],
            _ => offset,
        };
        *spans = Some(Spans { since: now, starts: [earlier, offset] });
    }

    pub(super) fn covers(&self, offset: i64, now: Instant) -> bool {
        let spans = self.0.lock();
        spans.as_ref().is_some_and(|last| last.starts[0] <= offset && now < last.since + 2 * SPAN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_fresh_for_at_least_one_span_and_at_most_four() {
        let (freshness, start) = (Freshness::default(), Instant::now());
        let at = |tenths: u32| start + SPAN * tenths / 10;
        assert!(!freshness.covers(0, start));
        for (offset, tenths) in [(10, 0), (20, 9), (30, 11)] {
            freshness.note_write(offset, at(tenths));
        }
        assert!(!freshness.covers(9, at(19)) && freshness.covers(10, at(19)));
        freshness.note_write(40, at(22));
        assert!(!freshness.covers(29, at(22)) && freshness.covers(30, at(41)));
        assert!(!freshness.covers(40, at(42)));
        freshness.note_write(50, at(42));
        assert!(!freshness.covers(49, at(42)) && freshness.covers(50, at(42)));
    }
}
