//! Whether rooms that sleep cost anything: a hub's start on a full store and on an empty one, and its memory as rooms wake.

use std::fmt;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context as _, Result};
use roomhub_protocol::room::op::{Op, Paging};
use roomhub_protocol::{Did, Identity};
use serde_json::json;

use super::{KB, MB, add_cpu_of, interleave};
use crate::generator::traffic::Latencies;
use crate::process::usage::cpu_clock;
use crate::progress::Progress;
use crate::report::{Report, Run};
use crate::system::System as _;
use crate::system::hub::launch::{Launcher, Store};
use crate::system::hub::sign_op;

const IDLE_SECONDS: &str = "ROOMHUB_ROOM_IDLE_SECONDS";

/// What the console's pages ask for. No room has the word that is searched for, so the search reads them all.
const ADMIN_CALLS: [(&str, &str, &str); 4] = [
    ("list", "A page of the list of rooms", "/v1/rooms?limit=50"),
    ("search", "A search that finds nothing", "/v1/rooms?limit=50&q=nowhere"),
    ("overview", "The overview", "/v1/overview"),
    ("usage", "A tenant's usage", "/v1/tenants/default/usage"),
];

struct Filled {
    store: Rc<Store>,
    rooms: Vec<Did>,
}

impl fmt::Display for Filled {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} rooms", self.rooms.len())
    }
}

/// `awake` are the numbers of rooms awake at which memory is read, in rising order.
pub(crate) async fn run(
    launcher: &Launcher,
    rooms: usize,
    awake: &[usize],
    repeat: usize,
    progress: &Progress,
) -> Result<Report> {
    let owner = Identity::generate();
    progress.run("filling the store".into());
    let stores = [fill(launcher, owner.did(), rooms, progress).await?, fill(launcher, owner.did(), 0, progress).await?];
    let measure_store = async |filled: &Filled| measure(launcher, filled, &owner, awake, progress).await;
    let subjects = interleave(&stores, repeat, progress, measure_store).await?;
    let title = format!("Start-up and memory with {rooms} stored rooms, and with none");
    Ok(Report::new(title, json!({"rooms": rooms, "awake": awake}), subjects))
}

/// The empty store gets its first start here too, so that no timed start runs migrations.
async fn fill(launcher: &Launcher, owner: Did, rooms: usize, progress: &Progress) -> Result<Filled> {
    let store = launcher.new_store().await?;
    let (hub, _) = launcher.start(store.clone(), &[(IDLE_SECONDS, "1")]).await?;
    let rooms = progress.each("making rooms", rooms, async |_| hub.make_room(owner).await).await?;
    Ok(Filled { store, rooms })
}

async fn measure(
    launcher: &Launcher,
    filled: &Filled,
    owner: &Identity,
    awake: &[usize],
    progress: &Progress,
) -> Result<Run> {
    // No room that is woken may fall asleep again before it is counted.
    let (hub, ready_after) = launcher.start(filled.store.clone(), &[(IDLE_SECONDS, "3600")]).await?;
    let processes = hub.processes().context("the hub's process is unknown")?;
    let (cpu, at_start) = (cpu_clock(processes.server)?, processes.memory()?);
    let mut run = Run::default();
    run.figures.add("start_ms", "Start until ready, ms", ready_after.as_secs_f64() * 1e3);
    run.figures.add("start_cpu_ms", "Hub's CPU until ready, ms", cpu.as_secs_f64() * 1e3);
    run.figures.add("memory_mb", "Memory, none awake, MB", at_start / MB);

    let (mut woken, mut memory) = (0, at_start);
    for &count in awake.iter().filter(|count| **count <= filled.rooms.len()) {
        let wake = async |number: usize| {
            let room = filled.rooms[woken + number];
            hub.send(room, &sign_op(owner, room, &Op::Members(Paging::default()))).await
        };
        let waking = progress.each("waking rooms", count - woken, wake);
        if Some(&count) == awake.last() {
            add_cpu_of(&mut run.figures, ("wake", count - woken), &hub, waking).await?;
        } else {
            waking.await?;
        }
        (woken, memory) = (count, processes.memory()?);
        run.figures.add(&format!("memory_{count}_awake_mb"), &format!("Memory, {count} awake, MB"), memory / MB);
    }
    run.figures.add("per_awake_room_kb", "KB a room that is awake", (memory - at_start) / woken as f64 / KB);

    // Each of the store's connections prepares the query on its first use.
    progress.each("warming up", 32, async |_| hub.admin.get(ADMIN_CALLS[0].2).await).await?;
    for (key, label, path) in ADMIN_CALLS {
        let mut latencies = Latencies::default();
        for _ in 0..9 {
            let start = Instant::now();
            hub.admin.get(path).await?;
            latencies.record(start.elapsed());
        }
        run.figures.add(&format!("{key}_ms"), &format!("{label}, ms"), latencies.milliseconds_at(0.5));
    }
    Ok(run)
}
