//! What a post, a join and a removal cost in a member-only room, by its size.
//!
//! Nearly all of it is the members' work, so this uses the client library, with its keys on this machine's disk. One
//! room grows through the sizes, because every member has to enter it by a commit of their own.

use std::num::NonZeroU32;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use roomhub_client::{Client, Cursor, NewPost, Room};
use roomhub_protocol::Identity;
use roomhub_protocol::room::mls::{File, Get, Part};
use roomhub_protocol::room::op::{Join, NewInvite, Op, Read};
use roomhub_protocol::room::page::Page;
use serde_json::json;
use tempfile::TempDir;

use super::{KB, add_cpu};
use crate::generator::traffic::Latencies;
use crate::process::usage::Cpu;
use crate::progress::Progress;
use crate::report::{Figures, Report, Run, Subject};
use crate::system::System as _;
use crate::system::hub::{Hub, Source};

const TEXT_BYTES: usize = 200;

struct Member {
    room: Room,
    cursor: Cursor,
    _keys: TempDir,
}

/// What one kind of step has cost so far.
#[derive(Default)]
struct Cost {
    doing: Latencies,
    reading: Latencies,
    hub: Vec<Cpu>,
    entry_bytes: usize,
}

/// The room, with the two members who stay throughout: one acts, and the other reads.
struct Scene<'a> {
    hub: &'a Hub,
    owner: Member,
    reader: Member,
    link: String,
    size: usize,
}

/// `sizes` rise.
pub(crate) async fn run(
    source: &Source,
    sizes: &[usize],
    samples: usize,
    repeat: usize,
    progress: &Progress,
) -> Result<Report> {
    let mut runs: Vec<Vec<Run>> = sizes.iter().map(|_| Vec::new()).collect();
    for round in 1..=repeat {
        let grow = async |hub: &Hub| {
            let mut scene = Scene::new(hub).await?;
            for (size, runs) in sizes.iter().zip(&mut runs) {
                progress.run(format!("{size} members {round}/{repeat}"));
                scene.grow_to(*size, progress).await?;
                runs.push(scene.measure(samples, progress).await?);
            }
            Ok(())
        };
        source.with_hub(progress, grow).await?;
    }
    let subjects = sizes.iter().zip(runs).map(|(size, runs)| Subject::new(format!("{size} members"), runs)).collect();
    let title = format!("A member-only room: {samples} posts of {TEXT_BYTES} bytes, joins and removals, one at a time");
    Ok(Report::new(title, json!({"sizes": sizes, "samples": samples}), subjects))
}

impl Member {
    async fn join(identity: Identity, link: &str) -> Result<Self> {
        let keys = TempDir::new()?;
        let (room, _) = Client::new(identity).keeping_keys_in(keys.path()).join(link, Join::default()).await?;
        Ok(Self { room, cursor: Cursor::default(), _keys: keys })
    }

    /// Reads up to entry `end`, and gives the last post's text.
    async fn read_to(&mut self, end: u64) -> Result<Option<String>> {
        let mut text = None;
        while self.cursor.seq() < end {
            let entries = self.room.read(&mut self.cursor, None, None).await?;
            text = entries.last().context("the log ends early")?.post().map(|post| post.text.clone());
        }
        Ok(text)
    }
}

impl<'a> Scene<'a> {
    async fn new(hub: &'a Hub) -> Result<Self> {
        let founder = Identity::generate();
        let url = hub.make_member_only_room(founder.did()).await?;
        let owner = Member::join(founder, &url).await?;
        let invited = owner.room.invite(NewInvite { uses: Some(NonZeroU32::MAX), ..NewInvite::default() }).await?;
        let link = invited.link.context("the invite has no link")?;
        Ok(Self { hub, owner, reader: Member::join(Identity::generate(), &link).await?, link, size: 2 })
    }

    async fn grow_to(&mut self, size: usize, progress: &Progress) -> Result<()> {
        progress.begin("adding members", size - self.size);
        while self.size < size {
            Member::join(Identity::generate(), &self.link).await?;
            self.size += 1;
            progress.advance();
        }
        let end = self.owner.room.end().await?;
        self.owner.read_to(end).await?;
        self.reader.read_to(end).await.map(drop)
    }

    async fn measure(&mut self, samples: usize, progress: &Progress) -> Result<Run> {
        let [mut posts, mut joins, mut removals] = Default::default();
        let (owner, link) = (self.owner.room.clone(), self.link.clone());
        progress.begin("measuring", samples);
        for sample in 0..samples {
            let (guest, _) = self.time(&mut joins, Member::join(Identity::generate(), &link)).await?;
            self.time(&mut removals, async { Ok(owner.kick(guest.room.me()).await?) }).await?;
            let post = NewPost::new(format!("{sample:TEXT_BYTES$}"));
            let (_, heard) = self.time(&mut posts, async { Ok(owner.post(&post).await?) }).await?;
            ensure!(heard == Some(post.text), "a post did not reach its reader");
            progress.advance();
        }
        let status = self.reader.room.group_status().await?.context("the room is not member-only")?;
        ensure!(status.members == self.size, "the group has {} members and not {}", status.members, self.size);

        let mut run = Run::default();
        for (thing, cost) in [("post", posts), ("join", joins), ("removal", removals)] {
            cost.report(thing, &mut run.figures);
        }
        let snapshot: Part = owner.perform(&Op::MlsGet(Get { file: File::Snapshot, did: None, offset: 0 })).await?;
        run.figures.add("snapshot_kb", "Snapshot, KB", snapshot.size as f64 / KB);
        Ok(run)
    }

    /// Times `step`, and then the reader's catching up with it. Gives the text that they read last.
    async fn time<T>(&mut self, cost: &mut Cost, step: impl Future<Output = Result<T>>) -> Result<(T, Option<String>)> {
        let hub = self.hub;
        let cpu = || hub.processes().map(|processes| processes.cpu()).transpose();
        let (before, start) = (cpu()?, Instant::now());
        let done = step.await?;
        cost.doing.record(start.elapsed());
        cost.hub.extend(cpu()?.zip(before).map(|(after, before)| after.since(before)));

        let (end, start) = (self.owner.room.end().await?, Instant::now());
        let heard = self.reader.read_to(end).await?;
        cost.reading.record(start.elapsed());
        self.owner.read_to(end).await?;
        let last: Page = self.owner.room.perform(&Op::Read(Read { after: Some(end - 1), ..Read::default() })).await?;
        cost.entry_bytes += last.entries.iter().filter_map(|slot| slot.line()).map(str::len).sum::<usize>();
        Ok((done, heard))
    }
}

impl Cost {
    fn report(self, thing: &str, figures: &mut Figures) {
        let count = self.doing.count();
        figures.add(&format!("{thing}_ms"), &format!("A {thing}, p50 ms"), self.doing.milliseconds_at(0.5));
        figures.add(
            &format!("{thing}_read_ms"),
            "  another member reads it, p50 ms",
            self.reading.milliseconds_at(0.5),
        );
        figures.add(&format!("{thing}_entry_bytes"), "  its entry, bytes", self.entry_bytes as f64 / count as f64);
        let sum = |sum: Cpu, cpu: Cpu| Cpu {
            total: sum.total + cpu.total,
            database: sum.database.zip(cpu.database).map(|(sum, more)| sum + more),
            bus: None,
        };
        add_cpu(figures, thing, count, self.hub.into_iter().reduce(sum));
    }
}
