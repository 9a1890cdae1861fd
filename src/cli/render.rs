//! Entries and statuses in words. What is returned still holds other people's text; [`super::output`] escapes it.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use jiff::Timestamp;
use roomhub_client::{Content, Verified};
use roomhub_protocol::room::Name;
use roomhub_protocol::room::entry::{By, Event, Post};
use roomhub_protocol::room::outcome::{MemberInfo, Routed};
use roomhub_protocol::{Did, json};
use serde_json::value::RawValue;

use super::output::{Output, table};

/// How much of a DID's end is shown beside a name.
const DID_TAIL: usize = 8;

/// Epoch seconds, in UTC.
pub(super) fn time(seconds: u64) -> String {
    let time = i64::try_from(seconds).ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
    time.unwrap_or(Timestamp::MAX).to_string()
}

/// The entry as the log has it, with what verifying it found.
pub(super) fn entry_json(entry: &Verified) -> Result<String> {
    let mut fields: BTreeMap<String, Box<RawValue>> =
        serde_json::from_str(entry.line.as_deref().unwrap_or(r#"{"kind":"erased"}"#))?;
    fields.insert("seq".into(), json::raw(&entry.seq));
    fields.insert("hash".into(), json::raw(&entry.hash));
    if let Content::Post { meta_bound, .. } = &entry.content {
        fields.insert("meta_bound".into(), json::raw(meta_bound));
    }
    Ok(json::compact(&json::raw(&fields)).get().into())
}

/// Writes a log for a person, keeping track of what its members call themselves.
pub(super) struct Transcript {
    names: HashMap<Did, Name>,
}

impl Transcript {
    pub(super) fn new(roster: Vec<MemberInfo>) -> Self {
        Self { names: roster.into_iter().map(|member| (member.did, member.name)).collect() }
    }

    /// Only an entry's first line starts at the margin, so no text can pass for another entry.
    pub(super) fn lines(&mut self, entry: &Verified) -> Vec<String> {
        let start = format!("#{} {}", entry.seq, entry.at.map_or("-".into(), |at| time(at / 1000)));
        match &entry.content {
            Content::Post { post, meta_bound } => {
                let text = post.text.replace('\t', "    ");
                let mut lines = text.lines();
                let (author, first) = (self.who(post.from), lines.next().unwrap_or_default());
                let heading = format!("{start} {author}{}: {first}", self.marks(post, *meta_bound));
                [heading].into_iter().chain(lines.map(|line| format!("    {line}"))).collect()
            }
            Content::Event(event) => {
                if let Event::Joined { did, name, .. } | Event::Profile { did, name, .. } = event {
                    self.names.insert(*did, name.clone());
                }
                vec![format!("{start} * {}", self.sentence(event))]
            }
            Content::Erased => vec![format!("{start} * a post was erased here")],
        }
    }

    /// Anyone may take any name, so part of the key comes first.
    fn who(&self, did: Did) -> String {
        let tail = &did.as_str()[did.as_str().len() - DID_TAIL..];
        let name = self.names.get(&did).filter(|name| !name.is_empty());
        name.map_or(format!("[{tail}]"), |name| format!("[{tail}] {name}"))
    }

    fn actor(&self, by: By) -> String {
        match by {
            By::Member(did) => self.who(did),
            By::Operator => "the operator".into(),
        }
    }

    fn marks(&self, post: &Post, meta_bound: bool) -> String {
        let mentioned = post.meta.mentions().into_iter().filter_map(|did| did.parse().ok());
        let mut marks: Vec<_> = mentioned.map(|did| format!("to {}", self.who(did))).collect();
        marks.extend(post.meta.get::<String>("replyTo").map(|_| "reply".into()));
        marks.extend(post.meta.is_auto().then(|| "auto".into()));
        match (marks.is_empty(), meta_bound) {
            (true, _) => String::new(),
            (false, true) => format!(" ({})", marks.join(", ")),
            (false, false) => format!(" (the hub says: {})", marks.join(", ")),
        }
    }

    fn sentence(&self, event: &Event) -> String {
        let did_to = |by: &By, verb: &str, did: &Did| format!("{} {verb} {}", self.actor(*by), self.who(*did));
        match event {
            Event::Created { by, name, .. } => format!("{} created the room {name}", self.actor(*by)),
            Event::Joined { did, role, .. } => format!("{} joined as {role}", self.who(*did)),
            Event::Left { did, .. } => format!("{} left", self.who(*did)),
            Event::Removed { did, by, banned: false } => did_to(by, "removed", did),
            Event::Removed { did, by, banned: true } => did_to(by, "removed and banned", did),
            Event::Banned { did, by } => did_to(by, "banned", did),
            Event::Unbanned { did, by } => did_to(by, "unbanned", did),
            Event::Muted { did, by, until } => format!("{} until {}", did_to(by, "muted", did), time(*until)),
            Event::Role { did, by, role } => format!("{} {role}", did_to(by, "made", did)),
            Event::Profile { did, by, .. } => did_to(by, "changed the profile of", did),
            Event::Redacted { did, by, target } => did_to(by, &format!("erased #{target} by"), did),
            Event::Configured { by, changes } => format!("{} set {}", self.actor(*by), json::text(changes)),
            Event::Suspended { by } => format!("{} suspended the room", self.actor(*by)),
            Event::Resumed { by } => format!("{} resumed the room", self.actor(*by)),
            Event::Closed { by: Some(by) } => format!("{} closed the room", self.actor(*by)),
            Event::Closed { by: None } => "the room's time ran out".into(),
            Event::Unknown => "an entry of a newer kind; --json shows it".into(),
        }
    }
}

/// Lines of a label and a value, leaving out those without one.
pub(super) fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Vec<String> {
    let rows: Vec<_> = facts.into_iter().filter_map(|(label, value)| Some([format!("{label}:"), value?])).collect();
    table(&rows)
}

pub(super) fn show_route(routed: &Routed, output: Output) -> Result<()> {
    let Some(route) = &routed.route else { return output.show(routed, ["No route is set."]) };
    let lines = facts([
        (if route.sealed { "Relay" } else { "Endpoint" }, Some(route.origin.clone())),
        ("State", Some(route.state.to_string())),
        ("Cursor", Some(route.cursor.to_string())),
        ("Lag", Some(route.lag.to_string())),
        ("Failing since", route.failing_since.map(|since| time(since / 1000))),
        ("Last error", route.last_error.clone()),
        ("Skipped", route.last_skipped.map(|last| format!("{}, the last being entry {last}", route.skipped))),
    ]);
    output.show(routed, lines)
}
