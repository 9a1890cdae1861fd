//! What each node keeps in memory follows a change that another node made, even if word of it is lost.

use serde_json::{Value, json};

use crate::loss::tapped;
use crate::nats::Nats;
use crate::nodes::*;
use crate::support::*;

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_revoked_key_stops_working_on_a_node_that_was_not_told() {
    let nats = Nats::start("").await;
    let (nodes, [from_first, _]) = tapped(&nats).await;
    let (first, second) = (room_on(&nodes, 0).await, room_on(&nodes, 1).await);
    let root = Member::new();
    let [(old, old_record), (new, new_record)] = [1, 2].map(|epoch| root.delegate(epoch, json!({})));
    let post = async |room: &Room, key: &Member, record: &Value| {
        room.send(&key.message(room, "hello").with(json!({"keystate": record}))).await
    };
    for room in [&first, &second] {
        room.admin.put(&format!("/members/{}", root.did), json!({})).await.json(200);
        post(room, &old, &old_record).await.unwrap();
    }
    let mut logged_in = session(&nodes[1], &old).await;

    from_first.losing(1, post(&first, &new, &new_record)).await.unwrap();
    assert!(logged_in.closed().await.is_some());
    post(&second, &old, &old_record).await.refused("bad_signature");
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_quota_is_shared_by_the_nodes_and_reaches_one_that_was_not_told() {
    let nats = Nats::start("").await;
    let (nodes, [from_first, _]) = tapped(&nats).await;
    let rooms = [room_on(&nodes, 0).await, room_on(&nodes, 1).await];
    let add = async |room: &Room| room.admin.put(&format!("/members/{}", Member::new().did), json!({})).await.status;
    let set_quota = async |members: i64| {
        nodes[0].admin.patch("/v1/tenants/default", json!({"quotas": {"max_members": members}})).await.json(200)
    };
    let members = async || nodes[0].store.count("SELECT count(*) FROM members").await;

    set_quota(members().await + 4).await;
    let mut added = Vec::new();
    for room in rooms.iter().cycle().take(6) {
        added.push(add(room).await == 200);
    }
    assert_eq!(added, [true, true, true, true, false, false]);

    from_first.losing(1, set_quota(members().await + 1)).await;
    eventually("the new quota", async || add(&rooms[1]).await == 200).await;
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn deadlines_pass_once_and_still_do_when_the_node_that_kept_time_has_gone() {
    let nats = Nats::start("").await;
    let mut nodes: [_; 3] = running(&nats, &[]).await;
    for gone in [false, true] {
        if gone {
            nodes[0].terminate().await;
        }
        let room = at(&nodes[2], &nodes[2].room(json!({"policy": {"lifetime": "ephemeral"}, "ttl_seconds": 4})).await);
        let mut reader = reader(&nodes[1], &room.owner, &room).await;
        assert_eq!(reader.log_until(&room, 3).await.kinds(), ["joined", "closed"]);
        assert_eq!(reader.ended().await, "closed");
    }
}
