//! Holds tenants to their quotas.
//!
//! Counting in the store would put every post of a tenant through one row. So each tenant has an [`Account`] in memory,
//! which its rooms keep up to date, and which is set right from the store now and then. A tenant without quotas is never
//! measured. The price is that an account can be off by the writes that were under way while it was measured.

mod account;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use dashmap::DashMap;

pub(crate) use self::account::{Account, Holdings};
use crate::store::{Store, StoreError, TenantId};

pub(crate) struct Accounts {
    store: Store,
    accounts: DashMap<TenantId, Arc<Account>>,
}

impl Accounts {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, accounts: DashMap::new() }
    }

    fn of(&self, tenant: &TenantId) -> Arc<Account> {
        self.accounts.entry(tenant.clone()).or_default().clone()
    }

    /// Waits only for the first measurement. Rooms go on waking during later ones, which take a while for a large tenant.
    pub(crate) async fn get(&self, tenant: &TenantId) -> Result<Arc<Account>, StoreError> {
        let account = self.of(tenant);
        if !account.is_loaded.load(Ordering::Acquire) {
            let _turn = account.loading.lock().await;
            if !account.is_loaded.load(Ordering::Acquire) {
                self.load(tenant, &account).await?;
            }
        }
        Ok(account)
    }

    /// Makes a change to the tenant's row take effect.
    pub(crate) async fn refresh(&self, tenant: &TenantId) -> Result<(), StoreError> {
        let account = self.of(tenant);
        let _turn = account.loading.lock().await;
        self.load(tenant, &account).await.inspect_err(|_| account.is_loaded.store(false, Ordering::Release))
    }

    /// Sets right the accounts that rooms are using, and forgets the others.
    pub(crate) async fn reconcile(&self) -> Result<(), StoreError> {
        let now = crate::clock::now_ms();
        self.accounts.retain(|_, account| Arc::strong_count(account) > 1 || !account.is_rested(now));
        let tenants: Vec<_> = self.accounts.iter().map(|account| account.key().clone()).collect();
        for tenant in &tenants {
            self.refresh(tenant).await?;
        }
        Ok(())
    }

    async fn load(&self, id: &TenantId, account: &Account) -> Result<(), StoreError> {
        let quotas = self.store.tenant(id).await?.filter(|tenant| !tenant.deleting).map(|tenant| tenant.quotas);
        if quotas.is_some_and(|quotas| quotas.max_rooms.or(quotas.max_members).or(quotas.max_bytes).is_some()) {
            let before = account.holdings();
            let usage = self.store.usage(id).await?;
            account.adjust(Holdings::of(usage.rooms, usage.members, usage.stored_bytes) - before);
        }
        account.set_quotas(quotas);
        account.is_loaded.store(true, Ordering::Release);
        Ok(())
    }
}
