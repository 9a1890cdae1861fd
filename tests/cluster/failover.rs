//! A room's owner stops, dies, freezes or is cut off.

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use crate::nats::{Nats, Tap};
use crate::nodes::*;
use crate::support::*;

const TRY_AGAIN: u16 = 1012;

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_node_that_stops_hands_over_without_a_refusal_or_a_post_out_of_order() {
    let nats = Nats::start("").await;
    let mut nodes: [_; 3] = running(&nats, &[]).await;
    let room = room_on(&nodes, 0).await;
    let (mut author, mut reader) = (session(&nodes[1], &room.owner).await, reader(&nodes[2], &room.owner, &room).await);
    let (mut texts, mut seqs) = (Vec::new(), Vec::new());

    for round in 0.. {
        let more: Vec<_> = (0..20).map(|place| format!("{round}.{place}")).collect();
        let calls = author.post_all(&room.owner, &room, &more).await;
        if round == 2 {
            nodes[0].signal(Signal::TERM);
        }
        for call in calls {
            seqs.push(number(&author.answer(call).await.unwrap()["seq"]));
        }
        texts.extend(more);
        if owner_of(&nodes[1], &room).await > 0 {
            break;
        }
    }
    // The lease is a minute long, and was not waited for.
    assert!(nodes[0].exited().await.success());
    assert_eq!(nodes[1].store.count("SELECT count(*) FROM nodes").await, 2);
    assert!(seqs.is_sorted());
    assert_eq!(reader.log_until(&room, seqs[seqs.len() - 1]).await.texts(), texts);
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_room_that_wakes_just_as_a_lease_ends_goes_to_another_node_without_a_refusal() {
    let nats = Nats::start("").await;
    let nodes: [_; 2] = running(&nats, &[]).await;
    let mut rooms = Vec::new();
    for _ in 0..16 {
        rooms.push(at(&nodes[1], &nodes[1].room(json!({})).await));
    }

    // Until its next beat, the other node takes this one for the place of half of the rooms.
    nodes[0].signal(Signal::STOP);
    nodes[1].store.execute("DELETE FROM nodes WHERE name = '0'").await;
    for verdict in join_all(rooms.iter().map(|room| room.owner.post(room, "awake"))).await {
        verdict.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_dead_nodes_rooms_go_on_with_their_readers_repeats_and_pushes() {
    let nats = Nats::start("").await;
    let mut nodes: [_; 3] = stopped(&nats, &[]).await;
    nodes[0].flags.extend(SHORT_LEASE.map(String::from));
    start_all(&mut nodes).await;
    let (read, pushed) = (at(&nodes[1], &room_on(&nodes, 0).await), at(&nodes[1], &room_on(&nodes, 0).await));
    let (mut reader, mut agent) = (reader(&nodes[2], &read.owner, &read).await, Agent::proven(&pushed).await);
    let before = read.owner.message(&read, "before");
    let seq = read.insist(&before).await;
    agent.endpoint.go_down().await;
    say(&pushed, "owed").await;

    nodes[0].kill().await;
    agent.endpoint.come_up();
    assert_eq!(read.insist(&before).await, seq);
    let last = say(&read, "after").await;
    assert_eq!(reader.log_until(&read, last).await.texts(), ["before", "after"]);
    // Nobody asks for this room. What was pushed just before the crash may come again.
    eventually("the owed push", async || agent.take().await == "owed").await;
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_node_frozen_inside_a_transaction_loses_its_rooms_and_joins_again() {
    let nats = Nats::start("").await;
    let mut nodes: [_; 2] = stopped(&nats, &[]).await;
    nodes[0].flags.extend(SHORT_LEASE.map(String::from));
    start_all(&mut nodes).await;
    let there = room_on(&nodes, 0).await;
    let (here, [first, second]) = (at(&nodes[1], &there), [say(&there, "erased").await, say(&there, "kept").await]);
    // A redaction takes several statements, so the node freezes holding its next entry's row. The first prepares them.
    there.owner.op(&there, "redact", json!({"seq": first})).await.unwrap();

    let stall = nodes[0].store.stall().await;
    let (room, redaction) = (there.clone(), there.owner.operation(&there, "redact", json!({"seq": second})));
    let redacting = tokio::spawn(async move { room.send(&redaction).await });
    let waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'entries'::regclass AND NOT granted";
    eventually("the write", async || nodes[1].store.count(waiting).await > 0).await;
    nodes[0].signal(Signal::STOP);
    drop(stall);

    let seq = say(&here, "meanwhile").await;
    nodes[0].signal(Signal::CONT);
    redacting.await.unwrap().refused("unavailable");
    assert_eq!(say(&there, "afterwards").await, seq + 1);
    until_met(&nodes).await;
    assert_eq!(here.log().await.texts(), ["kept", "meanwhile", "afterwards"]);
    assert_eq!((owner_of(&nodes[1], &here).await, nodes[0].metric("roomhub_leases_lost_total").await > 0.0), (1, true));
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn no_kind_of_write_commits_without_a_lease_whatever_the_node_believes() {
    let nats = Nats::start("").await;
    let nodes: [_; 1] = running(&nats, &[]).await;
    let (node, rooms) = (&nodes[0], [room_on(&nodes, 0).await, room_on(&nodes, 0).await, room_on(&nodes, 0).await]);
    // Renewals seem to work and the row stays, so nothing but the fence knows.
    node.store
        .execute(
            "CREATE FUNCTION lapse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 IF TG_OP = 'DELETE' THEN RETURN NULL; END IF;
                 NEW.expires_at = '2000-01-01'; RETURN NEW;
             END $$;
             CREATE TRIGGER lapse BEFORE UPDATE OR DELETE ON nodes FOR EACH ROW EXECUTE FUNCTION lapse();
             UPDATE nodes SET state = state",
        )
        .await;
    let (before, guest) = (node.store.rows().await, Member::new());

    let [entry, change, both] = &rooms;
    entry.owner.post(entry, "an entry alone").await.refused("unavailable");
    change.owner.op(change, "invite", json!({})).await.refused("unavailable");
    both.owner.op(both, "kick", json!({"did": guest.did, "ban": true})).await.refused("unavailable");
    node.admin.post("/v1/tenants", json!({"id": "chore"})).await.problem(503);
    assert_eq!(node.metric("roomhub_lease_held").await, 1.0);
    assert_eq!(node.store.rows().await, before);
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_node_cut_from_the_store_says_so_sends_its_members_away_and_comes_back() {
    let nats = Nats::start("").await;
    let mut nodes: [_; 2] = stopped(&nats, &SHORT_LEASE).await;
    let proxy = nodes[0].store_behind_proxy();
    start_all(&mut nodes).await;
    let there = room_on(&nodes, 0).await;
    let (here, mut stranded) = (at(&nodes[1], &there), reader(&nodes[0], &there.owner, &there).await);

    proxy.cut();
    assert!(unreadiness(&nodes[0]).await.is_some_and(|why| why.contains("database")));
    let seq = say(&here, "meanwhile").await;
    // Its memory of the room ends before that post, which must not pass for a rollback.
    there.owner.op(&there, "read", json!({"after": seq})).await.refused("unavailable");
    assert_eq!(stranded.closed().await, Some(TRY_AGAIN));

    proxy.mend();
    eventually("readiness", async || unreadiness(&nodes[0]).await.is_none()).await;
    assert_eq!(say(&there, "back").await, seq + 1);
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_node_that_alone_is_cut_from_nats_gives_its_rooms_to_the_others() {
    let nats = Nats::start("").await;
    let (mut nodes, proxy) = (stopped::<2>(&nats, &SHORT_LEASE).await, Proxy::to(&nats.address.to_string()));
    nodes[0].set_env("ROOMHUB_NATS_URL", format!("nats://{}", proxy.address));
    start_all(&mut nodes).await;
    let there = room_on(&nodes, 0).await;

    proxy.cut();
    let seq = say(&at(&nodes[1], &there), "meanwhile").await;
    eventually("it to say why", async || unreadiness(&nodes[0]).await.is_some_and(|why| why.contains("NATS"))).await;
    proxy.mend();
    until_met(&nodes).await;
    assert_eq!(say(&there, "back").await, seq + 1);
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn so_does_one_that_is_connected_but_heard_by_nobody() {
    let nats = Nats::start("").await;
    let (mut nodes, tap) = (stopped::<3>(&nats, &SHORT_LEASE).await, Tap::before(&nats));
    nodes[0].set_env("ROOMHUB_NATS_URL", &tap.url);
    start_all(&mut nodes).await;
    let there = room_on(&nodes, 0).await;

    let meanwhile = async {
        let seq = say(&at(&nodes[1], &there), "meanwhile").await;
        assert!(unreadiness(&nodes[0]).await.is_some());
        seq
    };
    let seq = tap.losing(0, meanwhile).await;
    eventually("readiness", async || unreadiness(&nodes[0]).await.is_none()).await;
    assert_eq!(say(&there, "back").await, seq + 1);
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn the_readers_of_many_rooms_all_go_on_when_their_owner_leaves() {
    let nats = Nats::start("").await;
    let mut nodes: [_; 2] = running(&nats, &[]).await;
    let (owner, mut rooms) = (Member::new(), Vec::new());
    let mut reader = session(&nodes[1], &owner).await;
    for _ in 0..70 {
        let room = Room { owner: owner.clone(), ..at(&nodes[1], &nodes[1].room(json!({"owner": owner.did})).await) };
        reader.subscribe(&room, json!({})).await.unwrap();
        rooms.push(room);
    }
    nodes[0].terminate().await;
    for room in &rooms {
        say(room, "after").await;
        assert_eq!(reader.notified("room/page").await["room"], json!(room.did));
    }
    assert!(!nodes[1].log().contains("failed"), "{}", nodes[1].log());
}
