//! Keeping a fault that repeats from flooding the log.
//!
//! Each place in the code that logs has an allowance of its own, so that a flood from one hides
//! nothing that another has to say.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

use tracing::Level;

use super::line::Line;

/// How many lines may come at once. After that there is one in each [`PACE`].
const BURST: u32 = 100;
const PACE: Duration = Duration::from_secs(10);
/// How long the very same warning or error is not news.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Throttle<Site>(HashMap<Site, Allowance>);

struct Allowance {
    /// When it will be whole again. Each line puts that off by [`PACE`].
    whole_at: Instant,
    /// The hashes of recent messages, oldest first. The allowance bounds their number.
    recent: VecDeque<(Instant, u64)>,
    held_back: u64,
}

impl<Site> Default for Throttle<Site> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<Site: Hash + Eq> Throttle<Site> {
    /// Says whether to write the line, and adds to it what the reader is missing.
    pub(super) fn admit(&mut self, site: Site, line: &mut Line, now: Instant) -> bool {
        let hash = self.0.hasher().hash_one(&line.message);
        let new = || Allowance { whole_at: now, recent: VecDeque::new(), held_back: 0 };
        let allowance = self.0.entry(site).or_insert_with(new);
        while allowance.recent.pop_front_if(|(at, _)| *at + REPEAT_AFTER <= now).is_some() {}

        let is_spent = |whole_at: Instant| whole_at > now + PACE * (BURST - 1);
        let is_repeat = allowance.recent.iter().any(|&(_, earlier)| earlier == hash);
        if is_spent(allowance.whole_at) || (is_repeat && line.level <= Level::WARN) {
            allowance.held_back += 1;
            return false;
        }
        allowance.whole_at = allowance.whole_at.max(now) + PACE;
        allowance.recent.push_back((now, hash));
        match std::mem::take(&mut allowance.held_back) {
            0 if is_spent(allowance.whole_at) => {
                line.message += " (more like it will be held back)"
            }
            0 => {}
            count => line.message += &format!(" (after {count} like it that were held back)"),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is written of events, each a second, a place in the code and a message.
    fn written(level: Level, events: impl Iterator<Item = (u64, u8, String)>) -> Vec<String> {
        let (mut throttle, start) = (Throttle::default(), Instant::now());
        let admit = |(second, site, message)| {
            let mut line = Line::new(level, "", message);
            let now = start + Duration::from_secs(second);
            throttle.admit(site, &mut line, now).then_some(line.message)
        };
        events.filter_map(admit).collect()
    }

    #[test]
    fn one_fault_is_told_once_a_minute_but_one_event_each_time() {
        let events = || (0..=60).map(|second| (second, 0, "full".to_owned()));
        let told = written(Level::ERROR, events());
        assert_eq!(told, ["full", "full (after 59 like it that were held back)"]);
        assert_eq!(written(Level::INFO, events()).len(), 61);
    }

    #[test]
    fn a_flood_slows_to_a_trickle_and_hides_nothing_else() {
        let flood = (0..5000).map(|n| (0, 0, format!("client {n}")));
        let later = [(9, 1, "other"), (9, 0, "early"), (10, 0, "due"), (2000, 0, "calm")];
        let later = later.map(|(second, site, message)| (second, site, message.to_owned()));
        let told = written(Level::WARN, flood.chain(later));
        let expected = [
            "client 98",
            "client 99 (more like it will be held back)",
            "other",
            "due (after 4901 like it that were held back)",
            "calm",
        ];
        assert_eq!(told[98..], expected);
    }
}
