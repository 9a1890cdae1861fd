//! The newest key-state record of each root DID, hub-wide.

use roomhub_protocol::Did;
use roomhub_protocol::keys::keystate::KeyState;
use serde_json::value::RawValue;

use super::sql::{Row, Sql, sql};
use super::{Store, StoreError};

impl Store {
    pub(crate) async fn keystate(&self, root: Did) -> Result<Option<KeyState>, StoreError> {
        let verify = |row: Row| {
            KeyState::verify(&row.json::<Box<RawValue>>("record")?, root).ok_or(StoreError::Corrupt("record"))
        };
        self.read(async |db| db.one(sql!("SELECT record FROM keystates WHERE did = $1", root), verify).await).await
    }
}

pub(super) fn put(root: Did, state: &KeyState) -> Sql {
    sql!(
        "INSERT INTO keystates (did, epoch, record) VALUES ($1, $2, $3)
         ON CONFLICT (did) DO UPDATE SET epoch = $2, record = $3 WHERE keystates.epoch < $2",
        root,
        state.epoch(),
        state.record().to_string(),
    )
}
