//! A suite's verdicts: each of our figures beside what it is compared with, and the target for the two.

use std::fmt;

use serde::Serialize;

use super::median;
use super::table::rounded;

/// One figure over several runs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(crate) struct Spread {
    pub(crate) median: f64,
    min: f64,
    max: f64,
}

impl Spread {
    pub(super) fn of(values: Vec<f64>) -> Option<Self> {
        let (min, max) = (values.iter().copied().reduce(f64::min)?, values.iter().copied().reduce(f64::max)?);
        Some(Self { median: median(values)?, min, max })
    }
}

/// A figure that was worked out from medians.
impl From<f64> for Spread {
    fn from(value: f64) -> Self {
        Self { median: value, min: value, max: value }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&rounded(self.median))?;
        if self.min < self.max {
            write!(formatter, " ({} to {})", rounded(self.min), rounded(self.max))?;
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    RatioAtMost(f64),
    RatioBelow(f64),
    RatioAtLeast(f64),
    /// Of our own figure, whatever the other is.
    FigureAtMost(f64),
}

#[derive(Debug, Serialize)]
pub(crate) struct Row {
    /// It ends in the unit.
    measure: String,
    hub: Option<Spread>,
    /// What the reference is.
    beside: String,
    reference: Option<Spread>,
    /// Of the medians.
    pub(crate) ratio: Option<f64>,
    target: Target,
    /// Never when a figure is missing.
    holds: bool,
}

impl Row {
    pub(crate) fn new(
        measure: &str,
        hub: Option<Spread>,
        beside: &str,
        reference: Option<Spread>,
        target: Target,
    ) -> Self {
        let ratio = hub.zip(reference).map(|(hub, reference)| hub.median / reference.median);
        let holds = match target {
            Target::RatioAtMost(most) => ratio.is_some_and(|ratio| ratio <= most),
            Target::RatioBelow(bound) => ratio.is_some_and(|ratio| ratio < bound),
            Target::RatioAtLeast(least) => ratio.is_some_and(|ratio| ratio >= least),
            Target::FigureAtMost(most) => hub.is_some_and(|hub| hub.median <= most),
        };
        Self { measure: measure.into(), hub, beside: beside.into(), reference, ratio, target, holds }
    }
}

/// The table of `rows`, with its heading.
pub(super) fn cells(rows: &[Row]) -> Vec<Vec<String>> {
    let heading = ["Median (least to most)", "Hub", "Beside", "Its figure", "Ratio", "Target", "Holds"];
    let cells = |row: &Row| {
        let shown = |spread: Option<Spread>| spread.map_or("-".into(), |spread| spread.to_string());
        let target = match row.target {
            Target::RatioAtMost(most) => format!("≤ {most}"),
            Target::RatioBelow(bound) => format!("< {bound}"),
            Target::RatioAtLeast(least) => format!("≥ {least}"),
            Target::FigureAtMost(most) => format!("hub ≤ {most}"),
        };
        let (ratio, holds) = (row.ratio.map_or("-".into(), rounded), if row.holds { "yes" } else { "NO" });
        vec![row.measure.clone(), shown(row.hub), row.beside.clone(), shown(row.reference), ratio, target, holds.into()]
    };
    [heading.map(String::from).into()].into_iter().chain(rows.iter().map(cells)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_judged_by_its_medians_and_never_holds_unmeasured() {
        let (hub, peer) = (Spread::of(vec![9.0, 1.0, 2.0]), Spread::of(vec![4.0]));
        let row = |hub, target| Row::new("Cost", hub, "peer", peer, target);
        for (target, holds) in [
            (Target::RatioAtMost(0.5), true),
            (Target::RatioAtMost(0.49), false),
            (Target::RatioBelow(0.5), false),
            (Target::RatioAtLeast(0.5), true),
            (Target::RatioAtLeast(0.51), false),
            (Target::FigureAtMost(2.0), true),
            (Target::FigureAtMost(1.0), false),
        ] {
            assert_eq!([row(hub, target).holds, row(None, target).holds], [holds, false], "{target:?}");
        }
        let table = cells(&[row(hub, Target::RatioBelow(0.5))]);
        assert_eq!(table[1], ["Cost", "2.00 (1.00 to 9.00)", "peer", "4.00", "0.50", "< 0.5", "NO"]);
    }
}
