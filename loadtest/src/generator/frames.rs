//! WebSocket frames, read where they lie. A library's reader copies each message and checks that it is UTF-8, which
//! costs more than a fast server spends on sending it.

use std::io::Cursor;
use std::mem;

use anyhow::{Result, bail};
use bytes::Bytes;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::frame::{Frame, FrameHeader};

/// The unfinished end of a byte stream, kept until the rest comes.
#[derive(Default)]
pub(crate) struct Carry(Vec<u8>);

impl Carry {
    /// Calls `take` on the stream from each item's start. It gives the item's length, or nothing if it is not whole.
    pub(crate) fn feed(&mut self, fresh: &[u8], mut take: impl FnMut(&[u8]) -> Result<Option<usize>>) -> Result<()> {
        let mut joined = mem::take(&mut self.0);
        if !joined.is_empty() {
            joined.extend_from_slice(fresh);
        }
        let mut rest = if joined.is_empty() { fresh } else { &joined };
        while !rest.is_empty()
            && let Some(length) = take(rest)?
        {
            rest = &rest[length..];
        }
        self.0 = if rest.len() == joined.len() && !rest.is_empty() { joined } else { rest.to_vec() };
        Ok(())
    }
}

/// Something that a server sent.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Received<'a> {
    Message(&'a [u8]),
    Ping(&'a [u8]),
}

/// Turns what one connection reads into whole messages.
#[derive(Default)]
pub(crate) struct Reader {
    carry: Carry,
    fragments: Vec<u8>,
}

impl Reader {
    pub(crate) fn feed(&mut self, fresh: &[u8], mut on: impl FnMut(Received) -> Result<()>) -> Result<()> {
        let Self { carry, fragments } = self;
        carry.feed(fresh, |bytes| {
            let mut cursor = Cursor::new(bytes);
            let Some((header, length)) = FrameHeader::parse(&mut cursor)? else { return Ok(None) };
            let start = cursor.position() as usize;
            let Some(payload) = bytes[start..].get(..length as usize) else { return Ok(None) };
            match header.opcode {
                OpCode::Data(_) if header.is_final && fragments.is_empty() => on(Received::Message(payload))?,
                OpCode::Data(_) => {
                    fragments.extend_from_slice(payload);
                    if header.is_final {
                        on(Received::Message(&mem::take(fragments)))?;
                    }
                }
                OpCode::Control(Control::Ping) => on(Received::Ping(payload))?,
                OpCode::Control(Control::Close) => {
                    let (code, reason) = payload.split_first_chunk().unwrap_or((&[0, 0], &[]));
                    let (code, reason) = (u16::from_be_bytes(*code), String::from_utf8_lossy(reason));
                    bail!("the server closed a connection with code {code} {reason:?}");
                }
                OpCode::Control(_) => {}
            }
            Ok(Some(start + payload.len()))
        })
    }
}

pub(crate) fn text(payload: String) -> Vec<u8> {
    masked(Frame::message(payload, OpCode::Data(Data::Text), true))
}

pub(crate) fn binary(payload: impl Into<Bytes>) -> Vec<u8> {
    masked(Frame::message(payload, OpCode::Data(Data::Binary), true))
}

pub(crate) fn pong(payload: &[u8]) -> Vec<u8> {
    masked(Frame::pong(payload.to_vec()))
}

fn masked(mut frame: Frame) -> Vec<u8> {
    frame.header_mut().mask = Some(rand::random());
    let mut bytes = Vec::with_capacity(frame.len());
    frame.format(&mut bytes).expect("writing to memory does not fail");
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_server(frames: impl IntoIterator<Item = Frame>) -> Vec<u8> {
        let mut bytes = Vec::new();
        frames.into_iter().for_each(|frame| frame.format(&mut bytes).unwrap());
        bytes
    }

    #[test]
    fn messages_come_whole_however_the_stream_is_cut() {
        let (medium, large) = (vec![b'm'; 300], vec![b'l'; 70_000]);
        let stream = from_server([
            Frame::message("short", OpCode::Data(Data::Text), true),
            Frame::message("in ", OpCode::Data(Data::Text), false),
            Frame::ping("between"),
            Frame::message("parts", OpCode::Data(Data::Continue), true),
            Frame::pong("ignored"),
            Frame::message(medium.clone(), OpCode::Data(Data::Binary), true),
            Frame::message(large.clone(), OpCode::Data(Data::Binary), true),
        ]);
        let expected = [
            Received::Message(b"short"),
            Received::Ping(b"between"),
            Received::Message(b"in parts"),
            Received::Message(&medium),
            Received::Message(&large),
        ];
        for size in (1..40).chain([4096, stream.len()]) {
            let (mut reader, mut expected) = (Reader::default(), expected.iter());
            for chunk in stream.chunks(size) {
                let compare = |received: Received| {
                    assert_eq!(Some(&received), expected.next(), "in chunks of {size}");
                    Ok(())
                };
                reader.feed(chunk, compare).unwrap();
            }
            assert_eq!(expected.next(), None, "in chunks of {size}");
        }
    }

    #[test]
    fn a_close_is_an_error_that_gives_its_code() {
        let error = Reader::default().feed(b"\x88\x05\x03\xf4bye", |_| Ok(())).unwrap_err();
        assert_eq!(error.to_string(), r#"the server closed a connection with code 1012 "bye""#);
    }
}
