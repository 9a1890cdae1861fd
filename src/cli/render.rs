//! Entries and statuses in words. What is returned still holds other people's text; [`super::output`] escapes it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Context as _, Result};
pub(super) use roomhub_client::work::time;
use roomhub_client::work::{Narrator, deal_in};
use roomhub_client::{Content, Roster, Verified};
use roomhub_protocol::json::Object;
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::room::entry::{By, Event};
use roomhub_protocol::room::group::GroupPost;
use roomhub_protocol::room::outcome::{MemberInfo, Routed};
use roomhub_protocol::{Did, json};
use serde_json::value::RawValue;

use super::output::{Output, table};

/// How many posts a transcript remembers, to say which one a reply answers.
const MAX_NUMBERS: usize = 10_000;

/// The entry as the log has it, with what verifying it found, and for a `reader` whether a post mentions them.
pub(super) fn entry_json(entry: &Verified, reader: Option<Did>) -> Result<String> {
    let (seq, hash) = (json::raw(&entry.seq), json::raw(&entry.hash));
    let flag = |is_set| if is_set { RawValue::TRUE } else { RawValue::FALSE };
    let line = Object::parse(entry.line.as_deref().unwrap_or(r#"{"kind":"erased"}"#));
    let line = line.context("an entry is not a JSON object")?;
    let mut fields: BTreeMap<&str, &RawValue> = line.fields().collect();
    fields.extend([("seq", &*seq), ("hash", &*hash)]);
    if let Content::Post { post, meta_bound } = &entry.content {
        fields.insert("meta_bound", flag(*meta_bound));
        fields.remove("deal_verified");
        if let Some(deal) = deal_in(&post.meta).transpose() {
            fields.insert("deal_verified", flag(deal.is_ok()));
        }
        fields.extend(reader.map(|reader| ("mentions_me", flag(entry.mentions(reader)))));
    }
    Ok(Box::<str>::from(json::compact(&json::raw(&fields))).into())
}

/// Writes a log for a person, keeping track of what its members call themselves.
pub(super) struct Transcript {
    roster: Roster,
    /// What [`Transcript::who`] has worked out since the roster last changed.
    labels: RefCell<HashMap<Did, String>>,
    /// Whose mentions are marked.
    reader: Option<Did>,
    /// The numbers of recent posts, by `messageId`.
    numbers: HashMap<String, u64>,
}

impl Transcript {
    pub(super) fn new(members: Vec<MemberInfo>) -> Self {
        Self::of(Roster::new(members))
    }

    pub(super) fn of(roster: Roster) -> Self {
        Self { roster, labels: RefCell::default(), reader: None, numbers: HashMap::new() }
    }

    pub(super) fn for_reader(self, reader: Did) -> Self {
        Self { reader: Some(reader), ..self }
    }

    /// Only an entry's first line starts at the margin, so no text can pass for another entry.
    pub(super) fn lines(&mut self, entry: &Verified) -> Vec<String> {
        let start = format!("#{} {}", entry.seq, entry.at.map_or("-".into(), |at| time(at / 1000)));
        match &entry.content {
            Content::Post { post, meta_bound } => {
                if self.numbers.len() == MAX_NUMBERS {
                    self.numbers.retain(|_, seq| entry.seq.saturating_sub(*seq) < MAX_NUMBERS as u64 / 2);
                }
                let lines = self.post_lines(&start, post.from, &post.text, &post.meta, *meta_bound);
                self.numbers.insert(post.message_id.clone(), entry.seq);
                lines
            }
            Content::Event(event) => {
                self.roster.apply(entry);
                self.labels.get_mut().clear();
                vec![format!("{start} * {}", self.sentence(event))]
            }
            Content::Erased => vec![format!("{start} * a post was erased here")],
            Content::Unreadable { from } => {
                vec![format!("{start} * a post by {} that your keys do not open", self.who(*from))]
            }
            Content::Keys { added, removed, .. } => {
                let added = added.iter().map(|did| format!("{start} * {} can read from here on", self.who(*did)));
                added
                    .chain(removed.iter().map(|did| format!("{start} * {} can read no further", self.who(*did))))
                    .collect()
            }
        }
    }

    /// The same for a post in the group `group_name`, which has no hub to number it.
    pub(super) fn group_lines(&self, group_name: &str, post: &GroupPost) -> Vec<String> {
        let start = format!("[{group_name}] {}", time(post.timestamp.max(0) as u64));
        self.post_lines(&start, post.from, &post.text, &post.meta, post.meta_bound)
    }

    fn post_lines(&self, start: &str, from: Did, text: &str, meta: &Meta, meta_bound: bool) -> Vec<String> {
        let mentioned: Vec<Did> = meta.mentions().iter().filter_map(|did| did.parse().ok()).collect();
        let mut marks: Vec<_> = mentioned.iter().map(|did| format!("to {}", self.who(*did))).collect();
        let answered = meta.get::<String>("replyTo").map(|id| self.numbers.get(&id));
        marks.extend(answered.map(|seq| seq.map_or("reply".into(), |seq| format!("reply to #{seq}"))));
        marks.extend(meta.is_auto().then(|| "auto".into()));
        let marks = match (marks.is_empty(), meta_bound) {
            (true, _) => String::new(),
            (false, true) => format!(" ({})", marks.join(", ")),
            (false, false) => format!(" (unsigned: {})", marks.join(", ")),
        };

        let for_me = if self.reader.is_some_and(|reader| mentioned.contains(&reader)) { "@ " } else { "" };
        let text = text.replace('\t', "    ");
        let mut lines = text.lines();
        let heading = format!("{start} {for_me}{}{marks}: {}", self.who(from), lines.next().unwrap_or_default());
        // Less indented than any line of a text can be.
        let acts = Narrator(&self.roster).acts(meta, meta_bound).into_iter().map(|act| format!("  > {act}"));
        [heading].into_iter().chain(lines.map(|line| format!("    {line}"))).chain(acts).collect()
    }

    fn who(&self, did: Did) -> String {
        self.labels.borrow_mut().entry(did).or_insert_with(|| self.roster.label(did)).clone()
    }

    fn actor(&self, by: By) -> String {
        Narrator(&self.roster).actor(by)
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
            Event::Timeout { .. } | Event::Memory { .. } | Event::Mission(_) => {
                Narrator(&self.roster).event(event).unwrap_or_default()
            }
            Event::Redacted { did, by, target, .. } => did_to(by, &format!("erased #{target} by"), did),
            Event::Configured { by, changes } => format!("{} set {}", self.actor(*by), json::text(changes)),
            Event::Commit { by, .. } => format!("{} sent a change of keys", self.who(*by)),
            Event::Suspended { by } => format!("{} suspended the room", self.actor(*by)),
            Event::Resumed { by } => format!("{} resumed the room", self.actor(*by)),
            Event::Restored { by } => format!("{} restored the room from a backup", self.actor(*by)),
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
