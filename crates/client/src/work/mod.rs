//! Getting work done in a room: flows, deals, memory and missions.
//!
//! The rules are in [`roomhub_protocol::work`]. Here they are sent, and what comes back is verified.

mod deals;
mod flows;
mod missions;
mod words;
mod workspace;

pub use deals::{DealError, NewOffer, Proof, deal_in};
pub use flows::{FlowFilter, fold_flows};
pub use words::{Narrator, excerpt, time};
pub use workspace::{Doubt, workspace_of};
