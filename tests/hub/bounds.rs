//! Each stated limit on an argument: the limit itself is taken, and one more is refused by the argument's name.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn an_argument_may_reach_its_limit_and_not_pass_it() {
    let hub = Hub::with(&[&["--post-rate", "0"][..], &ALLOW_LOOPBACK].concat()).await;
    let (room, endpoint) = (hub.room(json!({})).await, Endpoint::new());
    let (member, owner) = (room.add("member").await, &room.owner);
    let mission =
        owner.op(&room, "mission.create", json!({"plan": {"objective": "o"}})).await.unwrap()["mission"].take();
    let of = |size| "x".repeat(size);
    let url = |size: usize| format!("{}/{}", endpoint.url, of(size - endpoint.url.len() - 1));
    let names = |count| (0..count).map(|number: usize| number.to_string()).collect::<Vec<_>>();
    let dids = |count| (0..count).map(|_| Member::new().did).collect::<Vec<_>>();
    let request = |more| merged(json!({"mission": mission, "source": "p1", "kind": "DELEGATE", "key": "k"}), &more);

    type Arguments<'a> = &'a dyn Fn(usize) -> Value;
    let limits: [(&Member, &str, &str, usize, Arguments); 14] = [
        (owner, "profile", "name", 128, &|size| json!({"name": of(size)})),
        (owner, "profile", "capabilities", 64, &|count| json!({"capabilities": names(count)})),
        (owner, "configure", "topic", 1024, &|size| json!({"topic": of(size)})),
        (owner, "read", "wait", 60, &|seconds| json!({"after": 0, "wait": seconds})),
        (owner, "members", "cursor", 128, &|size| json!({"cursor": "0".repeat(size)})),
        (owner, "memory.put", "key", 256, &|size| json!({"key": of(size), "value": 1})),
        (owner, "mission.request", "key", 256, &|size| request(json!({"key": of(size)}))),
        (owner, "mission.request", "capabilities", 64, &|count| {
            request(json!({"key": "c", "capabilities": names(count)}))
        }),
        (owner, "mission.request", "authors", 16, &|count| request(json!({"key": "a", "authors": dids(count)}))),
        (owner, "mission.request", "detail", 16 << 10, &|size| request(json!({"key": "d", "detail": of(size - 2)}))),
        (
            &member,
            "mission.claim",
            "lease_seconds",
            86_400,
            &|seconds| json!({"mission": mission, "lease_seconds": seconds}),
        ),
        (owner, "mission.cancel", "note", 1024, &|size| json!({"mission": mission, "note": of(size)})),
        (owner, "route", "url", 2048, &|size| json!({"route": {"url": url(size)}})),
        (owner, "route", "token", 8192, &|size| json!({"route": {"url": endpoint.url, "token": of(size)}})),
    ];
    for (who, op, field, limit, arguments) in limits {
        let refusal = who.op(&room, op, arguments(limit + 1)).await.expect_err(field)["data"].take();
        let detail = text(&refusal["detail"]);
        assert!(detail.contains(field) && detail.contains(&limit.to_string()), "{op} {field}: {detail}");
        who.op(&room, op, arguments(limit)).await.expect(field);
    }
}

#[tokio::test]
async fn the_admin_api_bounds_its_bodies_and_ids() {
    let hub = Hub::start().await;
    hub.admin.post("/v1/tenants", json!({"id": "x".repeat(64)})).await.json(201);
    assert!(hub.admin.post("/v1/tenants", json!({"id": "x".repeat(65)})).await.problem(400).contains("64"));
    let padded = |size: usize| {
        client()
            .post(format!("{}/v1/rooms", hub.admin.url))
            .bearer_auth(&hub.admin.token)
            .body(" ".repeat(size - 12) + r#"{"name":"n"}"#)
    };
    fetch(padded(1 << 20)).await.json(201);
    fetch(padded((1 << 20) + 1)).await.problem(413);
}
