//! Rows that print as aligned columns, or as JSON with the headings for keys.

use std::fmt;

use platform::escaped;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

#[derive(Default)]
pub(super) struct Table {
    columns: Vec<Column>,
    rows: usize,
}

struct Column {
    heading: &'static str,
    min_width: usize,
    is_shown: bool,
    cells: Vec<Value>,
}

impl Table {
    /// Adds a column of one cell for each row.
    pub(super) fn column<R, C: serde::Serialize>(
        mut self,
        heading: &'static str,
        min_width: usize,
        rows: impl IntoIterator<Item = R>,
        cell: impl Fn(R) -> C,
    ) -> Self {
        let cells: Vec<_> = rows.into_iter().map(|row| serde_json::json!(cell(row))).collect();
        self.rows = cells.len();
        self.columns.push(Column { heading, min_width, is_shown: true, cells });
        self
    }

    /// Whether the last column is in the text. JSON always has it.
    pub(super) fn shown(mut self, is_shown: bool) -> Self {
        if let Some(column) = self.columns.last_mut() {
            column.is_shown = is_shown;
        }
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// An object for each row, in which `LOG-END-OFFSET` is `log_end_offset`.
    pub(super) fn to_json(&self) -> Vec<Value> {
        let key = |heading: &str| {
            let words = heading.split(|c: char| !c.is_ascii_alphabetic());
            words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase()
        };
        let keys: Vec<_> = self.columns.iter().map(|column| key(column.heading)).collect();
        let cells =
            |row| self.columns.iter().map(move |column: &Column| Value::clone(&column.cells[row]));
        (0..self.rows).map(|row| keys.iter().cloned().zip(cells(row)).collect()).collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![String::new(); self.rows + 1];
        for column in self.columns.iter().filter(|column| column.is_shown) {
            let cells: Vec<_> =
                [column.heading.into()].iter().chain(&column.cells).map(cell_text).collect();
            let width = cells.iter().map(|cell| cell.width()).fold(column.min_width, usize::max);
            for (line, cell) in lines.iter_mut().zip(cells) {
                line.push_str(&cell);
                line.extend(std::iter::repeat_n(' ', width - cell.width() + 1));
            }
        }
        lines.iter().try_for_each(|line| writeln!(f, "{}", line.trim_end_matches(' ')))
    }
}

/// As Kafka's tools write them: `-` for nothing, and `orders:0,1;trades:2` for an assignment.
fn cell_text(cell: &Value) -> String {
    let text = match cell {
        Value::Null => String::new(),
        Value::String(text) => escaped(text).to_string(),
        Value::Array(items) => items.iter().map(cell_text).collect::<Vec<_>>().join(","),
        Value::Object(fields) => {
            let field =
                |(name, value): (&String, _)| format!("{}:{}", escaped(name), cell_text(value));
            fields.iter().map(field).collect::<Vec<_>>().join(";")
        }
        other => other.to_string(),
    };
    if text.is_empty() { "-".to_owned() } else { text }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn columns_line_up_on_the_screen_whatever_the_cells_hold() {
        let rows = [("円円円円", json!({"a": [0, 1], "b": [2]})), ("\x1b[2J", json!(null))];
        let table = Table::default()
            .column("GROUP", 0, &rows, |row| row.0)
            .column("LEADER-EPOCH", 0, &rows, |_| 7)
            .shown(false)
            .column("#PARTITIONS", 0, &rows, |row| &row.1);
        assert_eq!(table.to_string(), "GROUP    #PARTITIONS\n円円円円 a:0,1;b:2\n\\x1b[2J  -\n");
        let last = json!({"group": "\x1b[2J", "leader_epoch": 7, "partitions": null});
        assert_eq!(table.to_json()[1], last);
    }
}
