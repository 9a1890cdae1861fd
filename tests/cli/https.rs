//! A member's commands over HTTPS and WSS.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use crate::support::{Expect as _, Member, Session, Tls, assert_has, text};
use crate::terminal::{Ran, Tail, Terminal};

fn trusting(tls: &Tls) -> Terminal {
    Terminal::new().with("SSL_CERT_FILE", tls.authority().display())
}

async fn owner_invite(tls: &Tls) -> String {
    text(&tls.hub.admin.post("/v1/rooms", json!({"name": "workshop"})).await.json(201)["owner_invite"]).into()
}

#[tokio::test]
#[ignore = "needs HAProxy and OpenSSL"]
async fn a_member_posts_reads_and_follows_through_a_tls_proxy_and_a_restart() {
    let mut tls = Tls::start().await;
    let (owner, link) = (trusting(&tls).with("ROOMHUB_RETRY_SECONDS", 60), owner_invite(&tls).await);
    assert!(link.starts_with("https://localhost:"), "{link}");
    owner.ok(&["join", &link, "--name", "planner"]).await;
    let mut tail = owner.tail();
    assert_has(&tail.next().await.unwrap(), json!({"kind": "joined"}));

    tls.hub.restart().await;
    // Enough for `read` to go on through a subscription.
    let long = "x".repeat(60_000);
    for seq in 3..=16 {
        owner.ok(&["send", "workshop", &long]).await;
        assert_has(&tail.next().await.unwrap(), json!({"seq": seq, "text": long}));
    }
    assert_eq!(owner.ok(&["read", "workshop", "--after", "2"]).await.lines().count(), 14);

    let invite = owner.ok(&["invite", "workshop"]).await;
    let mut bot = Tail::of(owner.start(&["agent", &invite, "--as", "bot", "--json", "--", "echo", "here"]));
    assert_eq!(bot.next().await.unwrap()["event"], "listening");
    owner.ok(&["send", "workshop", "@bot there?"]).await;
    assert_eq!(bot.next().await.unwrap()["event"], "answered");
}

#[tokio::test]
#[ignore = "needs HAProxy and OpenSSL"]
async fn what_is_wrong_with_tls_is_said_at_once() {
    let tls = Tls::start().await;
    let link = owner_invite(&tls).await;
    let to_the_plain_port = format!("https://{}/i/code", tls.behind.address());
    let cases = [
        (Terminal::new(), &link, "name that one's PEM file in SSL_CERT_FILE"),
        (trusting(&tls), &link.replace("localhost", "127.0.0.1"), "not valid for name"),
        (trusting(&tls), &to_the_plain_port, "does not speak TLS"),
    ];
    for (terminal, link, words) in cases {
        // Retrying for that long would outlast the test.
        terminal.exits(1, &["join", link, "--retry-seconds", "300"], words).await;
    }
    Terminal::new().fails(&["agent", &link, "--as", "bot", "--a2a", &tls.hub.url, "--json"], "SSL_CERT_FILE").await;
}

#[tokio::test]
#[ignore = "needs HAProxy and OpenSSL"]
async fn subscriptions_and_long_reads_that_a_proxy_cuts_resume_with_nothing_lost() {
    let tls = Tls::with(2, &["--login-timeout-seconds", "600"]).await;
    let owner = trusting(&tls).with("ROOMHUB_RETRY_SECONDS", 60);
    owner.ok(&["join", &owner_invite(&tls).await]).await;
    let reader = trusting(&tls).with("ROOMHUB_RETRY_SECONDS", 60);
    reader.ok(&["join", owner.ok(&["invite", "workshop"]).await.trim()]).await;
    reader.ok(&["read", "workshop"]).await;
    let mut tail = owner.tail();
    while tail.next().await.unwrap()["seq"] != 3 {}

    let mut silent = Session::try_connect(&format!("http://{}", tls.proxy.plain.address())).await;

    // Longer than the proxy waits, and nothing comes.
    assert_eq!(reader.json_lines(&["read", "workshop", "--wait", "5"]).await, json!([]));
    for text in ["first", "second"] {
        let waiting = reader.start(&["read", "workshop", "--wait", "60"]);
        sleep(Duration::from_millis(2500)).await;
        owner.ok(&["send", "workshop", text]).await;
        assert!(Ran::of(waiting).await.stdout.contains(text));
        assert_has(&tail.next().await.unwrap(), json!({"text": text}));
    }
    // The hub itself would say why it closes.
    if let Some(silent) = &mut silent {
        assert_eq!(silent.closed().await, None, "the proxy does cut what is silent");
    }
}

#[tokio::test]
#[ignore = "needs HAProxy and OpenSSL"]
async fn pings_keep_a_silent_connection_open() {
    let tls = Tls::with(8, &["--ping-seconds", "1"]).await;
    let mut session = through_the_proxy(&tls).await;
    sleep(Duration::from_secs(10)).await;
    session.call("nonsense", json!({})).await.refused("unknown_method");
}

/// A logged-in WebSocket that neither pings nor reconnects.
async fn through_the_proxy(tls: &Tls) -> Session {
    let mut session = Session::connect(&format!("http://{}", tls.proxy.plain.address())).await;
    session.call("session/auth", session.login(&Member::new(), &tls.hub.url)).await.unwrap();
    session
}
