//! The load generator, which is the same for every system.
//!
//! It runs on one thread and does as little for a delivery as it can, so that the server is what is measured: posts are
//! signed ahead, readers look only for a [`marker`], and signatures are verified afterwards, for a sample of readers.

pub(crate) mod frames;
pub(crate) mod ledger;
pub(crate) mod link;
pub(crate) mod marker;
pub(crate) mod stock;
pub(crate) mod traffic;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};
use std::{mem, thread};

use anyhow::{Context as _, Result, ensure};
use roomhub_protocol::{Did, Identity};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

use self::link::{Link, Scanner};
use self::traffic::{Tally, Traffic};
use crate::progress::Progress;
use crate::report::Check;
use crate::system::System;
use crate::workload::{MAX_BYTES_IN_FLIGHT, Pace, Workload};

const MAX_STOCK_BYTES: usize = 1 << 30;
const MAX_SIGNING_TIME: Duration = Duration::from_secs(60);
/// How long to listen for repeats after the last delivery.
const LINGER: Duration = Duration::from_millis(200);

pub(crate) fn epoch_seconds() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64)
}

/// Who takes part in a run.
pub(crate) struct Cast {
    pub(crate) load: Workload,
    pub(crate) members: Vec<Identity>,
    pub(crate) rooms: Vec<Did>,
}

impl Cast {
    /// Makes the rooms of `load` on `system`, with new members.
    pub(crate) async fn make(system: &impl System, load: Workload, progress: &Progress) -> Result<Rc<Self>> {
        let members: Vec<_> = (0..load.everyone()).map(|_| Identity::generate()).collect();
        let rooms = system.make_rooms(&load, &members, progress).await?;
        Ok(Rc::new(Self { load, members, rooms }))
    }

    pub(crate) fn room_of(&self, member: usize) -> Did {
        self.rooms[self.load.room_of(member)]
    }
}

/// When a stretch of sending ends.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Until {
    Elapsed(Duration),
    PostsInEachRoom(usize),
}

/// The members of one run, connected to one system. Dropping it closes their connections.
pub(crate) struct Generator {
    pub(crate) cast: Rc<Cast>,
    pub(crate) traffic: Rc<RefCell<Traffic>>,
    /// The load's, until it is changed.
    pub(crate) pace: Cell<Pace>,
    tasks: RefCell<JoinSet<Result<()>>>,
}

impl Generator {
    /// Makes the rooms of `load` on `system` and connects their members.
    pub(crate) async fn connect<S: System>(system: &S, load: Workload, progress: &Progress) -> Result<Self> {
        Self::attach(system, Cast::make(system, load, progress).await?, progress).await
    }

    /// Connects the members of rooms that are already there.
    pub(crate) async fn attach<S: System>(system: &S, cast: Rc<Cast>, progress: &Progress) -> Result<Self> {
        let load = cast.load;
        let traffic = Traffic::new(cast.clone(), system.promises(&load), system.framing());
        let generator =
            Self { cast, traffic: Rc::new(RefCell::new(traffic)), pace: load.pace.into(), tasks: RefCell::default() };
        system.connect(&generator, progress).await?;
        Ok(generator)
    }

    /// Runs `task` for as long as the generator lives. If it fails, so does the run.
    pub(crate) fn spawn(&self, task: impl Future<Output = Result<()>> + 'static) {
        self.tasks.borrow_mut().spawn_local(task);
    }

    /// Takes over a connection that is set up.
    pub(crate) fn adopt(&self, member: usize, link: Link, scanner: impl Scanner + 'static) {
        self.spawn(link.pump(scanner, member, self.traffic.clone()));
    }

    fn check_tasks(&self) -> Result<()> {
        while let Some(ended) = self.tasks.borrow_mut().try_join_next() {
            ended??;
        }
        Ok(())
    }

    /// Signs about `posts` posts for the next stretch, as far as memory and their timestamps allow.
    pub(crate) async fn sign_ahead(&self, posts: usize, progress: &Progress) {
        let (load, start) = (self.cast.load, Instant::now());
        let rounds = posts.min(MAX_STOCK_BYTES / load.post_bytes()).div_ceil(load.rooms);
        progress.begin("signing", rounds);
        for round in (0..rounds).take_while(|_| start.elapsed() < MAX_SIGNING_TIME) {
            (0..load.rooms).for_each(|room| self.traffic.borrow_mut().sign_ahead(room, round));
            progress.advance();
            // Pings and Ctrl-C are still answered.
            yield_now().await;
        }
    }

    /// Sends at the workload's pace, then waits for all of it to arrive or for patience to run out.
    pub(crate) async fn send(&self, label: &str, until: Until, progress: &Progress) -> Result<Tally> {
        let sending = async {
            match self.pace.get() {
                Pace::InFlight(posts) => self.keep_in_flight(posts, until).await,
                Pace::Rate(rate) => self.keep_rate(rate, until).await?,
            }
            self.drain().await;
            Ok(())
        };
        let length = if let Until::Elapsed(length) = until { length } else { Duration::ZERO };
        self.watch(label, length, progress, sending).await?;
        Ok(self.traffic.borrow_mut().take_tally())
    }

    /// Sends nothing for a while, and keeps the connections alive.
    pub(crate) async fn idle(&self, length: Duration, progress: &Progress) -> Result<()> {
        let waiting = async {
            sleep(length).await;
            Ok(())
        };
        self.watch("idling", length, progress, waiting).await
    }

    /// Shows the progress of `work`, and cuts it short when a connection fails.
    async fn watch(
        &self,
        label: &str,
        length: Duration,
        progress: &Progress,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        const TICK: Duration = Duration::from_millis(100);
        progress.begin(label, length.div_duration_f64(TICK) as usize);
        let watching = async {
            loop {
                self.check_tasks()?;
                sleep(TICK).await;
                progress.advance();
            }
        };
        tokio::select! {
            done = work => done.and_then(|()| self.check_tasks()),
            failed = watching => failed,
        }
    }

    async fn keep_in_flight(&self, posts: usize, until: Until) {
        let share = if let Until::PostsInEachRoom(share) = until { share } else { usize::MAX };
        self.traffic.borrow_mut().refills.fill(share);
        for room in 0..self.cast.load.rooms {
            (0..posts).for_each(|_| self.traffic.borrow_mut().refill(room, Instant::now()));
        }
        if let Until::Elapsed(length) = until {
            sleep(length).await;
            self.traffic.borrow_mut().refills.fill(0);
        }
    }

    async fn keep_rate(&self, rate: f64, until: Until) -> Result<()> {
        let load = self.cast.load;
        let (posts, length) = match until {
            Until::Elapsed(length) => ((length.as_secs_f64() * rate).ceil() as usize, length),
            Until::PostsInEachRoom(share) => (share * load.rooms, Duration::ZERO),
        };
        let start = Instant::now();
        let mut schedule = metronome(start, rate, posts);
        for room in (0..load.rooms).cycle() {
            let Some(scheduled) = schedule.recv().await else { break };
            let traffic = &mut *self.traffic.borrow_mut();
            traffic.post(room, scheduled);
            traffic.tally.send_lags.record(scheduled.elapsed());
            ensure!(
                traffic.ledger.in_flight() * load.post_bytes() <= MAX_BYTES_IN_FLIGHT,
                "the server fell 1 GiB behind; lower --rate"
            );
        }
        sleep(length.saturating_sub(start.elapsed())).await;
        Ok(())
    }

    async fn drain(&self) {
        let state = || {
            let traffic = self.traffic.borrow();
            (traffic.ledger.owed(), traffic.tally.posts)
        };
        let (mut last, mut changed_at) = (state(), Instant::now());
        while !self.is_drained() && changed_at.elapsed() < self.cast.load.patience {
            sleep(Duration::from_millis(1)).await;
            if mem::replace(&mut last, state()) != last {
                changed_at = Instant::now();
            }
        }
    }

    /// Whether all that was sent has arrived.
    pub(crate) fn is_drained(&self) -> bool {
        self.traffic.borrow().ledger.owed() == 0
    }

    /// Ends the run, and verifies what the sampled readers got.
    pub(crate) async fn finish(self, system: &impl System, progress: &Progress) -> Result<Check> {
        self.idle(LINGER, progress).await?;
        let samples = mem::take(&mut self.traffic.borrow_mut().samples);
        let (faults, checked) = (self.traffic.borrow().ledger.faults(), self.traffic.borrow().deliveries);
        self.tasks.take().shutdown().await;
        if faults.any() {
            return Ok(Check { faults, checked, verified: 0 });
        }

        let mut verified = 0;
        progress.begin("verifying", samples.len());
        for (reader, evidence) in samples {
            let posts = system.verify(&self.cast, reader, &evidence).context("a delivery does not verify")?;
            for (author, text) in &posts {
                let named = marker::find_all(text.as_bytes()).next();
                let named = named.and_then(|marker| self.cast.members.get(marker.author as usize));
                ensure!(
                    named.map(Identity::did) == Some(*author),
                    "a delivery is signed by someone who did not send it"
                );
            }
            verified += posts.len();
            progress.advance();
            yield_now().await;
        }
        Ok(Check { faults, checked, verified })
    }
}

/// Gives each of `beats` evenly spaced times when it has come. A thread sleeps for them because the runtime's timers
/// round up to a millisecond, which would be added to every latency.
fn metronome(start: Instant, rate: f64, beats: usize) -> mpsc::Receiver<Instant> {
    let (due, schedule) = mpsc::channel(1024);
    thread::spawn(move || {
        (0..beats).try_for_each(|beat| {
            let time = start + Duration::from_secs_f64(beat as f64 / rate);
            thread::sleep(time.saturating_duration_since(Instant::now()));
            due.blocking_send(time)
        })
    });
    schedule
}
