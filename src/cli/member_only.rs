//! What the command line says about a member-only room's group.

use anyhow::{Context as _, Result};
use roomhub_client::{MemberOnly, Room};

use super::output::Output;
use super::render::facts;

/// What goes with a new invite.
pub(super) const LINK_WARNING: &str = "This link is a key to the room. The guest passes all of it to `roomhub join`, \
    and never opens it in a browser, where the hub could read it.";

/// What follows the sentence about a join. A link without a fragment took the founder on the hub's word, so it is named.
pub(super) fn assurance(MemberOnly { founder }: MemberOnly) -> String {
    founder.map_or(" It is member-only.".into(), |founder| format!(" It is member-only, and its founder is {founder}."))
}

pub(super) async fn show_keys(room: &Room, output: Output) -> Result<()> {
    let status =
        room.group_status().await?.context("the room is not member-only: it has no keys, and its hub reads it")?;
    let joining = if status.open { "open to anyone, the hub included" } else { "by an admin's invite or approval" };
    let lines = facts([
        ("Founder", Some(status.founder.to_string())),
        ("Link", Some(status.link.clone())),
        ("Readers", Some(status.members.to_string())),
        ("Joining", Some(joining.into())),
        ("Epoch", Some(status.epoch.to_string())),
        ("Fingerprint", Some(status.fingerprint.to_string())),
    ]);
    output.show(&status, lines)
}
