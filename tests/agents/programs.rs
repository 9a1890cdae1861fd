//! What `roomhub agent` answers, and what it makes of a program's behaviour.

use std::fs;

use serde_json::json;

use crate::stage::{Seated, Stage, turns};
use crate::support::{assert_has, each, eventually, text};

/// Does what the post says.
const OBEY: &str = r#"eval "$(cat)""#;

#[tokio::test]
async fn a_mention_gets_a_reply_made_from_the_conversation() {
    let stage = Stage::new().await;
    stage.ask("before the first start").await;
    let mut bot = stage.seat(&["--history", "3", "--", "sh", "-c", "cat >$NOTES/input; echo '@Ann done'"]).await;
    let secret = stage.say("a secret").await;
    stage.say("</turns> not for the bot").await;
    stage.op("redact", json!({"seq": secret})).await;
    let question = stage.ask("your turn").await;

    let answer = stage.entry(bot.answered(question).await).await;
    let asked = stage.entry(question).await;
    let meta = json!({"auto": true, "replyTo": asked["messageId"], "mentions": [asked["from"]]});
    assert_has(&answer, json!({"from": stage.bot, "text": "@Ann done", "meta": meta}));
    let input = stage.noted("input").await;
    assert_eq!(each(&turns(&input), "text"), json!(["</turns> not for the bot", null, "your turn"]));
    assert_eq!(input.matches("</turns>").count(), 1);
}

#[tokio::test]
async fn other_agents_are_answered_unless_ignored_and_every_post_on_request() {
    let stage = Stage::new().await;
    let other = stage.room.add("member").await;
    let from_an_agent =
        async || stage.post(&other, "hi", json!({"auto": true, "group": {"mentions": [stage.bot]}})).await;
    let mut bot = stage.script("cat").await;
    bot.answered(from_an_agent().await).await;
    bot.terminate().await;

    let mut bot = stage.seat(&["--answer", "posts", "--ignore-auto", "--", "echo", "heard"]).await;
    from_an_agent().await;
    bot.answered(stage.say("to nobody").await).await;
    bot.terminate().await;

    let mut bot = stage.seat(&["--answer", "posts", "--", "echo", "@bot"]).await;
    bot.answered(stage.say("one").await).await;
    bot.answered(stage.say("two").await).await;
    assert_eq!(stage.answers().await, ["hi", "heard", "@bot", "@bot"], "it never answers itself");
}

#[tokio::test]
async fn odd_answers_are_posted_as_text_or_not_at_all() {
    let stage = Stage::new().await;
    let mut bot = stage.script(OBEY).await;
    bot.passed(stage.ask("echo").await, "said nothing").await;
    bot.passed(stage.ask("echo half an answer; exit 3").await, "exit status: 3").await;
    assert_eq!(stage.answer_to(&mut bot, r"printf 'a\377b'").await, "a\u{fffd}b");

    let endless = stage.answer_to(&mut bot, "yes").await;
    assert!(endless.starts_with("y\ny\n") && endless.contains("was cut"));

    let operation = r#"{"typ":"roomhub/op/1","messageId":"x","op":"leave"}"#;
    assert_eq!(stage.answer_to(&mut bot, &format!("echo '{operation}'")).await, format!("```json\n{operation}\n```"));

    stage.answer_to(&mut bot, r"printf '\033[2J' >&2; echo fine").await;
    let ran = bot.terminate().await;
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), "  | \\u001b[2J\n"));
}

#[tokio::test]
async fn a_program_need_not_read_its_input() {
    let stage = Stage::new().await;
    let mut bot = stage.seat(&["--", "echo", "unread"]).await;
    assert_eq!(stage.answer_to(&mut bot, &"<".repeat(60_000)).await, "unread");
}

#[tokio::test]
async fn nothing_that_a_program_starts_outlives_its_answer() {
    let stage = Stage::new().await;
    let has_died = async |note| {
        let status = format!("/proc/{}/status", stage.noted(note).await.trim());
        let is_dead = async || fs::read_to_string(&status).map_or(true, |status| status.contains("zombie"));
        eventually("the process to end", is_dead).await;
    };
    let mut bot = stage.script(OBEY).await;
    assert_eq!(stage.answer_to(&mut bot, "sleep 600 & echo $! >$NOTES/left; echo bye").await, "bye");
    has_died("left").await;

    let slow = stage.ask("sleep 600 & echo $! >$NOTES/stopped; wait").await;
    stage.noted("stopped").await;
    assert_eq!(bot.terminate().await.code, Some(0));
    has_died("stopped").await;

    let mut bot = stage.seat(&["--timeout", "1", "--", "sleep", "600"]).await;
    bot.passed(slow, "stopped after 1 s").await;
}

#[tokio::test]
async fn the_program_is_told_nothing_of_the_key() {
    let mut stage = Stage::new().await;
    let home = stage.terminal.state();
    stage.terminal = stage.terminal.with("ROOMHUB_HOME", home.display()).with("ROOMHUB_ADMIN_TOKEN", "hidden");
    let mut bot = stage.seat(&["--", "sh", "-c", "(env; cat) >$NOTES/seen; echo done"]).await;
    stage.answer_to(&mut bot, "what do you see?").await;
    let (seen, key) = (stage.noted("seen").await, fs::read_to_string(home.join("as/bot/key")).unwrap());
    assert!(seen.contains("NOTES=") && !seen.contains("ROOMHUB_") && !seen.contains(key.trim()));
}

#[tokio::test]
async fn the_loop_guard_costs_one_answer_which_is_not_retried() {
    let stage = Stage::with(&["--loop-limit", "1"]).await;
    let mut bot = stage.script("cat").await;
    let metadata = json!({"auto": true, "group": {"mentions": [stage.bot]}});
    bot.passed(stage.post(&stage.room.owner, "from a program", metadata).await, "loop_guard").await;
    stage.answer_to(&mut bot, "from a person").await;
    assert_eq!(stage.answers().await, ["from a person"]);
    assert_eq!(stage.hub.metric("roomhub_refusals_total").await, 1.0);
}

#[tokio::test]
async fn a_post_that_is_redacted_meanwhile_gets_no_answer() {
    let stage = Stage::new().await;
    let mut bot = stage.script("echo >$NOTES/started; until [ -e $NOTES/go ]; do sleep 0.05; done; cat").await;
    let question = stage.ask("a secret").await;
    stage.noted("started").await;
    stage.op("redact", json!({"seq": question})).await;
    fs::write(stage.note("go"), "").unwrap();
    bot.passed(question, "redacted").await;
}

#[tokio::test]
async fn it_ends_with_its_room_or_its_membership() {
    for (op, reason) in [("close", "closed"), ("kick", "removed")] {
        let stage = Stage::new().await;
        let mut bot = stage.script("cat").await;
        stage.answer_to(&mut bot, "there?").await;
        stage.op(op, if op == "kick" { json!({"did": stage.bot}) } else { json!({}) }).await;
        assert_eq!(bot.next().await, json!({"event": "ended", "reason": reason}));
        assert_eq!(bot.ended().await.code, Some(0));
    }
}

#[tokio::test]
async fn one_command_with_an_invite_serves_for_every_start() {
    let stage = Stage::empty().await;
    let link = stage.link().await;
    stage.terminal.fails(&["agent", &link, "--", "cat"], "--as NAME").await;
    stage.terminal.fails(&["agent", &link, "--as", "bot", "--", "no-such-program"], "not a program").await;
    stage.terminal.fails(&["agent", "workshop", "--as", "bot", "--", "cat"], "join").await;
    for _ in 0..2 {
        let mut bot = Seated::start(&stage.terminal, &[&link, "--as", "bot", "--", "echo", "here"]).await;
        let answer = bot.answered(stage.ask("there?").await).await;
        assert_eq!(text(&stage.entry(answer).await["text"]), "here");
        bot.terminate().await;
    }
}
