//! The headline ratios as bars on a logarithmic scale, each with its target. One that was not
//! measured has no bar.

use anyhow::{Context, Result, ensure};

use super::Row;
use super::table::number;
use super::targets::{HEADLINES, Target};

const WIDTH: f64 = 760.0;
const PLOT: (f64, f64) = (160.0, 690.0);
const TOP: f64 = 64.0;
const ROW_HEIGHT: f64 = 28.0;

/// It has a background of its own, because a page's theme need not be the system's.
const STYLE: &str = "\
svg { --paper: #ffffff; --ink: #1f2328; --grid: #d1d9e0; --met: #0969da; --missed: #bc6c00 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --grid: #3d444d; --met: #4493f8; --missed: #d29922 }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink); dominant-baseline: central }
.title { font-size: 15px; font-weight: 600 }
.paper { fill: var(--paper) } .met { fill: var(--met) } .missed { fill: var(--missed) }
.grid { fill: var(--grid) } .ink { fill: var(--ink) }";

pub(super) fn draw(rows: &[Row]) -> Result<String> {
    let mut bars = Vec::new();
    for &(name, target) in HEADLINES {
        let Some(row) = rows.iter().find(|row| row.name == name) else { continue };
        let ratio = row
            .ratio
            .with_context(|| format!("there is no ratio for {name}; it takes a run with Kafka"))?;
        bars.push((name, ratio, target, Target::of(name).is_met(row) == Some(true)));
    }
    ensure!(!bars.is_empty(), "there is no headline figure; name docs/performance.json first");
    let values = || bars.iter().flat_map(|bar| [bar.1, bar.2]);
    let (least, most) = (values().fold(1.0, f64::min) * 0.8, values().fold(1.0, f64::max));
    let x = |ratio: f64| PLOT.0 + (PLOT.1 - PLOT.0) * (ratio / least).ln() / (most / least).ln();
    let bottom = TOP + ROW_HEIGHT * bars.len() as f64;
    let height = bottom + 32.0;

    let title = "amphour against Apache Kafka: how many times better";
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
         viewBox=\"0 0 {WIDTH} {height}\" role=\"img\">\n<title>{title}</title>\n\
         <style>\n{STYLE}\n</style>\n"
    );
    svg += &rect("paper", 0.0, 0.0, WIDTH, height);
    svg += &format!("<text class=\"title\" x=\"16\" y=\"20\">{title}</text>\n");
    for (left, class, width, label) in [
        (16.0, "met", 12.0, "target met"),
        (126.0, "missed", 12.0, "not met"),
        (216.0, "ink", 2.0, "target"),
    ] {
        svg += &(rect(class, left, 38.0, width, 12.0)
            + &text(left + width + 6.0, 44.0, "start", label));
    }
    for tick in (0..).map(|power| 10_f64.powi(power)).take_while(|&tick| tick <= most) {
        let label = if tick == 1.0 { "Kafka".to_owned() } else { format!("{tick}×") };
        svg += &rect("grid", x(tick) - 0.5, TOP, 1.0, bottom - TOP);
        svg += &text(x(tick), bottom + 14.0, "middle", &label);
    }
    for (index, &(name, ratio, target, is_met)) in bars.iter().enumerate() {
        let middle = TOP + ROW_HEIGHT * (index as f64 + 0.5);
        let (left, right) = (x(ratio.min(1.0)), x(ratio.max(1.0)));
        svg += &text(PLOT.0 - 12.0, middle, "end", name);
        svg += &rect(if is_met { "met" } else { "missed" }, left, middle - 8.0, right - left, 16.0);
        svg += &rect("ink", x(target) - 1.0, middle - 11.0, 2.0, 22.0);
        svg += &text(right.max(x(target)) + 8.0, middle, "start", &format!("{}×", number(ratio)));
    }
    Ok(svg + "</svg>\n")
}

fn rect(class: &str, x: f64, y: f64, width: f64, height: f64) -> String {
    format!(r#"<rect class="{class}" x="{x:.1}" y="{y}" width="{width:.1}" height="{height}"/>"#)
        + "\n"
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y}" text-anchor="{anchor}">{words}</text>"#) + "\n"
}
