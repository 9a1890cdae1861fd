//! The verbs that get work done in a room: flows, deals, memory and missions.

mod deals;
pub(super) mod flows;
pub(super) mod holding;
pub(super) mod ledger;
mod memory;
mod oversight;
mod tree;
pub(super) mod values;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;
use roomhub_client::Room;
use roomhub_client::work::{Doubt, FlowFilter, workspace_of};
use roomhub_protocol::room::Name;
use roomhub_protocol::room::op::{Op, Profile};
use roomhub_protocol::room::outcome::Logged;
use roomhub_protocol::work::flow::FlowView;
use roomhub_protocol::work::mission::op::Show;
use roomhub_protocol::work::mission::{Capsule, MissionView, Workspace};

use super::args::RoomRef;
use super::home::Home;
use super::member::Member;
use super::moderation::Moderated;
use super::output::Output;
use super::render::facts;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Verb {
    /// Start a flow: something to agree on, with options and a deadline
    Propose(flows::Propose),
    /// Take a turn in a flow
    Turn(flows::TakeTurn),
    /// List a room's flows, or show one with its turns
    Flows {
        #[command(flatten)]
        query: flows::Query,
        /// Work them out from the verified log, instead of taking the hub's word
        #[arg(long)]
        from_log: bool,
    },
    /// Offer, sign, reveal and verify deals
    #[command(subcommand)]
    Deal(deals::Verb),
    /// Read and set values in a room's memory
    #[command(subcommand)]
    Memory(memory::Verb),
    /// Start, work on and oversee missions
    #[command(subcommand)]
    Mission(holding::Verb),
    /// Print the three values that prove a Git checkout unchanged
    Workspace {
        /// A directory of the checkout
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
}

// The part of these verbs that the hub's operator has too.
#[derive(Subcommand)]
pub(super) enum OperatorVerb {
    /// List a room's flows, or show one with its turns
    Flows(flows::Query),
    /// Read and set values in a room's memory
    #[command(subcommand)]
    Memory(memory::Verb),
    /// Start and oversee missions
    #[command(subcommand)]
    Mission(oversight::OperatorVerb),
}

/// The reads that a member verifies, and that the operator takes as they come.
pub(super) trait Worksite: Moderated {
    async fn flows(&self, filter: &FlowFilter) -> Result<Vec<FlowView>> {
        filter.fetch(self.origin(), |op| async move { self.perform(&op).await }).await
    }

    async fn mission(&self, mission: &str) -> Result<MissionView> {
        self.perform(&Op::MissionShow(Show { mission: mission.into(), package: None, request: None })).await
    }

    async fn capsule(&self, mission: &str, package: &str) -> Result<Capsule> {
        self.perform(&Op::MissionShow(Show { mission: mission.into(), package: Some(package.into()), request: None }))
            .await
    }
}

impl Worksite for Room {
    async fn flows(&self, filter: &FlowFilter) -> Result<Vec<FlowView>> {
        Ok(Room::flows(self, filter).await?)
    }

    async fn mission(&self, mission: &str) -> Result<MissionView> {
        Ok(Room::mission(self, mission).await?)
    }

    async fn capsule(&self, mission: &str, package: &str) -> Result<Capsule> {
        Ok(Room::capsule(self, mission, package).await?)
    }
}

impl Verb {
    pub(super) async fn run(self, me: &Member<'_>, output: Output) -> Result<()> {
        match self {
            Self::Propose(proposal) => proposal.run(me, output).await,
            Self::Turn(turn) => turn.run(me, output).await,
            Self::Flows { query, from_log } => query.run_as_member(&me.room(&query.room)?, from_log, output).await,
            Self::Deal(verb) => verb.run(me, output).await,
            Self::Memory(verb) => {
                let room = me.room(verb.room())?;
                verb.run(&room, output).await
            }
            Self::Mission(verb) => {
                let room = me.room(verb.room())?;
                verb.run(&room, output).await
            }
            Self::Workspace { dir } => {
                let workspace = survey(&dir).await?;
                let values = [&workspace.fingerprint, &workspace.head, &workspace.delta];
                let shown = values.map(|value| value.as_deref().map(String::from));
                output.show(&workspace, facts(["Fingerprint", "HEAD", "Delta"].into_iter().zip(shown)))
            }
        }
    }
}

impl OperatorVerb {
    pub(super) fn room(&self) -> &RoomRef {
        match self {
            Self::Flows(query) => &query.room,
            Self::Memory(verb) => verb.room(),
            Self::Mission(verb) => verb.room(),
        }
    }

    pub(super) fn creates(&self) -> bool {
        matches!(self, Self::Mission(oversight::OperatorVerb::Create(_)))
    }

    pub(super) async fn run(self, room: &impl Worksite, output: Output) -> Result<()> {
        match self {
            Self::Flows(query) => query.run(room, output).await,
            Self::Memory(verb) => verb.run(room, output).await,
            Self::Mission(verb) => verb.run(room, output).await,
        }
    }
}

/// The workspace in `dir`, worked out where it holds up no connection.
pub(super) async fn survey(dir: &Path) -> Result<Workspace, Doubt> {
    let dir = dir.to_owned();
    tokio::task::spawn_blocking(move || workspace_of(&dir)).await.expect("reading a checkout does not panic")
}

/// What to say when [`survey`] fails.
pub(super) fn unproven(doubt: &Doubt) -> String {
    format!("The workspace cannot be proven unchanged, so resuming will need an admin: {doubt}")
}

/// Changes the member's profile. No operation reads capabilities back, so they are noted at home.
pub(super) async fn set_profile(home: &Home, room: &Room, mut profile: Profile) -> Result<Logged> {
    profile.capabilities.iter_mut().for_each(|all| all.retain(|capability| !capability.is_empty()));
    let logged = room.set_profile(profile.clone()).await?;
    let capabilities: Option<&[Name]> = profile.capabilities.as_deref();
    capabilities.map_or(Ok(()), |all| home.save_capabilities(room.address().did, all))?;
    Ok(logged)
}
