//! One room's members: an owner who stays and kicks, and for each form one who comes and goes. They use the client
//! library as any program would, and write down all that they are told.

mod endpoints;
mod reading;
mod visit;
mod writing;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use rand::rngs::StdRng;
use rand::{RngExt as _, SeedableRng as _};
use roomhub_client::{Client, Cursor, NewPost, Room, RoomAddress, Timing};
use roomhub_protocol::room::page::Page;
use roomhub_protocol::{Did, Identity};
use serde::Deserialize as _;
use strum::VariantArray as _;
use tokio::sync::RwLock;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::endpoints::Endpoint;
pub(super) use self::endpoints::Endpoints;
use self::visit::Visit;
use super::check::{Finding, Promise, check};
use super::history::{Form, History, Item};
use super::patience::{PATIENCE, insist};
use super::site::Site;
use crate::system::hub::admin::{Admin, path_of};

/// It gives up on a frozen node sooner than by default, and still waits out a takeover.
const TIMING: Timing =
    Timing { retry_for: PATIENCE, answer_within: Duration::from_secs(6), ping_after: Duration::from_secs(1) };

/// Its members stop when it is dropped.
pub(super) struct Crowd {
    shared: Rc<Shared>,
    owner: Room,
    /// The first post.
    greeting: NewPost,
    /// The owner's, without retries.
    probe: Room,
    _members: JoinSet<()>,
}

struct Shared {
    address: RoomAddress,
    invite: String,
    /// The mean time between one member's acts.
    pace: Duration,
    history: Rc<RefCell<History>>,
    /// Shared by the acts that are under way, and taken to stop them.
    acting: RwLock<()>,
    endpoints: Rc<Endpoints>,
    routes: RefCell<Vec<Endpoint>>,
    /// Those who have departed for good.
    gone: RefCell<Vec<Room>>,
}

impl Crowd {
    /// Makes a room, and lets its members loose.
    pub(super) async fn gather(site: &Site<'_>, pace: Duration, rng: &mut StdRng) -> Result<Self> {
        let (admin, owner) = (site.nodes[0].admin()?, Identity::from_seed(rng.random()));
        let did = insist(async || admin.make_room(owner.did()).await).await?;
        let shared = Rc::new(Shared {
            address: RoomAddress { hub: site.balancer.origin().parse()?, did },
            invite: insist(async || admin.invite(did, 100_000).await).await?,
            pace,
            history: Rc::default(),
            acting: RwLock::default(),
            endpoints: site.endpoints.clone(),
            routes: RefCell::default(),
            gone: RefCell::default(),
        });
        let probe = shared.room_of(&owner, Timing { retry_for: Duration::ZERO, answer_within: PATIENCE, ..TIMING });
        let (patient, greeting) = (shared.room_of(&owner, TIMING), NewPost::new("welcome"));
        shared.post(&patient, &greeting).await?;
        let mut members = JoinSet::new();
        let (room, mut choices) = (shared.clone(), StdRng::from_rng(rng));
        members.spawn_local(async move { Visit::new(&room, &owner, Form::Log).preside(&mut choices).await });
        for form in Form::VARIANTS {
            members.spawn_local(shared.clone().come_and_go(*form, StdRng::from_rng(rng)));
        }
        Ok(Self { shared, owner: patient, greeting, probe, _members: members })
    }

    pub(super) fn room(&self) -> Did {
        self.shared.address.did
    }

    pub(super) fn history(&self) -> std::cell::Ref<'_, History> {
        self.shared.history.borrow()
    }

    /// How many have departed for good.
    pub(super) fn departed(&self) -> usize {
        self.shared.gone.borrow().len()
    }

    /// Makes one attempt at a post, and gives whether it was acknowledged.
    pub(super) async fn probe(&self, text: &str) -> bool {
        self.shared.post(&self.probe, &NewPost::new(text)).await.is_ok()
    }

    /// Stops the members' acts, waits for readers to catch up, and gives what is wrong.
    pub(super) async fn settle(&self, admin: &Admin) -> Result<Vec<Finding>> {
        let stopped = timeout(2 * PATIENCE, self.shared.acting.write()).await;
        std::mem::forget(stopped.context("a member's call never ended")?);
        // The room must still know its oldest post, and those who have gone.
        self.shared.post(&self.owner, &self.greeting).await.context("repeating a post")?;
        let gone = self.shared.gone.take();
        futures_util::future::join_all(gone.iter().map(|room| self.shared.knock(room))).await;

        let (start, mut cursor, mut log) = (Instant::now(), Cursor::default(), Vec::new());
        loop {
            let history = self.history().clone();
            self.read_stored(admin, &mut cursor, &mut log).await?;
            let (behind, wrong): (Vec<_>, _) =
                check(&history, &log).into_iter().partition(|found| found.promise == Promise::Complete);
            if !wrong.is_empty() || behind.is_empty() {
                return Ok(wrong);
            }
            if start.elapsed() > PATIENCE {
                return Ok(behind);
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// The operator's pages come straight from the store, and do not wake the room.
    async fn read_stored(&self, admin: &Admin, cursor: &mut Cursor, log: &mut Vec<Item>) -> Result<()> {
        loop {
            let path = format!("{}/log?after={}", path_of(self.room()), cursor.seq());
            let page = insist(async || admin.get(&path).await).await?;
            let entries = cursor.verify(&Page::deserialize(page)?, self.room(), None).context("the stored log")?;
            if entries.is_empty() {
                return Ok(());
            }
            entries.iter().for_each(|entry| cursor.advance(entry));
            log.extend(entries.iter().map(Item::from));
        }
    }
}

impl Shared {
    fn room_of(&self, key: &Identity, timing: Timing) -> Room {
        let client = Client::with_timing(Identity::from_seed(*key.seed()), timing);
        client.room(self.address.clone()).expect("plain HTTP on loopback needs no set-up")
    }

    fn notice(&self, finding: Finding) {
        self.history.borrow_mut().noticed.push(finding);
    }

    async fn pause(&self, rng: &mut StdRng) {
        sleep(self.pace.mul_f64(rng.random_range(0.0..2.0))).await;
    }

    async fn come_and_go(self: Rc<Self>, form: Form, mut rng: StdRng) {
        let mut key = Identity::from_seed(rng.random());
        loop {
            let visit = Visit::new(&self, &key, form);
            if let Err(error) = visit.attend(&mut rng).await {
                return self.notice(Finding::of("joining", &error));
            }
            if !self.history.borrow().noticed.is_empty() {
                // The visit may have ended by an error, and not by a departure.
                return;
            }
            self.pause(&mut rng).await;
            if rng.random() {
                self.knock(&visit.room).await;
                self.gone.borrow_mut().push(visit.room.clone());
                key = Identity::from_seed(rng.random());
            }
        }
    }

    /// Has someone who has departed try to read.
    async fn knock(&self, room: &Room) {
        match room.end().await {
            Ok(seq) => self.notice(Promise::Removal.broken(format_args!("one who had departed read at entry {seq}"))),
            Err(error) if visit::is_turned_away(&error) => {}
            Err(error) => self.notice(Finding::of("reading after a departure", &error)),
        }
    }
}
