//! What one join costs, by the size of the room that is joined.

use std::fmt;
use std::time::Instant;

use anyhow::Result;
use roomhub_protocol::room::op::{Join, Op};
use roomhub_protocol::{Did, Identity};
use serde_json::json;

use super::{add_cpu_of, add_latencies, interleave};
use crate::generator::traffic::Latencies;
use crate::progress::Progress;
use crate::report::{Report, Run};

use crate::system::hub::{Hub, Source, sign_op};

struct Size(usize);

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} members", self.0)
    }
}

pub(crate) async fn run(
    source: &Source,
    sizes: &[usize],
    joins: usize,
    repeat: usize,
    progress: &Progress,
) -> Result<Report> {
    let cases: Vec<_> = sizes.iter().copied().map(Size).collect();
    let measure_size =
        async |size: &Size| source.with_hub(progress, async |hub| measure(hub, size.0, joins, progress).await).await;
    let subjects = interleave(&cases, repeat, progress, measure_size).await?;
    let title = format!("{joins} joins by invite over HTTP, one at a time");
    Ok(Report::new(title, json!({"sizes": sizes, "joins": joins}), subjects))
}

pub(super) async fn measure(hub: &Hub, size: usize, joins: usize, progress: &Progress) -> Result<Run> {
    let room = hub.make_room(Identity::generate().did()).await?;
    let warm_up = joins.div_ceil(5);
    // The room has `size` members halfway through the timed joins.
    let present = size.saturating_sub(1 + warm_up + joins / 2);
    progress
        .each("adding members", present, async |_| hub.admin.add_member(room, Identity::generate().did()).await)
        .await?;
    let join = Op::Join(Join { invite: Some(hub.admin.invite(room, warm_up + joins).await?), ..Join::default() });
    join_in_turn(hub, room, &join, &strangers(warm_up), progress).await?;

    let (mut run, strangers) = (Run::default(), strangers(joins));
    let latencies =
        add_cpu_of(&mut run.figures, ("join", joins), hub, join_in_turn(hub, room, &join, &strangers, progress))
            .await?;
    add_latencies(&mut run.figures, &latencies);
    Ok(run)
}

pub(super) fn strangers(count: usize) -> Vec<Identity> {
    (0..count).map(|_| Identity::generate()).collect()
}

pub(super) async fn join_in_turn(
    hub: &Hub,
    room: Did,
    join: &Op,
    strangers: &[Identity],
    progress: &Progress,
) -> Result<Latencies> {
    let mut latencies = Latencies::default();
    progress.begin("joining", strangers.len());
    for stranger in strangers {
        let request = sign_op(stranger, room, join);
        let start = Instant::now();
        hub.send(room, &request).await?;
        latencies.record(start.elapsed());
        progress.advance();
    }
    Ok(latencies)
}
