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

/// What the bodies of all requests that are being read or answered may hold.
pub(super) const HUB_BODY_BYTES: usize = 512 << 20;
/// Up to this size a body costs no more than its connection does, and is not counted.
const SMALL_BYTES: usize = 8 << 10;

pub(super) struct Body {
    pub bytes: Bytes,
    _shares: Vec<OwnedSemaphorePermit>,
}

impl Gateway {
    pub(super) async fn body(
        &self,
        client: Client,
        request: &HttpRequest,
        payload: web::Payload,
    ) -> Result<Body, Problem> {
        let announced = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        let expected = announced.unwrap_or(usize::MAX).min(MAX_BODY_BYTES);
        let mut shares = Vec::new();
        if expected > SMALL_BYTES {
            let full = |_| {
                Refusal::new(Reason::Overloaded, "the hub is reading all that it can hold")
                    .retry_in(Duration::from_secs(1))
            };
            shares.push(self.addresses.hold(client, Holding::BodyBytes, expected as u32)?);
            shares.push(self.body_bytes.clone().try_acquire_many_owned(expected as u32).map_err(full)?);
        }
        let bytes = http::body(payload).await.inspect_err(|_| self.addresses.charge(client))?;
        shares.iter_mut().for_each(|share| drop(share.split(expected.saturating_sub(bytes.len()))));
        Ok(Body { bytes, _shares: shares })
    }
}
