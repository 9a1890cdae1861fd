//! A mission, a package and a request for a person. The lines hold members' words; [`crate::cli::output`] escapes them.

use roomhub_client::Roster;
use roomhub_client::work::{Narrator, excerpt};
use roomhub_protocol::json;
use roomhub_protocol::work::Payload;
use roomhub_protocol::work::mission::op::{Claimed, Requested};
use roomhub_protocol::work::mission::{
    Attention, Capsule, MissionSummary, MissionView, Package, Plan, Request, RequestStatus, Trouble, Via,
};

use crate::cli::render::{facts, time};

type Fact = (&'static str, Option<String>);

pub(super) fn summary_row(mission: &MissionSummary) -> [String; 6] {
    let MissionSummary { id, status, objective, packages, open, completed, attention, .. } = mission;
    let done = format!("{completed}/{packages}");
    [id.clone(), status.to_string(), done, open.to_string(), attention.to_string(), objective.clone()]
}

pub(super) fn mission(view: &MissionView, roster: &Roster) -> Vec<String> {
    let charter = &view.charter;
    let started = charter.by.map(|by| format!("{} by {}", time(charter.created_at / 1000), Narrator(roster).actor(by)));
    let heading = [("Mission", Some(format!("{} ({})", charter.id, view.status))), ("Started", started)];
    let known =
        charter.state.iter().map(|(key, value)| ("Known", Some(format!("{} = {}", excerpt(key), excerpt(value)))));
    let mut lines = facts(heading.into_iter().chain(plan(&charter.plan)).chain(known));
    lines.push(String::new());
    if let [root, later @ ..] = &view.packages[..] {
        lines.push(package_line(root, roster));
        add_branches(&mut lines, (&view.requests, later), root, "", roster);
    }
    if !view.attention.is_empty() {
        lines.extend([String::new(), "Waiting for a person:".into()]);
        lines.extend(view.attention.iter().map(|attention| format!("  {}", need(view, attention))));
    }
    lines
}

/// A child comes after its source, and only `later` packages are searched for one, so the tree ends.
fn add_branches(
    lines: &mut Vec<String>,
    (requests, later): (&[Request], &[Package]),
    source: &Package,
    indent: &str,
    roster: &Roster,
) {
    let asked: Vec<_> = requests.iter().filter(|request| request.source == source.id).collect();
    for (number, request) in asked.iter().enumerate() {
        let (fork, below) = if number + 1 == asked.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let Some(place) = later.iter().position(|child| child.request.as_ref() == Some(&request.id)) else {
            lines.push(format!("{indent}{fork}{}: {}", question(request), standing(request)));
            continue;
        };
        lines.push(format!("{indent}{fork}{}: {}", question(request), package_line(&later[place], roster)));
        add_branches(lines, (requests, &later[place + 1..]), &later[place], &format!("{indent}{below}"), roster);
    }
}

fn package_line(package: &Package, roster: &Roster) -> String {
    let is_unclaimed = package.holder.is_none() && !package.capabilities.is_empty();
    let parts = [
        Some(format!("{} {}", package.id, package.status)),
        package.holder.map(|holder| roster.label(holder)),
        is_unclaimed.then(|| format!("needs {}", excerpt(&package.capabilities))),
        package.lease_until.map(|until| format!("lease until {}", time(until))),
        package.note.as_ref().map(excerpt),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn question(request: &Request) -> String {
    format!("{} {}", request.kind, excerpt(&request.key))
}

fn standing(request: &Request) -> String {
    let note = request.note.as_ref().map(|note| format!(", {}", excerpt(note))).unwrap_or_default();
    how(request.status, request.via, request.package.as_deref()) + &note
}

fn how(status: RequestStatus, via: Option<Via>, package: Option<&str>) -> String {
    match (status, via, package) {
        (RequestStatus::NeedsReview, ..) => "waits for an admin's review".into(),
        (RequestStatus::Pending, _, Some(package)) => format!("waits for {package}"),
        (_, Some(via), Some(package)) => format!("answered via {via} ({package})"),
        (_, Some(via), None) => format!("answered via {via}"),
        _ => status.to_string(),
    }
}

fn need(view: &MissionView, Attention { needs, id }: &Attention) -> String {
    let (mission, package) = (&view.charter.id, view.packages.iter().find(|package| package.id == *id));
    match needs {
        Trouble::Review => {
            let change =
                view.requests.iter().find(|request| request.id == *id).map(|request| json::text(&request.plan));
            let change = change.unwrap_or_default();
            format!(
                "A request would change the plan by {change}. Use `mission review ROOM {mission} {id} approve|reject`."
            )
        }
        Trouble::Intervention => {
            let cause = package.and_then(|package| package.cause).map_or("no cause is given", Narrator::cause);
            format!("{id} is stopped: {cause}. Use `mission intervene ROOM {mission} {id} resume|release`.")
        }
        Trouble::Staff => {
            let needed = package.map(|package| json::text(&package.capabilities)).unwrap_or_default();
            format!("No other member's profile fits {id}, which needs {needed}. Bring one in, or cancel it.")
        }
    }
}

fn plan(plan: &Plan) -> [Fact; 5] {
    let given = |value: &Payload| (!value.is_null()).then(|| value.to_string());
    [
        ("Objective", Some(plan.objective.clone())),
        ("Scope", given(&plan.scope)),
        ("Acceptance", given(&plan.acceptance)),
        ("Architecture", given(&plan.architecture)),
        ("Side effects", Some(if plan.side_effects { "allowed" } else { "none" }.into())),
    ]
}

pub(super) fn capsule(capsule: &Capsule, roster: &Roster) -> Vec<String> {
    let package = &capsule.package;
    let mut all = vec![
        ("Package", Some(format!("{} {}", capsule.mission, package_line(package, roster)))),
        ("Task", package.kind.map(|kind| format!("{kind} {}", json::text(&package.key)))),
        ("Detail", capsule.detail.as_ref().map(Payload::to_string)),
    ];
    let keyed = |label, (key, value): (&String, &Payload)| (label, Some(format!("{} = {value}", json::text(key))));
    let asked = |request: &Request| {
        let answer = request.answer.as_ref().map(|answer| format!(": {answer}")).unwrap_or_default();
        ("Asked", Some(format!("{} {}, {}{answer}", request.id, question(request), standing(request))))
    };
    all.extend(plan(&capsule.plan));
    all.extend(capsule.state.iter().map(|fact| keyed("Known", fact)));
    all.extend(capsule.answers.iter().map(asked));
    all.extend(capsule.artifacts.iter().map(|artifact| keyed("Given", artifact)));
    all.push(("Too large to show", Some(capsule.omitted.join(", ")).filter(|ids| !ids.is_empty())));
    all.push(("Result", package.result.as_ref().map(Payload::to_string)));
    all.extend(package.artifacts.iter().map(|artifact| keyed("Made", artifact)));
    facts(all)
}

pub(super) fn request(request: &Request, roster: &Roster) -> Vec<String> {
    facts([
        ("Request", Some(format!("{} {}", request.id, question(request)))),
        (
            "Asked",
            Some(format!("{} by {} in {}", time(request.created_at / 1000), roster.label(request.by), request.source)),
        ),
        ("Detail", request.detail.as_ref().map(Payload::to_string)),
        ("Change of plan", request.plan.as_ref().map(json::text)),
        ("Status", Some(standing(request))),
        ("Answer", request.answer.as_ref().map(Payload::to_string)),
    ])
}

pub(super) fn requested(Requested { request, status, via, answer, package, unstaffed, note }: &Requested) -> String {
    let rest = answer.as_ref().map(Payload::to_string).or(note.as_ref().map(json::text));
    let rest = rest.or(unstaffed.then(|| "no other member's profile fits it".into()));
    format!(
        "Request {request}: {}{}",
        how(*status, *via, package.as_deref()),
        rest.map_or(".".into(), |rest| format!(": {rest}"))
    )
}

pub(super) fn claimed(Claimed { package, kind, key, detail, lease_until }: &Claimed) -> Vec<String> {
    if package.is_none() {
        return vec!["No open package fits you.".into()];
    }
    facts([
        ("Claimed", package.clone()),
        ("Task", Some(kind.map_or("the whole mission".into(), |kind| format!("{kind} {}", json::text(key))))),
        ("Detail", detail.as_ref().map(Payload::to_string)),
        ("Lease until", lease_until.map(time)),
    ])
}
