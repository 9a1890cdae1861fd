//! The limits that are too large to reach through a hub: each room here is filled in memory to one short of one.

use std::sync::Arc;

use roomhub_protocol::room::mls::{self, Base64, Put};
use roomhub_protocol::room::op::{NewInvite, Op, Paging};
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::{Confidentiality, History};
use roomhub_protocol::{Did, Reason, json};
use serde_json::{Value, json};

use super::{Action, Answer, Command, MemberPatch, NewRoom, State};
use crate::fixtures::{NO_LIMITS, TestStore, did, new_room, sender};
use crate::store::{Record, RecordKey, Sanction};

async fn room(confidentiality: Confidentiality) -> State {
    let (store, now, mut new) = (TestStore::open().await, crate::clock::now_ms(), new_room(did(0)));
    new.policy.confidentiality = confidentiality;
    let new = NewRoom { history: History::Joined, ..new };
    let (write, room) = super::create(new, NO_LIMITS, Arc::default(), now).unwrap();
    store.commit(Arc::new(write)).await.unwrap();
    State::new(store.load(room.did, now).await.unwrap().unwrap(), NO_LIMITS, Arc::default())
}

/// A DID for each number, without the cost of encoding a key.
fn numbered(number: usize) -> Did {
    format!("did:key:z6Mkfzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzz{}", format!("{number:07}").replace('0', "z"))
        .parse()
        .unwrap()
}

fn perform(state: &mut State, op: Op) -> Result<Answer, Reason> {
    let action = Action::Op { op: op.into(), target: None, route_fault: None };
    state
        .handle(Command::Signed(sender(did(0), rand::random()), action), state.tip.at)
        .map_err(|refusal| refusal.reason)
}

#[test]
fn a_room_holds_only_so_many_invites_and_bans_and_so_much_memory() {
    actix::System::new().block_on(async {
        let mut state = room(Confidentiality::HubTrusted).await;
        let invite = |state: &mut State| perform(state, Op::Invite(NewInvite::default())).map(drop);
        invite(&mut state).unwrap();
        let made = state.invites.values().next().unwrap().clone();
        state.invites.extend((2..100_000).map(|number| (number.to_string(), made.clone())));
        assert_eq!([(); 2].map(|()| invite(&mut state)), [Ok(()), Err(Reason::RoomFull)]);

        let listed = perform(&mut state, Op::Invites(Paging { cursor: None, limit: 5000.try_into().ok() }));
        let Ok(Answer::Outcome(list)) = listed else { panic!("no list") };
        assert_eq!(serde_json::from_str::<Value>(list.get()).unwrap()["items"].as_array().unwrap().len(), 1000);

        state.room.memory_bytes = (64 << 20) - 200;
        state.desk.put(RecordKey::Memory("k".into()), Record::Memory(Default::default()), 0);
        let put = |size| Op::MemoryPut(json::decode(&json!({"key": "k", "value": "x".repeat(size)})).unwrap());
        assert_eq!([100, 1].map(|size| perform(&mut state, put(size)).map(drop)), [Err(Reason::LimitReached), Ok(())]);

        state
            .sanctions
            .extend((1..1_000_000).map(|number| (numbered(number), Sanction { banned: true, muted_until: 0 })));
        let bans = [2, 3].map(|who| perform(&mut state, Op::Kick { did: did(who), ban: Some(true) }).map(drop));
        assert_eq!(bans, [Ok(()), Err(Reason::RoomFull)]);
    });
}

#[test]
fn a_member_only_room_bounds_its_members_key_packages_uploads_and_commits() {
    actix::System::new().block_on(async {
        let mut state = room(Confidentiality::MemberOnly).await;
        let bytes = |size| Base64(vec![0; size]);
        let offers = [2048, 2049].map(|size| perform(&mut state, Op::MlsOffer { key_package: bytes(size) }).map(drop));
        assert_eq!(offers, [Ok(()), Err(Reason::InvalidParams)]);
        let part = |size| Put { after: 0, offset: 0, data: bytes(size) };
        let uploads = [8 << 20, (8 << 20) + 1].map(|size| perform(&mut state, Op::MlsPut(part(size))).map(drop));
        assert_eq!(uploads, [Ok(()), Err(Reason::TooLarge)]);
        let commits = [700_001, 700_000].map(|commit_bytes| {
            let (last, founder) = (part(800_000), did(0));
            let commit =
                mls::Commit { digest: Hash::of(&last.data.0), last, commit_bytes, base: 0, founder, welcome: None };
            perform(&mut state, Op::MlsCommit(commit)).map(drop)
        });
        assert_eq!(commits, [Err(Reason::InvalidParams), Ok(())]);

        let mut add =
            |number| state.handle(Command::Operator(Action::PutMember(numbered(number), MemberPatch::default())), 0);
        assert!((1..5000).all(|number| add(number).is_ok()));
        assert_eq!(add(5000).err().map(|refusal| refusal.reason), Some(Reason::RoomFull));
    });
}
