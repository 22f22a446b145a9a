//! What a round of a workload measures.

use std::time::Duration;

/// One measurement of ours, and perhaps the same of something to compare with.
#[derive(Debug, Clone)]
pub(crate) struct Figure {
    pub(crate) name: String,
    pub(crate) unit: &'static str,
    pub(crate) ours: f64,
    /// Measured in the same run, so that both met the same machine.
    pub(crate) peer: Option<f64>,
    better: Better,
}

#[derive(Debug, Clone, Copy)]
enum Better {
    More,
    Less,
    Neither,
}

impl Figure {
    /// Something of which more is better.
    pub(crate) fn rate(name: impl Into<String>, ours: f64, unit: &'static str) -> Self {
        Self { name: name.into(), unit, ours, peer: None, better: Better::More }
    }

    /// Something of which less is better.
    pub(crate) fn cost(name: impl Into<String>, ours: f64, unit: &'static str) -> Self {
        Self { better: Better::Less, ..Self::rate(name, ours, unit) }
    }

    /// A time, of which less is better.
    pub(crate) fn millis(name: impl Into<String>, ours: Duration) -> Self {
        Self::cost(name, ours.as_secs_f64() * 1e3, "ms")
    }

    /// How busy the load generator was. Near 100%, it may be what limits a rate a second.
    pub(crate) fn load(workload: &str, cpu: Duration, wall: Duration) -> Self {
        let percent = 100.0 * cpu.div_duration_f64(wall);
        let figure = Self::rate(format!("{workload}-load"), percent, "% of the load's core");
        Self { better: Better::Neither, ..figure }
    }

    /// Adds the peer's measurement, if there is one.
    pub(crate) fn against(self, peer: impl Into<Option<f64>>) -> Self {
        Self { peer: peer.into(), ..self }
    }

    /// Above 1 when we are better than the peer.
    pub(crate) fn ratio(&self) -> Option<f64> {
        match self.better {
            Better::More => Some(self.ours / self.peer?),
            Better::Less => Some(self.peer? / self.ours),
            Better::Neither => None,
        }
    }

    /// The same kind of figure, with other values.
    pub(crate) fn with(&self, ours: f64, peer: Option<f64>) -> Self {
        Self { ours, peer, ..self.clone() }
    }
}

/// Sets each of our figures against the peer's in the same place, if the peer ran.
pub(crate) fn pair(ours: Vec<Figure>, peer: Option<Vec<Figure>>) -> Vec<Figure> {
    let mut peer = peer.into_iter().flatten();
    ours.into_iter().map(|figure| figure.against(peer.next().map(|peer| peer.ours))).collect()
}

/// So many for each second of `time`.
pub(crate) fn per_second(count: u64, time: Duration) -> f64 {
    count as f64 / time.as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_above_one_means_that_we_are_better() {
        assert_eq!(Figure::rate("a", 6.0, "").against(2.0).ratio(), Some(3.0));
        assert_eq!(Figure::cost("a", 2.0, "").against(6.0).ratio(), Some(3.0));
        assert_eq!(Figure::millis("a", Duration::from_secs(2)).against(500.0).ratio(), Some(0.25));
    }

    #[test]
    fn there_is_no_ratio_without_a_peer_or_a_direction() {
        assert_eq!(pair(vec![Figure::rate("a", 6.0, "")], None)[0].ratio(), None);
        let second = Duration::from_secs(1);
        assert_eq!(Figure::load("a", second, second).against(50.0).ratio(), None);
    }
}
