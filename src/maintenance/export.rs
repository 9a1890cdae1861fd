//! Checks a room's export without the hub, by the checks that a member's client makes on each page.

use std::io::{BufRead, Read as _};
use std::str::FromStr;

use anyhow::{Context as _, Result, bail, ensure};
use roomhub_client::{Content, Cursor, Verified};
use roomhub_protocol::Did;
use roomhub_protocol::room::page::{Hash, Head, Page};
use serde::Serialize;

/// Several times the largest page. It keeps a file without line ends from taking all memory.
const MAX_LINE_BYTES: u64 = 8 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What the checker knows from elsewhere. An export that is sound in itself may still be an old or a partial one.
#[derive(Default)]
pub(crate) struct Expected {
    pub room: Option<Did>,
    /// It starts at the room's first entry.
    pub whole: bool,
    pub includes: Vec<Checkpoint>,
}

/// The chain's hash at one entry, written `SEQ:HASH`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    seq: u64,
    hash: Hash,
}

impl FromStr for Checkpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse =
            |(seq, hash): (&str, &str)| Some(Self { seq: seq.parse().ok()?, hash: hash.to_owned().try_into().ok()? });
        text.trim().split_once(':').and_then(parse).ok_or("expected an entry's number, a colon and its hash in hex")
    }
}

/// What a sound export holds.
#[derive(Debug, Serialize)]
pub(crate) struct Report {
    pub room: Did,
    /// Entries before this one are pruned or left out.
    pub first_seq: u64,
    pub head: Head,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Tally {
    pub entries: u64,
    pub posts: u64,
    /// Posts with meta that their author did not sign.
    pub unbound_meta: u64,
    pub erased: u64,
}

/// Reads an export to its end, holding one page at a time.
pub(crate) fn verify(source: &mut dyn BufRead, expected: Expected) -> Result<Report> {
    let mut pages = Pages { source, line: 0 };
    let mut page = pages.next()?.context("the export is empty")?;
    let (room, first_seq) = (page.room, page.after().saturating_add(1));
    ensure!(expected.room.is_none_or(|wanted| wanted == room), "this is the export of another room, {room}");
    ensure!(!expected.whole || first_seq == 1, "the export lacks the entries before number {first_seq}");

    let (mut cursor, mut tally, mut awaited) = (Cursor::after(page.after()), Tally::default(), expected.includes);
    awaited.retain(|known| *known != Checkpoint { seq: page.after(), hash: page.prev });
    loop {
        for entry in cursor.verify(&page, room, None).with_context(|| format!("line {} is not sound", pages.line))? {
            cursor.advance(&entry);
            tally.count(&entry);
            awaited.retain(|known| *known != Checkpoint { seq: entry.seq, hash: entry.hash });
        }
        if page.entries.is_empty() {
            break;
        }
        page = pages.next()?.with_context(|| format!("the export is cut short after entry {}", cursor.seq()))?;
    }
    ensure!(pages.next()?.is_none(), "the export goes on after its end, in line {}", pages.line);
    cursor.verify_end()?;
    match awaited.first() {
        None => Ok(Report { room, first_seq, head: page.head, tally }),
        Some(Checkpoint { seq, .. }) if (first_seq - 1..=cursor.seq()).contains(seq) => {
            bail!("entry {seq} has another hash, so this is not the log that you saw")
        }
        Some(Checkpoint { seq, .. }) => {
            bail!("the export lacks entry {seq}: it runs from {first_seq} to {}", cursor.seq())
        }
    }
}

impl Tally {
    fn count(&mut self, entry: &Verified) {
        self.entries += 1;
        match &entry.content {
            Content::Post { post, meta_bound } => {
                self.posts += 1;
                self.unbound_meta += u64::from(!meta_bound && !post.meta.is_empty());
            }
            Content::Erased => self.erased += 1,
            Content::Event(_) | Content::Unreadable { .. } | Content::Keys { .. } => {}
        }
    }
}

struct Pages<'a> {
    source: &'a mut dyn BufRead,
    /// The number of the last line read.
    line: u64,
}

impl Pages<'_> {
    fn next(&mut self) -> Result<Option<Page>> {
        loop {
            let mut bytes = Vec::new();
            let read = self.source.take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes);
            if read.context("cannot read the export")? == 0 {
                return Ok(None);
            }
            self.line += 1;
            let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).trim_ascii();
            match serde_json::from_slice(text) {
                Ok(page) => return Ok(Some(page)),
                Err(_) if text.is_empty() => {}
                Err(error) if error.is_eof() => bail!("the export is cut short in line {}", self.line),
                Err(_) => {
                    bail!("line {} is not a page of a room's log, as `roomhub admin export` writes it", self.line)
                }
            }
        }
    }
}
