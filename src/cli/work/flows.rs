//! `propose`, `turn` and `flows`.

use std::num::NonZeroUsize;

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use roomhub_client::work::{FlowFilter, excerpt};
use roomhub_client::{Room, Roster};
use roomhub_protocol::room::op::Op;
use roomhub_protocol::work::coordination::{Coordination, OnTimeout, TurnType};
use roomhub_protocol::work::flow::{FlowView, Turn};
use serde::Serialize;
use serde_json::{Value, json};

use super::values::{due, shown, value};
use super::{Worksite, ledger};
use crate::cli::args::{RoomRef, keyword};
use crate::cli::compose::{compose, entry_number};
use crate::cli::member::Member;
use crate::cli::output::{Output, table};
use crate::cli::render::{facts, time};

#[derive(Args)]
pub(in crate::cli) struct Propose {
    /// The room's id, DID, URL or name
    room: RoomRef,
    /// What the flow is for
    goal: String,
    #[command(flatten)]
    content: Content,
}

#[derive(Args)]
pub(in crate::cli) struct TakeTurn {
    /// The room's id, DID, URL or name
    room: RoomRef,
    /// The flow's id, or the number of its proposal
    flow: String,
    /// What the turn does
    #[arg(value_name = "TYPE", ignore_case = true, value_parser = keyword::<TurnType>())]
    kind: TurnType,
    /// What you pick: an option, or a deliverable's id
    #[arg(long, value_name = "VALUE", value_parser = value)]
    choice: Option<Value>,
    #[command(flatten)]
    content: Content,
}

// What any turn may carry.
#[derive(Args)]
struct Content {
    /// Something to choose or to hand over: a text, or JSON such as {"id":…,"title":…}; may be repeated
    #[arg(long = "option", value_name = "VALUE", value_parser = value)]
    options: Vec<Value>,
    /// The option that you favour
    #[arg(long, value_name = "ID")]
    recommend: Option<String>,
    /// What whoever does the work needs to know
    #[arg(long, value_name = "VALUE", value_parser = value)]
    brief: Option<Value>,
    /// When the flow should have moved on: in 90s, 2h or 3d, or at 2030-05-01T17:00Z
    #[arg(long, value_name = "WHEN", value_parser = due)]
    due: Option<u64>,
    /// What you want done if it has not. The room only reports it
    #[arg(long, requires = "due", ignore_case = true, value_parser = keyword::<OnTimeout>())]
    on_timeout: Option<OnTimeout>,
    /// What the turn refers to
    #[arg(long = "ref", value_name = "TEXT")]
    reference: Option<String>,
    /// Refer to this deal of yours, by the start of its hash
    #[arg(long, value_name = "HASH", conflicts_with = "reference")]
    deal: Option<String>,
    /// The post's text, in which @name mentions a member [default: the goal, or the turn's type]
    #[arg(long)]
    text: Option<String>,
    /// Mark the post as sent by a program on its own
    #[arg(long)]
    auto: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Query {
    /// The room's id, DID, URL or name
    pub(super) room: RoomRef,
    /// A flow's id; a member may also give the number of its proposal
    flow: Option<String>,
    /// Only so many of the newest
    #[arg(long, value_name = "N", conflicts_with = "flow")]
    limit: Option<NonZeroUsize>,
}

/// What came of a turn.
#[derive(Serialize)]
pub(in crate::cli) struct Taken {
    pub(in crate::cli) seq: u64,
    pub(in crate::cli) flow: String,
    /// How the flow stands now, if that could be learnt.
    status: Option<String>,
    #[serde(skip)]
    pub(in crate::cli) sentence: String,
}

/// Posts `turn`: of the flow that `flow` names, or else as a proposal.
pub(in crate::cli) async fn take(
    room: &Room,
    flow: Option<&str>,
    turn: Coordination,
    text: Option<&str>,
    auto: bool,
) -> Result<Taken> {
    ensure!(flow.is_some() != (turn.kind == TurnType::Propose), "a proposal names no flow, and every other turn does");
    let text = text.map(String::from).or(turn.goal.clone()).unwrap_or_else(|| turn.kind.to_string());
    let post = compose(room, &text, None).await?.post;
    let post = if auto { post.auto() } else { post };
    let Some(flow) = flow else {
        let flow = post.message_id.clone();
        let seq = room.propose(turn, post).await?.seq;
        let sentence = format!("Proposed (entry {seq}). Further turns name the flow as {seq}, or as {flow}.");
        return Ok(Taken { seq, flow, status: Some("open".into()), sentence });
    };

    let before = room.flow(&id_of(room, flow).await?).await?;
    let seq = room.take_turn(&before, &turn, post).await?.seq;
    // The turn is stored, so nothing may now make it look failed.
    let status = room.flow(&before.id).await.ok().map(|after| after.status);
    let standing = match status {
        Some(status) if status == before.status => format!(" The flow is still {status}."),
        Some(status) => format!(" The flow is now {status}."),
        None => String::new(),
    };
    let sentence = format!("Posted (entry {seq}).{standing}");
    Ok(Taken { seq, flow: before.id, status: status.map(|status| status.to_string()), sentence })
}

/// A number that is a proposal's stands for that flow, and anything else is an id.
pub(in crate::cli) async fn id_of(room: &Room, named: &str) -> Result<String> {
    let post = match entry_number(named) {
        Some(seq) => room.post_at(seq).await?,
        None => None,
    };
    let proposal =
        post.filter(|post| matches!(Coordination::of(&post.meta), Ok(Some(turn)) if turn.kind == TurnType::Propose));
    Ok(proposal.map_or_else(|| named.trim().into(), |post| post.message_id))
}

impl Content {
    async fn post(
        self,
        me: &Member<'_>,
        room: &RoomRef,
        flow: Option<&str>,
        turn: Coordination,
        output: Output,
    ) -> Result<()> {
        let Self { options, recommend, brief, due, on_timeout, reference, deal, text, auto } = self;
        let deal = deal.map(|hash| ledger::find(&me.home, &hash)).transpose()?;
        let reference = reference.or(deal.map(|deal| deal.receipt.name()));
        let options = Some(options).filter(|options| !options.is_empty());
        let turn = Coordination { options, recommend, brief, due, on_timeout, reference, ..turn };
        let taken = take(&me.room(room)?, flow, turn, text.as_deref(), auto).await?;
        output.show(&taken, [&taken.sentence])
    }
}

impl Propose {
    pub(super) async fn run(self, me: &Member<'_>, output: Output) -> Result<()> {
        let turn = Coordination { goal: Some(self.goal), ..Coordination::new(TurnType::Propose) };
        self.content.post(me, &self.room, None, turn, output).await
    }
}

impl TakeTurn {
    pub(super) async fn run(self, me: &Member<'_>, output: Output) -> Result<()> {
        let turn = Coordination { choice: self.choice, ..Coordination::new(self.kind) };
        self.content.post(me, &self.room, Some(&self.flow), turn, output).await
    }
}

impl Query {
    pub(super) async fn run(&self, room: &impl Worksite, output: Output) -> Result<()> {
        self.show(room, room.flows(&self.filter(self.flow.as_deref().map(str::trim))?).await?, output).await
    }

    pub(super) async fn run_as_member(&self, room: &Room, from_log: bool, output: Output) -> Result<()> {
        let filter = match &self.flow {
            Some(named) => self.filter(Some(&id_of(room, named).await?))?,
            None => self.filter(None)?,
        };
        let flows = if from_log { room.flows_from_log(&filter).await? } else { room.flows(&filter).await? };
        self.show(room, flows, output).await
    }

    fn filter(&self, id: Option<&str>) -> Result<FlowFilter> {
        Ok(id.map_or(Ok(FlowFilter { id: None, limit: self.limit }), FlowFilter::one)?)
    }

    async fn show(&self, room: &impl Worksite, flows: Vec<FlowView>, output: Output) -> Result<()> {
        if self.flow.is_none() {
            return output.list(&flows, ["FLOW", "ID", "STATUS", "DUE", "GOAL"], |flow| {
                let (deadline, goal) = (deadline(flow).unwrap_or("-".into()), flow.goal.as_ref().map(excerpt));
                [format!("#{}", flow.seq), flow.id.clone(), flow.status.to_string(), deadline, goal.unwrap_or_default()]
            });
        }
        let flow = flows.first().context("the room has no such flow")?;
        if output.json {
            return output.show(flow, [""; 0]);
        }
        output.show(&json!({}), lines(flow, &Roster::new(room.list(Op::Members).await?)))
    }
}

fn deadline(flow: &FlowView) -> Option<String> {
    flow.due.map(|due| time(due) + if flow.timed_out { " (missed)" } else { "" })
}

fn lines(flow: &FlowView, roster: &Roster) -> Vec<String> {
    let each = |label, values: &Option<Vec<Value>>| -> Vec<_> {
        values.iter().flatten().map(|value| (label, Some(shown(value)))).collect()
    };
    let offer = [
        ("Flow", Some(format!("#{} {}", flow.seq, flow.id))),
        ("Status", Some(flow.status.to_string())),
        ("Goal", flow.goal.clone()),
        ("Brief", flow.brief.as_ref().map(shown)),
        ("Offered by", Some(roster.label(flow.offered_by))),
    ];
    let outcome = [
        ("Recommended", flow.recommend.clone()),
        ("Choice", flow.choice.as_ref().map(shown)),
        ("Ref", flow.reference.clone()),
        ("Due", deadline(flow)),
        ("On timeout", flow.on_timeout.map(|wish| wish.to_string())),
    ];
    let all = [offer.into(), each("Option", &flow.options), outcome.into(), each("Delivered", &flow.delivered)];
    let row = |turn: &Turn| {
        let word = if turn.bound { "signed" } else { "on the host's word" };
        [format!("  #{}", turn.seq), time(turn.at / 1000), turn.kind.to_string(), word.into(), roster.label(turn.by)]
    };
    [facts(all.concat()), vec!["Turns:".into()], table(&flow.turns.iter().map(row).collect::<Vec<_>>())].concat()
}
