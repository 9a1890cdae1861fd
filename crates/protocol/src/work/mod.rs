//! What members get done in a room: flows of turns, deals, the room's memory, and missions.
//!
//! State changes only by folding entries, so a hub and a client that read the same log hold the same state.

pub mod coordination;
pub mod deal;
pub mod flow;
mod flow_log;
pub mod memory;
pub mod mission;
mod payload;

pub use flow_log::FlowLog;
pub use payload::Payload;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::room::Bounded;
use crate::{Reason, Refusal, json};

/// What a fact, an artifact or a piece of work goes by. Keys are compared exactly.
pub type Key = Bounded<256>;

fn invalid(place: &str, problem: impl std::fmt::Display) -> Refusal {
    Refusal::new(Reason::InvalidParams, format!("`{place}`: {problem}"))
}

/// Reads `value`, which a refusal calls `place`.
fn decode_at<T: DeserializeOwned>(place: &str, value: &Value) -> Result<T, Refusal> {
    json::decode(value).map_err(|error| invalid(place, error))
}

fn check_key(key: &str) -> Result<(), Refusal> {
    if key.trim().is_empty() { Err(invalid("key", "expected a name that is not blank")) } else { Ok(()) }
}
