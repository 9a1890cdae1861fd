//! The operator's REST API.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn problem(reply: Reply, status: u16) -> Value {
    let document = reply.json(status);
    assert_eq!(reply.header("content-type"), "application/problem+json");
    assert_eq!(document["status"], status);
    assert!(!text(&document["title"]).is_empty() && !text(&document["detail"]).is_empty());
    document
}

async fn openapi(hub: &Hub) -> Value {
    get(&format!("{}/v1/openapi.json", hub.admin.url)).await.json(200)
}

#[tokio::test]
async fn the_openapi_document_changes_only_on_purpose() {
    let mut document = openapi(&Hub::start().await).await;
    document["info"]["version"] = "[version]".into();
    insta::assert_snapshot!(serde_json::to_string_pretty(&document).unwrap());
}

#[tokio::test]
async fn every_documented_call_needs_the_token_and_probes_do_not() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_eq!(get(&format!("{}{path}", hub.admin.url)).await.status, 200, "{path}");
    }
    let document = openapi(&hub).await;
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/v1/rooms/{id}/members/{did}"));
    for (path, calls) in paths.iter().filter(|(path, _)| path.starts_with("/v1/rooms")) {
        let path = path.replace("{id}", &room.id).replace("{did}", room.owner.did.as_str()).replace(['{', '}'], "");
        for method in calls.as_object().unwrap().keys() {
            let method: Method = method.to_uppercase().parse().unwrap();
            let request = || client().request(method.clone(), format!("{}{path}", hub.admin.url));
            problem(fetch(request()).await, 401);
            problem(fetch(request().bearer_auth(&hub.admin.token[1..])).await, 401);
        }
    }
}

#[tokio::test]
async fn a_room_made_without_an_owner_comes_with_an_invite_for_one() {
    let hub = Hub::start().await;
    let made = hub.admin.post("/v1/rooms", json!({"name": "Standup"})).await.json(201);
    assert_has(&made, json!({"name": "Standup", "members": 0}));
    let room = Room::described_by(&made, &hub.admin, Member::new());
    let join = json!({"invite": code_of(&made["owner_invite"])});
    assert_has(
        &room.owner.op(&room, "join", join.clone()).await.unwrap(),
        json!({"status": "joined", "role": "owner"}),
    );
    Member::new().op(&room, "join", join).await.refused("invite_invalid");

    let owned = hub.admin.post("/v1/rooms", json!({"name": "Owned", "owner": room.owner.did})).await.json(201);
    assert_has(&owned, json!({"members": 1, "owner_invite": null}));
}

#[tokio::test]
async fn bad_input_is_a_problem_that_names_its_cause() {
    let hub = Hub::start().await;
    for (body, clue) in [
        (json!({}), "name"),
        (json!({"name": "n".repeat(129)}), "name"),
        (json!({"name": "Room", "preset": "grand"}), "preset"),
        (json!({"name": "Room", "policy": {"join": "whenever"}}), "join"),
        (json!({"name": "Room", "owner": "me"}), "owner"),
        (json!({"name": "Room", "ttl_seconds": -1}), "ttl_seconds"),
        (json!({"name": "Room", "visibility": "public"}), "policy"),
    ] {
        let document = problem(hub.admin.post("/v1/rooms", body).await, 400);
        assert!(text(&document["detail"]).contains(clue), "{clue} in {document}");
    }
    let broken = client().post(format!("{}/v1/rooms", hub.admin.url)).bearer_auth(&hub.admin.token).body("{not json");
    problem(fetch(broken).await, 400);
    for query in ["limit=0", "limit=many", "cursor=nonsense"] {
        problem(hub.admin.get(&format!("/v1/rooms?{query}")).await, 400);
    }
    assert_eq!(hub.admin.get("/v1/rooms").await.json(200), json!({"items": [], "next": null}));

    let (room, nobody) = (hub.room(json!({})).await, Member::new().did);
    problem(hub.admin.get(&format!("/v1/rooms/{}", nobody.room_id())).await, 404);
    problem(hub.admin.get("/v1/nothing").await, 404);
    problem(room.admin.put("/members/nonsense", json!({})).await, 400);
    problem(room.admin.patch("", json!({"lifetime": "ephemeral"})).await, 400);
    for path in [format!("/members/{nobody}"), "/invites/none".into(), "/entries/99".into()] {
        problem(room.admin.delete(&path).await, 404);
    }
    room.add("member").await;
    let refusal = problem(room.admin.delete(&format!("/members/{}", room.owner.did)).await, 409);
    assert_eq!(refusal["reason"], "last_owner");
}

#[tokio::test]
async fn lists_come_in_parts_that_hold_each_item_once() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"policy": {"join": "request"}})).await;
    let (mut rooms, mut members) = (vec![json!(room.id)], vec![json!(room.owner.did)]);
    let (mut invites, mut requests) = (Vec::new(), Vec::new());
    for _ in 0..4 {
        rooms.push(json!(hub.room(json!({})).await.id));
        members.push(json!(room.add("member").await.did));
        invites.push(room.admin.post("/invites", json!({})).await.json(201)["id"].take());
        let applicant = Member::new();
        applicant.op(&room, "join", json!({})).await.unwrap();
        requests.push(json!(applicant.did));
    }
    let sorted = |mut items: Vec<Value>| {
        items.sort_by_key(Value::to_string);
        items
    };

    let of_hub = hub.admin.below("/v1");
    for (admin, list, key, expected) in [
        (&of_hub, "rooms", "id", rooms),
        (&room.admin, "members", "did", members),
        (&room.admin, "invites", "id", invites),
        (&room.admin, "requests", "did", requests),
    ] {
        let by_rest =
            in_twos(key, async |cursor| admin.get(&format!("/{list}?limit=2&cursor={cursor}")).await.json(200));
        assert_eq!(sorted(by_rest.await), sorted(expected.clone()), "{list}");
        if list != "rooms" {
            let part = async |cursor| room.owner.op(&room, list, json!({"limit": 2, "cursor": cursor})).await.unwrap();
            assert_eq!(sorted(in_twos(key, part).await), sorted(expected), "{list}");
        }
    }
}

#[tokio::test]
async fn the_operator_can_do_all_that_an_owner_can() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"policy": {"join": "request"}})).await;
    let admin = hub.admin.below(&format!("/v1/rooms/{}", room.did));
    let (member, rejected) = (Member::new(), Member::new());
    let start = room.log().await.seq();
    for applicant in [&member, &rejected] {
        applicant.op(&room, "join", json!({"name": "Applicant"})).await.unwrap();
    }
    let (path, ban) = (format!("/members/{}", member.did), format!("/bans/{}", member.did));

    admin.post(&format!("/requests/{}/deny", rejected.did), json!(null)).await.json(204);
    admin.post(&format!("/requests/{}/approve", member.did), json!(null)).await.json(200);
    let changed = admin.put(&path, json!({"role": "admin"})).await.json(200);
    assert_eq!(changed, json!({"did": member.did, "name": "Applicant", "role": "admin"}));
    assert_has(
        &admin.put(&path, json!({"name": "Helper"})).await.json(200),
        json!({"name": "Helper", "role": "admin"}),
    );
    admin.delete(&format!("/entries/{}", member.post(&room, "oops").await.seq())).await.json(200);
    admin.put(&format!("{path}/mute"), json!({"seconds": 3600})).await.json(200);
    member.post(&room, "unheard").await.refused("muted");
    admin.delete(&format!("{path}?ban=true")).await.json(200);
    member.op(&room, "join", json!({})).await.refused("banned");
    admin.delete(&ban).await.json(200);
    admin.put(&ban, json!(null)).await.json(200);
    let invite = admin.post("/invites", json!({"role": "owner", "uses": 2})).await.json(201);
    get(text(&invite["link"])).await.json(200);
    admin.delete(&format!("/invites/{}", text(&invite["id"]))).await.json(204);
    assert_eq!(get(text(&invite["link"])).await.status, 404);
    let renamed = admin.patch("", json!({"name": "Renamed", "retention_seconds": 3600})).await.json(200);
    assert_has(&renamed, json!({"name": "Renamed", "retention_seconds": 3600, "closed": false, "members": 1}));
    let closed = admin.post("/close", json!(null)).await.json(200);
    assert_eq!(admin.get("").await.json(200)["closed"], true);

    let log = room.read(&room.owner, start).await;
    let kinds = "joined role profile erased redacted muted removed unbanned banned configured closed";
    assert_eq!(log.kinds().join(" "), kinds);
    assert!(log.entries.iter().all(|entry| entry["by"] == "operator" || entry["digest"].is_string()), "{log:?}");
    assert_eq!(closed["seq"], log.seq());
}

#[tokio::test]
async fn a_deleted_room_is_gone_for_good_and_its_readers_are_told() {
    let mut hub = Hub::start().await;
    let (room, neighbour) = (hub.room(json!({"preset": "public"})).await, hub.room(json!({})).await);
    room.owner.post(&room, "soon forgotten").await.unwrap();
    let link = format!("{}/i/{}", hub.url, room.invite(json!({})).await);
    let mut session = Session::following(&hub, &room.owner, &room, json!({})).await;

    room.admin.delete("").await.json(204);
    assert_eq!(session.ended().await, "closed");
    for _ in 0..2 {
        problem(room.admin.get("").await, 404);
        assert_eq!((get(&room.url).await.status, get(&link).await.status), (404, 404));
        assert_eq!(get(&format!("{}/rooms", hub.url)).await.json(200)["items"], json!([]));
        hub.restart().await;
    }
    hub.until_erased(&room).await;
    assert!(!hub.store.holds("soon forgotten").await);
    neighbour.owner.post(&neighbour, "untouched").await.unwrap();
}

#[tokio::test]
async fn metrics_count_posts_and_refusals_and_name_nobody() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for _ in 0..3 {
        room.owner.post(&room, "counted").await.unwrap();
    }
    Member::new().post(&room, "refused").await.refused("not_a_member");
    assert_eq!(hub.metric("roomhub_posts_total").await, 3.0);
    assert_eq!(hub.metric("roomhub_refusals_total").await, 1.0);
    assert!(!hub.admin.get("/metrics").await.body.contains("z6Mk"));
}
