//! Ways in for the fuzz targets, to parsers that are private. They panic if a check fails.

use std::cmp::Ordering;

use crate::content::{Expr, Format, Path, Projected, Select, SortKey, Value};

/// Whether a message passes `filter`, unless the filter cannot be read.
pub fn accepts(filter: &str, message_type: &str, body: &[u8]) -> Option<bool> {
    Some(Expr::parse_filter(filter).ok()?.accepts(&Format::of(message_type).read(body)))
}

/// Applies `text` to a JSON body as a projection, a selection, an order and a grouping.
pub fn reshape(text: &str, body: &[u8]) {
    let row = Format::Json.read(body);
    let mut projected = Value::Object(Vec::new());
    for item in Projected::parse_list(text).unwrap_or_default() {
        projected.set(&item.name, item.expr.evaluate(&row, &[&row, &row]).into_owned());
    }
    assert!(Format::Json.write(&projected).starts_with(b"{"));
    if let Ok(select) = Select::parse(text) {
        let once = select.apply(row.clone());
        assert_eq!(Format::Json.write(&once), Format::Json.write(&select.apply(once)));
    }
    for SortKey { path, .. } in SortKey::parse_list(text).unwrap_or_default() {
        assert_eq!(row.at(&path).sort_order(&row.at(&path)), Ordering::Equal);
    }
    if let Ok(paths) = Path::parse_list(text) {
        assert_eq!(SortKey::parse_list(text).unwrap().len(), paths.len());
        row.key(&paths);
    }
}
