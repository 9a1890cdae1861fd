//! `chat`: follows a room, and posts each line that is typed.
//!
//! Reading, typing and sending go on side by side, so a hub that is slow or down never freezes the keyboard.

use std::io::{self, IsTerminal as _, Write as _};

use anyhow::{Context as _, Result, bail};
use roomhub_client::Room;
use rustyline_async::{Readline, ReadlineEvent};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::compose::{Composed, compose, entry_number, lines_from_stdin, not_mentioned};
use super::home::Home;
use super::log::Reader;
use super::moderation::member_rows;
use super::output::{self, Output, Screen};

/// How many entries that were read before are shown again.
const RECALLED: u32 = 10;
const HELP: [&str; 5] = [
    "@name           mention a member",
    "/reply N text   answer post #N",
    "/members        list who is here",
    "//text          post a text that starts with /",
    "/quit           stop chatting, as Ctrl-D does; you stay a member",
];

pub(super) async fn run(room: &Room, home: &Home, output: Output) -> Result<()> {
    if io::stdin().is_terminal() && io::stdout().is_terminal() && !output.json {
        return in_terminal(room, home).await;
    }
    // Through pipes it is the same without the line editor. The thread is left blocked when the chat ends.
    let (typed, mut lines) = mpsc::channel(1);
    std::thread::spawn(move || lines_from_stdin().try_for_each(|line| typed.blocking_send(line)));
    let screen = Screen::Standard(output);
    let send = async {
        while let Some(line) = lines.recv().await.transpose()?.filter(|line| !is_quit(line)) {
            obey(room, &line, &screen).await?;
        }
        Ok(())
    };
    tokio::select! {
        followed = Reader::unread(room, home, screen.clone())?.tail() => followed,
        sent = send => sent,
    }
}

async fn in_terminal(room: &Room, home: &Home) -> Result<()> {
    // Whatever keeps this member out is said before the terminal is taken over.
    let roster = room.roster().await?;
    let ((typed, mut lines), (shown, mut texts)) = (mpsc::unbounded_channel::<String>(), mpsc::unbounded_channel());
    let (me, screen) = (roster.label(room.me()), Screen::Editor(shown));
    screen.hint(format_args!("You are {me}. Enter posts a line, /help lists the commands, Ctrl-D quits."));

    let follow = async {
        let mut reader = Reader::unread(room, home, screen.clone())?;
        reader.recall(RECALLED).await?;
        reader.tail().await
    };
    let send = async {
        while let Some(line) = lines.recv().await {
            if let Err(error) = obey(room, &line, &screen).await {
                screen.warn(format_args!("! {error:#}. The Up key brings the line back."));
            }
        }
        Ok(())
    };
    let edit = async {
        edit(typed, &mut texts).await?;
        // The terminal is back to normal, so Ctrl-C ends the wait for lines that are still being sent.
        std::future::pending().await
    };
    let ended = tokio::select! {
        followed = follow => followed,
        sent = send => sent,
        failed = edit => failed,
    };
    // The first part wipes the prompt.
    let mut rest = String::from("\r\x1b[K");
    rest.extend(std::iter::from_fn(|| texts.try_recv().ok()));
    output::write(&rest).and(ended)
}

/// Passes on each line that is typed, and shows `texts` above it, until the person quits.
async fn edit(typed: UnboundedSender<String>, texts: &mut UnboundedReceiver<String>) -> Result<()> {
    let (mut editor, mut above) = Readline::new("> ".into()).context("cannot set up the terminal")?;
    // A post shows when the room has taken it.
    editor.should_print_line_on(false, false);
    loop {
        tokio::select! {
            biased;
            event = editor.readline() => match event? {
                ReadlineEvent::Line(line) if !is_quit(&line) => {
                    editor.add_history_entry(line.clone());
                    typed.send(line)?;
                }
                _ => return Ok(editor.flush()?),
            },
            Some(text) = texts.recv() => above.write_all(text.as_bytes())?,
        }
    }
}

fn is_quit(line: &str) -> bool {
    ["/quit", "/exit"].iter().any(|quit| line.trim().eq_ignore_ascii_case(quit))
}

async fn obey(room: &Room, line: &str, screen: &Screen) -> Result<()> {
    let (text, reply_to) = match line.strip_prefix('/') {
        None if line.trim().is_empty() => return Ok(()),
        None => (line, None),
        Some(text) if text.starts_with('/') => (text, None),
        Some(command) => {
            let (word, rest) = first_word(command);
            match (word.to_lowercase().as_str(), first_word(rest)) {
                ("reply", (seq, text)) if entry_number(seq).is_some() && !text.is_empty() => (text, entry_number(seq)),
                ("reply", _) => bail!("write /reply, a post's number and your answer"),
                ("members", _) => {
                    output::table(&member_rows(&room.members().await?)).iter().for_each(|row| screen.warn(row));
                    return Ok(());
                }
                ("help", _) => {
                    HELP.iter().for_each(|line| screen.warn(line));
                    return Ok(());
                }
                _ => bail!("there is no /{word}; see /help, or start with // to post it"),
            }
        }
    };
    let Composed { post, unknown } = compose(room, text, reply_to).await?;
    room.post(&post).await?;
    if !unknown.is_empty() {
        screen.hint(not_mentioned(&unknown));
    }
    Ok(())
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}
