//! What a turn and a mission's request cost, by how many finished flows and missions their room has.

use std::fmt;
use std::time::Instant;

use anyhow::{Context as _, Result};
use roomhub_protocol::keys::random_hex;
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::room::op::Op;
use roomhub_protocol::work::coordination::{COORDINATION, Coordination, TurnType};
use roomhub_protocol::{Did, Identity};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{add_cpu_of, interleave};
use crate::generator::traffic::Latencies;
use crate::progress::Progress;
use crate::report::{Figures, Report, Run};

use crate::system::hub::{Hub, Source, sign_op, sign_post};

/// A package's open requests, unless the hub is told otherwise.
const REQUESTS_A_MISSION: usize = 8;

struct Past(usize);

impl fmt::Display for Past {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} finished", self.0)
    }
}

pub(crate) async fn run(
    source: &Source,
    finished: usize,
    timed: usize,
    repeat: usize,
    progress: &Progress,
) -> Result<Report> {
    let measure_past =
        async |past: &Past| source.with_hub(progress, async |hub| measure(hub, past.0, timed, progress).await).await;
    let subjects = interleave(&[Past(finished), Past(0)], repeat, progress, measure_past).await?;
    let title = format!("{timed} of each over HTTP, one at a time, after as many finished flows as missions");
    Ok(Report::new(title, json!({"finished": finished, "timed": timed}), subjects))
}

struct Owner<'a> {
    hub: &'a Hub,
    key: Identity,
    room: Did,
}

impl Owner<'_> {
    fn op(&self, op: Value) -> Result<Box<RawValue>> {
        Ok(sign_op(&self.key, self.room, &serde_json::from_value::<Op>(op)?))
    }

    /// A proposal, and the turn that ends its flow.
    fn flow(&self) -> [Box<RawValue>; 2] {
        let (id, turn) = (random_hex::<16>(), |kind| Meta::default().with(COORDINATION, Coordination::new(kind)));
        [
            sign_post(&self.key, self.room, &id, "Lunch?", &turn(TurnType::Propose)),
            sign_post(&self.key, self.room, &random_hex::<16>(), "No.", &turn(TurnType::Cancel).with("replyTo", &id)),
        ]
    }

    async fn mission(&self) -> Result<String> {
        let create = self.op(json!({"mission.create": {"plan": {"objective": "Ship it"}}}))?;
        let reply: Value = serde_json::from_str(self.hub.send(self.room, &create).await?.get())?;
        let outcome: Value = serde_json::from_str(reply["parts"][0]["text"].as_str().unwrap_or_default())?;
        Ok(outcome["mission"].as_str().context("the hub named no mission")?.into())
    }

    fn request(&self, mission: &str, key: usize) -> Result<Box<RawValue>> {
        self.op(json!({"mission.request": {"mission": mission, "source": "p1", "kind": "DELEGATE", "key": key.to_string()}}))
    }

    async fn finish_one_of_each(&self) -> Result<()> {
        let mission = self.mission().await?;
        let ending = [self.request(&mission, 0)?, self.op(json!({"mission.cancel": {"mission": mission}}))?];
        for message in self.flow().into_iter().chain(ending) {
            self.hub.send(self.room, &message).await?;
        }
        Ok(())
    }

    async fn time(&self, figures: &mut Figures, thing: &str, messages: &[Box<RawValue>]) -> Result<()> {
        let mut latencies = Latencies::default();
        let one_at_a_time = async {
            for message in messages {
                let start = Instant::now();
                self.hub.send(self.room, message).await?;
                latencies.record(start.elapsed());
            }
            Ok(())
        };
        add_cpu_of(figures, (thing, messages.len()), self.hub, one_at_a_time).await?;
        figures.add(&format!("{thing}_p50_ms"), "  its latency p50, ms", latencies.milliseconds_at(0.5));
        Ok(())
    }
}

pub(super) async fn measure(hub: &Hub, finished: usize, timed: usize, progress: &Progress) -> Result<Run> {
    let owner_of_new_room = async || {
        let key = Identity::generate();
        anyhow::Ok(Owner { hub, room: hub.make_room(key.did()).await?, key })
    };
    // Another room warms the hub up, so that a new room is still new.
    let (other, owner) = (owner_of_new_room().await?, owner_of_new_room().await?);
    progress.each("warming up", timed.div_ceil(5), async |_| other.finish_one_of_each().await).await?;
    progress.each("finishing flows and missions", finished, async |_| owner.finish_one_of_each().await).await?;

    let missions = timed.div_ceil(REQUESTS_A_MISSION);
    let missions = progress.each("starting missions", missions, async |_| owner.mission().await).await?;
    let requests = (0..timed).map(|number| owner.request(&missions[number / REQUESTS_A_MISSION], number));
    let requests: Vec<_> = requests.collect::<Result<_>>()?;
    let turns: Vec<_> = std::iter::repeat_with(|| owner.flow()).flatten().take(timed).collect();
    let plain = || sign_post(&owner.key, owner.room, &random_hex::<16>(), "Lunch?", &Meta::default());

    let mut run = Run::default();
    owner.time(&mut run.figures, "turn", &turns).await?;
    owner.time(&mut run.figures, "request", &requests).await?;
    owner.time(&mut run.figures, "post", &std::iter::repeat_with(plain).take(timed).collect::<Vec<_>>()).await?;
    let posts: Vec<_> = std::iter::repeat_with(plain).take(4 * timed).collect();
    let at_once = progress.each("posting", posts.len(), async |number| hub.send(owner.room, &posts[number]).await);
    add_cpu_of(&mut run.figures, ("concurrent post", posts.len()), hub, at_once).await?;
    Ok(run)
}
