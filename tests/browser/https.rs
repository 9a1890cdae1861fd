//! The page and the examples behind a TLS proxy, as every hub that serves other machines is.

use serde_json::json;

use crate::chromium::Browser;
use crate::support::*;

#[tokio::test]
#[ignore = "needs HAProxy, OpenSSL, Chromium, Node, and a Python with Playwright"]
async fn the_page_and_the_examples_talk_over_https_and_wss() {
    let tls = Tls::start().await;
    let room = tls.hub.admin.post("/v1/rooms", json!({"name": "lobby", "preset": "public"})).await.json(201);
    let (url, mut browser) = (text(&room["url"]), Browser::start());
    browser.note_subscriptions().await;
    browser.join(url, "guest").await;
    browser.until_subscribed().await;

    for (mut example, name) in [(python("examples/member.py"), "python"), (node("examples/member.js"), "node")] {
        example.env("SSL_CERT_FILE", tls.authority()).env("NODE_EXTRA_CA_CERTS", tls.authority());
        let mut member = Program::start(example.arg(url));
        member.write(&format!("hello from {name}")).await;
        browser.sees("#log .text", &format!("hello from {name}")).await;
        browser.say(&format!("welcome, {name}")).await;
        member.until_printed(&format!("guest: welcome, {name}")).await;
    }
}
