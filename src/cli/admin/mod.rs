//! An operator's verbs, over the admin API.

mod access;
mod api;
mod maintenance;
mod rooms;

use anyhow::Result;
use clap::{Args, Subcommand};
use reqwest::Method;
use roomhub_protocol::room::Name;
use roomhub_protocol::room::outcome::MemberInfo;
use roomhub_protocol::room::policy::Role;
use serde_json::json;

use self::access::Access;
pub(super) use self::maintenance::Maintenance;
use super::args::{OnMember, keyword};
use super::output::Output;
use super::{moderation, render};

#[derive(Args)]
pub(super) struct AdminArgs {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    access: Access,
}

#[derive(Subcommand)]
enum Verb {
    /// Create, list, change and delete rooms
    #[command(subcommand)]
    Rooms(rooms::Verb),
    /// Put someone in a room without an invite, or change a member's name or role
    Add {
        #[command(flatten)]
        on: OnMember,
        /// How they appear in the roster
        #[arg(long)]
        name: Option<Name>,
        /// Their role [default: member, or the one that they have]
        #[arg(long, ignore_case = true, value_parser = keyword::<Role>())]
        role: Option<Role>,
    },
    #[command(flatten)]
    Moderate(moderation::Verb),
    /// Show how pushing to a member is going
    Route(OnMember),
}

pub(super) async fn run(AdminArgs { verb, access }: AdminArgs, output: Output) -> Result<()> {
    let api = access.connect()?;
    match verb {
        Verb::Rooms(verb) => verb.run(&api, output).await,
        Verb::Add { on, name, role } => {
            let request = api.room(&on.room).await?.request(Method::PUT, &format!("/members/{}", on.did));
            let member: MemberInfo = api.call(request.json(&given(json!({"name": name, "role": role})))).await?;
            output.show(&member, [format!("{} is in the room as {}.", member.did, member.role)])
        }
        Verb::Moderate(verb) => {
            let room = api.room(verb.room()).await?;
            verb.run(&room, output).await
        }
        Verb::Route(on) => {
            let request = api.room(&on.room).await?.request(Method::GET, &format!("/members/{}/route", on.did));
            render::show_route(&api.call(request).await?, output)
        }
    }
}

/// The object without the fields whose flags were not given.
fn given(mut object: serde_json::Value) -> serde_json::Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
