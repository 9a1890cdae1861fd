//! The only way to stdout and stderr. Everything is escaped here, so no caller has to know whose words it prints.

use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write as _};

use anyhow::{Context as _, Result};
use roomhub_protocol::json;
use serde::Serialize;
use tokio::sync::mpsc::UnboundedSender;

/// Stdout was closed, as by `| head`. The command stops, and that is no failure.
#[derive(Debug, thiserror::Error)]
#[error("stdout is closed")]
pub(super) struct ReaderGone;

/// Prints for a person, or for a program.
#[derive(Debug, Clone, Copy)]
pub(super) struct Output {
    pub(super) json: bool,
}

impl Output {
    /// Prints `value` for a program, or `lines` for a person.
    pub(super) fn show(self, value: &impl Serialize, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        if self.json { print([json::text(value)]) } else { print(lines) }
    }

    /// Prints `items` as a list for a program, or as a table for a person.
    pub(super) fn list<T: Serialize, const COLUMNS: usize>(
        self,
        items: &[T],
        heading: [&str; COLUMNS],
        row: impl Fn(&T) -> [String; COLUMNS],
    ) -> Result<()> {
        let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(items.iter().map(row)).collect();
        self.show(&serde_json::json!({"items": items}), table(&rows))
    }

    /// Reports what a long-running command has done: `event` to a program, or `sentence` to a person.
    pub(super) fn progress(self, event: &impl Serialize, sentence: impl Display) -> Result<()> {
        self.hint(sentence);
        self.show(event, [""; 0])
    }

    /// Tells a person something that is not the command's result, and so must not be captured with it.
    pub(super) fn hint(self, text: impl Display) {
        if !self.json {
            warn(text);
        }
    }
}

/// Where a command that follows a room writes.
#[derive(Debug, Clone)]
pub(super) enum Screen {
    Standard(Output),
    /// Above the line that is being typed. What is sent there is already escaped.
    Editor(UnboundedSender<String>),
}

impl Screen {
    pub(super) fn is_json(&self) -> bool {
        matches!(self, Self::Standard(Output { json: true }))
    }

    pub(super) fn print(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        match self {
            Self::Standard(_) => print(lines),
            Self::Editor(editor) => editor.send(escape_lines(lines)).map_err(|_| ReaderGone.into()),
        }
    }

    pub(super) fn warn(&self, text: impl Display) {
        match self {
            Self::Standard(_) => warn(text),
            Self::Editor(_) => _ = self.print([text.to_string()]),
        }
    }

    pub(super) fn hint(&self, text: impl Display) {
        if !self.is_json() {
            self.warn(text);
        }
    }
}

/// Writes each of `lines` as exactly one line of stdout.
pub(super) fn print(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    write(&escape_lines(lines))
}

/// Writes `text` to stdout as it is, so it must be this program's own or already escaped.
pub(super) fn write(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ReaderGone.into()),
        written => written.context("cannot write to stdout"),
    }
}

fn escape_lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    lines.into_iter().map(|line| escape(line.as_ref()) + "\n").collect()
}

/// Writes one line of stderr.
pub(super) fn warn(text: impl Display) {
    // With stderr closed there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{}", escape(&text.to_string()));
}

/// The rows as lines with aligned columns.
pub(super) fn table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> Vec<String> {
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| escape(cell))).collect();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; COLUMNS]| {
        let padded: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        padded.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// Spells out whatever could move the cursor, start a line or reorder one. The spelling is JSON's, so compact JSON
/// keeps its meaning.
fn escape(text: &str) -> String {
    let mut shown = String::with_capacity(text.len() + 1);
    // Nearly every text is printable ASCII, and this test is many times faster than the loop.
    if text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~')) {
        return shown + text;
    }
    for character in text.chars() {
        let breaks_or_reorders = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || breaks_or_reorders {
            write!(shown, "\\u{:04x}", u32::from(character)).expect("writing to memory does not fail");
        } else {
            shown.push(character);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_spelt_out_and_ordinary_text_is_not() {
        assert_eq!(escape("\u{1b}[2J\r\n\u{9b}\u{202e}"), r"\u001b[2J\u000d\u000a\u009b\u202e");
        assert_eq!(escape("naïve שלום 👩‍💻 C:\\dir"), "naïve שלום 👩‍💻 C:\\dir");
    }

    #[test]
    fn escaped_json_means_the_same() {
        let text = "\u{0}\u{7f}\\\u{85}\u{2028}\"";
        assert_eq!(serde_json::from_str::<String>(&escape(&json::text(text))).unwrap(), text);
    }
}
