//! A member who sends and reads through one tool, as that tool's users do.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context as _, Result, ensure};
use futures_util::TryStreamExt as _;
use roomhub_client::{Client, Cursor, NewPost, Room};
use roomhub_protocol::Identity;
use roomhub_protocol::room::op::Join;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use super::mcp::Session;
use crate::process::scratch_directory;

/// What the admin client calls its rooms.
const ROOM: &str = "loadtest";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tool {
    Library,
    CommandLine,
    Mcp,
}

impl fmt::Display for Tool {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Library => "library",
            Self::CommandLine => "command line",
            Self::Mcp => "MCP",
        })
    }
}

#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub(super) enum Member {
    Library(Room, Cursor),
    CommandLine(Terminal),
    Mcp { session: Session, _files: Terminal },
}

impl Member {
    /// Joins by `link`, and has read the first `read_before` entries.
    pub(super) async fn join(tool: Tool, binary: &Path, link: &str, read_before: u64) -> Result<Self> {
        if tool == Tool::Library {
            let (room, _) = Client::new(Identity::generate()).join(link, Join::default()).await?;
            return Ok(Self::Library(room, Cursor::after(read_before)));
        }
        let terminal = Terminal { binary: binary.into(), home: scratch_directory()? };
        terminal.run(&["join", link]).await?;
        terminal.run(&["read", ROOM, "--limit", &read_before.to_string()]).await?;
        if tool == Tool::CommandLine {
            return Ok(Self::CommandLine(terminal));
        }
        let mut session = Session::open(terminal.command().arg("mcp")).await?;
        // Like the library's member, it has talked to the hub before.
        session.call("list", json!({"room": ROOM})).await?;
        Ok(Self::Mcp { session, _files: terminal })
    }

    pub(super) async fn send(&mut self, text: &str) -> Result<()> {
        match self {
            Self::Library(room, _) => Ok(room.post(&NewPost::new(text)).await.map(drop)?),
            Self::CommandLine(terminal) => terminal.run(&["send", ROOM, text]).await.map(drop),
            Self::Mcp { session, .. } => session.call("send", json!({"text": text})).await.map(drop),
        }
    }

    /// Reads all that is unread, and gives how many entries that was.
    pub(super) async fn read(&mut self) -> Result<usize> {
        let mut count = 0;
        match self {
            Self::Library(room, cursor) => {
                let mut batches = room.catch_up(cursor.clone());
                while let Some(batch) = batches.try_next().await? {
                    batch.iter().for_each(|entry| cursor.advance(entry));
                    count += batch.len();
                }
            }
            Self::CommandLine(terminal) => {
                count = memchr::memchr_iter(b'\n', &terminal.run(&["read", ROOM]).await?).count();
            }
            Self::Mcp { session, .. } => loop {
                let shown = session.call("read", json!({})).await?;
                let entries = shown.lines().filter(|line| line.starts_with(r#"{"seq":"#)).count();
                count += entries;
                if entries == 0 || shown.ends_with("Nothing more is unread.") {
                    break;
                }
            },
        }
        Ok(count)
    }
}

/// The `roomhub` program, with a home directory of its own.
pub(super) struct Terminal {
    binary: PathBuf,
    home: TempDir,
}

impl Terminal {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg("--home").arg(self.home.path()).args(["--as", "member"]).kill_on_drop(true);
        command
    }

    /// What the command prints.
    async fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let output = self.command().args(arguments).stdin(Stdio::null()).output().await;
        let output = output.with_context(|| format!("cannot run {}", self.binary.display()))?;
        ensure!(
            output.status.success(),
            "`{}` failed: {}",
            arguments[0],
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(output.stdout)
    }
}
