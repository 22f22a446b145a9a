//! `/connector-plugins`: what is built in, described from the table of keys.

use axum::Json;
use axum::extract::Path;
use bridge::config::{
    Absent, CONVERTER_CLASSES, Direction, Key, Kind, Problem, ROUTER_CLASS, ROUTER_KEYS,
    SINK_CLASS, SINK_KEYS, SOURCE_CLASS, SOURCE_KEYS, names_class,
};
use serde_json::{Value, json};

use super::{ApiError, Reply, State, VERSION};
use crate::http::request::{JsonBody, Parameters, flag};

/// Each plugin's class, type and keys, connectors first.
fn plugins() -> impl Iterator<Item = (&'static str, &'static str, &'static [&'static Key])> {
    let converters = CONVERTER_CLASSES.iter().map(|&class| (class, "converter", &[][..]));
    [
        (SOURCE_CLASS, "source", SOURCE_KEYS),
        (SINK_CLASS, "sink", SINK_KEYS),
        (ROUTER_CLASS, "transformation", ROUTER_KEYS),
    ]
    .into_iter()
    .chain(converters)
}

pub(super) async fn list(parameters: Parameters) -> Json<Value> {
    let connectors_only = flag(&parameters, "connectorsOnly").unwrap_or(true);
    let listed =
        plugins().filter(|&(_, kind, _)| matches!(kind, "source" | "sink") || !connectors_only);
    Json(
        listed
            .map(|(class, kind, _)| json!({ "class": class, "type": kind, "version": VERSION }))
            .collect(),
    )
}

pub(super) async fn config(Path(given): Path<String>) -> Reply {
    let found = plugins().find(|(class, ..)| names_class(&given, class));
    let (_, _, keys) =
        found.ok_or_else(|| ApiError::not_found(format!("Unknown plugin {given}.")))?;
    Ok(Json(keys.iter().map(|key| definition(key, keys)).collect()))
}

pub(super) async fn validate(api: State, Path(given): Path<String>, body: JsonBody) -> Reply {
    let settings = body.settings()?;
    let shown = settings.redacted();
    let direction_of = |class: &str| {
        Direction::of_class(class).ok_or_else(|| {
            ApiError::bad_request(format!(
                "{class} is not built in; the connectors are {SOURCE_CLASS} and {SINK_CLASS}"
            ))
        })
    };
    let direction = direction_of(&given)?;
    if let Some(class) = shown.get("connector.class")
        && direction_of(class)? != direction
    {
        return Err(ApiError::bad_request(format!(
            "Included connector type {class} does not match request type {given}"
        )));
    }
    let keys = direction.keys();
    let problems = api.worker.validate(settings).await;
    // Connect's reply has no place for a problem of the whole config.
    let key_of = |problem: &Problem| problem.key.clone().unwrap_or_else(|| "name".to_owned());
    let entry = |name: &str, definition: Value, default: Option<&str>, choices: &[&str]| {
        let messages = |is_error| -> Vec<String> {
            let of_key = problems
                .iter()
                .filter(|problem| problem.is_error == is_error && key_of(problem) == name);
            of_key.map(ToString::to_string).collect()
        };
        let value = json!({
            "name": name,
            "value": shown.get(name).map(String::as_str).or(default),
            "recommended_values": choices,
            "errors": messages(true),
            "warnings": messages(false),
            "visible": true,
        });
        json!({ "definition": definition, "value": value })
    };

    let mut configs: Vec<Value> = (keys.iter())
        .map(|key| entry(key.name, definition(key, keys), default_of(key), choices_of(key)))
        .collect();
    let mut others: Vec<String> = problems.iter().map(key_of).collect();
    others.retain(|name| keys.iter().all(|key| key.name != name));
    others.sort();
    others.dedup();
    configs.extend(others.iter().map(|name| entry(name, plain_definition(name), None, &[])));

    let mut groups: Vec<_> = keys.iter().map(|key| key.group).collect();
    groups.dedup();
    let error_count = problems.errors().count();
    Ok(Json(
        json!({ "name": direction.class(), "error_count": error_count, "groups": groups, "configs": configs }),
    ))
}

/// For a key that is not in the table, such as one of a transform.
fn plain_definition(name: &str) -> Value {
    json!({
        "name": name,
        "type": "STRING",
        "required": false,
        "default_value": null,
        "importance": "LOW",
        "documentation": "",
        "group": null,
        "order_in_group": -1,
        "width": "NONE",
        "display_name": name,
        "dependents": [],
    })
}

fn definition(key: &Key, table: &[&Key]) -> Value {
    let is_required = key.absent == Absent::Required;
    let place = table
        .iter()
        .filter(|other| other.group == key.group)
        .take_while(|other| other.name != key.name);
    let mut definition = plain_definition(key.name);
    definition["type"] = json!(match key.kind {
        Kind::List => "LIST",
        Kind::Secret => "PASSWORD",
        Kind::Flag => "BOOLEAN",
        Kind::Number(_, max) if max > i32::MAX.into() => "LONG",
        Kind::Number(..) => "INT",
        _ => "STRING",
    });
    definition["required"] = json!(is_required);
    definition["default_value"] = json!(default_of(key));
    definition["importance"] = json!(if is_required { "HIGH" } else { "MEDIUM" });
    definition["documentation"] =
        json!(format!("{}{}.", key.doc[..1].to_uppercase(), &key.doc[1..]));
    definition["group"] = json!(key.group);
    definition["order_in_group"] = json!(place.count() + 1);
    definition
}

fn default_of(key: &Key) -> Option<&'static str> {
    if let Absent::Means(default) = key.absent { Some(default) } else { None }
}

fn choices_of(key: &Key) -> &'static [&'static str] {
    if let Kind::Choice(choices) | Kind::Class(choices) = key.kind { choices } else { &[] }
}
