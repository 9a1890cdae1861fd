//! A report as text: a row for each figure, a column for each subject and ratio, and the verdicts below.

use std::fmt;

use super::{Figure, Figures, Report, Subject};

/// `text` without the control characters that a server may have put in it.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", self.title)?;
        self.setup.iter().try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
        writeln!(out)?;

        let rows = if self.rows.is_empty() { self.columns() } else { super::rows::cells(&self.rows) };
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        for row in &rows {
            write!(out, "{:<1$}", row[0], width(0))?;
            (1..row.len()).try_for_each(|column| write!(out, "   {:>1$}", row[column], width(column)))?;
            writeln!(out)?;
        }
        if !self.derived.is_empty() {
            writeln!(out)?;
            self.derived
                .0
                .iter()
                .try_for_each(|figure| writeln!(out, "{}: {}", figure.label, rounded(figure.value)))?;
        }
        let verdicts: Vec<_> =
            self.subjects.iter().flat_map(verdicts).chain(self.requirements.iter().cloned()).collect();
        if !verdicts.is_empty() {
            writeln!(out, "\n{}", verdicts.join("\n"))?;
        }
        Ok(())
    }
}

impl Report {
    fn columns(&self) -> Vec<Vec<String>> {
        let Some(first) = self.subjects.first() else { return Vec::new() };
        let medians = self.subjects.iter().map(|subject| (subject.name.clone(), &subject.median));
        let ratios = self.subjects.iter().filter_map(|subject| {
            subject.ratio.as_ref().map(|ratio| (format!("{} / {}", first.name, subject.name), ratio))
        });
        let (names, columns): (Vec<String>, Vec<&Figures>) = medians.chain(ratios).unzip();

        let mut figures: Vec<&Figure> = Vec::new();
        for figure in columns.iter().flat_map(|column| &column.0) {
            if figures.iter().all(|listed| listed.key != figure.key) {
                figures.push(figure);
            }
        }
        let corner = if first.runs.len() > 1 { format!("Median of {} runs", first.runs.len()) } else { String::new() };
        let mut rows = vec![[vec![corner], names].concat()];
        for Figure { key, label, is_count, .. } in figures {
            let shown = |value: f64| if *is_count && value.fract() == 0.0 { value.to_string() } else { rounded(value) };
            let cells = columns.iter().map(|column| column.get(key).map_or("-".into(), shown));
            rows.push([label.clone()].into_iter().chain(cells).collect());
        }
        rows
    }
}

pub(super) fn rounded(value: f64) -> String {
    match value.abs() {
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        0.1.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

fn verdicts(Subject { name, runs, .. }: &Subject) -> Vec<String> {
    let mut lines = Vec::new();
    let checks = || runs.iter().flat_map(|run| &run.check);
    if checks().next().is_some() && !checks().any(|check| check.faults.any()) {
        let checked: u64 = checks().map(|check| check.checked).sum();
        let verified: usize = checks().map(|check| check.verified).sum();
        lines.push(format!(
            "{name}: {checked} deliveries, none lost, repeated or reordered; {verified} verified in full"
        ));
    }
    for (run, number) in runs.iter().zip(1..) {
        let faults = run.check.iter().map(|check| check.faults).filter(|faults| faults.any());
        lines.extend(faults.map(|faults| format!("FAILED: {name}, run {number}: {faults}")));
        lines.extend(run.generator_limit.iter().map(|why| format!("{name}, run {number}: {why}")));
    }
    lines
}
