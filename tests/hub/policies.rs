//! The four axes, the presets, and the list of public rooms.

use serde_json::{Value, json};

use crate::support::*;

fn all_policies() -> Vec<Value> {
    let axes: [(&str, &[&str]); 4] = [
        ("visibility", &["private", "public"]),
        ("lifetime", &["persistent", "ephemeral"]),
        ("join", &["invite", "request", "open"]),
        ("confidentiality", &["hub-trusted", "member-only"]),
    ];
    axes.into_iter().fold(vec![json!({})], |policies, (axis, values)| {
        let extend = |policy: Value| values.iter().map(move |value| merged(policy.clone(), &json!({axis: value})));
        policies.into_iter().flat_map(extend).collect()
    })
}

async fn search(hub: &Hub, words: &str) -> Value {
    let found = fetch(client().get(format!("{}/rooms", hub.url)).query(&[("q", words)])).await.json(200);
    each(&found["items"], "name")
}

#[tokio::test]
async fn each_of_the_24_policies_does_what_its_axes_say() {
    let hub = Hub::unlimited().await;
    let mut rooms = Vec::new();
    for policy in all_policies() {
        let room = hub.room(json!({"policy": policy, "topic": "Joinery"})).await;
        let (is_public, is_open) = (policy["visibility"] == "public", policy["join"] == "open");

        let card = room.card().await;
        assert_has(&card["muretai"]["room"], policy.clone());
        assert_eq!(card.to_string().contains("Joinery"), is_public, "{policy}");
        assert_eq!([&card["agentEntry"], &card["muretai"]].map(|part| part["open_door"] == true), [is_open; 2]);
        assert_eq!(get(&format!("{}/rooms", hub.url)).await.body.contains(&room.id), is_public, "{policy}");

        let knock = Member::new().op(&room, "join", json!({})).await;
        match text(&policy["join"]) {
            "invite" => drop(knock.refused("invite_invalid")),
            "request" => assert_eq!(knock.unwrap()["status"], "pending"),
            _ => assert_eq!(knock.unwrap()["status"], "joined"),
        }
        let guest = Member::new();
        let invited = guest.op(&room, "join", json!({"invite": room.invite(json!({})).await})).await;
        assert_eq!(invited.unwrap()["status"], "joined", "{policy}");

        let plaintext = if policy["confidentiality"] == "member-only" { "plaintext_refused" } else { "ok" };
        assert_eq!(guest.post(&room, "hello").await.reason(), plaintext, "{policy}");
        let uninvited = Member::new().post(&room, "hello").await;
        assert_eq!(uninvited.reason(), if is_open { plaintext } else { "not_a_member" }, "{policy}");
        let members = 2 + usize::from(is_open) + usize::from(uninvited.is_ok());
        assert_eq!(room.card().await["muretai"]["room"]["members"], members, "{policy}");

        room.owner.op(&room, "close", json!({})).await.unwrap();
        rooms.push((policy, room));
    }

    assert_eq!(rooms.len(), 24);
    let (ephemeral, persistent): (Vec<_>, Vec<_>) = rooms.iter().partition(|(of, _)| of["lifetime"] == "ephemeral");
    for (_, room) in ephemeral {
        hub.until_erased(room).await;
    }
    for (_, room) in persistent {
        assert_eq!(room.log().await.last()["kind"], "closed");
    }
}

#[tokio::test]
async fn a_preset_names_four_axes_and_a_policy_overrides_single_ones() {
    let hub = Hub::start().await;
    let usual =
        json!({"visibility": "private", "lifetime": "persistent", "join": "invite", "confidentiality": "hub-trusted"});
    for (settings, differences, history) in [
        (json!({}), json!({}), "joined"),
        (json!({"preset": "default"}), json!({}), "joined"),
        (json!({"preset": "temporary"}), json!({"lifetime": "ephemeral"}), "joined"),
        (json!({"preset": "secret"}), json!({"confidentiality": "member-only"}), "joined"),
        (json!({"preset": "public"}), json!({"visibility": "public", "join": "open"}), "all"),
        (json!({"preset": "public", "policy": {"join": "invite"}}), json!({"visibility": "public"}), "all"),
        (json!({"policy": {"visibility": "public"}}), json!({"visibility": "public"}), "joined"),
    ] {
        let room = hub.room(settings).await.admin.get("").await.json(200);
        let policy = merged(usual.clone(), &differences);
        assert_has(&room, json!({"policy": policy, "history": history, "retention_seconds": null}));
    }
    assert_eq!(hub.room(json!({"preset": "temporary"})).await.admin.get("").await.json(200)["ttl_seconds"], 86_400);
}

#[tokio::test]
async fn public_rooms_are_listed_newest_first_in_parts() {
    let hub = Hub::start().await;
    let mut newest_first = Vec::new();
    for name in ["Oak", "Elm", "Oak too", "Ash", "Oak again"] {
        newest_first.insert(0, hub.room(json!({"name": name, "preset": "public"})).await);
        hub.room(json!({"name": "Oak in private"})).await;
    }
    let list = async |query: &str| get(&format!("{}/rooms?{query}", hub.url)).await;
    let ids = in_twos("id", async |cursor| list(&format!("limit=2&cursor={cursor}")).await.json(200)).await;
    assert_eq!(ids, newest_first.iter().map(|room| json!(room.id)).collect::<Vec<_>>());
    let oaks = in_twos("name", async |cursor| list(&format!("q=oak&limit=2&cursor={cursor}")).await.json(200)).await;
    assert_eq!(oaks, ["Oak again", "Oak too", "Oak"]);

    let newest = &newest_first[0];
    assert_has(&list("").await.json(200)["items"][0], json!({"did": newest.did, "url": newest.url}));
    assert_eq!(list("cursor=nonsense").await.status, 400);
    newest.owner.op(newest, "configure", json!({"visibility": "private"})).await.unwrap();
    assert!(!list("").await.body.contains(&newest.id));
}

#[tokio::test]
async fn a_search_takes_its_words_literally_in_any_case() {
    let hub = Hub::start().await;
    let mut rooms = Vec::new();
    for (name, topic) in [("100% Wool", "Knitting"), ("snake_case", "Naming"), ("Über Café", "back\\slash")] {
        rooms.push(hub.room(json!({"name": name, "topic": topic, "preset": "public"})).await);
    }
    for (words, names) in [
        (" WOOL ", json!(["100% Wool"])),
        ("knit", json!(["100% Wool"])),
        ("%", json!(["100% Wool"])),
        ("_", json!(["snake_case"])),
        ("\\", json!(["Über Café"])),
        ("über CAFÉ", json!(["Über Café"])),
        ("' OR ''='", json!([])),
        ("wo\0ol!", json!([])),
    ] {
        assert_eq!(search(&hub, words).await, names, "{words:?}");
    }
    rooms[0].owner.op(&rooms[0], "configure", json!({"name": "Linen"})).await.unwrap();
    assert_eq!([search(&hub, "wool").await, search(&hub, "linen").await], [json!([]), json!(["Linen"])]);
}
