//! A semaphore for each key, kept only while it is in use.

use std::hash::Hash;
use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::Semaphore;

pub(crate) struct Keyed<K>(DashMap<K, Arc<Semaphore>>);

impl<K: Hash + Eq> Default for Keyed<K> {
    fn default() -> Self {
        Self(DashMap::new())
    }
}

impl<K: Hash + Eq> Keyed<K> {
    /// The semaphore of `key`, which has `permits` when it is new.
    pub(crate) fn get(&self, key: K, permits: usize) -> Arc<Semaphore> {
        self.0.entry(key).or_insert_with(|| Arc::new(Semaphore::new(permits))).clone()
    }

    pub(crate) fn sweep(&self) {
        self.0.retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
    }
}
