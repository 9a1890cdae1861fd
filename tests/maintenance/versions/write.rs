//! Has this version write a store with every feature in it. Nothing in it runs out for a century.

use std::fs;
use std::path::Path;

use roomhub_client::NewPost;
use roomhub_protocol::room::op::{Join, NewInvite};
use roomhub_protocol::work::deal::{Receipt, Terms};
use serde_json::{Map, Value, json};

use super::*;
use crate::fixture::{AWKWARD, ROUTE_TOKEN};

const CENTURY: u32 = 100 * 365 * 86_400;

pub(super) async fn everything(dir: &Path) {
    let (mut hub, mut proxy, routed) = (Hub::stopped_on_sqlite(&[]), Endpoint::new(), Endpoint::new());
    prepare(&mut hub, &proxy);
    hub.run().await;
    let mut names = json!({"route": routed.url});
    let create = async |settings| {
        let body = merged(json!({"name": "kept", "owner": person("owner").did}), &settings);
        let request = client().post(format!("{}/v1/rooms", hub.admin.url)).bearer_auth(&hub.admin.token);
        let room = fetch(request.header("Idempotency-Key", sha256(body.to_string())).json(&body)).await.json(201);
        Room::described_by(&room, &hub.admin, person("owner"))
    };

    let quotas = json!({"max_rooms": 9, "max_members": 99, "max_bytes": 9_999_999, "post_rate": 999});
    hub.admin.post("/v1/tenants", json!({"id": "acme", "name": AWKWARD, "quotas": quotas})).await.json(201);
    let terms = json!({"name": "billing", "tenant": "acme", "scopes": ["read", "admit"], "ttl_seconds": CENTURY});
    names["token"] = hub.admin.post("/v1/tokens", terms).await.json(201)["token"].take();

    let settings = json!({"tenant": "acme", "topic": AWKWARD, "history": "all", "policy": {"visibility": "public", "join": "request"}});
    let rooms = [
        ("talk", create(settings).await),
        ("work", create(json!({"name": "work", "history": "all"})).await),
        ("secret", create(json!({"preset": "secret"})).await),
        ("pruned", create(json!({"retention_seconds": 1})).await),
        ("closed", create(json!({"name": "closed"})).await),
        ("suspended", create(json!({"preset": "temporary", "ttl_seconds": CENTURY})).await),
    ];
    let [talk, work, secret, pruned, closed, suspended] = rooms.each_ref().map(|(_, room)| room);
    names["invite"] = furnish_talk(talk, &routed.url).await.into();
    names["mission"] = furnish_work(work).await;
    names["link"] = furnish_secret(secret, dir).await.replace(&hub.url, ORIGIN).into();
    pruned.owner.post(pruned, "pruned").await.unwrap();
    eventually("pruning", async || pruned.admin.get("").await.json(200)["first_seq"] == 4).await;
    pruned.owner.op(pruned, "configure", json!({"retention_seconds": CENTURY})).await.unwrap();
    closed.owner.op(closed, "close", json!({})).await.unwrap();
    suspended.admin.post("/suspend", Value::Null).await.json(200);
    // Neither push is answered, so both are owed.
    let _owed = [proxy.next().await, proxy.next().await];

    let mut paths: Vec<_> =
        ["tenants", "tenants/acme/usage", "tenants/default/usage", "tokens", "rooms"].map(String::from).into();
    for (name, room) in &rooms {
        names[name] = room.id.clone().into();
        paths.extend(["", "/invites", "/requests", "/bans", "/log"].map(|part| format!("rooms/{}{part}", room.id)));
        paths.push(format!("rooms/{}/members", room.id));
    }
    let mission = format!("missions/{}", text(&names["mission"]));
    for part in ["flows", "memory?key=style", "missions", &mission, &format!("{mission}/packages/p2")] {
        paths.push(format!("rooms/{}/{part}", work.id));
    }
    let mut answers = Map::new();
    // The audit log comes last, since reading messages adds to it.
    for path in paths.into_iter().chain(["audit?limit=1000".into()]) {
        let mut answer = hub.admin.get(&format!("/v1/{path}")).await.json(200);
        // Which process has a room is not in the store.
        answer.as_object_mut().unwrap().remove("node");
        answers.insert(path, answer.to_string().replace(&hub.url, ORIGIN).parse().unwrap());
    }
    fs::write(dir.join(NOTES_FILE), json!(Notes { names, migrations: migrations(), answers }).to_string() + "\n")
        .unwrap();

    assert!(hub.terminate().await.success());
    let backup = crate::fixture::operator(&hub).json(&["backup", &dir.join(BACKUP_FILE).display().to_string()]).await;
    let empty: Vec<_> =
        backup["rows"].as_object().unwrap().iter().filter(|(_, rows)| **rows == 0).map(|(table, _)| table).collect();
    assert_eq!(empty, ["erasures"], "give each table a row here, but for those that empty themselves");
    hub.store.execute("PRAGMA wal_checkpoint(TRUNCATE)").await;
    copy(&hub.data_dir().join(SQLITE_FILE), &dir.join(SQLITE_FILE));
}

async fn add(room: &Room, name: &str, role: &str) -> Member {
    let profile = json!({"name": name, "role": role, "capabilities": ["rust"]});
    room.admin.put(&format!("/members/{}", person(name).did), profile).await.json(200);
    person(name)
}

/// Gives the code of an invite.
async fn furnish_talk(room: &Room, route: &str) -> String {
    let (owner, muted) = (&room.owner, add(room, "muted", "member").await);
    let op = async |op, arguments| owner.op(room, op, arguments).await.unwrap();
    let meta = json!({"auto": true, "replyTo": "earlier", "group": {"mentions": [muted.did]}, "n": u64::MAX});
    room.send(&owner.message(room, AWKWARD).with(meta)).await.unwrap();
    op("redact", json!({"seq": owner.post(room, "regretted").await.seq()})).await;
    op("mute", json!({"did": muted.did, "seconds": CENTURY})).await;
    op("kick", json!({"did": add(room, "banned", "admin").await.did, "ban": true})).await;
    op("configure", json!({"max_members": 50, "loop_limit": 7})).await;
    person("applicant")
        .op(room, "join", json!({"name": AWKWARD, "route": {"url": format!("{route}/applicant")}}))
        .await
        .unwrap();
    let relayed = add(room, "relayed", "member").await;
    relayed.op(room, "route", json!({"route": {"relay": route, "enc_pub": relayed.key.enc_pub()}})).await.unwrap();
    add(room, "pushed", "member")
        .await
        .op(room, "route", json!({"route": {"url": route, "token": ROUTE_TOKEN}}))
        .await
        .unwrap();

    let (_, record) = owner.delegate(1, json!({"opDid": person("delegate").did}));
    room.send(&owner.signing_with(&person("delegate")).message(room, "owed").with(json!({"keystate": record})))
        .await
        .unwrap();
    room.invite(json!({"role": "admin", "uses": 2, "ttl_seconds": CENTURY})).await
}

/// Gives the id of a mission whose root waits for a package that is open.
async fn furnish_work(room: &Room) -> Value {
    let (owner, coder) = (&room.owner, add(room, "coder", "member").await);
    let turn = async |by: &Member, turn| {
        room.send(&by.message(room, "turn").with(json!({"coordination": turn}))).await.unwrap()
    };
    turn(owner, json!({"type": "propose", "goal": "first", "options": [1, {"id": "a", "title": "A"}]})).await;
    turn(&coder, json!({"type": "accept", "choice": 1})).await;
    turn(owner, json!({"type": "complete"})).await;
    turn(owner, json!({"type": "propose", "goal": "second", "due": now() + i64::from(CENTURY)})).await;
    let receipt =
        Receipt::offer(&owner.key, coder.did, "agreement".into(), &Terms::new(json!("ten")), (None, None), now());
    room.send(&owner.message(room, "deal").with(json!({"deal": {"kind": "offer", "receipt": receipt.unwrap()}})))
        .await
        .unwrap();
    coder.op(room, "memory.put", json!({"key": "style", "value": {"tabs": AWKWARD}})).await.unwrap();

    let plan = json!({"plan": {"objective": "ship", "side_effects": false}, "state": {"base": 1}});
    let mission = owner.op(room, "mission.create", plan).await.unwrap()["mission"].take();
    let step = async |by: &Member, op, arguments| {
        by.op(room, op, merged(json!({"mission": mission}), &arguments)).await.unwrap()
    };
    let request = |key| json!({"source": "p1", "kind": "DELEGATE", "key": key, "capabilities": ["rust"]});
    step(owner, "mission.request", request("lexer")).await;
    step(&coder, "mission.claim", json!({})).await;
    step(&coder, "mission.complete", json!({"package": "p2", "result": "done", "artifacts": {"tokens": [1]}})).await;
    step(owner, "mission.request", request("parser")).await;
    mission
}

/// Gives a link that has a use left.
async fn furnish_secret(room: &Room, dir: &Path) -> String {
    let (owner, _) = client_of("owner", dir).join(&room.url, Join::default()).await.unwrap();
    let terms = NewInvite { role: None, uses: 2.try_into().ok(), ttl_seconds: CENTURY.try_into().ok() };
    let link = owner.invite(terms).await.unwrap().link.unwrap();
    client_of("guest", dir).join(&link, Join::default()).await.unwrap();
    // The guest has yet to open it.
    owner.post(&NewPost::new("for members only")).await.unwrap();
    link
}
