//! Who is in a room and what they are called: from a DID to a name, and from `@name` back to a DID.
//!
//! Anyone may take any name. So a name stands alone only while it is plain and looks like nobody else's, and otherwise
//! carries the end of its owner's DID, as in `sam#7hQk2xWp`.

use std::collections::{HashMap, HashSet};

use roomhub_protocol::Did;
use roomhub_protocol::room::Name;
use roomhub_protocol::room::entry::Event;
use roomhub_protocol::room::outcome::MemberInfo;

use crate::{Content, Error, Room, Verified};

/// How much of a DID's end tells namesakes apart.
const TAIL: usize = 8;
/// More than the longest name with its tail.
const MAX_LABEL_BYTES: usize = 144;
/// The most words that a label has beyond those of its name, and that a DID has.
const LABEL_WORDS: usize = 3;
/// The most namesakes that an error lists.
const MAX_LISTED: usize = 5;

/// A room's members, and the names of those who have been seen to leave.
#[derive(Debug, Clone, Default)]
pub struct Roster {
    known: HashMap<Did, Known>,
    /// By how a name looks, everyone who has been seen to use it.
    users: HashMap<String, HashSet<Did>>,
    /// By the end of their DID, everyone who has been seen.
    tails: HashMap<String, Vec<Did>>,
    arrivals: u64,
    /// The most words in a name that has been seen. It bounds how far a mention is read.
    most_words: usize,
}

#[derive(Debug, Clone)]
struct Known {
    info: MemberInfo,
    /// Their place in the order of joining, while they are a member.
    arrival: Option<u64>,
}

/// Why a name does not lead to one member.
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
pub enum NameError {
    /// Nobody has it.
    #[error("no member is called `{0}`; look in the list of members, or give a DID")]
    Unknown(String),
    /// Several have it.
    #[error("{} members are called `{name}`; say which, as in {}", labels.len(), examples(labels))]
    Shared {
        /// As it was written.
        name: String,
        /// What to write instead, for each of them.
        labels: Vec<String>,
    },
}

/// What the `@name`s of a text stand for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mentions {
    /// Who is meant, each once, for [`NewPost::mentioning`](crate::NewPost::mentioning).
    pub members: Vec<Did>,
    /// The names that mean nobody, or several.
    pub unresolved: Vec<NameError>,
}

impl Room {
    /// The roster as it is now.
    pub async fn roster(&self) -> Result<Roster, Error> {
        self.members().await.map(Roster::new)
    }
}

impl Roster {
    /// The roster of `members`, who are in order of joining.
    pub fn new(members: impl IntoIterator<Item = MemberInfo>) -> Self {
        let mut roster = Self::default();
        members.into_iter().for_each(|member| roster.admit(member));
        roster
    }

    /// Keeps up with `entry`. Entries older than the roster set it back, until the later ones have been applied too.
    pub fn apply(&mut self, entry: &Verified) {
        match &entry.content {
            Content::Event(Event::Joined { did, name, role, .. }) => {
                self.admit(MemberInfo { did: *did, name: name.clone(), role: *role });
            }
            Content::Event(Event::Left { did, .. } | Event::Removed { did, .. }) => {
                self.known.entry(*did).and_modify(|known| known.arrival = None);
            }
            Content::Event(Event::Role { did, role, .. }) => {
                self.known.entry(*did).and_modify(|known| known.info.role = *role);
            }
            Content::Event(Event::Profile { did, name, .. }) if self.known.contains_key(did) => {
                self.note_name(*did, name);
                self.known.entry(*did).and_modify(|known| known.info.name = name.clone());
            }
            _ => {}
        }
    }

    fn admit(&mut self, info: MemberInfo) {
        self.note_name(info.did, &info.name);
        self.arrivals += 1;
        let arrival = self.known.get(&info.did).and_then(|known| known.arrival).unwrap_or(self.arrivals);
        let did = info.did;
        if self.known.insert(did, Known { info, arrival: Some(arrival) }).is_none() {
            self.tails.entry(tail(&did).into()).or_default().push(did);
        }
    }

    fn note_name(&mut self, did: Did, name: &Name) {
        self.most_words = self.most_words.max(word_ends(name).count());
        self.users.entry(looks(name)).or_default().insert(did);
    }

    /// The members, in order of joining.
    pub fn members(&self) -> Vec<&MemberInfo> {
        let mut members: Vec<_> = self.known.values().filter(|known| known.arrival.is_some()).collect();
        members.sort_unstable_by_key(|known| known.arrival);
        members.into_iter().map(|known| &known.info).collect()
    }

    /// The member that has `did`.
    pub fn get(&self, did: Did) -> Option<&MemberInfo> {
        self.known.get(&did).filter(|known| known.arrival.is_some()).map(|known| &known.info)
    }

    /// What to show in place of `did`, which [`Roster::resolve`] reads back: `sam`, `sam#7hQk2xWp`,
    /// `"sam :)"#7hQk2xWp`, or `#7hQk2xWp` without a name. It holds a member's words, so escape it wherever it is shown.
    pub fn label(&self, did: Did) -> String {
        let name = self.known.get(&did).map_or("", |known| known.info.name.trim());
        let is_theirs_alone =
            self.users.get(&looks(name)).is_some_and(|users| users.len() == 1 && users.contains(&did));
        if is_plain(name) && is_theirs_alone { name.into() } else { full_label(name, did) }
    }

    /// Who is meant by a name in any letter case, a label or a DID, with or without `@`. A DID need not be a member's.
    pub fn resolve(&self, text: &str) -> Result<Did, NameError> {
        let text = text.trim();
        let text = text.strip_prefix('@').unwrap_or(text);
        if let Ok(did) = text.parse() {
            return Ok(did);
        }
        let mut called: Vec<_> = self.called(text).collect();
        called.sort_by_cached_key(|member| self.known[&member.did].arrival);
        match &called[..] {
            [] => Err(NameError::Unknown(text.into())),
            [member] => Ok(member.did),
            several => {
                let labels = several.iter().map(|member| full_label(member.name.trim(), member.did)).collect();
                Err(NameError::Shared { name: text.into(), labels })
            }
        }
    }

    /// A text that ends as a label does is read only as one, so nobody can take another's label for their name.
    fn called(&self, text: &str) -> impl Iterator<Item = &MemberInfo> {
        let (wanted, label) = (fold(text), text.rsplit_once('#').filter(|(_, tail)| tail.len() == TAIL));
        let with_tail = label.and_then(|(_, tail)| self.tails.get(tail)).into_iter().flatten();
        let with_name = label.is_none().then(|| self.users.get(&looks(text))).flatten().into_iter().flatten();
        with_tail.chain(with_name).filter_map(|did| self.get(*did)).filter(move |member| match label {
            Some((name, _)) => name.is_empty() || fold(&full_label(member.name.trim(), member.did)) == wanted,
            None => !wanted.is_empty() && fold(&member.name) == wanted,
        })
    }

    /// Reads each `@name` in `text`. The longest name that fits counts, so names may hold blanks. An `@` inside an
    /// address or straight after a backtick is no mention.
    pub fn mentions_in(&self, text: &str) -> Mentions {
        let (mut mentions, mut written, mut seen) = (Mentions::default(), HashSet::new(), HashSet::new());
        for (at, _) in text.match_indices('@') {
            if text[..at].ends_with(|before: char| before.is_ascii_alphanumeric() || "`/\\@_".contains(before)) {
                continue;
            }
            let name = self.mention_opening(&text[at + 1..]).filter(|name| written.insert(*name));
            match name.map(|name| self.resolve(name)).filter(|meant| seen.insert(meant.clone())) {
                Some(Ok(did)) => mentions.members.push(did),
                Some(Err(error)) => mentions.unresolved.push(error),
                None => {}
            }
        }
        mentions
    }

    fn mention_opening<'a>(&self, text: &'a str) -> Option<&'a str> {
        if text.starts_with(|first: char| first.is_whitespace() || first == '@') {
            return None;
        }
        let line = text[..text.floor_char_boundary(MAX_LABEL_BYTES)].lines().next()?;
        let ends = word_ends(text).take_while(|end| *end <= line.len()).take(self.most_words + LABEL_WORDS);
        let mut readings = ends.map(|end| &text[..end]);
        let shortest = readings.next()?;
        let longest = readings.filter(|name| name.parse::<Did>().is_ok() || self.called(name).next().is_some()).last();
        Some(longest.unwrap_or(shortest))
    }
}

/// Each place in `text` where a name could end.
fn word_ends(text: &str) -> impl Iterator<Item = usize> {
    let ends = text.char_indices().filter(|(_, each)| !each.is_whitespace()).map(|(at, each)| at + each.len_utf8());
    ends.filter(|end| !goes_on(&text[*end..]))
}

/// Whether `rest` is more of the word before it, as in `@sam-2` and unlike `@sam.`
fn goes_on(rest: &str) -> bool {
    rest.strip_prefix(['-', '_', '.', '#']).unwrap_or(rest).starts_with(char::is_alphanumeric)
}

fn tail(did: &Did) -> &str {
    &did.as_str()[did.as_str().len() - TAIL..]
}

/// An odd name is quoted, so that it cannot pass for the words around it.
fn full_label(name: &str, did: Did) -> String {
    let tail = tail(&did);
    if name.is_empty() || is_plain(name) {
        format!("{name}#{tail}")
    } else {
        format!("\"{}\"#{tail}", name.replace('"', "'"))
    }
}

fn is_plain(name: &str) -> bool {
    // Unicode counts these as letters, and they show as nothing.
    const FILLERS: [char; 4] = ['\u{115f}', '\u{1160}', '\u{3164}', '\u{ffa0}'];
    let is_ordinary = |each: char| (each.is_alphanumeric() && !FILLERS.contains(&each)) || " -_.'".contains(each);
    name.starts_with(char::is_alphanumeric) && name.chars().all(is_ordinary)
}

/// The same for names that a reader could mistake for each other. A capital I looks like an l.
fn looks(name: &str) -> String {
    unicode_security::skeleton(&fold(name)).collect::<String>().to_lowercase().replace('i', "l")
}

/// Without the differences that a reader would not see, or a writer not mean.
fn fold(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

fn examples(labels: &[String]) -> String {
    labels.iter().take(MAX_LISTED).map(|label| format!("@{label}")).collect::<Vec<_>>().join(" or ")
}

#[cfg(test)]
mod tests {
    use roomhub_protocol::room::entry::By;

    use super::*;
    use crate::fixtures::{event, roster};

    #[test]
    fn mentions_are_read_as_people_write_them() {
        let (roster, [ann, ann_lee, bo]) = roster(["Ann", "Ann Lee", "bo"]);
        let meant = |text: &str| roster.mentions_in(text).members;
        assert_eq!(meant("@ann, (@BO) and @Ann."), [ann, bo]);
        assert_eq!(meant("ask @ann lee's team"), [ann_lee]);
        assert_eq!(meant("@ann\nlee"), [ann]);
        assert_eq!(meant(&format!("@{bo}: hi")), [bo]);
        for text in ["ann@bo", "`@bo`", "https://hub.example/@bo", "@bob", "@bo-2", "@bo.example", "@ bo", "@", "@@bo"]
        {
            assert_eq!(meant(text), [], "{text}");
        }
        assert_eq!(roster.mentions_in("@cy is @ home").unresolved, [NameError::Unknown("cy".into())]);
    }

    #[test]
    fn every_label_and_did_is_read_back_from_a_text() {
        for name in ["", "sam", "sam :)", "(a) b-c, \"d\"!", "ann@work", "!!!", "a b c d e f g h", "#", "é.x "] {
            let (roster, dids) = roster([name; 2]);
            for (did, written) in dids.into_iter().flat_map(|did| [(did, roster.label(did)), (did, did.to_string())]) {
                assert_eq!(roster.mentions_in(&format!("so, @{written}, and more")).members, [did], "{written}");
            }
        }
    }

    #[test]
    fn a_shared_name_is_never_guessed() {
        let (roster, dids) = roster(["sam", " SAM", ""]);
        let Mentions { members, unresolved } = roster.mentions_in("@sam hello");
        let labels = vec![roster.label(dids[0]), roster.label(dids[1])];
        assert_eq!((members, unresolved), (vec![], vec![NameError::Shared { name: "sam".into(), labels }]));
        for did in dids {
            assert_eq!(roster.mentions_in(&format!("@{}, hello", roster.label(did))).members, [did]);
        }
    }

    #[test]
    fn a_name_that_looks_like_another_does_not_stand_alone() {
        for twin in ["p\u{430}ul", "pauI", "pau1", "paul\u{3164}", "paul: hello"] {
            let (roster, [paul, other]) = roster(["paul", twin]);
            assert!(roster.label(other).contains('#'), "{twin}");
            assert_eq!((roster.resolve("Paul"), roster.resolve(&roster.label(other))), (Ok(paul), Ok(other)));
        }
    }

    #[test]
    fn nobody_takes_over_a_label() {
        let (mut roster, [first, second, thief]) = roster(["sam", "sam", "x"]);
        let label = roster.label(first);
        let by = By::Member(thief);
        roster.apply(&event(1, Event::Profile { did: thief, by, name: label.parse().unwrap(), capabilities: vec![] }));
        assert_eq!(roster.resolve(&label), Ok(first));
        assert_ne!(roster.label(thief), label);
        assert_eq!(roster.resolve(&roster.label(thief)), Ok(thief));

        roster.apply(&event(2, Event::Left { did: first, by: By::Member(first) }));
        assert_eq!(roster.resolve("sam"), Ok(second));
        assert_ne!(roster.label(second), "sam", "the one who left may have spoken under that name");
        assert_eq!(roster.members().len(), 2);
    }
}
