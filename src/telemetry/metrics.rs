//! Every metric of the hub, as handles that the hot paths use without a lookup.

use std::sync::LazyLock;

use metrics::{Counter, Gauge, Histogram};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use roomhub_protocol::Reason;
use roomhub_protocol::work::mission::Request;

use crate::store::Store;

const SECONDS: [f64; 12] = [0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];

const READERS: [f64; 8] = [0.0, 1.0, 3.0, 10.0, 100.0, 1000.0, 10_000.0, 100_000.0];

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
    pub delivery_seconds: Histogram,
    pub fanout_readers: Histogram,
    pub lagging_readers: Gauge,
    pub push_backlog: Gauge,
    pub awake_rooms: Gauge,
    pub connections: Gauge,
    pub readers: Gauge,
    pub tasks: Gauge,
    pub queued_bytes: Gauge,
    pub pending_bytes: Gauge,
    pub nodes: Gauge,
    pub unreachable_nodes: Gauge,
    pub lease_held: Gauge,
    pub nats_connected: Gauge,
    pub owned_rooms: Gauge,
    pub leases_lost: Counter,
    pub forwarded_commands: Counter,
    pub relayed_pages: Counter,
    pub link_bytes: Counter,
    pub link_losses: Counter,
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
        metrics::describe_counter!(
            "roomhub_mission_requests_total",
            "Missions' requests that were closed, by where their answer came from or why they have none"
        );
        metrics::describe_histogram!("roomhub_commit_seconds", "Time that one group commit took");
        metrics::describe_histogram!(
            "roomhub_delivery_seconds",
            "Time from taking a post until a reader that keeps up has it"
        );
        metrics::describe_histogram!("roomhub_fanout_readers", "Readers that a room had when it committed entries");
        metrics::describe_counter!("roomhub_admin_requests_total", "Calls to the admin API, by HTTP status");
        metrics::describe_gauge!("roomhub_store_connections", "Open database connections, by state");
        metrics::describe_gauge!("roomhub_store_connections_max", "Database connections that there may be");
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
            delivery_seconds: metrics::histogram!("roomhub_delivery_seconds"),
            fanout_readers: metrics::histogram!("roomhub_fanout_readers"),
            lagging_readers: gauge("roomhub_lagging_readers", "Subscriptions that are more than 5 s behind their room"),
            push_backlog: gauge("roomhub_push_backlog", "Entries that routes have yet to pass, paused routes apart"),
            awake_rooms: gauge("roomhub_rooms_awake", "Rooms that are in memory"),
            connections: gauge("roomhub_connections", "Open WebSocket connections"),
            readers: gauge("roomhub_readers", "Subscriptions, waiting reads and push workers"),
            tasks: gauge("roomhub_tasks", "Tasks that serve connections, rooms and pushes"),
            queued_bytes: gauge("roomhub_queued_bytes", "Committed entries held for readers who have not taken them"),
            pending_bytes: gauge("roomhub_pending_bytes", "Commands that rooms have taken and not yet answered"),
            nodes: gauge("roomhub_nodes", "Nodes that hold a lease, as this one last saw"),
            unreachable_nodes: gauge(
                "roomhub_nodes_unreachable",
                "Those of them that this node cannot reach over NATS",
            ),
            lease_held: gauge("roomhub_lease_held", "1 while this node may serve rooms; 0 for a standby"),
            nats_connected: gauge("roomhub_nats_connected", "1 while this node is connected to NATS"),
            owned_rooms: gauge("roomhub_rooms_owned", "Rooms that this node of a cluster owns"),
            leases_lost: counter(
                "roomhub_leases_lost_total",
                "Times that this node's lease was ended against its will",
            ),
            forwarded_commands: counter(
                "roomhub_forwarded_commands_total",
                "Commands sent to the node that owns their room",
            ),
            relayed_pages: counter(
                "roomhub_relayed_pages_total",
                "Committed pages sent to other nodes, once for each node",
            ),
            link_bytes: counter("roomhub_nats_sent_bytes_total", "What this node has sent over NATS"),
            link_losses: counter(
                "roomhub_link_losses_total",
                "Times that messages to or from a node may have been lost",
            ),
        }
    }
}

/// Must come before the first use of [`METRICS`], whose handles would otherwise lead nowhere.
pub(crate) fn install_metrics() -> anyhow::Result<PrometheusHandle> {
    let builder = PrometheusBuilder::new().set_buckets(&SECONDS)?;
    let handle = builder.set_buckets_for_metric(Matcher::Suffix("_readers".into()), &READERS)?.install_recorder()?;
    LazyLock::force(&METRICS);
    Ok(handle)
}

/// Reads the metrics out.
#[derive(Clone)]
pub(crate) struct Scraper {
    pub prometheus: PrometheusHandle,
    pub store: Store,
}

impl Scraper {
    /// Everything in Prometheus's text format, with the figures that are only looked up when someone asks.
    pub(crate) fn text(&self) -> String {
        let [busy, idle, most] = self.store.connections();
        metrics::gauge!("roomhub_store_connections", "state" => "busy").set(busy);
        metrics::gauge!("roomhub_store_connections", "state" => "idle").set(idle);
        metrics::gauge!("roomhub_store_connections_max").set(most);

        let process = metrics_process::collector::collect();
        let whole = [
            ("process_resident_memory_bytes", process.resident_memory_bytes),
            ("process_open_fds", process.open_fds),
            ("process_max_fds", process.max_fds),
            ("process_start_time_seconds", process.start_time_seconds),
            ("process_threads", process.threads),
        ];
        for (name, value) in whole {
            value.into_iter().for_each(|value| metrics::gauge!(name).set(value as f64));
        }
        // The `metrics` crate's counters are whole numbers, and whole seconds would make a poor rate.
        let cpu = |seconds| format!("# TYPE process_cpu_seconds_total counter\nprocess_cpu_seconds_total {seconds}\n");
        self.prometheus.render() + &process.cpu_seconds_total.map(cpu).unwrap_or_default()
    }

    /// A function that gives each of our metrics as it is now, summed over its labels.
    pub(crate) fn totals(&self) -> impl Fn(&str) -> u64 + use<> {
        let text = self.prometheus.render();
        move |name| {
            let samples = text.lines().filter_map(|line| line.strip_prefix("roomhub_")?.strip_prefix(name));
            let values = samples.filter(|rest| rest.starts_with([' ', '{'])).filter_map(|rest| rest.rsplit(' ').next());
            values.filter_map(|value| value.parse::<f64>().ok()).sum::<f64>() as u64
        }
    }
}

pub(crate) fn count_admin_request(status: u16) {
    metrics::counter!("roomhub_admin_requests_total", "status" => status.to_string()).increment(1);
}

pub(crate) fn count_refusals(reason: Reason, count: u64) {
    metrics::counter!("roomhub_refusals_total", "reason" => <&str>::from(reason)).increment(count);
}

pub(crate) fn count_mission_request(closed: &Request) {
    let outcome: &str = closed.via.map_or(closed.status.into(), Into::into);
    metrics::counter!("roomhub_mission_requests_total", "outcome" => outcome).increment(1);
}
