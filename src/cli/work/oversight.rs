//! The mission verbs that members and the operator have in common: looking, deciding and ending.

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use roomhub_client::{Roster, start_of_list};
use roomhub_protocol::room::op::{Op, Paging};
use roomhub_protocol::work::Payload;
use roomhub_protocol::work::mission::op::*;
use roomhub_protocol::work::mission::{MissionSummary, Plan, Request};

use super::values::{by_key, pair, payload};
use super::{Worksite, tree};
use crate::cli::args::{RoomRef, keyword};
use crate::cli::output::Output;

#[derive(Subcommand)]
pub(in crate::cli) enum OperatorVerb {
    /// Start a mission, whose root package any member may claim
    Create(NewMission),
    #[command(flatten)]
    Oversee(Verb),
}

#[derive(Subcommand)]
pub(in crate::cli) enum Verb {
    /// List a room's missions, newest first
    List {
        /// The room's id, DID, URL or name
        room: RoomRef,
        /// Only those that are under way
        #[arg(long)]
        active: bool,
        /// Only so many of the newest
        #[arg(long, value_name = "N")]
        limit: Option<NonZeroUsize>,
    },
    /// Show a mission's tree and what waits for a person, or one package or request in full
    Show {
        #[command(flatten)]
        on: OnMission,
        /// A package's id, such as p2, or a request's
        part: Option<String>,
    },
    /// Decide on a request that would change the plan
    Review {
        #[command(flatten)]
        on: OnMission,
        /// The request's id
        request: String,
        /// The decision
        #[arg(value_enum, ignore_case = true)]
        decision: Decision,
        #[command(flatten)]
        why: Why,
    },
    /// Let a package's holder resume without proof, or release it for someone else
    Intervene {
        #[command(flatten)]
        on: OnPackage,
        /// What to do
        #[arg(ignore_case = true, value_parser = keyword::<Intervention>())]
        action: Intervention,
        #[command(flatten)]
        why: Why,
    },
    /// End a package with all that it asked for, or the whole mission
    Cancel {
        #[command(flatten)]
        on: OnMission,
        /// The package's id [default: the whole mission]
        package: Option<String>,
        #[command(flatten)]
        why: Why,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(in crate::cli) enum Decision {
    Approve,
    Reject,
}

#[derive(Args)]
pub(in crate::cli) struct OnMission {
    /// The room's id, DID, URL or name
    pub(super) room: RoomRef,
    /// The mission's id, such as m12
    pub(super) mission: String,
}

#[derive(Args)]
pub(in crate::cli) struct OnPackage {
    /// The room's id, DID, URL or name
    pub(super) room: RoomRef,
    /// The mission's id, such as m12
    pub(super) mission: String,
    /// The package's id, such as p2
    pub(super) package: String,
}

#[derive(Args)]
pub(in crate::cli) struct Why {
    /// A few words on why
    #[arg(long, value_name = "TEXT")]
    pub(super) note: Option<Note>,
}

/// The parts of a plan that are members' own values.
#[derive(Args)]
pub(in crate::cli) struct Outline {
    /// The plan's scope: what is part of it, and what is not
    #[arg(long, value_name = "VALUE", value_parser = payload)]
    pub(super) scope: Option<Payload>,
    /// The plan's acceptance: how to tell that the objective is reached
    #[arg(long, value_name = "VALUE", value_parser = payload)]
    pub(super) acceptance: Option<Payload>,
    /// The plan's architecture: how to go about it
    #[arg(long, value_name = "VALUE", value_parser = payload)]
    pub(super) architecture: Option<Payload>,
}

#[derive(Args)]
pub(in crate::cli) struct NewMission {
    /// The room's id, DID, URL or name
    pub(super) room: RoomRef,
    /// What the mission is to achieve
    objective: String,
    #[command(flatten)]
    outline: Outline,
    /// Nothing in the work is unsafe to do twice, so it may be resumed and handed on without an admin
    #[arg(long)]
    no_side_effects: bool,
    /// A known fact, as a text or JSON; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    state: Vec<(String, Payload)>,
}

impl NewMission {
    pub(super) fn into_create(self) -> Result<Create> {
        let Outline { scope, acceptance, architecture } = self.outline;
        let [scope, acceptance, architecture] = [scope, acceptance, architecture].map(Option::unwrap_or_default);
        let plan =
            Plan { objective: self.objective, scope, acceptance, architecture, side_effects: !self.no_side_effects };
        Ok(Create { plan, state: by_key(self.state)?, workspace: None })
    }
}

pub(super) fn show_created(created: &Created, is_held: bool, output: Output) -> Result<()> {
    let root = if is_held { "is yours" } else { "can be claimed" };
    output
        .show(created, [format!("Started mission {}. Its root package, {}, {root}.", created.mission, created.package)])
}

pub(super) fn show_standing(standing: &Standing, output: Output) -> Result<()> {
    output.show(standing, [format!("Package {}: {}.", standing.package, standing.status)])
}

impl OperatorVerb {
    pub(super) fn room(&self) -> &RoomRef {
        match self {
            Self::Create(new) => &new.room,
            Self::Oversee(verb) => verb.room(),
        }
    }

    pub(super) async fn run(self, room: &impl Worksite, output: Output) -> Result<()> {
        match self {
            Self::Create(new) => {
                show_created(&room.perform(&Op::MissionCreate(new.into_create()?)).await?, false, output)
            }
            Self::Oversee(verb) => verb.run(room, output).await,
        }
    }
}

impl Verb {
    pub(super) fn room(&self) -> &RoomRef {
        match self {
            Self::List { room, .. } => room,
            Self::Show { on, .. } | Self::Review { on, .. } | Self::Cancel { on, .. } => &on.room,
            Self::Intervene { on, .. } => &on.room,
        }
    }

    pub(super) async fn run(self, room: &impl Worksite, output: Output) -> Result<()> {
        match self {
            Self::List { active, limit, .. } => {
                let part = |Paging { cursor, limit }| async move {
                    room.perform(&Op::MissionList(ListMissions { active: Some(active), cursor, limit })).await
                };
                let missions: Vec<MissionSummary> = start_of_list(room.origin(), limit, part).await?;
                output.list(
                    &missions,
                    ["ID", "STATUS", "DONE", "OPEN", "NEEDS A PERSON", "OBJECTIVE"],
                    tree::summary_row,
                )
            }
            Self::Show { on, part } => show(room, on.mission, part, output).await,
            Self::Review { on, request, decision, why } => {
                let review =
                    Review { mission: on.mission, request, approve: decision == Decision::Approve, note: why.note };
                let requested = room.perform(&Op::MissionReview(review)).await?;
                output.show(&requested, [tree::requested(&requested)])
            }
            Self::Intervene { on, action, why } => {
                let intervene = Intervene { mission: on.mission, package: on.package, action, note: why.note };
                show_standing(&room.perform(&Op::MissionIntervene(intervene)).await?, output)
            }
            Self::Cancel { on, package, why } => {
                let cancel = Cancel { mission: on.mission, package, note: why.note };
                show_standing(&room.perform(&Op::MissionCancel(cancel)).await?, output)
            }
        }
    }
}

async fn show(room: &impl Worksite, mission: String, part: Option<String>, output: Output) -> Result<()> {
    let roster = Roster::new(if output.json { Vec::new() } else { room.list(Op::Members).await? });
    match part {
        None => {
            let view = room.mission(&mission).await?;
            output.show(&view, tree::mission(&view, &roster))
        }
        Some(request) if request.trim().starts_with(['r', 'R']) => {
            let request: Request =
                room.perform(&Op::MissionShow(Show { mission, package: None, request: Some(request) })).await?;
            output.show(&request, tree::request(&request, &roster))
        }
        Some(package) => {
            let capsule = room.capsule(&mission, &package).await?;
            output.show(&capsule, tree::capsule(&capsule, &roster))
        }
    }
}
