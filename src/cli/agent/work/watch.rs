//! Listens for missions that need a look, and keeps the agent's leases while it works.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::StreamExt as _;
use futures_util::stream::BoxStream;
use roomhub_client::{Content, Cursor, Error, Room, Update, Verified};
use roomhub_protocol::Reason;
use roomhub_protocol::message::session::EndReason;
use roomhub_protocol::room::entry::{By, Event};
use roomhub_protocol::work::mission::op::Renew;
use roomhub_protocol::work::mission::{MissionView, Package, PackageStatus, Step};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::cli::following::Outage;
use crate::cli::output;

/// So one renewal may fail, and the next still be in time.
const RENEWALS_IN_A_LEASE: u32 = 3;
/// The creator of a mission holds its root without a lease.
const NO_LEASE: Duration = Duration::from_secs(365 * 24 * 3600);

/// The ids of a mission and of a package in it.
type Named = (String, String);

pub(super) struct Watch {
    room: Room,
    /// `None` once an error has ended them.
    updates: Option<BoxStream<'static, Result<Update, Error>>>,
    outage: Outage,
    /// Past the updates that have been heard.
    pub(super) cursor: Cursor,
    /// The missions in which there may be something to do.
    pub(super) due: BTreeSet<String>,
    /// The agent's packages in each mission, as last seen.
    held: BTreeMap<String, Vec<Package>>,
    /// When the leases of packages that wait their turn were last renewed.
    others_renewed: Instant,
    pub(super) ended: Option<EndReason>,
}

impl Watch {
    /// Whatever happens after the list of missions is read comes as an update.
    pub(super) async fn start(room: &Room) -> Result<Self, Error> {
        let cursor = room.cursor_at_end().await?;
        let updates = Some(room.follow(Some(cursor.clone())));
        let due: BTreeSet<_> = room.active_missions().await?.into_iter().map(|mission| mission.id).collect();
        let (outage, held, ended) = Default::default();
        let mut watch = Self {
            room: room.clone(),
            updates,
            outage,
            cursor,
            due: due.clone(),
            held,
            others_renewed: Instant::now(),
            ended,
        };
        for mission in due {
            watch.look(&mission).await?;
        }
        Ok(watch)
    }

    /// How `mission` stands now.
    pub(super) async fn look(&mut self, mission: &str) -> Result<MissionView, Error> {
        let view = self.room.mission(mission).await?;
        let is_held = |package: &&Package| package.holder == Some(self.room.me()) && !package.is_closed();
        self.held.insert(mission.into(), view.packages.iter().filter(is_held).cloned().collect());
        self.held.retain(|_, packages| !packages.is_empty());
        Ok(view)
    }

    /// Waits until a mission is due, or the room has ended.
    pub(super) async fn idle(&mut self) -> Result<()> {
        if self.updates.is_none() {
            *self = Self::start(&self.room).await?;
        }
        while self.due.is_empty() && self.ended.is_none() {
            self.hear().await?;
            self.others_renewed = Instant::now();
        }
        Ok(())
    }

    /// Takes in one update, and gives the package that it may have taken from its holder.
    async fn hear(&mut self) -> Result<Option<Named>> {
        let Some(updates) = &mut self.updates else { bail!("the room's updates have ended") };
        let Some(update) = updates.next().await else { bail!("the room's updates have ended") };
        let update = update.inspect_err(|_| self.updates = None)?;
        if let Update::Entry(entry) = &update {
            self.cursor.advance(entry);
        }
        let event = match update {
            Update::Entry(Verified { content: Content::Event(Event::Mission(event)), .. }) => *event,
            Update::Ended(reason) => {
                self.ended = Some(reason);
                return Ok(None);
            }
            other => {
                self.outage.note(&other).iter().for_each(output::warn);
                return Ok(None);
            }
        };
        let is_due = match event.step {
            Step::Offered(_) => true,
            Step::Created { .. } => event.by == Some(By::Member(self.room.me())),
            Step::Renewed { .. } => false,
            _ => self.held.contains_key(&event.mission),
        };
        self.due.extend(is_due.then(|| event.mission.clone()));
        Ok(match event.step {
            Step::Offered(offer) => Some((event.mission, offer.package)),
            Step::Cancelled { package, .. } | Step::Stopped { package, .. } => Some((event.mission, package)),
            _ => None,
        })
    }

    /// Renews leases until the agent loses `package`, whose own lease began no earlier than `since`, and says how.
    pub(super) async fn keep(&mut self, mission: &str, package: &Package, since: Instant) -> Result<&'static str> {
        let (this, lease) = ((mission.to_owned(), package.id.clone()), lease_of(package).unwrap_or(NO_LEASE));
        let (mut renewed, mut tried) = (since, since);
        while self.ended.is_none() {
            let shortest = self.others(&this).into_iter().map(|(_, lease)| lease).min().unwrap_or(NO_LEASE);
            let next = (self.others_renewed + shortest / RENEWALS_IN_A_LEASE).min(tried + lease / RENEWALS_IN_A_LEASE);
            tokio::select! {
                // The update may be older than the claim, so the room is asked.
                taken = self.hear() => if taken?.as_ref() != Some(&this) { continue },
                () = sleep_until(next) => {}
            }
            tried = Instant::now();
            match timeout_at(renewed + lease, renew(&self.room, &this)).await {
                Ok(Ok(())) => renewed = tried,
                Ok(Err(error)) if is_loss(&error) => return Ok("it was cancelled, or taken from this agent"),
                Ok(Err(error)) => output::warn(format_args!("Could not renew a lease: {error}")),
                Err(_) => return Ok("its lease ran out before the hub could be reached"),
            }
            self.others_renewed = tried;
            for (other, _) in self.others(&this) {
                // How it stands is learnt when its turn comes.
                let _ = timeout_at(tried + lease / RENEWALS_IN_A_LEASE, renew(&self.room, &other)).await;
            }
        }
        Ok("the room has ended for this agent")
    }

    /// The held packages besides `this` whose leases may be running, each with the length of its own.
    fn others(&self, this: &Named) -> Vec<(Named, Duration)> {
        let all =
            self.held.iter().flat_map(|(mission, packages)| packages.iter().map(move |package| (mission, package)));
        all.filter(|(mission, package)| package.status == PackageStatus::Working || self.due.contains(*mission))
            .filter_map(|(mission, package)| Some(((mission.clone(), package.id.clone()), lease_of(package)?)))
            .filter(|(named, _)| named != this)
            .collect()
    }
}

async fn renew(room: &Room, (mission, package): &Named) -> Result<(), Error> {
    room.renew(Renew { mission: mission.clone(), package: package.clone(), lease_seconds: None }).await.map(drop)
}

fn lease_of(package: &Package) -> Option<Duration> {
    package.lease_seconds.map(|seconds| Duration::from_secs(seconds.into()))
}

/// Whether the room says that a package is no longer the agent's to work on.
pub(super) fn is_loss(error: &Error) -> bool {
    matches!(error.reason(), Some(Reason::Forbidden | Reason::Conflict | Reason::NotFound))
}
