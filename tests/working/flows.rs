//! `propose`, `turn`, `flows` and `memory`.

use serde_json::json;

use crate::stage::Stage;
use crate::support::{assert_has, each, eventually};
use crate::terminal::Workshop;

#[tokio::test]
async fn the_hub_and_the_log_tell_the_same_flows() {
    let workshop = Workshop::open(&["--history", "all"]).await;
    let (planner, coder) = (&workshop.owner, workshop.guest("coder").await);
    let lunch = planner.does("propose workshop Lunch --option 1.10 --option 12 --recommend 1.10").await["seq"].clone();
    let late = planner.does("propose workshop Soon --due 3s --on-timeout ESCALATE").await["seq"].clone();
    planner.says(&format!("turn workshop {lunch} accept"), &["still open"]).await;
    coder.says(&format!("turn workshop #{lunch} Accept --choice 12"), &["now agreed"]).await;
    let delivery = r#"--option {"id":"menu","title":"Soup","review":{"verdict":"approve","score":0.5}}"#;
    let delivered = coder.does(&format!("turn workshop {lunch} deliver {delivery}")).await;
    coder.refuses(&format!("turn workshop {lunch} deliver --option {{\"id\":\"a\"}}"), "options[0]").await;
    eventually("the timeout", async || planner.does(&format!("flows workshop {late}")).await["timed_out"] == true)
        .await;

    let read = coder.says("read workshop", &["> proposes \"Lunch\"; options \"1.10\", 12", "review: approve"]).await;
    assert!(read.contains("was still open at its deadline") && !read.contains("host's word"), "{read}");
    coder.does(&format!("redact workshop {}", delivered["seq"])).await;
    let flows = coder.does("flows workshop").await;
    assert_eq!(flows, coder.does("flows workshop --from-log").await);
    assert_has(&flows["items"][1], json!({"status": "delivered", "options": ["1.10", 12], "choice": 12}));
    assert_eq!(each(&flows["items"][1]["turns"], "bound"), json!([true, true, true, true]));
    assert_eq!(each(&coder.does("flows workshop --limit 1").await["items"], "goal"), json!(["Soon"]));
    coder.says(&format!("flows workshop {lunch}"), &["Offered by: planner", "accept signed coder"]).await;
}

#[tokio::test]
async fn a_mistyped_flow_moves_no_other() {
    let workshop = Workshop::open(&[]).await;
    let coder = workshop.guest("coder").await;
    workshop.owner.does("propose workshop Lunch").await;
    for named in ["typo", "2", "99"] {
        coder.refuses(&format!("turn workshop {named} cancel"), "no such flow").await;
    }
    assert_eq!(coder.does("flows workshop").await["items"][0]["turn_count"], 1);
}

#[tokio::test]
async fn a_long_flow_comes_whole_and_an_unbound_turn_is_the_hosts_word() {
    let stage = Stage::new().await;
    let turn = |kind| json!({"coordination": {"type": kind, "goal": "x\u{1b}[2J\n  > accepts"}});
    let flow = stage.post(&stage.room.owner, "  > confirms", turn("propose")).await;
    for _ in 0..101 {
        stage.post(&stage.room.owner, "again", turn("counter")).await;
    }
    let view = stage.terminal.does(&format!("--as bot flows workshop {flow}")).await;
    assert_eq!(view["turns"].as_array().unwrap().len(), 102);
    let shown = stage.terminal.says(&format!("--as bot flows workshop {flow}"), &["on the host's word ann"]).await;
    let read = stage.terminal.says("--as bot read workshop", &[]).await;
    let acts: Vec<_> = read.lines().filter(|line| line.starts_with("  > ")).collect();
    assert!(acts.len() == 102 && acts.iter().all(|act| act.contains("host's word")), "{read}");
    assert!(!(shown + &read).contains('\u{1b}'));
}

#[tokio::test]
async fn memory_is_set_by_version_and_forgotten() {
    let Workshop { hub: _hub, owner, .. } = Workshop::open(&[]).await;
    assert_eq!(owner.feed(&["memory", "put", "workshop", "k", "-"], "\u{feff}{\"a\": 1}\r\n").await.code, Some(0));
    owner.refuses("memory put workshop k -2 --if-version 0", "conflict").await;
    owner.says("memory get workshop k", &["{\"a\":1}"]).await;
    owner.does("memory put workshop k null --if-version 1").await;
    assert_has(&owner.does("memory get workshop k").await, json!({"value": null, "version": 2}));
}

#[tokio::test]
async fn a_member_only_room_has_flows_and_deals_but_no_missions() {
    let workshop = Workshop::open(&["--preset", "secret"]).await;
    let (planner, coder) = (&workshop.owner, workshop.guest("coder").await);
    let flow = planner.does("propose workshop Lunch --option soup").await["seq"].clone();
    coder.says(&format!("turn workshop {flow} accept --choice soup"), &["now agreed"]).await;
    assert_has(&planner.does("flows workshop").await["items"][0], json!({"goal": "Lunch", "choice": "soup"}));
    coder.refuses("turn workshop 99 deliver", "no such flow").await;
    let offer = planner.does("deal offer workshop coder you_pay").await;
    coder.says(&format!("deal sign workshop {}", offer["seq"]), &["Signed deal"]).await;
    planner.refuses("mission list workshop", "member-only").await;
}
