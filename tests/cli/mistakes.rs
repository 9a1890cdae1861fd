//! What people get wrong, and the line that tells them what to do.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt as _;
use std::time::{Duration, SystemTime};

use roomhub_protocol::{Reason, Refusal};
use serde_json::{Value, json};
use tokio::join;

use crate::mock::{MockRoom, message_of, refuse};
use crate::support::{Member, assert_has};
use crate::terminal::{Ran, Terminal, Workshop};

#[tokio::test]
async fn a_wrong_link_is_explained() {
    let room = Workshop::open(&[]).await;
    let (guest, link) = (Terminal::new(), room.owner.ok(&["invite", "workshop"]).await);
    guest.exits(2, &["join", "workshop"], "expected an invite link").await;
    guest.exits(2, &["join", &room.hub.url], "expected an invite link").await;
    guest.fails(&["join", &link[..link.len() - 1]], "check that the link is whole").await;
    guest.fails(&["join", &room.url], "(invite_invalid)").await;
    let no_room = format!("{}/rooms/{}", room.hub.url, Member::new().did.room_id());
    guest.fails(&["join", &no_room], "has no such room").await;
    assert!(guest.run(&["send", &link, "hello"]).await.stderr.contains("an invite link is for `roomhub join`"));

    let code = link.rsplit('/').next().unwrap();
    guest.ok(&["join", &format!(" {}/\r\n", link.replace(code, &code.to_uppercase()))]).await;
    Terminal::new()
        .exits(3, &["join", &link], "spent or expired; check that the link is whole, or ask for a new one")
        .await;
}

#[tokio::test]
async fn a_hub_that_is_down_is_named() {
    let mut room = Workshop::open(&[]).await;
    room.hub.kill().await;
    let (owner, down) = (room.owner.with("ROOMHUB_RETRY_SECONDS", 0), format!("cannot reach {}", room.hub.url));
    for args in [&["send", "workshop", "hello"][..], &["read", "workshop"], &["tail", "workshop"], &["join", &room.url]]
    {
        owner.exits(4, args, &down).await;
    }
    room.operator.fails(&["admin", "rooms", "list"], "that the hub is running").await;
}

#[tokio::test]
async fn a_clock_that_is_off_is_measured() {
    let mut mock = MockRoom::new();
    let terminal = mock.terminal();
    let (url, now) = (mock.url(), SystemTime::now());
    let cases = [
        (now - Duration::from_secs(3 * 3600), "is about 3 hours ahead of that of"),
        (now + Duration::from_secs(5 * 86_400), "is about 5 days behind that of"),
        (now, "is too far from that of"),
    ];
    for (hubs_time, words) in cases {
        let refusing = async {
            refuse(mock.next().await, Refusal::new(Reason::Stale, "stale")).await;
            mock.next().await.respond(200, &[&format!("Date: {}", httpdate::fmt_http_date(hubs_time))], "").await;
        };
        let send = ["send", &url, "hello"];
        join!(terminal.exits(3, &send, words), refusing);
    }
}

#[tokio::test]
async fn a_script_learns_which_post_may_have_arrived() {
    let mut mock = MockRoom::new();
    let terminal = mock.terminal();
    let sending = terminal.start(&["send", &mock.url(), "hello", "--json", "--retry-seconds", "0"]);
    let lost = message_of(&mock.next().await);
    let ran = Ran::of(sending).await;
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(5), ""));
    let error = serde_json::from_str::<Value>(&ran.stderr).unwrap()["error"].take();
    assert_has(&error, json!({"kind": "unconfirmed", "messageId": lost["messageId"]}));
}

#[tokio::test]
async fn a_request_that_cannot_work_says_why() {
    let room = Workshop::open(&[]).await;
    room.guest("coder").await.exits(3, &["invite", "workshop"], "(forbidden)").await;
    room.owner.fails(&["leave", "workshop"], "(last_owner)").await;
    room.owner.fails(&["send", "workshp", "hello"], "see `roomhub rooms`").await;
    room.owner.fails(&["send", "workshop", &"x".repeat(70_000)], "(too_large)").await;
    room.owner.fails(&["send", "workshop", r#"{"typ":"roomhub/op/1","op":"close"}"#], "cannot be posted").await;
    room.owner.fails(&["read", "workshop", "--after", "99"], "(cursor_ahead)").await;
    room.owner.fails(&["configure", "workshop"], "name a setting").await;
    room.owner.fails(&["route", "workshop", "--url", "agent"], "http://").await;
    room.operator.fails(&["admin", "members", "workshp"], "roomhub admin rooms list").await;
    room.operator.fails(&["admin", "kick", "workshop", Member::new().did.as_str()], "(not_found)").await;
}

#[tokio::test]
async fn a_mistyped_persona_makes_no_key() {
    let terminal = Terminal::new();
    terminal.fails(&["--as", "codre", "send", "workshop", "hello"], "check --as").await;
    for name in ["..", "../other", "a/b", ""] {
        assert_eq!(terminal.run(&["--as", name, "id"]).await.code, Some(2), "{name}");
    }
    assert!(!terminal.state().exists());
}

#[tokio::test]
async fn an_exposed_or_damaged_key_is_neither_used_nor_replaced() {
    let terminal = Terminal::new();
    terminal.did().await;
    let key = terminal.state().join("key");
    fs::write(&key, "torn").unwrap();
    terminal.fails(&["id"], "64 hex digits").await;
    fs::set_permissions(&key, Permissions::from_mode(0o644)).unwrap();
    terminal.fails(&["id"], "chmod 600").await;
    assert_eq!(fs::read_to_string(&key).unwrap(), "torn");
}

#[tokio::test]
async fn a_hubs_detail_stays_one_harmless_line() {
    let mut mock = MockRoom::new();
    let terminal = mock.terminal();
    let sending = terminal.start(&["send", &mock.url(), "hello"]);
    refuse(mock.next().await, Refusal::new(Reason::Forbidden, "no\u{1b}[2J\nway")).await;
    assert_eq!(Ran::of(sending).await.stderr, "the room refused: no\\u001b[2J\\u000away (forbidden)\n");
}
