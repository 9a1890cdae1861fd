//! Who may do what, and the races in which only one can win.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

const RANKS: [&str; 4] = ["stranger", "member", "admin", "owner"];

/// Each operation with the least rank that may use it. `$` words stand for what [`Stage`] has set up.
fn operations() -> Vec<(&'static str, Value, &'static str)> {
    vec![
        ("join", json!({}), "stranger"),
        ("leave", json!({}), "member"),
        ("route", json!({"route": null}), "member"),
        ("route_status", json!({}), "member"),
        ("profile", json!({"name": "New"}), "member"),
        ("members", json!({}), "member"),
        ("read", json!({"after": 0}), "member"),
        ("invite", json!({}), "admin"),
        ("invite", json!({"role": "admin"}), "owner"),
        ("invite", json!({"role": "owner"}), "owner"),
        ("invites", json!({}), "admin"),
        ("revoke", json!({"id": "$invite"}), "admin"),
        ("requests", json!({}), "admin"),
        ("approve", json!({"did": "$applicant"}), "admin"),
        ("deny", json!({"did": "$applicant"}), "admin"),
        ("kick", json!({"did": "$member"}), "admin"),
        ("kick", json!({"did": "$member", "ban": true}), "admin"),
        ("kick", json!({"did": "$admin"}), "owner"),
        ("kick", json!({"did": "$owner"}), "owner"),
        ("unban", json!({"did": "$banned"}), "admin"),
        ("mute", json!({"did": "$member", "seconds": 60}), "admin"),
        ("mute", json!({"did": "$admin", "seconds": 60}), "owner"),
        ("mute", json!({"did": "$owner", "seconds": 60}), "owner"),
        ("redact", json!({"seq": "$post"}), "admin"),
        ("role", json!({"did": "$member", "role": "admin"}), "owner"),
        ("role", json!({"did": "$owner", "role": "member"}), "owner"),
        ("configure", json!({"name": "New"}), "owner"),
        ("close", json!({}), "owner"),
        ("flows", json!({}), "member"),
        ("memory.put", json!({"key": "k", "value": 1}), "member"),
        ("memory.get", json!({"key": "k"}), "member"),
        ("mission.create", json!({"plan": {"objective": "More"}}), "admin"),
        ("mission.list", json!({}), "member"),
        ("mission.show", json!({"mission": "$mission"}), "member"),
        ("mission.claim", json!({"mission": "$mission"}), "member"),
        ("mission.request", json!({"mission": "$mission", "source": "p2", "kind": "NEED_INFO", "key": "q"}), "member"),
        ("mission.renew", json!({"mission": "$mission", "package": "p2"}), "member"),
        ("mission.resume", json!({"mission": "$mission", "package": "p2"}), "member"),
        ("mission.complete", json!({"mission": "$mission", "package": "p2", "result": 1}), "member"),
        ("mission.fail", json!({"mission": "$mission", "package": "p2"}), "member"),
        ("mission.review", json!({"mission": "$mission", "request": "$request", "approve": true}), "admin"),
        ("mission.intervene", json!({"mission": "$mission", "package": "p1", "action": "release"}), "admin"),
        ("mission.cancel", json!({"mission": "$mission"}), "admin"),
    ]
}

/// A room in which every operation has something to act on.
struct Stage {
    room: Room,
    witness: Member,
    props: Value,
}

impl Stage {
    async fn new(hub: &Hub) -> Self {
        let room = hub.room(json!({"policy": {"join": "request"}})).await;
        let (witness, member, admin) = tokio::join!(room.add("owner"), room.add("member"), room.add("admin"));
        let (applicant, banned) = (Member::new(), Member::new());
        applicant.op(&room, "join", json!({})).await.unwrap();
        room.admin.put(&format!("/bans/{}", banned.did), json!(null)).await.json(200);
        let mission = room.owner.op(&room, "mission.create", json!({"plan": {"objective": "Ship"}})).await.unwrap();
        let ask = async |plan: Value| {
            let request =
                json!({"mission": mission["mission"], "source": "p1", "kind": "DELEGATE", "key": "k", "plan": plan});
            room.owner.op(&room, "mission.request", request).await.unwrap()["request"].take()
        };
        ask(Value::Null).await;
        let props = json!({
            "$mission": mission["mission"], "$request": ask(json!({"scope": "more"})).await,
            "$owner": room.owner.did, "$admin": admin.did, "$member": member.did,
            "$applicant": applicant.did, "$banned": banned.did,
            "$invite": room.admin.post("/invites", json!({})).await.json(201)["id"],
            "$post": member.post(&room, "hello").await.seq(),
        });
        Self { room, witness, props }
    }

    /// Someone of `rank`. The first who is a member holds the package `p2`.
    async fn actor(&self, rank: &str) -> Member {
        if rank == "stranger" {
            return Member::new();
        }
        let member = self.room.add(rank).await;
        member.op(&self.room, "mission.claim", json!({"mission": self.props["$mission"]})).await.unwrap();
        member
    }

    fn fill(&self, arguments: &Value) -> Value {
        let filled = |value: &Value| value.as_str().and_then(|word| self.props.get(word)).unwrap_or(value).clone();
        arguments.as_object().unwrap().iter().map(|(key, value)| (key, filled(value))).collect()
    }

    /// All that an operation could change.
    async fn state(&self) -> (Log, Value, Value) {
        let (invites, requests) = (self.room.admin.get("/invites").await, self.room.admin.get("/requests").await);
        (self.room.read(&self.witness, 0).await, invites.json(200), requests.json(200))
    }
}

#[test]
fn the_table_has_every_operation() {
    // Those of member-only rooms are tested with such rooms.
    let names = <roomhub_protocol::room::op::OpKind as strum::VariantNames>::VARIANTS;
    for name in names.iter().filter(|name| !name.starts_with("mls.")) {
        assert!(operations().iter().any(|(op, ..)| op == name), "{name}");
    }
}

#[tokio::test]
async fn every_role_against_every_operation() {
    let hub = Hub::unlimited().await;
    for (op, arguments, least) in operations() {
        let least = RANKS.iter().position(|rank| *rank == least).unwrap();
        let mut stage = Stage::new(&hub).await;
        for (place, rank) in RANKS.into_iter().enumerate() {
            // Those who were refused have left the stage as it was.
            if place > least {
                stage = Stage::new(&hub).await;
            }
            let actor = stage.actor(rank).await;
            let attempt = async || actor.op(&stage.room, op, stage.fill(&arguments)).await;
            if place >= least {
                assert_eq!(attempt().await.reason(), "ok", "{rank}: {op} {arguments}");
                continue;
            }
            let before = stage.state().await;
            let expected = if rank == "stranger" { "not_a_member" } else { "forbidden" };
            assert_eq!(attempt().await.reason(), expected, "{rank}: {op} {arguments}");
            assert_eq!(stage.state().await, before, "{rank}: {op} {arguments}");
        }
    }
}

#[tokio::test]
async fn a_closed_room_allows_only_what_its_readers_need() {
    let mut hub = Hub::unlimited().await;
    let stage = Stage::new(&hub).await;
    let (room, actor) = (&stage.room, &stage.witness);
    actor.op(room, "close", json!({})).await.unwrap();
    hub.restart().await;
    actor.post(room, "too late").await.refused("closed");
    Member::new().op(room, "join", json!({})).await.refused("closed");
    // Whether a member's repeated `join` counts as a change is left open.
    for (op, arguments, _) in operations().into_iter().filter(|(op, ..)| *op != "join") {
        let is_read = ["read", "members", "invites", "requests", "route_status"].contains(&op)
            || ["flows", "memory.get", "mission.list", "mission.show"].contains(&op);
        let is_allowed = is_read || ["redact", "kick", "route"].contains(&op);
        let answer = actor.op(room, op, stage.fill(&arguments)).await;
        assert_eq!(answer.reason(), if is_allowed { "ok" } else { "closed" }, "{op}");
    }
}

#[tokio::test]
async fn an_unknown_target_is_not_found() {
    let hub = Hub::start().await;
    let (room, did) = (hub.room(json!({})).await, Member::new().did);
    for (op, arguments) in [
        ("kick", json!({"did": did})),
        ("mute", json!({"did": did, "seconds": 60})),
        ("role", json!({"did": did, "role": "admin"})),
        ("approve", json!({"did": did})),
        ("deny", json!({"did": did})),
        ("revoke", json!({"id": "no\0such"})),
        ("redact", json!({"seq": 99})),
    ] {
        assert_eq!(room.owner.op(&room, op, arguments).await.reason(), "not_found", "{op}");
    }
}

#[tokio::test]
async fn a_room_with_other_members_keeps_its_last_owner() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let (owner, heir) = (&room.owner, room.add("admin").await);
    owner.op(&room, "leave", json!({})).await.refused("last_owner");
    owner.op(&room, "role", json!({"did": owner.did, "role": "admin"})).await.refused("last_owner");
    owner.op(&room, "kick", json!({"did": owner.did})).await.refused("last_owner");

    let seq = owner.op(&room, "role", json!({"did": heir.did, "role": "owner"})).await.seq();
    assert_has(room.log().await.entry(seq), json!({"kind": "role", "did": heir.did, "by": owner.did}));
    owner.op(&room, "leave", json!({})).await.unwrap();
    heir.op(&room, "leave", json!({})).await.expect("the last member may leave");
    assert_eq!(room.roster().await, json!([]));
}

#[tokio::test]
async fn of_fifty_strangers_on_a_one_use_invite_one_gets_in() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let invite = json!({"invite": room.invite(json!({})).await});
    let answers = join_all((0..50).map(async |_| Member::new().op(&room, "join", invite.clone()).await)).await;
    let count = |reason| answers.iter().filter(|answer| answer.reason() == reason).count();
    assert_eq!((count("ok"), count("invite_invalid")), (1, 49));
    assert_eq!(each(&room.roster().await, "role"), json!(["owner", "member"]));
}

#[tokio::test]
async fn of_two_owners_who_demote_each_other_one_stays() {
    let hub = Hub::start().await;
    for _ in 0..10 {
        let room = hub.room(json!({})).await;
        let rival = room.add("owner").await;
        let demote = async |by: &Member, other: &Member| {
            by.op(&room, "role", json!({"did": other.did, "role": "member"})).await.reason().to_owned()
        };
        let (first, second) = tokio::join!(demote(&room.owner, &rival), demote(&rival, &room.owner));
        let roles = match (first.as_str(), second.as_str()) {
            ("ok", "forbidden") => ["owner", "member"],
            ("forbidden", "ok") => ["member", "owner"],
            other => panic!("{other:?}"),
        };
        assert_eq!(each(&room.roster().await, "role"), json!(roles));
    }
}

#[tokio::test]
async fn a_post_that_races_its_authors_removal_is_before_it_or_nowhere() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    for _ in 0..10 {
        let author = room.add("member").await;
        let start = room.log().await.seq();
        let posts = || join_all((0..5).map(|_| author.post(&room, "racing")));
        let kick = room.owner.op(&room, "kick", json!({"did": author.did}));
        let (early, removal, late) = tokio::join!(posts(), kick, posts());

        let (taken, refused): (Vec<_>, Vec<_>) = early.into_iter().chain(late).partition(Result::is_ok);
        assert!(taken.iter().all(|post| post.seq() < removal.seq()));
        assert!(refused.iter().all(|post| post.reason() == "not_a_member"));
        let log = room.read(&room.owner, start).await;
        assert_eq!((log.texts().len(), log.seq()), (taken.len(), removal.seq()));
    }
}
