//! The dashboards and alert rules in `deploy/`, against a real Prometheus that scrapes a hub under load.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod load;
mod prometheus;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tokio::time::Instant;

use self::load::Load;
use self::prometheus::Prometheus;
use self::support::*;

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Each panel's queries, with the variables as Grafana would fill them in.
fn dashboard_queries() -> BTreeSet<String> {
    let variables = [("$instance", ".+"), ("$__rate_interval", "1m"), ("$__range", "1h")];
    let mut queries = BTreeSet::new();
    for file in fs::read_dir(project("deploy/grafana/dashboards")).unwrap() {
        let dashboard: Value = serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        for panel in dashboard["panels"].as_array().unwrap() {
            for target in panel["targets"].as_array().unwrap() {
                let query = text(&target["expr"]).to_owned();
                queries.insert(variables.iter().fold(query, |query, (name, value)| query.replace(name, value)));
            }
        }
    }
    assert!(!queries.is_empty());
    queries
}

/// The metrics that `text` names.
fn metrics_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("roomhub_") || word.starts_with("process_")).collect()
}

/// A rule returns nothing while all is well, so what is asked of it is that its metrics exist.
fn alert_metrics(rules: &[Value]) -> impl Iterator<Item = String> {
    rules.iter().flat_map(|rule| metrics_in(text(&rule["query"]))).map(|name| format!("{name}{{job=\"roomhub\"}}"))
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn every_dashboard_query_and_every_alerts_metric_has_data() {
    let mut load = Load::start().await;
    let prometheus = Prometheus::scraping(&load.hub).await;
    let mut empty = dashboard_queries();
    empty.extend(alert_metrics(&prometheus.rules().await));

    let deadline = Instant::now() + DEADLINE;
    while !empty.is_empty() {
        assert!(Instant::now() < deadline, "no data for {empty:#?}");
        load.round().await;
        for query in empty.clone() {
            if prometheus.has_data(&query).await {
                empty.remove(&query);
            }
        }
    }

    let all_evaluated = async || prometheus.rules().await.iter().all(|rule| rule["health"] == "ok");
    eventually("every rule to be evaluated without an error", all_evaluated).await;
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn the_docs_list_every_metric_and_every_alert_with_its_runbook() {
    let docs = fs::read_to_string(project("docs/monitoring.md")).unwrap();
    let mut load = Load::start().await;
    let prometheus = Prometheus::scraping(&load.hub).await;
    load.round().await;

    let exposed = load.hub.admin.get("/metrics").await.body;
    let families = exposed.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    assert_eq!(metrics_in(&docs), families.collect());

    let rules = prometheus.rules().await;
    let rows: Vec<_> = docs.lines().filter(|line| line.starts_with("| `Roomhub")).collect();
    assert_eq!(rows.len(), rules.len());
    for (row, rule) in rows.iter().zip(&rules) {
        let start = format!("| `{}` | {} |", text(&rule["name"]), text(&rule["labels"]["severity"]));
        let end = format!("| {} |", text(&rule["annotations"]["runbook"]));
        assert!(row.starts_with(&start) && row.ends_with(&end), "expected {start} … {end}\ngot {row}");
    }
}
