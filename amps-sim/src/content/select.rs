//! The `select` option, which drops fields from what is delivered.

use super::parse::{SyntaxError, select_entries};
use super::{Path, Value};

/// For each path, whether it is kept. The most specific entry decides, and the default is to keep.
#[derive(Debug)]
pub(crate) struct Select(Vec<(bool, Path)>);

impl Select {
    pub(crate) fn parse(text: &str) -> Result<Self, SyntaxError> {
        select_entries(text).map(Self)
    }

    pub(crate) fn apply(&self, content: Value) -> Value {
        self.prune(content, &mut Vec::new()).unwrap_or(Value::Object(Vec::new()))
    }

    fn prune(&self, value: Value, at: &mut Vec<String>) -> Option<Value> {
        let covering = self.0.iter().filter(|(_, path)| at.starts_with(path.steps()));
        let keep =
            covering.max_by_key(|(_, path)| path.steps().len()).is_none_or(|(keep, _)| *keep);
        match value {
            Value::Object(fields) => {
                let kept = fields.into_iter().filter_map(|(name, value)| {
                    at.push(name);
                    let value = self.prune(value, at);
                    at.pop().zip(value)
                });
                Some(kept.collect::<Vec<_>>())
                    .filter(|kept| keep || !kept.is_empty())
                    .map(Value::Object)
            }
            Value::Array(elements) => {
                let kept = elements.into_iter().filter_map(|element| self.prune(element, at));
                Some(kept.collect::<Vec<_>>())
                    .filter(|kept| keep || !kept.is_empty())
                    .map(Value::Array)
            }
            _ => keep.then_some(value),
        }
    }
}
