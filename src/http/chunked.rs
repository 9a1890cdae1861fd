//! Ends a connection whose chunked body was answered before it was complete.
//!
//! Once a handler lets go of such a body, the HTTP server reads it to its end, however long or slow it is. While somebody
//! still holds it, the server closes the connection instead. So the connection itself holds it.

use std::cell::RefCell;
use std::rc::Rc;

use actix_http::{Extensions, HttpMessage as _, Payload};
use actix_web::dev::ServiceRequest;
use futures_util::{StreamExt as _, stream};

#[derive(Default)]
struct LatestBody(RefCell<Option<Rc<RefCell<Payload>>>>);

pub(super) fn prepare(connection: &mut Extensions) {
    connection.insert(LatestBody::default());
}

pub(super) fn hold_body(request: &mut ServiceRequest) {
    if request.chunked().unwrap_or(false) {
        let body = Rc::new(RefCell::new(request.take_payload()));
        request.conn_data::<LatestBody>().map(|latest| latest.0.replace(Some(body.clone())));
        let chunks = stream::poll_fn(move |context| body.borrow_mut().poll_next_unpin(context));
        request.set_payload(Payload::Stream { payload: chunks.boxed_local() });
    }
}
