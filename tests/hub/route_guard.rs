//! Routes are strangers' URLs. Every address here is a loopback endpoint of the test's own.

use std::net::Ipv6Addr;

use serde_json::json;
use tokio::io::AsyncWriteExt as _;

use crate::support::*;

#[tokio::test]
async fn an_address_that_is_not_public_is_refused_however_it_is_spelt() {
    let endpoint = Endpoint::new();
    let port = endpoint.address.port();
    // `localhost` may mean this one too.
    let _on_ipv6 = std::net::TcpListener::bind((Ipv6Addr::LOCALHOST, port));
    for flags in [&[][..], &["--allow-route-net", "127.0.0.2/32"]] {
        let hub = Hub::with(flags).await;
        let room = hub.room(json!({})).await;
        for host in ["127.0.0.1", "localhost", "LOCALHOST", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]"] {
            let url = format!("http://{host}:{port}");
            for route in [json!({"url": url}), json!({"relay": url, "enc_pub": room.owner.key.enc_pub()})] {
                let answer = room.owner.op(&room, "route", json!({"route": route})).await;
                assert_eq!(answer.reason(), "route_refused", "{route}");
            }
        }

        let (guest, invite) = (Member::new(), room.invite(json!({})).await);
        let with_route = json!({"invite": invite, "route": {"url": endpoint.url}});
        guest.op(&room, "join", with_route).await.refused("route_refused");
        guest.op(&room, "route", json!({"route": {"url": endpoint.url}})).await.refused("not_a_member");
        guest.op(&room, "join", json!({"invite": invite})).await.expect("the refusal spent no use");
    }
    assert_eq!(endpoint.waiting(), 0);
}

#[tokio::test]
async fn a_route_must_be_well_formed() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let (room, endpoint) = (hub.room(json!({})).await, Endpoint::new());
    for route in [
        json!({}),
        json!({"url": endpoint.url.replace("http", "ftp")}),
        json!({"url": endpoint.url.replace("://", "://name:password@")}),
        json!({"url": endpoint.url, "token": "two\r\nlines"}),
        json!({"relay": endpoint.url}),
        json!({"relay": endpoint.url, "enc_pub": "00".repeat(32)}),
    ] {
        let answer = room.owner.op(&room, "route", json!({"route": route})).await;
        assert_eq!(answer.map_err(|error| error["code"].clone()), Err(json!(-32602)), "{route}");
    }
}

#[tokio::test]
async fn the_address_is_checked_again_at_each_connection() {
    let mut hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let (by_address, by_name) = (Agent::join(&room).await, Agent::join(&room).await);
    let _on_ipv6 = std::net::TcpListener::bind((Ipv6Addr::LOCALHOST, by_name.endpoint.address.port()));
    let named = json!({"route": {"url": by_name.endpoint.url.replace("127.0.0.1", "localhost")}});
    by_name.member.op(&room, "route", named).await.unwrap();

    hub.flags.clear();
    hub.restart().await;
    room.owner.post(&room, "no longer allowed").await.unwrap();
    for agent in [by_address, by_name] {
        eventually("the push to fail", async || agent.status().await["last_error"].is_string()).await;
        assert_eq!((&agent.status().await["lag"], agent.endpoint.waiting()), (&json!(1), 0));
    }
}

#[tokio::test]
async fn neither_a_redirect_nor_a_proxy_variable_is_followed() {
    let elsewhere = Endpoint::new();
    let mut hub = Hub::stopped(&ALLOW_LOOPBACK).await;
    for variable in ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"] {
        hub.set_env(variable, &elsewhere.url);
    }
    for variable in ["no_proxy", "NO_PROXY"] {
        hub.set_env(variable, "");
    }
    hub.run().await;
    let room = hub.room(json!({})).await;
    let mut agent = Agent::join(&room).await;
    room.owner.post(&room, "hello").await.unwrap();
    agent.endpoint.next().await.respond(307, &[&format!("Location: {}", elsewhere.url)], "").await;
    assert_eq!((agent.take().await.as_str(), elsewhere.waiting()), ("hello", 0));
}

#[tokio::test]
async fn a_configured_proxy_is_used() {
    let mut proxy = Endpoint::new();
    let hub = Hub::with(&[&ALLOW_LOOPBACK[..], &["--push-proxy", &proxy.url]].concat()).await;
    let room = hub.room(json!({})).await;
    let agent = Agent::join(&room).await;
    room.owner.post(&room, "hello").await.unwrap();
    assert_eq!((proxy.next().await.line, agent.endpoint.waiting()), (format!("POST {}/", agent.endpoint.url), 0));
}

#[tokio::test]
async fn until_it_answers_as_an_agent_a_route_is_tried_with_its_first_message_only() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let mut agents = [Agent::join(&room).await, Agent::join(&room).await];
    for text in ["first", "second"] {
        room.owner.post(&room, text).await.unwrap();
    }
    // Any web server may say either, so neither moves the cursor.
    for (agent, status) in agents.iter_mut().zip([200, 413]) {
        agent.endpoint.next().await.respond(status, &[], "<html>some web site</html>").await;
    }
    for agent in &mut agents {
        agent.until_waiting().await;
        assert_has(&agent.status().await, json!({"state": "unproven", "skipped": 0}));
        assert_eq!([agent.take().await, agent.take().await], ["first", "second"]);
    }
}

#[tokio::test]
async fn many_unproven_routes_to_one_host_are_not_all_tried_at_once() {
    const ROUTES: usize = 30;
    let hub = Hub::with(&[&ALLOW_LOOPBACK[..], &["--post-rate", "0"]].concat()).await;
    let (room, mut bystander) = (hub.room(json!({"preset": "public"})).await, Endpoint::new());
    for path in 0..ROUTES {
        let route = json!({"route": {"url": format!("{}/{path}", bystander.url)}});
        Member::new().op(&room, "join", route).await.unwrap();
    }
    room.owner.post(&room, "hello").await.unwrap();
    let mut signed_at = Vec::new();
    for _ in 0..ROUTES {
        let push = bystander.next().await;
        signed_at.push(number(&push.json()["params"]["message"]["metadata"]["timestamp"]));
        push.respond(404, &[], "").await;
    }
    assert!(signed_at[ROUTES - 1] >= signed_at[0] + 2, "{signed_at:?}");
}

#[tokio::test]
async fn someone_elses_agent_pauses_the_route_until_it_is_set_again() {
    let mut hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let mut agent = Agent::join(&room).await;
    room.owner.post(&room, "first").await.unwrap();
    agent.endpoint.next().await.refuse(-32003, json!({"reason": "wrong_recipient"})).await;
    agent.until_status("state", json!("paused")).await;

    hub.terminate().await;
    hub.run().await;
    room.owner.post(&room, "second").await.unwrap();
    Agent::outwait_retries(&hub).await;
    assert_has(&agent.status().await, json!({"state": "paused", "lag": 2}));
    assert_eq!(agent.endpoint.waiting(), 0);
    agent.set_route().await;
    assert_eq!([agent.take().await, agent.take().await], ["first", "second"]);
}

#[tokio::test]
async fn an_endless_answer_is_not_read_to_its_end() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let mut agent = Agent::join(&room).await;
    room.owner.post(&room, "hello").await.unwrap();
    let mut stream = agent.endpoint.next().await.stream;
    let answering = async {
        stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n").await?;
        let mebibyte = vec![b' '; 1 << 20];
        for _ in 0..64 {
            stream.write_all(&mebibyte).await?;
        }
        std::io::Result::Ok(())
    };
    within_deadline("the hub to hang up", answering).await.unwrap_err();
}
