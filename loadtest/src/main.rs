//! Load tests for a roomhub hub, and the same load against NATS. It runs on Linux.
//!
//! A [`scenario`] starts a [`system`] as a pinned [`process`], drives it with the one [`generator`], and gives a
//! [`report`].

mod cli;
mod faults;
mod generator;
mod process;
mod progress;
mod report;
mod scenario;
mod strain;
mod system;
mod workload;

use std::io::{self, Write as _};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser as _;
use tokio::task::LocalSet;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    run(cli::Cli::parse()).unwrap_or_else(|error| {
        eprintln!("loadtest: {}", report::printable(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

fn run(cli: cli::Cli) -> Result<ExitCode> {
    let (runtime, json) = (tokio::runtime::Builder::new_current_thread().enable_all().build()?, cli.json);
    let report = LocalSet::new().block_on(&runtime, cli.run())?;
    let text = if json { serde_json::to_string_pretty(&report)? + "\n" } else { report.to_string() };
    io::stdout().write_all(text.as_bytes())?;
    Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
