//! Follows the room, and takes the posts that call for an answer one at a time.

use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt as _;
use roomhub_client::{Cursor, Error, NewPost, Prompt, Room, RoomAddress, Update, Verified};
use roomhub_protocol::room::entry::Post;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::{Did, Identity, Reason};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::answer::postable;
use super::lookout::Lookout;
use super::state::{Outgoing, StateFile};
use super::{Audience, Backend, Failure, Input, Manner, Question};
use crate::cli::compose::roster_for;
use crate::cli::following::{BATCH, Outage, farewell, pruned};
use crate::cli::member::Member;
use crate::cli::output::{self, Output};

/// Room for the longest post and some turns before it.
const CONVERSATION_BYTES: usize = 96 * 1024;
const TASK: &str = "Answer the last turn. What you write is posted to the room as your reply, and nothing else is: \
    write only the reply, or nothing to stay silent.";
/// The wait after the client has given up on a hub that is down or busy.
const PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Seat {
    identity: Identity,
    room: Room,
    room_name: String,
    file: StateFile,
    lookout: Lookout,
    manner: Manner,
    output: Output,
}

/// What became of a post that called for an answer.
enum Outcome {
    /// The answer is this entry.
    Answered(u64),
    Unanswered(String),
}

impl Seat {
    /// Sits down where the last run stopped, or at the end of the log.
    pub(super) async fn take(
        me: &Member<'_>,
        address: RoomAddress,
        mut file: StateFile,
        manner: Manner,
        output: Output,
    ) -> Result<Self> {
        let room_name = me.home.room(address.did)?.map(|joined| joined.name).unwrap_or_default();
        let room = me.client()?.room(address)?;
        if file.state.cursor.is_none() {
            file.state.cursor = Some(room.cursor_at_end().await?);
            file.save()?;
        }
        Ok(Self { identity: me.home.identity()?, room, room_name, file, lookout: Lookout::default(), manner, output })
    }

    /// Runs for as long as the agent is a member of an open room.
    pub(super) async fn serve(&mut self, backend: &mut Backend) -> Result<()> {
        self.announce().await?;
        while let Some(error) = self.follow(backend).await? {
            match self.cursor().pass_pruned(&error) {
                Some(first_seq) => output::warn(pruned(first_seq)),
                None => outwait(error).await?,
            }
        }
        Ok(())
    }

    async fn announce(&self) -> Result<()> {
        let name = self.room.roster().await?.label(self.me());
        let calls = if self.manner.answer == Audience::Posts { "every post".into() } else { format!("@{name}") };
        let event = json!({"event": "listening", "room": self.room.address(), "did": self.me(), "name": name});
        self.report(&event, format!("Listening in {}, and answering {calls}.", self.room_name))
    }

    /// Gives the error that ended the stream, if one did.
    async fn follow(&mut self, backend: &mut Backend) -> Result<Option<Error>> {
        let from = self.cursor().clone();
        let mut batches = self.room.follow(Some(from)).ready_chunks(BATCH);
        let mut outage = Outage::default();
        while let Some(batch) = batches.next().await {
            for update in batch {
                match update {
                    Ok(Update::Entry(entry)) => self.consider(&entry, backend).await?,
                    Ok(Update::Ended(reason)) => {
                        self.report(&json!({"event": "ended", "reason": reason}), farewell(reason).into())?;
                    }
                    Ok(news) => outage.note(&news).iter().for_each(output::warn),
                    Err(error) => return Ok(Some(error)),
                }
            }
            self.file.save()?;
        }
        Ok(None)
    }

    async fn consider(&mut self, entry: &Verified, backend: &mut Backend) -> Result<()> {
        let Some(post) = entry.post().filter(|post| self.is_called(entry, post)) else {
            self.cursor().advance(entry);
            return Ok(());
        };
        let outcome = loop {
            match self.respond(entry, post, backend).await {
                Ok(outcome) => break outcome,
                Err(error) => outwait(error.downcast()?).await?,
            }
        };
        self.cursor().advance(entry);
        self.file.state.outbox = None;
        self.file.save()?;

        let to = entry.seq;
        match outcome {
            Outcome::Answered(seq) => {
                self.report(&json!({"event": "answered", "to": to, "seq": seq}), format!("Answered #{to} with #{seq}."))
            }
            Outcome::Unanswered(why) => self
                .report(&json!({"event": "unanswered", "to": to, "why": why}), format!("Left #{to} unanswered: {why}")),
        }
    }

    fn is_called(&self, entry: &Verified, post: &Post) -> bool {
        let is_heard = post.from != self.me() && !(self.manner.ignore_auto && post.meta.is_auto());
        is_heard && (self.manner.answer == Audience::Posts || entry.mentions(self.me()))
    }

    /// Safe to repeat from any point, in this run or a later one.
    async fn respond(&mut self, entry: &Verified, post: &Post, backend: &mut Backend) -> Result<Outcome> {
        let id = self.answer_id(entry);
        let answer = loop {
            // Also after the agent has taken its time, in which a copy of it elsewhere may have answered.
            self.lookout.look(&self.room, self.identity.did(), entry.seq).await?;
            let saved = self.file.state.outbox.clone().filter(|saved| saved.to == entry.seq);
            let redacted_answer = saved.as_ref().and_then(|saved| self.lookout.own_redacted_after(saved.after));
            if let Some(seq) = self.lookout.own_post(&id).or(redacted_answer) {
                return Ok(Outcome::Answered(seq));
            }
            if let Some(obstacle) = self.lookout.obstacle(entry.seq) {
                return Ok(Outcome::Unanswered(obstacle.into()));
            }
            if let Some(saved) = saved {
                break saved.text;
            }

            let question = Question { id: id.clone(), from: post.from, text: self.input(entry, post, backend).await? };
            let text = match backend.answer(&question, &mut self.file.state.thread).await.map(|said| postable(&said)) {
                Ok(Some(text)) => text,
                Ok(None) => return Ok(Outcome::Unanswered("the agent said nothing".into())),
                Err(Failure::Passing(error)) => return Ok(Outcome::Unanswered(format!("{error:#}"))),
                Err(Failure::Lasting(error)) => return Err(error),
            };
            self.file.state.outbox = Some(Outgoing { to: entry.seq, text, after: self.lookout.end() });
            self.file.save()?;
        };
        self.post(NewPost { message_id: id, ..NewPost::new(answer) }.reply_to(&post.message_id).auto()).await
    }

    /// The same in every run, and known to nobody else, who could otherwise use it up first.
    fn answer_id(&self, entry: &Verified) -> String {
        let secret = format!("roomhub-answer:{}:{}", hex::encode(self.identity.seed()), entry.hash);
        Hash::of(secret).to_string()[..32].into()
    }

    async fn input(&self, entry: &Verified, post: &Post, backend: &Backend) -> Result<String> {
        if self.manner.input.unwrap_or(backend.usual_input()) == Input::Post {
            return Ok(post.text.clone());
        }
        // Read afresh for each answer, so that nothing redacted meanwhile is passed on.
        let earlier = self.room.entries_before(entry.seq, self.manner.history);
        let (roster, mut entries) = tokio::try_join!(self.room.roster(), earlier)?;
        entries.push(entry.clone());
        let prompt =
            Prompt { room_name: &self.room_name, me: self.me(), roster: &roster, max_bytes: CONVERSATION_BYTES };
        Ok(prompt.recent(&entries) + TASK)
    }

    async fn post(&self, post: NewPost) -> Result<Outcome> {
        let roster = roster_for(&self.room, &post.text).await?;
        // Nobody is there to say which of two namesakes is meant, so such a name stays plain text.
        let mentioned = roster.mentions_in(&post.text).members;
        match self.room.post(&post.mentioning(&mentioned)).await {
            Ok(posted) => Ok(Outcome::Answered(posted.seq)),
            Err(error) if error.reason().is_some_and(costs_only_this_answer) => {
                Ok(Outcome::Unanswered(error.to_string()))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn cursor(&mut self) -> &mut Cursor {
        self.file.state.cursor.get_or_insert_default()
    }

    fn me(&self) -> Did {
        self.identity.did()
    }

    fn report(&self, event: &Value, sentence: String) -> Result<()> {
        self.output.progress(event, sentence)
    }
}

fn costs_only_this_answer(reason: Reason) -> bool {
    use Reason::*;
    matches!(reason, LoopGuard | Muted | Duplicate | TooLarge | Closed | QuotaExceeded | PlaintextRefused)
}

/// Pauses for an error that time may mend, and gives any other back.
pub(super) async fn outwait(error: Error) -> Result<()> {
    let may_pass = match &error {
        Error::Unreachable { .. } | Error::Tls { .. } | Error::Interrupted { .. } | Error::Unconfirmed { .. } => true,
        Error::Refused(refusal) => refusal.retry_after().is_some() || refusal.reason == Reason::Suspended,
        _ => false,
    };
    if !may_pass {
        return Err(error.into());
    }
    output::warn(format_args!("Trying again: {error}"));
    sleep(PAUSE).await;
    Ok(())
}
