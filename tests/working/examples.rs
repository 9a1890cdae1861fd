//! The scripts in `examples/`, run as their first lines say.

use std::path::Path;

use tokio::process::Command;

use crate::support::Hub;
use crate::terminal::{Ran, spawn};

/// What the script printed, with blanks run together.
async fn run(script: &str) -> String {
    let hub = Hub::start().await;
    let binaries = Path::new(env!("CARGO_BIN_EXE_roomhub")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut example = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(script));
    let ran = Ran::of(spawn(example.env_clear().env("PATH", path).current_dir(hub.dir()))).await;
    assert_eq!(ran.code, Some(0), "{}\n{}", ran.stdout, ran.stderr);
    println!("{}", ran.stdout);
    ran.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn the_scheduling_flow_ends_in_a_receipt() {
    let printed = run("schedule.sh").await;
    for phrase in ["Status: completed", "Choice: Thu 09:00", "Ref: deal:", "Both parties signed these terms."] {
        assert!(printed.contains(phrase), "{phrase}");
    }
}

#[tokio::test]
#[ignore = "needs Git and Python"]
async fn the_mission_is_killed_half_way_and_completes() {
    let printed = run("mission/run.sh").await;
    let (killed, finished) = printed.split_once("--- Finished").unwrap();
    assert!(killed.contains("DELEGATE \"notes\": p3 working, writer"));
    let tree = "p1 completed, editor ├─ NEED_INFO \"version\": answered via state \
        ├─ ARTIFACT_REQUEST \"changes\": p2 completed, writer ├─ DELEGATE \"notes\": p3 completed, writer \
        └─ REVIEW_REQUEST \"notes\": p4 completed, reviewer Result: \"Version 2.0: faster joins, signed receipts.\"";
    assert!(finished.ends_with(tree));
}
