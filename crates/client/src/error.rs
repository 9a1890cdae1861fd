//! Everything that can go wrong for a member, each with what to do about it.

use std::time::Duration;

use roomhub_protocol::room::entry::PostError;
use roomhub_protocol::room::page::PageError;
use roomhub_protocol::{Reason, Refusal};

use crate::work::DealError;
use crate::{Heads, Origin};

/// Why a call failed. A message may quote the hub, so escape it before it reaches a terminal.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A text is not the kind of address that the call takes.
    #[error("expected {0}")]
    BadAddress(&'static str),
    /// The invite link leads nowhere.
    #[error("the invite is unknown, spent or expired; check that the link is whole, or ask for a new one")]
    InviteGone,
    /// The hub does not know the room.
    #[error("{0} has no such room; check the address, or the room was deleted or has ended")]
    NoSuchRoom(Origin),
    /// A card would send the member to their own machine, or from HTTPS to plain HTTP.
    #[error("the card from {dialled} says that the room is at {named}; ask the hub's operator to set --public-url")]
    Misdirected {
        /// Where the card came from.
        dialled: Origin,
        /// Where it points.
        named: Origin,
    },
    /// The hub takes nothing that is signed at a time so far from its own.
    #[error(
        "this machine's clock is {} that of {hub}; set it right (turn on network time) and try again, or tell the \
         hub's operator if it is right",
        difference(*ahead_seconds)
    )]
    ClockOff {
        /// Whose clock it was compared with.
        hub: Origin,
        /// By how much this one is ahead, if that could be learnt. Negative when it is behind.
        ahead_seconds: Option<i64>,
    },
    /// A post's text has the shape that rooms keep for operations.
    #[error("the text has the form of a room operation and cannot be posted; put a word or a quote before it")]
    TextIsOperation,
    /// No flow that this member may see goes by the id.
    #[error("the room has no such flow; list its flows to see their ids")]
    NoSuchFlow,
    /// A deal cannot be made or believed.
    #[error(transparent)]
    Deal(#[from] DealError),
    /// No HTTP client can be made on this machine.
    #[error("cannot set up HTTP ({0}); check the system's CA certificates and proxy variables")]
    Setup(String),
    /// No connection was made, so nothing was sent.
    #[error("cannot reach {hub} ({cause}); check the address, and that the hub is running")]
    Unreachable {
        /// Who was dialled.
        hub: Origin,
        /// What the network said.
        cause: String,
    },
    /// The TLS handshake failed in a way that a second try would repeat, so nothing was sent.
    #[error("cannot make a secure connection to {hub} ({cause}); {advice}")]
    Tls {
        /// Who was dialled.
        hub: Origin,
        /// What was wrong.
        cause: String,
        /// What to do about it.
        advice: &'static str,
    },
    /// A connection broke or went silent, or a proxy answered for the hub.
    #[error("lost the connection to {hub} ({cause}); check the network and the hub")]
    Interrupted {
        /// Who was dialled.
        hub: Origin,
        /// What the network said.
        cause: String,
    },
    /// A message was sent and no verdict came back, so it may have taken effect.
    #[error("message {message_id} may have arrived; read the room before repeating it. The last attempt: {last}")]
    Unconfirmed {
        /// What to look for in the log.
        message_id: String,
        /// Why the last attempt failed.
        last: Box<Error>,
    },
    /// The room said no, and nothing changed.
    #[error("the room refused: {} ({})", .0.detail, .0.reason)]
    Refused(Refusal),
    /// The hub lists the member in a member-only room, whose group has not let them in.
    #[error(
        "the room is member-only, and its group has not let you in; ask one of its admins to approve you, or for an \
         invite link of their own"
    )]
    NotAdmitted,
    /// The member's key has entered a member-only room from another directory, and a key has one place there.
    #[error("this key has entered the room from another machine or directory; join by the room's URL to take it back")]
    Displaced,
    /// The client has no directory for the keys of a member-only room.
    #[error("the room is member-only; give the client a directory for its keys with `keeping_keys_in`")]
    NowhereForKeys,
    /// A member-only room's keys cannot be read or written.
    #[error("cannot keep the room's keys ({0})")]
    Keys(String),
    /// The entries after the cursor are past the room's retention.
    #[error("the entries before number {first_seq} have been pruned; go on from there")]
    Pruned {
        /// The first entry that is still kept.
        first_seq: u64,
    },
    /// Something answered, but not as a hub does.
    #[error("{hub} does not answer as a hub does ({what}); check the address")]
    Unexpected {
        /// Who was dialled.
        hub: Origin,
        /// What was wrong with the answer.
        what: String,
    },
    /// The hub, or something on the way to it, was caught misreporting.
    #[error("verification failed: {0}; do not rely on this hub, and tell its operator")]
    Untrusted(Breach),
}

/// What a verification found.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Breach {
    /// An invite card or agent card is forged, or is another room's.
    #[error("the card is not the signed card of the room or invite that the link names")]
    Card,
    /// What the hub offers as a member-only room's group is not the group that the link or earlier reading pins.
    #[error(
        "the room's group is not the expected one ({0}), unless a faulty commit is the cause and the next post mends it"
    )]
    Group(String),
    /// A reply is forged, or answers another request.
    #[error("the answer is not the room's signed reply to this request")]
    Reply,
    /// A page does not hold together.
    #[error("{0}")]
    Page(PageError),
    /// A post is not what its author sent.
    #[error("in entry {seq}, {problem}")]
    Post {
        /// The entry.
        seq: u64,
        /// What is wrong with it.
        problem: PostError,
    },
    /// Entries were skipped or repeated.
    #[error("the hub went on from entry {got} instead of entry {expected}")]
    OutOfSequence {
        /// The last entry seen.
        expected: u64,
        /// The entry before the page's first.
        got: u64,
    },
    /// The chain is not the one that was read before.
    #[error("the log up to entry {} is no longer the one that was read", .0.earlier.seq)]
    Forked(Box<Heads>),
    /// The log ends before an entry that was read from it.
    #[error("the log no longer reaches entry {}, which was read from it", .0.earlier.seq)]
    RolledBack(Box<Heads>),
    /// An entry is erased, and the log ends without a `redacted` entry that names it.
    #[error("entry {0} is hidden, and no redaction explains it")]
    Hidden(u64),
    /// A work receipt is forged, or is for other work than it comes with.
    #[error("a work receipt is not the room's signed word on the work that it comes with")]
    WorkReceipt,
}

impl Error {
    /// The room's reason, if this is a refusal.
    pub fn reason(&self) -> Option<Reason> {
        match self {
            Self::Refused(refusal) => Some(refusal.reason),
            Self::ClockOff { .. } => Some(Reason::Stale),
            Self::NotAdmitted => Some(Reason::NotAMember),
            _ => None,
        }
    }

    /// The signed heads that show it, if this is a fork or a rollback.
    pub fn heads(&self) -> Option<&Heads> {
        match self {
            Self::Untrusted(Breach::Forked(heads) | Breach::RolledBack(heads)) => Some(heads),
            _ => None,
        }
    }

    /// The least time to wait before trying again, if trying again can help.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Unreachable { .. } | Self::Interrupted { .. } => Some(Duration::ZERO),
            Self::Refused(refusal) => refusal.retry_after(),
            _ => None,
        }
    }

    /// Whether the request may have taken effect in spite of this.
    pub(crate) fn leaves_doubt(&self) -> bool {
        matches!(self, Self::Interrupted { .. }) || self.reason() == Some(Reason::Unavailable)
    }

    /// Whether this says more than that an attempt did not get through.
    pub(crate) fn is_conclusive(&self) -> bool {
        match self {
            Self::Refused(refusal) => refusal.retry_after().is_none(),
            Self::NoSuchRoom(_) | Self::Untrusted(_) => true,
            _ => false,
        }
    }

    pub(crate) fn unexpected(hub: &Origin, what: impl ToString) -> Self {
        Self::Unexpected { hub: hub.clone(), what: what.to_string() }
    }

    pub(crate) fn interrupted(hub: &Origin, cause: impl ToString) -> Self {
        Self::Interrupted { hub: hub.clone(), cause: cause.to_string() }
    }
}

fn difference(ahead_seconds: Option<i64>) -> String {
    let Some(ahead) = ahead_seconds else { return "too far from".into() };
    let minutes = (ahead.unsigned_abs() + 30) / 60;
    let amount = match minutes {
        ..120 => format!("{minutes} minutes"),
        120..2880 => format!("{} hours", (minutes + 30) / 60),
        _ => format!("{} days", (minutes + 720) / 1440),
    };
    format!("about {amount} {}", if ahead > 0 { "ahead of" } else { "behind" })
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal.data.get("first_seq").and_then(|seq| seq.as_u64()) {
            Some(first_seq) if refusal.reason == Reason::HistoryPruned => Self::Pruned { first_seq },
            _ => Self::Refused(refusal),
        }
    }
}

impl From<Breach> for Error {
    fn from(breach: Breach) -> Self {
        Self::Untrusted(breach)
    }
}
