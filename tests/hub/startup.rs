//! Starting the hub: where its settings come from, and the one line that says why it will not start.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use serde_json::json;

use crate::support::*;

/// The single line that the hub ends with, which must mention each of `clues`.
async fn refuses_to_start(hub: &mut Hub, clues: &[&str]) -> String {
    let Failure { status, stderr } = hub.try_run().await.expect_err("the hub refuses to start");
    assert_eq!((status.code(), stderr.lines().count()), (Some(1), 1), "{stderr}");
    assert!(clues.iter().all(|clue| stderr.contains(clue)), "{clues:?} in {stderr}");
    stderr
}

#[tokio::test]
async fn a_taken_port_is_named_with_its_flag() {
    let occupant = Endpoint::new();
    let taken = occupant.address.to_string();
    for flag in ["--listen", "--admin-listen"] {
        refuses_to_start(&mut Hub::stopped(&[flag, &taken]).await, &[flag, &taken]).await;
    }
}

#[tokio::test]
async fn an_unreachable_database_is_named_without_its_password() {
    let closed = HeldPort::any();
    let url = format!("postgres://hub:hunter2@{}/hub", closed.address());
    let mut hub = Hub::stopped_on_sqlite(&["--database-url", &url]);
    refuses_to_start(&mut hub, &["ROOMHUB_MASTER_KEY", "roomhub keygen"]).await;
    hub.set_env("ROOMHUB_MASTER_KEY", "ab".repeat(32));
    let line = refuses_to_start(&mut hub, &["--database-url"]).await;
    assert!(!line.contains("hunter2"), "{line}");
}

#[tokio::test]
async fn a_second_hub_on_one_sqlite_file_leaves_the_first_alone() {
    let mut first = Hub::stopped_on_sqlite(&[]);
    first.run().await;
    let mut second = Hub::stopped_on_sqlite(&["--data-dir", first.data_dir().to_str().unwrap()]);
    refuses_to_start(&mut second, &["--data-dir"]).await;
    assert_eq!(fs::read_to_string(first.data_dir().join("admin-url")).unwrap().trim(), first.admin.url);
    let room = first.room(json!({})).await;
    room.owner.post(&room, "still here").await.unwrap();
}

#[tokio::test]
async fn a_wrong_master_key_stops_start_up_and_harms_nothing() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let key = hub.secret("ROOMHUB_MASTER_KEY", "master-key");
    hub.kill().await;
    for wrong in ["ab".repeat(32), "not-hex-digits".into()] {
        hub.set_env("ROOMHUB_MASTER_KEY", &wrong);
        let line = refuses_to_start(&mut hub, &["ROOMHUB_MASTER_KEY"]).await;
        assert!(!line.contains(&wrong), "{line}");
    }
    hub.set_env("ROOMHUB_MASTER_KEY", format!(" {}\r\n", key.to_uppercase()));
    hub.run().await;
    room.owner.post(&room, "still here").await.unwrap();
}

#[tokio::test]
async fn a_setting_that_would_do_nothing_is_refused_however_it_is_given() {
    let closed = HeldPort::any();
    let nats = format!("nats://{}", closed.address());
    refuses_to_start(&mut Hub::stopped_on_sqlite(&["--nats-url", &nats]), &["nats"]).await;

    let mut hub = Hub::stopped_on_sqlite(&[]);
    hub.set_env("ROOMHUB_NATS_URL", &nats);
    refuses_to_start(&mut hub, &["nats"]).await;

    let mut hub = Hub::stopped_on_sqlite(&["--config", "hub.toml"]);
    refuses_to_start(&mut hub, &["hub.toml"]).await;
    for (content, clue) in [(format!("nats_url = '{nats}'"), "nats"), ("post_rote = 5".into(), "rote")] {
        fs::write(hub.dir().join("hub.toml"), content).unwrap();
        refuses_to_start(&mut hub, &[clue]).await;
    }
}

#[tokio::test]
async fn a_flag_overrules_a_variable_which_overrules_the_file() {
    let mut hub = Hub::stopped(&["--config", "hub.toml"]).await;
    fs::write(hub.dir().join("hub.toml"), "max_members = 2\r\n").unwrap();
    let largest_roster = async |hub: &mut Hub| {
        hub.run().await;
        let room = hub.room(json!({"preset": "public"})).await;
        let (joined, refusal) = until_refused(async || Member::new().op(&room, "join", json!({})).await).await;
        refusal.refused("room_full");
        hub.kill().await;
        joined + 1
    };
    assert_eq!(largest_roster(&mut hub).await, 2);
    hub.set_env("ROOMHUB_MAX_MEMBERS", 3);
    assert_eq!(largest_roster(&mut hub).await, 3);
    hub.flags.push("--max-members=4".into());
    assert_eq!(largest_roster(&mut hub).await, 4);
}

#[tokio::test]
async fn generated_secrets_are_private_and_kept() {
    let mut hub = Hub::stopped_on_sqlite(&[]);
    hub.run().await;
    let token = hub.admin.token.clone();
    hub.restart().await;
    assert_eq!(hub.admin.token, token);
    for file in ["admin-token", "master-key"] {
        assert_eq!(fs::metadata(hub.data_dir().join(file)).unwrap().permissions().mode() & 0o077, 0, "{file}");
    }
}

#[tokio::test]
async fn a_given_token_is_used_and_not_written_down() {
    let mut hub = Hub::stopped(&[]).await;
    hub.set_env("ROOMHUB_ADMIN_TOKEN", "a-token-that-the-operator-chose-0123456789");
    hub.run().await;
    hub.admin.get("/v1/rooms").await.json(200);
    assert!(!hub.data_dir().join("admin-token").exists());
}

#[tokio::test]
async fn start_up_and_discovery_wake_no_room() {
    let mut hub = Hub::start().await;
    let rooms = [hub.room(json!({"preset": "public"})).await, hub.room(json!({"preset": "temporary"})).await];
    hub.restart().await;
    get(&format!("{}/rooms", hub.url)).await.json(200);
    hub.admin.get("/v1/rooms").await.json(200);
    assert_eq!(hub.rooms_awake().await, 0);
    rooms[0].owner.post(&rooms[0], "wake up").await.unwrap();
    assert_eq!(hub.rooms_awake().await, 1);
}
