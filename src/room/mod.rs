//! A room: an actor that owns its roster and its fan-out queue.
//!
//! The [`rules`] are plain functions from [`State`] and a [`Command`] to a decision. The [`actor`] applies decisions
//! ahead of the store, so that many share one commit, and holds every answer back until that commit is durable. The
//! price is that a failed write leaves the state wrong: the actor then stops, and a fresh one is loaded.

mod actor;
#[cfg(test)]
mod bounds;
mod command;
mod desk;
mod limits;
#[cfg(test)]
mod model;
mod replay;
mod rules;
mod state;
#[cfg(debug_assertions)]
mod tripwire;
mod uploads;

pub(crate) use actor::{Abandon, Exit, Job, Reply, Retire, RoomActor, Services, Shutdown};
pub(crate) use command::{Action, Answer, Command, Lookup, MemberPatch, NewPost, Sender, Standing, StoredPost};
pub(crate) use limits::Limits;
pub(crate) use rules::{NewRoom, create, invite_code};
pub(crate) use state::State;
