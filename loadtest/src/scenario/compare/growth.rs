//! Whether ten times the rooms, the members or the history makes anything cost more.
//!
//! Four stores are filled once: a base, and one with ten times as much of each. Every run starts a new hub on one.

use std::fmt;
use std::num::NonZeroU32;
use std::rc::Rc;

use anyhow::Result;
use roomhub_protocol::room::op::{Join, Op, Read};

use crate::generator::{Cast, Generator};
use crate::process::allow_descriptors;
use crate::report::rows::{Row, Target};
use crate::report::{Report, Run, Subject};
use crate::scenario::delivery::{Case, Server, speed};
use crate::scenario::{Suite, add_cpu_of, catch_up, joins};
use crate::system::hub::launch::Store;
use crate::system::hub::sign_op;
use crate::workload::{Named, Workload};

pub(super) const TARGET: Target = Target::RatioAtMost(1.5);

const STORED_ROOMS: usize = 5000;
const HISTORY: usize = 50_000;
const PAGE_ENTRIES: usize = 100;
/// How many joins, and how many pages, a run times.
const SAMPLES: usize = 100;

const BASE: &str = "the base";
/// Each store's name, and its multiples of the base's rooms, members and history.
const STORES: [(&str, [usize; 3]); 4] = [
    (BASE, [1, 1, 1]),
    ("10 x the stored rooms", [10, 1, 1]),
    ("10 x the members", [1, 10, 1]),
    ("10 x the history", [1, 1, 10]),
];

struct Filled {
    name: &'static str,
    store: Rc<Store>,
    /// Of the one room that has the members and the history.
    cast: Rc<Cast>,
    history: usize,
}

impl fmt::Display for Filled {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

pub(super) async fn run(suite: &Suite<'_>, hub: Server<'_>) -> Result<Vec<Subject>> {
    let busy = [("few busy rooms", 100), ("many busy rooms", 1000)].map(|(name, rooms)| Case {
        name: name.into(),
        server: hub,
        plan: suite.load(Workload { rooms, ..Named::W2.into() }).into(),
    });
    let mut subjects = suite.run_cases(&busy).await?;
    let mut stores = Vec::new();
    for (name, multiples) in STORES {
        stores.push(fill(suite, name, multiples).await?);
    }
    subjects.extend(suite.interleave(&stores, async |filled| measure(suite, filled).await).await?);
    Ok(subjects)
}

pub(super) fn rows(report: &Report) -> Vec<Row> {
    let figures = [
        ("CPU a delivery, µs", "cpu_per_delivery_us"),
        ("CPU a join, µs", "cpu_per_join_us"),
        ("CPU a page, µs", "cpu_per_page_us"),
        ("start until ready, ms", "start_ms"),
    ];
    let row = |name: &str, (measure, key)| {
        Row::new(&format!("{name}: {measure}"), report.spread(name, key), BASE, report.spread(BASE, key), TARGET)
    };
    STORES[1..].iter().flat_map(|(name, _)| figures.map(|figure| row(name, figure))).collect()
}

async fn fill(suite: &Suite<'_>, name: &'static str, [rooms, members, history]: [usize; 3]) -> Result<Filled> {
    let (progress, base) = (suite.progress, suite.load(Named::W1));
    let load = Workload { members: members * base.members, verified_readers: 1, ..base };
    allow_descriptors(load.descriptors())?;
    progress.run(name.into());
    let store = suite.launcher.new_store().await?;
    let (hub, _) = suite.launcher.start(store.clone(), &[]).await?;
    let (cast, history) = (Cast::make(&hub, load, progress).await?, history * suite.size(HISTORY));
    let make_room = async |_| hub.make_room(cast.members[0].did()).await;
    progress.each("making rooms", rooms * suite.size(STORED_ROOMS), make_room).await?;
    catch_up::fill(&hub, &cast, history, progress).await?;
    Ok(Filled { name, store, cast, history })
}

async fn measure(suite: &Suite<'_>, Filled { store, cast, history, .. }: &Filled) -> Result<Run> {
    let (progress, room, samples) = (suite.progress, cast.rooms[0], suite.size(SAMPLES));
    let (hub, ready_after) = suite.launcher.start(store.clone(), &[]).await?;
    let generators = [Generator::attach(&hub, cast.clone(), progress).await?];
    // A short window, since its posts add to the history.
    let mut run = speed(&hub, &generators, suite.duration / 8, suite.duration / 3, progress).await?;
    run.figures.add("start_ms", "Start until ready, ms", ready_after.as_secs_f64() * 1e3);
    for generator in generators {
        run.add_check(generator.finish(&hub, progress).await?);
    }

    // The posts come after an entry for each member.
    let (first, limit) = (cast.load.members + 1, NonZeroU32::new(PAGE_ENTRIES as u32));
    let pages = async {
        for sample in 0..samples {
            let after = Some((first + sample * history.saturating_sub(PAGE_ENTRIES) / samples) as u64);
            hub.send(room, &sign_op(&cast.members[0], room, &Op::Read(Read { after, limit, wait: None }))).await?;
        }
        Ok(())
    };
    add_cpu_of(&mut run.figures, ("page", samples), &hub, pages).await?;

    let join = Op::Join(Join { invite: Some(hub.admin.invite(room, samples).await?), ..Join::default() });
    let strangers = joins::strangers(samples);
    let joining = joins::join_in_turn(&hub, room, &join, &strangers, progress);
    add_cpu_of(&mut run.figures, ("join", samples), &hub, joining).await?;
    let leave = async |number: usize| hub.send(room, &sign_op(&strangers[number], room, &Op::Leave {})).await;
    progress.each("leaving", samples, leave).await?;
    Ok(run)
}
