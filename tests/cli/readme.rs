//! The README's commands, run as they are written.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt as _, BufReader};
use tokio::process::Command;

use crate::support::within_deadline;
use crate::terminal::{Ran, spawn};

const README: &str = include_str!("../../README.md");

fn blocks(language: &str) -> Vec<&'static str> {
    README.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).map(str::trim).collect()
}

/// A transcript without its times, which differ in each run.
fn constant_words(transcript: &str) -> Vec<&str> {
    transcript.split_whitespace().filter(|word| !word.ends_with('Z')).collect()
}

#[tokio::test]
async fn the_readme_gets_two_members_talking() {
    let [serve, talk, "cargo test --workspace"] = blocks("sh")[..] else { panic!("the README has other commands") };
    let dir = TempDir::new().unwrap();
    fs::create_dir_all(dir.path().join("target/release")).unwrap();
    symlink(env!("CARGO_BIN_EXE_roomhub"), dir.path().join("target/release/roomhub")).unwrap();
    let shell = |script: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&dir).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", dir.path());
        spawn(shell.env("ROOMHUB_LISTEN", "127.0.0.1:0").env("ROOMHUB_ADMIN_LISTEN", "127.0.0.1:0"))
    };

    let arguments = serve.strip_prefix("cargo run --release -- ").unwrap();
    let mut hub = shell(&format!("exec target/release/roomhub {arguments}"));
    let mut announced = BufReader::new(hub.stdout.take().unwrap()).lines();
    let started =
        async { while !announced.next_line().await.unwrap().expect("the hub starts").starts_with("Admin:") {} };
    within_deadline("the hub's addresses", started).await;

    let ran = Ran::of(shell(talk)).await;
    assert_eq!(ran.code, Some(0), "{ran:?}");
    let transcript = &ran.stdout[ran.stdout.find('#').unwrap()..];
    assert_eq!(constant_words(transcript), constant_words(blocks("text")[0]));
    hub.kill().await.unwrap();
}
