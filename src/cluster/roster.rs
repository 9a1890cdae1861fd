//! The nodes as an operator is shown them. The store is asked, so a node without a lease can answer too.

use super::{Cluster, Standing};
use crate::store::{Node, StoreError};

/// A node, as this one sees it.
pub(crate) struct Listed {
    pub node: Node,
    pub footing: Footing,
    pub is_me: bool,
    /// Unknown without NATS.
    pub is_reachable: Option<bool>,
}

/// Which rooms a node owns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Footing {
    /// Every room, since it is alone.
    Sole,
    /// Those that it has claimed.
    Shared,
    /// None, until the active node's lease ends.
    Standby,
    /// None, until it is granted a lease.
    Outside,
}

impl Listed {
    pub(crate) fn has_lease(&self) -> bool {
        matches!(self.footing, Footing::Sole | Footing::Shared)
    }
}

impl Cluster {
    /// The nodes with a lease, oldest first, and then this one if it has none. Others without one leave no trace.
    pub(crate) async fn roster(&self) -> Result<Vec<Listed>, StoreError> {
        let me = self.me.read().clone();
        let holders = if self.store.has_leases() { self.store.nodes().await? } else { vec![me.clone()] };
        let listed = |node: Node| {
            let is_me = node.id == me.id;
            let is_reachable = (is_me || self.is_shared()).then(|| is_me || self.peer(node.id).is_some());
            let footing = if node.is_clustered { Footing::Shared } else { Footing::Sole };
            Listed { node, footing, is_me, is_reachable }
        };
        let mut roster: Vec<_> = holders.into_iter().map(listed).collect();
        if !roster.iter().any(|listed| listed.is_me) {
            let is_standby = matches!(*self.standing.read(), Standing::Standby(_));
            let footing = if is_standby { Footing::Standby } else { Footing::Outside };
            roster.push(Listed { footing, ..listed(me.clone()) });
        }
        Ok(roster)
    }
}
