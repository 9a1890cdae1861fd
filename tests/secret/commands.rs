//! The command line in a member-only room, which is used as in any other.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use futures_util::future::join_all;
use roomhub_protocol::message::MAX_TEXT_BYTES;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader};

use crate::support::{Hub, assert_has, each, number, text, within_deadline};
use crate::terminal::{Tail, Terminal, Workshop};

pub(crate) const SECRET: [&str; 2] = ["--preset", "secret"];

/// Every post that `member` is shown, of either kind.
pub(crate) async fn posts(member: &Terminal) -> Value {
    let entries = member.json_lines(&["read", "workshop", "--after", "0"]).await;
    let is_post = |entry: &&Value| entry["kind"] == "post" || entry["kind"] == "unreadable";
    entries.as_array().unwrap().iter().filter(is_post).cloned().collect()
}

async fn next_post(tail: &mut Tail) -> Value {
    loop {
        let entry = tail.next().await.unwrap();
        if entry["kind"] == "post" {
            return entry;
        }
    }
}

/// All the bytes of the files under `path`.
pub(crate) fn contents(path: &Path) -> Vec<u8> {
    match fs::read_dir(path) {
        Ok(files) => files.flat_map(|file| contents(&file.unwrap().path())).collect(),
        Err(_) => fs::read(path).unwrap_or_default(),
    }
}

pub(crate) fn has(bytes: &[u8], needle: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(needle)
}

#[tokio::test]
async fn posts_with_their_meta_are_read_again_and_again_by_their_author_too() {
    let room = Workshop::open(&SECRET).await;
    let guest = room.guest("coder").await;
    let asked = room.owner.json(&["send", "workshop", "ready, @coder?", "--id", "question"]).await;
    guest.ok(&["send", "workshop", "yes", "--reply-to", &asked["seq"].to_string(), "--auto"]).await;

    for member in [&room.owner, &guest, &guest] {
        let posts = posts(member).await;
        let mentions = json!({"mentions": [guest.did().await]});
        assert_has(
            &posts[0],
            json!({"text": "ready, @coder?", "meta": mentions, "meta_bound": true, "encrypted": true}),
        );
        assert_has(&posts[1], json!({"text": "yes", "meta": {"auto": true, "replyTo": "question"}}));
    }
    let shown = guest.ok(&["read", "workshop"]).await;
    let sentences: Vec<_> = shown.lines().map(|line| line.splitn(3, ' ').nth(2).unwrap()).collect();
    let reply = format!("coder (reply to #{}, auto): yes", asked["seq"]);
    let question = "@ planner (to coder): ready, @coder?";
    assert_eq!(sentences, ["* coder joined as member", "* coder can read from here on", question, &reply]);

    assert_eq!(room.owner.json(&["send", "workshop", "ready, @coder?", "--id", "question"]).await, asked);
    room.owner.fails(&["send", "workshop", "other words", "--id", "question"], "duplicate").await;
    let keys = guest.json(&["keys", "workshop"]).await;
    assert_has(&keys, json!({"founder": room.owner.did().await, "members": 2, "open": false}));
    assert_eq!(keys, room.owner.json(&["keys", "workshop"]).await);
}

#[tokio::test]
async fn an_invite_comes_with_a_warning_against_browsers() {
    let invited = Workshop::open(&SECRET).await.owner.run(&["invite", "workshop"]).await;
    assert!(invited.stdout.contains("#member-only.") && invited.stderr.contains("never opens it in a browser"));
}

#[tokio::test]
async fn the_longest_text_fits() {
    let room = Workshop::open(&SECRET).await;
    let (guest, longest) = (room.guest("coder").await, "\"".repeat(MAX_TEXT_BYTES));
    assert_eq!(guest.feed(&["send", "workshop"], &longest).await.code, Some(0));
    assert!(posts(&room.owner).await[0]["text"] == longest);
}

#[tokio::test]
async fn tail_follows_through_changes_of_keys_to_the_members_own_removal() {
    let room = Workshop::open(&SECRET).await;
    let guest = room.guest("coder").await;
    let mut tail = guest.tail();
    for (sender, words) in [(&guest, "own"), (&room.guest("tester").await, "a newcomer's")] {
        sender.ok(&["send", "workshop", words]).await;
        assert_eq!(next_post(&mut tail).await["text"], words);
    }
    room.owner.ok(&["kick", "workshop", "coder"]).await;
    assert_eq!(tail.next().await.unwrap()["kind"], "removed");
    assert_eq!(tail.end().await.code, Some(0));
}

#[tokio::test]
async fn commands_at_once_in_one_home_reuse_no_key_and_lose_no_post() {
    let room = Workshop::open(&SECRET).await;
    let guest = room.guest("coder").await;
    let mut tail = room.owner.tail();
    let words: Vec<_> = (0..8).map(|number| number.to_string()).collect();
    let sends = join_all(words.iter().map(async |words| room.owner.ok(&["send", "workshop", words]).await));
    tokio::join!(sends, room.owner.ok(&["invite", "workshop"]), room.owner.ok(&["read", "workshop"]));

    let heard = each(&posts(&guest).await, "text");
    let mut sorted: Vec<_> = heard.as_array().unwrap().iter().map(text).collect();
    sorted.sort_unstable();
    assert_eq!(sorted, words);
    assert_eq!(each(&posts(&room.owner).await, "text"), heard);
    room.owner.ok(&["send", "workshop", "last"]).await;
    while next_post(&mut tail).await["text"] != "last" {}
}

#[tokio::test]
async fn a_redacted_post_and_a_room_that_is_left_go_from_the_members_disk() {
    let room = Workshop::open(&SECRET).await;
    let guest = room.guest("coder").await;
    let regretted = room.owner.json(&["send", "workshop", "regretted-words"]).await;
    room.owner.ok(&["send", "workshop", "other-words"]).await;
    guest.ok(&["read", "workshop"]).await;
    assert!(has(&contents(&guest.state()), "regretted-words"));

    room.owner.ok(&["redact", "workshop", &regretted["seq"].to_string()]).await;
    guest.ok(&["read", "workshop"]).await;
    for member in [&room.owner, &guest] {
        assert!(!has(&contents(&member.state()), "regretted-words"));
        assert_eq!(each(&posts(member).await, "text"), json!(["other-words"]));
    }
    guest.ok(&["leave", "workshop"]).await;
    assert!(!has(&contents(&guest.state()), "other-words"));
}

#[tokio::test]
async fn an_agent_answers_and_a_model_reads() {
    let room = Workshop::open(&SECRET).await;
    let (machine, link) = (Terminal::new(), room.owner.ok(&["invite", "workshop"]).await);
    let mut agent = Tail::of(
        machine.start(&["agent", &link, "--as", "bot", "--json", "--input", "post", "--", "tr", "a-z", "A-Z"]),
    );
    assert_eq!(agent.next().await.unwrap()["event"], "listening");
    room.owner.ok(&["send", "workshop", "@bot hello"]).await;
    assert_eq!(agent.next().await.unwrap()["event"], "answered");

    let mut server = machine.start_with(&["mcp", "--as", "bot"], Stdio::piped());
    let (mut input, mut output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut call = async |method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        input.write_all(format!("{request}\n{ready}\n").as_bytes()).await.unwrap();
        within_deadline("a result", output.next_line()).await.unwrap().unwrap()
    };
    let client = json!({"name": "test", "version": "1"});
    call("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})).await;
    let read = call("tools/call", json!({"name": "read", "arguments": {}})).await;
    assert!(read.contains("@bot hello") && read.contains("@BOT HELLO"), "{read}");
    call("tools/call", json!({"name": "send", "arguments": {"text": "from the model"}})).await;
    assert_eq!(each(&posts(&room.owner).await, "text"), json!(["@bot hello", "@BOT HELLO", "from the model"]));
}

#[tokio::test]
async fn the_loop_guard_still_counts_automatic_posts() {
    let room = Workshop::on(Hub::with(&["--loop-limit", "2"]).await, &SECRET).await;
    let guest = room.guest("coder").await;
    room.owner.ok(&["send", "workshop", "ping", "--auto"]).await;
    guest.ok(&["send", "workshop", "pong", "--auto"]).await;
    room.owner.fails(&["send", "workshop", "ping", "--auto"], "loop_guard").await;
    let last = room.owner.json(&["send", "workshop", "enough"]).await;
    assert_eq!(number(&posts(&guest).await[2]["seq"]), number(&last["seq"]));
}
