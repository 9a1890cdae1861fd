//! The ways in and out of a room, for a person with only a browser.

use serde_json::json;

use crate::chromium::{Browser, invite_link};
use crate::support::*;

#[tokio::test]
async fn a_page_runs_only_the_hubs_scripts_and_each_of_them_is_served() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let page = fetch(client().get(&room.url).header("accept", "text/html")).await;
    let policy = page.header("content-security-policy");
    assert!(policy.starts_with("default-src 'none'; script-src 'self';") && !policy.contains("unsafe"), "{policy}");

    for folder in ["", "protocol/"] {
        let files = std::fs::read_dir(format!("{}/src/gateway/pages/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        for name in files.map(|file| file.unwrap().file_name().into_string().unwrap()) {
            let status = get(&format!("{}/assets/{folder}{name}", hub.url)).await.status;
            assert_eq!(status, if name.ends_with(".rs") || name == "protocol" { 404 } else { 200 }, "{name}");
        }
    }
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright"]
async fn an_invite_joins_with_a_key_that_stays_and_the_member_gets_back_in() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let (link, mut browser) = (invite_link(&hub, &room).await, Browser::start());
    browser.open(&room.url).await;
    browser.sees("#door", "Ask one of its admins").await;
    browser.join(&link, &"é".repeat(65)).await;
    browser.sees("#notice", "Shorten the name").await;
    browser.open(&link).await;
    browser.counts("#join", 1).await;
    browser.look("invite").await;
    assert_eq!(get(&link).await.status, 200, "looking spends nothing");

    browser.join(&link, "  guest ").await;
    browser.say("hello").await;
    assert_eq!(browser.evaluate("location.href").await, room.url);
    assert_eq!(get(&link).await.status, 404);
    let export = "import('/assets/storage.js').then((kept) => kept.recall('identity'))
        .then((me) => crypto.subtle.exportKey('pkcs8', me.privateKey)).catch((error) => error.name)";
    assert_eq!(browser.evaluate(export).await, "InvalidAccessError");

    let unspent = invite_link(&hub, &room).await;
    for (way_back, words) in [(&room.url, "by the URL"), (&link, "by the spent link"), (&unspent, "by a new link")] {
        browser.open(way_back).await;
        browser.sees("#log", "hello").await;
        browser.say(words).await;
        assert_eq!(browser.evaluate("location.href").await, room.url);
    }
    assert_eq!(get(&unspent).await.status, 200);
    let roster = room.roster().await;
    assert!(each(&roster, "name").as_array().unwrap().contains(&json!("guest")) && roster[2].is_null(), "{roster}");

    browser.click("#leave").await;
    browser.sees("#banner", "You left this room").await;
    browser.join(&unspent, "guest").await;
    browser.say("back again").await;
    assert_eq!(browser.texts("#log .text").await, json!(["back again"]));
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright"]
async fn a_request_waits_through_a_reload_and_a_ban_ends_it_all() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"policy": {"join": "request"}})).await;
    let mut browser = Browser::start();
    browser.join(&room.url, "guest").await;
    browser.sees("#notice", "You have asked to join").await;
    browser.open(&room.url).await;
    browser.sees("#notice", "You have asked to join").await;

    let did = room.owner.op(&room, "requests", json!({})).await.unwrap()["items"][0]["did"].take();
    room.owner.op(&room, "approve", json!({"did": did})).await.unwrap();
    browser.say("thanks").await;
    room.owner.op(&room, "kick", json!({"did": did, "ban": true})).await.unwrap();
    browser.sees("#banner", "You were removed and banned").await;
    browser.counts("#composer", 0).await;
    browser.join(&room.url, "guest").await;
    browser.sees("#notice", "You are banned").await;
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright"]
async fn a_page_that_cannot_join_says_why() {
    let hub = Hub::start().await;
    let (secret, open) = (hub.room(json!({"preset": "secret"})).await, hub.room(json!({"preset": "public"})).await);
    let mut browser = Browser::start();
    browser.open(&invite_link(&hub, &secret).await).await;
    browser.sees("#notice", "member-only").await;
    assert_eq!(browser.evaluate("document.querySelectorAll('script, form').length").await, 0);

    browser.open(&open.url.replace("127.0.0.1", "insecure.test")).await;
    browser.sees("#notice", "plain HTTP").await;
    browser.counts("#join", 0).await;
    browser.look("insecure").await;

    browser.open(&format!("{}/i/{}", hub.url, "0".repeat(32))).await;
    browser.sees("#door", "ask for a new one").await;

    browser.prepare("const now = Date.now; Date.now = () => now() + 600_000").await;
    browser.join(&open.url, "guest").await;
    browser.sees("#notice", "clock").await;
}
