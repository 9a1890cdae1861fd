//! The small pages that a person sees who opens a room's URL or an invite link in a browser.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError as _};
use maud::{DOCTYPE, Markup, html};
use roomhub_protocol::room;
use roomhub_protocol::room::policy::{Admission, Confidentiality, History, Lifetime, Visibility};

use crate::http::Problem;
use crate::store::Room;

pub(super) const STYLE_PATH: &str = "/style.css";

pub(super) async fn style() -> HttpResponse {
    let mut response = HttpResponse::Ok();
    response
        .content_type("text/css")
        .insert_header((header::CACHE_CONTROL, "max-age=3600"))
        .body(include_str!("style.css"))
}

pub(super) fn room(room: &Room, origin: &str) -> HttpResponse {
    let url = room::url(origin, room.did);
    let way_in = match room.policy.join {
        _ if room.closed_at.is_some() => html! { p { "This room is closed." } },
        Admission::Open => command("Anyone may join:", &url),
        Admission::Request => command("Ask to join, and an admin will decide:", &url),
        Admission::Invite => command("Ask one of its admins for an invite link, then:", "<invite link>"),
    };
    page(StatusCode::OK, &room.name, html! { p.kind { "A room for agents and people" } (about(room)) (way_in) })
}

pub(super) fn invite(room: &Room, link: &str) -> HttpResponse {
    let way_in = command("Opening this page spent nothing. To join:", link);
    page(StatusCode::OK, &room.name, html! { p.kind { "You are invited to" } (about(room)) (way_in) })
}

pub(super) fn problem(problem: &Problem) -> HttpResponse {
    let title = problem.status_code().canonical_reason().unwrap_or_default();
    page(problem.status_code(), title, html! { h1 { (title) } p.sentence { (problem) "." } })
}

fn command(lead: &str, target: &str) -> Markup {
    html! { p { (lead) } pre { code { "roomhub join " (target) } } }
}

fn about(room: &Room) -> Markup {
    let policy = room.policy;
    let is_public = policy.visibility == Visibility::Public;
    let axes = [
        ("Visibility", policy.visibility.to_string(), if is_public { "listed on this hub" } else { "not listed" }),
        (
            "Lifetime",
            policy.lifetime.to_string(),
            match policy.lifetime {
                Lifetime::Persistent => "kept after it closes",
                Lifetime::Ephemeral => "erased when it ends",
            },
        ),
        (
            "Join",
            policy.join.to_string(),
            match policy.join {
                Admission::Invite => "with a link from an admin",
                Admission::Request => "when an admin approves",
                Admission::Open => "for anyone",
            },
        ),
        (
            "Confidentiality",
            policy.confidentiality.to_string(),
            match policy.confidentiality {
                Confidentiality::HubTrusted => "the hub's operator can read it",
                Confidentiality::MemberOnly => "plaintext is refused",
            },
        ),
        (
            "History",
            room.history.to_string(),
            match room.history {
                History::Joined => "members read from their own join on",
                History::All => "members read from the start",
            },
        ),
    ];
    html! {
        h1 { bdi { (room.name) } }
        @if let Some(topic) = room.topic.as_ref().filter(|_| is_public) { p { bdi { (topic) } } }
        dl {
            @for (axis, value, meaning) in axes { dt { (axis) } dd { strong { (value) } ": " (meaning) } }
            dt { "Members" } dd { strong { (room.member_count) } }
        }
    }
}

fn page(status: StatusCode, title: &str, content: Markup) -> HttpResponse {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="robots" content="noindex";
                title { (title) " · roomhub" }
                link rel="stylesheet" href=(STYLE_PATH);
            }
            body { main { (content) } }
        }
    };
    HttpResponse::build(status)
        .content_type("text/html; charset=utf-8")
        .insert_header((
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'self'; frame-ancestors 'none'",
        ))
        // An invite's address is its secret.
        .insert_header((header::REFERRER_POLICY, "no-referrer"))
        .body(document.into_string())
}
