//! nats-server over WebSocket as a peer to compare with: core, and JetStream set up for speed.
//!
//! It carries the same signed message as the hub, and verifies nothing. A room is a subject, or a stream.

mod protocol;

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, Result, ensure};
use roomhub_protocol::json::{self, Object};
use roomhub_protocol::message::rpc::Dialect;
use roomhub_protocol::message::{Incoming, Limits};
use roomhub_protocol::{Did, Identity};
use rustix::process::Signal;
use rustix::thread::CpuSet;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;

use self::protocol::{ANSWERS, POSTS, Parser, publish};
use super::System;
use crate::generator::ledger::Promises;
use crate::generator::link::Link;
use crate::generator::stock::Framing;
use crate::generator::traffic::Evidence;
use crate::generator::{Cast, Generator, frames};
use crate::process::usage::Processes;
use crate::process::{Process, free_port, scratch_directory};
use crate::progress::Progress;
use crate::workload::Workload;

pub(crate) struct Nats {
    process: Process,
    url: String,
    jetstream: bool,
    _directory: TempDir,
}

impl Nats {
    pub(crate) async fn start(binary: &Path, jetstream: bool, cores: Option<CpuSet>) -> Result<Self> {
        let (directory, port) = (scratch_directory()?, free_port()?);
        let mut settings = json!({
            "host": "127.0.0.1",
            "port": -1,
            "websocket": {"host": "127.0.0.1", "port": port, "no_tls": true, "compression": false},
        });
        if jetstream {
            settings["jetstream"] = json!({"store_dir": directory.path()});
        }
        let file = directory.path().join("nats.conf");
        fs::write(&file, format!("{settings:#}"))?;

        let mut command = Command::new(binary);
        command.arg("--config").arg(file);
        let mut process = Process::start(command, cores, directory.path().join("nats.log"), Signal::KILL)?;
        process.wait_for(async |_| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.ok()).await?;
        Ok(Self { process, url: format!("ws://127.0.0.1:{port}"), jetstream, _directory: directory })
    }

    /// A connection on which `subscriptions`, as protocol lines, are in force.
    async fn open(&self, subscriptions: &str) -> Result<(Link, Parser)> {
        let (mut link, _info) = Link::open(&self.url).await?;
        let options = json!({"verbose": false, "pedantic": false, "echo": true});
        let mut parser = Parser::default();
        parser.call(&mut link, &frames::binary(format!("CONNECT {options}\r\n{subscriptions}PING\r\n"))).await?;
        Ok((link, parser))
    }

    /// Calls JetStream's API on a connection of its own, so that members hold no subscription for it.
    async fn manage(&self, subject: &str, request: &Value) -> Result<()> {
        let inbox = roomhub_protocol::keys::random_hex::<8>();
        let (mut link, mut parser) = self.open(&format!("SUB {inbox} {ANSWERS}\r\n")).await?;
        parser.call(&mut link, &publish(&format!("$JS.API.{subject} {inbox}"), &request.to_string())).await
    }

    async fn connect_member(&self, load: &Workload, member: usize) -> Result<(Link, Parser)> {
        let room = load.room_of(member);
        if !self.jetstream {
            return self.open(&format!("SUB r.{room} {POSTS}\r\n")).await;
        }
        let inbox = format!("SUB a.{member} {ANSWERS}\r\n");
        let (mut link, mut parser) = self.open(&format!("{inbox}SUB d.{member} {POSTS}\r\n")).await?;
        // Pushed, with its cursor in memory and neither acknowledgements nor flow control: the least a consumer can do.
        let consumer = json!({
            "deliver_subject": format!("d.{member}"),
            "deliver_policy": "new",
            "ack_policy": "none",
            "mem_storage": true,
            "num_replicas": 1,
        });
        let request = json!({"stream_name": format!("r{room}"), "config": consumer}).to_string();
        parser.call(&mut link, &publish(&format!("$JS.API.CONSUMER.CREATE.r{room} a.{member}"), &request)).await?;
        if !load.is_sender(member) {
            link.send(&frames::binary(format!("UNSUB {ANSWERS}\r\n"))).await?;
        }
        Ok((link, parser))
    }
}

impl System for Nats {
    fn processes(&self) -> Option<Processes> {
        Some(Processes { server: self.process.id(), database: None })
    }

    fn promises(&self, _: &Workload) -> Promises {
        Promises { echo: true, acknowledges: self.jetstream, one_order: self.jetstream }
    }

    fn framing(&self) -> Framing {
        if self.jetstream {
            |room, marker, post| publish(&format!("r.{room} a.{}", marker.author), &json::text(post))
        } else {
            |room, _, post| publish(&format!("r.{room}"), &json::text(post))
        }
    }

    async fn make_rooms(&self, load: &Workload, _: &[Identity], progress: &Progress) -> Result<Vec<Did>> {
        let make = async |room| {
            if self.jetstream {
                // A stream for each room spares its consumers a filter. Since 2.12 it can acknowledge before it writes.
                let (name, subject) = (format!("r{room}"), format!("r.{room}"));
                let stream = json!({"name": name, "subjects": [subject], "storage": "file", "persist_mode": "async"});
                self.manage(&format!("STREAM.CREATE.r{room}"), &stream).await?;
            }
            Ok(Identity::generate().did())
        };
        progress.each("making rooms", load.rooms, make).await
    }

    async fn connect(&self, generator: &Generator, progress: &Progress) -> Result<()> {
        let load = &generator.cast.load;
        let connect = async |member| {
            let (link, parser) = self.connect_member(load, member).await?;
            generator.adopt(member, link, parser);
            Ok(())
        };
        progress.each("connecting", load.everyone(), connect).await.map(drop)
    }

    fn verify(&self, cast: &Cast, reader: usize, evidence: &[Evidence]) -> Result<Vec<(Did, String)>> {
        let verify = |evidence: &Evidence| {
            let message = Object::strict(&evidence.bytes).context("a payload is not a JSON object")?;
            let incoming = Incoming::parse(&message, Dialect::V03, Limits::Member)?;
            let envelope = incoming.envelope(cast.room_of(reader), evidence.received_at)?;
            ensure!(envelope.verifies(&incoming.sig), "the author's signature does not verify");
            Ok((envelope.from, envelope.text.into()))
        };
        evidence.iter().map(verify).collect()
    }
}
