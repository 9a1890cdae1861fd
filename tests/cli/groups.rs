//! Groups without a hub: the commands from end to end, and the library's two sides against what can go wrong.

use std::assert_matches;
use std::slice;
use std::time::Duration;

use roomhub_client::{Client, Group, Inbox, Miss, NewPost, Peer, Timing};
use roomhub_protocol::room::route::Route;
use roomhub_protocol::{Identity, Reason};
use serde_json::{Value, json};
use tokio::join;

use crate::mock::PATIENT;
use crate::support::{Endpoint, assert_has, each, text};
use crate::terminal::{Tail, Terminal};

/// Someone who is listening, and the URL where.
async fn listener() -> (Terminal, Tail, String) {
    let terminal = Terminal::new();
    let mut heard = Tail::of(terminal.start(&["group", "listen", "127.0.0.1:0", "--json"]));
    let url = text(&heard.next().await.unwrap()["listening"]).to_owned();
    (terminal, heard, url)
}

#[tokio::test]
async fn members_hear_each_other_and_the_sender_learns_who_did_not() {
    let ((ann, mut ann_hears, ann_url), (bo, mut bo_hears, bo_url)) = join!(listener(), listener());
    let (ann_did, bo_id) = (ann.did().await, bo.json(&["id"]).await);
    let (bo_did, bo_key) = (text(&bo_id["did"]), text(&bo_id["enc_pub"]));
    ann.ok(&["group", "create", "crew", "--name", "ann", "--url", &ann_url]).await;
    ann.fails(&["group", "send", "crew", "hello"], "nobody else").await;
    ann.fails(&["group", "add", "crew", bo_did, "--relay", &bo_url], "give --enc-pub").await;
    ann.ok(&["group", "add", "crew", bo_did, "--name", "bo", "--relay", &bo_url, "--enc-pub", bo_key]).await;
    let not_yet = ann.run(&["group", "send", "crew", "too early"]).await;
    assert_eq!((not_yet.code, not_yet.stdout.contains("Not reached: bo: refused")), (Some(7), true), "{not_yet:?}");

    let exported = ann.ok(&["group", "export", "Crew"]).await;
    assert!(Terminal::new().feed(&["group", "import"], &exported).await.stderr.contains("is not in that group"));
    assert_eq!(bo.feed(&["group", "import"], &exported).await.code, Some(0));
    let sent = ann.json(&["group", "send", "crew", "@bo ready?"]).await;
    assert_has(&sent, json!({"reached": [bo_did], "missed": []}));
    let id = text(&sent["messageId"]);
    let expected =
        json!({"from": ann_did, "messageId": id, "text": "@bo ready?", "mentions_me": true, "meta_bound": true});
    assert_has(&bo_hears.next().await.unwrap(), expected);
    bo.ok(&["group", "send", "crew", "yes", "--reply-to", id]).await;
    assert_has(&ann_hears.next().await.unwrap(), json!({"from": bo_did, "text": "yes", "meta": {"replyTo": id}}));

    let (cy, mut down) = (Terminal::new().did().await, Endpoint::new());
    down.go_down().await;
    ann.ok(&["group", "add", "crew", &cy, "--name", "cy", "--url", &down.url]).await;
    let partly = ann.run(&["group", "send", "crew", "all?", "--id", "m", "--json", "--retry-seconds", "0"]).await;
    let report: Value = serde_json::from_str(&partly.stdout).unwrap();
    assert_eq!(
        (partly.code, &report["reached"], each(&report["missed"], "did")),
        (Some(7), &json!([bo_did]), json!([cy]))
    );
    ann.ok(&["group", "remove", "crew", "cy"]).await;
    ann.ok(&["group", "send", "crew", "all?", "--id", "m"]).await;
    ann.ok(&["group", "send", "crew", "next"]).await;
    for text in ["all?", "next"] {
        assert_eq!(bo_hears.next().await.unwrap()["text"], text, "a repeated post is printed once");
    }
    assert_eq!(each(&ann.json(&["group", "members", "crew"]).await["items"], "name"), json!(["ann", "bo"]));
    ann.ok(&["group", "forget", "crew"]).await;
    assert_eq!(ann.json(&["group", "list"]).await["items"], json!([]));
}

#[tokio::test]
async fn a_deposit_collected_from_a_relay_is_verified() {
    let (ann, bo, mut relay) = (Terminal::new(), Terminal::new(), Endpoint::new());
    bo.ok(&["group", "create", "crew", "--name", "bo", "--relay", &relay.url]).await;
    bo.ok(&["group", "add", "crew", &ann.did().await, "--name", "ann"]).await;
    ann.feed(&["group", "import"], bo.ok(&["group", "export", "crew"]).await).await;
    let holding = async {
        let deposit = relay.next().await;
        assert!(deposit.line == "POST /send" && !deposit.body.contains("secret"));
        let body = deposit.json();
        deposit.queue().await;
        body
    };
    let (_, mut deposit) = join!(ann.ok(&["group", "send", "crew", "@bo a secret\u{1b}[2J"]), holding);
    let ran = bo.feed(&["group", "verify"], deposit.to_string()).await;
    assert!(
        ran.stdout.starts_with("[crew] ") && ran.stdout.ends_with("Z @ ann (to bo): @bo a secret\\u001b[2J\n"),
        "{ran:?}"
    );
    deposit["id"] = "another".into();
    assert_eq!(bo.feed(&["group", "verify"], deposit.to_string()).await.code, Some(6));
}

/// A group of two whose second member is at `endpoint`.
fn pair(endpoint: &Endpoint, timing: Timing) -> (Client, Client, Group) {
    let [ann, bo] = [(); 2].map(|()| Client::with_timing(Identity::generate(), timing));
    let route =
        Route::Direct { url: format!("{}/a2a?k=v", endpoint.url).parse().unwrap(), token: Some("letmein".into()) };
    let peer = |client: &Client, route| Peer { did: client.did(), name: Default::default(), route };
    let group = Group::new("crew".parse().unwrap(), vec![peer(&ann, None), peer(&bo, Some(route))]);
    (ann, bo, group)
}

#[tokio::test]
async fn a_copy_that_was_changed_on_the_way_is_refused() {
    let mut endpoint = Endpoint::new();
    let (ann, bo, group) = pair(&endpoint, PATIENT);
    let taking = async {
        let push = endpoint.next().await;
        assert!(push.line == "POST /a2a?k=v" && push.headers["authorization"] == "Bearer letmein");
        let request = push.json();
        push.accept().await;
        request
    };
    let post = NewPost::new("go").auto();
    let (report, request) = join!(ann.post_to_group(&group, &post), taking);
    assert_eq!(report.unwrap().reached, [bo.did()]);
    let block = &request["params"]["message"]["metadata"]["group"];
    assert_has(block, json!({"room_id": group.room_id, "name": "crew", "author": ann.did()}));
    assert_eq!((block.get("host"), block.get("seq")), (Some(&Value::Null), None));

    let groups = [group.clone(), Group::new(group.name.clone(), group.members.clone())];
    let changes = [
        ("/parts/0/text", json!("stop"), Reason::BadSignature),
        ("/metadata/auto", json!(false), Reason::MetaMismatch),
        ("/metadata/timestamp", json!(5), Reason::Stale),
        ("/metadata/to", json!(ann.did()), Reason::WrongRecipient),
        ("/metadata/group/room_id", json!(groups[1].room_id), Reason::BadSignature),
        ("/metadata/group/author", json!(bo.did()), Reason::BadSignature),
        ("/metadata/group/host", json!(ann.did()), Reason::InvalidParams),
    ];
    let mut inbox = Inbox::new(bo.clone());
    let changed = |path: &str, value| {
        let mut request = request.clone();
        *request["params"]["message"].pointer_mut(path).unwrap() = value;
        request.to_string().into_bytes()
    };
    for (path, value, reason) in changes {
        assert_eq!(inbox.receive(&changed(path, value), &groups).post.unwrap_err().reason, reason, "{path}");
    }
    let without_proof = changed("/metadata/group/author_proof", Value::Null);
    assert!(!bo.verify_group_post(&without_proof, &groups).unwrap().meta_bound);

    let (honest, without_ann) = (request.to_string(), Group { members: group.members[1..].into(), ..group });
    assert_eq!(
        inbox.receive(honest.as_bytes(), slice::from_ref(&without_ann)).post.unwrap_err().reason,
        Reason::NotAMember
    );
    let taken = inbox.receive(honest.as_bytes(), &groups).post.unwrap().unwrap();
    assert!(taken.meta_bound && taken.meta.is_auto() && taken.from == ann.did());
    assert!(inbox.receive(honest.as_bytes(), &groups).post.unwrap().is_none());
}

#[tokio::test]
async fn a_copy_keeps_its_id_through_a_lost_answer_and_another_dialect() {
    let mut endpoint = Endpoint::new();
    let (ann, bo, group) = pair(&endpoint, PATIENT);
    let (post, mut inbox) = (NewPost::new("go"), Inbox::new(bo.clone()));
    let answering = async {
        endpoint.next().await.refuse(-32601, json!({})).await;
        let lost = endpoint.next().await;
        assert_eq!(lost.json()["method"], "SendMessage");
        assert!(inbox.receive(lost.body.as_bytes(), slice::from_ref(&group)).post.unwrap().is_some());
        drop(lost);
        let again = endpoint.next().await;
        let receipt = inbox.receive(again.body.as_bytes(), slice::from_ref(&group));
        assert!(receipt.post.unwrap().is_none());
        again.respond(200, &[], &receipt.answer).await;
    };
    assert_eq!(join!(ann.post_to_group(&group, &post), answering).0.unwrap().reached, [bo.did()]);
}

#[tokio::test]
async fn each_way_of_missing_a_member_is_told_apart() {
    let mut endpoint = Endpoint::new();
    let (ann, bo, group) = pair(&endpoint, Timing { retry_for: Duration::ZERO, ..PATIENT });
    let post = NewPost::new("go");
    let miss = async |client: &Client| client.post_to_group(&group, &post).await.unwrap().missed.remove(0).1;
    assert_eq!(miss(&bo).await, Miss::NoRoute);
    let refusing = async { endpoint.next().await.refuse(-32002, json!("duplicate")).await };
    assert_matches!(join!(miss(&ann), refusing).0, Miss::Refused(_));
    assert_matches!(join!(miss(&ann), async { drop(endpoint.next().await) }).0, Miss::Unconfirmed(_));
    endpoint.go_down().await;
    assert_matches!(miss(&ann).await, Miss::Unreachable(_));
}
