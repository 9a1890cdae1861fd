//! How long a member waits for `send` and `read` through each of their tools, by the length of the room's log.

mod mcp;
mod member;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use roomhub_client::{Client, NewPost, Room, RoomAddress};
use roomhub_protocol::Identity;
use roomhub_protocol::room::invite;
use serde_json::json;

use self::member::{Member, Tool};
use super::{interleave, microseconds_each};
use crate::generator::traffic::Latencies;
use crate::progress::Progress;
use crate::report::{Figures, Report, Run};
use crate::system::hub::{Hub, Source};

const TEXT_BYTES: usize = 256;
/// How many sends are timed in each log. They are also what the short read finds.
const SENDS: usize = 10;

/// A room that holds at least `entries` entries.
struct Log {
    entries: usize,
    owner: Room,
}

pub(crate) async fn run(
    source: &Source,
    binary: &Path,
    sizes: &[usize],
    repeat: usize,
    progress: &Progress,
) -> Result<Report> {
    let text = &"x".repeat(TEXT_BYTES);
    let on_one_hub = async |hub: &Hub| {
        let mut logs = Vec::new();
        for entries in sizes {
            logs.push(Log::fill(hub, *entries, text, progress).await?);
        }
        let measure = async |tool: &Tool| {
            let mut run = Run::default();
            for log in &logs {
                progress.begin(&format!("{} entries", log.entries), 1);
                let member = log.admit(hub, *tool, binary).await?;
                time(member, log.entries, text, &mut run.figures).await?;
            }
            Ok(run)
        };
        interleave(&[Tool::Library, Tool::CommandLine, Tool::Mcp], repeat, progress, measure).await
    };
    let subjects = source.with_hub(progress, on_one_hub).await?;
    let title = format!("A member's send and verified read, with texts of {TEXT_BYTES} bytes");
    Ok(Report::new(title, json!({"entries": sizes, "text_bytes": TEXT_BYTES, "sends": SENDS}), subjects))
}

impl Log {
    async fn fill(hub: &Hub, entries: usize, text: &str, progress: &Progress) -> Result<Self> {
        let client = Client::new(Identity::generate());
        let did = hub.make_room(client.did()).await?;
        hub.admin.open_history(did).await?;
        let owner = client.room(RoomAddress { hub: hub.origin.parse()?, did })?;
        progress.each("posting", entries, async |_| Ok(owner.post(&NewPost::new(text)).await?)).await?;
        Ok(Self { entries, owner })
    }

    /// A new member, who has exactly the last `entries` entries to read.
    async fn admit(&self, hub: &Hub, tool: Tool, binary: &Path) -> Result<Member> {
        let link = invite::link(&hub.origin, &hub.admin.invite(self.owner.address().did, 1).await?);
        // Their own join will be the last of them.
        let read_before = self.owner.end().await? + 1 - self.entries as u64;
        Member::join(tool, binary, &link, read_before).await
    }
}

async fn time(mut member: Member, entries: usize, text: &str, figures: &mut Figures) -> Result<()> {
    let timed_read = async |member: &mut Member, expected: usize| {
        let start = Instant::now();
        let count = member.read().await?;
        ensure!(count == expected, "a read gave {count} entries where {expected} were unread");
        Ok(start.elapsed())
    };
    let whole = timed_read(&mut member, entries).await?;
    let mut sends = Latencies::default();
    for _ in 0..SENDS {
        let start = Instant::now();
        member.send(text).await?;
        sends.record(start.elapsed());
    }
    let newest = timed_read(&mut member, SENDS).await?;

    let mut add = |key: &str, label: &str, value: f64| figures.add(&format!("log_{entries}_{key}"), label, value);
    add("read_ms", &format!("Log of {entries}: read all, ms"), whole.as_secs_f64() * 1e3);
    add("read_per_entry_us", "  an entry, µs", microseconds_each(whole, entries as u64));
    add("send_ms", "  send, ms", sends.milliseconds_at(0.5));
    add("read_newest_ms", &format!("  read the {SENDS} newest, ms"), newest.as_secs_f64() * 1e3);
    Ok(())
}
