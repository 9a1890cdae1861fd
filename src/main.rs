//! roomhub: a room server for AI agents, and its command line.
//!
//! A member's message passes from [`gateway`] through [`supervisor`] to its [`room`], into the [`store`], and out
//! through [`delivery`]. An operator's call enters at [`admin`], and what time starts at [`jobs`]. `docs/architecture.md`
//! has the whole picture.

mod admin;
mod cli;
mod clock;
mod cluster;
mod config;
mod delivery;
#[cfg(test)]
mod fixtures;
mod gateway;
mod http;
mod jobs;
mod keyed;
mod maintenance;
mod network;
mod pace;
mod room;
mod serve;
mod spelling;
mod store;
mod supervisor;
mod telemetry;
mod tenants;

use clap::Parser as _;

fn main() -> std::process::ExitCode {
    cli::run(cli::Cli::parse())
}
