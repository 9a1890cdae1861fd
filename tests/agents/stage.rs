//! A room with a person in it, and a seat for an agent called "bot".

use std::fs;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt as _, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::support::{Hub, Member, Room, assert_has, eventually, number, text, within_deadline};
use crate::terminal::{Ran, Terminal};

pub(crate) struct Stage {
    pub(crate) hub: Hub,
    pub(crate) room: Room,
    pub(crate) terminal: Terminal,
    pub(crate) bot: String,
    /// Where programs leave traces. They know it as `$NOTES`.
    notes: TempDir,
}

impl Stage {
    /// The bot has yet to join.
    pub(crate) async fn empty() -> Self {
        Self::on(Hub::unlimited().await).await
    }

    async fn on(hub: Hub) -> Self {
        let (room, notes) = (hub.room(json!({})).await, TempDir::new().unwrap());
        room.owner.op(&room, "profile", json!({"name": "ann"})).await.unwrap();
        let terminal = Terminal::new().with("NOTES", notes.path().display()).with("ROOMHUB_RETRY_SECONDS", 1);
        let bot = terminal.ok(&["id", "--as", "bot"]).await;
        Self { hub, room, terminal, bot, notes }
    }

    pub(crate) async fn new() -> Self {
        Self::with(&["--post-rate", "0"]).await
    }

    /// `flags` are the hub's.
    pub(crate) async fn with(flags: &[&str]) -> Self {
        let stage = Self::on(Hub::with(flags).await).await;
        stage.terminal.ok(&["join", &stage.link().await, "--as", "bot"]).await;
        stage
    }

    pub(crate) async fn link(&self) -> String {
        text(&self.op("invite", json!({})).await["link"]).into()
    }

    pub(crate) async fn op(&self, op: &str, arguments: Value) -> Value {
        self.room.owner.op(&self.room, op, arguments).await.unwrap()
    }

    pub(crate) async fn post(&self, author: &Member, words: &str, metadata: Value) -> u64 {
        number(&self.room.send(&author.message(&self.room, words).with(metadata)).await.unwrap()["seq"])
    }

    pub(crate) async fn say(&self, words: &str) -> u64 {
        self.post(&self.room.owner, words, json!({})).await
    }

    /// Says `words` with a mention of the bot.
    pub(crate) async fn ask(&self, words: &str) -> u64 {
        self.post(&self.room.owner, words, json!({"group": {"mentions": [self.bot]}})).await
    }

    pub(crate) async fn entry(&self, seq: u64) -> Value {
        self.room.read(&self.room.owner, seq - 1).await.entries[0].clone()
    }

    /// The texts of the bot's posts.
    pub(crate) async fn answers(&self) -> Vec<String> {
        let log = self.room.log().await;
        log.entries.iter().filter(|entry| entry["from"] == self.bot).map(|post| text(&post["text"]).into()).collect()
    }

    /// Starts the bot, and waits until it listens.
    pub(crate) async fn seat(&self, arguments: &[&str]) -> Seated {
        Seated::start(&self.terminal, &[&["workshop", "--as", "bot"], arguments].concat()).await
    }

    /// The bot as a shell script that is given the post alone.
    pub(crate) async fn script(&self, script: &str) -> Seated {
        self.seat(&["--input", "post", "--", "sh", "-c", script]).await
    }

    /// The text of the bot's answer to `words`.
    pub(crate) async fn answer_to(&self, bot: &mut Seated, words: &str) -> String {
        let answer = bot.answered(self.ask(words).await).await;
        text(&self.entry(answer).await["text"]).into()
    }

    pub(crate) fn note(&self, name: &str) -> PathBuf {
        self.notes.path().join(name)
    }

    /// What a program has written to a note, once that is a whole line.
    pub(crate) async fn noted(&self, name: &str) -> String {
        let read = || fs::read_to_string(self.note(name)).unwrap_or_default();
        eventually("the program's note", async || read().ends_with('\n')).await;
        read()
    }

    pub(crate) fn state_file(&self) -> PathBuf {
        self.terminal.state().join(format!("as/bot/agents/{}.json", self.room.id))
    }
}

/// A running `roomhub agent`.
pub(crate) struct Seated {
    child: Child,
    events: Lines<BufReader<ChildStdout>>,
}

impl Seated {
    pub(crate) async fn start(terminal: &Terminal, arguments: &[&str]) -> Self {
        let mut child = terminal.start(&[&["agent", "--json"], arguments].concat());
        let mut seated = Self { events: BufReader::new(child.stdout.take().unwrap()).lines(), child };
        assert_eq!(seated.next().await["event"], "listening");
        seated
    }

    pub(crate) async fn next(&mut self) -> Value {
        let Some(line) = within_deadline("the agent's next event", self.events.next_line()).await.unwrap() else {
            let mut stderr = BufReader::new(self.child.stderr.take().unwrap()).lines();
            panic!("the agent has ended: {:?}", stderr.next_line().await);
        };
        serde_json::from_str(&line).unwrap()
    }

    /// Asserts that the next thing it does is to answer the post `to`, and gives the answer's number.
    pub(crate) async fn answered(&mut self, to: u64) -> u64 {
        let event = self.next().await;
        assert_has(&event, json!({"event": "answered", "to": to}));
        number(&event["seq"])
    }

    /// Asserts that the next thing it does is to leave the post `to` unanswered, for a reason with `words` in it.
    pub(crate) async fn passed(&mut self, to: u64, words: &str) {
        let event = self.next().await;
        assert_has(&event, json!({"event": "unanswered", "to": to}));
        assert!(text(&event["why"]).contains(words), "{event}");
    }

    pub(crate) async fn until_it_logs(&mut self, words: &str) {
        let mut lines = BufReader::new(self.child.stderr.as_mut().unwrap()).lines();
        while !within_deadline(words, lines.next_line()).await.unwrap().unwrap().contains(words) {}
    }

    pub(crate) async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }

    pub(crate) async fn terminate(self) -> Ran {
        kill_process(Pid::from_raw(self.child.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
        self.ended().await
    }

    pub(crate) async fn ended(self) -> Ran {
        Ran::of(self.child).await
    }
}

/// The entries in a prompt.
pub(crate) fn turns(prompt: &str) -> Value {
    let lines = prompt.lines().skip_while(|line| *line != "<turns>").filter(|line| line.starts_with('{'));
    lines.map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}
