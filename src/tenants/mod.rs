//! Holds tenants to their quotas.
//!
//! Counting in the store would put every post of a tenant through one row. So each tenant has an [`Account`] in memory,
//! which its rooms keep up to date, and which is set right from the store now and then. A tenant without quotas is never
//! measured. The price is that a busy tenant's account can be off by the writes under way when it was measured.
//!
//! In a cluster each node has such an account, and tells the others what it books while the write commits. Nodes that
//! take the last of a quota in the same instant may each get it.

mod account;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use dashmap::DashMap;
use futures_util::TryFutureExt as _;
use tokio::time::timeout;

use self::account::Booking;
pub(crate) use self::account::{Account, Holdings};
use crate::clock;
use crate::cluster::{Cluster, Topic};
use crate::store::{Quotas, Store, StoreError, TenantId, Usage};

/// How long a write's answer waits for the other nodes, one of which may have died.
const SHARING_PATIENCE: Duration = Duration::from_millis(250);

pub(crate) struct Accounts {
    store: Store,
    cluster: Arc<Cluster>,
    accounts: DashMap<TenantId, Arc<Account>>,
}

impl Accounts {
    pub(crate) fn new(store: Store, cluster: Arc<Cluster>) -> Arc<Self> {
        let accounts = Arc::new(Self { store, cluster, accounts: DashMap::new() });
        let (changed, booked) = (accounts.clone(), accounts.clone());
        accounts.cluster.answer(Topic::TenantChanged, move |tenant: TenantId| {
            let accounts = changed.clone();
            async move { accounts.refresh(&tenant).await.is_ok() }
        });
        accounts.cluster.answer(Topic::TenantBooked, move |(tenant, booking): (TenantId, Booking)| {
            booked.accounts.get(&tenant).inspect(|account| account.learn(booking, clock::now_ms()));
            std::future::ready(())
        });
        accounts
    }

    /// Tells the other nodes what has been booked on `account`. The future gives the outcome of `write` once they know
    /// too, so that a member's next request meets the same books on any node.
    pub(crate) fn shared_with<W: Future>(
        &self,
        tenant: &TenantId,
        account: &Account,
        write: W,
    ) -> impl Future<Output = W::Output> + use<W> {
        let booking = self.cluster.is_shared().then(|| account.take_unshared()).flatten();
        let told = booking
            .map(|booking| Box::pin(self.cluster.ask_all::<(), _>(Topic::TenantBooked, (tenant.clone(), booking))));
        async {
            let outcome = write.await;
            if let Some(told) = told {
                timeout(SHARING_PATIENCE, told).await.ok();
            }
            outcome
        }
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

    /// Makes a change to the tenant's row take effect on every node.
    pub(crate) async fn refresh_everywhere(&self, tenant: &TenantId) -> Result<(), StoreError> {
        let others = self.cluster.ask_all::<bool, _>(Topic::TenantChanged, tenant);
        let (here, there) = tokio::join!(self.refresh(tenant), others);
        here.and(if there.contains(&false) { Err(StoreError::TimedOut) } else { Ok(()) })
    }

    async fn refresh(&self, tenant: &TenantId) -> Result<(), StoreError> {
        let account = self.of(tenant);
        let _turn = account.loading.lock().await;
        self.load(tenant, &account).await.inspect_err(|_| account.is_loaded.store(false, Ordering::Release))
    }

    /// Sets right the accounts that rooms are using, and forgets the others.
    pub(crate) async fn reconcile(&self) -> Result<(), StoreError> {
        let now = clock::now_ms();
        self.accounts.retain(|_, account| Arc::strong_count(account) > 1 || !account.is_rested(now));
        let tenants: Vec<_> = self.accounts.iter().map(|account| account.key().clone()).collect();
        for tenant in &tenants {
            self.refresh(tenant).await?;
        }
        Ok(())
    }

    async fn load(&self, id: &TenantId, account: &Account) -> Result<(), StoreError> {
        let quotas = self.store.tenant(id).await?.filter(|tenant| !tenant.deleting).map(|tenant| tenant.quotas);
        if quotas.is_some_and(Quotas::are_measured) {
            let held = |usage: Usage| Holdings::of(usage.rooms, usage.members, usage.stored_bytes);
            account.set_right(self.store.usage(id).map_ok(held)).await?;
        }
        account.set_quotas(quotas);
        account.is_loaded.store(true, Ordering::Release);
        Ok(())
    }
}
