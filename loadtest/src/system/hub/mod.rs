//! A roomhub hub under load, whether the tool started it or was given its address.

pub(crate) mod admin;
pub(crate) mod cluster;
pub(crate) mod endpoints;
pub(crate) mod launch;
pub(crate) mod nodes;
pub(crate) mod session;
pub(crate) mod verify;

use std::rc::Rc;

use anyhow::{Context as _, Result};
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;
use roomhub_protocol::keys::random_hex;
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::message::rpc::{self, Dialect, Frame, Wrapped};
use roomhub_protocol::message::session::{Form as SessionForm, SUBSCRIBE, Subscribe};
use roomhub_protocol::message::{Envelope, Outgoing};
use roomhub_protocol::room::op::Op;
use roomhub_protocol::{Did, Identity, json, room};
use serde_json::value::RawValue;

use self::admin::Admin;
use self::endpoints::Endpoints;
use self::launch::{Launcher, Store};
use self::session::Deliveries;
use super::System;
use crate::generator::ledger::Promises;
use crate::generator::stock::Framing;
use crate::generator::traffic::Evidence;
use crate::generator::{Cast, Generator, epoch_seconds, frames};
use crate::process::Process;
use crate::process::usage::Processes;
use crate::progress::Progress;
use crate::workload::{Form, Workload};

/// Where each run gets its hub.
pub(crate) enum Source {
    /// A new one on a new store.
    Started(Launcher),
    /// One that is running already.
    Named { origin: String, admin: Rc<Admin> },
}

impl Source {
    /// Gives `work` a hub, and afterwards deletes whatever rooms would outlast it.
    pub(crate) async fn with_hub<T>(
        &self,
        progress: &Progress,
        work: impl AsyncFnOnce(&Hub) -> Result<T>,
    ) -> Result<T> {
        let mut hub = match self {
            Self::Started(launcher) => launcher.start(launcher.new_store().await?, &[]).await?.0,
            Self::Named { origin, admin } => Hub::new(origin.clone(), admin.clone(), None)?,
        };
        let done = match (work(&hub).await, &mut hub.started) {
            (Err(error), Some(started)) => Err(started.process.explain(error)),
            (done, _) => done,
        };
        let keeps_rooms = hub.started.as_ref().is_none_or(|started| started.store.is_borrowed());
        let deleted = if keeps_rooms { hub.admin.delete_rooms(progress).await } else { Ok(()) };
        done.and_then(|value| deleted.map(|()| value))
    }
}

/// In the order in which they stop.
struct Started {
    process: Process,
    store: Rc<Store>,
}

pub(crate) struct Hub {
    /// What logins sign and links name.
    pub(crate) origin: String,
    /// Where to connect. In a cluster each node has its own.
    pub(crate) address: String,
    http: Client,
    pub(crate) admin: Rc<Admin>,
    started: Option<Started>,
}

/// The params of the `message/send` in which `member` asks `room` for `op`.
pub(crate) fn sign_op(member: &Identity, room: Did, op: &Op) -> Box<RawValue> {
    let message_id = &random_hex::<16>();
    sign_post(member, room, message_id, &op.to_text(message_id), &Meta::default())
}

/// The same for a post, with its meta bound.
pub(crate) fn sign_post(member: &Identity, room: Did, message_id: &str, text: &str, meta: &Meta) -> Box<RawValue> {
    let (binding, timestamp) = (meta.binding(), epoch_seconds());
    let envelope =
        Envelope { context_id: binding.as_deref(), from: member.did(), message_id, text, timestamp, to: room };
    json::raw(&Wrapped { message: Outgoing::sign(member, envelope, meta.to_metadata()) })
}

impl Hub {
    fn new(origin: String, admin: Rc<Admin>, started: Option<Started>) -> Result<Self> {
        Ok(Self { address: origin.clone(), http: admin::http_client(&origin)?, origin, admin, started })
    }

    /// Its process, if the tool started it.
    pub(crate) fn process_mut(&mut self) -> Option<&mut Process> {
        self.started.as_mut().map(|started| &mut started.process)
    }

    /// Makes a room in which only the hub's speed limits the load.
    pub(crate) async fn make_room(&self, owner: Did) -> Result<Did> {
        let room = self.admin.make_room(owner).await?;
        if self.started.is_none() {
            self.admin.lift_limits(room).await?;
        }
        Ok(room)
    }

    /// Makes a member-only room, and gives its URL.
    pub(crate) async fn make_member_only_room(&self, owner: Did) -> Result<String> {
        Ok(room::url(&self.origin, self.admin.make_room_of("secret", owner).await?))
    }

    /// Sends what [`sign_op`] made over HTTP, and gives the room's reply.
    pub(crate) async fn send(&self, room: Did, params: &RawValue) -> Result<Box<RawValue>> {
        let request = self.http.post(room::url(&self.address, room)).header(CONTENT_TYPE, "application/json");
        let answer = request.body(rpc::request(0, Dialect::V03.send_method(), params)).send().await?;
        let answer = answer.error_for_status()?.bytes().await?;
        serde_json::from_slice::<Frame>(&answer)?
            .verdict()
            .map(ToOwned::to_owned)
            .context("the hub refused an operation")
    }

    /// Connects each member to the address that `address_of` gives for them.
    async fn connect_at<'a>(
        &self,
        address_of: impl Fn(usize) -> &'a str,
        generator: &Generator,
        progress: &Progress,
    ) -> Result<()> {
        let Cast { load, members, .. } = &*generator.cast;
        let endpoints = if load.form.is_pushed() { Some(Endpoints::listen(generator).await?) } else { None };
        let connect = async |member: usize| {
            let room = generator.cast.room_of(member);
            let mut link = session::log_in(address_of(member), &self.origin, &members[member]).await?;
            if let Some(endpoints) = &endpoints {
                let route = Op::Route { route: Some(endpoints.route(member)?) };
                session::call(&mut link, Dialect::V03.send_method(), sign_op(&members[member], room, &route)).await?;
            } else {
                let form = if load.form == Form::Log { SessionForm::Log } else { SessionForm::Envelope };
                session::call(&mut link, SUBSCRIBE, Subscribe { room, after: None, form: Some(form) }).await?;
            }
            if endpoints.is_none() || load.is_sender(member) {
                generator.adopt(member, link, Deliveries(load.form));
            }
            Ok(())
        };
        progress.each("connecting", members.len(), connect).await.map(drop)
    }
}

impl System for Hub {
    fn processes(&self) -> Option<Processes> {
        let Started { process, store } = self.started.as_ref()?;
        Some(Processes {
            server: process.id(),
            database: store.postgres.as_ref().map(|database| database.process.id()),
        })
    }

    fn promises(&self, load: &Workload) -> Promises {
        Promises { echo: load.form == Form::Log, acknowledges: true, one_order: true }
    }

    fn framing(&self) -> Framing {
        |_, marker, message| {
            frames::text(rpc::request(marker.number.into(), Dialect::V03.send_method(), Wrapped { message }))
        }
    }

    async fn make_rooms(&self, load: &Workload, members: &[Identity], progress: &Progress) -> Result<Vec<Did>> {
        let make = async |room: usize| self.make_room(members[room * load.members].did()).await;
        let rooms = progress.each("making rooms", load.rooms, make).await?;
        let add = async |member: usize| match member % load.members {
            0 => Ok(()),
            _ => self.admin.add_member(rooms[load.room_of(member)], members[member].did()).await,
        };
        progress.each("adding members", members.len(), add).await?;
        Ok(rooms)
    }

    async fn connect(&self, generator: &Generator, progress: &Progress) -> Result<()> {
        self.connect_at(|_| &self.address, generator, progress).await
    }

    fn verify(&self, cast: &Cast, reader: usize, evidence: &[Evidence]) -> Result<Vec<(Did, String)>> {
        let posts = verify::posts(cast.load.form, cast.room_of(reader), &cast.members[reader], evidence)?;
        Ok(posts.into_iter().map(|post| (post.from, post.text)).collect())
    }
}
