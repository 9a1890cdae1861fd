//! Mock agents and relays on loopback, for the hub to push to. Each member has a path on one of their hosts.

use std::cell::{Cell, OnceCell, RefCell};
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context as _, Result};
use roomhub_protocol::keys::sealed::{Deposit, PairKey};
use roomhub_protocol::message::rpc::{self, Request};
use roomhub_protocol::room::route::Route;
use serde_json::json;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::session::find_posts;
use crate::generator::frames::Carry;
use crate::generator::link::Event;
use crate::generator::traffic::{Seat, Traffic};
use crate::generator::{Cast, Generator};
use crate::workload::Form;

const FIRST_HOST: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 1);

struct Endpoint {
    seat: Seat,
    /// For one that hangs, how many messages it still answers.
    answers_left: Option<Cell<u32>>,
    key: OnceCell<PairKey>,
}

pub(super) struct Endpoints {
    cast: Rc<Cast>,
    traffic: Rc<RefCell<Traffic>>,
    /// By member.
    endpoints: Vec<Endpoint>,
    hosts: Vec<SocketAddr>,
}

impl Endpoints {
    /// Listens for every member of `generator`, for as long as it lives.
    pub(super) async fn listen(generator: &Generator) -> Result<Rc<Self>> {
        let (cast, traffic) = (generator.cast.clone(), generator.traffic.clone());
        let load = cast.load;
        let mut listeners = Vec::new();
        for host in 0..load.endpoints.hosts.unwrap_or(usize::MAX).min(load.everyone()) {
            let address = Ipv4Addr::from_bits(FIRST_HOST.to_bits() + host as u32);
            listeners
                .push(TcpListener::bind((address, 0)).await.with_context(|| format!("cannot listen on {address}"))?);
        }
        let hosts = listeners.iter().map(TcpListener::local_addr).collect::<Result<_, _>>()?;
        let endpoint = |member| Endpoint {
            seat: traffic.borrow_mut().seat(member, None),
            answers_left: load.hangs(member).then(|| Cell::new(load.endpoints.hang_after)),
            key: OnceCell::new(),
        };
        let endpoints = (0..load.everyone()).map(endpoint).collect();
        let this = Rc::new(Self { cast, traffic, endpoints, hosts });
        listeners.into_iter().for_each(|listener| generator.spawn(this.clone().accept(listener)));
        Ok(this)
    }

    pub(super) fn route(&self, member: usize) -> Result<Route> {
        let url = format!("http://{}/{member}", self.hosts[member % self.hosts.len()]).parse()?;
        Ok(match self.cast.load.form {
            Form::Sealed => Route::Relay { relay: url, enc_pub: self.cast.members[member].enc_pub() },
            _ => Route::Direct { url, token: None },
        })
    }

    async fn accept(self: Rc<Self>, listener: TcpListener) -> Result<()> {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => drop(connections.spawn_local(self.clone().serve(accepted?.0))),
                Some(ended) = connections.join_next() => ended?.context("a mock endpoint got a bad request")?,
            }
        }
    }

    /// Serves one connection until the hub drops it, which it may do at any time.
    async fn serve(self: Rc<Self>, mut stream: TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let (mut carry, mut chunk, mut answers) = (Carry::default(), vec![0; 16 * 1024], String::new());
        while let Ok(length @ 1..) = stream.read(&mut chunk).await {
            carry.feed(&chunk[..length], |bytes| {
                let Some(Push { member, body, length }) = Push::parse(bytes)? else { return Ok(None) };
                if let Some(answer) = self.receive(member, body)? {
                    answers += "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n";
                    answers += &format!("content-length: {}\r\n\r\n{answer}", answer.len());
                }
                Ok(Some(length))
            })?;
            if stream.write_all(answers.as_bytes()).await.is_err() {
                break;
            }
            answers.clear();
        }
        Ok(())
    }

    /// Takes in one push, and gives the body of its answer unless the endpoint hangs.
    fn receive(&self, member: usize, body: &[u8]) -> Result<Option<String>> {
        let endpoint = self.endpoints.get(member).context("its path names no member")?;
        match &endpoint.answers_left {
            None => self.report(member, endpoint, body)?,
            Some(left) if left.get() == 0 => return Ok(None),
            Some(left) => left.set(left.get() - 1),
        }
        if self.cast.load.form == Form::Sealed {
            return Ok(Some(r#"{"queued":true}"#.into()));
        }
        let request = Request::parse(body)?;
        Ok(Some(rpc::response(request.id, request.dialect(), Ok(json!({})))))
    }

    fn report(&self, member: usize, endpoint: &Endpoint, body: &[u8]) -> Result<()> {
        let (form, now) = (self.cast.load.form, Instant::now());
        let request = if form == Form::Sealed { &self.unseal(member, endpoint, body)? } else { body };
        let mut handle = |event: Event| self.traffic.borrow_mut().handle(endpoint.seat, event, now);
        if find_posts(form, request, &mut handle) {
            handle(Event::Evidence(body));
        }
        Ok(())
    }

    fn unseal(&self, member: usize, endpoint: &Endpoint, deposit: &[u8]) -> Result<Vec<u8>> {
        let deposit: Deposit = serde_json::from_slice(deposit)?;
        let key = match endpoint.key.get() {
            Some(key) => key,
            None => {
                let agreed = self.cast.members[member].pair_key(deposit.from_enc)?;
                endpoint.key.get_or_init(|| agreed)
            }
        };
        Ok(key.open(&deposit.blob)?)
    }
}

/// One HTTP request from the hub.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Push<'a> {
    pub(crate) member: usize,
    pub(crate) body: &'a [u8],
    /// With its head.
    pub(crate) length: usize,
}

impl<'a> Push<'a> {
    /// The request that `bytes` start with, once it is whole.
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Option<Self>> {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(head) = request.parse(bytes)? else { return Ok(None) };
        let size = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let size: usize = str::from_utf8(size.context("it has no Content-Length")?.value)?.parse()?;
        let member = request.path.and_then(|path| path.split('/').nth(1)?.parse().ok());
        let member = member.context("its path names no member")?;
        Ok(bytes[head..].get(..size).map(|body| Self { member, body, length: head + size }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_read_only_when_it_is_whole() {
        let request = b"POST /12/send HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nbody";
        assert!((0..request.len()).all(|cut| Push::parse(&request[..cut]).unwrap().is_none()));
        let two = [&request[..], request].concat();
        assert_eq!(Push::parse(&two).unwrap(), Some(Push { member: 12, body: b"body", length: request.len() }));
    }
}
