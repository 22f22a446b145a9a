//! Turns the figures of several rounds into a table.

use serde::Serialize;

use crate::figure::Figure;

/// The medians of one figure. `min` and `max` are the spread of `ours`.
#[derive(Debug, Serialize)]
pub(crate) struct Row {
    name: String,
    ours: f64,
    peer: Option<f64>,
    unit: &'static str,
    ratio: Option<f64>,
    min: f64,
    max: f64,
}

/// One row for each name, in the order in which the names first appear.
pub(crate) fn summarise(figures: &[Figure]) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for first in figures {
        if rows.iter().all(|row| row.name != first.name) {
            let rounds = || figures.iter().filter(|figure| figure.name == first.name);
            let ours = || rounds().map(|figure| figure.ours);
            rows.push(Row {
                name: first.name.clone(),
                ours: median(ours()).unwrap_or(first.ours),
                peer: median(rounds().filter_map(|figure| figure.peer)),
                unit: first.unit,
                ratio: median(rounds().filter_map(Figure::ratio)),
                min: ours().fold(first.ours, f64::min),
                max: ours().fold(first.ours, f64::max),
            });
        }
    }
    rows
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}

/// Markdown, so that it can be pasted into the docs.
pub(crate) fn table(rows: &[Row]) -> String {
    let mut lines = vec![["Figure", "Median", "Range", "Unit", "Peer", "Ratio"].map(str::to_owned)];
    lines.extend(rows.iter().map(|row| {
        [
            row.name.clone(),
            number(row.ours),
            format!("{} to {}", number(row.min), number(row.max)),
            row.unit.to_owned(),
            row.peer.map(number).unwrap_or_default(),
            row.ratio.map(number).unwrap_or_default(),
        ]
    }));
    let widths: [usize; 6] = std::array::from_fn(|column| {
        lines.iter().map(|line| line[column].len()).max().unwrap_or(0)
    });
    lines.insert(1, widths.map(|width| "-".repeat(width)));
    let format_line = |line: &[String; 6]| {
        let cells = line.iter().zip(widths).map(|(cell, width)| format!("| {cell:width$} "));
        cells.collect::<String>() + "|\n"
    };
    lines.iter().map(format_line).collect()
}

/// Three significant digits, which is as many as repeat.
fn number(value: f64) -> String {
    let (scaled, suffix) = match value {
        1e9.. => (value / 1e9, " G"),
        1e6.. => (value / 1e6, " M"),
        1e4.. => (value / 1e3, " k"),
        _ => (value, ""),
    };
    let decimals = if scaled > 0.0 { (2.0 - scaled.log10().floor()).max(0.0) as usize } else { 0 };
    format!("{scaled:.decimals$}{suffix}")
}
