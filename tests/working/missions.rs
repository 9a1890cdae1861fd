//! `roomhub mission`, and the same work through MCP.

use serde_json::json;

use crate::stage::Stage;
use crate::support::{assert_has, python, text};
use crate::terminal::{Ran, Workshop, spawn};

#[tokio::test]
async fn a_mission_is_worked_and_overseen_by_commands() {
    let workshop = Workshop::open(&[]).await;
    let (lead, coder) = (&workshop.owner, workshop.guest("coder").await);
    lead.refuses("mission create workshop x --state a=1 --state a=2", "given twice").await;
    let created = lead.does("mission create workshop Ship\u{1b}[2J --state version=1.10 --scope parser").await;
    let m = format!("workshop {}", text(&created["mission"]));
    lead.says(&format!("mission request {m} p1 need-info version"), &["via state: \"1.10\""]).await;
    let delegate = format!("mission request {m} p1 delegate lexer --capabilities rust,_git --detail fast");
    lead.says(&delegate, &["waits for p2", "no other member's profile fits"]).await;
    coder.says(&format!("mission claim {m}"), &["No open package"]).await;
    coder.says(&format!("mission show {m}"), &["No other member's profile fits p2"]).await;
    coder.does("profile workshop --capabilities Rust,git").await;
    coder.says(&format!("mission claim {m} --lease 900"), &["Claimed: p2", "DELEGATE \"lexer\"", "\"fast\""]).await;
    coder.says(&format!("mission renew {m} p2"), &["Renewed until"]).await;

    let change = coder.does(&format!("mission request {m} p2 NEED-INFO version --scope everything")).await;
    let request = text(&change["request"]);
    coder.says(&format!("mission resume {m} p2"), &["still open"]).await;
    let tree =
        ["p1 waiting, planner", "└─ DELEGATE \"lexer\": p2 waiting, coder", "{\"scope\":\"everything\"}", request];
    assert!(!lead.says(&format!("mission show {m}"), &tree).await.contains('\u{1b}'));
    lead.says(&format!("mission review {m} {request} Reject --note too_much"), &["rejected", "too much"]).await;
    coder.says(&format!("mission show {m} {request}"), &["by coder in p2"]).await;
    coder.says(&format!("mission resume {m} p2"), &["an admin has to intervene"]).await;
    lead.says(&format!("mission show {m}"), &["p2 is stopped"]).await;
    lead.says(&format!("mission intervene {m} p2 resume"), &["working"]).await;
    coder.says(&format!("mission resume {m} p2"), &["Resumed.", "rejected, \"too much\""]).await;

    let receipt = coder.does(&format!("mission complete {m} P2 done --artifact tokens=[1,2]")).await;
    assert_has(&receipt["receipt"], json!({"package": "p2", "by": coder.did().await}));
    lead.says(&format!("mission show {m} p1"), &["via package (p2): \"done\"", "\"tokens\" = [1,2]"]).await;
    lead.says(&format!("mission fail {m} p1 --note enough"), &["failed"]).await;
    lead.says("read workshop", &["coder claimed p2 for 900 s", "coder completed p2", "gave up on p1: \"enough\""])
        .await;

    let offered = lead.does("mission create workshop Again --offer").await;
    let m = format!("workshop {}", text(&offered["mission"]));
    coder.says(&format!("mission claim {m}"), &["the whole mission"]).await;
    lead.says("mission list workshop --active", &["active 0/1 0 0 Again"]).await;
    lead.says(&format!("mission cancel {m}"), &["p1: cancelled"]).await;
    assert_eq!(lead.does("mission list workshop --active").await, json!({"items": []}));
}

#[tokio::test]
#[ignore = "needs Git, and a Python with tests/agents/requirements.txt, named by ROOMHUB_TEST_PYTHON"]
async fn two_official_mcp_clients_agree_sign_and_finish_a_mission() {
    let stage = Stage::empty().await;
    let (admin, home) = (stage.op("invite", json!({"role": "admin"})).await, stage.terminal.state());
    crate::checkout::init(home.parent().unwrap());
    let mut clients = python("tests/working/mcp_work.py");
    clients
        .args([env!("CARGO_BIN_EXE_roomhub"), text(&admin["link"]), &stage.link().await])
        .arg(home.parent().unwrap());
    let ran = Ran::of(spawn(&mut clients)).await;
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    assert_eq!(stage.op("mission.list", json!({})).await["items"][0]["status"], "completed");
    assert_eq!(stage.op("flows", json!({})).await["items"][0]["status"], "agreed");
    stage.terminal.says("--as lead deal list", &["both"]).await;
}
