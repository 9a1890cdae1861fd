//! Each of a member's verbs against a real hub.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{ALLOW_LOOPBACK, Endpoint, Hub, assert_has, each, eventually, number, text, text_of};
use crate::terminal::{Ran, Terminal, Workshop};

#[tokio::test]
async fn keygen_prints_a_new_bare_key() {
    let terminal = Terminal::new();
    let key = terminal.ok(&["keygen"]).await;
    assert_eq!(hex::decode(&key).unwrap().len(), 32);
    let other = terminal.json(&["keygen"]).await;
    assert!(text(&other["master_key"]).len() == 64 && other["master_key"] != key);
    assert!(!terminal.state().exists());
}

#[tokio::test]
async fn first_commands_that_race_agree_on_one_private_key() {
    let terminal = Terminal::new();
    let dids = join_all((0..8).map(|_| terminal.did())).await;
    assert!(dids.iter().all(|did| *did == dids[0] && did.starts_with("did:key:z6Mk")), "{dids:?}");
    assert_eq!(fs::metadata(terminal.state().join("key")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(terminal.state()).unwrap().count(), 1);
}

#[tokio::test]
async fn each_persona_and_each_home_has_its_own_key() {
    let terminal = Terminal::new();
    let coder = terminal.ok(&["--as", "coder", "id"]).await;
    assert_ne!(coder, terminal.did().await);
    assert_eq!(coder, terminal.json(&["id", "--as", "Coder"]).await["did"]);
    let elsewhere = Terminal::new().with("ROOMHUB_HOME", terminal.state().display());
    assert_eq!(elsewhere.did().await, terminal.did().await);
}

#[tokio::test]
async fn a_post_arrives_with_its_meta_signed_and_is_read_once() {
    let room = Workshop::open(&[]).await;
    let guest = room.guest("coder").await;
    let (owner_did, guest_did) = (room.owner.did().await, guest.did().await);
    let asked = room.owner.json(&["send", "workshop", "ready?"]).await;
    let id = text(&asked["messageId"]);
    guest.ok(&["send", "workshop", "yes,", "go", "--reply-to", id, "--mention", &owner_did, "--auto"]).await;

    assert_eq!(each(&guest.json_lines(&["read", "workshop", "--limit", "1"]).await, "kind"), json!(["joined"]));
    let posts = guest.json_lines(&["read", "workshop"]).await;
    assert_has(&posts[0], json!({"seq": asked["seq"], "hash": asked["hash"], "from": owner_did, "text": "ready?"}));
    let meta = json!({"auto": true, "mentions": [owner_did], "replyTo": id});
    assert_has(&posts[1], json!({"from": guest_did, "text": "yes, go", "meta": meta, "meta_bound": true}));
    assert_eq!(guest.ok(&["read", "workshop"]).await, "");

    let again = guest.ok(&["read", "workshop", "--after", "#0", "--limit", "2"]).await;
    assert!(again.ends_with("Z planner: ready?"), "{again}");
    assert_eq!(
        each(&guest.json_lines(&["read", "workshop", "--last", "2"]).await, "text"),
        json!(["ready?", "yes, go"])
    );
    assert_eq!(guest.ok(&["read", "workshop"]).await, "", "looking back leaves the cursor alone");
}

#[tokio::test]
async fn read_can_wait_for_the_next_entry() {
    let room = Workshop::open(&[]).await;
    room.owner.ok(&["read", "workshop"]).await;
    let waiting = room.owner.start(&["read", "workshop", "--wait", "60"]);
    room.guest("coder").await;
    assert!(Ran::of(waiting).await.stdout.ends_with("coder joined as member\n"));
}

#[tokio::test]
async fn a_room_is_named_by_id_did_url_or_name_but_never_guessed() {
    let room = Workshop::open(&[]).await;
    for name in [&room.id, &format!("did:key:{}", room.id), &format!("{}/", room.url), " WorkShop "] {
        assert_eq!(each(&room.owner.json(&["members", name]).await["items"], "name"), json!(["planner"]));
    }

    let twin = room.operator.json(&["admin", "rooms", "create", "Workshop"]).await;
    room.owner.ok(&["join", text(&twin["owner_invite"])]).await;
    assert!(room.owner.fails(&["send", "workshop", "hello"], "2 rooms are named").await.contains(&room.id));
    room.operator.fails(&["admin", "rooms", "close", "workshop"], "2 rooms are named").await;
    room.owner.ok(&["forget", text(&twin["id"])]).await;
    assert_eq!(room.owner.json(&["rooms"]).await, json!({"items": [{"name": "workshop", "url": room.url}]}));
}

#[tokio::test]
async fn a_public_room_is_discovered_and_joined_by_url_or_by_posting() {
    let room = Workshop::open(&["--preset", "Public", "--topic", "parsers"]).await;
    room.operator.ok(&["admin", "rooms", "create", "lounge", "--preset", "public"]).await;
    room.operator.ok(&["admin", "rooms", "create", "backstage"]).await;
    let (joiner, poster) = (Terminal::new(), Terminal::new());
    assert_eq!(each(&joiner.json(&["discover", &room.hub.url]).await["items"], "name"), json!(["lounge", "workshop"]));
    let found = joiner.ok(&["discover", &room.hub.url, "work"]).await;
    assert_eq!(found.lines().skip(1).collect::<Vec<_>>(), [format!("{}  workshop  parsers", room.url)]);

    assert_eq!(joiner.ok(&["join", &room.url]).await, "Joined workshop as member.");
    poster.ok(&["send", &room.url, "hello"]).await;
    let kinds = each(&poster.json_lines(&["read", "workshop"]).await, "kind");
    assert_eq!(kinds, json!(["created", "joined", "joined", "joined", "post"]));
}

#[tokio::test]
async fn a_member_who_was_away_reads_on_from_their_return() {
    let room = Workshop::open(&[]).await;
    let guest = room.guest("coder").await;
    guest.ok(&["read", "workshop"]).await;
    room.owner.ok(&["kick", "workshop", &guest.did().await]).await;
    room.owner.ok(&["send", "workshop", "unseen"]).await;
    guest.ok(&["join", &room.owner.ok(&["invite", "workshop"]).await]).await;
    assert_eq!(each(&guest.json_lines(&["read", "workshop"]).await, "seq"), json!([6]));
}

#[tokio::test]
async fn profile_role_configure_leave_and_close_take_effect() {
    let room = Workshop::open(&[]).await;
    let guest = room.guest("coder").await;
    guest.ok(&["profile", "workshop", "--name", "reviewer", "--capabilities", "rust, sql"]).await;
    room.owner.ok(&["role", "workshop", &guest.did().await, "Admin"]).await;
    guest.ok(&["leave", "workshop"]).await;
    assert_eq!(guest.json(&["rooms"]).await["items"], json!([]));
    let settings = ["--name", "studio", "--topic", "", "--loop-limit", "5", "--retention-seconds", "none"];
    room.owner.ok(&[&["configure", "workshop"], &settings[..]].concat()).await;
    assert_eq!(room.owner.ok(&["close", "studio"]).await, "Closed (entry 8).");

    let log = room.owner.json_lines(&["read", "studio", "--after", "3"]).await;
    assert_eq!(each(&log, "kind"), json!(["profile", "role", "left", "configured", "closed"]));
    assert_has(&log[0], json!({"name": "reviewer", "capabilities": ["rust", "sql"]}));
    assert_has(&log[1], json!({"role": "admin"}));
    assert_has(&log[3]["changes"], json!({"name": "studio", "loop_limit": 5}));
    room.owner.fails(&["send", "studio", "anyone?"], "(closed)").await;
}

#[tokio::test]
async fn a_route_is_set_shown_and_cleared() {
    let room = Workshop::on(Hub::with(&ALLOW_LOOPBACK).await, &[]).await;
    let (guest, mut endpoint) = (room.guest("coder").await, Endpoint::new());
    let did = guest.did().await;
    assert_eq!(guest.ok(&["route", "workshop"]).await, "No route is set.");
    let set = guest.json(&["route", "workshop", "--url", &endpoint.url, "--token", "letmein"]).await;
    assert_has(&set["route"], json!({"origin": endpoint.url, "sealed": false}));

    room.owner.ok(&["send", "workshop", "pushed"]).await;
    let push = endpoint.next().await;
    assert_eq!(push.headers["authorization"], "Bearer letmein");
    assert_eq!(text_of(&push.json()["params"]["message"]), "pushed");
    push.accept().await;
    let seen_by_operator = async || room.operator.ok(&["admin", "route", "workshop", &did]).await;
    eventually("the route to be active", async || seen_by_operator().await.contains("active")).await;

    assert_eq!(guest.json(&["route", "workshop", "--relay", &endpoint.url]).await["route"]["sealed"], true);
    assert_eq!(guest.json(&["route", "workshop", "--clear"]).await, json!({"route": null}));
}

#[tokio::test]
async fn tail_outlives_restarts_and_ends_with_the_membership() {
    let mut room = Workshop::open(&[]).await;
    let guest = room.guest("coder").await;
    let mut tail = guest.tail();
    assert_has(&tail.next().await.unwrap(), json!({"seq": 3, "kind": "joined"}));
    for (seq, is_crash) in [(4, true), (5, false), (6, true)] {
        if is_crash {
            room.hub.kill().await;
        } else {
            room.hub.terminate().await;
        }
        // It is started while the hub is down, and gets through when the hub is back.
        let sending = room.owner.start(&["send", "workshop", &format!("post {seq}"), "--retry-seconds", "60"]);
        room.hub.run().await;
        assert_eq!(Ran::of(sending).await.code, Some(0));
        assert_has(&tail.next().await.unwrap(), json!({"seq": seq, "text": format!("post {seq}")}));
    }

    room.owner.ok(&["kick", "workshop", &guest.did().await]).await;
    assert_has(&tail.next().await.unwrap(), json!({"seq": 7, "kind": "removed"}));
    let ran = tail.end().await;
    assert_eq!((ran.code, ran.stderr.lines().last()), (Some(0), Some("You were removed from the room.")));
}

#[tokio::test]
async fn tail_and_read_share_a_cursor() {
    let room = Workshop::open(&[]).await;
    for text in ["one", "two"] {
        room.owner.ok(&["send", "workshop", text]).await;
    }
    assert!(room.owner.ok(&["tail", "workshop", "--limit", "2"]).await.ends_with("planner: one"));
    assert_eq!(each(&room.owner.json_lines(&["read", "workshop"]).await, "text"), json!(["two"]));
}

#[tokio::test]
async fn pruned_entries_are_passed_with_a_word() {
    let room = Workshop::open(&[]).await;
    room.owner.ok(&["configure", "workshop", "--retention-seconds", "1"]).await;
    let posted = number(&room.owner.json(&["send", "workshop", "fleeting"]).await["seq"]);
    let look = async || room.owner.run(&["read", "workshop", "--after", "0"]).await;
    eventually("pruning", async || look().await.stderr.contains("have been pruned")).await;

    room.owner.ok(&["configure", "workshop", "--retention-seconds", "none"]).await;
    let mut tail = room.owner.tail();
    while number(&tail.next().await.unwrap()["seq"]) <= posted {}
    assert!(look().await.stdout.contains("planner set"));
}

#[tokio::test]
async fn other_peoples_text_cannot_drive_the_terminal_or_pass_for_an_entry() {
    const HOSTILE: &str = "a\u{1b}[2J\u{9b}\u{7f}\r\u{202e}\n#9 forged";
    let room = Workshop::open(&["--preset", "public", "--topic", HOSTILE]).await;
    room.guest(HOSTILE).await.ok(&["send", "workshop", HOSTILE]).await;
    room.operator.ok(&["admin", "rooms", "configure", "workshop", "--name", HOSTILE]).await;

    let commands: [(&Terminal, &[&str]); 7] = [
        (&room.owner, &["read", &room.id, "--after", "0"]),
        (&room.owner, &["members", &room.id]),
        (&room.owner, &["discover", &room.hub.url]),
        (&room.owner, &["join", &room.url]),
        (&room.owner, &["rooms"]),
        (&room.operator, &["admin", "rooms", "list"]),
        (&room.operator, &["admin", "rooms", "show", &room.id]),
    ];
    for (terminal, args) in commands {
        for shown in [terminal.ok(args).await, terminal.ok(&[args, &["--json"]].concat()).await] {
            assert!(shown.contains(r"a\u001b[2J"), "{args:?}: {shown}");
            assert!(!shown.contains(['\u{1b}', '\u{9b}', '\u{7f}', '\r', '\u{202e}']), "{args:?}: {shown:?}");
            assert!(!shown.contains("\n#9"), "{args:?}: {shown}");
        }
    }
    assert_eq!(room.owner.json_lines(&["read", &room.id, "--after", "3"]).await[0]["text"], HOSTILE);
}

#[tokio::test]
async fn a_closed_pipe_ends_tail_quietly_and_loses_nothing() {
    let room = Workshop::open(&[]).await;
    room.owner.ok(&["read", "workshop"]).await;
    let mut tail = room.owner.start(&["tail", "workshop"]);
    drop(tail.stdout.take());
    room.owner.ok(&["send", "workshop", "unprinted"]).await;
    let ran = Ran::of(tail).await;
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    assert!(room.owner.ok(&["read", "workshop"]).await.ends_with("unprinted"));
}

#[tokio::test]
async fn loopback_is_reached_without_the_proxy() {
    let room = Workshop::open(&[]).await;
    let proxy = Endpoint::new();
    let terminal = Terminal::beside(&room.hub).with("HTTP_PROXY", &proxy.url).with("ALL_PROXY", &proxy.url);
    terminal.ok(&["join", &terminal.ok(&["admin", "invite", "workshop"]).await]).await;
    terminal.ok(&["tail", "workshop", "--limit", "1"]).await;
    assert_eq!(proxy.waiting(), 0);
}

#[tokio::test]
async fn a_cursor_that_a_power_cut_left_empty_shows_the_entries_again() {
    let Workshop { hub: _hub, owner, id, .. } = Workshop::open(&[]).await;
    let (all, file) = (owner.ok(&["read", &id]).await, owner.state().join(format!("cursors/{id}.json")));
    for left in [&[][..], &[0; 300]] {
        std::fs::write(&file, left).unwrap();
        assert_eq!(owner.ok(&["read", &id]).await, all);
    }
    std::fs::write(&file, "{").unwrap();
    owner.fails(&["read", &id], "is damaged").await;
}
