//! The systems that can be put under load, and the little that the generator needs to know of each.

pub(crate) mod hub;
pub(crate) mod nats;

use anyhow::Result;
use roomhub_protocol::{Did, Identity};

use crate::generator::ledger::Promises;
use crate::generator::stock::Framing;
use crate::generator::traffic::Evidence;
use crate::generator::{Cast, Generator};
use crate::process::usage::Processes;
use crate::progress::Progress;
use crate::workload::Workload;

/// A running server.
pub(crate) trait System {
    /// What to measure, unless the server runs elsewhere.
    fn processes(&self) -> Option<Processes>;

    fn promises(&self, load: &Workload) -> Promises;

    fn framing(&self) -> Framing;

    /// Makes the rooms with their members in them, and gives the DID that each one's posts are addressed to.
    async fn make_rooms(&self, load: &Workload, members: &[Identity], progress: &Progress) -> Result<Vec<Did>>;

    /// Hands the generator every member, ready to send and to be delivered to.
    async fn connect(&self, generator: &Generator, progress: &Progress) -> Result<()>;

    /// Checks every signature in what `reader` got, and gives the author and text of each post.
    fn verify(&self, cast: &Cast, reader: usize, evidence: &[Evidence]) -> Result<Vec<(Did, String)>>;
}
