//! The group commit: whatever rooms have asked to write while the last transaction ran goes into the next one.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt as _;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::fold::Fold;
use super::leases::{self, Fence};
use super::sql::{Connection, Pool, Sql, sql};
use super::{Chore, EntryRow, MasterKey, NodeId, PATIENCE, RoomKey, RoomWrite, Store, StoreError, entries};
use crate::clock;
use crate::telemetry::METRICS;

/// A transaction takes no further write once it holds this much, which bounds its time and memory.
const FULL_BYTES: usize = 4 << 20;
/// What a statement counts as, beside the lines of entries.
const STATEMENT_BYTES: usize = 8 << 10;
/// The pool pings a connection whenever it takes one back, so a busy committer keeps its own.
const KEEP_CONNECTION: Duration = Duration::from_secs(1);

pub(super) struct Job {
    work: Work,
    done: oneshot::Sender<()>,
}

enum Work {
    Room(Arc<RoomWrite>),
    Chore(Chore),
    /// Nothing: done when all that came before it is.
    Barrier,
}

impl Store {
    /// Queues `write` at once; the future says whether it is durable.
    pub(crate) fn commit(&self, write: Arc<RoomWrite>) -> impl Future<Output = Result<(), StoreError>> + use<> {
        self.queue(Work::Room(write))
    }

    pub(crate) async fn run(&self, chore: Chore) -> Result<(), StoreError> {
        self.queue(Work::Chore(chore)).await
    }

    /// Waits until every write that is queued has committed or failed.
    pub(crate) async fn settle(&self) {
        // The barrier fails with its batch, which settles it just as well.
        self.queue(Work::Barrier).await.ok();
    }

    fn queue(&self, work: Work) -> impl Future<Output = Result<(), StoreError>> + use<> {
        let (done, committed) = oneshot::channel();
        // Dropping a job is how failure is reported, also by a committer that is gone.
        self.0.commits.send(Job { work, done }).ok();
        async { committed.await.map_err(|_| StoreError::NotCommitted) }
    }
}

/// Commits jobs until the store is dropped. The queue is bounded by what rooms admit, each with one write in flight.
pub(super) async fn run(pool: Pool, key: MasterKey, fence: Fence, mut jobs: mpsc::UnboundedReceiver<Job>) {
    let mut committer = Committer { pool, key, fence, db: None, log_holds_erased: true };
    loop {
        let first = match timeout(KEEP_CONNECTION, jobs.recv()).await {
            Ok(job) => job,
            Err(_) => {
                committer.db = None;
                jobs.recv().await
            }
        };
        let Some(first) = first else { return };
        let mut bytes = first.work.size();
        let mut batch = vec![first];
        while bytes < FULL_BYTES
            && let Ok(job) = jobs.try_recv()
        {
            bytes += job.work.size();
            batch.push(job);
        }
        // A panic fails this batch, as dropping its jobs does. It must not leave a hub that runs and never writes again.
        if AssertUnwindSafe(committer.commit(batch)).catch_unwind().await.is_err() {
            committer.db.take().into_iter().for_each(Connection::discard);
        }
    }
}

struct Committer {
    pool: Pool,
    key: MasterKey,
    fence: Fence,
    db: Option<Connection>,
    /// Whether SQLite's write-ahead log may still hold something that was erased.
    log_holds_erased: bool,
}

impl Committer {
    async fn commit(&mut self, batch: Vec<Job>) {
        match self.attempt(&batch).await {
            Ok(()) => batch.into_iter().for_each(Job::succeed),

            Err(error) if error.is_rejection() && batch.len() > 1 => {
                for job in batch {
                    match self.attempt(std::slice::from_ref(&job)).await {
                        Ok(()) => job.succeed(),
                        Err(error) if error.is_rejection() => {}
                        Err(_) => return,
                    }
                }
            }
            Err(_) => {}
        }
    }

    async fn attempt(&mut self, batch: &[Job]) -> Result<(), StoreError> {
        let started = Instant::now();
        let result = timeout(PATIENCE, self.write(batch)).await.unwrap_or(Err(StoreError::TimedOut));
        match &result {
            Ok(()) => METRICS.commit_seconds.record(started.elapsed()),
            Err(error) => {
                METRICS.commit_failures.increment(1);
                tracing::warn!(%error, writes = batch.len(), "a commit failed");
                // Closing the connection also rolls back whatever it had begun.
                if let Some(db) = self.db.take() {
                    db.discard();
                }
            }
        }
        result
    }

    async fn write(&mut self, batch: &[Job]) -> Result<(), StoreError> {
        let now = clock::now_ms();
        let mut rows: Vec<(RoomKey, &EntryRow)> = Vec::new();
        // Each job's are folded apart, or there would be too many different statements to keep prepared.
        let mut statements: Vec<Vec<Sql>> = Vec::new();
        let (mut erases, mut are_fenced) = (false, true);
        for job in batch {
            match &job.work {
                Work::Room(write) => {
                    rows.extend(write.entries.iter().map(|row| (write.room, row)));
                    statements.extend((!write.changes.is_empty()).then(|| write.statements(&self.key, now).collect()));
                    erases |= write.erases();
                    are_fenced &= !write.entries.is_empty();
                }
                Work::Chore(chore) => {
                    statements.push(chore.statements(now));
                    are_fenced = false;
                    erases |= matches!(chore, Chore::Erase(_) | Chore::FinishTenantDeletion(_));
                    // This chore comes every few seconds, so a log that could not be emptied is tried again.
                    erases |= self.log_holds_erased && matches!(chore, Chore::Expire);
                }
                Work::Barrier => {}
            }
        }
        if rows.is_empty() && statements.is_empty() {
            return Ok(());
        }

        let db = match &mut self.db {
            Some(db) => db,
            empty => empty.insert(self.pool.acquire().await?),
        };
        let folds = match db {
            Connection::Postgres(_) => statements.into_iter().flat_map(Fold::all).collect(),
            Connection::Sqlite(_) => statements.into_iter().flatten().map(Fold::from).collect(),
        };
        transact(db, &rows, folds, self.fence.lease(), are_fenced).await?;
        if erases && let Connection::Sqlite(_) = db {
            // The write is durable whatever comes of this, so it must not be reported as rejected.
            self.log_holds_erased = !matches!(empty_sqlite_log(db).await, Ok(true));
        }
        Ok(())
    }
}

/// Writes `rows` and then `folds`, all or nothing, and only while `lease` stands. `are_fenced` if each job has an entry.
async fn transact(
    db: &mut Connection,
    rows: &[(RoomKey, &EntryRow)],
    mut folds: Vec<Fold>,
    lease: Option<NodeId>,
    are_fenced: bool,
) -> Result<(), StoreError> {
    // On Postgres, the first fold goes with the statement that holds the lease.
    let rides_along = lease.is_some() && folds.first().is_some_and(|fold| fold.has_room_for("entries"));
    let rider = if rides_along { folds.remove(0) } else { Fold::default() };
    // One statement is a transaction by itself, which saves two round trips. But it commits even after we have given
    // up on it, which a room finds out only by its entries.
    let is_one_statement = are_fenced && folds.is_empty() && entries::inserts_at_once(db, rows.len());
    if !is_one_statement {
        db.execute(sql!("BEGIN")).await?;
    }
    match lease {
        Some(lease) if rows.is_empty() => db.execute(rider.with(leases::hold(lease))).await?,
        _ => entries::insert(db, rows, lease, rider).await?,
    }
    for fold in folds {
        db.execute(fold.into_sql()).await?;
    }
    if is_one_statement { Ok(()) } else { db.execute(sql!("COMMIT")).await }
}

/// Gives whether it worked. It waits only briefly for readers: a backup can hold its snapshot for minutes, and every
/// room waits for this.
async fn empty_sqlite_log(db: &mut Connection) -> Result<bool, StoreError> {
    db.execute(sql!("PRAGMA busy_timeout = 100")).await?;
    let was_busy = db.one(sql!("PRAGMA wal_checkpoint(TRUNCATE)"), |row| row.get::<u32>("busy")).await;
    db.execute(sql!("PRAGMA busy_timeout = 5000")).await?;
    Ok(was_busy? == Some(0))
}

impl Job {
    fn succeed(self) {
        self.done.send(()).ok();
    }
}

impl Work {
    fn size(&self) -> usize {
        match self {
            Self::Room(write) => {
                write.entries.iter().map(|row| row.line.len()).sum::<usize>() + write.changes.len() * STATEMENT_BYTES
            }
            Self::Chore(_) | Self::Barrier => STATEMENT_BYTES,
        }
    }
}
