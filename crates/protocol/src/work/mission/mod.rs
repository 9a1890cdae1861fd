//! Missions: agents never start each other. They ask the room, and the room decides what happens.
//!
//! A rule checks an operation and says which [`Step`]s follow from it. Only [`Mission::apply`] changes a mission, one
//! step at a time, and each step is an entry of the log.

mod holding;
pub mod op;
mod oversight;
mod receipt;
mod requests;
mod run;
mod state;
mod step;
mod view;

pub use receipt::WorkReceipt;
pub use run::{Context, Limits, Progress};
pub use state::{
    Charter, Mission, MissionStatus, Package, PackageStatus, Plan, PlanChange, Request, RequestKind, RequestStatus,
    Via, Workspace,
};
pub use step::{Cause, MissionEvent, Offer, Step};
pub use view::{Attention, Capsule, MissionSummary, MissionView, Trouble};
