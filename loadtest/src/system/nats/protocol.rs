//! The little of NATS's client protocol that a member needs. Its operations pay no heed to WebSocket frame boundaries.

use anyhow::{Context as _, Result, bail, ensure};

use crate::generator::frames::{self, Carry};
use crate::generator::link::{Event, Link, Scanner};
use crate::generator::marker;

/// The subscription that a room's posts come on.
pub(super) const POSTS: &str = "1";
/// The subscription that JetStream's answers come on.
pub(super) const ANSWERS: &str = "2";

enum Operation<'a> {
    Post(&'a [u8]),
    Answer,
    Ping,
    Pong,
}

/// The frame that publishes `payload`. `subjects` is the subject, and after a space the one to answer on, if any.
pub(super) fn publish(subjects: &str, payload: &str) -> Vec<u8> {
    frames::binary(format!("PUB {subjects} {}\r\n{payload}\r\n", payload.len()))
}

#[derive(Default)]
pub(super) struct Parser(Carry);

impl Parser {
    fn parse(&mut self, fresh: &[u8], mut on: impl FnMut(Operation)) -> Result<()> {
        self.0.feed(fresh, |bytes| {
            let Some(line_end) = memchr::memchr(b'\n', bytes) else { return Ok(None) };
            let (line, rest) = (bytes[..line_end].trim_ascii_end(), &bytes[line_end + 1..]);
            let Some(arguments) = line.strip_prefix(b"MSG ") else {
                match line {
                    b"PING" => on(Operation::Ping),
                    b"PONG" => on(Operation::Pong),
                    _ if line.starts_with(b"INFO ") => {}
                    _ => bail!("nats-server said {:?}", String::from_utf8_lossy(line)),
                }
                return Ok(Some(line_end + 1));
            };

            // The subject, the subscription, perhaps a subject to answer on, and the size.
            let mut words = arguments.split(|byte| *byte == b' ');
            let size = words.next_back().and_then(|size| str::from_utf8(size).ok()?.parse::<usize>().ok());
            let size = size.context("nats-server sent a message without a size")?;
            if rest.len() < size + 2 {
                return Ok(None);
            }
            let payload = &rest[..size];
            if words.nth(1) == Some(POSTS.as_bytes()) {
                on(Operation::Post(payload));
            } else {
                let refused = memchr::memmem::find(payload, br#""error":"#).is_some();
                ensure!(!refused, "JetStream refused: {}", String::from_utf8_lossy(payload));
                on(Operation::Answer);
            }
            Ok(Some(line_end + 1 + size + 2))
        })
    }

    /// Sends a `PING` or a JetStream request, and waits for its answer.
    pub(super) async fn call(&mut self, link: &mut Link, frame: &[u8]) -> Result<()> {
        link.send(frame).await?;
        let mut answered = false;
        while !answered {
            let mut pongs = Vec::new();
            self.parse(&link.receive().await?, |operation| match operation {
                Operation::Pong | Operation::Answer => answered = true,
                Operation::Ping => pongs.extend(pong()),
                Operation::Post(_) => {}
            })?;
            link.send(&pongs).await?;
        }
        Ok(())
    }
}

fn pong() -> Vec<u8> {
    frames::binary("PONG\r\n")
}

impl Scanner for Parser {
    fn scan(&mut self, message: &[u8], on: &mut dyn FnMut(Event)) -> Result<()> {
        self.parse(message, |operation| match operation {
            Operation::Post(payload) => {
                marker::find_all(payload).take(1).for_each(|marker| on(Event::Post(marker)));
                on(Event::Evidence(payload));
            }
            Operation::Answer => on(Event::Acknowledged),
            Operation::Ping => on(Event::Answer(pong())),
            Operation::Pong => {}
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generator::marker::Marker;

    #[test]
    fn operations_are_found_however_they_are_cut() {
        let [first, second] = [0, 1].map(|number| Marker { author: 7, number });
        let stream = format!(
            "INFO {{}}\r\nMSG r.0 1 23\r\n{first}\r\nPING\r\nPING\r\nMSG a.7 2 9\r\n{{\"seq\":1}}\r\n\
             MSG r.0 1 $JS.ACK.r0.c.1.2.2.0.0 17\r\n{second}\r\n"
        );
        for size in 1..=stream.len() {
            let (mut parser, mut seen) = (Parser::default(), Vec::new());
            let mut note = |event: Event| {
                seen.push(match event {
                    Event::Post(marker) => marker.to_string(),
                    Event::Evidence(bytes) => bytes.len().to_string(),
                    Event::Acknowledged => "ack".into(),
                    Event::Answer(_) => "pong".into(),
                });
            };
            stream.as_bytes().chunks(size).for_each(|chunk| parser.scan(chunk, &mut note).unwrap());
            assert_eq!(seen, [&first.to_string(), "23", "pong", "ack", &second.to_string(), "17"], "cut at {size}");
        }
    }

    #[test]
    fn a_refusal_is_an_error_and_no_acknowledgement() {
        for refusal in ["-ERR 'Slow Consumer'\r\n", "MSG a.0 2 12\r\n{\"error\":{}}\r\n"] {
            assert!(Parser::default().scan(refusal.as_bytes(), &mut |event| panic!("{event:?}")).is_err());
        }
    }
}
