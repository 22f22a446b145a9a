//! What a round of a workload measures.

/// One measurement of ours, and perhaps the same of something to compare with.
#[derive(Debug, Clone)]
pub(crate) struct Figure {
    pub(crate) name: String,
    pub(crate) unit: &'static str,
    pub(crate) ours: f64,
    /// Measured in the same round, so that both met the same machine.
    pub(crate) peer: Option<f64>,
    more_is_better: bool,
}

impl Figure {
    /// Something of which more is better.
    pub(crate) fn rate(name: impl Into<String>, ours: f64, unit: &'static str) -> Self {
        Self { name: name.into(), unit, ours, peer: None, more_is_better: true }
    }

    /// Something of which less is better.
    pub(crate) fn cost(name: impl Into<String>, ours: f64, unit: &'static str) -> Self {
        Self { more_is_better: false, ..Self::rate(name, ours, unit) }
    }

    /// Adds the peer's measurement.
    pub(crate) fn against(self, peer: f64) -> Self {
        Self { peer: Some(peer), ..self }
    }

    /// Above 1 when we are better than the peer.
    pub(crate) fn ratio(&self) -> Option<f64> {
        self.peer.map(|peer| if self.more_is_better { self.ours / peer } else { peer / self.ours })
    }
}
