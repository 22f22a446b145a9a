//! Brings the docs' tables and chart in line with a run.
//!
//! A table stands between `<!-- rows: NAME... | OUR HEADING | PEER'S HEADING -->` and
//! `<!-- end -->`. A name may have one `*`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Row, chart, save, table};

const PAGES: [&str; 2] = ["docs/performance.md", "README.md"];
const OPEN: &str = "<!-- rows: ";
const CLOSE: &str = "<!-- end -->";

/// A row in a later file takes the place of one with the same name.
pub(crate) fn document(runs: &[PathBuf], repository: &Path) -> Result<()> {
    let mut rows: Vec<Row> = Vec::new();
    for run in runs {
        let read = || anyhow::Ok(serde_json::from_slice::<Vec<Row>>(&fs::read(run)?)?);
        for row in read().with_context(|| format!("cannot read {}", run.display()))? {
            match rows.iter_mut().find(|old| old.name == row.name) {
                Some(old) => *old = row,
                None => rows.push(row),
            }
        }
    }
    fs::write(repository.join("docs/performance.svg"), chart::draw(&rows)?)?;
    save(&rows, &repository.join("docs/performance.json"))?;
    for page in PAGES {
        let path = repository.join(page);
        fs::write(&path, fill(&fs::read_to_string(&path)?, &rows).context(page)?)?;
    }
    Ok(())
}

fn fill(mut page: &str, rows: &[Row]) -> Result<String> {
    let mut filled = String::new();
    while let Some((before, rest)) = page.split_once(OPEN) {
        let (marker, rest) = rest.split_once(" -->").context("a marker has no end")?;
        let [patterns, ours, peer] = marker.split(" | ").collect::<Vec<_>>()[..] else {
            bail!("the marker `{marker}` should have names and two headings");
        };
        let chosen = patterns.split_whitespace();
        let chosen = chosen.flat_map(|p| rows.iter().filter(move |row| matches(p, &row.name)));
        let mut table = table(chosen, ours, peer);
        if table.is_empty() {
            table = "Not measured in the documented run.\n".to_owned();
        }
        filled += &format!("{before}{OPEN}{marker} -->\n\n{table}\n{CLOSE}");
        page = rest.split_once(CLOSE).with_context(|| format!("`{marker}` lacks {CLOSE}"))?.1;
    }
    Ok(filled + page)
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figure::Figure;
    use crate::report::summarise;

    #[test]
    fn only_what_is_between_the_markers_is_replaced() {
        let rows = summarise(&[
            Figure::rate("fetch", 3e9, "B").against(1e9),
            Figure::rate("fetch-wall", 1.0, "B"),
            Figure::rate("fetch", 5e9, "B").against(1e9),
        ]);
        let page = "Before\n<!-- rows: fetch | We | They -->\nstale\n<!-- end -->\nAfter\n";
        let expected = "Before\n<!-- rows: fetch | We | They -->\n\n\
            | Figure | We                        | They   | Unit | Ratio | Target | Met |\n\
            | ------ | ------------------------- | ------ | ---- | ----- | ------ | --- |\n\
            | fetch  | 4.00 G (3.00 G to 5.00 G) | 1.00 G | B    | 4.00  | 1.1    | yes |\n\
            \n<!-- end -->\nAfter\n";
        assert_eq!(fill(page, &rows).unwrap(), expected);
        assert!(fill("<!-- rows: fetch | We | They -->", &rows).is_err());
    }

    #[test]
    fn the_docs_show_the_run_that_is_kept_with_them() {
        let read = |path| fs::read_to_string(Path::new(crate::REPOSITORY).join(path)).unwrap();
        let rows: Vec<Row> = serde_json::from_str(&read("docs/performance.json")).unwrap();
        let advice = "run scripts/bench --document docs/performance.json";
        assert!(chart::draw(&rows).unwrap() == read("docs/performance.svg"), "{advice}");
        for page in PAGES.map(read) {
            assert!(fill(&page, &rows).unwrap() == page, "{advice}");
        }
    }
}
