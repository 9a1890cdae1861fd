//! A flow: turns that lead from a proposal to its end. The rules only keep score, and decide nothing for a member.
//!
//! A flow holds none of its members' words, only where in the log they are. So redacting or pruning a turn takes its
//! content out of every view, and undoes nothing.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::coordination::{Coordination, OnTimeout, TurnType};
use crate::message::meta::Meta;
use crate::room::Bounded;
use crate::room::entry::Event;
use crate::room::op::Paging;
use crate::room::page::Hash;
use crate::room::policy::keywords;
use crate::{Did, Reason, Refusal};

/// The most turns that one answer lists for a flow.
pub const TURNS_LISTED: u64 = 100;

keywords! {
    /// How far a flow has come. It only moves down this list.
    FlowStatus {
        /// An offer stands.
        Open,
        /// It was accepted.
        Agreed,
        /// The agreement was confirmed.
        Confirmed,
        /// Something was handed over.
        Delivered,
        /// Done, for good.
        Completed,
        /// Given up, for good.
        Cancelled,
    }
}

/// The arguments of `flows`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlowQuery {
    /// Gives this flow alone; the cursor then goes through its turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Bounded<256>>,
    /// The `next` of the part before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Bounded<128>>,
    /// At most this many flows, and never more than 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<std::num::NonZeroU32>,
}

impl FlowQuery {
    /// Its cursor and limit.
    pub fn paging(&self) -> Paging {
        Paging { cursor: self.cursor.clone(), limit: self.limit }
    }
}

/// All that the rules need of a turn, and all that outlasts its redaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Turn {
    /// Its place in the log.
    pub seq: u64,
    /// When the room took it, in epoch milliseconds.
    pub at: u64,
    /// Who took it.
    pub by: Did,
    /// What it does.
    #[serde(rename = "type")]
    pub kind: TurnType,
    /// Whether its author signed the metadata. If not, the turn is the host's word.
    pub bound: bool,
    /// The SHA-256 of its `messageId`.
    pub id_hash: Hash,
    /// The deadline that it asks for, in epoch seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<u64>,
    /// What it wants done then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_timeout: Option<OnTimeout>,
}

/// A post's turn, before a room has numbered it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewTurn {
    /// Its `seq` and `at` are 0 until then.
    pub turn: Turn,
    /// Its `messageId`, which a flow that it starts goes by.
    pub id: String,
    /// The SHA-256 of its `replyTo`.
    pub replies_to: Option<Hash>,
}

/// What a `redacted` entry keeps of the turn that it erased.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErasedTurn {
    /// The flow that it belongs to.
    pub flow: String,
    /// What it did.
    #[serde(rename = "type")]
    pub kind: TurnType,
}

/// Which flows a `messageId` leads to, by their numbers. An id may be used again after ten minutes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Namesakes {
    /// The flow of the earliest turn with the id.
    pub earliest: Option<u64>,
    /// The flow that goes by it.
    pub started: Option<u64>,
}

/// A room's unfinished flows, in two numbers: when there is just one, the sum of their numbers is that one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    count: u64,
    sum: u64,
}

/// Where a turn belongs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// It starts a flow.
    Starts,
    /// It is a turn of the flow with this number.
    Joins(u64),
    /// It is only a post.
    Nowhere,
}

/// The state of a flow.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flow {
    /// The `messageId` of its proposal.
    pub id: String,
    /// The proposal's place in the log, which is also the flow's number.
    pub seq: u64,
    /// How far it has come.
    pub status: FlowStatus,
    /// How many turns it has had, those that moved nothing included.
    pub turns: u64,
    /// The turn that ended it.
    pub ended: Option<u64>,
    offer: u64,
    offered_by: Did,
    /// The turns that took it past `open`, one for each status.
    moves: Vec<u64>,
    deadline: Option<Deadline>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Deadline {
    due: u64,
    on_timeout: Option<OnTimeout>,
    is_reported: bool,
}

/// An item of `flows`. What a redacted or pruned turn said is `null`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FlowView {
    /// The `messageId` of its proposal, which a turn's `replyTo` may name.
    pub id: String,
    /// The proposal's place in the log.
    pub seq: u64,
    /// How far it has come.
    pub status: FlowStatus,
    /// From the proposal.
    pub goal: Option<String>,
    /// From the latest offer, or else the proposal.
    pub brief: Option<Value>,
    /// Who made the latest offer.
    pub offered_by: Did,
    /// From that offer.
    pub options: Option<Vec<Value>>,
    /// From that offer.
    pub recommend: Option<String>,
    /// From the latest turn that moved the status and has one.
    pub choice: Option<Value>,
    /// Likewise.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The options of the latest delivery.
    pub delivered: Option<Vec<Value>>,
    /// When the status should next have moved, in epoch seconds.
    pub due: Option<u64>,
    /// What its author wants done if it has not.
    pub on_timeout: Option<OnTimeout>,
    /// Whether the room has reported that deadline as missed.
    pub timed_out: bool,
    /// How many turns it has had.
    pub turn_count: u64,
    /// Those turns, in order; the hub gives at most 100 at a time.
    pub turns: Vec<Turn>,
}

impl TurnType {
    fn leads_to(self) -> FlowStatus {
        match self {
            Self::Propose | Self::Counter => FlowStatus::Open,
            Self::Accept => FlowStatus::Agreed,
            Self::Confirm => FlowStatus::Confirmed,
            Self::Deliver => FlowStatus::Delivered,
            Self::Complete => FlowStatus::Completed,
            Self::Cancel => FlowStatus::Cancelled,
        }
    }
}

impl NewTurn {
    /// The turn that a post by `by` takes, if it takes one.
    pub fn of(by: Did, message_id: &str, meta: &Meta, bound: bool) -> Result<Option<Self>, Refusal> {
        Ok(Coordination::of(meta)?.map(|Coordination { kind, due, on_timeout, .. }| Self {
            turn: Turn { seq: 0, at: 0, by, kind, bound, id_hash: Hash::of(message_id), due, on_timeout },
            id: message_id.into(),
            replies_to: meta.get::<String>("replyTo").map(Hash::of),
        }))
    }

    /// Where it belongs, given where `messageId`s lead.
    pub fn place(&self, named: impl Fn(Hash) -> Namesakes, unfinished: Unfinished) -> Result<Placement, Refusal> {
        if self.turn.kind != TurnType::Propose {
            let only_one = (unfinished.count == 1).then_some(unfinished.sum);
            let flow = self.replies_to.and_then(|id| named(id).earliest).or(only_one);
            return Ok(flow.map_or(Placement::Nowhere, Placement::Joins));
        }
        match named(self.turn.id_hash).started {
            Some(_) => Err(Refusal::new(Reason::Duplicate, "a flow goes by this `messageId`; propose with a new one")),
            None => Ok(Placement::Starts),
        }
    }
}

impl Namesakes {
    /// Notes a further turn with the id, of the flow `flow`.
    pub fn add(&mut self, flow: u64, turn: &Turn) {
        self.earliest.get_or_insert(flow);
        if turn.kind == TurnType::Propose {
            self.started = Some(flow);
        }
    }
}

impl Unfinished {
    /// Notes that `flow` has just had `turn`.
    pub fn add(&mut self, flow: &Flow, turn: &Turn) {
        if turn.seq == flow.seq {
            (self.count, self.sum) = (self.count + 1, self.sum.wrapping_add(flow.seq));
        } else if flow.ended == Some(turn.seq) {
            (self.count, self.sum) = (self.count - 1, self.sum.wrapping_sub(flow.seq));
        }
    }
}

impl Deadline {
    fn of(turn: &Turn) -> Option<Self> {
        turn.due.map(|due| Self { due, on_timeout: turn.on_timeout, is_reported: false })
    }
}

impl Flow {
    /// The flow that `proposal` starts.
    pub fn start(id: String, proposal: &Turn) -> Self {
        let &Turn { seq, by: offered_by, .. } = proposal;
        let (status, deadline) = (FlowStatus::Open, Deadline::of(proposal));
        Self { id, seq, status, turns: 1, ended: None, offer: seq, offered_by, moves: Vec::new(), deadline }
    }

    /// Takes a later turn, which may move nothing.
    pub fn take(&mut self, turn: &Turn) {
        self.turns += 1;
        let status = turn.kind.leads_to();
        let answers_own_offer =
            self.status == FlowStatus::Open && turn.by == self.offered_by && turn.kind != TurnType::Cancel;
        match turn.kind {
            _ if self.ended.is_some() => return,
            TurnType::Counter if self.status == status => (self.offer, self.offered_by) = (turn.seq, turn.by),
            TurnType::Deliver if self.status == status => {
                self.moves.last_mut().into_iter().for_each(|seq| *seq = turn.seq)
            }
            _ if status <= self.status || answers_own_offer => return,
            _ => {
                (self.status, self.deadline) = (status, None);
                self.moves.push(turn.seq);
            }
        }
        if status >= FlowStatus::Completed {
            self.ended = Some(turn.seq);
        } else if let Some(new) = Deadline::of(turn) {
            let is_reported = self.deadline.is_some_and(|old| old.due == new.due && old.is_reported);
            self.deadline = Some(Deadline { is_reported, ..new });
        }
    }

    /// When its deadline is to be reported as missed, in epoch milliseconds.
    pub fn due_at(&self) -> Option<u64> {
        self.deadline.filter(|deadline| !deadline.is_reported).map(|deadline| deadline.due.saturating_mul(1000))
    }

    /// Marks its deadline as reported, and gives the entry that reports it.
    pub fn time_out(&mut self) -> Option<Event> {
        let deadline = self.deadline.as_mut().filter(|deadline| !deadline.is_reported)?;
        deadline.is_reported = true;
        let Deadline { due, on_timeout, .. } = *deadline;
        Some(Event::Timeout { flow: self.id.clone(), status: self.status, due, on_timeout })
    }

    /// The entries whose content its view shows: at most six.
    pub fn shown(&self) -> impl Iterator<Item = u64> {
        [self.seq, self.offer].into_iter().chain(self.moves.iter().copied())
    }

    /// How it looks, given what the entries that it shows still say.
    pub fn view<'a>(&self, turns: Vec<Turn>, said: impl Fn(u64) -> Option<&'a Coordination>) -> FlowView {
        let (proposal, offer) = (said(self.seq), said(self.offer));
        let moves = || self.moves.iter().rev().filter_map(|seq| said(*seq));
        FlowView {
            id: self.id.clone(),
            seq: self.seq,
            status: self.status,
            goal: proposal.and_then(|turn| turn.goal.clone()),
            brief: [offer, proposal].into_iter().find_map(|turn| turn?.brief.clone()),
            offered_by: self.offered_by,
            options: offer.and_then(|turn| turn.options.clone()),
            recommend: offer.and_then(|turn| turn.recommend.clone()),
            choice: moves().find_map(|turn| turn.choice.clone()),
            reference: moves().find_map(|turn| turn.reference.clone()),
            delivered: moves().find(|turn| turn.kind == TurnType::Deliver).and_then(|turn| turn.options.clone()),
            due: self.deadline.map(|deadline| deadline.due),
            on_timeout: self.deadline.and_then(|deadline| deadline.on_timeout),
            timed_out: self.deadline.is_some_and(|deadline| deadline.is_reported),
            turn_count: self.turns,
            turns,
        }
    }
}
