//! The runs that have ended, and that the room may not have heard of.

use std::collections::BTreeMap;

use roomhub_protocol::work::mission::Workspace;
use serde::{Deserialize, Serialize};

use super::report::Report;

/// By mission and package.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::cli::agent) struct Journal(BTreeMap<String, BTreeMap<String, Ended>>);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ended {
    pub(super) report: Report,
    /// As the run left it, for its requests.
    pub(super) workspace: Option<Workspace>,
    /// The requests whose answers the run was given.
    pub(super) answered: Vec<String>,
}

impl Journal {
    pub(super) fn get(&self, mission: &str, package: &str) -> Option<&Ended> {
        self.0.get(mission)?.get(package)
    }

    pub(super) fn set(&mut self, mission: &str, package: &str, ended: Option<Ended>) {
        let runs = self.0.entry(mission.into()).or_default();
        match ended {
            Some(ended) => runs.insert(package.into(), ended),
            None => runs.remove(package),
        };
        self.0.retain(|_, runs| !runs.is_empty());
    }

    pub(super) fn keep_only(&mut self, is_active: impl Fn(&str) -> bool) {
        self.0.retain(|mission, _| is_active(mission));
    }

    /// Whether the agent has handed the package back, and so does not want it again.
    pub(super) fn has_declined(&self, mission: &str, package: &str) -> bool {
        matches!(self.get(mission, package), Some(Ended { report: Report::GivesUp(it), .. }) if it.release)
    }
}
