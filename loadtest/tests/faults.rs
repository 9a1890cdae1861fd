//! Short fault runs against real servers, and proof that a run fails when it should.

#![cfg(test)]

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

const LOADTEST: &str = env!("CARGO_BIN_EXE_loadtest");

/// The report, whose verdict must be the exit status too.
fn report(arguments: &str) -> Value {
    let output = Command::new(LOADTEST).args(arguments.split_whitespace()).arg("--json").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{arguments}: {output:?}"));
    assert_eq!(report["passed"], output.status.success());
    report
}

fn failures(report: &Value) -> Vec<&str> {
    let verdicts = report["requirements"].as_array().into_iter().flatten();
    verdicts.filter_map(|verdict| verdict.as_str()?.strip_prefix("FAILED: ")).collect()
}

fn figure(report: &Value, name: &str) -> f64 {
    report["subjects"][0]["median"][name].as_f64().unwrap_or_else(|| panic!("no {name} in {report:#}"))
}

/// Asserts that the run passes, and that each of `faults` bit.
fn assert_survives(flags: &str, faults: &str) -> Value {
    let report = report(&format!("faults --faults {faults} {flags}"));
    assert!(report["passed"] == true, "{report:#}");
    faults.split(',').for_each(|fault| assert!(figure(&report, &format!("bites_{fault}")) > 0.0));
    report
}

/// Asserts that a run with `bug` reports each of `promises` as broken.
fn assert_caught(bug: &str, promises: &[&str]) {
    let report = report(&format!("faults --seeds 1 --plant {bug}"));
    for promise in promises {
        let start = format!("seed 1: {promise}: ");
        assert!(failures(&report).iter().any(|failure| failure.starts_with(&start)), "{bug}: {report:#}");
    }
}

#[test]
#[ignore = "takes several seconds"]
fn the_promises_hold_under_faults_on_sqlite() {
    // Only a debug build of the hub can be made to panic.
    let panic = if cfg!(debug_assertions) { ",panic" } else { "" };
    assert_survives("--seeds 2", &format!("kill,restart,cut-member,stall,full-disk{panic}"));
}

#[test]
#[ignore = "needs Postgres's initdb"]
fn the_promises_hold_under_faults_on_postgres() {
    assert_survives("--seeds 1 --postgres", "kill,stall,restart-postgres,cut-store,late-commit");
}

#[test]
#[ignore = "needs Postgres's initdb and nats-server"]
fn the_promises_hold_when_a_clusters_nodes_are_lost() {
    // How soon the rooms are back depends on the machine's load.
    let flags = "--seeds 1 --nodes 3 --recover-within 60s";
    let report = assert_survives(flags, "kill,freeze,isolate,restart,restart-nats,lose-messages");
    for fault in ["kill", "freeze", "isolate"] {
        assert!(figure(&report, &format!("takeovers_{fault}_max_seconds")) > 0.0);
    }
}

#[test]
#[ignore = "takes several seconds"]
fn a_store_that_loses_writes_is_caught() {
    assert_caught("lose-writes", &["durable", "stored", "heads"]);
}

#[test]
#[ignore = "takes several seconds"]
fn a_post_that_is_stored_twice_is_caught() {
    assert_caught("forget-ids", &["once"]);
}

#[test]
#[ignore = "takes several seconds"]
fn a_member_who_reads_after_their_removal_is_caught() {
    assert_caught("keep-members", &["removal"]);
}

#[test]
#[ignore = "takes several seconds"]
fn frames_that_are_dropped_repeated_or_swapped_are_caught() {
    ["drop-frame", "repeat-frame", "swap-frames"].iter().for_each(|bug| assert_caught(bug, &["order"]));
}

#[test]
#[ignore = "takes several seconds"]
fn a_run_whose_fault_does_nothing_fails() {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (script, hub) = (directory.path().join("hub"), Path::new(LOADTEST).with_file_name("roomhub"));
    fs::write(&script, format!("#!/bin/sh\nunset ROOMHUB_TEST_PANIC_ON\nexec {hub:?} \"$@\"\n")).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o700)).unwrap();
    let report = report(&format!("faults --seeds 1 --faults panic --hub-binary {}", script.display()));
    assert!(failures(&report).contains(&"the run shows too little: panic never bit"), "{report:#}");
}

#[test]
#[ignore = "takes several seconds"]
fn a_short_soak_samples_every_resource_and_checks_its_rooms() {
    let report = report("soak --duration 3s --rooms 1 --pace 100ms");
    // A hub that has only just started is still growing.
    assert!(failures(&report).iter().all(|failure| failure.contains(" grew from ")), "{report:#}");
    for name in ["memory_mb_last", "tasks_last", "descriptors_last", "series_last", "rooms", "posts"] {
        assert!(figure(&report, name) > 0.0, "{report:#}");
    }
}
