//! What every scenario gives: the runs of a few subjects, their medians, and the first subject's ratio to each other.

pub(crate) mod plot;
pub(crate) mod rows;
mod table;

use std::fs;
use std::ops::RangeInclusive;

use serde::{Serialize, Serializer};
use serde_json::Value;

use self::rows::{Row, Spread};
pub(crate) use self::table::printable;
use crate::generator::ledger::Faults;

/// One measured number.
#[derive(Debug, Clone)]
struct Figure {
    /// Its name in JSON, which ends in its unit.
    key: String,
    /// Its name in the table.
    label: String,
    value: f64,
    /// Whether it is shown without a fraction.
    is_count: bool,
}

/// Numbers in the order in which they are shown. In JSON they are one object.
#[derive(Debug, Clone, Default)]
pub(crate) struct Figures(Vec<Figure>);

impl Figures {
    /// Adds a number, unless it could not be measured.
    pub(crate) fn add(&mut self, key: &str, label: &str, value: impl Into<Option<f64>>) {
        let value = value.into().filter(|value| value.is_finite());
        self.0.extend(value.map(|value| Figure { key: key.into(), label: label.into(), value, is_count: false }));
    }

    pub(crate) fn count(&mut self, key: &str, label: &str, count: usize) {
        self.0.push(Figure { key: key.into(), label: label.into(), value: count as f64, is_count: true });
    }

    pub(crate) fn get(&self, key: &str) -> Option<f64> {
        self.0.iter().find(|figure| figure.key == key).map(|figure| figure.value)
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The same names with other values.
    fn map(&self, value: impl Fn(&Figure) -> Option<f64>) -> Self {
        let mapped =
            |figure: &Figure| Some(Figure { value: value(figure).filter(|it| it.is_finite())?, ..figure.clone() });
        Self(self.0.iter().filter_map(mapped).collect())
    }
}

impl Serialize for Figures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|figure| (&figure.key, figure.value)))
    }
}

/// One measurement of one subject.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Run {
    pub(crate) figures: Figures,
    /// Absent where nothing is delivered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) check: Option<Check>,
    /// Why the figures may say more about the generator than about the server.
    pub(crate) generator_limit: Option<String>,
}

impl Run {
    /// Takes in the figures of one stage of this run, under its name.
    pub(crate) fn add_stage(&mut self, name: &str, stage: Self) {
        for Figure { key, label, value, .. } in stage.figures.0 {
            self.figures.add(&format!("{name}_{key}"), &format!("{name}: {label}"), value);
        }
        let limits =
            self.generator_limit.take().into_iter().chain(stage.generator_limit.map(|why| format!("{name}: {why}")));
        self.generator_limit = limits.reduce(|earlier, later| format!("{earlier}; {later}"));
    }

    /// Takes in the check of one of this run's loads.
    pub(crate) fn add_check(&mut self, check: Check) {
        self.check = Some(match self.check.take() {
            None => check,
            Some(Check { faults, checked, verified }) => Check {
                faults: faults + check.faults,
                checked: checked + check.checked,
                verified: verified + check.verified,
            },
        });
    }
}

/// Whether the deliveries of a run were right.
#[derive(Debug, Serialize)]
pub(crate) struct Check {
    #[serde(flatten)]
    pub(crate) faults: Faults,
    /// Deliveries that were checked for loss, repeats and order: all of them, the warm-up's too.
    pub(crate) checked: u64,
    /// Deliveries whose signatures were verified as well.
    pub(crate) verified: usize,
}

/// One column of the table: a system, or one of two cases that are compared.
#[derive(Debug, Serialize)]
pub(crate) struct Subject {
    name: String,
    median: Figures,
    /// The first subject's medians divided by this one's.
    #[serde(skip_serializing_if = "Option::is_none")]
    ratio: Option<Figures>,
    runs: Vec<Run>,
}

impl Subject {
    pub(crate) fn new(name: String, runs: Vec<Run>) -> Self {
        let median_of = |figure: &Figure| median(runs.iter().filter_map(|run| run.figures.get(&figure.key)).collect());
        let fullest = runs.iter().map(|run| &run.figures).max_by_key(|figures| figures.0.len());
        Self { name, median: fullest.map(|figures| figures.map(median_of)).unwrap_or_default(), ratio: None, runs }
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    title: String,
    settings: Value,
    /// The hardware, the servers' versions, and whatever else the figures depend on.
    pub(crate) setup: Vec<String>,
    /// Whether every delivery of every run was right, and every requirement is met.
    pub(crate) passed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    requirements: Vec<String>,
    /// A suite's verdicts, which the table shows in place of its many subjects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) rows: Vec<Row>,
    /// What follows from several subjects together.
    #[serde(skip_serializing_if = "Figures::is_empty")]
    pub(crate) derived: Figures,
    pub(crate) subjects: Vec<Subject>,
}

impl Report {
    pub(crate) fn new(title: String, settings: Value, mut subjects: Vec<Subject>) -> Self {
        if let Some((first, others)) = subjects.split_first_mut() {
            for other in others {
                other.ratio = Some(first.median.map(|ours| Some(ours.value / other.median.get(&ours.key)?)));
            }
        }
        Self::side_by_side(title, settings, subjects)
    }

    /// A report of subjects that are not compared.
    pub(crate) fn side_by_side(title: String, settings: Value, subjects: Vec<Subject>) -> Self {
        let mut checks = subjects.iter().flat_map(|subject| &subject.runs).flat_map(|run| &run.check);
        let passed = !checks.any(|check| check.faults.any());
        let (requirements, rows, derived) = Default::default();
        Self {
            title,
            settings,
            setup: processor().into_iter().collect(),
            passed,
            requirements,
            rows,
            derived,
            subjects,
        }
    }

    /// The figure `key` over the runs of the subject `name`, if each of them has it.
    pub(crate) fn spread(&self, name: &str, key: &str) -> Option<Spread> {
        let subject = self.subjects.iter().find(|subject| subject.name == name)?;
        Spread::of(subject.runs.iter().map(|run| run.figures.get(key)).collect::<Option<_>>()?)
    }

    /// Fails the report unless each subject's median of the figure `key` is within `bounds`.
    pub(crate) fn require(&mut self, key: &str, bounds: RangeInclusive<f64>) {
        let bound = match *bounds.end() {
            f64::INFINITY => format!("at least {}", bounds.start()),
            most => format!("at most {most}"),
        };
        for Subject { name, median, .. } in &self.subjects {
            let holds = median.get(key).is_some_and(|value| bounds.contains(&value));
            self.passed &= holds;
            self.requirements.push(format!("{}: {name}, {key} {bound}", if holds { "Holds" } else { "FAILED" }));
        }
    }

    /// Fails the report for something that a trial found wrong.
    pub(crate) fn fail(&mut self, failure: String) {
        self.passed = false;
        self.requirements.push(format!("FAILED: {}", printable(&failure)));
    }
}

fn processor() -> Option<String> {
    let description = fs::read_to_string("/proc/cpuinfo").ok()?;
    let cores: Vec<_> = description.lines().filter(|line| line.starts_with("model name")).collect();
    Some(format!("{} x {}", cores.len(), cores.first()?.split_once(':')?.1.trim()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn subject(name: &str, costs: &[f64], faults: Faults) -> Subject {
        let run = |cost: &f64| {
            let mut run = Run { check: Some(Check { faults, checked: 10, verified: 2 }), ..Run::default() };
            run.figures.add("cost", "Cost", *cost);
            run
        };
        Subject::new(name.into(), costs.iter().map(run).collect())
    }

    #[test]
    fn the_ratio_is_of_the_first_subjects_median_to_each_others() {
        let ours = subject("ours", &[9.0, 1.0, 2.0], Faults::default());
        let report =
            Report::new("Title".into(), Value::Null, vec![ours, subject("peer", &[3.0, 5.0], Faults::default())]);
        let written = serde_json::to_value(&report).unwrap();
        assert_eq!(written["subjects"][0]["median"], json!({"cost": 2.0}));
        assert_eq!(written["subjects"][1]["ratio"], json!({"cost": 0.5}));
        assert!(report.passed);
        let table = report.to_string();
        let row = table.lines().find(|line| line.starts_with("Cost")).unwrap();
        assert_eq!(row.split_whitespace().collect::<Vec<_>>(), ["Cost", "2.00", "4.00", "0.50"]);
    }

    #[test]
    fn a_figure_that_is_out_of_bounds_or_missing_fails_the_report() {
        for (key, most, passes) in [("cost", 2.0, true), ("cost", 1.9, false), ("unmeasured", 2.0, false)] {
            let mut report = Report::new("Title".into(), Value::Null, vec![subject("ours", &[2.0], Faults::default())]);
            report.require(key, 0.0..=most);
            assert_eq!((report.passed, report.to_string().contains("FAILED")), (passes, !passes));
        }
    }

    #[test]
    fn one_fault_fails_the_report() {
        let subjects = vec![subject("ours", &[1.0], Faults { lost: 1, ..Faults::default() })];
        let report = Report::new("Title".into(), Value::Null, subjects);
        assert!(!report.passed);
        assert!(report.to_string().contains("FAILED: ours, run 1: 1 lost"));
    }
}
