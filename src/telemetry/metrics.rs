//! Every metric of the hub, as handles that the hot paths use without a lookup.

use std::sync::LazyLock;

use metrics::{Counter, Gauge, Histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use roomhub_protocol::Reason;

const SECONDS: [f64; 12] = [0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::register);

pub(crate) struct Metrics {
    pub posts: Counter,
    pub entries: Counter,
    pub log_deliveries: Counter,
    pub envelope_deliveries: Counter,
    pub push_deliveries: Counter,
    pub skipped_pushes: Counter,
    pub failed_pushes: Counter,
    pub catch_ups: Counter,
    pub commit_failures: Counter,
    pub room_restarts: Counter,
    pub commit_seconds: Histogram,
    pub awake_rooms: Gauge,
    pub connections: Gauge,
    pub readers: Gauge,
    pub queued_bytes: Gauge,
    pub pending_bytes: Gauge,
}

impl Metrics {
    fn register() -> Self {
        let counter = |name: &'static str, help: &'static str| {
            metrics::describe_counter!(name, help);
            metrics::counter!(name)
        };
        let gauge = |name: &'static str, help: &'static str| {
            metrics::describe_gauge!(name, help);
            metrics::gauge!(name)
        };
        let deliveries = |form: &'static str| metrics::counter!("roomhub_deliveries_total", "form" => form);
        metrics::describe_counter!("roomhub_deliveries_total", "Entries or messages handed to a member, by form");
        metrics::describe_counter!("roomhub_refusals_total", "Members' requests that were refused, by reason");
        metrics::describe_histogram!("roomhub_commit_seconds", "Time that one group commit took");
        Self {
            posts: counter("roomhub_posts_total", "Posts that were stored"),
            entries: counter("roomhub_entries_total", "Entries that awake rooms stored, posts included"),
            log_deliveries: deliveries("log"),
            envelope_deliveries: deliveries("envelope"),
            push_deliveries: deliveries("push"),
            skipped_pushes: counter("roomhub_pushes_skipped_total", "Pushes that the endpoint refused as unfit"),
            failed_pushes: counter("roomhub_push_failures_total", "Attempts to push that did not go through"),
            catch_ups: counter("roomhub_catch_ups_total", "Pages that readers took from the store"),
            commit_failures: counter("roomhub_commit_failures_total", "Group commits that failed"),
            room_restarts: counter("roomhub_room_restarts_total", "Rooms that stopped on a failed write or a panic"),
            commit_seconds: metrics::histogram!("roomhub_commit_seconds"),
            awake_rooms: gauge("roomhub_rooms_awake", "Rooms that are in memory"),
            connections: gauge("roomhub_connections", "Open WebSocket connections"),
            readers: gauge("roomhub_readers", "Subscriptions, waiting reads and push workers"),
            queued_bytes: gauge("roomhub_queued_bytes", "Committed entries held for readers who have not taken them"),
            pending_bytes: gauge("roomhub_pending_bytes", "Commands that rooms have taken and not yet answered"),
        }
    }
}

/// Must come before the first use of [`METRICS`], whose handles would otherwise lead nowhere.
pub(crate) fn install_metrics() -> anyhow::Result<PrometheusHandle> {
    let handle = PrometheusBuilder::new().set_buckets(&SECONDS)?.install_recorder()?;
    LazyLock::force(&METRICS);
    Ok(handle)
}

pub(crate) fn count_refusal(reason: Reason) {
    metrics::counter!("roomhub_refusals_total", "reason" => <&str>::from(reason)).increment(1);
}
