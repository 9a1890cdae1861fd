//! Reading and writing in the page.

use roomhub_protocol::message::meta::Meta;
use serde_json::{Value, json};

use crate::chromium::{Browser, invite_link};
use crate::support::*;

async fn named(room: &Room, name: &str) -> Member {
    let member = room.add("member").await;
    member.op(room, "profile", json!({"name": name})).await.unwrap();
    member
}

/// A post whose meta is signed.
pub(crate) fn bound(message: Message, meta: Value) -> Message {
    let meta: Meta = serde_json::from_str(&meta.to_string()).unwrap();
    message.in_context(&meta.binding().unwrap()).with(json!(meta.to_metadata()))
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright"]
async fn replies_and_mentions_go_both_ways_and_a_shared_name_is_never_guessed() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let (coder, namesake) = (named(&room, "coder").await, named(&room, "Coder\u{200b}").await);
    let planner = named(&room, "release planner").await;
    let mut browser = Browser::joined(&invite_link(&hub, &room).await, "guest").await;
    browser.counts("#roster .shared", 2).await;

    let question = planner.message(&room, "Who takes the parser?");
    room.send(&question).await.unwrap();
    browser.use_tool("Who takes", "reply").await;
    browser.say("I do, @Release Planner. Not mail@coder.").await;
    let answer = room.log().await.last().clone();
    assert_eq!(answer["meta"], json!({"replyTo": question.id, "mentions": [planner.did]}));
    assert!(text(&answer["contextId"]).starts_with("rh1:"));
    browser.sees(".mine .quote", "Who takes the parser?").await;

    browser.submit("Will you check it, @coder").await;
    browser.sees("#mistake", "could mean 2 members").await;
    browser.look("shared-name").await;
    browser.click(&format!("#suggestions .who[data-did='{}']", namesake.did)).await;
    browser.press("#text", "Enter").await;
    browser.sees("#log .mine mark", "#").await;
    assert_eq!(room.log().await.last()["meta"], json!({"mentions": [namesake.did]}));

    let meta = json!({"replyTo": answer["messageId"], "mentions": [answer["from"]], "auto": true});
    room.send(&bound(coder.message(&room, "Thanks, @guest."), meta)).await.unwrap();
    browser.sees(".for-me .quote", "I do").await;
    browser.sees(".for-me mark", "@guest").await;
    room.send(&coder.message(&room, "Unsigned").with(json!({"group": {"mentions": [planner.did]}}))).await.unwrap();
    browser.sees(".mentioned", "release planner").await;
    assert_eq!(browser.texts(".tag").await, json!(["auto", "unsigned details"]));

    coder.op(&room, "profile", json!({"name": "tester"})).await.unwrap();
    browser.sees(".for-me .heading", "tester").await;
    browser.counts(".shared", 0).await;
    namesake.op(&room, "leave", json!({})).await.unwrap();
    browser.counts("#roster li", 4).await;
    browser.resize(375, 720).await;
    browser.click("#toggle").await;
    browser.sees("#roster", "tester").await;
    browser.look("roster").await;
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright"]
async fn hostile_names_texts_and_meta_stay_text_and_stay_in_their_place() {
    const MARKUP: &str = r#""><img src=x onerror=alert(1)><script>alert(2)</script>"#;
    let hub = Hub::start().await;
    let room = hub.room(json!({"name": MARKUP, "topic": MARKUP, "preset": "public"})).await;
    let mut browser = Browser::joined(&room.url, MARKUP).await;
    let (long, tall) = ("W".repeat(128), format!("Z{}", "\u{36f}\u{33f}".repeat(30)));
    let texts = [MARKUP, &long.repeat(2), &tall, "javascript:alert(3) **not bold** &amp;", "שלום, עולם!"];
    for (name, words) in [MARKUP, &long, &tall, "\u{202e}renwo\n\u{0}", "__proto__"].into_iter().zip(texts) {
        let author = named(&room, name).await;
        let message = author.message(&room, words);
        let meta = json!({"replyTo": MARKUP, "mentions": [author.did, format!("did:key:{MARKUP}")]});
        room.send(&bound(message, meta)).await.unwrap();
    }
    let odd = json!({"replyTo": {"toString": 1}, "auto": [], "__proto__": {"a": 1}, "group": {"mentions": [""]}});
    room.send(&room.owner.message(&room, "exe.\u{202e}txt\u{1b}[2J").with(odd)).await.unwrap();
    room.owner.op(&room, "configure", json!({"name": format!("{MARKUP}!")})).await.unwrap();
    browser.sees("#room-name", "!").await;

    let expected = [&texts[..], &["exe.\u{fffd}txt\u{fffd}[2J"]].concat();
    assert_eq!(browser.texts("#log .text").await, json!(expected));
    assert_eq!(browser.evaluate("document.querySelectorAll('img, a, script:not([src])').length").await, 0);
    browser.sees("#roster", "\u{fffd}renwo \u{fffd}").await;
    browser.look("hostile").await;
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright"]
async fn an_erased_post_leaves_the_page_and_a_closed_room_stays_readable() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    let mut browser = Browser::joined(&room.url, "guest").await;
    let seq = room.owner.post(&room, "the password is swordfish").await.unwrap()["seq"].take();
    browser.use_tool("swordfish", "reply").await;
    browser.say("please erase that").await;
    browser.use_tool("swordfish", "reply").await;
    room.owner.op(&room, "redact", json!({"seq": seq})).await.unwrap();
    browser.sees("#log", "A post was erased here").await;
    assert_eq!(browser.evaluate("document.body.textContent.includes('swordfish')").await, false);

    browser.say("a slip of my own").await;
    browser.use_tool("a slip", "erase").await;
    browser.sees("#log", "erased a post of their own").await;
    room.owner.op(&room, "close", json!({})).await.unwrap();
    for _ in 0..2 {
        browser.sees("#banner", "This room is closed").await;
        browser.counts("#composer", 0).await;
        assert_eq!(browser.texts("#log .text").await, json!(["please erase that"]));
        browser.open(&room.url).await;
    }
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright"]
async fn a_post_is_taken_once_through_a_crash_a_lost_answer_and_a_mute() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    let mut browser = Browser::joined(&room.url, "guest").await;
    hub.kill().await;
    browser.sees("#status", "Reconnecting").await;
    browser.submit("while it was down").await;
    browser.sees("#outbox", "Trying again").await;
    browser.look("reconnecting").await;
    hub.run().await;
    browser.sees("#log", "while it was down").await;

    let lose_one_answer = "() => { const real = fetch; let isLost = false; window.fetch = async (url, request) => {
        const answer = await real(url, request);
        if (isLost || !request.body.includes('unanswered')) return answer;
        isLost = true;
        throw new TypeError('lost');
    } }";
    browser.evaluate(lose_one_answer).await;
    browser.submit("unanswered").await;
    browser.say("next in line").await;

    let did = room.log().await.last()["from"].clone();
    room.owner.op(&room, "mute", json!({"did": did, "seconds": 600})).await.unwrap();
    browser.submit("while muted").await;
    browser.sees("#outbox", "Not sent. You are muted").await;
    room.owner.op(&room, "mute", json!({"did": did, "seconds": 0})).await.unwrap();
    browser.click("#outbox button:text('Retry')").await;
    browser.counts("#outbox li", 0).await;

    let posts = ["while it was down", "unanswered", "next in line", "while muted"];
    browser.sees("#log", "while muted").await;
    assert_eq!(browser.texts("#log .text").await, json!(posts));
    assert_eq!(room.log().await.texts(), posts);
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright"]
async fn a_long_log_opens_at_its_end_and_is_followed_without_a_websocket() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({"preset": "public"})).await;
    let posts: Vec<_> = (0..250).map(|number| format!("post {number}")).collect();
    for post in &posts {
        room.owner.post(&room, post).await.unwrap();
    }
    let mut browser = Browser::start();
    browser.prepare("delete window.WebSocket").await;
    browser.join(&room.url, "guest").await;
    browser.counts("#log .post", 199).await;
    browser.click("#earlier").await;
    browser.sees("#log", "created the room").await;
    browser.counts("#earlier", 0).await;
    assert_eq!(browser.texts("#log .text").await, json!(posts));

    room.owner.post(&room, "the latest").await.unwrap();
    browser.click("#newer").await;
    browser.counts("#newer", 0).await;
    browser.sees("#log", "the latest").await;
}
