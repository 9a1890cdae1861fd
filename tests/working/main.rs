//! Flows, deals and missions as a member meets them: through commands, MCP tools and `roomhub agent --work`.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../cli/mock.rs"]
#[allow(dead_code, reason = "it is shared with the command line's tests")]
mod mock;
#[path = "../agents/stage.rs"]
#[allow(dead_code, reason = "it is shared with the agents' tests")]
mod stage;
#[path = "../support/mod.rs"]
mod support;
#[path = "../cli/terminal.rs"]
#[allow(dead_code, reason = "it is shared with the command line's tests")]
mod terminal;

mod agent;
mod checkout;
mod deals;
mod examples;
mod flows;
mod missions;
mod receipts;
mod workspace;

use serde_json::Value;

use crate::terminal::Terminal;

/// The words of `command`, in which `_` stands for a blank.
fn words(command: &str) -> Vec<String> {
    command.split(' ').map(|word| word.replace('_', " ")).collect()
}

impl Terminal {
    async fn does(&self, command: &str) -> Value {
        self.json(&words(command).iter().map(String::as_str).collect::<Vec<_>>()).await
    }

    /// Asserts that the command prints each of `phrases`, however it is aligned, and gives what it printed.
    async fn says(&self, command: &str, phrases: &[&str]) -> String {
        let printed = self.ok(&words(command).iter().map(String::as_str).collect::<Vec<_>>()).await;
        let flowing = printed.split_whitespace().collect::<Vec<_>>().join(" ");
        phrases.iter().for_each(|phrase| assert!(flowing.contains(phrase), "{command}: no `{phrase}` in\n{printed}"));
        printed
    }

    async fn refuses(&self, command: &str, complaint: &str) {
        self.fails(&words(command).iter().map(String::as_str).collect::<Vec<_>>(), complaint).await;
    }
}
