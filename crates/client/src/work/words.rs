//! Turns, deals and the steps of missions in sentences, for people and models alike.
//!
//! What a member wrote is quoted as JSON and cut short. Names are not, so escape a sentence wherever it is shown.

use jiff::Timestamp;
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::room::entry::{By, Event};
use roomhub_protocol::work::coordination::{Coordination, TurnType};
use roomhub_protocol::work::deal::{Deal, DealKind};
use roomhub_protocol::work::mission::{Cause, MissionEvent, Offer, RequestStatus, Step};
use roomhub_protocol::{Did, json};
use serde::Serialize;
use serde_json::Value;

use super::deal_in;
use crate::Roster;

const EXCERPT_BYTES: usize = 160;
const OPTIONS_NAMED: usize = 8;

/// Epoch seconds, in UTC.
pub fn time(seconds: u64) -> String {
    let time = i64::try_from(seconds).ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
    time.unwrap_or(Timestamp::MAX).to_string()
}

/// The start of `value` as JSON.
pub fn excerpt(value: &(impl Serialize + ?Sized)) -> String {
    let text = json::text(value);
    if text.len() <= EXCERPT_BYTES { text } else { format!("{}…", &text[..text.floor_char_boundary(EXCERPT_BYTES)]) }
}

/// Tells of work, calling members what this roster calls them.
#[derive(Debug, Clone, Copy)]
pub struct Narrator<'a>(pub &'a Roster);

impl Narrator<'_> {
    /// What a post does besides saying its text: a sentence for its turn, and one for its deal.
    pub fn acts(self, meta: &Meta, meta_bound: bool) -> Vec<String> {
        let caveat = if meta_bound { "" } else { "on the host's word, not signed by its author: " };
        let turn = Coordination::of(meta).ok().flatten().map(|turn| format!("{caveat}{}", Self::turn(&turn)));
        let deal = match deal_in(meta) {
            Ok(deal) => deal.map(|deal| self.deal(&deal)),
            Err(problem) => Some(format!("not a deal, though it claims to be: {problem}")),
        };
        turn.into_iter().chain(deal).collect()
    }

    /// What a turn says.
    pub fn turn(turn: &Coordination) -> String {
        let verb = match turn.kind {
            TurnType::Propose => "proposes",
            TurnType::Counter => "counters",
            TurnType::Accept => "accepts",
            TurnType::Confirm => "confirms",
            TurnType::Deliver => "delivers",
            TurnType::Complete => "completes",
            TurnType::Cancel => "cancels",
        };
        let parts = [
            Some(turn.goal.as_ref().map_or(verb.into(), |goal| format!("{verb} {}", excerpt(goal)))),
            turn.options.as_deref().map(|options| format!("options {}", name_options(options))),
            turn.recommend.as_ref().map(|id| format!("recommends {}", excerpt(id))),
            turn.choice.as_ref().map(|choice| format!("choice {}", excerpt(choice))),
            turn.brief.as_ref().map(|brief| format!("brief {}", excerpt(brief))),
            turn.reference.as_ref().map(|reference| format!("ref {}", excerpt(reference))),
            turn.due.map(|due| format!("due {}", time(due))),
            turn.on_timeout.map(|wish| format!("on timeout {wish}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    /// What a verified deal shows the room. Its signatures say who the parties are, whoever posted it.
    pub fn deal(self, Deal { kind, receipt, terms, sealed, .. }: &Deal) -> String {
        let (a, b, sort) = (self.0.label(receipt.party_a), self.0.label(receipt.party_b), excerpt(&receipt.kind));
        let deal = format!("deal {} ({sort})", receipt.short_hash());
        let signed = match kind {
            DealKind::Offer => format!("{deal} is offered by {a} to {b}"),
            DealKind::Receipt => format!("{deal} is signed by both {a} and {b}"),
        };
        let reference = receipt.reference.as_ref().map(|name| format!("; ref {}", excerpt(name))).unwrap_or_default();
        match (terms, sealed) {
            (Some(terms), _) => format!("{signed}{reference}; terms {}", excerpt(terms)),
            (None, Some(_)) => format!("{signed}{reference}; terms sealed"),
            (None, None) => format!("{signed}{reference}; terms not given"),
        }
    }

    /// What `event` says, if it is about a flow, memory or a mission.
    pub fn event(self, event: &Event) -> Option<String> {
        Some(match event {
            Event::Timeout { flow, status, due, on_timeout } => {
                let wish = on_timeout.map(|wish| format!("; its author asks to {wish}")).unwrap_or_default();
                format!("flow {} was still {status} at its deadline, {}{wish}", excerpt(flow), time(*due))
            }
            Event::Memory { by, key, version } => {
                format!("{} set {} in memory (version {version})", self.actor(*by), excerpt(key))
            }
            Event::Mission(event) => format!("mission {}: {}", event.mission, self.step(event)),
            _ => return None,
        })
    }

    /// Who acted. No member's label starts with a bracket.
    pub fn actor(self, by: By) -> String {
        match by {
            By::Member(did) => self.0.label(did),
            By::Operator => "[the operator]".into(),
        }
    }

    /// Why a package waits for an admin.
    pub fn cause(cause: Cause) -> &'static str {
        match cause {
            Cause::Lapsed => "its lease lapsed, and the plan allows side effects",
            Cause::Released => "it was handed back, and the plan allows side effects",
            Cause::Unsafe => "its holder wants to resume, and the plan allows side effects",
            Cause::Unproven => "its holder wants to resume, without proof that the workspace is unchanged",
            Cause::Exhausted => "too many claims have come to nothing",
        }
    }

    fn step(self, MissionEvent { by, did, step, .. }: &MissionEvent) -> String {
        let actor = by.map_or("the room".into(), |by| self.actor(by));
        let noted = |sentence: String, note: &Option<String>| match note {
            Some(note) => format!("{sentence}: {}", excerpt(note)),
            None => sentence,
        };
        match step {
            Step::Created { plan, .. } => format!("{actor} started it, to {}", excerpt(&plan.objective)),
            Step::Requested { request } => {
                let asked = format!("{actor} asked for {} {}", request.kind, excerpt(&request.key));
                let needs_review = request.status == RequestStatus::NeedsReview;
                let review = if needs_review { ", which changes the plan and waits for an admin's review" } else { "" };
                format!("{asked} in {} ({}){review}", request.source, request.id)
            }
            Step::Reviewed { request, approved, note } => {
                noted(format!("{actor} {} {request}", if *approved { "approved" } else { "rejected" }), note)
            }
            Step::Resolved { request, via, answer, .. } => {
                format!("{request} is answered via {via}: {}", excerpt(answer))
            }
            Step::Offered(offer) => noted(self.offer(offer, *did), &offer.note),
            Step::Claimed { package, lease_seconds, .. } => format!("{actor} claimed {package} for {lease_seconds} s"),
            Step::Renewed { package, lease_seconds } => format!("{actor} renewed {package} for {lease_seconds} s"),
            Step::Resumed { package, .. } => format!("{actor} resumed {package}"),
            Step::Stopped { package, cause, note } => {
                noted(format!("{package} waits for an admin ({})", Self::cause(*cause)), note)
            }
            Step::Cleared { package, note } => noted(format!("{actor} let the holder of {package} go on"), note),
            Step::Completed { package, result, .. } => format!("{actor} completed {package}: {}", excerpt(result)),
            Step::Failed { package, note } => noted(format!("{actor} gave up on {package}"), note),
            Step::Cancelled { package, note, .. } => noted(format!("{actor} cancelled {package}"), note),
            Step::Unknown => "a step of a newer kind".into(),
        }
    }

    fn offer(self, Offer { package, capabilities, unstaffed, .. }: &Offer, loser: Option<Did>) -> String {
        let parts = [
            Some(format!("{package} can be claimed")),
            (!capabilities.is_empty()).then(|| format!(" with {}", excerpt(capabilities))),
            loser.map(|did| format!(", now that {} no longer holds it", self.0.label(did))),
            unstaffed.then(|| ", but no member's profile fits".into()),
        ];
        parts.into_iter().flatten().collect()
    }
}

/// A deliverable goes by its id, title and verdict.
fn name_options(options: &[Value]) -> String {
    let name = |option: &Value| match (&option["id"], option["review"]["verdict"].as_str()) {
        (Value::Null, _) => excerpt(option),
        (id, None) => format!("{} ({})", excerpt(id), excerpt(&option["title"])),
        (id, Some(verdict)) => format!("{} ({}, review: {verdict})", excerpt(id), excerpt(&option["title"])),
    };
    let more = (options.len() > OPTIONS_NAMED).then(|| format!("and {} more", options.len() - OPTIONS_NAMED));
    options.iter().take(OPTIONS_NAMED).map(name).chain(more).collect::<Vec<_>>().join(", ")
}
