//! `roomhub admin tokens` and `roomhub admin me`.

use std::num::NonZeroU32;

use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use reqwest::Method;
use roomhub_protocol::room::Name;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::{Api, Id};
use super::fields::{cell, given, moment, moment_cell, words};
use super::tenants;
use crate::cli::output::Output;
use crate::cli::render;

const TOKENS: &str = "/v1/tokens";

#[derive(Subcommand)]
pub(super) enum Verb {
    /// Make a token and print it, this once
    Create {
        /// What the audit log calls it
        name: Name,
        /// What it may do
        #[arg(long, alias = "scope", value_delimiter = ',', ignore_case = true, default_value = "read")]
        scopes: Vec<Scope>,
        /// The one tenant that it reaches [default: all that your own token reaches]
        #[arg(long, value_parser = tenants::id)]
        tenant: Option<Id>,
        /// How long it lasts [default: as long as your own token]
        #[arg(long, value_name = "SECONDS")]
        ttl_seconds: Option<NonZeroU32>,
    },
    /// List the tokens, without their secrets
    List,
    /// Withdraw a token, and those that were made with it
    Revoke {
        /// The token's id, as `list` shows it
        id: Id,
    },
}

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Scope {
    /// Look at everything but what was posted
    Read,
    /// Make changes, but let nobody into a room
    Write,
    /// Add members, make invites and approve requests. Whoever is let in can read
    Admit,
    /// Read and export rooms' logs
    Messages,
}

impl Verb {
    pub(super) async fn run(self, api: &Api, output: Output) -> Result<()> {
        match self {
            Self::Create { name, scopes, tenant, ttl_seconds } => {
                let body = given(json!({"name": name, "scopes": scopes, "tenant": tenant, "ttl_seconds": ttl_seconds}));
                let made: Value = api.call(api.creation(TOKENS).json(&body)).await?;
                let [id, secret] = ["id", "token"].map(|field| cell(&made[field]));
                output.show(&made, [secret])?;
                output.hint(format_args!("Created token {id}. The hub keeps only its hash, so store it now."));
                Ok(())
            }
            Self::List => {
                let tokens: Vec<Value> = api.list(TOKENS, &json!({}), None).await?;
                output.list(&tokens, ["ID", "TENANT", "SCOPES", "CREATED", "EXPIRES", "NAME"], |token| {
                    let [id, scopes, name] = ["id", "scopes", "name"].map(|field| cell(&token[field]));
                    [id, reach(token), scopes, moment_cell(&token["created_at"]), expiry(token), name]
                })
            }
            Self::Revoke { id } => {
                api.call::<IgnoredAny>(api.request(Method::DELETE, &format!("{TOKENS}/{id}"))).await?;
                output.show(&json!({}), ["Revoked."])
            }
        }
    }
}

pub(super) async fn me(api: &Api, output: Output) -> Result<()> {
    let token: Value = api.call(api.request(Method::GET, "/v1/me")).await?;
    let lines = render::facts([
        ("Id", words(&token["id"])),
        ("Name", words(&token["name"])),
        ("Tenant", Some(reach(&token))),
        ("Scopes", words(&token["scopes"])),
        ("Expires", Some(expiry(&token))),
    ]);
    output.show(&token, lines)
}

fn reach(token: &Value) -> String {
    words(&token["tenant"]).unwrap_or_else(|| "(all)".into())
}

fn expiry(token: &Value) -> String {
    moment(&token["expires_at"]).unwrap_or_else(|| "never".into())
}
