//! From what someone typed to a post: `@name` becomes a mention, and an entry's number the post that is answered.

use std::io::{self, BufRead as _, IsTerminal as _, Read as _, StdinLock};

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use roomhub_client::{NameError, NewPost, Room, Roster};
use roomhub_protocol::Reason;
use roomhub_protocol::message::MAX_TEXT_BYTES;

use super::output::Output;

/// The longest post, with what an editor puts around it.
const MAX_TYPED_BYTES: usize = MAX_TEXT_BYTES + "\u{feff}\r\n".len();

/// A post that is ready to send.
pub(super) struct Composed {
    pub(super) post: NewPost,
    /// The `@name`s that no member has. They stay plain text, as `@override` should.
    pub(super) unknown: Vec<String>,
}

// A post as the arguments of a command give it.
#[derive(Args)]
pub(super) struct Typed {
    /// What to post; without it, or with -, standard input. @name mentions a member. Put -- before a text that starts
    /// with a hyphen
    text: Vec<String>,
    /// The post that this answers: its number as `read` shows it, or its messageId
    #[arg(long, value_name = "POST")]
    reply_to: Option<String>,
    /// Also notify this member, by name or DID; may be repeated
    #[arg(long, value_name = "MEMBER")]
    mention: Vec<String>,
    /// Take no @name in the text for a mention
    #[arg(long)]
    literal: bool,
    /// Mark the post as sent by a program on its own
    #[arg(long)]
    auto: bool,
    /// The post's messageId. The same post under the same id within ten minutes is posted once [default: random]
    #[arg(long, value_name = "ID")]
    id: Option<String>,
}

impl Typed {
    /// The post to `room`.
    pub(super) async fn for_room(&self, room: &Room, output: Output) -> Result<NewPost> {
        let text = self.text(output)?;
        let has_names = (text.contains('@') && !self.literal) || !self.mention.is_empty();
        let roster = if has_names { roster_of(room).await? } else { Roster::default() };
        let post = self.post(&text, &roster, output)?;
        match self.reply_to.as_deref().and_then(entry_number) {
            Some(seq) => answering(room, seq, post).await,
            None => Ok(post),
        }
    }

    /// The post to a group, where posts have no numbers.
    pub(super) fn for_group(&self, roster: &Roster, output: Output) -> Result<NewPost> {
        self.post(&self.text(output)?, roster, output)
    }

    fn text(&self, output: Output) -> Result<String> {
        let text = match &self.text[..] {
            [] => text_from_stdin(output)?,
            [only] if only == "-" => text_from_stdin(output)?,
            words => words.join(" "),
        };
        ensure!(!text.trim().is_empty(), "there is nothing to post; give a text, or send one to standard input");
        Ok(text)
    }

    fn post(&self, text: &str, roster: &Roster, output: Output) -> Result<NewPost> {
        let Composed { mut post, unknown } = match self.literal {
            true => Composed { post: NewPost::new(text), unknown: Vec::new() },
            false => with_mentions(text, roster)?,
        };
        if !unknown.is_empty() {
            output.hint(not_mentioned(&unknown));
        }
        for member in &self.mention {
            post = post.mentioning(&[roster.resolve(member)?]);
        }
        if let Some(message_id) = &self.reply_to {
            post = post.reply_to(message_id.trim());
        }
        if let Some(message_id) = &self.id {
            post.message_id = message_id.trim().into();
        }
        Ok(if self.auto { post.auto() } else { post })
    }
}

/// The post of `text` in `room`, as an answer to the entry `reply_to`.
pub(super) async fn compose(room: &Room, text: &str, reply_to: Option<u64>) -> Result<Composed> {
    let mut composed = with_mentions(text, &roster_for(room, text).await?)?;
    if let Some(seq) = reply_to {
        composed.post = answering(room, seq, composed.post).await?;
    }
    Ok(composed)
}

/// A name that several members share is an error.
fn with_mentions(text: &str, roster: &Roster) -> Result<Composed, NameError> {
    let (mentions, mut unknown) = (roster.mentions_in(text), Vec::new());
    for problem in mentions.unresolved {
        match problem {
            NameError::Unknown(name) => unknown.push(name),
            shared => return Err(shared),
        }
    }
    Ok(Composed { post: NewPost::new(text).mentioning(&mentions.members), unknown })
}

/// The remark for [`Composed::unknown`].
pub(super) fn not_mentioned(unknown: &[String]) -> String {
    let names: Vec<_> = unknown.iter().take(5).map(|name| format!("@{name}")).collect();
    format!("No member is called {}, so that stays plain text.", names.join(" or "))
}

pub(super) fn entry_number(text: &str) -> Option<u64> {
    super::args::seq(text).ok()
}

async fn answering(room: &Room, seq: u64, post: NewPost) -> Result<NewPost> {
    let not_a_post = || format!("entry {seq} is no post that you can read; give the number that `read` shows for one");
    Ok(post.reply_to(&room.post_at(seq).await?.with_context(not_a_post)?.message_id))
}

/// The roster, if `text` may name someone.
pub(super) async fn roster_for(room: &Room, text: &str) -> Result<Roster> {
    if text.contains('@') { roster_of(room).await } else { Ok(Roster::default()) }
}

/// A stranger sees no roster, and may still post to an open room.
async fn roster_of(room: &Room) -> Result<Roster> {
    match room.roster().await {
        Err(error) if error.reason() == Some(Reason::NotAMember) => Ok(Roster::default()),
        roster => Ok(roster?),
    }
}

fn text_from_stdin(output: Output) -> Result<String> {
    if io::stdin().is_terminal() {
        output.hint("Type the post, then Ctrl-D on a line of its own.");
    }
    text_of(read_stdin(MAX_TYPED_BYTES)?)
}

/// Each line of standard input as a post's text.
pub(super) fn lines_from_stdin() -> impl Iterator<Item = Result<String>> {
    let next = || read_bounded(MAX_TYPED_BYTES, |stdin, line| stdin.read_until(b'\n', line));
    std::iter::repeat_with(next).take_while(|line| !line.as_ref().is_ok_and(Vec::is_empty)).map(|line| text_of(line?))
}

fn text_of(bytes: Vec<u8>) -> Result<String> {
    let text = String::from_utf8(bytes).ok();
    let text = text.context("standard input is not UTF-8 text; convert it, or encode it as base64")?;
    Ok(text.trim_end_matches(['\r', '\n']).into())
}

/// All of standard input, unless that is more than `max_bytes`.
pub(super) fn read_stdin(max_bytes: usize) -> Result<Vec<u8>> {
    read_bounded(max_bytes, io::Take::read_to_end)
}

fn read_bounded(
    max_bytes: usize,
    read: impl FnOnce(&mut io::Take<StdinLock<'static>>, &mut Vec<u8>) -> io::Result<usize>,
) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    read(&mut io::stdin().lock().take(max_bytes as u64 + 1), &mut bytes).context("cannot read standard input")?;
    ensure!(bytes.len() <= max_bytes, "standard input holds more than {} KiB; send less at a time", max_bytes / 1024);
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}
