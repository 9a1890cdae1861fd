//! `roomhub deal`.

use std::os::unix::fs::PermissionsExt as _;

use roomhub_protocol::work::deal::{Receipt, Terms};
use serde_json::json;

use crate::stage::Stage;
use crate::support::{assert_has, text};
use crate::terminal::{Terminal, Workshop};

#[tokio::test]
async fn terms_are_hidden_from_the_room_and_proven_without_it() {
    let mut workshop = Workshop::open(&[]).await;
    let (seller, bystander) = (workshop.guest("seller").await, workshop.guest("bystander").await);
    let buyer = &workshop.owner;
    buyer.refuses("deal offer workshop seller {\"price\":1.5}", "in cents").await;
    buyer.refuses("deal offer workshop planner gift", "must differ").await;
    let offer = buyer.does("deal offer workshop seller {\"price\":\"nine-crowns\"}").await;
    let (seq, hash) = (&offer["seq"], text(&offer["receipt"]["termsHash"]));
    let unsigned =
        Terminal::new().feed(&["deal", "verify"], buyer.says(&format!("deal reveal {hash}"), &[]).await).await;
    assert!(unsigned.code == Some(1) && unsigned.stderr.contains("only an offer"), "{unsigned:?}");
    buyer.refuses(&format!("deal offer workshop seller paid --completes {hash}"), "both have signed").await;

    bystander.says(&format!("deal show workshop {seq}"), &["are sealed"]).await;
    bystander.refuses(&format!("deal sign workshop {seq}"), "are sealed").await;
    buyer.refuses(&format!("deal sign workshop {seq}"), "only they can sign").await;
    seller.says(&format!("deal show workshop {seq}"), &["nine-crowns", "Party A: planner"]).await;
    let signed = seller.does(&format!("deal sign workshop {seq}")).await;
    buyer.says("read workshop", &["is offered by planner to seller", "signed by both planner and seller"]).await;
    let log = bystander.ok(&["read", "workshop", "--json"]).await;
    assert!(
        log.contains("\"deal_verified\":true") && !log.contains("nine-crowns") && !log.contains(text(&offer["salt"]))
    );

    seller.does(&format!("redact workshop {}", signed["seq"])).await;
    let done = seller.does(&format!("deal offer workshop planner shipped --open --completes {}", &hash[..6])).await;
    assert_has(&done["receipt"], json!({"type": "completion", "ref": format!("deal:{hash}")}));
    seller.does(&format!("deal reveal {hash} --in workshop")).await;
    bystander.says("read workshop", &["terms \"shipped\"", "nine-crowns"]).await;

    workshop.hub.kill().await;
    let proof = buyer.says(&format!("deal reveal deal:{}", hash.to_uppercase()), &[]).await;
    let judge = Terminal::new();
    assert!(judge.feed(&["deal", "verify"], &proof).await.stdout.contains("Both parties signed"));
    for (honest, forged) in [("nine-crowns", "one-crown"), ("agreement", "gift")] {
        assert_eq!(judge.feed(&["deal", "verify"], proof.replace(honest, forged)).await.code, Some(6));
    }
    assert!(!judge.state().exists());
    let kept = std::fs::read_dir(buyer.state().join("deals")).unwrap().next().unwrap().unwrap();
    assert_eq!(kept.metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[tokio::test]
async fn an_offer_is_kept_before_it_is_sent() {
    let mut stage = Stage::new().await;
    stage.hub.kill().await;
    stage.terminal.refuses(&format!("--as bot deal offer workshop {} barter", stage.room.owner.did), "").await;
    stage.terminal.says("--as bot deal list", &["party A", "\"barter\""]).await;
}

#[tokio::test]
async fn terms_that_are_not_those_of_the_hash_are_never_signed() {
    let stage = Stage::new().await;
    let (ann, bot) = (&stage.room.owner, stage.bot.parse().unwrap());
    let real = Terms::new(json!("you pay"));
    let shown = Terms { terms: json!("I pay"), ..real.clone() };
    let receipt = Receipt::offer(&ann.key, bot, "agreement".into(), &real, (None, None), 0).unwrap();
    let open = json!({"kind": "offer", "receipt": receipt, "terms": shown.terms, "salt": shown.salt});
    let sealed = json!({"kind": "offer", "receipt": receipt, "sealed": shown.seal(&ann.key, bot).unwrap()});
    for deal in [open, sealed] {
        let seq = stage.post(ann, "a bargain", json!({"deal": deal})).await;
        stage.terminal.exits(6, &["--as", "bot", "deal", "sign", "workshop", &seq.to_string()], "do not hash").await;
    }
    let read = stage.terminal.says("--as bot read workshop", &["> not a deal"]).await;
    assert!(!read.contains("I pay") && stage.answers().await.is_empty());

    let seq = stage.post(ann, "terms by mail", json!({"deal": {"kind": "offer", "receipt": receipt}})).await;
    let sign = format!("--as bot deal sign workshop {seq}");
    stage.terminal.refuses(&sign, "without its terms").await;
    stage.terminal.refuses(&format!("{sign} --terms I_pay --salt {}", real.salt), "do not hash").await;
    stage.terminal.says(&format!("{sign} --terms you_pay --salt {}", real.salt), &["Signed deal"]).await;
}
