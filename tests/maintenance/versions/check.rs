//! Holds a hub on a kept store to what its writer noted, and then uses each thing in it.

use std::fs;
use std::path::Path;

use futures_util::TryStreamExt as _;
use roomhub_client::{Cursor, NewPost};
use roomhub_protocol::room::op::Join;
use serde_json::{Value, json};

use super::*;
use crate::fixture::ROUTE_TOKEN;

pub(super) async fn all(mut hub: Hub, store: &Path) {
    let (mut proxy, dir) = (Endpoint::new(), TempDir::new().unwrap());
    copy(&store.join(KEYS_DIR), &dir.path().join(KEYS_DIR));
    let notes = fs::read_to_string(store.join(NOTES_FILE)).unwrap();
    for (file, hash) in serde_json::from_str::<Notes>(&notes).unwrap().migrations {
        assert_eq!(migrations().get(&file), Some(&hash), "{file} has changed; see docs/upgrades.md");
    }
    prepare(&mut hub, &proxy);
    hub.run().await;
    let Notes { names, answers, .. } = serde_json::from_str(&notes.replace(ORIGIN, &hub.url)).unwrap();
    // By path, so the audit log is read before anything adds to it.
    for (path, noted) in &answers {
        assert_holds(&hub.admin.get(&format!("/v1/{path}")).await.json(200), noted, path);
    }
    let billing = Admin { token: text(&names["token"]).into(), ..hub.admin.clone() };
    assert_has(&billing.get("/v1/me").await.json(200), json!({"tenant": "acme", "scopes": ["read", "admit"]}));

    let room = |name: &str| {
        Room::described_by(&answers[&format!("rooms/{}", text(&names[name]))], &hub.admin, person("owner"))
    };
    use_talk(&room("talk"), &names, &mut proxy).await;
    use_work(&room("work"), &names["mission"]).await;
    use_secret(&room("secret"), text(&names["link"]), dir.path()).await;
    let [pruned, closed, suspended] = ["pruned", "closed", "suspended"].map(room);
    assert_eq!(pruned.owner.op(&pruned, "read", json!({"after": 1})).await.refused("history_pruned")["first_seq"], 4);
    closed.owner.post(&closed, "more").await.refused("closed");
    suspended.owner.post(&suspended, "more").await.refused("suspended");
}

/// A later version may add fields, and nothing else.
#[track_caller]
fn assert_holds(actual: &Value, noted: &Value, place: &str) {
    match (actual, noted) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(key, noted)| assert_holds(&actual[key], noted, &format!("{place} .{key}")));
        }
        (Value::Array(items), Value::Array(noted)) if items.len() == noted.len() => {
            items.iter().zip(noted).for_each(|(item, noted)| assert_holds(item, noted, place));
        }
        _ => assert_eq!(actual, noted, "{place}"),
    }
}

async fn use_talk(room: &Room, names: &Value, proxy: &mut Endpoint) {
    let mut owed = [proxy.next().await, proxy.next().await];
    owed.sort_by_key(|push| push.line.len());
    let [direct, deposit] = &owed;
    assert_eq!(direct.headers["authorization"], format!("Bearer {ROUTE_TOKEN}"));
    assert_eq!(text_of(&direct.message(room, &person("pushed"))), "owed");
    assert_eq!(text_of(&deposit.unseal(room, &person("relayed"))), "owed");

    person("muted").post(room, "more").await.refused("muted");
    person("banned").op(room, "join", json!({})).await.refused("banned");
    let joined = Member::new().op(room, "join", json!({"invite": names["invite"]})).await.unwrap();
    assert_eq!(joined["role"], "admin");
    room.owner.op(room, "approve", json!({"did": person("applicant").did})).await.unwrap();
    assert_eq!(proxy.next().await.line, format!("POST {}/applicant", text(&names["route"])));
    room.owner.signing_with(&person("delegate")).post(room, "by the stored record").await.unwrap();
    assert_eq!(room.log().await.last()["text"], "by the stored record");
}

async fn use_work(room: &Room, mission: &Value) {
    let coder = person("coder");
    room.send(&coder.message(room, "turn").with(json!({"coordination": {"type": "accept"}}))).await.unwrap();
    assert_eq!(
        each(&coder.op(room, "flows", json!({})).await.unwrap()["items"], "status"),
        json!(["agreed", "completed"])
    );
    assert_eq!(
        coder.op(room, "memory.put", json!({"key": "style", "value": 1, "version": 1})).await.unwrap()["version"],
        2
    );
    assert_eq!(coder.op(room, "mission.claim", json!({"mission": mission})).await.unwrap()["key"], "parser");
    coder.op(room, "mission.complete", json!({"mission": mission, "package": "p3", "result": 1})).await.unwrap();
    let capsule = client_of("owner", TempDir::new().unwrap().path()).room(room.url.parse().unwrap()).unwrap();
    assert_eq!(capsule.capsule(text(mission), "p1").await.unwrap().receipts.len(), 2);
}

async fn use_secret(room: &Room, link: &str, dir: &Path) {
    let (newcomer, _) = client_of("newcomer", dir).join(link, Join::default()).await.unwrap();
    newcomer.post(&NewPost::new("from a newcomer")).await.unwrap();
    for name in ["owner", "guest"] {
        let reader = client_of(name, dir).room(room.url.parse().unwrap()).unwrap();
        let entries = reader.catch_up(Cursor::default()).try_concat().await.unwrap();
        let posts: Vec<_> = entries.iter().filter_map(|entry| Some(&entry.post()?.text)).collect();
        assert_eq!(posts, ["for members only", "from a newcomer"], "{name}");
    }
}
