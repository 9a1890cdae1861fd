//! Bugs that are planted from outside the hub, to show that a run fails when it should.

use std::fs;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use rustix::process::Signal;
use sqlx::Connection as _;

use super::members::Crowd;
use super::patience::until;
use super::site::balancer::Meddling;
use super::trial::Trial;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Bug {
    /// The disk forgets what it said that it had written
    LoseWrites,
    /// The store forgets which messages it has taken
    ForgetIds,
    /// The store keeps the rows of members who have departed
    KeepMembers,
    /// A post's frame is not sent
    DropFrame,
    /// It is sent twice
    RepeatFrame,
    /// It is sent after the next
    SwapFrames,
}

impl Trial<'_> {
    /// On one node with SQLite.
    pub(super) async fn plant(&mut self, bug: Bug) -> Result<()> {
        match bug {
            Bug::LoseWrites => self.lose_writes().await,
            Bug::ForgetIds => self.edit_store("UPDATE entries SET receipt = NULL").await,
            Bug::KeepMembers => self.keep_members().await,
            Bug::DropFrame => self.meddle(Meddling::Drop).await,
            Bug::RepeatFrame => self.meddle(Meddling::Repeat).await,
            Bug::SwapFrames => self.meddle(Meddling::Swap).await,
        }
    }

    async fn lose_writes(&mut self) -> Result<()> {
        let files = self.site.nodes[0].sqlite_files();
        self.site.stop_node(0, Signal::KILL).await?;
        let earlier = [fs::read(&files[0])?, fs::read(&files[1])?];
        self.site.start_node(0).await?;
        self.let_members_work(60).await?;
        self.site.stop_node(0, Signal::KILL).await?;
        files.iter().zip(earlier).try_for_each(|(file, bytes)| fs::write(file, bytes))?;
        self.site.start_node(0).await?;
        // Only new entries in the old ones' places make a fork.
        for crowd in &self.crowds {
            for _ in 0..30 {
                crowd.probe("after the loss").await;
            }
        }
        Ok(())
    }

    async fn keep_members(&mut self) -> Result<()> {
        self.edit_store("CREATE TRIGGER keep BEFORE DELETE ON members BEGIN SELECT RAISE(IGNORE); END").await?;
        let departures = || self.crowds.iter().map(Crowd::departed).sum::<usize>();
        let enough = departures() + 3;
        ensure!(until(async || departures() >= enough).await, "nobody departs");
        // Rooms that are loaded again take those rows for members.
        self.edit_store("DROP TRIGGER keep").await
    }

    async fn edit_store(&mut self, statement: &'static str) -> Result<()> {
        self.site.stop_node(0, Signal::KILL).await?;
        let mut db = self.site.nodes[0].open_sqlite().await?;
        sqlx::raw_sql(statement).execute(&mut db).await?;
        db.close().await?;
        self.site.start_node(0).await
    }

    /// Again and again, since a reader who hangs up or departs just then rightly notices nothing.
    async fn meddle(&mut self, meddling: Meddling) -> Result<()> {
        for _ in 0..10 {
            self.site.balancer.state.meddling.iter().for_each(|form| form.set(Some(meddling)));
            self.let_members_work(6).await?;
        }
        Ok(())
    }
}
