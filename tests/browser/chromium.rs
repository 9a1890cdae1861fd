//! A person's browser, with a profile of its own. Any call fails if the page has thrown or broken its policy.

use serde_json::{Value, json};

use crate::support::{Hub, Program, Room, eventually, python, text};

pub(crate) struct Browser(Program);

pub(crate) async fn invite_link(hub: &Hub, room: &Room) -> String {
    format!("{}/i/{}", hub.url, room.invite(json!({})).await)
}

impl Browser {
    pub(crate) fn start() -> Self {
        Self(Program::start(&mut python("tests/browser/driver.py")))
    }

    /// A browser that has joined by `link` and is following the room.
    pub(crate) async fn joined(link: &str, name: &str) -> Self {
        let mut browser = Self::start();
        browser.join(link, name).await;
        browser.sees("#status", "Live").await;
        browser
    }

    async fn call(&mut self, target: &str, selector: &str, method: &str, arguments: Value) -> Value {
        let mut answer = self.0.call(json!([target, selector, method, arguments])).await;
        let faults: Vec<_> = answer["faults"].as_array().unwrap().iter().map(text).collect();
        assert!(faults.is_empty(), "{method} {selector}: {}", faults.join("\n"));
        answer["result"].take()
    }

    pub(crate) async fn open(&mut self, url: &str) {
        self.call("page", "", "goto", json!([url])).await;
    }

    /// Runs `script` in each page that is opened from now on, before the page's own.
    pub(crate) async fn prepare(&mut self, script: &str) {
        self.call("page", "", "add_init_script", json!([script])).await;
    }

    /// Lets [`Browser::until_subscribed`] work in the pages that are opened from now on.
    pub(crate) async fn note_subscriptions(&mut self) {
        let script = "window.WebSocket = class extends WebSocket { constructor(url) { super(url);
            this.addEventListener('message', ({data}) => window.isSubscribed ||= /after/.test(data)) } }";
        self.prepare(script).await;
    }

    /// Waits until the page listens on a WebSocket, which it could otherwise do without.
    pub(crate) async fn until_subscribed(&mut self) {
        eventually("a subscription", async || self.evaluate("window.isSubscribed").await == true).await;
    }

    pub(crate) async fn evaluate(&mut self, script: &str) -> Value {
        self.call("page", "", "evaluate", json!([script])).await
    }

    pub(crate) async fn fill(&mut self, selector: &str, text: &str) {
        self.call("locator", selector, "fill", json!([text])).await;
    }

    pub(crate) async fn press(&mut self, selector: &str, key: &str) {
        self.call("locator", selector, "press", json!([key])).await;
    }

    pub(crate) async fn click(&mut self, selector: &str) {
        self.call("locator", selector, "click", json!([])).await;
    }

    /// Presses the button `tool` of the post whose text has `words`.
    pub(crate) async fn use_tool(&mut self, words: &str, tool: &str) {
        let post = format!("#log .post:has(.text:has-text({words:?}))");
        self.call("locator", &post, "hover", json!([])).await;
        self.click(&format!("{post} .{tool}")).await;
    }

    pub(crate) async fn join(&mut self, link: &str, name: &str) {
        self.open(link).await;
        self.fill("#name", name).await;
        self.press("#name", "Enter").await;
    }

    pub(crate) async fn submit(&mut self, text: &str) {
        self.fill("#text", text).await;
        self.click("#composer .primary").await;
    }

    /// Posts, and waits until the post has come back in the log.
    pub(crate) async fn say(&mut self, text: &str) {
        self.submit(text).await;
        self.sees("#log .mine .text", text).await;
    }

    /// Waits until an element that `selector` finds is visible and has `words`.
    pub(crate) async fn sees(&mut self, selector: &str, words: &str) {
        let having = format!("{selector}:has-text({words:?}) >> nth=0");
        self.call("expect", &having, "to_be_visible", json!([])).await;
    }

    /// Waits until `selector` finds just `count` visible elements.
    pub(crate) async fn counts(&mut self, selector: &str, count: usize) {
        self.call("expect", &format!("{selector}:visible"), "to_have_count", json!([count])).await;
    }

    pub(crate) async fn texts(&mut self, selector: &str) -> Value {
        self.call("locator", selector, "all_text_contents", json!([])).await
    }

    pub(crate) async fn resize(&mut self, width: u32, height: u32) {
        self.call("page", "", "set_viewport_size", json!([{"width": width, "height": height}])).await;
    }

    /// Checks that the page fits a phone and a desktop, and takes pictures if they are asked for.
    pub(crate) async fn look(&mut self, name: &str) {
        const TOO_WIDE: &str = "[...document.querySelectorAll('html, #scroller, #side, #foot')]
            .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.id)";
        for (device, width, height) in [("phone", 375, 720), ("desktop", 1080, 720)] {
            self.resize(width, height).await;
            assert_eq!(self.evaluate(TOO_WIDE).await, json!([]), "{name} on a {device}");
            let Ok(directory) = std::env::var("ROOMHUB_TEST_SCREENSHOTS") else { continue };
            for scheme in ["dark", "light"] {
                self.call("page", "", "emulate_media", json!({"color_scheme": scheme})).await;
                let path = format!("{directory}/{name}-{device}-{scheme}.png");
                self.call("page", "", "screenshot", json!({"path": path})).await;
            }
        }
    }
}
