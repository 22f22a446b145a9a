//! Evaluates expressions. A test that meets NULL is neither true nor false, as in SQL.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::expr::{Aggregate, Function, Operator, Relation};
use super::value::Number;
use super::{Expr, Value};

impl Expr {
    /// Whether a message passes this filter.
    pub(crate) fn accepts(&self, content: &Value) -> bool {
        truth(&self.evaluate(content, &[])) == Some(true)
    }

    /// The value for `row`. Aggregates range over `group`.
    pub(crate) fn evaluate<'a>(&'a self, row: &'a Value, group: &[&Value]) -> Cow<'a, Value> {
        let eval = |expr: &'a Self| expr.evaluate(row, group);
        let test = |outcome: Option<bool>| outcome.map_or(Value::Null, Value::Bool);
        Cow::Owned(match self {
            Self::Literal(value) => return Cow::Borrowed(value),
            Self::Field(path) => return row.at(path),
            Self::Or(terms) => test(any(terms.iter().map(|term| truth(&eval(term))))),
            Self::And(terms) => test(all(terms.iter().map(|term| truth(&eval(term))))),
            Self::Not(inner) => test(not(truth(&eval(inner)))),
            Self::Compare(subject, relation, others) => {
                let subject = eval(subject);
                test(any(others.iter().map(|other| holds(&subject, *relation, &eval(other)))))
            }
            Self::Between(operands) => {
                let [subject, low, high] = operands.each_ref().map(eval);
                let within = |one| {
                    all([holds(one, Ordering::is_ge, &low), holds(one, Ordering::is_le, &high)])
                };
                test(any(subject.elements().iter().map(within)))
            }
            Self::Like(subject, pattern) => {
                let matches = |one: &Value| (!one.is_null()).then(|| pattern.is_match(&one.text()));
                test(any(eval(subject).elements().iter().map(matches)))
            }
            Self::IsNull(subject) => Value::Bool(eval(subject).is_null()),
            Self::IsNan(subject) => {
                let subject = eval(subject);
                Value::Bool(!subject.is_null() && operand(&subject).as_float().is_nan())
            }
            Self::Arithmetic(first, steps) => {
                steps.iter().fold(eval(first).into_owned(), |left, (operator, right)| {
                    operator.apply(&left, &eval(right))
                })
            }
            Self::Call(function, arguments) => {
                function.apply(&arguments.iter().map(eval).collect::<Vec<_>>())
            }
            Self::Aggregate(aggregate, inner) => aggregate.apply(
                group.iter().map(|row| inner.evaluate(row, &[])).filter(|value| !value.is_null()),
            ),
        })
    }
}

fn truth(value: &Value) -> Option<bool> {
    (!value.is_null()).then(|| value.number().is_none_or(|number| number.as_float().abs() > 0.0))
}

fn not(outcome: Option<bool>) -> Option<bool> {
    outcome.map(|outcome| !outcome)
}

fn any(outcomes: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut otherwise = Some(false);
    for outcome in outcomes {
        match outcome {
            Some(true) => return outcome,
            Some(false) => {}
            None => otherwise = None,
        }
    }
    otherwise
}

fn all(outcomes: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    not(any(outcomes.into_iter().map(not)))
}

/// A comparison with an array tries each element.
fn holds(left: &Value, relation: Relation, right: &Value) -> Option<bool> {
    any(left
        .elements()
        .iter()
        .flat_map(|left| right.elements().iter().map(|right| left.compare(right).map(relation))))
}

fn operand(value: &Value) -> Number {
    value.number().unwrap_or(Number::Float(f64::NAN))
}

impl Operator {
    fn apply(self, left: &Value, right: &Value) -> Value {
        if left.is_null() || right.is_null() {
            return Value::Null;
        }
        let (left, right) = (operand(left), operand(right));
        if let (Number::Int(left), Number::Int(right)) = (left, right) {
            let exact = match self {
                Self::Add => left.checked_add(right),
                Self::Subtract => left.checked_sub(right),
                Self::Multiply => left.checked_mul(right),
                Self::Divide => left.checked_div(right),
                Self::Remainder => left.checked_rem(right),
            };
            if let Some(exact) = exact {
                return Value::Int(exact);
            }
        }
        let (left, right) = (left.as_float(), right.as_float());
        Value::Float(match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide if right == 0.0 => f64::NAN,
            Self::Divide => left / right,
            Self::Remainder => left % right,
        })
    }
}

impl Function {
    /// The parser has checked the number of arguments.
    fn apply(self, arguments: &[Cow<'_, Value>]) -> Value {
        let first = &*arguments[0];
        match self {
            Self::If => Value::clone(&arguments[if truth(first) == Some(true) { 1 } else { 2 }]),
            Self::Coalesce => arguments
                .iter()
                .find(|one| !one.is_null())
                .map_or(Value::Null, |one| Value::clone(one)),
            Self::Concat => Value::Text(arguments.iter().map(|one| one.text()).collect()),
            _ if first.is_null() => Value::Null,
            // Despite its name it is CRC-32C, and without the final inversion.
            Self::Crc32 => Value::Int((!crc32c::crc32c(first.text().as_bytes())).into()),
            Self::Abs => match operand(first) {
                Number::Int(int) => Value::Int(int.saturating_abs()),
                Number::Float(float) => Value::Float(float.abs()),
            },
            Self::Length => Value::Int(first.text().len() as i128),
            Self::Upper => Value::Text(first.text().to_ascii_uppercase()),
            Self::Lower => Value::Text(first.text().to_ascii_lowercase()),
        }
    }
}

impl Aggregate {
    fn apply<'a>(self, values: impl Iterator<Item = Cow<'a, Value>>) -> Value {
        let chosen = match self {
            Self::Min => values.min_by(|left, right| left.sort_order(right)),
            Self::Max => values.max_by(|left, right| left.sort_order(right)),
            Self::Count => return Value::Int(values.count() as i128),
            Self::Sum | Self::Avg => {
                let add = |(sum, count), value: Cow<'_, Value>| {
                    (Operator::Add.apply(&sum, &value), count + 1_u32)
                };
                return match (self, values.fold((Value::Int(0), 0), add)) {
                    (_, (_, 0)) => Value::Null,
                    (Self::Avg, (sum, count)) => {
                        Value::Float(operand(&sum).as_float() / f64::from(count))
                    }
                    (_, (sum, _)) => sum,
                };
            }
        };
        chosen.map_or(Value::Null, Cow::into_owned)
    }
}
