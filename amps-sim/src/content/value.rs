//! A message's content, whatever its type, and AMPS's rules for comparing it.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::Path;

/// Unlike `serde_json::Value`, an object keeps the order of its fields, as a server does.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    /// Wide enough for both `i64` and `u64`, so that no id passes through a float.
    Int(i128),
    Float(f64),
    Text(String),
    Array(Vec<Value>),
    Object(Vec<(String, Value)>),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    pub(super) fn parse(text: &str) -> Option<Self> {
        // Rust would also read "inf" and "nan", which are ordinary words in a message.
        let float = || text.parse().ok().filter(|float: &f64| float.is_finite()).map(Self::Float);
        text.parse().ok().map(Self::Int).or_else(float)
    }

    pub(super) fn as_float(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(int) => Self::Int(int),
            Number::Float(float) => Self::Float(float),
        }
    }
}

impl Value {
    /// AMPS does not tell a missing field, `null` and the empty string apart.
    pub(crate) fn is_null(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Text(text) => text.is_empty(),
            _ => false,
        }
    }

    pub(super) fn number(&self) -> Option<Number> {
        match self {
            Self::Bool(flag) => Some(Number::Int((*flag).into())),
            Self::Int(int) => Some(Number::Int(*int)),
            Self::Float(float) => Some(Number::Float(*float)),
            Self::Text(text) => Number::parse(text.trim()),
            _ => None,
        }
    }

    pub(crate) fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => Cow::Borrowed(""),
            Self::Text(text) => Cow::Borrowed(text),
            _ => Cow::Owned(self.to_json()),
        }
    }

    /// An array's elements, or else the value itself.
    pub(super) fn elements(&self) -> &[Self] {
        match self {
            Self::Array(elements) => elements,
            _ => std::slice::from_ref(self),
        }
    }

    /// `None` if either side is NULL or NaN, which makes every comparison untrue.
    pub(super) fn compare(&self, other: &Self) -> Option<Ordering> {
        if self.is_null() || other.is_null() {
            return None;
        }
        if let (Self::Text(left), Self::Text(right)) = (self, other) {
            return Some(left.cmp(right));
        }
        match (self.number(), other.number()) {
            (Some(Number::Int(left)), Some(Number::Int(right))) => Some(left.cmp(&right)),
            (Some(left), Some(right)) => left.as_float().partial_cmp(&right.as_float()),
            (None, Some(_)) => Some(Ordering::Greater),
            (Some(_), None) => Some(Ordering::Less),
            (None, None) => Some(self.text().cmp(&other.text())),
        }
    }

    /// A total order for sorting: NULL, then what reads as a number, then other text.
    pub(crate) fn sort_order(&self, other: &Self) -> Ordering {
        match (self.number(), other.number()) {
            _ if self.is_null() || other.is_null() => other.is_null().cmp(&self.is_null()),
            (Some(left), Some(right)) => left.as_float().total_cmp(&right.as_float()),
            (None, None) => self.text().cmp(&other.text()),
            (left, right) => left.is_none().cmp(&right.is_none()),
        }
    }

    fn field(&self, name: &str) -> Option<&Self> {
        let Self::Object(fields) = self else { return None };
        fields.iter().find(|(found, _)| found == name).map(|(_, value)| value)
    }

    /// The value at `path`. A path that passes through an array gives an array of what it finds.
    pub(crate) fn at(&self, path: &Path) -> Cow<'_, Self> {
        self.descend(path.steps())
    }

    fn descend(&self, steps: &[String]) -> Cow<'_, Self> {
        match (self, steps) {
            (_, []) => Cow::Borrowed(self),
            (Self::Array(elements), _) => {
                let found =
                    elements.iter().flat_map(|element| element.descend(steps).elements().to_vec());
                let found: Vec<_> = found.filter(|value| !value.is_null()).collect();
                Cow::Owned(if found.is_empty() { Self::Null } else { Self::Array(found) })
            }
            (_, [step, rest @ ..]) => {
                self.field(step).map_or(Cow::Owned(Self::Null), |value| value.descend(rest))
            }
        }
    }

    /// Puts `value` at `path`, making objects on the way.
    pub(crate) fn set(&mut self, path: &Path, value: Self) {
        *path.steps().iter().fold(self, |parent, step| parent.slot(step)) = value;
    }

    fn slot(&mut self, name: &str) -> &mut Self {
        let Self::Object(fields) = self else {
            *self = Self::Object(Vec::new());
            return self.slot(name);
        };
        let at = fields.iter().position(|(found, _)| found == name).unwrap_or(fields.len());
        if at == fields.len() {
            fields.push((name.to_owned(), Self::Null));
        }
        &mut fields[at].1
    }

    /// Applies a delta publish: objects merge, and anything else replaces.
    pub(crate) fn merge(&mut self, delta: Self) {
        match (&self, delta) {
            (Self::Object(_), Self::Object(fields)) => {
                fields.into_iter().for_each(|(name, value)| self.slot(&name).merge(value));
            }
            (_, delta) => *self = delta,
        }
    }

    /// The fields that differ from those of `old`, or `None` if none does.
    pub(crate) fn changes_since(&self, old: &Self) -> Option<Self> {
        let (Self::Object(fields), Self::Object(_)) = (self, old) else {
            return (self != old).then(|| self.clone());
        };
        let changed = fields.iter().filter_map(|(name, new)| {
            let change =
                old.field(name).map_or_else(|| Some(new.clone()), |old| new.changes_since(old));
            Some((name.clone(), change?))
        });
        Some(changed.collect::<Vec<_>>()).filter(|changed| !changed.is_empty()).map(Self::Object)
    }

    /// The values at `paths` as one string, equal for two messages only if those values are.
    pub(crate) fn key(&self, paths: &[Path]) -> String {
        Self::Array(
            paths.iter().map(|path| Self::Text(self.at(path).text().into_owned())).collect(),
        )
        .to_json()
    }
}
