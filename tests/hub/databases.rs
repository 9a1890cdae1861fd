//! What the hub takes from a database's settings and errors.

use futures_util::future::join_all;
use roomhub_protocol::keys::random_hex;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn an_error_that_is_no_rooms_fault_is_not_tried_room_by_room() {
    // One process, so that the rooms share its batches.
    let mut hub = Hub::stopped_alone(&["--post-rate", "0"]).await;
    hub.run().await;
    let rooms = join_all((0..12).map(|_| hub.room(json!({})))).await;
    let owner = Member::new();
    for room in &rooms {
        room.admin.put(&format!("/members/{}", owner.did), json!({})).await.json(200);
    }
    let mut session = Session::of(&hub, &owner).await;
    // Each attempt to write takes a while and then fails, so that the posts gather into batches.
    let full_disk = "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(2); RAISE disk_full; END $$;
         CREATE TRIGGER failing BEFORE INSERT ON entries EXECUTE FUNCTION fail()";
    let busy = match hub.store.url() {
        Some(_) => {
            hub.store.execute(full_disk).await;
            None
        }
        None => Some(hub.store.stall().await),
    };
    let mut asked = Vec::new();
    for room in &rooms {
        asked.extend(session.post_all(&owner, room, &["refused"]).await);
    }
    for id in asked {
        session.answer(id).await.refused("unavailable");
    }
    let failures = hub.metric("roomhub_commit_failures_total").await;
    assert!((1.0..rooms.len() as f64).contains(&failures), "{failures}");

    if busy.map(drop).is_none() {
        hub.store.execute("DROP TRIGGER failing ON entries").await;
    }
    eventually("the room to take posts", async || owner.post(&rooms[0], "taken").await.is_ok()).await;
}

#[tokio::test]
#[ignore = "needs Postgres, named by ROOMHUB_TEST_DATABASE_URL"]
async fn a_database_that_would_lose_or_reject_posts_stops_start_up() {
    let mut hub = Hub::stopped_alone(&[]).await;
    let mut url = hub.store.url().expect("ROOMHUB_TEST_DATABASE_URL is set").clone();
    hub.set_env("ROOMHUB_DATABASE_URL", format!("{url}%20-c%20synchronous_commit%3Doff"));
    assert!(hub.try_run().await.unwrap_err().stderr.contains("SET synchronous_commit = on"));

    let name = format!("test_{}", random_hex::<8>());
    hub.store.execute(&format!("CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")).await;
    url.set_path(&name);
    hub.set_env("ROOMHUB_DATABASE_URL", url);
    let refused = hub.try_run().await;
    hub.store.execute(&format!("DROP DATABASE {name} WITH (FORCE)")).await;
    assert!(refused.unwrap_err().stderr.contains("encoding is LATIN1"));
}
