//! Which messages a command means: a topic or pattern, and a content filter.

use std::collections::HashMap;

use amps_proto::{Field, Message};
use regex::Regex;

use super::Refusal;
use super::topic::{Opened, Topic};
use crate::content::Expr;

#[derive(Debug)]
enum Name {
    Literal(String),
    /// With the verdict on each topic so far, since a replay asks once per message.
    Pattern(Regex, HashMap<usize, bool>),
}

#[derive(Debug)]
pub(super) struct Selector {
    name: Name,
    message_type: String,
    filter: Option<Expr>,
}

impl Selector {
    pub(super) fn new(
        command: &Message<'_>,
        message_type: &str,
        literal: bool,
    ) -> Result<Self, Refusal> {
        let topic =
            command.text(Field::Topic).filter(|topic| !topic.is_empty()).ok_or("invalid topic")?;
        let name = if literal
            || !topic
                .contains(['^', '$', '*', '.', '+', '?', '(', ')', '[', ']', '{', '}', '|', '\\'])
        {
            Name::Literal(topic.into_owned())
        } else {
            Name::Pattern(Regex::new(&topic).map_err(|_| "bad regex")?, HashMap::new())
        };
        let filter =
            command.text(Field::Filter).filter(|filter| !filter.trim().is_empty()).map(|filter| {
                Expr::parse_filter(&filter).map_err(|error| {
                    tracing::warn!("refused the filter {filter:.200?}: {error}");
                    "bad filter"
                })
            });
        Ok(Self { name, message_type: message_type.to_owned(), filter: filter.transpose()? })
    }

    /// The topic's name, unless it is a pattern.
    pub(super) fn literal(&self) -> Option<&str> {
        match &self.name {
            Name::Literal(name) => Some(name),
            Name::Pattern(..) => None,
        }
    }

    pub(super) fn redirect(&mut self, topic: &str) {
        self.name = Name::Literal(topic.to_owned());
    }

    pub(super) fn has_filter(&self) -> bool {
        self.filter.is_some()
    }

    pub(super) fn covers(&mut self, topic: &Topic) -> bool {
        topic.message_type == self.message_type
            && match &mut self.name {
                Name::Literal(name) => *name == topic.name,
                Name::Pattern(pattern, seen) => {
                    *seen.entry(topic.id).or_insert_with(|| pattern.is_match(&topic.name))
                }
            }
    }

    pub(super) fn passes(&self, message: &Opened<'_>) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.accepts(message.content()))
    }
}
