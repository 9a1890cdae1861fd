//! A room's addresses: its cards, the methods they take, and what a browser is shown.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

const CARD: &str = "/.well-known/agent-card.json";
const OLDER_CARD: &str = "/.well-known/agent.json";
const SIGNED_CARD: &str = "/.well-known/agent-card.sig.json";

async fn ask(method: Method, url: &str) -> Reply {
    fetch(client().request(method, url)).await
}

async fn browse(url: &str) -> Reply {
    fetch(client().get(url).header("accept", "text/html,application/xhtml+xml,*/*;q=0.8")).await
}

#[tokio::test]
async fn a_card_tells_how_to_reach_the_room_and_not_who_is_in_it() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    room.add("member").await;
    let reply = get(&format!("{}{CARD}", room.url)).await;
    assert!(reply.header("content-type").starts_with("application/json"));
    assert_eq!(reply.header("access-control-allow-origin"), "*");
    assert_eq!(get(&format!("{}{OLDER_CARD}", room.url)).await.body, reply.body);
    assert!(!reply.body.contains(room.owner.did.as_str()));

    let card = reply.json(200);
    assert_eq!(format!("did:key:{}", room.id), room.did.as_str());
    let url = format!("{}/rooms/{}", hub.url, room.id);
    assert_has(&card, json!({"name": "Workshop", "did": room.did, "url": url, "relay": hub.url}));
    assert_has(&card["muretai"]["room"], json!({"isRoom": true, "members": 2, "host": room.did}));
    assert_eq!(each(&card["supportedInterfaces"], "protocolVersion"), json!(["1.0", "0.3"]));
    assert_eq!(each(&card["supportedInterfaces"], "url"), json!([url, url]));
    let recipe = &card["securitySchemes"]["did-key-ed25519"]["agentEntry"];
    assert_has(recipe, json!({"recipient": room.did, "endpoint": url}));
}

#[tokio::test]
async fn the_signed_card_is_kept_until_the_card_changes() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let signed = async || {
        let signed = get(&format!("{}{SIGNED_CARD}", room.url)).await.json(200);
        room.did.verify_record(&signed).unwrap();
        assert_has(&signed, json!({"v": 1, "typ": "agentcard", "card": room.card().await}));
        signed
    };
    let first = signed().await;
    until_after(number(&first["ts"]) as i64).await;
    room.owner.post(&room, "changes no card").await.unwrap();
    assert_eq!(signed().await, first);

    room.add("member").await;
    assert_eq!(signed().await["card"]["muretai"]["room"]["members"], 2);
    room.owner.op(&room, "configure", json!({"name": "Renamed"})).await.unwrap();
    assert_eq!(signed().await["card"]["name"], "Renamed");
}

#[tokio::test]
async fn addresses_say_which_methods_they_take() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for path in ["", "/", CARD, OLDER_CARD, SIGNED_CARD] {
        let (url, is_card) = (format!("{}{path}", room.url), path.len() > 1);
        let options = ask(Method::OPTIONS, &url).await;
        let allowed = options.header("allow");
        assert_eq!((options.status, options.header("access-control-allow-methods")), (204, allowed), "{path}");
        assert_eq!((allowed.contains("GET"), allowed.contains("POST")), (true, !is_card), "{path}: {allowed}");
        assert_eq!(options.header("access-control-allow-origin"), "*");
        assert_eq!(options.header("access-control-allow-credentials"), "");

        let wrong = ask(if is_card { Method::POST } else { Method::PUT }, &url).await;
        assert_eq!((wrong.status, wrong.header("allow")), (405, allowed), "{path}");
        let head = ask(Method::HEAD, &url).await;
        assert_eq!((head.status, head.body.as_str()), (200, ""), "{path}");
    }
}

#[tokio::test]
async fn a_rooms_url_works_with_a_trailing_slash() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let slashed = Room { url: format!("{}/", room.url), ..room.clone() };
    room.owner.post(&slashed, "hello").await.unwrap();
    assert_eq!(get(&slashed.url).await.json(200), room.card().await);
}

#[tokio::test]
async fn an_unknown_room_or_path_is_not_found() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let nowhere = Member::new().did;
    let unknown = format!("{}/rooms/{}", hub.url, nowhere.room_id());
    let paths = ["/rooms/nonsense", "/rooms/%00", "/i/nonsense", "/i/%00", "/v1/rooms", "/metrics"];
    let others = [unknown.clone(), format!("{unknown}{CARD}"), format!("{}/members", room.url)];
    for url in paths.map(|path| format!("{}{path}", hub.url)).into_iter().chain(others) {
        assert_eq!((get(&url).await.status, browse(&url).await.status), (404, 404), "{url}");
    }
    let message = Message { to: nowhere, ..room.owner.message(&room, "hello") };
    assert_eq!(post(&unknown, message.request().to_string()).await.status, 404);
}

#[tokio::test]
async fn a_browser_is_shown_the_name_as_text_the_policy_and_the_command() {
    let hub = Hub::start().await;
    let name = r#"<script>alert("name")</script> & co"#;
    let room = hub.room(json!({"name": name, "topic": "<img src=x onerror=alert(1)>", "preset": "public"})).await;
    let link = format!("{}/i/{}", hub.url, room.invite(json!({})).await);
    for url in [&room.url, &link] {
        let page = browse(url).await;
        assert_eq!(page.status, 200);
        assert!(page.header("content-type").starts_with("text/html"));
        assert!(page.header("vary").to_lowercase().contains("accept"), "a cache must keep page and card apart");
        assert!(!page.body.contains("<script>alert") && !page.body.contains("<img src=x"), "{}", page.body);
        for shown in ["&lt;script&gt;", "&amp; co", "persistent", "hub-trusted", &format!("roomhub join {url}")] {
            assert!(page.body.contains(shown), "{shown} in {}", page.body);
        }
        assert_eq!(get(url).await.json(200)["name"], name);
    }
}

#[tokio::test]
async fn a_private_rooms_page_keeps_its_topic() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"topic": "Merger talks"})).await;
    let page = browse(&room.url).await.body;
    assert!(page.contains("Workshop") && !page.contains("Merger"), "{page}");
}
