//! What the admin API shows of the nodes, whichever of them is asked.

use serde_json::{Value, json};

use crate::nats::Nats;
use crate::nodes::*;
use crate::support::*;

async fn listed(node: &Hub, path: &str) -> Value {
    node.admin.get(path).await.json(200)["items"].take()
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn every_node_shows_the_same_nodes_rooms_and_totals() {
    let nats = Nats::start("").await;
    let mut nodes: [_; 3] = running(&nats, &[]).await;
    let asleep = nodes[0].room(json!({})).await;
    let (mut rooms, mut readers) = (Vec::new(), Vec::new());
    for place in 0..3 {
        let room = room_on(&nodes, place).await;
        say(&room, "counted").await;
        readers.push(reader(&nodes[place], &room.owner, &room).await);
        rooms.push(room);
    }
    let unowned = owner_of(&nodes[0], &asleep).await;

    for (asked, node) in nodes.iter().enumerate() {
        let all = listed(node, "/v1/nodes").await;
        assert_eq!(each(&all, "name"), json!(["0", "1", "2"]));
        for (place, room) in rooms.iter().enumerate() {
            let owned = listed(node, &format!("/v1/rooms?node={place}")).await;
            assert_eq!(owned, listed(node, &format!("/v1/rooms?node={}", text(&all[place]["id"]))).await);
            let ids = each(&owned, "id");
            let ids = ids.as_array().unwrap();
            assert!(rooms.iter().all(|any| ids.contains(&json!(any.id)) == (any.id == room.id)));
            let seen = json!({"state": "serving", "reachable": true, "answered": place == asked, "rooms": ids.len()});
            assert_has(&all[place], seen);
            assert_eq!(at(node, room).admin.get("").await.json(200)["node"], place.to_string());
        }
        let owner = json!((unowned >= 0).then(|| unowned.to_string()));
        assert_eq!(at(node, &asleep).admin.get("").await.json(200).get("node"), Some(&owner));
        let overview = node.admin.get("/v1/overview").await.json(200);
        assert_has(&overview, json!({"nodes": 3, "posts_total": 3, "connections": 3}));
    }

    nodes[2].kill().await;
    let lapse = "UPDATE nodes SET expires_at = now() WHERE name = '2'";
    nodes[0].store.execute(lapse).await;
    let has_gone = async || each(&listed(&nodes[0], "/v1/nodes").await, "name") == json!(["0", "1"]);
    eventually("the node to leave the list", has_gone).await;
    nodes[0].admin.get("/v1/rooms?node=2").await.problem(404);
    assert_has(&nodes[0].admin.get("/v1/overview").await.json(200), json!({"nodes": 2, "posts_total": 2}));
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn nodes_without_nats_are_shown_as_cut_off_and_unreachable() {
    let mut nats = Nats::start("").await;
    let nodes: [_; 2] = running(&nats, &["--lease-seconds", "6"]).await;
    nats.kill();
    eventually("the other node to be out of reach", async || {
        let all = listed(&nodes[0], "/v1/nodes").await;
        // One of the two may have lost its lease meanwhile.
        let is_lost = |node: &Value| node["state"] != "serving" && node["reachable"] == node["answered"];
        all.as_array().unwrap().iter().all(is_lost)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_lone_node_owns_every_room_and_its_standby_none() {
    let mut active = Hub::stopped_alone(&[]).await;
    let mut standby = active.sibling();
    for (node, name) in [(&mut active, "Active"), (&mut standby, "spare")] {
        node.set_env("ROOMHUB_NODE_NAME", name);
        node.run().await;
    }
    let room = active.room(json!({})).await;
    assert_eq!(each(&listed(&active, "/v1/nodes").await, "rooms"), json!([1]));

    let all = listed(&standby, "/v1/nodes").await;
    assert_has(
        &all[0],
        json!({"name": "Active", "state": "serving", "reachable": null, "answered": false, "rooms": 1}),
    );
    assert_has(&all[1], json!({"id": null, "name": "spare", "state": "standby", "answered": true, "rooms": 0}));
    assert_eq!(at(&standby, &room).admin.get("").await.json(200)["node"], "Active");
    assert_eq!(each(&listed(&standby, "/v1/rooms?node=active").await, "id"), json!([room.id]));
    assert_eq!(listed(&standby, "/v1/rooms?node=spare").await, json!([]));
}
