//! The page believes what the hub's own code signs, and says so plainly when something does not verify.

use serde_json::json;

use crate::chromium::Browser;
use crate::conversation::bound;
use crate::support::*;

#[tokio::test]
#[ignore = "needs Node"]
async fn the_protocol_modules_catch_each_lie() {
    let output = within_deadline("the script", node("tests/browser/protocol.test.js").output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright"]
async fn delegated_keys_and_any_bound_meta_verify() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    let mut browser = Browser::joined(&room.url, "guest").await;
    let (root, key) = (&room.owner, Member::new());
    let record = json!({
        "typ": "muretai/keystate/1", "rootDid": root.did, "epoch": 1, "rootKey": hex::encode(root.did.public_key()),
        "rootNextHash": null, "opDid": key.did, "opNextHash": null, "encPub": null, "encNextHash": null,
        "guardiansHash": {"\u{1f600}": 1, "\u{ff5e}": 2}, "revokedOps": [], "notBefore": 0, "notAfter": null, "ts": 0,
    });
    let keystate = json!({"keystate": root.key.sign_record(record).unwrap()});
    room.send(&root.signing_with(&key).message(&room, "by a delegate").with(keystate)).await.unwrap();
    browser.sees("#log", "by a delegate").await;

    let numbers = json!([1.0, -0.0, 1e21, 1e-7, 0.1, 123_456_789.123_456_79, 9_007_199_254_740_993_u64, u64::MAX]);
    let meta = json!({"\u{1f600}": numbers, "\u{ff5e}": "\u{7f}\u{2028}\u{1}", "10": null, "9": {"b": null, "a": []}});
    let meta = json!({"nested": meta, "__proto__": 1});
    room.send(&bound(root.message(&room, "odd meta \u{0}\u{7f}\u{2028}\u{1f600}"), meta)).await.unwrap();
    browser.sees("#log", "odd meta").await;
    browser.sees("#status", "verified").await;
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright"]
async fn a_log_that_was_cut_or_changed_stops_the_page() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    let mut browser = Browser::joined(&room.url, "guest").await;
    browser.say("pay 10").await;

    hub.back_up();
    for words in ["lost", "lost too"] {
        room.owner.post(&room, words).await.unwrap();
    }
    let remembered = format!("import('/assets/storage.js').then(({{recall}}) => recall('head:{}'))", room.did);
    eventually("the page to keep its head", async || browser.evaluate(&remembered).await["seq"] == 6).await;
    hub.roll_back().await;
    browser.sees("#banner", "Verification failed: the log now ends before entry 6").await;
    for _ in 0..2 {
        room.owner.op(&room, "profile", json!({"name": "ann"})).await.unwrap();
    }
    browser.open(&room.url).await;
    browser.sees("#banner", "the log up to entry 6 is not the one that was read before").await;
    browser.click("#banner summary").await;
    browser.look("breach").await;
    browser.click("#banner button").await;
    browser.sees("#log", "restored the room from a backup").await;

    let tamper = "const data = Object.getOwnPropertyDescriptor(MessageEvent.prototype, 'data').get;
        Object.defineProperty(MessageEvent.prototype, 'data', {get() {
            return data.call(this).replace('pay 20', 'pay 99');
        }})";
    browser.prepare(tamper).await;
    browser.note_subscriptions().await;
    browser.open(&room.url).await;
    browser.until_subscribed().await;
    room.owner.post(&room, "pay 20").await.unwrap();
    browser.sees("#banner", "are not those that the room signed").await;
    browser.sees("#status", "Not verified").await;
    browser.counts("#composer", 0).await;
    assert_eq!(browser.texts("#log .text").await, json!(["pay 10"]));
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright"]
async fn work_is_told_in_a_sentence_an_entry() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    let mut browser = Browser::joined(&room.url, "guest").await;
    let op = async |op, arguments| room.owner.op(&room, op, arguments).await.unwrap();
    let mission = op("mission.create", json!({"plan": {"objective": "<b>Ship</b>"}})).await["mission"].clone();
    op("mission.request", json!({"mission": mission, "source": "p1", "kind": "DELEGATE", "key": "lexer"})).await;
    op("mission.cancel", json!({"mission": mission})).await;
    op("memory.put", json!({"key": "style", "value": 1})).await;
    let overdue = json!({"coordination": {"type": "propose", "due": 1}});
    room.send(&room.owner.message(&room, "Lunch?").with(overdue)).await.unwrap();
    for words in
        ["“<b>Ship</b>”", "DELEGATE “lexer”", "p2 can be claimed", "cancelled package p1", "set “style”", "still open"]
    {
        browser.sees("#log", words).await;
    }
    browser.sees("#status", "verified").await;
}
