//! Someone at a terminal: the binary, run with a home directory of its own.

use std::assert_matches;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::{Hub, roomhub, text, within_deadline};

pub(crate) struct Terminal {
    home: TempDir,
    dir: Option<PathBuf>,
    env: Vec<(String, String)>,
}

/// How a command ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) async fn of(child: Child) -> Self {
        let output = within_deadline("the command to end", child.wait_with_output()).await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }
}

/// Starts `command` with its output captured. It ends with the test.
pub(crate) fn spawn(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
}

impl Terminal {
    pub(crate) fn new() -> Self {
        Self { home: TempDir::new().unwrap(), dir: None, env: Vec::new() }
    }

    /// In the directory where `hub` was started.
    pub(crate) fn beside(hub: &Hub) -> Self {
        Self { dir: Some(hub.dir().into()), ..Self::new() }
    }

    pub(crate) fn with(mut self, variable: &str, value: impl ToString) -> Self {
        self.env.push((variable.into(), value.to_string()));
        self
    }

    /// Where the keys go when nothing says otherwise.
    pub(crate) fn state(&self) -> PathBuf {
        self.home.path().join(".roomhub")
    }

    pub(crate) fn start(&self, args: &[&str]) -> Child {
        self.start_with(args, Stdio::null())
    }

    pub(crate) fn start_with(&self, args: &[&str], stdin: Stdio) -> Child {
        let mut command = Command::from(roomhub());
        for variable in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
            command.env_remove(variable).env_remove(variable.to_uppercase());
        }
        command.current_dir(self.dir.as_deref().unwrap_or(self.home.path())).env("HOME", self.home.path());
        spawn(command.envs(self.env.clone()).args(args).stdin(stdin))
    }

    pub(crate) async fn run(&self, args: &[&str]) -> Ran {
        Ran::of(self.start(args)).await
    }

    /// Runs a command with `input` on its stdin.
    pub(crate) async fn feed(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.start_with(args, Stdio::piped());
        child.stdin.take().unwrap().write_all(input.as_ref()).await.unwrap();
        Ran::of(child).await
    }

    /// The stdout of a command that must succeed.
    pub(crate) async fn ok(&self, args: &[&str]) -> String {
        let ran = self.run(args).await;
        assert_eq!(ran.code, Some(0), "{args:?}: {ran:?}");
        ran.stdout.trim_end().into()
    }

    /// Each line that the command prints with `--json`.
    pub(crate) async fn json_lines(&self, args: &[&str]) -> Value {
        let stdout = self.ok(&[args, &["--json"]].concat()).await;
        stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
    }

    /// The one value that the command prints with `--json`.
    pub(crate) async fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat()).await).unwrap()
    }

    /// Asserts that the command fails with one line that has `words` in it, and gives the line.
    pub(crate) async fn fails(&self, args: &[&str], words: &str) -> String {
        let ran = self.complains(args, words).await;
        assert_matches!(ran.code, Some(1 | 3..=7), "{args:?}: {ran:?}");
        ran.stderr
    }

    /// The same, with exactly this exit status.
    pub(crate) async fn exits(&self, code: i32, args: &[&str], words: &str) {
        assert_eq!(self.complains(args, words).await.code, Some(code), "{args:?}");
    }

    async fn complains(&self, args: &[&str], words: &str) -> Ran {
        let ran = self.run(args).await;
        assert_eq!((ran.stdout.as_str(), ran.stderr.lines().count()), ("", 1), "{args:?}: {ran:?}");
        assert!(ran.stderr.contains(words), "{args:?}: {ran:?}");
        ran
    }

    pub(crate) async fn did(&self) -> String {
        self.ok(&["id"]).await
    }

    /// Starts `tail` on the room "workshop", as JSON.
    pub(crate) fn tail(&self) -> Tail {
        Tail::of(self.start(&["tail", "workshop", "--json"]))
    }
}

pub(crate) struct Tail {
    lines: Lines<BufReader<ChildStdout>>,
    child: Child,
}

impl Tail {
    pub(crate) fn of(mut child: Child) -> Self {
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// The next entry, or `None` when the command has ended.
    pub(crate) async fn next(&mut self) -> Option<Value> {
        let line = within_deadline("a line from tail", self.lines.next_line()).await.unwrap()?;
        Some(serde_json::from_str(&line).unwrap())
    }

    pub(crate) async fn end(mut self) -> Ran {
        assert_eq!(self.next().await, None);
        Ran::of(self.child).await
    }
}

/// A hub with a room called "workshop", whose owner is entry 2.
pub(crate) struct Workshop {
    pub(crate) hub: Hub,
    pub(crate) operator: Terminal,
    pub(crate) owner: Terminal,
    pub(crate) id: String,
    pub(crate) url: String,
}

impl Workshop {
    /// `flags` are those of `admin rooms create`.
    pub(crate) async fn open(flags: &[&str]) -> Self {
        Self::on(Hub::start().await, flags).await
    }

    pub(crate) async fn on(hub: Hub, flags: &[&str]) -> Self {
        let (operator, owner) = (Terminal::beside(&hub), Terminal::new());
        let room = operator.json(&[&["admin", "rooms", "create", "workshop"], flags].concat()).await;
        owner.ok(&["join", text(&room["owner_invite"]), "--name", "planner"]).await;
        Self { hub, operator, owner, id: text(&room["id"]).into(), url: text(&room["url"]).into() }
    }

    /// Someone who has joined by invite.
    pub(crate) async fn guest(&self, name: &str) -> Terminal {
        let guest = Terminal::new();
        guest.ok(&["join", &self.owner.ok(&["invite", &self.id]).await, "--name", name]).await;
        guest
    }
}
