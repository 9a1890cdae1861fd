//! The bytes of a backup, which `docs/backups.md` describes: a first line, then frames.
//!
//! Each frame's hash covers all frames up to it, so damage is found before a byte of it is used, and nothing is held in
//! memory but one frame. Rows are laid out as in Postgres's binary `COPY`, which takes them as they are.

use std::io::{BufRead, ErrorKind, Read as _, Write};

use anyhow::{Context as _, Result, bail, ensure};
use bytes::{Buf as _, BufMut as _};
use roomhub_protocol::room::page::Hash;
use serde::{Deserialize, Serialize};

use crate::store::value::Value;

const MAGIC: &str = "roomhub backup ";
const VERSION: u32 = 1;
/// A frame takes no further row once it holds this much.
const FULL_BYTES: usize = 1 << 20;
/// Far above a full frame and one row. It keeps a damaged length from taking all memory.
const MAX_FRAME_BYTES: usize = 16 << 20;
const NULL_LENGTH: i32 = -1;
const CANNOT_WRITE: &str = "cannot write the backup";
const CANNOT_READ: &str = "cannot read the backup";

/// The first frame.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Header {
    /// The version of roomhub that wrote it.
    pub roomhub: String,
    pub taken_at: u64,
    pub schema: i64,
    pub master_key_id: String,
    /// In the order in which their rows follow.
    pub tables: Vec<Table>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Table {
    pub name: String,
    pub columns: Vec<Column>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Column {
    pub name: String,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Flag,
    Integer,
    Text,
    Bytes,
}

pub(super) struct Writer<'a> {
    sink: &'a mut dyn Write,
    chain: Hash,
    frame: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub(super) fn start(sink: &'a mut dyn Write, header: &Header) -> Result<Self> {
        let first_line = format!("{MAGIC}{VERSION}\n");
        sink.write_all(first_line.as_bytes()).context(CANNOT_WRITE)?;
        let mut writer = Self { sink, chain: Hash::of(first_line), frame: serde_json::to_vec(header)? };
        writer.end_frame()?;
        Ok(writer)
    }

    pub(super) fn row(&mut self, values: &[Value]) -> Result<()> {
        self.frame.put_i16(values.len().try_into()?);
        for value in values {
            match value {
                Value::Flag(Some(flag)) => self.field(&[u8::from(*flag)])?,
                Value::Integer(Some(number)) => self.field(&number.to_be_bytes())?,
                Value::Text(Some(text)) => self.field(text.as_bytes())?,
                Value::Bytes(Some(bytes)) => self.field(bytes)?,
                Value::Flag(None) | Value::Integer(None) | Value::Text(None) | Value::Bytes(None) => {
                    self.frame.put_i32(NULL_LENGTH);
                }
            }
        }
        if self.frame.len() >= FULL_BYTES { self.end_frame() } else { Ok(()) }
    }

    /// A table ends with an empty frame.
    pub(super) fn end_table(&mut self) -> Result<()> {
        if !self.frame.is_empty() {
            self.end_frame()?;
        }
        self.end_frame()
    }

    fn field(&mut self, bytes: &[u8]) -> Result<()> {
        self.frame.put_i32(bytes.len().try_into()?);
        self.frame.put_slice(bytes);
        Ok(())
    }

    fn end_frame(&mut self) -> Result<()> {
        ensure!(self.frame.len() <= MAX_FRAME_BYTES, "the store has a row that is too large for a backup");
        self.chain = self.chain.link(Hash::of(&self.frame));
        for part in [&(self.frame.len() as u32).to_be_bytes()[..], &self.frame, &self.chain.0] {
            self.sink.write_all(part).context(CANNOT_WRITE)?;
        }
        self.frame.clear();
        Ok(())
    }
}

/// A backup whose header has been read.
pub(crate) struct Reader<'a> {
    pub(super) header: Header,
    pub(super) frames: Frames<'a>,
}

pub(super) struct Frames<'a> {
    source: &'a mut dyn BufRead,
    chain: Hash,
    /// How many bytes have proved sound.
    offset: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn start(source: &'a mut dyn BufRead) -> Result<Self> {
        let mut first_line = Vec::new();
        source.take(32).read_until(b'\n', &mut first_line).context(CANNOT_READ)?;
        ensure!(!first_line.is_empty(), "the backup is empty");
        let version = str::from_utf8(&first_line).ok().and_then(|line| line.strip_prefix(MAGIC)?.strip_suffix('\n'));
        match version.and_then(|version| version.parse().ok()) {
            Some(VERSION) => {}
            Some(other) => bail!("the backup has format {other}, and this roomhub reads format {VERSION}; upgrade it"),
            None => bail!("this is not a file that `roomhub backup` wrote; if it is compressed, unpack it first"),
        }
        let mut frames = Frames { source, chain: Hash::of(&first_line), offset: first_line.len() };
        let header = serde_json::from_slice(&frames.frame()?).context("the backup's header is damaged")?;
        Ok(Self { header, frames })
    }

    /// Names the master key that its secrets are sealed under.
    pub(crate) fn master_key_id(&self) -> &str {
        &self.header.master_key_id
    }
}

impl Frames<'_> {
    /// The next rows of the table that is being read, or `None` at its end.
    pub(super) fn rows(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.frame()?).filter(|frame| !frame.is_empty()))
    }

    /// Checks that nothing follows the last table.
    pub(super) fn finish(self) -> Result<()> {
        let rest = self.source.fill_buf().context(CANNOT_READ)?;
        ensure!(rest.is_empty(), "the backup is damaged: it goes on after its end, at byte {}", self.offset);
        Ok(())
    }

    fn frame(&mut self) -> Result<Vec<u8>> {
        let offset = self.offset;
        let damaged = || format!("the backup is damaged after byte {offset}; use another copy");
        let (mut length, mut hash) = ([0; 4], [0; 32]);
        self.fill(&mut length)?;
        let size = u32::from_be_bytes(length) as usize;
        ensure!(size <= MAX_FRAME_BYTES, damaged());
        let mut frame = vec![0; size];
        self.fill(&mut frame)?;
        self.fill(&mut hash)?;
        self.chain = self.chain.link(Hash::of(&frame));
        ensure!(self.chain.0 == hash, damaged());
        self.offset += length.len() + size + hash.len();
        Ok(frame)
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        match self.source.read_exact(buffer) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                bail!("the backup is cut short or damaged after byte {}; use another copy", self.offset)
            }
            read => read.context(CANNOT_READ),
        }
    }
}

/// The values of all rows in `frame`, one row after the other.
pub(super) fn values(mut frame: &[u8], kinds: &[Kind]) -> Option<Vec<Value>> {
    let mut values = Vec::new();
    while !frame.is_empty() {
        if usize::from(frame.try_get_u16().ok()?) != kinds.len() {
            return None;
        }
        for kind in kinds {
            let field = match frame.try_get_i32().ok()? {
                NULL_LENGTH => None,
                length => Some(frame.split_off(..usize::try_from(length).ok()?)?),
            };
            values.push(match kind {
                Kind::Flag => match field {
                    None | Some([0 | 1]) => Value::Flag(field.map(|byte| byte == [1])),
                    Some(_) => return None,
                },
                Kind::Integer => {
                    Value::Integer(field.map(<[u8; 8]>::try_from).transpose().ok()?.map(i64::from_be_bytes))
                }
                Kind::Text => Value::Text(field.map(str::from_utf8).transpose().ok()?.map(String::from)),
                Kind::Bytes => Value::Bytes(field.map(Vec::from)),
            });
        }
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KINDS: [Kind; 4] = [Kind::Flag, Kind::Integer, Kind::Text, Kind::Bytes];

    fn write(values: &[Value]) -> Vec<u8> {
        let header = Header { roomhub: "0".into(), taken_at: 0, schema: 1, master_key_id: "k".into(), tables: vec![] };
        let mut bytes = Vec::new();
        let mut writer = Writer::start(&mut bytes, &header).unwrap();
        values.chunks(KINDS.len()).for_each(|row| writer.row(row).unwrap());
        writer.end_table().unwrap();
        bytes
    }

    fn read(mut bytes: &[u8]) -> Result<Vec<Value>> {
        let Reader { mut frames, .. } = Reader::start(&mut bytes)?;
        let mut all = Vec::new();
        while let Some(frame) = frames.rows()? {
            all.extend(values(&frame, &KINDS).unwrap());
        }
        frames.finish().map(|()| all)
    }

    fn sample() -> Vec<u8> {
        let row = |flag, number, text: Option<&str>| {
            [
                Value::Flag(flag),
                Value::Integer(number),
                Value::Text(text.map(Into::into)),
                Value::Bytes(text.map(Into::into)),
            ]
        };
        let rows = [
            row(Some(true), Some(i64::MIN), Some("naïve")),
            row(Some(false), Some(0), Some("")),
            row(None, None, None),
        ];
        write(rows.as_flattened())
    }

    #[test]
    fn what_is_read_is_what_was_written() {
        assert_eq!(write(&read(&sample()).unwrap()), sample());
    }

    #[test]
    fn a_flag_is_one_byte_that_is_0_or_1() {
        let rows = [&[0, 1, 0, 0, 0, 1, 1][..], &[0, 1, 0, 0, 0, 1, 61], &[0, 1, 0, 0, 0, 0]];
        assert_eq!(rows.map(|row| values(row, &[Kind::Flag]).is_some()), [true, false, false]);
    }

    #[test]
    fn every_cut_every_flipped_bit_and_any_addition_is_noticed() {
        let sound = sample();
        for place in 0..sound.len() {
            assert!(read(&sound[..place]).is_err(), "cut at {place}");
            for bit in 0..8 {
                let mut damaged = sound.clone();
                damaged[place] ^= 1 << bit;
                assert!(read(&damaged).is_err(), "bit {bit} of byte {place}");
            }
        }
        assert!(read(&[&sound[..], b"\n"].concat()).is_err());
    }
}
