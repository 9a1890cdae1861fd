//! A child process that is talked to in lines.

use std::process::Stdio;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::within_deadline;

/// `interpreter` on a file of the project.
fn script(interpreter: &str, path: &str) -> Command {
    let mut command = Command::new(interpreter);
    command.arg(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).kill_on_drop(true);
    command
}

pub(crate) fn python(path: &str) -> Command {
    script(&std::env::var("ROOMHUB_TEST_PYTHON").unwrap_or_else(|_| "python3".into()), path)
}

pub(crate) fn node(path: &str) -> Command {
    script("node", path)
}

/// Dropping it ends the process.
pub(crate) struct Program {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    /// All that it has printed and we have read.
    printed: String,
}

impl Program {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child, printed: String::new() }
    }

    pub(crate) async fn write(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub(crate) async fn read(&mut self) -> String {
        let line = within_deadline(&format!("a line after:\n{}", self.printed), self.lines.next_line()).await.unwrap();
        let line = line.unwrap_or_else(|| panic!("the program ended after:\n{}", self.printed));
        self.printed += &format!("{line}\n");
        line
    }

    pub(crate) async fn until_printed(&mut self, text: &str) {
        while !self.printed.contains(text) {
            self.read().await;
        }
    }

    pub(crate) async fn call(&mut self, request: Value) -> Value {
        self.write(&request.to_string()).await;
        self.read().await.parse().unwrap()
    }

    /// Ends its input, and tells whether it then ended well.
    pub(crate) async fn finish(mut self) -> bool {
        within_deadline("the program to end", self.child.wait()).await.unwrap().success()
    }
}
