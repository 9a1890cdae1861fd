//! The agents and relays that the hub pushes to: one listener, with a path for each route.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context as _, Result, bail};
use roomhub_protocol::message::rpc::{self, Request};
use serde_json::json;
use url::Url;

use crate::faults::wire::{Server, Wire};
use crate::system::hub::endpoints::Push;

/// Takes the body of a push.
type Receiver = Box<dyn Fn(&[u8])>;

pub(in crate::faults) struct Endpoints {
    server: Server,
    pub(in crate::faults) state: Rc<State>,
}

#[derive(Default)]
pub(in crate::faults) struct State {
    receivers: RefCell<HashMap<usize, Receiver>>,
    opened: Cell<usize>,
    /// How many of the next pushes are to be taken and not answered.
    pub(in crate::faults) answers_to_lose: Cell<usize>,
}

/// Hands pushes on until it is dropped. Later ones are answered and thrown away.
pub(super) struct Endpoint {
    pub(super) url: Url,
    number: usize,
    state: Rc<State>,
}

impl Endpoints {
    pub(in crate::faults) async fn start() -> Result<Rc<Self>> {
        let state = Rc::<State>::default();
        let shared = state.clone();
        Ok(Rc::new(Self { server: Server::start(async move |hub| shared.serve(hub).await).await?, state }))
    }

    pub(super) fn open(&self, receiver: impl Fn(&[u8]) + 'static) -> Endpoint {
        let number = self.state.opened.replace(self.state.opened.get() + 1);
        self.state.receivers.borrow_mut().insert(number, Box::new(receiver));
        let url = format!("http://{}/{number}", self.server.address).parse().expect("a socket address makes a URL");
        Endpoint { url, number, state: self.state.clone() }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.state.receivers.borrow_mut().remove(&self.number);
    }
}

impl State {
    async fn serve(&self, mut hub: Wire) -> Result<()> {
        loop {
            let request = hub.next(|bytes| Some(Push::parse(bytes).ok()??.length)).await?;
            let Push { member, body, .. } = Push::parse(&request)?.context("the request is not whole")?;
            self.receivers.borrow().get(&member).into_iter().for_each(|receive| receive(body));
            if self.answers_to_lose.get() > 0 {
                self.answers_to_lose.update(|left| left - 1);
                bail!("the answer is lost");
            }
            let answer = match Request::parse(body) {
                Ok(call) if call.is_send() => rpc::response(call.id, call.dialect(), Ok(json!({}))),
                _ => json!({"queued": true}).to_string(),
            };
            let head = format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}", answer.len());
            hub.send(format!("{head}\r\n\r\n{answer}").as_bytes()).await?;
        }
    }
}
