//! The flags of the commands that measure many things in one go.

use std::fs::File;
use std::io::Write as _;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use clap::{Args, ValueEnum as _};

use super::servers::{Setup, StartFlags};
use super::{until_stopped, values};
use crate::progress::Progress;
use crate::report::Report;
use crate::scenario::compare::{self, Part};
use crate::scenario::{Suite, wide};

#[derive(Debug, Args)]
pub(super) struct SuiteFlags {
    /// The length of each timed window
    #[arg(long, value_name = "TIME", value_parser = values::duration, default_value = "3s")]
    duration: Duration,
    /// Divide every size and rate by this, for a quick look
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "1")]
    shrink: usize,
    /// The NATS server's program [default: found in PATH]
    #[arg(long, value_name = "FILE")]
    nats_server: Option<PathBuf>,
    #[command(flatten)]
    start: StartFlags,
}

#[derive(Debug, Args)]
pub(super) struct CompareFlags {
    /// Run only these parts
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    only: Vec<Part>,
    /// Draw latency against load into this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    suite: SuiteFlags,
}

impl SuiteFlags {
    pub(super) async fn run_wide(self, repeat: usize, progress: &Progress) -> Result<(Setup, Report)> {
        self.run(repeat, progress, wide::run).await
    }

    async fn run(
        mut self,
        repeat: usize,
        progress: &Progress,
        scenario: impl AsyncFnOnce(&Suite) -> Result<Report>,
    ) -> Result<(Setup, Report)> {
        ensure!(
            self.start.database_url.is_none(),
            "this starts Postgres itself, to count its CPU; drop --database-url"
        );
        self.start.postgres = true;
        let mut setup = Setup::pin(&self.start)?;
        let (launcher, nats) = (&setup.launcher(self.start)?, &setup.nats_server(self.nats_server)?);
        let suite = Suite { launcher, nats, duration: self.duration, shrink: self.shrink, repeat, progress };
        Ok((setup, until_stopped(None, progress, scenario(&suite)).await?))
    }
}

impl CompareFlags {
    pub(super) async fn run(self, repeat: usize, progress: &Progress) -> Result<(Setup, Report)> {
        let is_asked_for = |part: &Part| self.only.is_empty() || self.only.contains(part);
        let parts: Vec<_> = Part::value_variants().iter().copied().filter(is_asked_for).collect();
        ensure!(self.plot.is_none() || parts.contains(&Part::W2), "--plot draws the part w2, so add that to --only");
        // Opened first, so that a wrong path costs no run, and emptied last, so that a failed run costs no plot.
        let open = |path: &PathBuf| {
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .with_context(|| format!("cannot write {}", path.display()))
        };
        let (file, shrink) = (self.plot.as_ref().map(open).transpose()?, self.suite.shrink);
        let (setup, report) = self.suite.run(repeat, progress, async |suite| compare::run(suite, &parts).await).await?;
        if let Some(mut file) = file {
            let image = compare::plot(&report, shrink).to_string();
            file.set_len(0).and_then(|()| file.write_all(image.as_bytes())).context("cannot write the plot")?;
        }
        Ok((setup, report))
    }
}
