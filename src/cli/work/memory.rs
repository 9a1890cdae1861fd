//! `roomhub memory`, for members and the operator.

use anyhow::Result;
use clap::{Args, Subcommand};
use roomhub_protocol::room::op::Op;
use roomhub_protocol::work::memory::{Put, Remembered, Stored};
use roomhub_protocol::work::{Key, Payload};

use super::values::payload;
use crate::cli::args::RoomRef;
use crate::cli::moderation::Moderated;
use crate::cli::output::Output;

#[derive(Subcommand)]
pub(in crate::cli) enum Verb {
    /// Print a value as JSON; null if it is unset
    Get(AtKey),
    /// Set a value
    Put {
        #[command(flatten)]
        at: AtKey,
        /// A text or JSON; - for standard input, null to forget it
        #[arg(value_parser = payload, allow_negative_numbers = true)]
        value: Payload,
        /// Only if it has this version now; 0 if it must never have been set
        #[arg(long, value_name = "N")]
        if_version: Option<u64>,
    },
}

#[derive(Args)]
pub(in crate::cli) struct AtKey {
    /// The room's id, DID, URL or name
    room: RoomRef,
    /// What the value goes by
    key: Key,
}

impl Verb {
    pub(super) fn room(&self) -> &RoomRef {
        let (Self::Get(at) | Self::Put { at, .. }) = self;
        &at.room
    }

    pub(super) async fn run(self, room: &impl Moderated, output: Output) -> Result<()> {
        match self {
            Self::Get(at) => {
                let remembered: Remembered = room.perform(&Op::MemoryGet { key: at.key }).await?;
                output.show(&remembered, [remembered.value.as_str()])?;
                output.hint(format_args!("Version {}.", remembered.version));
                Ok(())
            }
            Self::Put { at, value, if_version: version } => {
                let stored: Stored = room.perform(&Op::MemoryPut(Put { key: at.key, value, version })).await?;
                output.show(&stored, [format!("Set (version {}).", stored.version)])
            }
        }
    }
}
