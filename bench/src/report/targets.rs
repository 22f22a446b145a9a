//! What each figure should reach.

use super::Row;

/// The figures that compare us with Kafka, and the ratio that each should reach.
pub(super) const HEADLINES: &[(&str, f64)] = &[
    ("produce-small", 3.0),
    ("produce-large", 1.3),
    ("produce-unbatched", 4.0),
    ("produce-durable", 3.0),
    ("fetch", 1.1),
    ("latency", 3.0),
    ("bridge", 10.0),
    ("bridge-vs-tuned", 10.0),
    ("start", 300.0),
    ("memory", 60.0),
    ("recovery", 10.0),
    ("replicated", 2.0),
    ("failover", 1.0),
];

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Target {
    /// The least ratio.
    pub(super) ratio: Option<f64>,
    /// What our own figure should stay under.
    pub(super) limit: Option<f64>,
}

impl Target {
    pub(super) fn of(name: &str) -> Self {
        let ratio = match name {
            "produce-large-vs-bare" => Some(0.75),
            "fetch-vs-bare" => Some(0.85),
            "bridge-remote" | "bridge-remote-vs-tuned" => Some(5.0),
            "recovery-one-partition" => Some(10.0),
            "failover-1000" | "failover-controller" => Some(1.0),
            // A rise of 30%.
            _ if name.starts_with("growth-") && !name.ends_with("-anonymous") => Some(1.0 / 1.3),
            _ => HEADLINES.iter().find(|headline| headline.0 == name).map(|headline| headline.1),
        };
        let limit = match name {
            "memory" => Some(10.0),
            "failover" | "failover-1000" | "failover-controller" => Some(5000.0),
            "partitions-idle" => Some(1.0),
            "fixture-in-process" => Some(5.0),
            "fixture-binary" => Some(25.0),
            "fixture-first-record" => Some(50.0),
            "catch-up-cold" => Some(10_000.0),
            _ if name.ends_with("-anonymous") => Some(128.0),
            _ => name.starts_with("console-").then_some(100.0),
        };
        Self { ratio, limit }
    }

    /// `None` if there is no target, or if it is a ratio and the peer did not run, or was
    /// beaten before it was warm.
    pub(super) fn is_met(self, row: &Row) -> Option<bool> {
        let is_under = self.limit.map(|limit| row.ours < limit);
        match self.ratio {
            Some(least) if is_under != Some(false) => {
                let is_met = row.ratio.map(|ratio| ratio >= least);
                is_met.filter(|&is_met| !(is_met && row.peer_was_warming))
            }
            _ => is_under,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figure::Figure;
    use crate::report::summarise;

    fn is_met(name: &str, ours: f64, peer: Option<f64>) -> Option<bool> {
        Target::of(name).is_met(&summarise(&[Figure::cost(name, ours, "").against(peer)])[0])
    }

    #[test]
    fn memory_must_meet_both_its_ratio_and_its_limit() {
        assert_eq!(is_met("memory", 6.0, Some(400.0)), Some(true));
        assert_eq!(is_met("memory", 6.0, Some(300.0)), Some(false));
        assert_eq!(is_met("memory", 11.0, Some(4000.0)), Some(false));
        assert_eq!(is_met("memory", 11.0, None), Some(false));
        assert_eq!(is_met("memory", 6.0, None), None);
    }

    #[test]
    fn a_failover_must_be_under_five_seconds_and_quicker_than_kafkas() {
        for name in ["failover", "failover-1000", "failover-controller"] {
            assert_eq!(is_met(name, 3000.0, Some(9000.0)), Some(true));
            assert_eq!(is_met(name, 3000.0, Some(2000.0)), Some(false));
            assert_eq!(is_met(name, 6000.0, Some(9000.0)), Some(false));
        }
    }

    #[test]
    fn cost_may_grow_by_less_than_thirty_percent() {
        assert_eq!(is_met("growth-partitions", 1.29, Some(1.0)), Some(true));
        assert_eq!(is_met("growth-partitions", 1.31, Some(1.0)), Some(false));
        assert_eq!(is_met("growth-anonymous", 127.0, None), Some(true));
    }

    #[test]
    fn beating_a_cold_jvm_proves_nothing() {
        for (peer, expected) in [(9.0, None), (2.0, Some(false))] {
            let mut rows = summarise(&[Figure::cost("latency", 1.0, "").against(peer)]);
            rows[0].peer_was_warming = true;
            assert_eq!(Target::of("latency").is_met(&rows[0]), expected);
        }
    }

    #[test]
    fn a_figure_without_a_target_is_not_judged() {
        assert_eq!(is_met("latency-p50", 1.0, Some(9.0)), None);
    }
}
