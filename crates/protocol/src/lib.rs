//! The bytes and rules of roomhub's wire, shared by the hub and its clients.
//!
//! Nothing here reads a clock, a socket or a file: whatever depends on the time takes it as an argument.
//!
//! | Module | Holds |
//! |---|---|
//! | [`json`] | strict parsing, canonical form, typed arguments |
//! | [`keys`] | DIDs, signatures, delegated keys, the sealed box |
//! | [`message`] | the signed envelope, its checks, refusals and the JSON-RPC around it |
//! | [`room`] | policy, operations, the log, cards and the envelope form |
//! | [`work`] | flows, deals, memory and missions |

pub mod json;
pub mod keys;
pub mod message;
pub mod room;
pub mod work;

pub use keys::{Did, Identity};
pub use message::refusal::{Reason, Refusal};
