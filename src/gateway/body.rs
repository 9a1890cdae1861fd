//! Reads a request's body within what its address, and the hub, may hold at once.

use std::time::Duration;

use actix_web::http::header::CONTENT_LENGTH;
use actix_web::{HttpRequest, web};
use bytes::Bytes;
use roomhub_protocol::message::MAX_BODY_BYTES;
use roomhub_protocol::{Reason, Refusal};
use tokio::sync::OwnedSemaphorePermit;

use super::Gateway;
use super::addresses::{Client, Holding};
use crate::http::{self, Problem};

/// What all bodies and WebSocket messages that are being read or answered may hold.
pub(super) const HUB_BODY_BYTES: usize = 512 << 20;
/// Up to this size a body costs no more than its connection does, and is not counted.
pub(super) const SMALL_BYTES: usize = 8 << 10;

/// Some bytes of what an address, and the hub, may hold.
pub(super) type Share = [OwnedSemaphorePermit; 2];

pub(super) struct Body {
    pub bytes: Bytes,
    _share: Option<Share>,
}

impl Gateway {
    pub(super) fn share(&self, client: Client, bytes: usize) -> Result<Share, Refusal> {
        let full = |_| {
            Refusal::new(Reason::Overloaded, "the hub is reading all that it can hold").retry_in(Duration::from_secs(1))
        };
        let of_address = self.addresses.hold(client, Holding::BodyBytes, bytes as u32)?;
        Ok([of_address, self.body_bytes.clone().try_acquire_many_owned(bytes as u32).map_err(full)?])
    }

    pub(super) async fn body(
        &self,
        client: Client,
        request: &HttpRequest,
        payload: web::Payload,
    ) -> Result<Body, Problem> {
        let announced = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        let expected = announced.unwrap_or(usize::MAX).min(MAX_BODY_BYTES);
        let mut share = (expected > SMALL_BYTES).then(|| self.share(client, expected)).transpose()?;
        let bytes = http::body(payload).await.inspect_err(|_| self.addresses.charge(client))?;
        share.iter_mut().flatten().for_each(|permit| drop(permit.split(expected.saturating_sub(bytes.len()))));
        Ok(Body { bytes, _share: share })
    }
}
