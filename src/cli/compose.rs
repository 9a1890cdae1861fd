//! From what someone typed to a post: `@name` becomes a mention, and an entry's number the post that is answered.

use anyhow::{Context as _, Result};
use roomhub_client::{NameError, NewPost, Room, Roster};

/// A post that is ready to send.
pub(super) struct Composed {
    pub(super) post: NewPost,
    /// The `@name`s that no member has. They stay plain text, as `@override` should.
    pub(super) unknown: Vec<String>,
}

/// The post of `text` in `room`, as an answer to the entry `reply_to`.
pub(super) async fn compose(room: &Room, text: &str, reply_to: Option<u64>) -> Result<Composed> {
    let roster = if text.contains('@') { roster_of(room).await? } else { Roster::default() };
    let mut composed = with_mentions(text, &roster)?;
    if let Some(seq) = reply_to {
        let answered = room.post_at(seq).await?.with_context(|| format!("entry {seq} is no post that you can read"))?;
        composed.post = composed.post.reply_to(&answered.message_id);
    }
    Ok(composed)
}

/// A name that several members share is an error.
pub(super) fn with_mentions(text: &str, roster: &Roster) -> Result<Composed, NameError> {
    let (mentions, mut unknown) = (roster.mentions_in(text), Vec::new());
    for problem in mentions.unresolved {
        match problem {
            NameError::Unknown(name) => unknown.push(name),
            shared => return Err(shared),
        }
    }
    Ok(Composed { post: NewPost::new(text).mentioning(&mentions.members), unknown })
}

/// A stranger sees no roster, and may still post to an open room.
async fn roster_of(room: &Room) -> Result<Roster> {
    match room.roster().await {
        Err(error) if error.reason() == Some(roomhub_protocol::Reason::NotAMember) => Ok(Roster::default()),
        roster => Ok(roster?),
    }
}
