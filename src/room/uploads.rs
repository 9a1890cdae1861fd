//! The parts of commits that are too large for one message, held in memory until their last part comes.
//!
//! Nothing here is stored: a member whose upload is lost to a restart sends it again.

use std::collections::HashMap;
use std::time::Duration;

use roomhub_protocol::room::mls::{MAX_UPLOAD_BYTES, Put};
use roomhub_protocol::{Did, Reason, Refusal};
use tokio::sync::{Semaphore, SemaphorePermit};

const ROOM_BYTES: usize = 4 * MAX_UPLOAD_BYTES;
/// How long an upload waits for its next part.
const KEEP_MS: u64 = 60_000;

/// The bytes that all rooms together may hold.
static HUB_BYTES: Semaphore = Semaphore::const_new(16 * MAX_UPLOAD_BYTES);

#[derive(Debug, Default)]
pub(super) struct Uploads(HashMap<Did, Upload>);

#[derive(Debug)]
struct Upload {
    bytes: Vec<u8>,
    share: SemaphorePermit<'static>,
    at: u64,
}

/// What a rule has decided about uploads.
#[derive(Debug)]
pub(super) enum Step {
    Keep(Put, SemaphorePermit<'static>),
    /// A commit is taken, so no upload that is under way can be.
    DropAll,
}

pub(super) fn upload_lost() -> Refusal {
    Refusal::new(Reason::NotFound, "the upload's earlier parts are missing or differ; send it again from offset 0")
}

impl Uploads {
    /// What `did` has sent before `part`.
    pub(super) fn before(&self, did: Did, part: &Put) -> Result<&[u8], Refusal> {
        if part.offset as usize + part.data.0.len() > MAX_UPLOAD_BYTES {
            let detail = format!("a commit and its snapshot take at most {MAX_UPLOAD_BYTES} bytes");
            return Err(Refusal::new(Reason::TooLarge, detail));
        }
        let sent = self.0.get(&did).map_or(&[][..], |upload| &upload.bytes);
        sent.get(..part.offset as usize).ok_or_else(upload_lost)
    }

    /// The step that keeps `part`, if there is space for it.
    pub(super) fn reserve(&self, did: Did, part: Put) -> Result<Step, Refusal> {
        self.before(did, &part)?;
        let (held, size) = (self.0.values().map(|upload| upload.bytes.len()).sum::<usize>(), part.data.0.len());
        match HUB_BYTES.try_acquire_many(size as u32) {
            Ok(share) if held + size <= ROOM_BYTES => Ok(Step::Keep(part, share)),
            _ => Err(Refusal::new(Reason::Overloaded, "too many commits are being uploaded; wait and send it again")
                .retry_in(Duration::from_secs(1))),
        }
    }

    pub(super) fn take_step(&mut self, did: Did, step: Step, now: u64) {
        let Step::Keep(part, mut share) = step else { return self.0.clear() };
        let mut bytes = Vec::new();
        if let Some(earlier) = self.0.remove(&did).filter(|_| part.offset > 0) {
            bytes = earlier.bytes;
            share.merge(earlier.share);
            drop(share.split(bytes.len() - part.offset as usize));
            bytes.truncate(part.offset as usize);
        }
        bytes.extend(part.data.0);
        self.0.insert(did, Upload { bytes, share, at: now });
    }

    pub(super) fn forget_old(&mut self, now: u64) {
        self.0.retain(|_, upload| now < upload.at + KEEP_MS);
    }
}
