//! Every feature in shapes that the hub is not tuned to, each beside the floors of what it must do.

mod deliveries;
mod requests;

use anyhow::Result;

use super::Suite;
use super::floors::{self, FLOORS, Floors};
use crate::report::rows::{Row, Spread, Target};
use crate::report::{Report, Subject};

/// The widest gap comes first.
pub(crate) async fn run(suite: &Suite<'_>) -> Result<Report> {
    // Before, between and after the shapes, since a machine's speed can change over these minutes.
    let measure_floors = async || {
        suite.progress.run(FLOORS.into());
        floors::measure(suite.launcher.postgres(), suite.launcher.cores).await
    };
    let (first, mut subjects) = (measure_floors().await?, deliveries::run(suite).await?);
    let second = measure_floors().await?;
    subjects.extend(requests::run(suite).await?);
    subjects.insert(0, Subject::new(FLOORS.into(), vec![first, second, measure_floors().await?]));

    let mut report = suite.report("Each shape beside its floor", subjects);
    let floors = Floors::of(&report)?;
    report.rows =
        deliveries::rows(&report, &floors).into_iter().chain(requests::rows(&report, &floors, suite)).collect();
    report.rows.sort_by(|one, other| other.ratio.unwrap_or(f64::MAX).total_cmp(&one.ratio.unwrap_or(f64::MAX)));
    Ok(report)
}

/// `made_of` says what `floor` is the sum of.
fn row(measure: &str, ours: Option<Spread>, made_of: &str, floor: Option<f64>) -> Row {
    Row::new(measure, ours, made_of, floor.map(Spread::from), Target::RatioAtMost(3.0))
}
