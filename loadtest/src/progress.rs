//! One line on a terminal that says what the tool is doing. It draws nothing when stderr is not a terminal.

use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Enough for a store to commit in groups, and well under a hub's cap on pending logins.
const STEPS_AT_ONCE: usize = 64;
const STEP_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn new() -> Self {
        let style = ProgressStyle::with_template("{prefix:.bold} {msg:16} {wide_bar} {percent:>3}%");
        let bar = ProgressBar::new(1).with_style(style.expect("the template is valid"));
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    /// Names the run that the next stages belong to.
    pub(crate) fn run(&self, name: String) {
        self.0.set_prefix(name);
        self.begin("starting", 1);
    }

    pub(crate) fn begin(&self, stage: &str, steps: usize) {
        self.0.set_position(0);
        self.0.set_length(steps.max(1) as u64);
        self.0.set_message(stage.to_owned());
    }

    pub(crate) fn advance(&self) {
        self.0.inc(1);
    }

    /// A stage of set-up: runs `step` for each number below `steps`, several at once and each with a deadline.
    pub(crate) async fn each<T>(
        &self,
        stage: &str,
        steps: usize,
        step: impl AsyncFn(usize) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.begin(stage, steps);
        let timed = async |number| {
            let done = tokio::time::timeout(STEP_TIMEOUT, step(number)).await;
            self.advance();
            done.context("no answer within a minute")?
        };
        let results = stream::iter(0..steps).map(&timed).buffered(STEPS_AT_ONCE).try_collect().await;
        results.with_context(|| stage.to_owned())
    }
}
