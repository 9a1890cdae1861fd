//! A hub behind PgBouncer in transaction mode, with fewer server connections than the hub has.

use std::net::SocketAddr;

use futures_util::future::join_all;
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::support::*;

const KEEPS_STATEMENTS: &str = "max_prepared_statements = 200";

/// Dropping it ends the pooler.
struct Pooler {
    program: String,
    port: HeldPort,
    dir: TempDir,
    process: Option<Child>,
}

impl Pooler {
    /// Stands before the store of `hub`, which will use it from its next start.
    async fn before(hub: &mut Hub, program: &str, settings: &str) -> Self {
        let Store::Postgres { url, schema } = &*hub.store else { panic!("ROOMHUB_TEST_DATABASE_URL is not set") };
        let (port, dir) = (HeldPort::any(), TempDir::new().unwrap());
        let (host, server_port, database) = (url.host_str().unwrap(), url.port().unwrap_or(5432), &url.path()[1..]);
        let password = url.password().map_or(String::new(), |password| format!("password={password}"));
        // It refuses to run as root.
        let user = if rustix::process::geteuid().is_root() { "user = nobody" } else { "" };
        let config = format!(
            "[databases]\nhub = host={host} port={server_port} dbname={database} user={} {password} \
             connect_query='SET search_path = {schema}'\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n{user}\n{settings}\n",
            url.username(),
            port.address().port()
        );
        std::fs::write(dir.path().join("pgbouncer.ini"), config).unwrap();
        let mut pooler = Self { program: program.into(), port, dir, process: None };
        pooler.restart().await;
        hub.set_env("ROOMHUB_DATABASE_URL", pooler.url());
        pooler
    }

    fn address(&self) -> SocketAddr {
        self.port.address()
    }

    fn url(&self) -> String {
        format!("postgres://hub@{}/hub", self.address())
    }

    async fn restart(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().await.unwrap();
        }
        let mut command = Command::new(&self.program);
        command.args(["--quiet", "pgbouncer.ini"]).current_dir(&self.dir).kill_on_drop(true);
        self.process = Some(command.spawn().expect("PgBouncer is installed"));
        eventually("the pooler", async || TcpStream::connect(self.address()).await.is_ok()).await;
    }
}

fn recent_version() -> String {
    std::env::var("ROOMHUB_TEST_PGBOUNCER").expect("ROOMHUB_TEST_PGBOUNCER names a PgBouncer of 1.21 or later")
}

async fn post_until_stored(room: &Room, text: &str) {
    let message = room.owner.message(room, text);
    let is_stored = async || {
        let reply = post(&room.url, message.request().to_string()).await;
        reply.status == 200 && matches!(verdict(reply.json(200)).reason(), "ok" | "duplicate")
    };
    eventually("the post", is_stored).await;
}

/// Uses most kinds of statement, and gives the texts that stay in the log.
async fn work_in(room: &Room) -> Vec<String> {
    let guest = Member::new();
    guest.op(room, "join", json!({"invite": room.invite(json!({})).await})).await.unwrap();
    let texts: Vec<_> = (0..15).map(|number| format!("post {number}")).collect();
    for text in &texts {
        guest.post(room, text).await.unwrap();
    }
    let seq = guest.post(room, "regretted").await.seq();
    guest.op(room, "redact", json!({"seq": seq})).await.unwrap();
    guest.op(room, "memory.put", json!({"key": "room", "value": room.id})).await.unwrap();
    assert_eq!(guest.op(room, "memory.get", json!({"key": "room"})).await.unwrap()["value"], room.id);
    room.owner.op(room, "mission.create", json!({"plan": {"objective": "ship"}})).await.unwrap();
    room.owner.op(room, "kick", json!({"did": guest.did})).await.unwrap();
    texts
}

#[tokio::test]
#[ignore = "needs Postgres and a recent PgBouncer"]
async fn a_hub_works_behind_a_pooler_and_through_its_restart() {
    let mut hub = Hub::stopped(&["--post-rate", "0"]).await;
    let mut pooler = Pooler::before(&mut hub, &recent_version(), KEEPS_STATEMENTS).await;
    hub.run().await;
    let rooms = join_all((0..8).map(|_| hub.room(json!({})))).await;
    let mut texts = join_all(rooms.iter().map(work_in)).await;
    hub.restart().await;
    for (log, texts) in join_all(rooms.iter().map(Room::log)).await.iter().zip(&texts) {
        assert_eq!(log.texts(), *texts);
    }
    let mut backup = roomhub();
    backup.args(["backup", "pooled.backup"]).current_dir(hub.dir()).env("ROOMHUB_DATABASE_URL", pooler.url());
    let backup = backup.env("ROOMHUB_MASTER_KEY", hub.secret("ROOMHUB_MASTER_KEY", "")).output().unwrap();
    assert!(backup.status.success(), "{backup:?}");
    assert_eq!(hub.metric("roomhub_commit_failures_total").await, 0.0);
    assert!(!hub.log().contains("prepared statement"), "{}", hub.log());

    let room = &rooms[0];
    let mut session = Session::following(&hub, &room.owner, room, json!({"after": 0})).await;
    pooler.restart().await;
    post_until_stored(room, "after the restart").await;
    texts[0].push("after the restart".into());
    assert_eq!(session.log_until(room, room.log().await.seq()).await.texts(), texts[0]);
}

#[tokio::test]
#[ignore = "needs Postgres and a recent PgBouncer"]
async fn a_standby_takes_over_through_a_pooler() {
    let mut hub = Hub::stopped_alone(&["--lease-seconds", "3"]).await;
    let _pooler = Pooler::before(&mut hub, &recent_version(), KEEPS_STATEMENTS).await;
    hub.run().await;
    let mut room = None;
    // On a loaded machine so short a lease may lapse, and be taken again.
    eventually("a room", async || {
        let owner = Member::new();
        let made = hub.admin.post("/v1/rooms", json!({"name": "Workshop", "owner": owner.did})).await;
        room = (made.status == 201).then(|| Room::described_by(&made.json(201), &hub.admin, owner));
        room.is_some()
    })
    .await;
    let mut room = room.unwrap();
    post_until_stored(&room, "before").await;

    let mut standby = hub.sibling();
    standby.flags.clear();
    standby.run().await;
    hub.kill().await;
    room.url = room.url.replace(&hub.url, &standby.url);
    post_until_stored(&room, "after").await;
    assert_eq!(room.log().await.texts(), ["before", "after"]);
}

#[tokio::test]
#[ignore = "needs Postgres, Debian 12's PgBouncer and a recent one"]
async fn a_pooler_that_mixes_up_statements_stops_the_start() {
    let recent = recent_version();
    let in_stack_order = "server_round_robin = 0";
    for (program, settings) in
        [("pgbouncer", ""), ("pgbouncer", in_stack_order), (&recent, "max_prepared_statements = 0")]
    {
        let mut hub = Hub::stopped_alone(&[]).await;
        let _pooler = Pooler::before(&mut hub, program, settings).await;
        for _ in 0..2 {
            let failure = hub.try_run().await.unwrap_err();
            assert!(failure.stderr.contains("max_prepared_statements"), "{failure:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs Postgres and Debian 12's PgBouncer"]
async fn an_older_pooler_will_do_in_session_mode() {
    let mut hub = Hub::stopped_alone(&[]).await;
    let _pooler = Pooler::before(
        &mut hub,
        "pgbouncer",
        "pool_mode = session\ndefault_pool_size = 20\nserver_reset_query = DEALLOCATE ALL",
    )
    .await;
    hub.run().await;
    let room = hub.room(json!({})).await;
    assert_eq!(work_in(&room).await, room.log().await.texts());
}
