//! What it costs a hub to serve a long log from its store, to a reader who only counts the posts.

use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, ensure};
use roomhub_protocol::Identity;
use roomhub_protocol::message::session::{SUBSCRIBE, Subscribe};

use super::add_cpu_of;
use crate::generator::{Cast, Generator, Until, marker};
use crate::progress::Progress;
use crate::report::Run;
use crate::system::hub::{Hub, session};
use crate::workload::{Pace, Workload};

/// Has the owner of the first of `cast`'s rooms post `posts` times, as fast as the hub takes them.
pub(super) async fn fill(hub: &Hub, cast: &Cast, posts: usize, progress: &Progress) -> Result<()> {
    let load = Workload { members: 1, pace: Pace::InFlight(256), verified_readers: 0, ..Workload::default() };
    let owner = Cast { load, members: vec![Identity::from_seed(*cast.members[0].seed())], rooms: vec![cast.rooms[0]] };
    let generator = Generator::attach(hub, Rc::new(owner), progress).await?;
    generator.send("filling a log", Until::PostsInEachRoom(posts), progress).await?;
    let faults = generator.finish(hub, progress).await?.faults;
    ensure!(!faults.any(), "filling a log went wrong: {faults}");
    Ok(())
}

/// Reads from its start a log that [`fill`] gave its only `posts`.
pub(super) async fn measure(hub: &Hub, cast: &Cast, posts: usize) -> Result<Run> {
    let mut link = session::log_in(&hub.address, &hub.origin, &cast.members[0]).await?;
    let reading = async {
        session::call(&mut link, SUBSCRIBE, Subscribe { room: cast.rooms[0], after: Some(0), form: None }).await?;
        let mut next = 0;
        while (next as usize) < posts {
            let page = tokio::time::timeout(cast.load.patience, link.receive()).await??;
            for post in marker::find_all(&page) {
                ensure!(post.number == next, "post {} came in the place of post {next}", post.number);
                next += 1;
            }
        }
        Ok(())
    };
    let (mut run, start) = (Run::default(), Instant::now());
    add_cpu_of(&mut run.figures, ("post", posts), hub, reading).await?;
    run.figures.add("read_ms", "Reading all, ms", start.elapsed().as_secs_f64() * 1e3);
    Ok(run)
}
