//! What a member has decrypted. MLS opens a message once and its sender never, so this is the only way to read it again.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Write as _};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::room::entry::{Event, Post};
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::{Did, json};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::files::{self, private_file};
use crate::{Content, Verified};

/// Small enough to read or rewrite for the sake of one entry.
const ENTRIES_A_FILE: u64 = 64;

/// A post's plaintext.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Words {
    pub(super) text: String,
    pub(super) meta: Meta,
}

/// What an entry means to a member who holds the keys.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Meaning {
    Post(Words),
    Keys { by: Did, added: Vec<Did>, removed: Vec<Did> },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) seq: u64,
    pub(super) hash: Hash,
    pub(super) at: u64,
    /// The `messageId`, if it is the member's own post.
    pub(super) own_id: Option<String>,
    pub(super) meaning: Meaning,
}

impl Words {
    /// The meta as JSON, a line feed, and the text.
    pub(super) fn encode(&self) -> Vec<u8> {
        format!("{}\n{}", json::text(&self.meta), self.text).into()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let (meta, text) = str::from_utf8(bytes).ok()?.split_once('\n')?;
        let meta = json::Object::parse(meta)?;
        let meta = meta.fields().fold(Meta::default(), |meta, (key, value)| meta.with(key, value));
        Some(Self { text: text.into(), meta })
    }
}

/// `entry` as its reader is to see it. Whatever did not come out of the group is never shown as a post.
pub(super) fn reveal(entry: Verified, record: Option<Record>) -> Verified {
    let meaning = record.filter(|record| record.hash == entry.hash).map(|record| record.meaning);
    let (content, mut line) = match (entry.content, meaning) {
        (Content::Post { post, .. }, Some(Meaning::Post(Words { text, meta }))) => {
            let mut line = json!({
                "kind": "post", "from": post.from, "messageId": post.message_id, "timestamp": post.timestamp,
                "text": text, "encrypted": true,
            });
            if !meta.is_empty() {
                line["meta"] = json::value(&meta);
            }
            (Content::Post { post: Post { text, meta, ..post }, meta_bound: true }, line)
        }
        (Content::Post { post, .. }, _) => {
            (Content::Unreadable { from: post.from }, json!({"kind": "unreadable", "from": post.from}))
        }
        (Content::Event(Event::Commit { .. }), Some(Meaning::Keys { by, added, removed })) => {
            let line = json!({"kind": "keys", "by": by, "added": added, "removed": removed});
            (Content::Keys { by, added, removed }, line)
        }
        // A hub that reads nothing has nothing to say about flows, memory or missions.
        (Content::Event(Event::Timeout { .. } | Event::Memory { .. } | Event::Mission(_)), _) => {
            (Content::Event(Event::Unknown), json!({"kind": "unknown"}))
        }
        (Content::Event(Event::Redacted { did, by, target, .. }), _) => {
            let event = Event::Redacted { did, by, target, turn: None, turn_record: None };
            (Content::Event(event.clone()), json::value(&event))
        }
        (content, _) => return Verified { content, ..entry },
    };
    (line["seq"], line["at"]) = (entry.seq.into(), entry.at.into());
    Verified { content, line: Some(line.to_string()), ..entry }
}

/// Files of JSON lines, each for a run of entries.
pub(super) struct History {
    pub(super) dir: PathBuf,
}

impl History {
    /// Adding a record twice does no harm, so a crash between this and saving the keys loses nothing.
    pub(super) fn add(&self, records: &[Record]) -> io::Result<()> {
        for run in records.chunk_by(|one, next| self.file(one.seq) == self.file(next.seq)) {
            let path = self.file(run[0].seq);
            let is_new = !path.exists();
            files::make_dir(&self.dir)?;
            let mut file = private_file().append(true).open(path)?;
            file.write_all(&lines(run))?;
            file.sync_data()?;
            if is_new {
                files::sync_dir(&self.dir)?;
            }
        }
        Ok(())
    }

    pub(super) fn erase(&self, seq: u64) -> io::Result<()> {
        let path = self.file(seq);
        let mut records = read(&path)?;
        if records.extract_if(.., |record| record.seq == seq).count() > 0 {
            files::replace(&path, &lines(&records))?;
        }
        Ok(())
    }

    pub(super) fn get(&self, seqs: RangeInclusive<u64>) -> io::Result<HashMap<u64, Record>> {
        let mut found = HashMap::new();
        for number in seqs.start() / ENTRIES_A_FILE..=seqs.end() / ENTRIES_A_FILE {
            found.extend(read(&self.file(number * ENTRIES_A_FILE))?.into_iter().map(|record| (record.seq, record)));
        }
        Ok(found)
    }

    /// The member's last post under `message_id` up to entry `seq`, looking no further back than the time `since`.
    pub(super) fn own_post(&self, message_id: &str, seq: u64, since: u64) -> io::Result<Option<Record>> {
        for number in (0..=seq / ENTRIES_A_FILE).rev() {
            for record in read(&self.file(number * ENTRIES_A_FILE))?.into_iter().rev() {
                if record.at < since || record.own_id.as_deref() == Some(message_id) {
                    return Ok(Some(record).filter(|record| record.at >= since));
                }
            }
        }
        Ok(None)
    }

    fn file(&self, seq: u64) -> PathBuf {
        self.dir.join(format!("{}.jsonl", seq - seq % ENTRIES_A_FILE))
    }
}

/// Each line starts with its line feed, so that one cut short by a crash spoils no other.
fn lines(records: &[Record]) -> Vec<u8> {
    records.iter().map(|record| format!("\n{}", json::text(record))).collect::<String>().into()
}

fn read(path: &Path) -> io::Result<Vec<Record>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    Ok(bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
}
