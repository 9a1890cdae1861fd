//! Counts what a run did, so that one which did nothing cannot pass.

use std::collections::BTreeMap;
use std::time::Duration;

use strum::VariantArray as _;

use super::fault::Fault;
use super::history::{Fact, Form, History};
use crate::report::Figures;

#[derive(Debug, Default)]
pub(super) struct Tally {
    /// How often each was tried, and how often it bit.
    faults: BTreeMap<Fault, (usize, usize)>,
    posts: usize,
    joins: usize,
    departures: usize,
    /// By form.
    deliveries: [usize; Form::VARIANTS.len()],
    takeovers: Vec<(Fault, Duration)>,
}

impl Tally {
    pub(super) fn add_fault(&mut self, fault: Fault, has_bitten: bool) {
        let (tried, bites) = self.faults.entry(fault).or_default();
        (*tried, *bites) = (*tried + 1, *bites + usize::from(has_bitten));
    }

    pub(super) fn add_takeover(&mut self, fault: Fault, time: Duration) {
        self.takeovers.push((fault, time));
    }

    pub(super) fn add_history(&mut self, history: &History) {
        for item in &history.acknowledged {
            match item.fact {
                Fact::Post { .. } => self.posts += 1,
                Fact::Joined(_) => self.joins += 1,
                Fact::Left(_) | Fact::Removed(_) => self.departures += 1,
                Fact::Other => {}
            }
        }
        history.stays.iter().for_each(|stay| self.deliveries[stay.form as usize] += stay.got.len());
    }

    pub(super) fn add(&mut self, other: Self) {
        for (fault, (tried, bites)) in other.faults {
            let ours = self.faults.entry(fault).or_default();
            *ours = (ours.0 + tried, ours.1 + bites);
        }
        self.posts += other.posts;
        self.joins += other.joins;
        self.departures += other.departures;
        self.deliveries.iter_mut().zip(other.deliveries).for_each(|(ours, theirs)| *ours += theirs);
        self.takeovers.extend(other.takeovers);
    }

    pub(super) fn has_bites(&self) -> bool {
        self.faults.values().any(|(_, bites)| *bites > 0)
    }

    /// What never happened, although the run is meant to show something about it.
    pub(super) fn gaps(&self) -> Vec<String> {
        let toothless = self.faults.iter().filter(|(_, (_, bites))| *bites == 0);
        let unused = Form::VARIANTS.iter().filter(|form| self.deliveries[**form as usize] == 0);
        let mut gaps: Vec<_> = toothless.map(|(fault, _)| format!("{fault} never bit")).collect();
        gaps.extend(unused.map(|form| format!("nothing was delivered in the {form} form")));
        gaps.extend((self.posts == 0).then(|| "no post was acknowledged".into()));
        gaps.into_iter().map(|gap| format!("the run shows too little: {gap}")).collect()
    }

    pub(super) fn add_to(mut self, figures: &mut Figures) {
        figures.count("posts", "Posts acknowledged", self.posts);
        figures.count("joins", "Joins", self.joins);
        figures.count("departures", "Leaves and kicks", self.departures);
        for (form, count) in Form::VARIANTS.iter().zip(self.deliveries) {
            figures.count(&format!("deliveries_{form}"), &format!("Deliveries: {form}"), count);
        }
        for (fault, (tried, bites)) in self.faults {
            figures.count(&format!("bites_{fault}"), &format!("Bites: {fault}, of {tried}"), bites);
        }
        self.takeovers.sort();
        for times in self.takeovers.chunk_by(|one, other| one.0 == other.0) {
            let ((fault, median), (_, longest)) = (times[times.len() / 2], times[times.len() - 1]);
            let key = format!("takeovers_{fault}");
            figures.count(&key, &format!("Rooms taken over after {fault}"), times.len());
            figures.add(&format!("{key}_median_seconds"), "  until they took posts, median s", median.as_secs_f64());
            figures.add(&format!("{key}_max_seconds"), "  at most, s", longest.as_secs_f64());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_in_which_something_never_happened_has_gaps() {
        let mut tally = Tally { posts: 1, deliveries: [1; 5], ..Tally::default() };
        tally.add_fault(Fault::Kill, false);
        assert!(!tally.has_bites());
        assert_eq!(tally.gaps(), ["the run shows too little: kill never bit"]);
        tally.add_fault(Fault::Kill, true);
        assert!(tally.has_bites() && tally.gaps().is_empty());
        (tally.posts, tally.deliveries[Form::Sealed as usize]) = (0, 0);
        assert_eq!(tally.gaps().len(), 2);
    }
}
