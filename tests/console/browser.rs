//! The console in headless Chromium. Each test names a function of `scenarios.py`.

use std::time::Duration;

use roomhub_protocol::Identity;
use serde_json::{Value, json};

use crate::support::{ALLOW_LOOPBACK, Agent, Hub, Member, Room, Session, each, merged, number};

/// Markup, a way out of an attribute, and a character that reverses what follows it.
const HOSTILE: &str = "\"><img src=x onerror=alert(1)><script>alert(2)</script>\u{202e}txet";
const PATIENCE: Duration = Duration::from_secs(300);

/// Runs `scenario`, which is given the hub's address and token beside `scene`.
async fn play(scenario: &str, hub: &Hub, scene: Value) {
    let scene = merged(json!({"url": hub.admin.url, "token": hub.admin.token}), &scene);
    let mut script = tokio::process::Command::new(std::env::var("ROOMHUB_TEST_PYTHON").unwrap_or("python3".into()));
    script.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/console/scenarios.py"), scenario]);
    let running = script.arg(scene.to_string()).kill_on_drop(true).output();
    let output = tokio::time::timeout(PATIENCE, running).await.expect("the scenario ends").unwrap();
    print!("{}", String::from_utf8_lossy(&output.stdout));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

async fn named(room: &Room, member: &Member, name: &str) {
    room.admin.put(&format!("/members/{}", member.did), json!({"name": name})).await.json(200);
}

async fn ask_to_join(room: &Room, name: &str) {
    assert_eq!(Member::new().op(room, "join", json!({"name": name})).await.unwrap()["status"], "pending");
}

#[tokio::test]
#[ignore = "needs Chromium, and Playwright in the Python named by ROOMHUB_TEST_PYTHON"]
async fn the_token_stays_in_its_tab_and_other_sites_get_nothing() {
    let hub = Hub::start().await;
    play("signing_in", &hub, json!({})).await;
    assert_eq!(hub.admin.get("/v1/rooms").await.json(200)["items"], json!([]));
}

#[tokio::test]
#[ignore = "needs Chromium, and Playwright in the Python named by ROOMHUB_TEST_PYTHON"]
async fn a_room_is_made_changed_suspended_closed_and_deleted() {
    play("room_life", &Hub::start().await, json!({})).await;
}

#[tokio::test]
#[ignore = "needs Chromium, and Playwright in the Python named by ROOMHUB_TEST_PYTHON"]
async fn members_are_let_in_and_moderated_and_the_log_is_read() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({"policy": {"join": "request"}})).await;
    named(&room, &room.owner, "planner").await;
    // The last ones are too long to share one of the hub's pages.
    let texts: Vec<_> = (1..=60).map(|n| format!("post {n}.{}", " ".repeat(if n > 54 { 60_000 } else { 0 }))).collect();
    for text in &texts {
        room.owner.post(&room, text).await.unwrap();
    }
    ask_to_join(&room, "coder").await;
    ask_to_join(&room, "stranger").await;

    play("moderation", &hub, json!({"room": room.id, "newcomer": Member::new().did})).await;
    assert_eq!(each(&room.roster().await, "name"), json!(["planner", "tester"]));
}

#[tokio::test]
#[ignore = "needs Chromium, and Playwright in the Python named by ROOMHUB_TEST_PYTHON"]
async fn a_trace_says_why_an_agent_did_not_get_its_message() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let (coder, mut reviewer) = (room.add("member").await, Agent::proven(&room).await);
    for (member, name) in [(&room.owner, "planner"), (&coder, "coder"), (&reviewer.member, "reviewer")] {
        named(&room, member, name).await;
    }
    reviewer.endpoint.go_down().await;
    let mut session = Session::following(&hub, &coder, &room, json!({"after": 0})).await;
    let (stored, refused) = (room.owner.message(&room, "Ship it."), Member::new().message(&room, "Let me in."));
    session.log_until(&room, number(&room.send(&stored).await.unwrap()["seq"])).await;
    room.send(&refused).await.unwrap_err();
    let route = reviewer.until_status("state", json!("failing")).await;
    named(&room, &Member::new(), "latecomer").await;

    play("tracing", &hub, json!({"room": room.id, "refused": refused.id, "error": route["last_error"]})).await;
}

#[tokio::test]
#[ignore = "needs Chromium, and Playwright in the Python named by ROOMHUB_TEST_PYTHON"]
async fn the_console_fits_itself_to_a_tokens_tenant_and_scopes() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"name": "of another tenant"})).await;
    play("tenants_and_tokens", &hub, json!({"room": room.id})).await;
}

#[tokio::test]
#[ignore = "needs Chromium, and Playwright in the Python named by ROOMHUB_TEST_PYTHON"]
async fn a_node_leads_to_its_rooms_and_a_tenant_sees_no_nodes() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"name": "standup"})).await;
    let _keeping_it_owned = Session::following(&hub, &room.owner, &room, json!({})).await;
    play("nodes", &hub, json!({"room": room.id})).await;
}

#[tokio::test]
#[ignore = "needs Chromium, and Playwright in the Python named by ROOMHUB_TEST_PYTHON"]
async fn the_overview_follows_the_hub_and_failures_are_shown() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    let chatter = async {
        loop {
            room.owner.post(&room, "tick").await.unwrap();
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        () = play("live_and_failing", &hub, json!({})) => {}
        () = chatter => {}
    }
}

#[tokio::test]
#[ignore = "needs Chromium, and Playwright in the Python named by ROOMHUB_TEST_PYTHON"]
async fn hostile_names_stay_text_on_every_page_at_every_width() {
    let hub = Hub::start().await;
    hub.admin.post("/v1/tenants", json!({"id": "acme", "name": HOSTILE})).await.json(201);
    let token =
        hub.admin.post("/v1/tokens", json!({"name": HOSTILE, "scopes": ["read", "write", "admit", "messages"]})).await;
    let room = hub.room(json!({"name": HOSTILE, "topic": "W".repeat(1024), "policy": {"join": "request"}})).await;
    named(&room, &room.owner, HOSTILE).await;
    ask_to_join(&room, HOSTILE).await;
    let mut post = room.owner.message(&room, HOSTILE);
    post.id = HOSTILE.into();
    room.send(&post).await.unwrap();

    play("hostile_names", &hub, json!({"token": token.json(201)["token"], "room": room.id, "name": HOSTILE})).await;
}

#[tokio::test]
#[ignore = "needs Chromium, and Playwright in the Python named by ROOMHUB_TEST_PYTHON"]
async fn flows_and_a_missions_tree_are_shown_and_what_waits_for_a_person_is_decided() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let (planner, coder) = (&room.owner, &room.add("member").await);
    named(&room, planner, "planner").await;
    named(&room, coder, "coder").await;
    let proposal = json!({"type": "propose", "goal": HOSTILE, "options": [HOSTILE], "due": 1});
    room.send(&planner.message(&room, "When?").with(json!({"coordination": proposal}))).await.unwrap();

    let create = json!({"plan": {"objective": HOSTILE, "scope": "one crate"}, "state": {"language": "Rust"}});
    let mission = json!({"mission": planner.op(&room, "mission.create", create).await.unwrap()["mission"]});
    for (who, op, arguments) in [
        (planner, "request", json!({"source": "p1", "kind": "NEED_INFO", "key": "language"})),
        (planner, "request", json!({"source": "p1", "kind": "DELEGATE", "key": "lexer"})),
        (coder, "claim", json!({})),
        (coder, "request", json!({"source": "p2", "kind": "NEED_INFO", "key": HOSTILE, "capabilities": [HOSTILE]})),
        (coder, "request", json!({"source": "p2", "kind": "DELEGATE", "key": "docs", "plan": {"scope": "two crates"}})),
        (planner, "request", json!({"source": "p1", "kind": "DELEGATE", "key": "deploy"})),
        (coder, "claim", json!({})),
        (coder, "resume", json!({"package": "p4"})),
    ] {
        who.op(&room, &format!("mission.{op}"), merged(mission.clone(), &arguments)).await.unwrap();
    }

    play("work", &hub, json!({"room": room.id, "name": HOSTILE})).await;
    let after = coder.op(&room, "mission.show", mission).await.unwrap();
    assert_eq!(each(&after["packages"], "status"), json!(["waiting", "waiting", "cancelled", "working", "open"]));
    assert_eq!((&after["plan"]["scope"], &after["packages"][3]["note"]), (&json!("two crates"), &json!("checked")));
}

/// With `--nocapture` it shows how long each step took in the page.
#[tokio::test]
#[ignore = "needs Chromium, and Playwright in the Python named by ROOMHUB_TEST_PYTHON"]
async fn a_hundred_thousand_rooms_are_listed_and_searched() {
    let hub = Hub::start().await;
    hub.room(json!({})).await;
    // Copies of its rows can be listed and measured, though never woken.
    let names: Vec<_> =
        (1..=100_000).map(|n| format!("({n}, '{}', 'job-{n:06}')", Identity::generate().did())).collect();
    let copy = format!(
        "CREATE TABLE copies AS WITH names (number, new_did, new_name) AS (VALUES {}) SELECT * FROM rooms, names;
         UPDATE copies SET room = number, did = new_did, name = new_name, topic = 'build and review',
             search = new_name || ' build and review';
         ALTER TABLE copies DROP number; ALTER TABLE copies DROP new_did; ALTER TABLE copies DROP new_name;
         INSERT INTO rooms SELECT * FROM copies",
        names.join(",")
    );
    hub.store.execute(&copy).await;
    let logs = "INSERT INTO entries (room, seq, at, bytes, posts, hash, line) \
        SELECT rooms.room, seq, at, bytes, posts, hash, line FROM rooms, entries WHERE rooms.room <> entries.room";
    assert_eq!(hub.store.execute(logs).await, 200_000);
    play("many_rooms", &hub, json!({})).await;
}
