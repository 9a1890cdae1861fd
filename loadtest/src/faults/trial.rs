//! One seed: a fresh hub, its members, a few faults one after another, and the verdict.

use std::collections::HashSet;
use std::future::ready;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use futures_util::TryStreamExt as _;
use futures_util::stream::FuturesUnordered;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom as _, SliceRandom as _};
use rand::{RngExt as _, SeedableRng as _};

use super::Plan;
use super::check::{Finding, Promise};
use super::fault::Fault;
use super::members::Crowd;
use super::patience::until;
use super::site::{POISONED, Site};
use super::tally::Tally;
use crate::process::postgres::Postgres;

/// The mean time between one member's acts, for each room that there is. The load is thus the same on any site.
const PACE: Duration = Duration::from_millis(75);
/// Unless the faults are named.
const FAULTS_A_SEED: usize = 3;

pub(super) struct Trial<'a> {
    pub(super) crowds: Vec<Crowd>,
    pub(super) site: Site<'a>,
    pub(super) rng: StdRng,
    pub(super) findings: Vec<Finding>,
    pub(super) tally: Tally,
    pub(super) recover_within: Duration,
}

/// What came of one seed.
pub(super) struct Outcome {
    pub(super) tally: Tally,
    /// The first of each kind, since one cause has many effects.
    pub(super) failures: Vec<String>,
    /// The faults in their order, and what each node logged.
    pub(super) account: String,
}

pub(super) async fn run(plan: &Plan, seed: u64, postgres: Option<&mut Postgres>) -> Result<Outcome> {
    let (mut rng, site) = (StdRng::seed_from_u64(seed), Site::start(&plan.layout, postgres).await?);
    let faults = choose_faults(plan, seed, &mut rng);
    let (crowds, findings, tally) = Default::default();
    let mut trial = Trial { crowds, site, rng, findings, tally, recover_within: plan.recover_within };
    let mut account = String::new();
    let ended = trial.play(plan, &faults, &mut account).await;

    for node in &mut trial.site.nodes {
        let (log, name) = (node.log(), node.name.clone());
        if log.matches("panicked at").count() > log.matches(POISONED).count() {
            trial.findings.push(Promise::Available.broken(format_args!("{name} panicked unasked")));
        }
        if let Some(status) = node.process().ok().and_then(|process| process.ended()) {
            trial.findings.push(Promise::Available.broken(format_args!("{name} ended unasked ({status})")));
        }
        account += &format!("\n{name}:\n{log}");
    }
    trial.crowds.iter().for_each(|crowd| trial.tally.add_history(&crowd.history()));
    let mut kinds = HashSet::new();
    let mut failures: Vec<_> =
        trial.findings.iter().filter(|found| kinds.insert(found.promise)).map(ToString::to_string).collect();
    failures.extend(ended.err().map(|error| format!("{error:#}")));
    Ok(Outcome { tally: trial.tally, failures, account })
}

/// Consecutive seeds begin with each fault in turn, so that a short run has them all.
fn choose_faults(plan: &Plan, seed: u64, rng: &mut StdRng) -> Vec<Fault> {
    let mut faults = plan.faults.clone().unwrap_or_else(|| {
        let possible = Fault::usual(&plan.layout);
        let brief: Vec<_> = possible.iter().copied().filter(|fault| *fault != Fault::LongStall).collect();
        let first = possible[seed as usize % possible.len()];
        [first].into_iter().chain(brief.sample(rng, FAULTS_A_SEED - 1).copied()).collect()
    });
    faults.shuffle(rng);
    faults
}

impl Trial<'_> {
    async fn play(&mut self, plan: &Plan, faults: &[Fault], account: &mut String) -> Result<()> {
        let rooms = plan.layout.nodes as u32 + 1;
        for _ in 0..rooms {
            self.crowds.push(Crowd::gather(&self.site, PACE * rooms, &mut self.rng).await?);
        }
        self.let_members_work(20).await?;
        if let Some(bug) = plan.bug {
            self.plant(bug).await?;
        }
        for fault in faults {
            *account += &format!("{fault} at {}\n", jiff::Timestamp::now());
            let has_bitten = self.inject(*fault).await.with_context(|| fault.to_string())?;
            self.tally.add_fault(*fault, has_bitten);
            // Often the next fault comes while the hub is still getting over this one.
            let acts = if self.rng.random() { 0 } else { 10 };
            self.let_members_work(acts).await?;
        }
        self.let_members_work(20).await?;

        let admin = self.site.nodes[0].admin()?;
        let verdicts: FuturesUnordered<_> = self.crowds.iter().map(|crowd| crowd.settle(&admin)).collect();
        // One room that is wrong fails the seed, so there is no need to wait for the others.
        let wrong = verdicts.try_filter(|findings| ready(!findings.is_empty())).try_next().await?;
        self.findings.extend(wrong.into_iter().flatten());
        ensure!(self.tally.has_bites() || plan.bug.is_some(), "no fault bit, so the run shows nothing");
        Ok(())
    }

    /// Waits until `acts` more are acknowledged, or members have found something wrong and may have stopped.
    pub(super) async fn let_members_work(&self, acts: usize) -> Result<()> {
        let acknowledged = || self.crowds.iter().map(|crowd| crowd.history().acknowledged.len()).sum::<usize>();
        let is_wrong = || self.crowds.iter().any(|crowd| !crowd.history().noticed.is_empty());
        let enough = acknowledged() + acts;
        ensure!(until(async || acknowledged() >= enough || is_wrong()).await, "the hub acknowledges nothing");
        Ok(())
    }

    /// A time of up to `most_ms` milliseconds.
    pub(super) fn some_time(&mut self, most_ms: u64) -> Duration {
        Duration::from_millis(self.rng.random_range(0..=most_ms))
    }
}
