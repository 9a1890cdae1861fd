//! The WebSocket: logging in, and what one connection may do.

use futures_util::{SinkExt as _, StreamExt as _};
use serde_json::json;
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::tungstenite::protocol::frame::Frame as Fragment;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::support::*;

async fn logs_in(dialled: &str, signed_origin: &str) -> bool {
    let mut session = Session::connect(dialled).await;
    let answer = session.call("session/auth", session.login(&Member::new(), signed_origin)).await;
    answer.inspect_err(|error| assert_eq!(error["code"], -32001)).is_ok()
}

#[tokio::test]
async fn nothing_is_served_before_a_login() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for (method, params) in [
        ("room/subscribe", json!({"room": room.did})),
        ("room/unsubscribe", json!({"room": room.did})),
        ("message/send", json!({"message": room.owner.message(&room, "hello").json()})),
        ("no/such", json!({})),
    ] {
        assert_eq!(Session::connect(&hub.url).await.call(method, params).await.unwrap_err()["code"], -32001);
    }
}

#[tokio::test]
async fn a_login_is_good_for_one_key_and_one_connection() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let overheard = Session::connect(&hub.url).await.login(&room.owner, &hub.url);
    for attempt in 0..3 {
        let mut session = Session::connect(&hub.url).await;
        let forged = session.login(&room.owner.signing_with(&Member::new()), &hub.url);
        let login = [&overheard, &forged, &json!({"did": "nobody"})][attempt].clone();
        assert_eq!(session.call("session/auth", login).await.unwrap_err()["code"], -32001);
        assert_eq!(session.subscribe(&room, json!({})).await.unwrap_err()["code"], -32001);
    }
}

#[tokio::test]
async fn without_a_public_url_any_loopback_name_with_the_hubs_port_is_its_origin() {
    let mut hub = Hub::stopped_alone(&[]).await;
    hub.run().await;
    let (_, port) = hub.url.rsplit_once(':').unwrap();
    for (host, is_taken) in [("127.0.0.1", true), ("localhost", true), ("[::1]", true), ("other.example", false)] {
        assert_eq!(logs_in(&hub.url, &format!("http://{host}:{port}")).await, is_taken, "{host}");
    }
    assert!(!logs_in(&hub.url, &hub.admin.url).await);
}

#[tokio::test]
async fn a_public_url_is_the_only_origin_and_is_in_every_link() {
    let port = HeldPort::any();
    let (listen, front) = (port.address().to_string(), Proxy::to(&port.address().to_string()));
    let public = format!("http://{}", front.address);
    let _held = cfg!(target_os = "linux").then_some(port);
    let mut hub =
        Hub::stopped_alone(&["--listen", &listen, "--public-url", &format!("{}/", public.to_uppercase())]).await;
    hub.run().await;
    assert!(logs_in(&public, &public).await);
    assert!(!logs_in(&public, &format!("http://{listen}")).await);

    let room = hub.room(json!({})).await;
    assert_has(&room.card().await, json!({"url": format!("{public}/rooms/{}", room.id), "relay": public}));
    let invite = room.owner.op(&room, "invite", json!({})).await.unwrap();
    assert!(text(&invite["link"]).starts_with(&format!("{public}/i/")), "{invite}");
}

#[tokio::test]
async fn a_session_speaks_and_listens_only_for_its_own_member() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let mut session = Session::of(&hub, &Member::new()).await;
    session.send(&room.owner.message(&room, "overheard")).await.refused("forbidden");
    session.subscribe(&room, json!({})).await.refused("not_a_member");
    session.call("room/subscribe", json!({"room": Member::new().did})).await.refused("wrong_recipient");
    for params in [json!({}), json!({"room": "nonsense"}), json!({"room": room.did, "form": "smoke"})] {
        session.call("room/subscribe", params).await.refused("invalid_params");
    }
}

#[tokio::test]
async fn pipelined_posts_keep_their_order_in_each_room() {
    let hub = Hub::unlimited().await;
    let first = hub.room(json!({})).await;
    let second = Room { owner: first.owner.clone(), ..hub.room(json!({"owner": first.owner.did})).await };
    let mut session = Session::of(&hub, &first.owner).await;
    let texts: Vec<_> = (0..200).map(|number| number.to_string()).collect();
    let mut asked = session.post_all(&first.owner, &first, &texts).await;
    asked.extend(session.post_all(&first.owner, &second, &texts).await);
    for id in asked {
        session.answer(id).await.unwrap();
    }
    assert_eq!(first.log().await.texts(), texts);
    assert_eq!(second.log().await.texts(), texts);
}

#[tokio::test]
async fn fragments_and_pings_are_understood_and_binary_is_not() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let mut session = Session::of(&hub, &room.owner).await;
    let request = room.owner.message(&room, "群れ").request().to_string();
    let (front, back) = request.as_bytes().split_at(request.find('群').unwrap() + 1);
    let fragment = |bytes: &[u8], data, last| Frame::Frame(Fragment::message(bytes.to_vec(), OpCode::Data(data), last));
    for frame in
        [fragment(front, Data::Text, false), Frame::Ping("there?".into()), fragment(back, Data::Continue, true)]
    {
        session.socket.send(frame).await.unwrap();
    }
    let pong = within_deadline("a pong", session.socket.next()).await.unwrap().unwrap();
    assert_eq!(pong, Frame::Pong("there?".into()));
    verdict(session.receive().await.unwrap()).unwrap();

    session.socket.send(Frame::binary(request)).await.unwrap();
    assert_eq!(session.closed().await, Some(1003));
}
