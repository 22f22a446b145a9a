//! Turns the figures of several rounds into rows, and rows into tables and a chart.

mod chart;
mod document;
mod table;
mod targets;

use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub(crate) use self::document::document;
pub(crate) use self::table::table;
use crate::figure::Figure;

/// The medians of one figure, and their spread.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Row {
    name: String,
    ours: f64,
    peer: Option<f64>,
    unit: String,
    /// Of the two medians.
    ratio: Option<f64>,
    min: f64,
    max: f64,
    peer_min: Option<f64>,
    peer_max: Option<f64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) peer_was_warming: bool,
}

impl Row {
    /// Among the rows of a workload that runs Kafka.
    pub(crate) fn has_kafka_as_peer(&self) -> bool {
        self.peer.is_some() && !self.name.ends_with("-vs-bare")
    }
}

/// One row for each name, in the order in which the names first appear.
pub(crate) fn summarise(figures: &[Figure]) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for first in figures {
        if rows.iter().all(|row| row.name != first.name) {
            let rounds = || figures.iter().filter(|figure| figure.name == first.name);
            let ours = || rounds().map(|figure| figure.ours);
            let peer = || rounds().filter_map(|figure| figure.peer);
            let medians = first.with(median(ours()).unwrap_or(first.ours), median(peer()));
            rows.push(Row {
                name: first.name.clone(),
                ours: medians.ours,
                peer: medians.peer,
                unit: first.unit.to_owned(),
                ratio: medians.ratio(),
                min: ours().fold(first.ours, f64::min),
                max: ours().fold(first.ours, f64::max),
                peer_min: peer().reduce(f64::min),
                peer_max: peer().reduce(f64::max),
                peer_was_warming: false,
            });
        }
    }
    rows
}

/// Writes the rows as a JSON list, one to a line.
pub(crate) fn save(rows: &[Row], path: &Path) -> Result<()> {
    let lines = rows.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
    std::fs::write(path, format!("[\n{}\n]\n", lines.join(",\n")))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_the_medians_their_ratio_and_the_spread() {
        let cost = |ours, peer| Figure::cost("a", ours, "ms").against(peer);
        let other = |ours| Figure::rate("b", ours, "ms");
        let rounds = [cost(9.0, 10.0), other(1.0), cost(1.0, 40.0), other(2.0), cost(2.0, 20.0)];
        let [a, b] = summarise(&rounds).try_into().unwrap();
        assert_eq!((a.ours, a.peer, a.ratio), (2.0, Some(20.0), Some(10.0)));
        assert_eq!((a.min, a.max, a.peer_min, a.peer_max), (1.0, 9.0, Some(10.0), Some(40.0)));
        assert_eq!((b.ours, b.peer, b.ratio), (1.5, None, None));
    }
}
