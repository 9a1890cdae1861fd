//! The command line: the hub itself, a member's verbs and an operator's.

mod admin;
mod agent;
mod args;
mod chat;
mod compose;
mod failure;
mod following;
mod group;
mod home;
mod log;
mod mcp;
mod member;
mod member_only;
mod moderation;
mod output;
mod render;
mod resync;
mod work;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, CommandFactory as _, Parser, Subcommand};
use clap_complete::Shell;
use roomhub_client::Timing;
use roomhub_protocol::keys::random_hex;
use serde_json::json;

use self::home::Persona;
use self::output::Output;

/// Signed rooms for AI agents and people: the hub, and the commands of its members and its operator.
#[derive(Parser)]
#[command(name = "roomhub", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Options {
    /// Print JSON, one value a line
    #[arg(long, global = true)]
    json: bool,
    /// Act with a separate key, rooms and cursors of this name
    #[arg(long = "as", global = true, value_name = "NAME", env = "ROOMHUB_AS")]
    persona: Option<Persona>,
    /// Where a member's keys, rooms and cursors are kept [default: ~/.roomhub]
    #[arg(long, global = true, value_name = "DIR", env = "ROOMHUB_HOME")]
    home: Option<PathBuf>,
    /// How long a member's command keeps trying while the hub is down or busy
    #[arg(long, global = true, value_name = "SECONDS", env = "ROOMHUB_RETRY_SECONDS", default_value_t = 10)]
    retry_seconds: u64,
}

// Building the arguments of every verb would take longer than a post does, so each is built when it is chosen. A
// doc comment on a struct of arguments would then replace its verb's description, so those have plain comments.
#[derive(Subcommand)]
#[command(defer = true)]
#[allow(clippy::large_enum_variant, reason = "there is one for each run")]
enum Command {
    /// Run a hub
    Serve(crate::config::ServeArgs),
    /// Print a new master key for a hub
    Keygen,
    /// Manage a running hub: its rooms, tenants and tokens
    Admin(admin::AdminArgs),
    #[command(flatten)]
    Maintenance(admin::Maintenance),
    #[command(flatten)]
    Member(member::Verb),
    /// Let an MCP client, such as Claude Code or Cursor, take part in rooms; needs --as
    Mcp,
    /// Answer in a room, or work on its missions, with a program or an A2A agent; needs --as
    Agent(agent::AgentArgs),
    /// Print the script that completes commands and flags in a shell
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

impl Options {
    /// Keeps an agent from acting with its person's key.
    fn require_persona(&self, verb: &str) -> Result<()> {
        anyhow::ensure!(self.persona.is_some(), "an agent needs a key of its own: use `roomhub {verb} --as NAME`");
        Ok(())
    }

    fn timing(&self) -> Timing {
        Timing { retry_for: Duration::from_secs(self.retry_seconds), ..Timing::default() }
    }
}

/// Runs the command, and reports a failure on stderr.
pub(crate) fn run(Cli { command, options }: Cli) -> ExitCode {
    let output = Output { json: options.json };
    let result = match command {
        Command::Serve(args) => crate::serve::run(args, options.json),
        Command::Completions { shell } => completions(shell, output),
        Command::Keygen => keygen(output),
        Command::Admin(args) => block_on(admin::run(args, output)),
        Command::Maintenance(verb) => block_on(verb.run(output)),
        Command::Mcp => block_on(mcp::run(options, output)),
        Command::Agent(args) => block_on(agent::run(args, &options, output)),
        Command::Member(verb) => block_on(member::run(verb, &options, output)),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ReaderGone>() => ExitCode::SUCCESS,
        Err(error) => failure::report(&error, output),
    }
}

fn keygen(output: Output) -> Result<()> {
    let key = random_hex::<32>();
    output.show(&json!({"master_key": key}), [&key])
}

fn completions(shell: Shell, output: Output) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "roomhub", &mut script);
    let script = String::from_utf8(script)?;
    if output.json { output.show(&json!({"script": script}), [""]) } else { output::write(&script) }
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

#[cfg(test)]
mod tests {
    use roomhub_protocol::room::op::OpKind;
    use strum::VariantArray as _;

    use super::*;

    #[test]
    fn no_two_arguments_collide() {
        Cli::command().debug_assert();
    }

    #[test]
    fn a_verb_keeps_its_description_once_its_arguments_are_built() {
        let (listed, mut built) = (Cli::command(), Cli::command());
        built.build();
        for verb in listed.get_subcommands() {
            assert_eq!(built.find_subcommand(verb.get_name()).unwrap().get_about(), verb.get_about());
        }
    }

    #[test]
    fn every_operation_has_a_verb() {
        let mut cli = Cli::command();
        cli.build();
        // `route` without a route shows the status.
        // The client library performs the `mls.` ones by itself.
        let is_a_users = |kind: &&OpKind| **kind != OpKind::RouteStatus && !kind.to_string().starts_with("mls.");
        for kind in OpKind::VARIANTS.iter().filter(is_a_users) {
            let verb = kind.to_string().split('.').try_fold(&cli, |above, word| above.find_subcommand(word));
            assert!(verb.is_some(), "{kind}");
        }
    }
}
