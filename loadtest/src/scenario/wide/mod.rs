//! Every feature in shapes that the hub is not tuned to, each beside the floors of what it must do.

mod deliveries;
mod requests;

use anyhow::Result;

use super::Suite;
use super::floors::{self, FLOORS, Floors};
use crate::report::Report;
use crate::report::rows::{Row, Spread, Target};

/// The widest gap comes first.
pub(crate) async fn run(suite: &Suite<'_>) -> Result<Report> {
    let measure_floors = async |_: &&str| floors::measure(suite.launcher.postgres(), suite.launcher.cores).await;
    let mut subjects = suite.interleave(&[FLOORS], measure_floors).await?;
    subjects.extend(deliveries::run(suite).await?);
    subjects.extend(requests::run(suite).await?);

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
