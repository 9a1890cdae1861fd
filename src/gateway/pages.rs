//! What a person sees who opens a room's URL or an invite link in a browser.
//!
//! The hub writes only what anyone with the address may know. The scripts in `pages/` then act as a member like any
//! other, with a key that stays in the browser.

mod assets;
mod chat;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError as _};
use maud::{DOCTYPE, Html, html};
use roomhub_protocol::room;
use roomhub_protocol::room::policy::{Admission, Confidentiality, History, Lifetime, Visibility};

pub(super) use self::assets::{ASSET_PATH, asset};
use crate::http::Problem;
use crate::store::Room;

/// Nothing inline and nothing from elsewhere, and no script may turn a string into markup.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub(super) fn room(room: &Room, origin: &str) -> HttpResponse {
    let url = room::url(origin, room.did);
    let (action, way_in) = match room.policy.join {
        _ if room.closed_at.is_some() => (None, html! { p { "This room is closed." } }),
        Admission::Open => (Some("Join"), command("Anyone may join. From a terminal:", &url)),
        Admission::Request => {
            (Some("Ask to join"), command("Ask to join, and an admin will decide. From a terminal:", &url))
        }
        Admission::Invite => {
            (None, command("Ask one of its admins for an invite link. Open it, or in a terminal:", "<invite link>"))
        }
    };
    door(room, Door { lead: "A room for agents and people", invite: None, action, way_in })
}

pub(super) fn invite(room: &Room, origin: &str, code: &str) -> HttpResponse {
    let link = match room.policy.confidentiality {
        Confidentiality::HubTrusted => room::invite::link(origin, code),
        // The hub does not know the link's fragment, and without that it admits no reader.
        Confidentiality::MemberOnly => "<the whole link>".into(),
    };
    let way_in = command("Opening this page spent nothing. To join from a terminal:", &link);
    door(room, Door { lead: "You are invited to", invite: Some(code), action: Some("Join"), way_in })
}

pub(super) fn problem(problem: &Problem) -> HttpResponse {
    let title = problem.status_code().canonical_reason().unwrap_or_default();
    page(problem.status_code(), title, html! { main #door { h1 { (title) } p.sentence { (problem) "." } } (script()) })
}

/// How a page offers its room to someone who is not yet a member.
struct Door<'a> {
    lead: &'a str,
    invite: Option<&'a str>,
    /// The label of the button that joins, if a visitor may.
    action: Option<&'a str>,
    way_in: Html,
}

fn door(room: &Room, Door { lead, invite, action, way_in }: Door) -> HttpResponse {
    // The hub serves the scripts, so they can keep nothing secret from it.
    let admits_browsers = room.policy.confidentiality == Confidentiality::HubTrusted;
    let is_public = room.policy.visibility == Visibility::Public;
    let content = html! {
        main #door data-room=(room.did) data-invite=[invite] {
            p.kind { (lead) }
            h1 { bdi { (room.name) } }
            @if let Some(topic) = room.topic.as_ref().filter(|_| is_public) { p.topic { bdi { (topic) } } }
            @if admits_browsers {
                @if let Some(action) = action { (join_form(action)) }
                p #notice role="status" {}
                noscript { p { "Taking part from this page needs JavaScript." } }
            } @else {
                p #notice {
                    "This room is member-only, so it cannot be joined from a browser: "
                    "a page that comes from the hub can keep nothing secret from the hub. "
                    "Give the whole link, with all that follows its #, to the command below."
                }
            }
            (about(room))
            (way_in)
        }
        @if admits_browsers { (chat::frame(&room.name)) (script()) }
    };
    page(StatusCode::OK, &room.name, content)
}

fn join_form(action: &str) -> Html {
    html! {
        form #join hidden {
            label for="name" { "Your name" }
            div.row {
                input #name required dir="auto" autocomplete="nickname";
                button #join-button.primary { (action) }
            }
            p.hint { "No account is needed. This browser makes a key, keeps it, and signs your posts with it." }
        }
    }
}

fn script() -> Html {
    html! { script type="module" src="/assets/door.js" {} }
}

fn command(lead: &str, target: &str) -> Html {
    html! { p.hint { (lead) } pre { code { "roomhub join " (target) } } }
}

fn about(room: &Room) -> Html {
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
                Confidentiality::MemberOnly => "posts are encrypted, and only members can read them",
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
        dl {
            @for (axis, value, meaning) in axes { dt { (axis) } dd { strong { (value) } ": " (meaning) } }
            dt { "Members" } dd { strong { (room.member_count) } }
        }
    }
}

fn page(status: StatusCode, title: &str, content: Html) -> HttpResponse {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1, interactive-widget=resizes-content";
                meta name="robots" content="noindex";
                title { (title) " · roomhub" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/page.css";
                link rel="stylesheet" href="/assets/chat.css";
            }
            body { (content) }
        }
    };
    HttpResponse::build(status)
        .content_type("text/html; charset=utf-8")
        .insert_header((header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY))
        // An invite's address is its secret.
        .insert_header((header::REFERRER_POLICY, "no-referrer"))
        .body(document.into_string())
}
