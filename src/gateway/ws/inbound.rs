//! Turns a client's bytes into whole messages, by the rules of RFC 6455.

use actix_codec::Decoder as _;
use actix_http::ws::{Codec, Frame, Item, ProtocolError};
use bytes::{Bytes, BytesMut};
use roomhub_protocol::message::session::Close;

/// What one frame comes to.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Event {
    /// A whole message, in UTF-8.
    Text(Bytes),
    Ping(Bytes),
    Goodbye,
    /// A pong, or a fragment that is not the last.
    Nothing,
}

pub(super) struct Inbound {
    codec: Codec,
    max_message_bytes: usize,
    fragments: BytesMut,
}

impl Inbound {
    pub(super) fn new(max_message_bytes: usize) -> Self {
        Self { codec: Codec::new().max_size(max_message_bytes), max_message_bytes, fragments: BytesMut::new() }
    }

    /// Holds from the next frame on, also in the middle of a message.
    pub(super) fn allow(&mut self, max_message_bytes: usize) {
        self.max_message_bytes = max_message_bytes;
        self.codec = std::mem::take(&mut self.codec).max_size(max_message_bytes);
    }

    pub(super) fn fragment_bytes(&self) -> usize {
        self.fragments.len()
    }

    /// Takes the next frame out of `bytes`, if all of it is there. An error ends the connection.
    pub(super) fn next(&mut self, bytes: &mut BytesMut) -> Result<Option<Event>, Close> {
        match self.codec.decode(bytes) {
            Ok(frame) => frame.map(|frame| self.take(frame)).transpose(),
            Err(ProtocolError::Overflow) => Err(Close::TooLarge),
            Err(_) => Err(Close::ProtocolError),
        }
    }

    fn take(&mut self, frame: Frame) -> Result<Event, Close> {
        let (fragment, is_last) = match frame {
            Frame::Text(whole) => return text(whole),
            Frame::Continuation(Item::FirstText(part) | Item::Continue(part)) => (part, false),
            Frame::Continuation(Item::Last(part)) => (part, true),
            Frame::Binary(_) | Frame::Continuation(Item::FirstBinary(_)) => return Err(Close::NotText),
            Frame::Close(_) => return Ok(Event::Goodbye),
            Frame::Pong(_) => return Ok(Event::Nothing),
            Frame::Ping(payload) => return Ok(Event::Ping(payload)),
        };
        if self.fragments.len() + fragment.len() > self.max_message_bytes {
            return Err(Close::TooLarge);
        }
        self.fragments.extend_from_slice(&fragment);
        if is_last { text(std::mem::take(&mut self.fragments).freeze()) } else { Ok(Event::Nothing) }
    }
}

/// The codec leaves this check to its user.
fn text(message: Bytes) -> Result<Event, Close> {
    if str::from_utf8(&message).is_ok() { Ok(Event::Text(message)) } else { Err(Close::NotUtf8) }
}
