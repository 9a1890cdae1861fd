//! An operator's verbs that work on the store or on a file, and need no running hub.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, bail};
use clap::{Arg, Args, CommandFactory as _, Subcommand};
use serde::Serialize;

use crate::cli::args::RoomRef;
use crate::cli::output::{self, Output};
use crate::cli::render;
use crate::config::{Config, ServeArgs};
use crate::maintenance::export::{self, Checkpoint, Expected, Report};
use crate::maintenance::{self, Rotated, files};
use crate::store::backup::{Contents, Migrated};

#[derive(Subcommand)]
#[command(defer = true)]
pub(in crate::cli) enum Maintenance {
    /// Write a snapshot of a hub's store to a file, while the hub serves or not
    Backup {
        /// The file to write, or `-` for stdout
        file: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Fill an empty store, SQLite or Postgres, from a backup. It needs the master key of the hub that was backed up
    Restore {
        /// The backup, or `-` for stdin
        file: PathBuf,
        /// The hub was stopped before the backup and has not run since, so tell no room that something may be lost
        #[arg(long)]
        complete: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Tell every open room that the store was set back by other means than `restore`. Stop the hub first
    MarkRestored {
        #[command(flatten)]
        settings: Settings,
    },
    /// Bring a store's tables up to this version, as `serve` does when it starts
    Migrate {
        #[command(flatten)]
        settings: Settings,
    },
    /// Seal a store's secrets under a new master key
    ///
    /// The new key is read from ROOMHUB_NEW_MASTER_KEY. Where the hub generated its key, the new one is generated too.
    RotateKey {
        // Hidden as a flag, which every user of the machine can read.
        #[arg(long, env = "ROOMHUB_NEW_MASTER_KEY", hide = true)]
        new_master_key: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Check a room's export offline: its signatures, its chain, each author and each erasure
    Verify {
        /// What `roomhub admin export` wrote, or `-` for stdin
        file: PathBuf,
        /// Fail unless it is this room's: an id, DID or URL
        #[arg(long)]
        room: Option<RoomRef>,
        /// Fail unless it starts at the room's first entry
        #[arg(long)]
        whole: bool,
        /// Fail unless it has an entry that you saw, with the hash that it had then
        #[arg(long, value_name = "SEQ:HASH")]
        includes: Vec<Checkpoint>,
    },
}

// All of `serve`'s settings, so that one file or environment does for both. The help lists those that find the store.
#[derive(Args)]
#[command(mut_args(hide_unless_about_the_store))]
pub(in crate::cli) struct Settings {
    #[command(flatten)]
    given: ServeArgs,
}

fn hide_unless_about_the_store(argument: Arg) -> Arg {
    static SETTINGS: LazyLock<clap::Command> = LazyLock::new(Config::command);
    let id = argument.get_id();
    let is_setting = SETTINGS.get_arguments().any(|setting| setting.get_id() == id);
    let finds_store = matches!(id.as_str(), "config" | "data_dir" | "database_url");
    if is_setting && !finds_store { argument.hide(true) } else { argument }
}

impl Maintenance {
    pub(in crate::cli) async fn run(self, output: Output) -> Result<()> {
        match self {
            Self::Backup { file, force, settings } => {
                let config = Config::load(settings.given)?;
                let contents =
                    files::create(&file, force, async |sink| maintenance::back_up(&config, sink).await).await?;
                let key = &contents.master_key_id;
                let advice = format!("Restoring needs the master key (id {key}), which is not in the backup.");
                report_written(&file, &contents, format!("Backed up {}. {advice}", size(&contents)), output)
            }
            Self::Restore { file, complete, settings } => {
                let contents =
                    maintenance::restore(&Config::load(settings.given)?, &mut files::open(&file)?, complete).await?;
                let taken = render::time(contents.taken_at / 1000);
                let advice =
                    "Each open room's log says so. Repeat any removal, ban, redaction or revocation that came later.";
                let lines = [format!("Restored {} as of {taken}.", size(&contents))];
                output.show(&contents, lines.into_iter().chain((!complete).then(|| advice.into())))
            }
            Self::MarkRestored { settings } => {
                let rooms = maintenance::mark_restored(&Config::load(settings.given)?).await?;
                output
                    .show(&serde_json::json!({"rooms": rooms}), [format!("Told {}.", counted(rooms, "room", "rooms"))])
            }
            Self::Migrate { settings } => {
                show_migrated(&maintenance::migrate(&Config::load(settings.given)?).await?, output)
            }
            Self::RotateKey { new_master_key, settings } => {
                let config = Config::load(settings.given)?;
                let new_key = new_master_key.filter(|key| !key.trim().is_empty());
                show_rotated(&maintenance::rotate_key(&config, new_key).await?, &config, output)
            }
            Self::Verify { file, room, whole, includes } => {
                let room = match room {
                    None => None,
                    Some(RoomRef::Id(did)) => Some(did),
                    Some(RoomRef::Url(address, _)) => Some(address.did),
                    Some(RoomRef::Name(_)) => bail!("any room can take any name; give --room an id, DID or URL"),
                };
                show_verified(&export::verify(&mut files::open(&file)?, Expected { room, whole, includes })?, output)
            }
        }
    }
}

/// Says what went into `file`, on stderr if that is stdout.
pub(super) fn report_written(file: &Path, summary: &impl Serialize, line: String, output: Output) -> Result<()> {
    if !files::is_pipe(file) {
        return output.show(summary, [line]);
    }
    output::warn(if output.json { serde_json::to_string(summary)? } else { line });
    Ok(())
}

fn size(contents: &Contents) -> String {
    let [rooms, entries] = ["rooms", "entries"].map(|table| contents.rows.get(table).copied().unwrap_or_default());
    format!("{} and {}", counted(rooms, "room", "rooms"), counted(entries, "entry", "entries"))
}

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn show_migrated(migrated: &Migrated, output: Output) -> Result<()> {
    let line = match migrated.applied.len() as u64 {
        0 => "The store is up to date.".into(),
        count => format!("Applied {}. The store is up to date.", counted(count, "migration", "migrations")),
    };
    output.show(migrated, [line])
}

fn show_rotated(rotated: &Rotated, config: &Config, output: Output) -> Result<()> {
    let id = &rotated.master_key_id;
    let mut lines = vec![match rotated.resealed {
        Some(count) => format!("Sealed {} under the new master key (id {id}).", counted(count, "secret", "secrets")),
        None => format!("The store is already under the new master key (id {id})."),
    }];
    if config.master_key.is_some() {
        lines.push("Start the hub with ROOMHUB_MASTER_KEY set to it. Earlier backups still need the old key.".into());
    }
    if let Some(file) = &rotated.retired_key_file {
        let retired = config.data_dir.join(file);
        lines
            .push(format!("The key file has it now. Earlier backups need the old key, kept in {}.", retired.display()));
    }
    output.show(rotated, lines)
}

fn show_verified(report: &Report, output: Output) -> Result<()> {
    let Report { room, first_seq, head, tally } = report;
    let any = |count: u64, meaning: &str| (count > 0).then(|| format!("{count}, {meaning}"));
    let facts = render::facts([
        ("Room", Some(room.to_string())),
        ("Entries", Some(any(tally.entries, &format!("numbers {first_seq} to {}", head.seq)).unwrap_or("0".into()))),
        ("Missing", any(first_seq - 1, "all before those: pruned, or left out")),
        ("Posts", any(tally.posts, "each signed by its author")),
        ("Unsigned meta", any(tally.unbound_meta, "where the meta is the hub's word")),
        ("Erased", any(tally.erased, "each explained by a redaction")),
        ("Head", Some(format!("{}:{}", head.seq, head.hash))),
    ]);
    output.show(report, ["The export is sound.".to_owned()].into_iter().chain(facts))
}
