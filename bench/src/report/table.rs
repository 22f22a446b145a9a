//! Rows as a Markdown table.

use super::Row;
use super::targets::Target;

const COLUMNS: usize = 7;

/// Columns that are empty in every row are left out. `ours` and `peer` are headings.
pub(crate) fn table<'a>(rows: impl IntoIterator<Item = &'a Row>, ours: &str, peer: &str) -> String {
    let body: Vec<_> = rows.into_iter().map(cells).collect();
    let head = ["Figure", ours, peer, "Unit", "Ratio", "Target", "Met"].map(str::to_owned);
    let widths: [Option<usize>; COLUMNS] = std::array::from_fn(|column| {
        let width = |line: &[String; COLUMNS]| line[column].chars().count();
        body.iter().map(width).max().filter(|&most| most > 0).map(|most| most.max(width(&head)))
    });
    let rule = widths.map(|width| "-".repeat(width.unwrap_or(0)));
    let format_line = |line: &[String; COLUMNS]| {
        let shown = line.iter().zip(widths).filter_map(|(cell, width)| Some((cell, width?)));
        shown.map(|(cell, width)| format!("| {cell:width$} ")).collect::<String>() + "|\n"
    };
    if body.is_empty() {
        return String::new();
    }
    [&head, &rule].into_iter().chain(&body).map(format_line).collect()
}

fn cells(row: &Row) -> [String; COLUMNS] {
    let target = Target::of(&row.name);
    let goals = [
        target.ratio.map(|ratio| format!("{}", (ratio * 100.0).round() / 100.0)),
        target.limit.map(|limit| format!("under {limit}")),
    ];
    let peer = row.peer.zip(row.peer_min.zip(row.peer_max));
    let caveat = if row.peer_was_warming { ", still warming" } else { "" };
    [
        row.name.clone(),
        with_spread(row.ours, (row.min, row.max)),
        peer.map(|(median, spread)| with_spread(median, spread) + caveat).unwrap_or_default(),
        row.unit.clone(),
        row.ratio.map(number).unwrap_or_default(),
        goals.into_iter().flatten().collect::<Vec<_>>().join(", and "),
        target.is_met(row).map_or("", |is_met| if is_met { "yes" } else { "**no**" }).to_owned(),
    ]
}

fn with_spread(median: f64, (min, max): (f64, f64)) -> String {
    match [median, min, max].map(number) {
        [median, min, max] if min == max => median,
        [median, min, max] => format!("{median} ({min} to {max})"),
    }
}

/// Three significant digits, which is as many as repeat.
pub(super) fn number(value: f64) -> String {
    let (scaled, suffix) = match value {
        1e9.. => (value / 1e9, " G"),
        1e6.. => (value / 1e6, " M"),
        1e4.. => (value / 1e3, " k"),
        _ => (value, ""),
    };
    let decimals = if scaled > 0.0 { (2.0 - scaled.log10().floor()).max(0.0) as usize } else { 0 };
    format!("{scaled:.decimals$}{suffix}")
}
