//! `roomhub agent --a2a`, against the official SDK's server and against one that misbehaves.

use serde_json::{Value, json};

use crate::stage::{Seated, Stage};
use crate::support::{Endpoint, HeldPort, Program, assert_has, python};

/// The SDK's server, and its URL.
async fn sdk_agent(arguments: &[&str]) -> (Program, String) {
    let mut agent = Program::start(python("tests/agents/a2a_server.py").args(arguments));
    let url = agent.read().await;
    (agent, url)
}

#[tokio::test]
#[ignore = "needs a Python with tests/interop/requirements.txt, named by ROOMHUB_TEST_PYTHON"]
async fn an_sdk_agent_that_answers_at_once_is_heard_in_both_versions() {
    let stage = Stage::new().await;
    for (version, path) in [("1.0", "/"), ("0.3", "/rpc")] {
        let (_agent, url) = sdk_agent(&["--version", version, "--token", "sesame"]).await;
        let url = url + path;
        let locked_out = stage.seat(&["--a2a", &url]).await;
        let question = stage.ask("Grüße\n群れ").await;
        let ran = locked_out.ended().await;
        assert!(ran.code == Some(1) && ran.stderr.contains("check --header"), "{ran:?}");

        let mut bot = stage.seat(&["--a2a", &url, "--header", "authorization:  Bearer sesame"]).await;
        assert_eq!(stage.entry(bot.answered(question).await).await["text"], "echo: Grüße\n群れ");
        bot.terminate().await;
    }
}

#[tokio::test]
#[ignore = "needs a Python with tests/interop/requirements.txt, named by ROOMHUB_TEST_PYTHON"]
async fn an_sdk_agents_task_is_followed_to_its_end_in_both_versions() {
    let stage = Stage::new().await;
    for version in ["1.0", "0.3"] {
        let (mut agent, url) = sdk_agent(&["--version", version, "--task"]).await;
        let mut bot = stage.seat(&["--a2a", &url]).await;
        assert_eq!(stage.answer_to(&mut bot, "take your time").await, "echo: take your time");
        assert_eq!(stage.answer_to(&mut bot, "status").await, "Only a status.");
        bot.passed(stage.ask("fail").await, "`failed`. Out of ideas.").await;

        let context = stage.answer_to(&mut bot, "context").await;
        assert_eq!(stage.answer_to(&mut bot, "ask").await, "Which one?");
        bot.kill().await;
        let mut bot = stage.seat(&["--a2a", &url]).await;
        assert_eq!(stage.answer_to(&mut bot, "the red one").await, "continued: the red one");
        assert_eq!(stage.answer_to(&mut bot, "context").await, context);
        // The next agent knows nothing of this task.
        stage.answer_to(&mut bot, "ask").await;
        bot.kill().await;

        let mut bot = stage.seat(&["--a2a", &url, "--timeout", "3"]).await;
        let other = stage.room.add("member").await;
        bot.passed(stage.post(&other, "hang", json!({"group": {"mentions": [stage.bot]}})).await, "in 3 s").await;
        assert_eq!(agent.read().await, "cancelled");
        bot.kill().await;
    }
}

/// Seats the bot before `agent`, whose card is at the path that A2A had before 0.3.
async fn seat_before(agent: &mut Endpoint, stage: &Stage, flags: &[&str]) -> Seated {
    let url = agent.url.clone();
    let serve_card = async {
        agent.next().await.respond(404, &[], "").await;
        let request = agent.next().await;
        assert_eq!(request.line, "GET /.well-known/agent.json");
        request.respond(200, &[], &json!({"url": format!("{url}/rpc"), "protocolVersion": "0.2.6"}).to_string()).await;
    };
    let arguments = [&["--a2a", &url], flags].concat();
    tokio::join!(stage.seat(&arguments), serve_card).0
}

fn task(state: &str) -> String {
    let message = json!({"parts": [{"kind": "text", "text": state}]});
    json!({"result": {"kind": "task", "id": "t", "status": {"state": state, "message": message}}}).to_string()
}

#[tokio::test]
async fn a_message_is_repeated_only_when_it_was_not_taken_up() {
    let (stage, mut agent) = (Stage::new().await, Endpoint::new());
    std::fs::write(stage.note("headers"), "X-One: 1\r\n\r\nX-Two: a:b\r\n").unwrap();
    let mut bot =
        seat_before(&mut agent, &stage, &["--header", &format!("@{}", stage.note("headers").display())]).await;

    let question = stage.ask("hello").await;
    let (busy, since) = (agent.next().await, std::time::Instant::now());
    busy.respond(503, &["Retry-After: 1"], "").await;
    let send = agent.next().await;
    assert!(since.elapsed().as_secs() >= 1, "it did not wait as it was told to");
    assert_has(&json!(send.headers), json!({"x-one": "1", "x-two": "a:b", "a2a-version": "0.3"}));
    assert_eq!(send.json()["params"]["message"]["metadata"], Value::Null);
    send.respond(200, &[], &task("working")).await;
    drop(agent.next().await);
    let poll = agent.next().await;
    assert_has(&poll.json(), json!({"method": "tasks/get", "params": {"id": "t"}}));
    poll.respond(200, &[], &task("completed")).await;
    bot.answered(question).await;

    for (status, body, why) in [(500, "", "HTTP 500"), (200, "<html>", "not JSON"), (200, "[]", "neither")] {
        let question = stage.ask("hello").await;
        agent.next().await.respond(status, &[], body).await;
        bot.passed(question, why).await;
    }
    assert_eq!((stage.answers().await, agent.waiting()), (vec!["completed".into()], 0));
}

#[tokio::test]
async fn mistakes_in_the_set_up_are_named_at_the_start() {
    let (stage, closed) = (Stage::new().await, HeldPort::any());
    let fails = async |flags: &[&str], words| {
        stage.terminal.fails(&[&["agent", "workshop", "--as", "bot", "--a2a"], flags].concat(), words).await
    };
    let nowhere = format!("http://{}", closed.address());
    fails(&[&nowhere], "that the agent is running").await;
    fails(&[&stage.hub.url], "no agent card").await;
    assert!(!fails(&[&nowhere, "--header", "Bearer sesame"], "'Name: value'").await.contains("sesame"));

    let mut agent = Endpoint::new();
    let flags = [&format!("{}/card.json", agent.url), "--header", "X-Key: sesame"];
    let serve_card = async { agent.next().await.respond(200, &[], &json!({"url": nowhere}).to_string()).await };
    tokio::join!(fails(&flags, "add --endpoint"), serve_card);
}
