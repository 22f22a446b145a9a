//! A message as a tree of named values, so that two crates' structs can be compared.
//!
//! Equal bytes alone would not show that two fields of one type had been swapped, or that a field
//! which a version lacks had the wrong default.

use std::fmt::Debug;

/// Fields of the other crate that have no counterpart here. All but the first belong to versions
/// that it cannot encode on both sides, because they were not stable when it was made.
const ONLY_THEIRS: &[(&str, &str)] = &[
    ("", "unknown_tagged_fields"),
    ("InitProducerIdRequest", "enable_2_pc"),
    ("InitProducerIdRequest", "keep_prepared_txn"),
    ("InitProducerIdResponse", "ongoing_txn_producer_id"),
    ("InitProducerIdResponse", "ongoing_txn_producer_epoch"),
    ("OffsetCommitRequestTopic", "topic_id"),
    ("OffsetCommitResponseTopic", "topic_id"),
    ("OffsetFetchRequestTopics", "topic_id"),
    ("OffsetFetchResponseTopics", "topic_id"),
];

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Tree {
    Null,
    /// An optional field that this version lacks. It is `None` here and may be empty there.
    Unset,
    Leaf(String),
    List(Vec<Tree>),
    Struct(Vec<(String, Tree)>),
}

impl Tree {
    pub(super) fn leaf(value: impl Debug) -> Self {
        Self::Leaf(format!("{value:?}"))
    }

    /// Reads one of the other crate's structs from its `Debug` form, its only reflection.
    pub(super) fn of_theirs(message: &impl Debug) -> Self {
        parse(&mut format!("{message:?}").as_str())
    }

    /// The first place where this tree, of ours, differs from theirs.
    pub(super) fn difference(&self, theirs: &Self) -> Option<String> {
        match (self, theirs) {
            (Self::Struct(ours), Self::Struct(theirs))
                if ours.iter().map(|(name, _)| name).eq(theirs.iter().map(|(name, _)| name)) =>
            {
                ours.iter().zip(theirs).find_map(|((name, ours), (_, theirs))| {
                    ours.difference(theirs).map(|rest| format!(".{name}{rest}"))
                })
            }
            (Self::List(ours), Self::List(theirs)) if ours.len() == theirs.len() => {
                ours.iter().zip(theirs).find_map(|(ours, theirs)| ours.difference(theirs))
            }
            (Self::Unset, theirs) if theirs.is_null_or_empty() => None,
            _ => (self != theirs).then(|| format!(" is {self:?} here and {theirs:?} there")),
        }
    }

    fn is_null_or_empty(&self) -> bool {
        [Self::Null, Self::leaf(""), Self::List(Vec::new())].contains(self)
    }
}

fn parse(text: &mut &str) -> Tree {
    if skip(text, "[") {
        let mut items = Vec::new();
        while !skip(text, "]") {
            items.push(parse(text));
            skip(text, ",");
        }
        return Tree::List(items);
    }
    let word = word(text);
    if skip(text, "(") {
        // `Some` and newtypes.
        let inner = parse(text);
        assert!(skip(text, ")"), "expected ) at {text}");
        inner
    } else if skip(text, "{") {
        let mut fields = Vec::new();
        while !skip(text, "}") {
            let name = self::word(text);
            assert!(skip(text, ":"), "expected : at {text}");
            let value = parse(text);
            if !ONLY_THEIRS.contains(&(word, name)) && !ONLY_THEIRS.contains(&("", name)) {
                // Kafka's name for it is a keyword.
                fields.push((if name == "_match" { "match_name" } else { name }.to_owned(), value));
            }
            skip(text, ",");
        }
        Tree::Struct(fields)
    } else if word == "None" {
        Tree::Null
    } else {
        Tree::Leaf(word.to_owned())
    }
}

fn skip(text: &mut &str, token: &str) -> bool {
    text.strip_prefix(token).map(|rest| *text = rest.trim_start()).is_some()
}

/// Takes a name, a number or a quoted string.
fn word<'a>(text: &mut &'a str) -> &'a str {
    let (mut quoted, mut escaped) = (false, false);
    let end = text.bytes().position(|byte| {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        !quoted && b" ,:(){}[]".contains(&byte)
    });
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    *text = rest.trim_start();
    word
}
