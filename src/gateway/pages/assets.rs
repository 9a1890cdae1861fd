//! The pages' styles and scripts, compiled into the binary and served as they are written.

use actix_web::http::header;
use actix_web::{HttpResponse, web};

use crate::gateway::routes;
use crate::http::Problem;

pub(in crate::gateway) const ASSET_PATH: &str = "/assets/{name:.+}";

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!($name))),*] };
}

const FILES: &[(&str, &str)] = files![
    "chat.css",
    "chat.js",
    "composer.js",
    "dom.js",
    "door.js",
    "entries.js",
    "icon.svg",
    "mentions.js",
    "outbox.js",
    "page.css",
    "people.js",
    "protocol/errors.js",
    "protocol/follow.js",
    "protocol/keys.js",
    "protocol/log.js",
    "protocol/room.js",
    "storage.js",
    "transcript.js",
    "work.js",
];

pub(in crate::gateway) async fn asset(name: web::Path<String>) -> Result<HttpResponse, Problem> {
    let (name, content) = FILES.iter().find(|(known, _)| *known == *name).ok_or_else(routes::nothing_here)?;
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    // A cache would mix the modules of two releases.
    Ok(HttpResponse::Ok().content_type(content_type).insert_header((header::CACHE_CONTROL, "no-cache")).body(*content))
}
