//! The console's files, which are part of the binary.

use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use super::{ApiError, Reply};

macro_rules! files {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("assets/", $name))),)*] };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "chart.js",
    "css/base.css",
    "css/layout.css",
    "css/records.css",
    "css/widgets.css",
    "dialog.js",
    "dom.js",
    "format.js",
    "icon.svg",
    "index.html",
    "keys.js",
    "main.js",
    "pages/connector.js",
    "pages/connectors.js",
    "pages/group.js",
    "pages/groups.js",
    "pages/messages.js",
    "pages/nodes.js",
    "pages/overview.js",
    "pages/record.js",
    "pages/seek.js",
    "pages/topic.js",
    "pages/topics.js",
    "payload/bytes.js",
    "payload/fix-names.js",
    "payload/fix.js",
    "payload/json.js",
    "payload/view.js",
    "pulse.js",
    "route.js",
    "series.js",
    "sources.js",
    "table.js",
    "theme.js",
    "widgets.js",
];

pub(super) async fn index() -> Reply<Response> {
    file(Path("index.html".to_owned())).await
}

pub(super) async fn file(Path(path): Path<String>) -> Reply<Response> {
    let (_, text) = (FILES.iter().find(|(name, _)| *name == path))
        .ok_or_else(|| ApiError::not_found(format!("The console has no {path}; it is at /ui/")))?;
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(([(CONTENT_TYPE, kind)], *text).into_response())
}
