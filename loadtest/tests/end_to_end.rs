//! Runs the `loadtest` program, small and briefly, against real servers.

#![cfg(test)]

use std::fs;
use std::io::{BufRead as _, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

const SMALL: &str = "--rooms 2 --members 4 --senders 2 --warm-up 50ms --duration 200ms";
const TOKEN: &str = "a-token-that-only-these-tests-know";

/// The hub is another package's program, which `cargo test --workspace` builds beside ours.
fn hub_binary() -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_loadtest")).with_file_name("roomhub")
}

fn loadtest(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_loadtest"));
    command.args(arguments.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn report(arguments: &str) -> Value {
    let output = loadtest(arguments).arg("--json").output().unwrap();
    assert!(output.status.success(), "{arguments}: {output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn complaint(output: Output) -> String {
    assert!(!output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn median(report: &Value, subject: usize, figure: &str) -> f64 {
    report["subjects"][subject]["median"][figure].as_f64().unwrap_or_else(|| panic!("no {figure} in {report:#}"))
}

/// Asserts that the subject's posts each reached `readers` members, and that some were verified in full.
fn assert_delivered(report: &Value, subject: usize, readers: f64) {
    let each = median(report, subject, "deliveries_per_second") / median(report, subject, "posts_per_second");
    assert!((each - readers).abs() < 1e-6, "{report:#}");
    assert!(report["subjects"][subject]["runs"][0]["check"]["verified"].as_u64() > Some(0), "{report:#}");
}

fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A child that does not outlive a failing test.
struct Guarded(Child);

impl Guarded {
    fn signal(&mut self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
        assert!(!self.0.wait().unwrap().success());
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// A hub with its default limits, as an operator would have one.
struct RunningHub {
    addresses: Value,
    _process: Guarded,
    _data: TempDir,
}

impl RunningHub {
    fn start() -> Self {
        let data = TempDir::new().unwrap();
        let mut command = Command::new(hub_binary());
        command.args(["serve", "--json", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--data-dir"]);
        command.arg(data.path()).env_remove("ROOMHUB_DATABASE_URL").env("ROOMHUB_ADMIN_TOKEN", TOKEN);
        let mut process = Guarded(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let line = BufReader::new(process.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Self { addresses: serde_json::from_str(&line).unwrap(), _process: process, _data: data }
    }

    fn address(&self, key: &str) -> &str {
        self.addresses[key].as_str().unwrap()
    }

    fn flags(&self, token: &str) -> String {
        format!("--url {}/ --admin-url {} --admin-token {token}", self.address("url"), self.address("admin_url"))
    }

    #[tokio::main(flavor = "current_thread")]
    async fn rooms(&self) -> usize {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let answer = client.get(format!("{}/v1/rooms", self.address("admin_url"))).bearer_auth(TOKEN).send().await;
        answer.unwrap().json::<Value>().await.unwrap()["items"].as_array().unwrap().len()
    }
}

#[test]
fn each_form_reaches_its_readers() {
    for (form, readers) in [("log", 4.0), ("envelope", 3.0), ("push", 3.0), ("sealed", 3.0)] {
        let report = report(&format!("run {SMALL} --form {form}"));
        assert_delivered(&report, 0, readers);
        assert!(median(&report, 0, "cpu_per_delivery_us") > 0.0);
    }
}

#[test]
fn a_fixed_rate_sends_its_number_of_posts() {
    let report = report(&format!("run {SMALL} --rate 100"));
    assert_eq!(report["subjects"][0]["runs"][0]["check"]["checked"], (5 + 20) * 4);
}

#[test]
fn hanging_endpoints_are_compared_with_none() {
    let report = report(&format!("run {SMALL} --form push --rate 20 --hanging 2"));
    assert_delivered(&report, 0, 2.0);
    assert_delivered(&report, 1, 3.0);
    assert!(report["subjects"][1]["ratio"]["latency_p99_ms"].is_f64());
}

#[test]
fn the_idle_workload_bursts_through_every_connection() {
    let report = report("run W3 --rooms 2 --members 3 --idle 50ms");
    assert_eq!(report["subjects"][0]["runs"][0]["check"]["checked"], 2 * 3 * 3);
    assert!(median(&report, 0, "rested_per_connection_kb") > 0.0);
}

#[test]
fn joins_and_stored_rooms_compare_two_cases() {
    let joins = report("joins --sizes 40,10 --joins 5 --repeat 1");
    assert!(joins["subjects"][1]["ratio"]["cpu_per_join_us"].as_f64() > Some(0.0), "{joins:#}");
    let stored = report("stored-rooms --rooms 20 --awake 5,100 --repeat 1");
    assert!(stored["subjects"][1]["ratio"]["start_ms"].as_f64() > Some(0.0), "{stored:#}");
    assert!(median(&stored, 0, "memory_20_awake_mb") > median(&stored, 0, "memory_mb"));
}

#[test]
fn each_tool_reads_each_log_whole() {
    // More than one MCP result holds. The scenario fails if a read gives another number of entries.
    let report = report("tools --entries 3,150 --repeat 2");
    for subject in 0..3 {
        let figures = ["log_3_send_ms", "log_3_read_ms", "log_150_read_ms", "log_150_read_newest_ms"];
        assert!(figures.iter().all(|figure| median(&report, subject, figure) > 0.0));
    }
}

#[test]
fn a_member_only_post_is_as_large_in_any_room_and_a_snapshot_is_not() {
    let report = report("member-only --sizes 8,2 --samples 2");
    let growth = |figure| median(&report, 1, figure) / median(&report, 0, figure);
    assert!(growth("post_entry_bytes") < 1.05 && growth("snapshot_kb") > 2.0, "{report:#}");
    assert!(median(&report, 1, "removal_ms") > 0.0 && median(&report, 1, "join_read_ms") > 0.0, "{report:#}");
}

#[test]
fn a_running_hub_is_left_without_our_rooms() {
    let hub = RunningHub::start();
    assert_delivered(&report(&format!("run {SMALL} {}", hub.flags(TOKEN))), 0, 4.0);
    assert_eq!(hub.rooms(), 0);

    let mut interrupted =
        Guarded(loadtest(&format!("run --members 2 --rate 1 --duration 5m {}", hub.flags(TOKEN))).spawn().unwrap());
    wait_until("the room is made", || hub.rooms() == 1);
    interrupted.signal(Signal::INT);
    assert_eq!(hub.rooms(), 0);

    assert!(complaint(loadtest(&format!("run {}", hub.flags("wrong"))).output().unwrap()).contains("401"));
}

#[test]
fn a_started_hub_ends_with_the_tool() {
    for signal in [Signal::INT, Signal::KILL] {
        let scratch = TempDir::new().unwrap();
        let names_scratch =
            |command: Vec<u8>| String::from_utf8_lossy(&command).contains(scratch.path().to_str().unwrap());
        let hub_runs = || {
            let mut processes = fs::read_dir("/proc").unwrap().flatten();
            processes.any(|process| fs::read(process.path().join("cmdline")).is_ok_and(names_scratch))
        };
        let mut tool =
            Guarded(loadtest("run --members 2 --rate 1 --duration 5m").env("TMPDIR", scratch.path()).spawn().unwrap());
        wait_until("the hub runs", hub_runs);
        tool.signal(signal);
        wait_until("the hub has ended", || !hub_runs());
        assert!(signal == Signal::KILL || fs::read_dir(scratch.path()).unwrap().next().is_none());
    }
}

#[test]
fn what_cannot_run_is_refused_with_its_cause() {
    for (arguments, cause) in [
        ("run --members 3 --senders 4", "--senders"),
        ("run --hanging 1", "--form push"),
        ("run --text-bytes 70000", "--text-bytes"),
        ("run w3 --duration 1", "--idle"),
        ("run --nodes 1", "--nodes from 2"),
        ("compare --only w1 --plot /nowhere/plot.svg", "w2"),
        ("compare --plot /nowhere/plot.svg", "cannot write /nowhere/plot.svg"),
        ("run --hub-binary /nowhere/roomhub", "no hub at /nowhere/roomhub"),
        ("run --hub-arg=--database-url=nonsense", "roomhub ended"),
        ("run --systems nats --nats-server /nowhere/nats", "cannot run /nowhere/nats"),
    ] {
        let complaint = complaint(loadtest(arguments).output().unwrap());
        assert!(complaint.contains(cause) && complaint.lines().count() == 1, "{arguments}: {complaint}");
    }
}

#[test]
fn floors_gives_each_operation() {
    let report = report("floors --repeat 1");
    assert!(
        ["sign_us", "verify_us", "agree_us", "seal_us", "write_small_us", "exchange_us"]
            .iter()
            .all(|figure| median(&report, 0, figure) > 0.0)
    );
}

#[test]
#[ignore = "needs nats-server in PATH"]
fn both_peers_carry_the_same_load() {
    let report = report(&format!("run {SMALL} --systems nats,jetstream"));
    assert_delivered(&report, 0, 4.0);
    assert_delivered(&report, 1, 4.0);
}

#[test]
#[ignore = "needs Postgres's initdb and postgres"]
fn a_throw_away_postgres_is_counted_with_the_hub() {
    let report = report(&format!("run {SMALL} --postgres"));
    assert_delivered(&report, 0, 4.0);
    let database = median(&report, 0, "database_cpu_per_post_us");
    assert!(0.0 < database && database < median(&report, 0, "cpu_per_post_us"), "{report:#}");
}

#[test]
fn work_compares_an_old_room_with_a_new_one() {
    let work = report("work --finished 5 --timed 10 --repeat 1");
    for figure in ["cpu_per_turn_us", "cpu_per_request_us", "request_p50_ms"] {
        assert!(work["subjects"][1]["ratio"][figure].as_f64() > Some(0.0), "{work:#}");
    }
}

/// Asserts that the suite's report has `count` rows, and both figures of each.
fn assert_measured(report: &Value, count: usize) {
    let rows = report["rows"].as_array().unwrap();
    assert_eq!(rows.len(), count);
    for row in rows {
        assert!(row["hub"]["median"].is_f64() && row["reference"]["median"].is_f64(), "{row:#}");
    }
}

#[test]
#[ignore = "needs nats-server in PATH, and Postgres's initdb and postgres"]
fn compare_measures_every_target_and_draws_both_systems() {
    let scratch = TempDir::new().unwrap();
    let plot = scratch.path().join("latency.svg");
    let report = report(&format!("compare --shrink 500 --duration 60ms --repeat 1 --plot {}", plot.display()));
    assert_measured(&report, 22);
    let slow = report["subjects"].as_array().unwrap().iter().position(|subject| subject["name"] == "w2 slow store");
    assert!(median(&report, slow.unwrap(), "rate_300_latency_p50_ms") >= 2.0);
    // Each system has a p50 and a p99 at its lowest rate at least.
    assert!(fs::read_to_string(plot).unwrap().matches("<circle").count() >= 4);
}

/// The report of a trial whose timed requirements may fail, as they mean nothing in a debug build. What is not timed ends
/// the trial with an error.
fn untimed_report(arguments: &str) -> Value {
    let output = loadtest(arguments).arg("--json").output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{arguments}: {output:?}"))
}

#[test]
fn in_overload_every_post_is_answered_and_a_memory_cap_is_judged() {
    let report = untimed_report("overload --rooms 4 --duration 1s --memory-cap 1 --server-cores 0");
    assert!(median(&report, 0, "peak_memory_mb") > 1.0);
    assert_eq!(report["passed"], false);
    assert_eq!(report["requirements"][3], "FAILED: hub, peak_memory_mb at most 1");
}

#[test]
fn a_quiet_room_loses_nothing_beside_any_noise() {
    let report = untimed_report("neighbours --senders 2 --huge-room 20 --duration 300ms --server-cores 0");
    for subject in report["subjects"].as_array().unwrap() {
        assert_eq!(subject["runs"][0]["check"]["lost"], 0, "{report:#}");
    }
    assert_eq!(median(&report, 2, "noise_accepted_per_second"), 0.0);
}

#[test]
fn members_who_reconnect_or_stop_reading_catch_up() {
    let report = report("connections --reconnecting 30 --stalled 3 --large-posts 10 --server-cores 0");
    assert_eq!(median(&report, 0, "reconnected"), 30.0);
}

#[test]
fn growth_gets_each_shape_past_a_hub() {
    let report = report("growth --percent 10 --requests 1 --repeat 1");
    assert!(["parts_cpu_us", "options_cpu_us", "names_cpu_us"].iter().all(|figure| median(&report, 1, figure) > 0.0));
}

#[test]
#[ignore = "needs nats-server in PATH, and Postgres's initdb and postgres"]
fn wide_sets_every_shape_beside_a_floor() {
    assert_measured(&report("wide --shrink 1000 --duration 60ms --repeat 1"), 30);
}

#[test]
#[ignore = "needs nats-server in PATH, and Postgres's initdb and postgres"]
fn members_are_served_at_any_node_and_the_bus_is_counted() {
    let report = report(&format!("run {SMALL} --nodes 2"));
    for placement in 0..4 {
        assert_delivered(&report, placement, 4.0);
    }
    assert!(median(&report, 3, "bus_cpu_per_post_us") > 0.0);
    assert!(["forwarded_post_us", "remote_delivery_us"].iter().all(|added| report["derived"][added].is_f64()));
}
