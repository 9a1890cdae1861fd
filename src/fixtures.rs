//! What unit tests of rooms, the store and the supervisor share. Nothing here is signed: that is the gateway's concern.

use std::ops::Deref;

use roomhub_protocol::Did;
use roomhub_protocol::message::Envelope;
use roomhub_protocol::room::entry::{Draft, Post};
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Preset;
use roomhub_protocol::room::settings::Changes;
use tempfile::TempDir;

use crate::room::{Action, Limits, NewPost, NewRoom, Sender};
use crate::store::{Location, Receipt, SqliteFile, Store};

pub(crate) const NO_LIMITS: Limits = Limits {
    post_rate: 0,
    post_burst: 0,
    op_rate: 0,
    open_post_rate: 0,
    join_rate: 0,
    loop_limit: 0,
    max_members: u32::MAX,
    max_requests: u32::MAX,
    max_recent_messages: usize::MAX,
    missions: roomhub_protocol::work::mission::Limits::DEFAULT,
};

/// A real SQLite store, whose committer runs on the test's thread.
pub(crate) struct TestStore {
    store: Store,
    _directory: TempDir,
}

impl TestStore {
    pub(crate) async fn open() -> Self {
        let directory = TempDir::new().expect("a temporary directory");
        let file = SqliteFile::lock(&directory.path().join("test.db")).expect("a new file");
        let key = "ab".repeat(32).parse().expect("64 hex digits");
        let (store, committer) = Store::open(Location::Sqlite(&file), 2, key).await.expect("a new store");
        actix::spawn(committer);
        Self { store, _directory: directory }
    }
}

impl Deref for TestStore {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

pub(crate) fn did(number: u8) -> Did {
    Did::from_public_key(&[number; 32])
}

/// A room with the `public` preset.
pub(crate) fn new_room(owner: Did) -> NewRoom {
    let settings = Changes { name: "test".parse().ok(), ..Changes::default() };
    NewRoom {
        seed: Hash(rand::random()),
        tenant: Default::default(),
        policy: Preset::Public.policy(),
        history: Preset::Public.history(),
        settings,
        owner: Some(owner),
    }
}

pub(crate) fn sender(did: Did, message_id: u64) -> Sender {
    let message_id = &message_id.to_string();
    let envelope = Envelope { context_id: None, from: did, message_id, text: "", timestamp: 0, to: did };
    Sender { did, receipt: Receipt::of(&envelope), context_id: None }
}

pub(crate) fn post(from: Did) -> Action {
    let (message_id, context_id, timestamp, text, sig, meta, keystate) = Default::default();
    let draft = Draft::from(&Post { from, message_id, context_id, timestamp, text, sig, meta, keystate });
    Action::Post(Ok(NewPost { draft, auto: false, turn: None, delegated_until: None, sealed_after: None }))
}
