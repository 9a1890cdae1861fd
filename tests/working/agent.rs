//! `roomhub agent --work`.

use std::fs;

use serde_json::{Value, json};

use crate::checkout::{init, sh};
use crate::stage::{Seated, Stage};
use crate::support::{Program, assert_has, eventually, merged, python, text};

/// Notes its process and each run, and waits for the note "go".
const SLOW: &str =
    r#"echo $$ >"$NOTES/pid"; echo run >>"$NOTES/runs"; until [ -e "$NOTES/go" ]; do sleep 0.05; done; echo done"#;

struct Mission<'a>(&'a Stage, Value);

impl<'a> Mission<'a> {
    /// With one open package, p2.
    async fn start(stage: &'a Stage) -> Self {
        let created = stage.op("mission.create", json!({"plan": {"objective": "Ship", "side_effects": false}})).await;
        let mission = Self(stage, created["mission"].clone());
        mission.delegate("lexer", json!([])).await;
        mission
    }

    async fn op(&self, op: &str, arguments: Value) -> Value {
        self.0.op(&format!("mission.{op}"), merged(json!({"mission": self.1}), &arguments)).await
    }

    async fn delegate(&self, key: &str, capabilities: Value) {
        self.op("request", json!({"source": "p1", "kind": "DELEGATE", "key": key, "capabilities": capabilities})).await;
    }

    async fn package(&self, id: &str) -> Value {
        self.op("show", json!({"package": id})).await["package"].take()
    }
}

async fn worker(stage: &Stage, flags: &[&str], script: &str) -> Seated {
    stage.seat(&[&["--work"], flags, &["--", "sh", "-c", script]].concat()).await
}

/// Asserts what the agent does next, and gives the last of it.
async fn does(bot: &mut Seated, events: &[&str]) -> Value {
    let mut last = Value::Null;
    for event in events {
        last = bot.next().await;
        assert_eq!(last["event"], *event, "{last}");
    }
    last
}

async fn until_gone(pid: &str) {
    let state = || fs::read_to_string(format!("/proc/{}/stat", pid.trim())).unwrap_or(") Z".into());
    eventually("the program's end", async || state().contains(") Z")).await;
}

#[tokio::test]
async fn only_what_fits_is_claimed_and_a_bad_run_fails_its_package() {
    let stage = Stage::new().await;
    let script = r#"case "$(cat)" in
        *'"key":"lexer"'*) echo '{"result": 1, "artifacts": {"a": "b"}}';;
        *'"key":"crash"'*) echo secret >&2; exit 3;;
        *'"key":"huge"'*) head -c 20000 /dev/zero | tr '\0' x;;
        *'"key":"self"'*) echo '{"requests": [{"kind": "DELEGATE", "key": "self"}]}';;
        *'"key":"idle"'*) echo '{"requests": []}';;
        *) echo '{"fail": "not my line", "release": true}';;
    esac"#;
    let mut bot = worker(&stage, &["--capabilities", "rust"], script).await;
    let mission = Mission::start(&stage).await;
    does(&mut bot, &["claimed", "completed"]).await;
    assert_has(&mission.package("p2").await, json!({"result": 1, "artifacts": {"a": "b"}, "holder": stage.bot}));

    mission.delegate("too hard", json!(["haskell"])).await;
    let failures = [
        ("other", "not my line"),
        ("crash", "its own log"),
        ("huge", "bytes"),
        ("self", "do it here"),
        ("idle", "nothing"),
    ];
    for (key, why) in failures {
        mission.delegate(key, json!(["Rust"])).await;
        let failed = does(&mut bot, &["claimed", "failed"]).await;
        let package = mission.package(text(&failed["package"])).await;
        assert!(package["key"] == key && text(&package["note"]).contains(why), "{package}");
    }
    assert_has(&mission.package("p3").await, json!({"status": "open", "runs": 0}));
    assert_has(&mission.package("p4").await, json!({"status": "open", "runs": 1}));
    stage.op("close", json!({})).await;
    does(&mut bot, &["ended"]).await;
    assert_eq!(bot.ended().await.code, Some(0));
}

#[tokio::test]
async fn the_lease_is_renewed_and_a_cancelled_run_is_stopped() {
    let stage = Stage::new().await;
    let mission = Mission::start(&stage).await;
    let mut bot = worker(&stage, &["--lease", "15"], SLOW).await;
    does(&mut bot, &["claimed"]).await;
    let (pid, until) = (stage.noted("pid").await, mission.package("p2").await["lease_until"].as_u64());
    eventually("a renewal", async || mission.package("p2").await["lease_until"].as_u64() > until).await;
    mission.op("cancel", json!({"package": "p2"})).await;
    does(&mut bot, &["lost"]).await;
    until_gone(&pid).await;
}

#[tokio::test]
async fn a_package_that_is_taken_over_while_it_waits_is_not_run_before_its_answers() {
    let stage = Stage::new().await;
    let mission = Mission::start(&stage).await;
    mission.op("claim", json!({})).await;
    mission.op("request", json!({"source": "p2", "kind": "NEED_INFO", "key": "k", "capabilities": ["lore"]})).await;
    mission.op("intervene", json!({"package": "p2", "action": "release"})).await;
    mission.delegate("parser", json!([])).await;
    let mut bot = worker(&stage, &[], "echo done").await;
    assert_eq!(does(&mut bot, &["claimed", "claimed", "completed"]).await["package"], "p4");
    assert_has(&mission.package("p2").await, json!({"status": "waiting", "holder": stage.bot}));
}

#[tokio::test]
async fn a_run_that_ended_is_not_repeated_after_a_crash() {
    let mut stage = Stage::new().await;
    let id = Mission::start(&stage).await.1;
    let mut bot = worker(&stage, &[], SLOW).await;
    does(&mut bot, &["claimed"]).await;
    stage.noted("runs").await;
    stage.hub.kill().await;
    fs::write(stage.note("go"), "").unwrap();
    eventually("the journal", async || fs::read_to_string(stage.state_file()).is_ok_and(|it| it.contains("done")))
        .await;
    bot.kill().await;

    stage.hub.run().await;
    does(&mut worker(&stage, &[], SLOW).await, &["completed"]).await;
    assert_eq!(
        (&Mission(&stage, id).package("p2").await["result"], &*stage.noted("runs").await),
        (&json!("done"), "run\n")
    );
}

#[tokio::test]
#[ignore = "needs Git"]
async fn a_killed_run_is_resumed_only_in_an_unchanged_checkout() {
    let stage = Stage::new().await;
    let checkout = stage.terminal.state().parent().unwrap().to_owned();
    init(&checkout);
    let mission = Mission::start(&stage).await;
    for event in ["claimed", "resumed"] {
        let mut bot = worker(&stage, &[], SLOW).await;
        does(&mut bot, &[event]).await;
        let pid = stage.noted("pid").await;
        bot.kill().await;
        until_gone(&pid).await;
        fs::remove_file(stage.note("pid")).unwrap();
    }

    sh(&checkout, "echo half-done >src/a");
    fs::write(stage.note("go"), "").unwrap();
    let mut bot = worker(&stage, &[], SLOW).await;
    does(&mut bot, &["held_up"]).await;
    assert_has(&mission.package("p2").await, json!({"status": "intervention", "cause": "unproven"}));
    mission.op("intervene", json!({"package": "p2", "action": "resume"})).await;
    does(&mut bot, &["resumed", "completed"]).await;
}

#[tokio::test]
#[ignore = "needs a Python with tests/interop/requirements.txt, named by ROOMHUB_TEST_PYTHON"]
async fn an_a2a_agent_is_given_the_capsule() {
    let stage = Stage::new().await;
    let mut agent = Program::start(python("tests/agents/a2a_server.py").args(["--version", "1.0", "--task"]));
    let mut bot = stage.seat(&["--work", "--a2a", &agent.read().await]).await;
    let mission = Mission::start(&stage).await;
    does(&mut bot, &["claimed", "completed"]).await;
    let echoed = mission.package("p2").await;
    let capsule: Value = text(&echoed["result"]).strip_prefix("echo: ").unwrap().parse().unwrap();
    assert_eq!((&capsule["plan"]["objective"], &capsule["package"]["key"]), (&json!("Ship"), &json!("lexer")));
}
