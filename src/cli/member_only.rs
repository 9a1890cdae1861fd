//! What the command line says about a member-only room's group.

use anyhow::{Context as _, Result};
use roomhub_client::{MemberOnly, Room};
use roomhub_protocol::Did;

use super::home::JoinedRoom;
use super::output::Output;
use super::render::facts;

/// What goes with a new invite.
pub(super) const LINK_WARNING: &str = "This link is a key to the room. The guest passes all of it to `roomhub join`, \
    and never opens it in a browser, where the hub could read it.";

/// What follows the sentence about a join by `link`: whose group `me` is in, and on whose word.
pub(super) fn assurance(room: &JoinedRoom, link: &str, me: Did) -> String {
    let Some(known) = room.member_only else { return String::new() };
    let is_in_link = MemberOnly::in_link(link).is_ok_and(|said| said == Some(known));
    match known.founder {
        None => " It is member-only.".into(),
        Some(founder) if founder == me => " It is member-only, and you founded its group.".into(),
        Some(founder) if is_in_link => format!(" It is member-only, and its founder is {founder}."),
        Some(founder) => format!(
            " It is member-only, but the link names no founder. The hub says that it is {founder}: before you post, \
             check that with a member, or the group may be the hub's own."
        ),
    }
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
