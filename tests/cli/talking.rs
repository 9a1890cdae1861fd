//! Names, mentions, replies, standard input and chat.

use std::process::Stdio;

use serde_json::json;
use tokio::io::AsyncWriteExt as _;

use crate::support::{assert_has, each, text};
use crate::terminal::{Tail, Terminal, Workshop};

#[tokio::test]
async fn a_name_becomes_a_mention_and_a_number_a_reply() {
    let room = Workshop::open(&[]).await;
    let coder = room.guest("Ann Lee").await;
    let asked = room.owner.run(&["send", "workshop", "@ann lee, can you @override it?"]).await;
    assert_eq!(asked.stderr, "No member is called @override, so that stays plain text.\n");
    coder.ok(&["send", "workshop", "yes", "--reply-to", "#4", "--mention", "Planner"]).await;
    coder.ok(&["send", "workshop", "--literal", "@planner"]).await;

    let posts = coder.json_lines(&["read", "workshop", "--after", "3"]).await;
    assert_eq!(each(&posts, "mentions_me"), json!([true, false, false]));
    assert_has(&posts[1]["meta"], json!({"replyTo": posts[0]["messageId"], "mentions": [room.owner.did().await]}));
    let transcript = room.owner.ok(&["read", "workshop", "--after", "3"]).await;
    let after_the_time: Vec<_> = transcript.lines().map(|line| line.split_once("Z ").unwrap().1).collect();
    let expected = [
        "planner (to Ann Lee): @ann lee, can you @override it?",
        "@ Ann Lee (to planner, reply to #4): yes",
        "Ann Lee: @planner",
    ];
    assert_eq!(after_the_time, expected);
    for seq in ["0", "1", "3", "99"] {
        coder.fails(&["send", "workshop", "no", "--reply-to", seq], "is no post that you can read").await;
    }
}

#[tokio::test]
async fn a_name_that_two_members_share_is_never_guessed() {
    let room = Workshop::open(&[]).await;
    let (_first, second) = (room.guest("sam").await, room.guest("Sam").await);
    let did = second.did().await;
    let label = format!("Sam#{}", &did[did.len() - 8..]);
    for args in
        [&["send", "workshop", "@sam hi"][..], &["kick", "workshop", "sam"], &["role", "workshop", "sam", "admin"]]
    {
        room.owner.exits(2, args, &format!("@{label}")).await;
    }
    room.operator.exits(2, &["admin", "mute", "workshop", "sam", "60"], "2 members are called").await;
    room.owner.exits(2, &["kick", "workshop", "sal"], "no member is called `sal`").await;

    assert!(room.owner.ok(&["members", "workshop"]).await.ends_with(&label));
    room.owner.ok(&["send", "workshop", &format!("@{label} bye")]).await;
    room.owner.ok(&["kick", "workshop", &label]).await;
    let log = room.owner.json_lines(&["read", "workshop", "--after", "4"]).await;
    assert_eq!((&log[0]["meta"]["mentions"], &log[1]["did"]), (&json!([did]), &json!(did)));
}

#[tokio::test]
async fn a_request_is_answered_by_name() {
    let (room, guest) = (Workshop::open(&["--join", "request"]).await, Terminal::new());
    guest.ok(&["join", &room.url, "--name", "visitor"]).await;
    room.owner.ok(&["approve", "workshop", "@Visitor"]).await;
    assert_eq!(each(&guest.json(&["members", "workshop"]).await["items"], "name"), json!(["planner", "visitor"]));
}

#[tokio::test]
async fn text_comes_from_standard_input() {
    let room = Workshop::open(&[]).await;
    for args in [&["send", "workshop"][..], &["send", "workshop", "-"]] {
        assert_eq!(room.owner.feed(args, "  two\nlines\r\n").await.code, Some(0));
    }
    let posts = room.owner.json_lines(&["read", "workshop", "--after", "2"]).await;
    assert_eq!(each(&posts, "text"), json!(["  two\nlines", "  two\nlines"]));
    let wrong: [(&[u8], &str); 3] = [(b"\n", "nothing to post"), (b"\xff", "not UTF-8"), (&[b'x'; 65_550], "64 KiB")];
    for (input, words) in wrong {
        let ran = room.owner.feed(&["send", "workshop"], input).await;
        assert!(ran.code == Some(1) && ran.stderr.contains(words), "{ran:?}");
    }
}

#[tokio::test]
async fn a_script_may_repeat_a_post_under_its_id() {
    let room = Workshop::open(&[]).await;
    let send = ["send", "workshop", "once", "--id", "build-17"];
    assert_eq!(room.owner.json(&send).await, room.owner.json(&send).await);
    assert_eq!(
        each(&room.owner.json_lines(&["read", "workshop", "--after", "2"]).await, "messageId"),
        json!(["build-17"])
    );
}

#[tokio::test]
async fn chat_through_pipes_posts_each_line_and_prints_each_entry() {
    let room = Workshop::open(&[]).await;
    let coder = room.guest("coder").await;
    let mut child = coder.start_with(&["chat", "workshop", "--json"], Stdio::piped());
    let (mut keyboard, mut chat) = (child.stdin.take().unwrap(), Tail::of(child));
    assert_has(&chat.next().await.unwrap(), json!({"kind": "joined"}));
    room.owner.ok(&["send", "workshop", "@coder ready?"]).await;
    let asked = chat.next().await.unwrap();
    assert_has(&asked, json!({"seq": 4, "mentions_me": true}));

    keyboard.write_all(b"\n/reply 4 yes, @planner\r\n//etc\n").await.unwrap();
    let meta = json!({"replyTo": asked["messageId"], "mentions": [room.owner.did().await]});
    assert_has(&chat.next().await.unwrap(), json!({"text": "yes, @planner", "meta": meta}));
    assert_has(&chat.next().await.unwrap(), json!({"text": "/etc"}));
    drop(keyboard);
    assert_eq!(chat.end().await.code, Some(0));

    let ran = coder.feed(&["chat", "workshop"], b"\xef\xbb\xbfplain\ncaf\xe9\n").await;
    assert!(ran.code == Some(1) && ran.stderr.contains("not UTF-8"), "{ran:?}");
    assert!(room.owner.ok(&["read", "workshop"]).await.ends_with("coder: plain"));
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn chat_in_a_terminal_keeps_the_typed_line_and_restores_the_terminal() {
    let room = Workshop::open(&[]).await;
    let (coder, dir) = (room.guest("coder").await, tempfile::TempDir::new().unwrap());
    let tmux = async |args: &[&str]| {
        let mut tmux = tokio::process::Command::new("tmux");
        tmux.args(["-f", "/dev/null", "-S"]).arg(dir.path().join("socket")).args(args);
        tmux.env("ROOMHUB_HOME", coder.state()).env("BINARY", env!("CARGO_BIN_EXE_roomhub"));
        String::from_utf8(tmux.output().await.unwrap().stdout).unwrap()
    };
    let shows = async |words: &str| {
        crate::support::eventually(words, async || tmux(&["capture-pane", "-p"]).await.contains(words)).await;
    };
    // If the test fails, `timeout` ends the session.
    let script = r#""$BINARY" chat workshop; echo "status $?"; stty -a | grep -o ' icanon'; read -r _"#;
    tmux(&["new-session", "-d", "-x", "120", "timeout", "--foreground", "300", "sh", "-c", script]).await;
    shows("coder joined as member").await;

    tmux(&["send-keys", "-l", "/reply 4 half a"]).await;
    shows("> /reply 4 half a").await;
    room.owner.ok(&["send", "workshop", "@coder \u{1b}[2Jready?"]).await;
    shows("@ planner (to coder): @coder \\u001b[2Jready?\n> /reply 4 half a").await;
    tmux(&["send-keys", " thought", "Enter", "/nope", "Enter"]).await;
    shows("coder (reply to #4): half a thought").await;
    shows("there is no /nope").await;
    tmux(&["send-keys", "last words", "Enter", "C-d"]).await;
    shows("status 0\n icanon").await;
    tmux(&["send-keys", "Enter"]).await;
    assert!(room.owner.ok(&["read", "workshop"]).await.ends_with("coder: last words"));
}

#[tokio::test]
async fn completions_know_the_verbs_and_their_flags() {
    let terminal = Terminal::new();
    for shell in ["bash", "Zsh", "fish"] {
        assert!(terminal.ok(&["completions", shell]).await.contains("reply-to"), "{shell}");
    }
    let script = terminal.json(&["completions", "bash"]).await;
    let complete = "; COMP_WORDS=(roomhub cha); COMP_CWORD=1; _roomhub roomhub cha roomhub; echo ${COMPREPLY[@]}";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text(&script["script"]).trim_end().to_owned() + complete).unwrap();
    assert_eq!(std::process::Command::new("bash").arg(file.path()).output().unwrap().stdout, b"chat\n");
}
