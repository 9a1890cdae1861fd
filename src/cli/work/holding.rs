//! The mission verbs of a member who holds packages.

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};
use roomhub_client::work::Narrator;
use roomhub_client::{Room, Roster};
use roomhub_protocol::room::Name;
use roomhub_protocol::work::mission::op::*;
use roomhub_protocol::work::mission::{PlanChange, RequestKind, Workspace};
use roomhub_protocol::work::{Key, Payload};

use super::oversight::{self, NewMission, OnMission, OnPackage, Outline, Why, show_created, show_standing};
use super::values::{by_key, capability, pair, payload};
use super::{survey, tree, unproven};
use crate::cli::args::RoomRef;
use crate::cli::moderation::Moderated as _;
use crate::cli::output::Output;
use crate::cli::render::time;

#[derive(Subcommand)]
pub(in crate::cli) enum Verb {
    /// Start a mission, and hold its root package
    Create {
        #[command(flatten)]
        new: NewMission,
        /// Let any member claim the root package instead
        #[arg(long)]
        offer: bool,
        #[command(flatten)]
        place: Place,
    },
    #[command(flatten)]
    Oversee(oversight::Verb),
    /// Take a package that fits you, under a lease
    Claim {
        #[command(flatten)]
        on: OnMission,
        /// Only this package
        package: Option<String>,
        /// What you can do, separated by commas [default: your profile's]
        #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = capability)]
        capabilities: Option<Vec<Name>>,
        /// What you run on, for requests that prefer a provider
        #[arg(long, value_name = "NAME")]
        provider: Option<Name>,
        /// How long the lease is [default: 600]
        #[arg(long, value_name = "SECONDS")]
        lease: Option<NonZeroU32>,
        #[command(flatten)]
        place: Place,
    },
    /// Start a package's lease anew
    Renew {
        #[command(flatten)]
        on: OnPackage,
        /// How long it is [default: as before]
        #[arg(long, value_name = "SECONDS")]
        lease: Option<NonZeroU32>,
    },
    /// Ask for something that a package of yours needs. Asking again tells how the request stands
    Request(Ask),
    /// Ask to start a new run on a package, and print its capsule
    Resume {
        #[command(flatten)]
        on: OnPackage,
        #[command(flatten)]
        place: Place,
    },
    /// Hand in a package's result, for a signed receipt
    Complete {
        #[command(flatten)]
        on: OnPackage,
        /// A text or JSON; - for standard input
        #[arg(value_parser = payload, allow_negative_numbers = true)]
        result: Payload,
        /// Something that was made besides, which later requests find by its key; may be repeated
        #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
        artifact: Vec<(String, Payload)>,
    },
    /// Give a package up
    Fail {
        #[command(flatten)]
        on: OnPackage,
        /// Hand it back for someone else to try, instead of ending it
        #[arg(long)]
        release: bool,
        #[command(flatten)]
        why: Why,
    },
}

#[derive(Args)]
pub(in crate::cli) struct Place {
    /// The Git checkout that you work in
    #[arg(long, value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
}

#[derive(Args)]
pub(in crate::cli) struct Ask {
    #[command(flatten)]
    on: OnPackage,
    /// need-info, artifact-request, review-request or delegate
    #[arg(value_parser = |kind: &str| RequestKind::try_from(kind.to_owned()))]
    kind: RequestKind,
    /// What the fact, the artifact or the work goes by
    key: Key,
    /// The rest of the question: a text or JSON; - for standard input
    #[arg(long, value_name = "VALUE", value_parser = payload)]
    detail: Option<Payload>,
    /// What a member needs to take it on, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = capability)]
    capabilities: Vec<Name>,
    /// The provider who should get it first
    #[arg(long, value_name = "NAME")]
    prefer: Option<Name>,
    /// Of a review: a further member who had a hand in the work, and may not review it; may be repeated
    #[arg(long, value_name = "MEMBER")]
    author: Vec<String>,
    #[command(flatten)]
    place: Place,
    /// The plan's objective
    #[arg(long, value_name = "TEXT", help_heading = "A change of plan, which waits for an admin's review")]
    objective: Option<String>,
    /// Whether the plan allows side effects
    #[arg(long, value_name = "BOOL", help_heading = "A change of plan, which waits for an admin's review")]
    side_effects: Option<bool>,
    #[command(flatten, next_help_heading = "A change of plan, which waits for an admin's review")]
    outline: Outline,
}

impl Place {
    async fn survey(&self, output: Output) -> Option<Workspace> {
        survey(&self.workspace).await.inspect_err(|doubt| output.hint(unproven(doubt))).ok()
    }
}

impl Verb {
    pub(super) fn room(&self) -> &RoomRef {
        match self {
            Self::Create { new, .. } => &new.room,
            Self::Oversee(verb) => verb.room(),
            Self::Claim { on, .. } => &on.room,
            Self::Request(Ask { on, .. }) | Self::Renew { on, .. } | Self::Resume { on, .. } => &on.room,
            Self::Complete { on, .. } | Self::Fail { on, .. } => &on.room,
        }
    }

    pub(super) async fn run(self, room: &Room, output: Output) -> Result<()> {
        match self {
            Self::Oversee(verb) => verb.run(room, output).await,
            Self::Create { new, offer, place } => {
                let mut new = new.into_create()?;
                if !offer {
                    new.workspace = place.survey(output).await;
                }
                show_created(&create(room, new, offer).await?, !offer, output)
            }
            Self::Claim { on, package, capabilities, provider, lease: lease_seconds, place } => {
                let (mission, workspace) = (on.mission, place.survey(output).await);
                let claimed =
                    room.claim(Claim { mission, capabilities, provider, package, lease_seconds, workspace }).await?;
                output.show(&claimed, tree::claimed(&claimed))
            }
            Self::Renew { on: OnPackage { mission, package, .. }, lease: lease_seconds } => {
                let renewed = room.renew(Renew { mission, package, lease_seconds }).await?;
                let until = renewed.lease_until.map(|until| format!("Renewed until {}.", time(until)));
                output.show(&renewed, [until.unwrap_or("No lease is running, so there is nothing to renew.".into())])
            }
            Self::Request(ask) => {
                let requested = room.request(ask.request(room, output).await?).await?;
                output.show(&requested, [tree::requested(&requested)])
            }
            Self::Resume { on: OnPackage { mission, package, .. }, place } => {
                let resumed = room.resume(Resume { mission, package, workspace: place.survey(output).await }).await?;
                let roster = if output.json { Roster::default() } else { room.roster().await.unwrap_or_default() };
                output.show(&resumed, resumption(&resumed, &roster))
            }
            Self::Complete { on: OnPackage { mission, package, .. }, result, artifact } => {
                let receipt =
                    room.complete(Complete { mission, package, result, artifacts: by_key(artifact)? }).await?;
                let sentence =
                    format!("Completed {}. The room's receipt is verified; --json shows it.", receipt.package);
                output.show(&Completed { receipt }, [sentence])
            }
            Self::Fail { on: OnPackage { mission, package, .. }, release, why } => show_standing(
                &room.fail(Fail { mission, package, note: why.note, release: Some(release) }).await?,
                output,
            ),
        }
    }
}

/// Starts a mission, and with `offer` lets go of its root.
async fn create(room: &Room, create: Create, offer: bool) -> Result<Created> {
    let created = room.create_mission(create).await?;
    if offer {
        let Created { mission, package } = created.clone();
        let released = room.intervene(Intervene { mission, package, action: Intervention::Release, note: None }).await;
        released.with_context(|| format!("mission {} has started, but its root is still yours", created.mission))?;
    }
    Ok(created)
}

impl Ask {
    async fn request(self, room: &Room, output: Output) -> Result<NewRequest> {
        let Self { on, kind, key, detail, mut capabilities, prefer, author, place, objective, side_effects, outline } =
            self;
        capabilities.retain(|capability| !capability.is_empty());
        let mut authors = Vec::new();
        for named in author {
            authors.push(room.member(&named).await?);
        }
        let Outline { scope, acceptance, architecture } = outline;
        Ok(NewRequest {
            mission: on.mission,
            source: on.package,
            kind,
            key,
            detail,
            capabilities: Some(capabilities),
            prefer,
            authors: Some(authors),
            plan: Some(PlanChange { objective, scope, acceptance, architecture, side_effects }),
            workspace: place.survey(output).await,
        })
    }
}

fn resumption(resumed: &Resumed, roster: &Roster) -> Vec<String> {
    match resumed {
        Resumed::Resumed { capsule: Some(capsule) } => {
            [vec!["Resumed.".into()], tree::capsule(capsule, roster)].concat()
        }
        not_yet => vec![why_not(not_yet)],
    }
}

/// Why a run may not start.
pub(in crate::cli) fn why_not(resumed: &Resumed) -> String {
    match resumed {
        Resumed::Intervention { cause } => {
            format!(
                "Not resumed: an admin has to intervene, because {}.",
                cause.map_or("it was stopped", Narrator::cause)
            )
        }
        _ => "Not resumed: a request is still open.".into(),
    }
}
