//! The operator's web console: static files that are compiled into the binary and need no token.
//!
//! They hold no data. The page signs in to the admin API with a bearer token that only its own tab knows, so a request
//! from another site carries no authority.

use actix_web::http::header;
use actix_web::{HttpResponse, route, web};

use crate::http::Problem;

/// Trusted Types make the browser refuse `innerHTML` and its like, so members' words cannot become markup by mistake.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    // After an upgrade, old and new modules must not meet.
    ("cache-control", "no-cache"),
];

macro_rules! assets {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("assets/", $path)))),*] };
}

/// Each file's path below `/console/`, and its content.
const ASSETS: &[(&str, &str)] = assets![
    "api.js",
    "format.js",
    "icon.svg",
    "layout.css",
    "main.js",
    "session.js",
    "ui/chart.js",
    "ui/controls.css",
    "ui/dialog.js",
    "ui/dom.js",
    "ui/form.js",
    "ui/table.js",
    "ui/widgets.css",
    "ui/widgets.js",
    "views/audit.js",
    "views/new-room.js",
    "views/nodes.js",
    "views/overview.js",
    "views/room/access.js",
    "views/room/flows.js",
    "views/room/index.js",
    "views/room/log.js",
    "views/room/members.js",
    "views/room/missions.js",
    "views/room/people.js",
    "views/room/settings.js",
    "views/room/trace.js",
    "views/rooms.js",
    "views/sign-in.js",
    "views/tenants.js",
    "views/tokens.js",
];

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service((root, page, asset));
}

#[route("/", method = "GET", method = "HEAD")]
async fn root() -> HttpResponse {
    HttpResponse::Found().insert_header((header::LOCATION, "/console")).finish()
}

#[route("/console", method = "GET", method = "HEAD")]
async fn page() -> HttpResponse {
    file("text/html; charset=utf-8", include_str!("assets/index.html"))
}

#[route("/console/{path:.+}", method = "GET", method = "HEAD")]
async fn asset(path: web::Path<String>) -> Result<HttpResponse, Problem> {
    let found = ASSETS.iter().find(|(name, _)| *name == path.as_str());
    let (name, content) = found.ok_or_else(|| Problem::not_found("the console has no such file; open /console"))?;
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(file(content_type, content))
}

fn file(content_type: &'static str, content: &'static str) -> HttpResponse {
    let mut response = HttpResponse::Ok();
    for header in HEADERS {
        response.insert_header(header);
    }
    response.content_type(content_type).body(content)
}
