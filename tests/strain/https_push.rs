//! Pushes to an endpoint behind HAProxy with TLS.

use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs HAProxy and OpenSSL"]
async fn a_push_goes_over_https_only_to_a_certificate_that_the_hub_trusts() {
    let endpoint = Endpoint::new();
    let proxy = TlsProxy::to(endpoint.address, 120).await;
    let mut hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let mut agent = Agent { room: room.clone(), member: room.add("member").await, endpoint };
    let route = json!({"route": {"url": format!("{}/a2a", proxy.url), "token": "for-this-endpoint"}});
    agent.member.op(&room, "route", route).await.unwrap();
    room.owner.post(&room, "first").await.unwrap();
    eventually("the handshake to fail", async || agent.status().await.to_string().contains("TLS")).await;
    assert_eq!(agent.endpoint.waiting(), 0);

    hub.set_env("SSL_CERT_FILE", proxy.authority().display());
    hub.restart().await;
    room.owner.post(&room, "second").await.unwrap();
    let push = agent.endpoint.next().await;
    assert_eq!((&*push.line, &*push.headers["authorization"]), ("POST /a2a", "Bearer for-this-endpoint"));
    assert_eq!(text_of(&push.message(&room, &agent.member)), "first");
    push.accept().await;
    assert_eq!(agent.take().await, "second");
}
