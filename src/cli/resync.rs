//! `resync`: accepts a room's log as it is, after it has changed behind this identity's cursors.

use anyhow::Result;
use roomhub_client::Room;
use serde_json::json;

use super::agent;
use super::home::Home;
use super::output::Output;

/// What follows the news that a log has changed.
pub(super) const ADVICE: &str = "If the hub's operator confirms that it was restored from a backup, go on with \
    `roomhub resync <room>`, under the same --as name.";

pub(super) async fn run(room: &Room, home: &Home, output: Output) -> Result<()> {
    let did = room.address().did;
    let agent_had_changed = agent::resync(room, home).await?;
    let mut cursor = home.cursor(did)?;
    let has_changed = room.resync(&mut cursor).await? || agent_had_changed;
    home.save_cursor(did, &cursor)?;
    let sentence = match has_changed {
        true => format!("Accepted the log as it is now. Reading goes on after entry {}.", cursor.seq()),
        false => "The log has not changed.".into(),
    };
    output.show(&json!({"changed": has_changed, "after": cursor.seq()}), [sentence])
}
