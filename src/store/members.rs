//! Who is in a room, who is asking to be, and who is kept out or quiet.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use roomhub_protocol::room::Name;
use roomhub_protocol::room::outcome::{MemberInfo, RequestInfo};
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::room::route::Route;
use roomhub_protocol::{Did, json};
use serde::{Deserialize, Serialize};

use super::sql::{Connection, Row, Sql, sql};
use super::vault::Owner;
use super::{MasterKey, RoomKey, Store, StoreError, routes};

/// One membership, from a join until its end.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub info: MemberInfo,
    pub capabilities: Vec<Name>,
    /// The `joined` entry. It tells this membership from an earlier or later one of the same DID.
    pub joined_seq: u64,
    /// What the member signed when joining.
    pub context_id: Option<String>,
}

/// A stranger waiting for approval.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Request {
    pub info: RequestInfo,
    pub context_id: Option<String>,
    pub route: Option<Route>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Sanction {
    pub banned: bool,
    pub muted_until: u64,
}

impl Sanction {
    pub(crate) fn is_in_force(self, now: u64) -> bool {
        self.banned || self.muted_until > now
    }
}

/// A room's members by DID and in order of joining. No change walks the roster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Roster {
    by_did: HashMap<Did, Arc<Member>>,
    by_joining: BTreeMap<u64, Arc<Member>>,
    owners: usize,
}

impl Roster {
    pub(crate) fn get(&self, did: Did) -> Option<&Arc<Member>> {
        self.by_did.get(&did)
    }

    pub(crate) fn len(&self) -> usize {
        self.by_did.len()
    }

    pub(crate) fn owners(&self) -> usize {
        self.owners
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &Arc<Member>> {
        self.by_joining.values()
    }

    /// The members who joined after entry `seq`, earliest first.
    pub(crate) fn joined_after(&self, seq: u64) -> impl Iterator<Item = &Member> {
        self.by_joining.range(seq.saturating_add(1)..).map(|(_, member)| &**member)
    }

    pub(crate) fn put(&mut self, member: Arc<Member>) {
        self.remove(member.info.did);
        self.owners += usize::from(member.info.role == Role::Owner);
        self.by_joining.insert(member.joined_seq, member.clone());
        self.by_did.insert(member.info.did, member);
    }

    pub(crate) fn remove(&mut self, did: Did) {
        if let Some(member) = self.by_did.remove(&did) {
            self.owners -= usize::from(member.info.role == Role::Owner);
            self.by_joining.remove(&member.joined_seq);
        }
    }
}

impl FromIterator<Arc<Member>> for Roster {
    fn from_iter<I: IntoIterator<Item = Arc<Member>>>(members: I) -> Self {
        let mut roster = Self::default();
        members.into_iter().for_each(|member| roster.put(member));
        roster
    }
}

pub(super) async fn members(db: &mut Connection, room: RoomKey) -> Result<Vec<Arc<Member>>, StoreError> {
    let member = |row: Row| {
        Ok(Arc::new(Member {
            info: MemberInfo { did: row.get("did")?, name: row.get("name")?, role: row.get("role")? },
            capabilities: row.json("capabilities")?,
            joined_seq: row.get("joined_seq")?,
            context_id: row.get("context_id")?,
        }))
    };
    db.all(sql!("SELECT * FROM members WHERE room = $1", room), member).await
}

pub(super) fn put(room: RoomKey, member: &Member) -> Sql {
    sql!(
        "INSERT INTO members (room, did, name, role, capabilities, joined_seq, context_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7)
         ON CONFLICT (room, did) DO UPDATE SET name = $3, role = $4, capabilities = $5",
        room,
        member.info.did,
        member.info.name,
        member.info.role,
        json::text(&member.capabilities),
        member.joined_seq,
        member.context_id,
    )
}

pub(super) fn remove(room: RoomKey, did: Did) -> Sql {
    sql!("DELETE FROM members WHERE room = $1 AND did = $2", room, did)
}

pub(super) async fn requests(db: &mut Connection, key: &MasterKey, room: RoomKey) -> Result<Vec<Request>, StoreError> {
    let request = |row: Row| {
        let info = RequestInfo { did: row.get("did")?, name: row.get("name")?, at: row.get("at")? };
        let sealed: Option<Vec<u8>> = row.get("sealed_route")?;
        let route = sealed.map(|sealed| routes::open(key, Owner(room, info.did), &sealed)).transpose()?;
        Ok(Request { info, context_id: row.get("context_id")?, route })
    };
    db.all(sql!("SELECT * FROM requests WHERE room = $1", room), request).await
}

pub(super) fn put_request(key: &MasterKey, room: RoomKey, request: &Request) -> Sql {
    sql!(
        "INSERT INTO requests (room, did, name, at, context_id, key_id, sealed_route) VALUES ($1, $2, $3, $4, $5, $6, $7)
         ON CONFLICT (room, did) DO UPDATE SET name = $3, at = $4, context_id = $5, key_id = $6, sealed_route = $7",
        room,
        request.info.did,
        request.info.name,
        request.info.at,
        request.context_id,
        key.id(),
        request.route.as_ref().map(|route| routes::seal(key, Owner(room, request.info.did), route)),
    )
}

pub(super) fn remove_request(room: RoomKey, did: Did) -> Sql {
    sql!("DELETE FROM requests WHERE room = $1 AND did = $2", room, did)
}

pub(super) async fn sanctions(
    db: &mut Connection,
    room: RoomKey,
    now: u64,
) -> Result<Vec<(Did, Sanction)>, StoreError> {
    let in_force = sql!("SELECT * FROM sanctions WHERE room = $1 AND (banned OR muted_until > $2)", room, now);
    let sanction =
        |row: Row| Ok((row.get("did")?, Sanction { banned: row.get("banned")?, muted_until: row.get("muted_until")? }));
    db.all(in_force, sanction).await
}

impl Store {
    /// Up to `size` of those who are banned, in order of DID.
    pub(crate) async fn bans(&self, room: RoomKey, after: Option<Did>, size: usize) -> Result<Vec<Did>, StoreError> {
        let banned = sql!("SELECT did FROM sanctions WHERE room = $1 AND banned", room).and("did > ?", after.as_ref());
        self.read(async |db| db.all(banned.then("ORDER BY did LIMIT ?", &size), |row| row.get("did")).await).await
    }
}

pub(super) fn put_sanction(room: RoomKey, did: Did, sanction: Sanction) -> Sql {
    sql!(
        "INSERT INTO sanctions (room, did, banned, muted_until) VALUES ($1, $2, $3, $4)
         ON CONFLICT (room, did) DO UPDATE SET banned = $3, muted_until = $4",
        room,
        did,
        sanction.banned,
        sanction.muted_until,
    )
}

pub(super) fn remove_sanction(room: RoomKey, did: Did) -> Sql {
    sql!("DELETE FROM sanctions WHERE room = $1 AND did = $2", room, did)
}
