//! The faults, and how each is brought about on one node or on the store.
//!
//! Each gives whether it *bit*: whether there is evidence that it got in the way of the members' work.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::ValueEnum;
use futures_util::future::join_all;
use rand::RngExt as _;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, prlimit};
use tokio::time::{sleep, timeout};

use super::check::Promise;
use super::patience::until;
use super::site::store_link::{Condition, Trap};
use super::site::{Layout, POISON, POISONED};
use super::trial::Trial;
use crate::system::hub::launch::Database;

/// Longer than the hub waits for its store.
const LONG_STALL: Duration = Duration::from_secs(11);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Fault {
    /// SIGKILL of a room's owner
    Kill,
    /// SIGTERM of each node in turn
    Restart,
    /// Members' connections break between a commit and its answer, and pushes' before theirs
    CutMember,
    /// The store answers nothing for up to a second
    Stall,
    /// The same for longer than the hub waits
    LongStall,
    /// A room panics; needs a debug build of the hub
    Panic,
    /// SQLite cannot write
    FullDisk,
    /// Postgres crashes or is shut down, and comes back
    RestartPostgres,
    /// The connection to Postgres breaks between a commit and its answer
    CutStore,
    /// It breaks first, and the commit arrives after the room was loaded again
    LateCommit,
    /// SIGSTOP of a room's owner until its lease has lapsed, then SIGCONT
    Freeze,
    /// A room's owner is cut off from Postgres until its lease has lapsed
    Isolate,
    /// nats-server is killed, and comes back
    RestartNats,
    /// NATS loses messages
    LoseMessages,
}

impl Fault {
    /// The flags that it needs, if `layout` lacks them.
    pub(crate) fn lacks(self, layout: &Layout) -> Option<&'static str> {
        let is_sqlite = matches!(layout.launcher.database, Database::Sqlite);
        match self {
            Self::FullDisk if !is_sqlite => Some("one node on SQLite"),
            Self::RestartPostgres | Self::CutStore | Self::LateCommit if is_sqlite => Some("--postgres"),
            Self::Freeze | Self::Isolate | Self::RestartNats | Self::LoseMessages if layout.nodes == 1 => {
                Some("--nodes 3")
            }
            _ => None,
        }
    }

    /// All that `layout` allows. The hub is taken to be built as this program is.
    pub(super) fn usual(layout: &Layout) -> Vec<Self> {
        let is_possible =
            |fault: &Self| fault.lacks(layout).is_none() && (*fault != Self::Panic || cfg!(debug_assertions));
        Self::value_variants().iter().copied().filter(is_possible).collect()
    }
}

/// Lets the hubs that are started from now on outlive a write past their limit on file size, which then only fails.
pub(super) fn ignore_file_size_signal() {
    #[allow(unsafe_code, reason = "a child inherits an ignored signal, and not a handled one")]
    // SAFETY: no handler is installed.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

impl Trial<'_> {
    pub(super) async fn inject(&mut self, fault: Fault) -> Result<bool> {
        match fault {
            Fault::Kill => self.kill().await,
            Fault::Restart => self.restart_in_turn().await,
            Fault::CutMember => Ok(self.cut_members().await),
            Fault::Stall => {
                let time = Duration::from_millis(100) + self.some_time(900);
                self.stall(time).await
            }
            Fault::LongStall => self.stall(LONG_STALL).await,
            Fault::Panic => Ok(self.panic().await),
            Fault::FullDisk => self.fill_disk().await,
            Fault::RestartPostgres => self.restart_postgres().await,
            Fault::CutStore => Ok(self.spring(Trap::LoseAnswer).await.is_some()),
            Fault::LateCommit => {
                let delay = self.some_time(400);
                Ok(self.spring(Trap::Delay(delay)).await.is_some())
            }
            Fault::Freeze => self.freeze().await,
            Fault::Isolate => self.isolate().await,
            Fault::RestartNats => self.restart_nats().await,
            Fault::LoseMessages => self.lose_messages().await,
        }
    }

    async fn kill(&mut self) -> Result<bool> {
        if self.site.nodes.len() > 1 {
            return self.kill_owner().await;
        }
        let broken = self.site.balancer.state.broken.get();
        self.site.stop_node(0, Signal::KILL).await?;
        self.site.start_node(0).await?;
        Ok(self.site.balancer.state.broken.get() > broken)
    }

    async fn restart_in_turn(&mut self) -> Result<bool> {
        let broken = self.site.balancer.state.broken.get();
        for number in 0..self.site.nodes.len() {
            let status = self.site.stop_node(number, Signal::TERM).await?;
            if !status.success() {
                self.findings.push(Promise::Available.broken(format_args!("SIGTERM ended a node with {status}")));
            }
            self.site.start_node(number).await?;
            self.let_members_work(10).await?;
        }
        Ok(self.site.balancer.state.broken.get() > broken)
    }

    async fn cut_members(&mut self) -> bool {
        let (answers, pushes) = (&self.site.balancer.state.answers_to_lose, &self.site.endpoints.state.answers_to_lose);
        answers.set(self.rng.random_range(1..=6));
        pushes.set(1);
        until(async || answers.get() == 0).await
    }

    /// A post that is sent and acknowledged meanwhile cannot have been stored.
    async fn stall(&mut self, time: Duration) -> Result<bool> {
        let mut lock = None;
        if self.site.postgres.is_none() {
            sqlx::raw_sql("BEGIN IMMEDIATE").execute(lock.insert(self.site.nodes[0].open_sqlite().await?)).await?;
        }
        self.set_links(Condition::Silent);
        let probes = join_all(self.crowds.iter().map(|crowd| timeout(time, crowd.probe("during a stall"))));
        let (probes, ()) = tokio::join!(probes, sleep(time));
        self.set_links(Condition::Open);
        if let Some(mut db) = lock {
            sqlx::raw_sql("ROLLBACK").execute(&mut db).await?;
        }
        if probes.contains(&Ok(true)) {
            self.findings.push(Promise::Durable.broken("a post was acknowledged while the store was stalled"));
        }
        Ok(!probes.contains(&Ok(true)))
    }

    fn set_links(&self, condition: Condition) {
        self.site
            .nodes
            .iter()
            .flat_map(|node| &node.link)
            .for_each(|link| _ = link.state.condition.send_replace(condition));
    }

    async fn panic(&mut self) -> bool {
        let crowd = &self.crowds[self.rng.random_range(0..self.crowds.len())];
        let mut panics = || self.site.nodes.iter_mut().map(|node| node.log().matches(POISONED).count()).sum::<usize>();
        let before = panics();
        // An attempt may be lost to the fault before.
        for _ in 0..100 {
            if crowd.probe(POISON).await {
                return false;
            }
            if panics() > before {
                return true;
            }
            sleep(Duration::from_millis(100)).await;
        }
        false
    }

    /// Limits the size of the hub's files: first so that a write may be torn, then to nothing, which stops its log too.
    async fn fill_disk(&mut self) -> Result<bool> {
        let (time, node) = (self.some_time(300), &mut self.site.nodes[0]);
        let torn_at = node.sqlite_files()[1].metadata()?.len() + self.rng.random_range(0..20_000);
        let (admin, process) = (node.admin()?, Pid::from_raw(node.process()?.id() as i32));
        let failures = async || admin.metrics().await.ok()?.get("roomhub_commit_failures_total").copied();
        let usual = getrlimit(Resource::Fsize);
        let limit = |bytes| prlimit(process, Resource::Fsize, Rlimit { current: Some(bytes), ..usual });
        limit(torn_at)?;
        sleep(time).await;

        limit(0)?;
        let before = failures().await.context("the hub does not count failed commits")?;
        let has_bitten = until(async || failures().await > Some(before + 1.0)).await;
        prlimit(process, Resource::Fsize, usual)?;
        Ok(has_bitten)
    }

    async fn restart_postgres(&mut self) -> Result<bool> {
        let links: Vec<_> = self.site.nodes.iter().flat_map(|node| &node.link).map(|link| &link.state.broken).collect();
        let broken = || links.iter().copied().map(Cell::get).sum::<usize>();
        let (before, signal) = (broken(), if self.rng.random() { Signal::QUIT } else { Signal::INT });
        self.site.postgres.as_mut().context("there is no Postgres")?.restart(signal).await?;
        Ok(broken() > before)
    }

    /// Sets `trap` for every node, and gives the first that it springs on.
    pub(super) async fn spring(&self, trap: Trap) -> Option<usize> {
        let traps: Vec<_> = self.site.nodes.iter().flat_map(|node| &node.link).map(|link| &link.state.trap).collect();
        let sprung = || traps.iter().position(|trap| trap.get().is_none());
        traps.iter().for_each(|place| place.set(Some(trap)));
        until(async || sprung().is_some()).await;
        let first = sprung();
        traps.iter().for_each(|place| place.set(None));
        first
    }
}
