//! A reader's copy of a room's log, which takes only pages that verify and follow on.

use roomhub_protocol::Did;
use roomhub_protocol::room::entry::{Body, Entry};
use roomhub_protocol::room::page::{Head, Page};
use serde::Deserialize as _;
use serde_json::{Value, json};

use super::text;

#[derive(Debug, PartialEq)]
pub(crate) struct Log {
    room: Did,
    pub(crate) head: Option<Head>,
    /// Each entry; a redacted post as `{seq, digest}`.
    pub(crate) entries: Vec<Value>,
    /// The bytes of those that are not redacted.
    pub(crate) lines: Vec<String>,
}

impl Log {
    pub(crate) fn new(room: Did) -> Self {
        Self { room, head: None, entries: Vec::new(), lines: Vec::new() }
    }

    /// Checks the page's signature, chain and authors, and gives how many entries it added.
    pub(crate) fn absorb(&mut self, page: &Value) -> usize {
        let page: Page = Page::deserialize(page).unwrap();
        page.verify(self.room).unwrap();
        if let Some(head) = &self.head {
            assert_eq!((page.after(), page.prev), (head.seq, head.hash), "a page starts where the last one ended");
        }
        for (slot, parsed) in page.entries.iter().zip(page.parse()) {
            let (seq, entry) = parsed.unwrap();
            if let Some(Entry { at, body: Body::Post(post), .. }) = entry {
                post.verify(self.room, at).unwrap();
            }
            let erased = || json!({"seq": seq, "digest": slot.digest()});
            self.entries.push(slot.line().map_or_else(erased, |line| serde_json::from_str(line).unwrap()));
            self.lines.extend(slot.line().map(str::to_owned));
        }
        self.head = Some(page.head);
        page.entries.len()
    }

    /// The reader's cursor.
    pub(crate) fn seq(&self) -> u64 {
        self.head.as_ref().map_or(0, |head| head.seq)
    }

    #[track_caller]
    pub(crate) fn entry(&self, seq: u64) -> &Value {
        self.entries.iter().find(|entry| entry["seq"] == seq).expect("the reader has that entry")
    }

    #[track_caller]
    pub(crate) fn last(&self) -> &Value {
        self.entries.last().expect("the reader has an entry")
    }

    /// The posts' texts.
    pub(crate) fn texts(&self) -> Vec<&str> {
        self.entries.iter().filter(|entry| entry["kind"] == "post").map(|post| text(&post["text"])).collect()
    }

    pub(crate) fn kinds(&self) -> Vec<&str> {
        self.entries.iter().map(|entry| entry["kind"].as_str().unwrap_or("erased")).collect()
    }
}
