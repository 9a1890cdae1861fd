//! `roomhub admin tenants`.

use std::str::FromStr;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use reqwest::Method;
use roomhub_protocol::room::Name;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::{Api, Id};
use super::fields::{cell, given, labelled, moment, words};
use crate::cli::args::Setting;
use crate::cli::output::Output;
use crate::cli::render;

const TENANTS: &str = "/v1/tenants";

#[derive(Subcommand)]
pub(super) enum Verb {
    /// Make a tenant
    Create(Described),
    /// List all tenants with their quotas
    List,
    /// Describe a tenant
    Show(Named),
    /// Change a tenant's name or quotas
    Configure(Described),
    /// Show what a tenant uses, for billing
    Usage(Named),
    /// Erase a tenant with its rooms, their logs and its tokens
    Delete {
        #[command(flatten)]
        named: Named,
        /// Confirm that this cannot be undone
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Args)]
pub(super) struct Named {
    /// The tenant's id
    #[arg(value_parser = id)]
    tenant: Id,
}

#[derive(Args)]
pub(super) struct Described {
    #[command(flatten)]
    named: Named,
    /// What people call it
    #[arg(long)]
    name: Option<Name>,
    /// The most rooms. For each quota, `none` lifts it
    #[arg(long, value_name = "N")]
    max_rooms: Option<Setting<u64>>,
    /// The most members, in all its rooms together
    #[arg(long, value_name = "N")]
    max_members: Option<Setting<u64>>,
    /// Posts a second, in all its rooms together
    #[arg(long, value_name = "N")]
    post_rate: Option<Setting<u64>>,
    /// The most bytes that its logs may hold
    #[arg(long, value_name = "BYTES")]
    max_bytes: Option<Setting<u64>>,
}

/// A tenant's id, in whichever letter case it was typed.
pub(super) fn id(text: &str) -> Result<Id, <Id as FromStr>::Err> {
    text.to_lowercase().parse()
}

impl Verb {
    pub(super) async fn run(self, api: &Api, output: Output) -> Result<()> {
        let on = |method, named: &Named, path| api.request(method, &format!("{TENANTS}/{}{path}", named.tenant));
        match self {
            Self::Create(described) => {
                let mut body = described.changes();
                body["id"] = json!(described.named.tenant);
                show(&api.call(api.creation(TENANTS).json(&body)).await?, output)
            }
            Self::List => {
                let tenants: Vec<Value> = api.list(TENANTS, &json!({}), None).await?;
                output.list(&tenants, ["ID", "QUOTAS", "NAME"], |tenant| {
                    ["id", "quotas", "name"].map(|field| cell(&tenant[field]))
                })
            }
            Self::Show(named) => show(&api.call(on(Method::GET, &named, "")).await?, output),
            Self::Configure(described) => {
                let changes = described.changes();
                ensure!(changes != json!({}), "name a setting to change; --help lists them");
                show(&api.call(on(Method::PATCH, &described.named, "").json(&changes)).await?, output)
            }
            Self::Usage(named) => {
                let usage = api.call(on(Method::GET, &named, "/usage")).await?;
                let labels =
                    [("Rooms", "rooms"), ("Members", "members"), ("Stored bytes", "stored_bytes"), ("Posts", "posts")];
                output.show(&usage, labelled(&usage, labels))
            }
            Self::Delete { named, yes } => {
                ensure!(yes, "deleting erases the tenant's rooms, logs and tokens for good; add --yes to do it");
                api.call::<IgnoredAny>(on(Method::DELETE, &named, "")).await?;
                output.show(&json!({}), ["Deleted."])
            }
        }
    }
}

impl Described {
    fn changes(&self) -> Value {
        let quotas = [
            ("max_rooms", self.max_rooms),
            ("max_members", self.max_members),
            ("post_rate", self.post_rate),
            ("max_bytes", self.max_bytes),
        ];
        let quotas: serde_json::Map<_, _> =
            quotas.into_iter().filter_map(|(quota, setting)| Some((quota.into(), json!(setting?.0)))).collect();
        given(json!({"name": self.name, "quotas": (!quotas.is_empty()).then_some(quotas)}))
    }
}

fn show(tenant: &Value, output: Output) -> Result<()> {
    let lines = render::facts([
        ("Id", words(&tenant["id"])),
        ("Name", words(&tenant["name"])),
        ("Quotas", words(&tenant["quotas"]).or(Some("none".into()))),
        ("Created", moment(&tenant["created_at"])),
    ]);
    output.show(tenant, lines)
}
