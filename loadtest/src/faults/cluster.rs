//! The faults that take several nodes, and how long a lost node's rooms go without an owner.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use futures_util::StreamExt as _;
use futures_util::future::{join_all, try_join_all};
use futures_util::stream::FuturesUnordered;
use rand::RngExt as _;
use rand::seq::IndexedRandom as _;
use rustix::process::Signal;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::check::Promise;
use super::fault::Fault;
use super::members::Crowd;
use super::patience::{PATIENCE, insist, until};
use super::site::store_link::{Condition, Trap};
use super::trial::Trial;

/// How long a balancer takes to notice a node that does not answer.
const HEALTH_CHECK: Duration = Duration::from_millis(300);
const PROBE_EVERY: Duration = Duration::from_millis(100);
/// More would swamp a slow machine, and so prolong what they measure.
const PROBES_AT_ONCE: usize = 5;

/// A node that is about to be lost.
struct Victim {
    node: usize,
    /// The places of its rooms' crowds.
    rooms: Vec<usize>,
}

impl Trial<'_> {
    pub(super) async fn kill_owner(&mut self) -> Result<bool> {
        let (victim, since) = (self.choose_victim().await?, Instant::now());
        self.site.stop_node(victim.node, Signal::KILL).await?;
        self.set_link(victim.node, Condition::Open);
        let has_bitten = self.await_takeover(Fault::Kill, &victim, since).await?;
        self.site.start_node(victim.node).await?;
        Ok(has_bitten)
    }

    /// Requests reach the node until the balancer notices, and wait there until it thaws.
    pub(super) async fn freeze(&mut self) -> Result<bool> {
        let (victim, since) = (self.choose_victim().await?, Instant::now());
        self.site.nodes[victim.node].process()?.signal(Signal::STOP);
        sleep(HEALTH_CHECK).await;
        self.site.route_to(victim.node, false);
        let has_bitten = self.await_takeover(Fault::Freeze, &victim, since).await?;
        sleep(self.some_time(300)).await;
        self.site.nodes[victim.node].process()?.signal(Signal::CONT);
        self.set_link(victim.node, Condition::Open);
        self.site.route_to(victim.node, true);
        Ok(has_bitten)
    }

    /// The node still has NATS and its members' connections.
    pub(super) async fn isolate(&mut self) -> Result<bool> {
        let (victim, since) = (self.choose_victim().await?, Instant::now());
        let condition = if self.rng.random() { Condition::Silent } else { Condition::Cut };
        self.set_link(victim.node, condition);
        sleep(HEALTH_CHECK).await;
        self.site.route_to(victim.node, false);
        let has_bitten = self.await_takeover(Fault::Isolate, &victim, since).await?;
        let admin = self.site.nodes[victim.node].admin()?;
        if admin.is_ready().await {
            self.findings.push(Promise::Available.broken("a node without its store says that it is ready"));
        }
        self.set_link(victim.node, Condition::Open);
        if !until(async || admin.is_ready().await).await {
            bail!("a node that has its store back is not ready");
        }
        self.site.route_to(victim.node, true);
        Ok(has_bitten)
    }

    pub(super) async fn restart_nats(&mut self) -> Result<bool> {
        let time = Duration::from_millis(100) + self.some_time(1500);
        let bus = self.site.bus.as_mut().context("there is no NATS")?;
        let broken = bus.state.broken.get();
        bus.kill();
        sleep(time).await;
        bus.start().await?;
        Ok(bus.state.broken.get() > broken)
    }

    pub(super) async fn lose_messages(&mut self) -> Result<bool> {
        let bus = &self.site.bus.as_ref().context("there is no NATS")?.state;
        let enough = bus.lost.get() + self.rng.random_range(5..40);
        bus.loss.set(self.rng.random_range(0.2..1.0));
        let has_bitten = until(async || bus.lost.get() >= enough).await;
        bus.loss.set(0.0);
        Ok(has_bitten)
    }

    fn set_link(&self, node: usize, condition: Condition) {
        self.site.nodes[node].link.iter().for_each(|link| _ = link.state.condition.send_replace(condition));
    }

    /// A node that owns rooms. Half the time it is caught with a commit on its way, which arrives once its link opens.
    async fn choose_victim(&mut self) -> Result<Victim> {
        // The fault before must be over, or its time would be counted as this one's.
        let owner = async |crowd: &Crowd| {
            takes_posts(crowd).await?;
            self.site.owner_of(crowd.room()).await?.context("a room that takes posts has no owner")
        };
        let owners = try_join_all(self.crowds.iter().map(|crowd| insist(async || owner(crowd).await))).await?;
        let caught = if self.rng.random() { self.spring(Trap::FallSilent).await } else { None };
        let node = caught.unwrap_or(*owners.choose(&mut self.rng).context("there is no room")?);
        (0..self.site.nodes.len())
            .filter(|other| *other != node)
            .for_each(|other| self.set_link(other, Condition::Open));
        Ok(Victim { node, rooms: (0..owners.len()).filter(|room| owners[*room] == node).collect() })
    }

    /// Waits until each of the victim's rooms takes a post, and gives whether it had any.
    async fn await_takeover(&mut self, fault: Fault, victim: &Victim, since: Instant) -> Result<bool> {
        for back in join_all(victim.rooms.iter().map(|room| takes_posts(&self.crowds[*room]))).await {
            let time = back? - since;
            self.tally.add_takeover(fault, time);
            if time > self.recover_within {
                self.findings
                    .push(Promise::Available.broken(format_args!("after {fault}, a room was away for {time:.1?}")));
            }
        }
        Ok(!victim.rooms.is_empty())
    }
}

/// When the room first acknowledges a post. Attempts overlap, so that one which hangs is not counted against the hub.
async fn takes_posts(crowd: &Crowd) -> Result<Instant> {
    let (mut ticks, mut attempts) = (interval(PROBE_EVERY), FuturesUnordered::new());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let first = async {
        loop {
            tokio::select! {
                _ = ticks.tick(), if attempts.len() < PROBES_AT_ONCE => attempts.push(crowd.probe("is anyone there?")),
                Some(is_taken) = attempts.next() => if is_taken { return Instant::now() },
            }
        }
    };
    timeout(PATIENCE, first).await.with_context(|| format!("a room took no post for {PATIENCE:?}"))
}
