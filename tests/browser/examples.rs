//! The members in `examples/`, as someone who tries them meets them.

use serde_json::json;
use tokio::process::Command;

use crate::chromium::invite_link;
use crate::support::*;

fn examples() -> [Command; 2] {
    [python("examples/member.py"), node("examples/member.js")]
}

#[tokio::test]
#[ignore = "needs Node, and a Python with examples/requirements.txt"]
async fn an_example_joins_an_open_room_tames_what_it_prints_and_ends_with_its_input() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    for mut example in examples() {
        let mut member = Program::start(example.args([&format!("{}/", room.url), "trial"]));
        member.write("grüße \"quoted\"").await;
        member.until_printed("] trial: grüße \"quoted\"").await;
        room.owner.post(&room, "a\u{1b}[2J\nb\u{202e}c").await.unwrap();
        assert!(member.read().await.ends_with(": a [2J b c"));
        member.write("last words").await;
        assert!(member.finish().await);
        assert_eq!(room.log().await.last()["text"], "last words");
    }
}

#[tokio::test]
#[ignore = "needs Node, and a Python with examples/requirements.txt"]
async fn an_example_says_why_it_cannot_join() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let unknown = invite_link(&hub, &room).await + "0";
    let closed = HeldPort::any();
    let down = format!("http://{}/i/code", closed.address());
    let mistakes = [
        (&unknown, "ask for a new one"),
        (&room.url, "ask one of its admins"),
        (&hub.url, "give an invite link"),
        (&down, "the hub"),
    ];
    for (link, advice) in mistakes {
        for mut example in examples() {
            let output = within_deadline("the example", example.arg(link).output()).await.unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert!(!output.status.success() && said.contains(advice) && said.lines().count() == 1, "{said}");
        }
    }
}
