//! What a hub sees of a member-only room: the form of its posts, and the operations that order and carry MLS messages.
//!
//! The bytes inside are for clients alone. A hub cannot tell a sound commit from a bad one, and does not try.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

use super::page::{Hash, Head};
use crate::message::MAX_TEXT_BYTES;
use crate::message::meta::Meta;
use crate::{Did, Reason, Refusal, json};

/// What a link's fragment starts with when it leads to a member-only room.
pub const FRAGMENT: &str = "member-only";
/// The largest roster of a member-only room. A join and a commit both cost in proportion to it.
pub const MAX_MEMBERS: usize = 5_000;
/// The most of an upload that one operation carries.
pub const PUT_BYTES: usize = 48_000;
/// The most of a file that one answer carries.
pub const GET_BYTES: usize = 190_000;
/// The largest commit, with its welcome and its snapshot.
pub const MAX_UPLOAD_BYTES: usize = 8 * 1024 * 1024;
/// The largest commit alone, which becomes one entry.
pub const MAX_COMMIT_BYTES: usize = 700_000;
/// The largest key package.
pub const MAX_OFFER_BYTES: usize = 2048;

const TYP: &str = "roomhub/mls/1";
const OPENING: &str = r#"{"typ":"roomhub/mls/1","#;
/// The key of the meta that holds what of a ciphertext does not fit in the text.
const REST: &str = "mls";
/// Leaves the text room for its other fields.
const DATA_IN_TEXT: usize = MAX_TEXT_BYTES - 512;
/// How RFC 9420 starts a private message: the version, then the wire format.
const PRIVATE_MESSAGE: [u8; 4] = [0, 1, 0, 2];

/// What an operation on flows, memory or missions gets. A client says it too, before the hub has seen the arguments.
pub fn work_refused() -> Refusal {
    let detail = "this room is member-only: missions, memory and the hub's list of flows need a hub that reads";
    Refusal::new(Reason::PlaintextRefused, detail)
}

/// Bytes, written in base64.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Base64(pub Vec<u8>);

/// A post of a member-only room.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sealed {
    /// How far its author had read.
    pub seen: Head,
    /// The `commit` entry whose epoch it is under.
    pub base: u64,
    /// An MLS private message.
    pub data: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SealedText {
    typ: String,
    seen: Head,
    base: u64,
    data: String,
}

impl Sealed {
    /// The text and the meta to post. `auto` stays outside, for the loop guard.
    pub fn to_post(&self, auto: bool) -> (String, Meta) {
        let mut data = BASE64_STANDARD.encode(&self.data);
        let rest = (data.len() > DATA_IN_TEXT).then(|| data.split_off(DATA_IN_TEXT));
        let text = json::text(&SealedText { typ: TYP.into(), seen: self.seen.clone(), base: self.base, data });
        (text, Meta::default().with(REST, rest).with("auto", auto.then_some(true)))
    }

    /// What a post holds, unless any of it is plaintext.
    pub fn of_post(text: &str, meta: &Meta) -> Option<Self> {
        if !text.starts_with(OPENING) {
            return None;
        }
        let SealedText { seen, base, data, .. } = serde_json::from_str(text).ok()?;
        let rest = meta.get::<String>(REST);
        let has_nothing_else = meta.mentions().is_empty()
            && meta.top_level().len() == usize::from(rest.is_some()) + usize::from(meta.get::<bool>("auto").is_some());
        let data = BASE64_STANDARD.decode(data + rest.as_deref().unwrap_or_default()).ok()?;
        (has_nothing_else && data.starts_with(&PRIVATE_MESSAGE)).then_some(Self { seen, base, data })
    }
}

/// The outcome of `mls.status`: where the room's group stands. It is the default until one is founded.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Who the last commit by an owner said that the founder is.
    pub founder: Option<Did>,
    /// The last `commit` entry.
    pub commit: u64,
    /// That entry or a later departure. A post or commit by someone who has not read it is refused.
    pub barrier: u64,
    /// The members who have gone since that commit.
    pub departed: Vec<Did>,
}

/// What a hub keeps beside the log, for those who are not in the group yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum File {
    /// The group after the last commit.
    Snapshot,
    /// The asker's welcome, followed by the snapshot of its commit.
    Welcome,
    /// The key package of a member who waits for approval.
    Offer,
}

/// The arguments of `mls.get`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Get {
    /// What to read.
    pub file: File,
    /// Whose offer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub did: Option<Did>,
    /// From which byte.
    pub offset: u32,
}

/// The outcome of `mls.get`. It is the default where there is no such file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// The `commit` entry that the file came with; 0 for an offer.
    pub commit: u64,
    /// The size of the whole file.
    pub size: usize,
    /// Up to [`GET_BYTES`] of it.
    pub data: Base64,
}

/// The arguments of `mls.put`: a part of the upload that `mls.commit` ends.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Put {
    /// The last entry that the commit takes into account.
    pub after: u64,
    /// Where the part goes; 0 starts an upload.
    pub offset: u32,
    /// The part.
    pub data: Base64,
}

/// The arguments of `mls.commit`. An upload is a commit, then a welcome if there is one, then the snapshot.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    /// The upload's last part, which is all of a small one.
    pub last: Put,
    /// The SHA-256 of the whole upload.
    pub digest: Hash,
    /// The size of the commit in it.
    pub commit_bytes: u32,
    /// The `commit` entry whose epoch it follows; 0 when it founds a group.
    pub base: u64,
    /// The group's founder.
    pub founder: Did,
    /// Whom it adds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub welcome: Option<Welcome>,
}

/// The welcome in an upload.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Welcome {
    /// Who gets it.
    pub did: Did,
    /// Its size.
    pub bytes: u32,
}

impl fmt::Debug for Base64 {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} bytes", self.0.len())
    }
}

impl From<Base64> for String {
    fn from(bytes: Base64) -> Self {
        BASE64_STANDARD.encode(bytes.0)
    }
}

impl TryFrom<String> for Base64 {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        BASE64_STANDARD.decode(text).map(Self).map_err(|_| "expected padded standard base64")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Identity;

    fn sealed(size: usize) -> Sealed {
        let seen = Head::sign(&Identity::generate(), u64::MAX, Hash::of(""));
        Sealed { seen, base: u64::MAX, data: [&PRIVATE_MESSAGE[..], &vec![7; size]].concat() }
    }

    #[test]
    fn a_ciphertext_that_outgrows_the_text_goes_on_in_the_meta() {
        for (size, auto) in [(0, false), (100, true), (48_764, false), (48_765, false), (90_000, true)] {
            let sealed = sealed(size);
            let (text, meta) = sealed.to_post(auto);
            assert!(text.len() <= MAX_TEXT_BYTES);
            assert_eq!((Sealed::of_post(&text, &meta), meta.is_auto()), (Some(sealed), auto));
        }
    }

    #[test]
    fn nothing_readable_goes_with_it() {
        let (text, meta) = sealed(10).to_post(false);
        for key in ["replyTo", "mentions", "coordination", "auto", "mls"] {
            assert_eq!(Sealed::of_post(&text, &meta.clone().with(key, ["words"])), None, "{key}");
        }
        assert_eq!(Sealed::of_post(&text.replace(r#""base""#, r#""note":"words","base""#), &meta), None);
        let (not_mls, _) = Sealed { data: b"words".to_vec(), ..sealed(0) }.to_post(false);
        assert_eq!(Sealed::of_post(&not_mls, &meta), None);
    }
}
