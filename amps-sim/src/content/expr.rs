//! The shape of a parsed expression.
//!
//! A chain of operators is one node with a list, not a node for each operator. So a tree is only as
//! deep as its text is nested, which the parser bounds, and walking it cannot exhaust the stack.

use std::cmp::Ordering;

use regex::Regex;

use super::Value;

/// The names that lead to a field: `/order/id`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Path(pub(super) Vec<String>);

impl Path {
    pub(super) fn steps(&self) -> &[String] {
        &self.0
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Expr {
    Literal(Value),
    Field(Path),
    Or(Vec<Expr>),
    And(Vec<Expr>),
    Not(Box<Expr>),
    /// True if the first operand stands in the relation to any of the others. `IN` has several.
    Compare(Box<Expr>, Relation, Vec<Expr>),
    /// The subject, the low end and the high end.
    Between(Box<[Expr; 3]>),
    Like(Box<Expr>, Regex),
    IsNull(Box<Expr>),
    IsNan(Box<Expr>),
    Arithmetic(Box<Expr>, Vec<(Operator, Expr)>),
    Call(Function, Vec<Expr>),
    Aggregate(Aggregate, Box<Expr>),
}

/// Which outcomes of a comparison make it true.
pub(super) type Relation = fn(Ordering) -> bool;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Function {
    If,
    Coalesce,
    Concat,
    Crc32,
    Abs,
    Length,
    Upper,
    Lower,
}

impl Function {
    /// The function with this upper-case name, if it takes that many arguments.
    pub(super) fn find(name: &str, arguments: usize) -> Option<Self> {
        Some(match (name, arguments) {
            ("IF", 3) => Self::If,
            ("COALESCE", 1..) => Self::Coalesce,
            ("CONCAT", 1..) => Self::Concat,
            ("CRC32", 1) => Self::Crc32,
            ("ABS", 1) => Self::Abs,
            ("LENGTH", 1) => Self::Length,
            ("UPPER", 1) => Self::Upper,
            ("LOWER", 1) => Self::Lower,
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Aggregate {
    Avg,
    Sum,
    Count,
    Min,
    Max,
}

impl Aggregate {
    pub(super) fn find(name: &str) -> Option<Self> {
        Some(match name {
            "AVG" => Self::Avg,
            "SUM" => Self::Sum,
            "COUNT" => Self::Count,
            "MIN" => Self::Min,
            "MAX" => Self::Max,
            _ => return None,
        })
    }
}

/// One item of a projection: `AVG(/price) AS /average`.
#[derive(Debug, Clone)]
pub(crate) struct Projected {
    pub(crate) expr: Expr,
    pub(crate) name: Path,
}

/// One item of `orderby`: `/price DESC`.
#[derive(Debug, Clone)]
pub(crate) struct SortKey {
    pub(crate) path: Path,
    pub(crate) descending: bool,
}
