//! The verbs that look at the hub as a whole.

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use roomhub_protocol::room::outcome::List;
use serde_json::{Value, json};

use super::api::{Api, DOCUMENT, Id};
use super::fields::{cell, given, labelled, moment_cell};
use super::{tenants, tokens};
use crate::cli::args::RoomRef;
use crate::cli::output::{self, Output};

#[derive(Subcommand)]
pub(super) enum Verb {
    /// Show the hub's main figures
    Overview,
    /// List the processes that serve the hub, and how many rooms each owns
    Nodes,
    /// List changes and reads of messages, newest first
    Audit {
        /// Only this tenant's
        #[arg(long, value_parser = tenants::id)]
        tenant: Option<Id>,
        /// Only this room's. A deleted room is found by its id
        #[arg(long)]
        room: Option<RoomRef>,
        /// The most records to show
        #[arg(long, value_name = "N", default_value = "100")]
        limit: NonZeroUsize,
    },
    /// Describe the token that is in use
    Me,
    /// Succeed if the hub runs and reaches its store
    Health,
    /// Print the metrics in Prometheus's format
    Metrics,
    /// Print the admin API's OpenAPI document
    Openapi,
}

impl Verb {
    pub(super) fn needs_token(&self) -> bool {
        !matches!(self, Self::Health | Self::Metrics | Self::Openapi)
    }

    pub(super) async fn run(self, api: &Api, output: Output) -> Result<()> {
        match self {
            Self::Overview => overview(api, output).await,
            Self::Nodes => {
                let nodes: List<Value> = api.call(api.request(Method::GET, "/v1/nodes")).await?;
                let titles = ["ID", "STATE", "REACHABLE", "ANSWERED", "ROOMS", "VERSION", "STARTED", "NAME"];
                output.list(&nodes.items, titles, |node| {
                    let [id, state, reachable, answered, rooms, version, name] =
                        ["id", "state", "reachable", "answered", "rooms", "version", "name"]
                            .map(|field| cell(&node[field]));
                    [id, state, reachable, answered, rooms, version, moment_cell(&node["started_at"]), name]
                })
            }
            Self::Audit { tenant, room, limit } => {
                let room = match room {
                    Some(room) => Some(api.room(&room).await?.did),
                    None => None,
                };
                let filter = given(json!({"tenant": tenant, "room": room.as_ref().map(|did| did.room_id())}));
                let records: Vec<Value> = api.list("/v1/audit", &filter, Some(limit)).await?;
                output.list(&records, ["AT", "TOKEN", "TENANT", "STATUS", "ACTION", "PATH"], |record| {
                    let [token, tenant, status, action, path] =
                        ["token_name", "tenant", "status", "action", "path"].map(|field| cell(&record[field]));
                    [moment_cell(&record["at"]), token, tenant, status, action, path]
                })
            }
            Self::Me => tokens::me(api, output).await,
            Self::Health => {
                api.text("/healthz").await?;
                api.text("/readyz").await?;
                output.show(&json!({"ready": true}), ["The hub is ready."])
            }
            Self::Metrics => {
                let metrics = api.text("/metrics").await?;
                output.show(&json!({"metrics": metrics}), metrics.lines())
            }
            Self::Openapi => {
                let document: Value = api.call(api.request(Method::GET, DOCUMENT)).await?;
                let text = if output.json { document.to_string() } else { format!("{document:#}") };
                output::print(text.lines())
            }
        }
    }
}

async fn overview(api: &Api, output: Output) -> Result<()> {
    let overview = api.call(api.request(Method::GET, "/v1/overview")).await?;
    let labels = [
        ("Rooms", "rooms"),
        ("Members", "members"),
        ("Nodes", "nodes"),
        ("Rooms awake", "awake_rooms"),
        ("Connections", "connections"),
        ("Posts", "posts_total"),
        ("Deliveries", "deliveries_total"),
        ("Refusals", "refusals_total"),
        ("Lagging readers", "lagging_readers"),
        ("Push backlog", "push_backlog"),
    ];
    output.show(&overview, labelled(&overview, labels))
}
