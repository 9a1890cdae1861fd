//! Trials of what the hub promises: seeded runs under faults, and a soak.
//!
//! A [`trial`] starts a [`site`], lets [`members`] use it, injects each [`fault`], and gives their [`history`] to
//! the [`check`]er. A seed fixes the faults and the members' choices. It cannot fix how processes interleave.

pub(crate) mod bug;
mod check;
mod cluster;
pub(crate) mod fault;
mod history;
mod members;
mod patience;
pub(crate) mod site;
pub(crate) mod soak;
mod tally;
mod trial;
mod wire;

use std::cell::RefCell;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::future::try_join_all;
use serde_json::json;

use self::bug::Bug;
use self::fault::Fault;
use self::site::Layout;
use self::tally::Tally;
use crate::progress::Progress;
use crate::report::{Report, Run, Subject};

pub(crate) struct Plan {
    pub(crate) layout: Layout,
    pub(crate) seeds: Range<u64>,
    pub(crate) at_once: usize,
    /// For every seed, instead of its own choice.
    pub(crate) faults: Option<Vec<Fault>>,
    pub(crate) bug: Option<Bug>,
    /// How long a lost node's rooms may take no posts.
    pub(crate) recover_within: Duration,
    /// Where to write the nodes' logs of each seed that fails.
    pub(crate) logs: Option<PathBuf>,
}

pub(crate) async fn run(plan: &Plan, progress: &Progress) -> Result<Report> {
    fault::ignore_file_size_signal();
    let (count, seeds, outcomes) =
        (plan.seeds.clone().count(), RefCell::new(plan.seeds.clone()), RefCell::new(Vec::new()));
    progress.begin("seeds", count);
    let lane = async |_| {
        let (mut postgres, next_seed) = (plan.layout.postgres().await?, || seeds.borrow_mut().next());
        while let Some(seed) = next_seed() {
            let outcome = trial::run(plan, seed, postgres.as_mut()).await.with_context(|| format!("seed {seed}"))?;
            if let Some(directory) = plan.logs.as_ref().filter(|_| !outcome.failures.is_empty()) {
                let file = directory.join(format!("seed-{seed}.log"));
                let text = format!("{}\n\n{}", outcome.failures.join("\n"), outcome.account);
                fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
            }
            outcomes.borrow_mut().push((seed, outcome.tally, outcome.failures));
            progress.advance();
        }
        anyhow::Ok(())
    };
    try_join_all((0..plan.at_once.min(count)).map(lane)).await?;

    let (mut outcomes, mut total, mut failures, mut run) =
        (outcomes.take(), Tally::default(), Vec::new(), Run::default());
    outcomes.sort_by_key(|(seed, ..)| *seed);
    run.figures.count("seeds", "Seeds", count);
    run.figures.count(
        "seeds_failed",
        "  of which failed",
        outcomes.iter().filter(|(.., wrong)| !wrong.is_empty()).count(),
    );
    for (seed, tally, wrong) in outcomes {
        total.add(tally);
        failures.extend(wrong.into_iter().map(|failure| format!("seed {seed}: {failure}")));
    }
    failures.extend(total.gaps());
    total.add_to(&mut run.figures);

    let (first, last, nodes) = (plan.seeds.start, plan.seeds.end - 1, plan.layout.nodes);
    let title = format!("Faults: seeds {first} to {last}, on {nodes} {}", if nodes == 1 { "node" } else { "nodes" });
    let settings = json!({"first_seed": first, "seeds": count, "nodes": nodes, "at_once": plan.at_once});
    let mut report = Report::new(title, settings, vec![Subject::new("hub".into(), vec![run])]);
    failures.into_iter().for_each(|failure| report.fail(failure));
    Ok(report)
}
