//! The operator's verbs, and those that an owner has too.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Endpoint, Hub, Member, assert_has, each, text};
use crate::terminal::{Ran, Terminal, Workshop};

/// Runs every shared verb as the owner, or with `prefix` as the operator.
async fn moderate(room: &Workshop, moderator: &Terminal, prefix: &[&str]) {
    let run = async |verb: &str, args: &[&str]| moderator.json(&[prefix, &[verb, "workshop"], args].concat()).await;
    let listed = async |verb: &str, key: &str| each(&run(verb, &[]).await["items"], key);

    let invite = run("invite", &["--role", "admin", "--uses", "3", "--ttl-seconds", "600"]).await;
    assert_has(&run("invites", &[]).await["items"][0], json!({"id": invite["id"], "role": "admin", "uses": 3}));
    run("revoke", &[text(&invite["id"])]).await;
    let guest = Terminal::new();
    guest.fails(&["join", text(&invite["link"])], "ask for a new one").await;

    let did = guest.did().await;
    assert_eq!(guest.json(&["join", &room.url]).await["status"], "pending");
    assert_eq!(listed("requests", "did").await, json!([did]));
    run("deny", &[&did]).await;
    assert_eq!(listed("requests", "did").await, json!([]));
    guest.ok(&["join", &room.url, "--name", "coder"]).await;
    assert_eq!(run("approve", &[&did]).await, json!({"seq": 3}));
    assert_eq!(listed("members", "name").await, json!(["planner", "coder"]));

    run("mute", &[&did, "600"]).await;
    guest.fails(&["send", "workshop", "hello"], "(muted)").await;
    run("mute", &[&did, "0"]).await;
    run("redact", &[&guest.json(&["send", "workshop", "regretted"]).await["seq"].to_string()]).await;
    run("kick", &[&did]).await;
    guest.fails(&["send", "workshop", "hello"], "(not_a_member)").await;

    run("ban", &[&did]).await;
    guest.fails(&["join", &room.url], "(banned)").await;
    run("unban", &[&did]).await;
    guest.ok(&["join", text(&run("invite", &[]).await["link"])]).await;
    run("kick", &[&did, "--ban"]).await;

    let log = room.owner.json_lines(&["read", "workshop", "--after", "3"]).await;
    let kinds = ["muted", "muted", "erased", "redacted", "removed", "banned", "unbanned", "joined", "removed"];
    assert_eq!(each(&log, "kind"), json!(kinds));
    assert_eq!((&log[4]["banned"], &log[8]["banned"]), (&json!(false), &json!(true)));
    assert_eq!(room.owner.ok(&["read", "workshop", "--after", "3"]).await.lines().count(), kinds.len());
}

#[tokio::test]
async fn an_owner_moderates() {
    let room = Workshop::open(&["--join", "request"]).await;
    moderate(&room, &room.owner, &[]).await;
}

#[tokio::test]
async fn the_operator_moderates_with_the_same_verbs() {
    let room = Workshop::open(&["--join", "request"]).await;
    moderate(&room, &room.operator, &["admin"]).await;
}

#[tokio::test]
async fn a_room_is_created_shown_configured_closed_and_deleted() {
    let hub = Hub::start().await;
    let (operator, owner) = (Terminal::beside(&hub), Terminal::new());
    let rooms = async |args: &[&str]| operator.json(&[&["admin", "rooms"], args].concat()).await;
    let did = owner.did().await;
    let url = operator.ok(&["admin", "rooms", "create", "studio", "--owner", &did, "--visibility", "public"]).await;
    assert_eq!(owner.ok(&["join", &url]).await, "Joined studio as owner.");

    rooms(&["configure", &url, "--topic", "sketches", "--history", "all"]).await;
    let shown = rooms(&["show", "studio"]).await;
    assert_has(&shown, json!({"url": url, "topic": "sketches", "history": "all", "members": 1}));
    assert_has(&shown["policy"], json!({"visibility": "public", "join": "invite"}));

    let added = operator.json(&["admin", "add", "studio", Member::new().did.as_str(), "--role", "admin"]).await;
    assert_eq!(owner.json(&["members", "studio"]).await["items"][1], added);
    assert_eq!(added["role"], "admin");

    rooms(&["close", "studio"]).await;
    assert!(operator.ok(&["admin", "rooms", "list"]).await.contains("  closed  "));
    operator.fails(&["admin", "rooms", "delete", "studio"], "--yes").await;
    operator.fails(&["admin", "revoke", "studio", ".."], "an invite's id").await;
    rooms(&["delete", "studio", "--yes"]).await;
    assert_eq!(rooms(&["list"]).await, json!({"items": []}));
    owner.fails(&["read", "studio"], "has no such room").await;
}

#[tokio::test]
async fn lists_are_followed_to_their_end() {
    const MORE_THAN_ONE_PART: usize = 1001;
    let room = Workshop::on(Hub::unlimited().await, &["--preset", "public"]).await;
    let members = room.hub.admin.below(&format!("/v1/rooms/{}/members/", room.id));
    for _ in 1..MORE_THAN_ONE_PART {
        members.put(Member::new().did.as_str(), json!({})).await.json(200);
    }
    let count = |list: Value| list["items"].as_array().unwrap().len();
    assert_eq!(count(room.owner.json(&["members", "workshop"]).await), MORE_THAN_ONE_PART);
    assert_eq!(count(room.operator.json(&["admin", "members", "workshop"]).await), MORE_THAN_ONE_PART);
}

#[tokio::test]
async fn the_hub_is_found_by_its_data_directory_or_by_variables() {
    const LIST: [&str; 3] = ["admin", "rooms", "list"];
    let hub = Hub::start().await;
    Terminal::new().fails(&LIST, "roomhub serve").await;
    Terminal::new().with("ROOMHUB_DATA_DIR", hub.data_dir().display()).ok(&LIST).await;

    let at = |url: &str| Terminal::new().with("ROOMHUB_ADMIN_URL", format!("{url}/"));
    at(&hub.admin.url).fails(&LIST, "set ROOMHUB_ADMIN_TOKEN").await;
    at(&hub.admin.url).with("ROOMHUB_ADMIN_TOKEN", "wrong").fails(&LIST, "refused the admin token").await;
    at(&hub.admin.url).with("ROOMHUB_ADMIN_TOKEN", format!("{}\r\n", hub.admin.token)).ok(&LIST).await;
    at(&hub.url).with("ROOMHUB_ADMIN_TOKEN", &hub.admin.token).fails(&LIST, "not a hub's admin API").await;
}

#[tokio::test]
async fn a_token_on_disk_goes_only_to_its_own_hub() {
    let data = TempDir::new().unwrap();
    fs::write(data.path().join("admin-token"), "from-disk\n").unwrap();
    fs::write(data.path().join("admin-url"), "http://own.invalid\n").unwrap();
    // All that is not for loopback goes to this proxy, so neither name is ever looked up.
    let mut proxy = Endpoint::new();
    let operator = Terminal::new().with("ROOMHUB_DATA_DIR", data.path().display()).with("ALL_PROXY", &proxy.url);
    operator.fails(&["admin", "rooms", "list", "--admin-url", "http://other.invalid"], "was not sent").await;
    assert_eq!(proxy.waiting(), 0);

    for url in ["http://OWN.invalid:80/", &proxy.url.clone()] {
        let listing = operator.start(&["admin", "rooms", "list", "--admin-url", url]);
        let request = proxy.next().await;
        assert_eq!(request.headers["authorization"], "Bearer from-disk");
        request.respond(200, &[], r#"{"items": [], "next": null}"#).await;
        assert_eq!(Ran::of(listing).await.code, Some(0));
    }
}
