//! A WebSocket subscription, as a stream of frames that are ready to write.

use actix_http::ws::{OpCode, Parser};
use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, LocalBoxStream, StreamExt as _};
use roomhub_protocol::Did;
use roomhub_protocol::message::rpc;
use roomhub_protocol::message::session::{self, EndReason, Ended, Form};

use super::envelopes::Envelopes;
use super::{Reader, Stop};
use crate::telemetry::METRICS;

/// Envelopes are signed until they fill this much, then handed over to be written.
const ENVELOPE_BATCH_BYTES: usize = 48 << 10;

/// `text` as a frame from a server.
pub(crate) fn text_frame(text: &str) -> Bytes {
    let mut frame = BytesMut::new();
    append_frame(&mut frame, text);
    frame.freeze()
}

pub(crate) fn append_frame(frames: &mut BytesMut, text: impl AsRef<[u8]>) {
    Parser::write_message(frames, text, OpCode::Text, true, false);
}

/// Everything that `reader` gets, in `form`. The last item is the `room/ended` notification. Nothing is read or signed
/// until the stream is polled, which is how a slow connection holds back only itself.
pub(crate) fn subscription(reader: Reader, form: Form) -> LocalBoxStream<'static, Bytes> {
    let room = reader.feed.identity.did();
    match form {
        Form::Log => until_ended(room, reader, async |reader: &mut Reader| {
            let run = reader.next(u64::MAX).await?;
            METRICS.log_deliveries.increment(run.len() as u64);
            Ok(run.frame(&reader.feed.identity))
        }),
        Form::Envelope => until_ended(room, Envelopes::new(reader), async |envelopes: &mut Envelopes| {
            let mut frames = BytesMut::new();
            while frames.is_empty() {
                envelopes.fill().await?;
                let at_hand = envelopes.at_hand();
                envelopes.notify(|text| {
                    if frames.is_empty() {
                        // With a frame's header and a little more, so that growing seldom copies them.
                        let each = text.len() + 32;
                        frames.reserve((each * at_hand).min(ENVELOPE_BATCH_BYTES + each));
                    }
                    append_frame(&mut frames, text);
                    METRICS.envelope_deliveries.increment(1);
                    frames.len() < ENVELOPE_BATCH_BYTES
                });
            }
            Ok(frames.freeze())
        }),
    }
}

fn until_ended<S: 'static>(
    room: Did,
    source: S,
    next: impl AsyncFn(&mut S) -> Result<Bytes, Stop> + Copy + 'static,
) -> LocalBoxStream<'static, Bytes> {
    let step = move |source: Option<S>| async move {
        let mut source = source?;
        Some(match next(&mut source).await {
            Ok(frames) => (frames, Some(source)),
            Err(stop) => (ended(room, stop), None),
        })
    };
    stream::unfold(Some(source), step).boxed_local()
}

fn ended(room: Did, stop: Stop) -> Bytes {
    let (reason, first_seq) = match stop {
        Stop::Ended(reason) => (reason, None),
        Stop::Pruned { first_seq } => (EndReason::HistoryPruned, Some(first_seq)),
    };
    text_frame(&rpc::notification(session::ENDED, Ended { room, reason, first_seq }))
}
