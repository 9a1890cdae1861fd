//! Each post gets one answer, whatever is stopped and whenever.

use std::fs;

use serde_json::{Value, json};

use crate::stage::{Seated, Stage};
use crate::support::{clock_ahead, each, eventually};
use crate::terminal::Terminal;

/// Counts its runs, and answers once the test lets it.
const GATED: &str = "echo run >>$NOTES/runs; until [ -e $NOTES/go ]; do sleep 0.05; done; cat";

/// Has a question answered, and leaves the bot's files as a kill between posting and saving the cursor would. Gives the
/// numbers of the question and the answer.
async fn killed_after_posting(stage: &mut Stage) -> (u64, u64) {
    let bot = stage.script(GATED).await;
    let question = stage.ask("once").await;
    stage.noted("runs").await;
    // Without a hub, the bot stays at the point where it has saved its answer and not yet posted it.
    stage.hub.kill().await;
    fs::write(stage.note("go"), "").unwrap();
    let saved = || fs::read(stage.state_file()).unwrap();
    let has_answer = async || serde_json::from_slice::<Value>(&saved()).unwrap()["outbox"].is_object();
    eventually("the answer to be saved", has_answer).await;
    bot.kill().await;
    let before_posting = saved();

    stage.hub.run().await;
    let mut bot = stage.script(GATED).await;
    let answer = bot.answered(question).await;
    bot.kill().await;
    fs::write(stage.state_file(), before_posting).unwrap();
    (question, answer)
}

#[tokio::test]
async fn posts_made_while_it_was_away_are_answered_in_order() {
    let stage = Stage::new().await;
    stage.script("cat").await.kill().await;
    let questions = [stage.ask("one").await, stage.ask("two").await];
    // Reading has a cursor of its own.
    stage.terminal.ok(&["read", "workshop", "--as", "bot"]).await;
    let mut bot = stage.script("cat").await;
    for question in questions {
        bot.answered(question).await;
    }
    bot.kill().await;
    stage.answer_to(&mut stage.script("cat").await, "three").await;
    assert_eq!(stage.answers().await, ["one", "two", "three"]);
}

#[tokio::test]
async fn it_outlasts_its_hub_with_an_answer_in_hand() {
    let mut stage = Stage::new().await;
    let mut bot = stage.script(GATED).await;
    let question = stage.ask("one").await;
    stage.noted("runs").await;
    stage.hub.kill().await;
    fs::write(stage.note("go"), "").unwrap();
    bot.until_it_logs("Trying again").await;
    stage.hub.run().await;
    bot.answered(question).await;
    stage.answer_to(&mut bot, "two").await;
    assert_eq!(
        (stage.answers().await, stage.noted("runs").await),
        (vec!["one".into(), "two".into()], "run\n".repeat(2))
    );
}

#[tokio::test]
async fn an_answer_that_was_redacted_is_not_posted_again() {
    let mut stage = Stage::new().await;
    let (question, answer) = killed_after_posting(&mut stage).await;
    stage.op("redact", json!({"seq": answer})).await;
    assert_eq!(stage.script(GATED).await.answered(question).await, answer);
    assert_eq!((stage.answers().await.len(), stage.noted("runs").await.as_str()), (0, "run\n"));
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_kill_after_posting_repeats_nothing_when_the_room_has_forgotten_the_id() {
    let mut stage = Stage::new().await;
    let (question, answer) = killed_after_posting(&mut stage).await;
    stage.hub.terminate().await;
    for (variable, value) in clock_ahead(900) {
        stage.hub.set_env(variable, &value);
        stage.terminal = stage.terminal.with(variable, &value);
    }
    stage.hub.run().await;
    assert!(stage.room.owner.post(&stage.room, "by the old clock").await.is_err(), "libfaketime is installed");

    let mut bot = stage.script(GATED).await;
    assert_eq!(bot.answered(question).await, answer);
    bot.terminate().await;
    let since = stage.terminal.json_lines(&["read", "workshop", "--as", "bot", "--after", &question.to_string()]).await;
    assert_eq!((each(&since, "text"), stage.noted("runs").await.as_str()), (json!(["once"]), "run\n"));
    stage.hub.terminate().await;
}

#[tokio::test]
async fn an_old_copy_of_its_files_repeats_nothing() {
    let stage = Stage::new().await;
    fs::write(stage.note("go"), "").unwrap();
    let mut bot = stage.script(GATED).await;
    let backup = fs::read(stage.state_file()).unwrap();
    let question = stage.ask("once").await;
    let answer = bot.answered(question).await;
    bot.kill().await;
    fs::write(stage.state_file(), backup).unwrap();
    assert_eq!(stage.script(GATED).await.answered(question).await, answer);
    assert_eq!(stage.noted("runs").await, "run\n");
}

#[tokio::test]
async fn a_second_start_is_refused_and_a_twin_elsewhere_adds_no_answer() {
    let stage = Stage::new().await;
    let mut bot = stage.script(GATED).await;
    stage.terminal.fails(&["agent", "workshop", "--as", "bot", "--", "cat"], "already running").await;

    let elsewhere = Terminal::new();
    let key = |terminal: &Terminal| terminal.state().join("as/bot/key");
    fs::create_dir_all(key(&elsewhere).parent().unwrap()).unwrap();
    fs::copy(key(&stage.terminal), key(&elsewhere)).unwrap();
    let script = format!("until [ -e {} ]; do sleep 0.05; done; echo the twin", stage.note("go").display());
    let mut twin = Seated::start(&elsewhere, &[&stage.room.url, "--as", "bot", "--", "sh", "-c", &script]).await;
    let question = stage.ask("once").await;
    stage.noted("runs").await;
    fs::write(stage.note("go"), "").unwrap();
    assert_eq!([&bot.next().await["to"], &twin.next().await["to"]], [question; 2]);
    assert_eq!(stage.answers().await.len(), 1);
}

#[tokio::test]
async fn it_stops_at_a_restored_hub_and_after_a_resync_answers_what_came_since() {
    let mut stage = Stage::new().await;
    stage.ask("before its time").await;
    stage.hub.back_up();
    stage.say("lost").await;
    let bot = stage.script("cat").await;
    stage.hub.roll_back().await;
    let question = stage.ask("since").await;
    let ran = bot.ended().await;
    assert!(ran.code == Some(6) && ran.stderr.contains("no longer"), "{ran:?}");

    stage.terminal.ok(&["resync", "workshop", "--as", "bot"]).await;
    stage.script("cat").await.answered(question).await;
    assert_eq!(stage.answers().await, ["since"]);
}

#[tokio::test]
async fn a_worker_does_not_take_a_restored_rooms_missions_for_those_that_it_knew() {
    let mut stage = Stage::new().await;
    let delegate = async |stage: &Stage| {
        let mission = stage.op("mission.create", json!({"plan": {"objective": "ship"}})).await["mission"].take();
        stage.op("mission.request", json!({"mission": mission, "source": "p1", "kind": "DELEGATE", "key": "k"})).await;
    };
    let work = ["--work", "--", "echo", "done"];
    stage.hub.back_up();
    delegate(&stage).await;
    let mut bot = stage.seat(&work).await;
    while bot.next().await["event"] != "completed" {}
    bot.kill().await;
    stage.hub.roll_back().await;
    delegate(&stage).await;

    let ran = stage.terminal.run(&[&["agent", "workshop", "--as", "bot"][..], &work].concat()).await;
    assert!(ran.code == Some(6) && ran.stderr.contains("roomhub resync"), "{ran:?}");
    stage.terminal.ok(&["resync", "workshop", "--as", "bot"]).await;
    let mut bot = stage.seat(&work).await;
    while bot.next().await["event"] != "completed" {}
}
