//! `roomhub agent`: a seat in a room for an agent that can sign nothing.
//!
//! The [`seat`] follows the room and holds the key. For each post that calls for an answer it asks a [`program`] or
//! an [`a2a`] agent, and posts what comes back. With `--work`, [`work`] asks it about packages instead.

mod a2a;
mod answer;
mod lookout;
mod program;
mod seat;
mod state;
mod work;

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use clap::{ArgGroup, Args, ValueEnum};
use roomhub_client::{MemberOnly, RoomAddress};
use roomhub_protocol::Did;
use roomhub_protocol::room::outcome::Joined;
use roomhub_protocol::room::page::Hash;
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

use self::a2a::{Remote, Thread};
use self::program::Program;
use self::seat::Seat;
use self::state::StateFile;
pub(super) use self::state::resync;
use self::work::{Trade, Worker};
use super::Options;
use super::args::RoomRef;
use super::member::Member;
use super::output::Output;

#[derive(Args)]
#[command(group(ArgGroup::new("backend").required(true).args(["a2a", "command"])))]
#[command(override_usage = "roomhub agent <ROOM> --as <NAME> [OPTIONS] -- <COMMAND>...
       roomhub agent <ROOM> --as <NAME> [OPTIONS] --a2a <URL>")]
pub(super) struct AgentArgs {
    /// A joined room's id, DID or name, or an invite link or room URL to join by
    room: String,
    #[command(flatten)]
    manner: Manner,
    /// How long one answer may take
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The address of an A2A agent, or of its card
    #[arg(long, value_name = "URL", value_parser = http_url)]
    a2a: Option<Url>,
    /// A header for the A2A agent, as 'Name: value', or @FILE with one on each line; may be repeated
    #[arg(long, conflicts_with = "command")]
    header: Vec<String>,
    /// Call the A2A agent here, whatever address its card gives
    #[arg(long, value_name = "URL", value_parser = http_url, conflicts_with = "command")]
    endpoint: Option<Url>,
    /// A program that reads the conversation on stdin and prints its answer
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    trade: Trade,
}

// Which posts the agent answers, and what it is told.
#[derive(Args)]
struct Manner {
    /// Which posts to answer
    #[arg(long, value_enum, ignore_case = true, default_value_t = Audience::Mentions)]
    answer: Audience,
    /// Answer no post that is marked `auto`, as other agents' are
    #[arg(long)]
    ignore_auto: bool,
    /// What the agent is given [default: conversation for a program, post for --a2a]
    #[arg(long, value_enum, ignore_case = true)]
    input: Option<Input>,
    /// How many entries before the post a conversation holds
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(..=1000))]
    history: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Audience {
    /// Those that mention the agent
    Mentions,
    /// Every post by another member
    Posts,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Input {
    /// The roster and the recent turns, as a prompt for a model
    Conversation,
    /// The text of the post alone
    Post,
}

/// Who thinks of the answers.
enum Backend {
    Program(Program),
    A2a(Box<Remote>),
}

/// What a backend is asked.
struct Question {
    /// The same each time that one post is asked about.
    id: String,
    from: Did,
    text: String,
}

/// Why a backend gave no answer.
enum Failure {
    /// This post goes unanswered.
    Passing(anyhow::Error),
    /// No post can be answered until somebody changes the set-up. The command ends, and keeps its place.
    Lasting(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Passing(error)
    }
}

impl Backend {
    async fn find(args: &AgentArgs) -> Result<Self> {
        let limit = Duration::from_secs(args.timeout.into());
        Ok(match &args.a2a {
            Some(url) => Self::A2a(Remote::find(url, args.endpoint.as_ref(), &args.header, limit).await?.into()),
            None => Self::Program(Program::find(&args.command, limit)?),
        })
    }

    /// A program is stopped by dropping its answer, while an A2A agent has to be told.
    async fn cancel(&mut self) {
        if let Self::A2a(remote) = self {
            remote.cancel().await;
        }
    }

    /// A program starts afresh each time, while an A2A agent keeps a conversation of its own.
    fn usual_input(&self) -> Input {
        match self {
            Self::Program(_) => Input::Conversation,
            Self::A2a(_) => Input::Post,
        }
    }

    async fn answer(&mut self, question: &Question, thread: &mut Thread) -> Result<String, Failure> {
        match self {
            Self::Program(program) => program.answer(&question.text).await,
            Self::A2a(remote) => remote.answer(question, thread).await,
        }
    }
}

pub(super) async fn run(args: AgentArgs, options: &Options, output: Output) -> Result<()> {
    options.require_persona("agent")?;
    let me = Member::new(options, output)?;
    // First, so that a mistake here spends no invite.
    let mut backend = Backend::find(&args).await?;
    let (address, link) = find_room(&me, args.room.trim()).await?;

    let mut file = StateFile::lock(&me.home, address.did)?;
    if link.is_some() {
        file.state.link = link;
        file.save()?;
    }
    let stopped = stop_signal()?;
    let serving = async {
        match args.trade.work {
            true => Worker::hire(&me, address, file, args.trade, output).await?.serve(&mut backend).await,
            false => Seat::take(&me, address, file, args.manner, output).await?.serve(&mut backend).await,
        }
    };
    let ended = tokio::select! {
        ended = serving => ended,
        () = stopped => Ok(()),
    };
    backend.cancel().await;
    ended
}

/// Where the room is, and the hash of the link if it was joined just now. A link that was used before leads to the
/// same room though its invite is spent, so one command serves for every start.
async fn find_room(me: &Member<'_>, given: &str) -> Result<(RoomAddress, Option<Hash>)> {
    if !given.contains("://") {
        let found = me.home.find(&given.parse::<RoomRef>().map_err(anyhow::Error::msg)?);
        return Ok((found.context("an agent's first start takes a link from `roomhub invite`")?, None));
    }
    let (link, named) = (Hash::of(given), given.parse::<RoomAddress>().ok());
    let marked = MemberOnly::in_link(given)?;
    for room in me.home.rooms()? {
        // What the link says of the room's group is news unless the list says the same.
        let is_named =
            named.as_ref() == Some(&room.url) && marked.is_none_or(|marked| room.member_only == Some(marked));
        if is_named || StateFile::peek(&me.home, room.url.did)?.link == Some(link) {
            return Ok((room.url, None));
        }
    }
    match me.enter(given, None, None).await? {
        (room, Joined::Joined { .. }) => Ok((room.url, Some(link))),
        (room, Joined::Pending) => bail!("asked to join {}; start again once an admin has approved", room.name),
    }
}

/// The program has a process group of its own, which the terminal's signals miss. It is stopped by being dropped.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

fn http_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("expected an address such as http://localhost:9999")?;
    if url.username().is_empty() && url.password().is_none() { Ok(url) } else { Err("give credentials with --header") }
}
