//! `roomhub agent --work`: claims the packages of missions, and has the agent do them one at a time.
//!
//! The room is the judge of what the agent holds. The [`Journal`] adds only what the room has yet to be told, so that
//! no run that has ended is repeated.

mod journal;
mod report;
mod watch;

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use roomhub_client::{Error, Room, RoomAddress};
use roomhub_protocol::room::Name;
use roomhub_protocol::room::op::Profile;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::work::mission::op::{Claim, Complete, Fail, NewRequest, Resume, Resumed};
use roomhub_protocol::work::mission::{Capsule, MissionView, Package, PackageStatus, Workspace};
use roomhub_protocol::{Identity, Reason};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use self::journal::Ended;
pub(super) use self::journal::Journal;
use self::report::{Done, Need, Needs, Report};
use self::watch::{Watch, is_loss};
use super::a2a::Thread;
use super::program::MAX_OUTPUT_BYTES;
use super::seat::outwait;
use super::state::StateFile;
use super::{Backend, Failure, Question};
use crate::cli::following::farewell;
use crate::cli::member::Member;
use crate::cli::output::{self, Output};
use crate::cli::work::holding::why_not;
use crate::cli::work::values::capability;
use crate::cli::work::{set_profile, survey, unproven};

const PAUSE_WHILE_MUTED: Duration = Duration::from_secs(10);

// Which packages the agent takes.
#[derive(Args)]
#[command(next_help_heading = "Working on missions")]
pub(super) struct Trade {
    /// Work on missions instead of answering posts. The agent is given a package's capsule, and prints its result
    #[arg(long, conflicts_with_all = ["answer", "ignore_auto", "input", "history"])]
    pub(super) work: bool,
    /// What it can do, separated by commas; this sets its profile [default: its profile's]
    #[arg(long, requires = "work", value_name = "LIST", value_delimiter = ',', value_parser = capability)]
    capabilities: Option<Vec<Name>>,
    /// What it runs on, for requests that prefer a provider
    #[arg(long, requires = "work", value_name = "NAME")]
    provider: Option<Name>,
    /// How long a lease is, and so how long a dead agent keeps a package [default: 600]
    #[arg(long, requires = "work", value_name = "SECONDS")]
    lease: Option<NonZeroU32>,
}

pub(super) struct Worker {
    identity: Identity,
    room: Room,
    file: StateFile,
    trade: Trade,
    output: Output,
}

impl Worker {
    pub(super) async fn hire(
        me: &Member<'_>,
        address: RoomAddress,
        file: StateFile,
        trade: Trade,
        output: Output,
    ) -> Result<Self> {
        let room = me.client()?.room(address)?;
        if trade.capabilities.is_some() {
            set_profile(&me.home, &room, Profile { name: None, capabilities: trade.capabilities.clone() }).await?;
        }
        if let Err(doubt) = survey(Path::new(".")).await {
            output::warn(unproven(&doubt));
        }
        Ok(Self { identity: me.home.identity()?, room, file, trade, output })
    }

    /// Runs for as long as the agent is a member of an open room.
    pub(super) async fn serve(&mut self, backend: &mut Backend) -> Result<()> {
        self.room.confirm(&self.file.state.journal_cursor).await?;
        let mut watch = Watch::start(&self.room).await?;
        self.file.state.journal.keep_only(|mission| watch.due.contains(mission));
        let event = json!({"event": "listening", "room": self.room.address(), "did": self.room.me()});
        self.output.progress(&event, "Waiting for packages that fit.")?;
        while let Err(error) = self.work(&mut watch, backend).await {
            match error.downcast()? {
                Error::Pruned { .. } => {}
                error if error.reason() == Some(Reason::Muted) => {
                    output::warn(error);
                    sleep(PAUSE_WHILE_MUTED).await;
                }
                // The updates say how the room has ended.
                error
                    if matches!(error.reason(), Some(Reason::Closed | Reason::NotAMember)) && !watch.due.is_empty() =>
                {
                    watch.due.clear()
                }
                error => outwait(error).await?,
            }
        }
        watch.ended.map_or(Ok(()), |reason| {
            self.output.progress(&json!({"event": "ended", "reason": reason}), farewell(reason))
        })
    }

    /// Safe to repeat from any point, in this run of the command or a later one.
    async fn work(&mut self, watch: &mut Watch, backend: &mut Backend) -> Result<()> {
        loop {
            watch.idle().await?;
            let Some(mission) = watch.due.first().filter(|_| watch.ended.is_none()).cloned() else { return Ok(()) };
            let has_acted = match self.attend(&mission, watch, backend).await {
                // The step that took the package away comes as an update, and has the mission looked at again.
                Err(error) if error.downcast_ref().is_some_and(is_loss) => {
                    output::warn(format_args!("Mission {mission}: {error}"));
                    false
                }
                acted => acted?,
            };
            if !has_acted {
                watch.due.remove(&mission);
            }
        }
    }

    /// Does the next thing that there is to do in `mission`, if there is one. What is held comes before what is new.
    async fn attend(&mut self, mission: &str, watch: &mut Watch, backend: &mut Backend) -> Result<bool> {
        let (view, me) = (watch.look(mission).await?, self.room.me());
        for package in &view.packages {
            match (package.status, self.file.state.journal.get(mission, &package.id).cloned()) {
                (_, Some(_)) if package.is_closed() => self.note(mission, &package.id, None)?,
                _ if package.holder != Some(me) => continue,
                (PackageStatus::Working, Some(ended))
                | (PackageStatus::Waiting, Some(ended @ Ended { report: Report::Needs(_) | Report::GivesUp(_), .. })) => {
                    self.hand_in(mission, &package.id, ended).await?
                }
                (PackageStatus::Working, None) => self.resume(mission, &package.id, watch, backend).await?,
                _ => continue,
            }
            return Ok(true);
        }
        self.claim(&view, watch, backend).await
    }

    async fn claim(&mut self, view: &MissionView, watch: &mut Watch, backend: &mut Backend) -> Result<bool> {
        let (mission, journal) = (&view.charter.id, &self.file.state.journal);
        let is_wanted = |package: &&Package| {
            package.requested_by != Some(self.room.me()) && !journal.has_declined(mission, &package.id)
        };
        let open = view.packages.iter().filter(|package| package.status == PackageStatus::Open);
        let choices = match open.partition::<Vec<_>, _>(is_wanted) {
            (wanted, _) if wanted.is_empty() => return Ok(false),
            // The room knows best which is meant for this provider.
            (wanted, unwanted) if wanted.len() > 1 && unwanted.is_empty() => vec![None],
            (wanted, _) => wanted.iter().map(|package| Some(package.id.clone())).collect(),
        };
        let workspace = workspace().await;
        for package in choices {
            let (provider, lease_seconds, workspace) =
                (self.trade.provider.clone(), self.trade.lease, workspace.clone());
            let claim =
                Claim { mission: mission.clone(), capabilities: None, provider, package, lease_seconds, workspace };
            let since = Instant::now();
            let Some(package) = self.room.claim(claim).await?.package else { continue };
            watch.look(mission).await?;
            self.tell("claimed", mission, &package, json!({}), "claimed")?;
            // A lease may have lapsed between the end of a run and its report.
            if self.file.state.journal.get(mission, &package).is_none() {
                let capsule = self.room.capsule(mission, &package).await?;
                // An earlier holder's requests may still be open.
                if capsule.package.status == PackageStatus::Working {
                    self.run(capsule, since, watch, backend).await?;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    async fn resume(&mut self, mission: &str, package: &str, watch: &mut Watch, backend: &mut Backend) -> Result<()> {
        let resume = Resume { mission: mission.into(), package: package.into(), workspace: workspace().await };
        let since = Instant::now();
        match self.room.resume(resume).await? {
            Resumed::Resumed { capsule: Some(capsule) } => {
                self.tell("resumed", mission, package, json!({}), "resumed")?;
                self.run(*capsule, since, watch, backend).await
            }
            not_yet => self.tell("held_up", mission, package, json!({"why": why_not(&not_yet)}), &why_not(&not_yet)),
        }
    }

    /// Has the agent work for as long as the package is its own, and notes how that ended.
    async fn run(&mut self, capsule: Capsule, since: Instant, watch: &mut Watch, backend: &mut Backend) -> Result<()> {
        let (mission, package) = (&capsule.mission, &capsule.package);
        let run = (hex::encode(self.identity.seed()), self.room.address().did, mission, &package.id, package.runs);
        let id = Hash::of(format!("roomhub-run:{}", json!(run))).to_string()[..32].into();
        let question = Question { id, from: self.room.me(), text: report::task(&capsule) };
        // The capsule is all that a run knows, so an A2A agent gets a new conversation.
        let mut thread = Thread::default();
        let answered = tokio::select! {
            biased;
            answered = backend.answer(&question, &mut thread) => Ok(answered),
            lost = watch.keep(mission, package, since) => Err(lost),
        };
        let report = match answered {
            Ok(Ok(_)) if thread.wants_input() => Report::failure("the agent wants more input, and made no request"),
            Ok(Ok(printed)) if printed.len() >= MAX_OUTPUT_BYTES => Report::failure("the agent's answer is too long"),
            Ok(Ok(printed)) => Report::read(&printed),
            Ok(Err(Failure::Passing(error))) => {
                // The reason may hold what is no business of the room's.
                output::warn(format_args!("Mission {mission}, package {}: {error:#}", package.id));
                Report::failure("the agent failed or ran out of time; its own log says why")
            }
            Ok(Err(Failure::Lasting(error))) => return Err(error),
            Err(lost) => {
                backend.cancel().await;
                let why = lost?;
                return self.tell("lost", mission, &package.id, json!({"why": why}), &format!("stopped, since {why}"));
            }
        };
        let workspace = if matches!(report, Report::Needs(_)) { workspace().await } else { None };
        let answered = capsule.answers.iter().map(|request| request.id.clone()).collect();
        self.file.state.journal_cursor = watch.cursor.clone();
        self.note(mission, &package.id, Some(Ended { report, workspace, answered }))
    }

    /// Tells the room how a run ended. What the room will never take is replaced by a failure that says why.
    async fn hand_in(&mut self, mission: &str, package: &str, ended: Ended) -> Result<()> {
        let is_final =
            |reason| matches!(reason, Reason::TooLarge | Reason::InvalidParams | Reason::Cycle | Reason::LimitReached);
        let next = match self.send(mission, package, &ended).await {
            Err(ref error)
                if let Some(Error::Refused(refusal)) = error.downcast_ref()
                    && is_final(refusal.reason) =>
            {
                Some(Report::failure(format_args!("the room refused the agent's answer: {}", refusal.detail)))
            }
            next => next?,
        };
        self.note(mission, package, next.map(|report| Ended { report, ..ended }))
    }

    /// Gives what the journal is to hold from now on.
    async fn send(&self, mission: &str, package: &str, ended: &Ended) -> Result<Option<Report>> {
        match ended.report.clone() {
            Report::Done(Done { result, artifacts }) => {
                let complete = Complete { mission: mission.into(), package: package.into(), result, artifacts };
                let receipt = self.room.complete(complete).await?;
                self.tell("completed", mission, package, json!({"receipt": receipt}), "completed").map(|()| None)
            }
            Report::GivesUp(given_up) => {
                let (note, release) = (given_up.note(), Some(given_up.release));
                let standing =
                    self.room.fail(Fail { mission: mission.into(), package: package.into(), note, release }).await?;
                self.tell(
                    "failed",
                    mission,
                    package,
                    json!({"why": given_up.fail}),
                    &format!("given up: {}", given_up.fail),
                )?;
                // Kept, so that the agent does not claim what it has handed back.
                Ok((standing.status == PackageStatus::Open).then(|| ended.report.clone()))
            }
            Report::Needs(Needs { requests }) => {
                let mut ids = Vec::new();
                for Need { kind, key, detail, capabilities, prefer, authors, plan } in requests {
                    let (mission, source, workspace) = (mission.into(), package.into(), ended.workspace.clone());
                    let new = NewRequest {
                        mission,
                        source,
                        kind,
                        key,
                        detail,
                        capabilities,
                        prefer,
                        authors,
                        plan,
                        workspace,
                    };
                    ids.push(self.room.request(new).await?.request);
                }
                if ids.iter().all(|id| ended.answered.contains(id)) {
                    return Ok(Some(Report::failure("the agent asked for nothing that it had not been told already")));
                }
                self.tell("requested", mission, package, json!({"requests": ids}), "made its requests").map(|()| None)
            }
        }
    }

    fn note(&mut self, mission: &str, package: &str, ended: Option<Ended>) -> Result<()> {
        self.file.state.journal.set(mission, package, ended);
        self.file.save()
    }

    fn tell(&self, event: &str, mission: &str, package: &str, mut fields: Value, words: &str) -> Result<()> {
        (fields["event"], fields["mission"], fields["package"]) = (event.into(), mission.into(), package.into());
        self.output.progress(&fields, format!("Mission {mission}, package {package}: {words}"))
    }
}

/// The agent works where it was started.
async fn workspace() -> Option<Workspace> {
    survey(Path::new(".")).await.ok()
}
