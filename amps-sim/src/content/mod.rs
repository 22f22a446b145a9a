//! What is inside a message: its fields, and the expressions that filter and combine them.

mod eval;
mod expr;
mod format;
mod parse;
mod select;
#[cfg(test)]
mod tests;
mod value;

pub(crate) use expr::{Expr, Path, Projected, SortKey};
pub(crate) use format::Format;
pub(crate) use select::Select;
pub(crate) use value::Value;
