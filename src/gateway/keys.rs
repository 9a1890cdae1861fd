//! Verifies signatures, by a DID's own key or the one that its newest key-state record delegates to.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use quick_cache::sync::Cache;
use roomhub_protocol::keys::keystate::{self, KeyState};
use roomhub_protocol::{Did, Reason, Refusal};
use serde_json::value::RawValue;
use tokio::sync::watch;

use crate::clock;
use crate::cluster::{Cluster, Topic};
use crate::store::{Chore, Store};

const RECORDS_CACHED: usize = 20_000;

pub(super) struct Keys {
    store: Store,
    cluster: Arc<Cluster>,
    /// In front of the store. That a DID has no record is cached too.
    records: Cache<Did, Option<Arc<KeyState>>>,
    /// Tells connections that a delegated key logged in with when their DID's record changes.
    watchers: DashMap<Did, watch::Sender<()>>,
}

impl Keys {
    pub(super) fn new(store: Store, cluster: Arc<Cluster>) -> Arc<Self> {
        let keys = Arc::new(Self { store, cluster, records: Cache::new(RECORDS_CACHED), watchers: DashMap::new() });
        let told = keys.clone();
        keys.cluster.answer(Topic::KeyChanged, move |root| {
            told.forget(root);
            std::future::ready(())
        });
        actix::spawn(keys.clone().forget_when_in_doubt());
        keys
    }

    /// Another node's word of a revocation may not have come.
    async fn forget_when_in_doubt(self: Arc<Self>) {
        let (mut for_records, mut for_logins) = (self.cluster.doubts(), self.cluster.doubts());
        let records = async {
            while for_records.changed().await.is_ok() {
                self.records.clear();
            }
        };
        // Each then asks the store, whose connections a failover needs too.
        let logins = async {
            while for_logins.changed().await.is_ok() {
                let roots: Vec<_> = self.watchers.iter().map(|watchers| *watchers.key()).collect();
                for root in roots {
                    self.forget(root);
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        };
        tokio::join!(records, logins);
    }

    fn forget(&self, root: Did) {
        self.records.remove(&root);
        if let Some(watchers) = self.watchers.get(&root) {
            watchers.send_replace(());
        }
    }

    /// Checks that `sig` speaks for `root`, who may have `offered` a record. Gives the record if a delegate signed.
    pub(super) async fn verify(
        &self,
        root: Did,
        offered: Option<&RawValue>,
        payload: &[u8],
        sig: &str,
        pay_for_first_record: impl FnOnce() -> Result<(), Refusal>,
    ) -> Result<Option<Arc<KeyState>>, Refusal> {
        // Nearly everyone signs with their own key, which needs no lookup.
        let tries_root_first = offered.is_none() && self.records.get(&root).flatten().is_none();
        if tries_root_first && root.verifies(payload, sig) {
            return Ok(None);
        }

        let now = clock::now_seconds();
        let known = Box::pin(self.record(root)).await?;
        let is_newer = |record: &&RawValue| keystate::claimed_epoch(record) > known.as_ref().map(|known| known.epoch());
        let newer = offered.filter(is_newer).and_then(|record| KeyState::verify(record, root));
        let newer = newer.filter(|state| state.is_in_force(now)).map(Arc::new);

        let record = newer.clone().or(known.clone());
        let by_delegate = record.filter(|state| state.delegate(now).is_some_and(|key| key.verifies(payload, sig)));
        let is_genuine = by_delegate.is_some() || (!tries_root_first && root.verifies(payload, sig));
        // A revocation counts whoever brings it. A first record needs its DID's own message, or anyone could fill the table.
        if let Some(newer) = newer.filter(|_| is_genuine || known.is_some()) {
            if known.is_none() {
                pay_for_first_record()?;
            }
            Box::pin(self.replace(root, newer)).await?;
        }
        if is_genuine {
            return Ok(by_delegate);
        }
        Err(Refusal::new(
            Reason::BadSignature,
            match offered {
                Some(record) if keystate::rotates_root(record, root) => {
                    "root rotation is not supported: `keystate.rootKey` must be the key of the DID itself"
                }
                None if known.is_none() => {
                    "the signature is not the sender's; check the key, and the bytes that you sign"
                }
                _ => "the signature is by neither the sender nor the key that their newest `keystate` in force names",
            },
        ))
    }

    async fn record(&self, root: Did) -> Result<Option<Arc<KeyState>>, Refusal> {
        let load = async { Ok(self.store.keystate(root).await?.map(Arc::new)) };
        self.records.get_or_insert_async(&root, load).await
    }

    async fn replace(&self, root: Did, state: Arc<KeyState>) -> Result<(), Refusal> {
        let stored = self.store.run(Chore::PutKeyState(root, state)).await;
        // The store keeps the highest epoch, also of writes that raced or seemed to fail, so it is asked again.
        self.forget(root);
        self.cluster.ask_all::<(), _>(Topic::KeyChanged, root).await;
        Ok(stored?)
    }

    /// Waits until `key` no longer speaks for `root`.
    pub(super) async fn revoked(&self, root: Did, key: Did) {
        let mut changes = self.watchers.entry(root).or_insert_with(|| watch::Sender::new(())).subscribe();
        loop {
            let now = clock::now_seconds();
            let seconds_left = match self.record(root).await {
                Ok(Some(state)) if state.delegate(now) == Some(key) => {
                    state.not_after().map(|end| end.abs_diff(now) + 1)
                }
                Ok(_) => return,
                Err(_) => Some(1),
            };
            tokio::time::timeout(Duration::from_secs(seconds_left.unwrap_or(u64::MAX)), changes.changed()).await.ok();
        }
    }

    pub(super) fn sweep(&self) {
        self.watchers.retain(|_, watchers| watchers.receiver_count() > 0);
    }
}
