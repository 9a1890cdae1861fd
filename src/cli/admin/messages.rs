//! The verbs that say what a room holds, and where it stands with each member.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::Subcommand;
use reqwest::Method;
use roomhub_client::{Cursor, Error};
use roomhub_protocol::room::op::Paging;
use roomhub_protocol::room::outcome::List;
use roomhub_protocol::room::page::{Head, PAGE_OVERHEAD_BYTES, Page};
use serde_json::{Value, json};

use super::api::{AdminRoom, Api};
use super::fields::{cell, moment_cell, words};
use super::maintenance::report_written;
use crate::cli::args::InRoom;
use crate::cli::moderation::Moderated as _;
use crate::cli::output::{self, Output, table};
use crate::cli::render::{self, Transcript};
use crate::maintenance::files;

#[derive(Subcommand)]
pub(super) enum Verb {
    /// Print a room's log, verified
    Log {
        #[command(flatten)]
        within: InRoom,
        /// Start after this entry [default: from the first that is kept]
        #[arg(long, value_name = "SEQ")]
        after: Option<u64>,
        /// The most entries to print [default: all]
        #[arg(long, value_name = "N")]
        limit: Option<NonZeroUsize>,
    },
    /// Save a room's signed log, which `roomhub verify` checks offline
    Export {
        #[command(flatten)]
        within: InRoom,
        /// The file to write, or `-` for stdout
        #[arg(default_value = "-")]
        file: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
    /// Show for each member whether they are connected, how far behind they are, and their last error
    Delivery(InRoom),
    /// Say what became of one message: refused or stored, and where it stands for each member
    Trace {
        #[command(flatten)]
        within: InRoom,
        /// The message's `messageId`
        message_id: String,
    },
}

impl Verb {
    pub(super) async fn run(self, api: &Api, output: Output) -> Result<()> {
        match self {
            Self::Log { within, after, limit } => {
                log(api, &api.room(&within.room).await?, after, limit.map_or(usize::MAX, usize::from), output).await
            }
            Self::Export { within, file, force } => {
                export(api, &api.room(&within.room).await?, &file, force, output).await
            }
            Self::Delivery(within) => {
                let members = api.list(&api.room(&within.room).await?.path("/delivery"), &json!({}), None).await?;
                show_delivery(&members, output)
            }
            Self::Trace { within, message_id } => {
                show_trace(&trace(api, &api.room(&within.room).await?, &message_id).await?, output)
            }
        }
    }
}

async fn log(api: &Api, room: &AdminRoom<'_>, after: Option<u64>, mut left: usize, output: Output) -> Result<()> {
    let mut transcript = Transcript::new(Vec::new());
    let mut known = after.map(Cursor::after);
    while left > 0 {
        let query = [("after", known.as_ref().map(Cursor::seq)), ("limit", Some(left.min(1000) as u64))];
        let page: Page = api.call(room.request(Method::GET, "/log").query(&query)).await?;
        let cursor = known.get_or_insert_with(|| Cursor::after(page.after()));
        let entries = cursor.verify(&page, room.did, None).map_err(Error::from)?;
        if entries.is_empty() {
            return Ok(cursor.verify_end().map_err(Error::from)?);
        }
        for entry in entries.iter().take(left) {
            output::print(if output.json { vec![render::entry_json(entry, None)?] } else { transcript.lines(entry) })?;
            cursor.advance(entry);
        }
        left = left.saturating_sub(entries.len());
    }
    Ok(())
}

async fn export(api: &Api, room: &AdminRoom<'_>, file: &Path, force: bool, output: Output) -> Result<()> {
    let head = files::create(file, force, async |sink| download(api, room, sink).await).await?;
    let line = format!("Exported the log up to entry {}. `roomhub verify` checks it.", head.seq);
    report_written(file, &json!({"room": room.did, "head": head}), line, output)
}

/// Gives the head of the empty page that ends a whole export.
async fn download(api: &Api, room: &AdminRoom<'_>, sink: &mut dyn Write) -> Result<Head> {
    let mut tail = Vec::new();
    let take = |chunk: &[u8]| {
        tail.extend_from_slice(chunk);
        tail.drain(..tail.len().saturating_sub(PAGE_OVERHEAD_BYTES));
        sink.write_all(chunk).context("cannot write the export")
    };
    api.stream(&room.path("/export"), take).await?;
    let last_line = tail.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    let last_page = serde_json::from_slice::<Page>(last_line).ok().filter(|page| page.entries.is_empty());
    Ok(last_page.context("the hub broke the export off before its end; try again")?.head)
}

fn show_delivery(members: &[Value], output: Output) -> Result<()> {
    let heading = ["DID", "NAME", "CONNECTED", "PUSH", "CURSOR", "LAG", "LAST SEEN", "LAST ERROR"];
    output.list(members, heading, |member| {
        let [did, name, connected, cursor, lag, error] =
            ["did", "name", "connected", "cursor", "lag", "last_error"].map(|field| cell(&member[field]));
        [
            did,
            name,
            connected,
            cell(&member["route"]["state"]),
            cursor,
            lag,
            moment_cell(&member["last_seen_at"]),
            error,
        ]
    })
}

/// The trace, with all its members.
async fn trace(api: &Api, room: &AdminRoom<'_>, message_id: &str) -> Result<Value> {
    ensure!(!message_id.trim().is_empty(), "give the message's id, which `send --json` and `log --json` print");
    let first = std::cell::OnceCell::new();
    let part = async |paging: Paging| {
        let request = room.request(Method::GET, "/trace").query(&[("message_id", message_id)]).query(&paging);
        let trace: Value = api.call(request).await?;
        let members = serde_json::from_value::<List<Value>>(trace["members"].clone());
        first.get_or_init(|| trace);
        members.context("the hub's trace has no list of members")
    };
    let members = roomhub_client::whole_list(room.origin(), part).await?;
    let mut trace = first.into_inner().unwrap_or_default();
    trace["members"] = json!({"items": members});
    Ok(trace)
}

fn show_trace(trace: &Value, output: Output) -> Result<()> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut lines = vec![match words(&trace["status"]).as_deref() {
        Some("stored") if trace["seq"].is_null() => {
            format!("An operation, performed at {}.", moment_cell(&trace["at"]))
        }
        Some("stored") => {
            format!("Stored as entry {} at {}, from {}.", trace["seq"], moment_cell(&trace["at"]), cell(&trace["from"]))
        }
        Some("refused") => "Refused, and not stored.".into(),
        _ => "Unknown: the room has no such post, and remembers no refusal of it.".into(),
    }];
    for refusal in items(&trace["refusals"]) {
        let [from, reason, detail] = ["from", "reason", "detail"].map(|field| cell(&refusal[field]));
        lines.push(format!("Refused at {}, from {from}: {detail} ({reason})", moment_cell(&refusal["at"])));
    }
    let row =
        |member: Value| ["did", "name", "state", "connected", "cursor", "last_error"].map(|key| cell(&member[key]));
    let mut rows: Vec<_> = items(&trace["members"]["items"]).into_iter().map(row).collect();
    if !rows.is_empty() {
        rows.insert(0, ["DID", "NAME", "STATE", "CONNECTED", "CURSOR", "LAST ERROR"].map(String::from));
        lines.push(String::new());
        lines.extend(table(&rows));
    }
    output.show(trace, lines)
}
