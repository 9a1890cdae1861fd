//! The nodes of a cluster, and what tests ask of them.

use serde_json::json;

use crate::nats::Nats;
use crate::support::*;

/// All nodes have it, as behind a load balancer. Nobody dials it.
const ORIGIN: &str = "https://rooms.example.com";
/// For tests in which a lease must lapse. A loaded machine can then make any lease lapse, which they must bear.
pub(crate) const SHORT_LEASE: [&str; 2] = ["--lease-seconds", "3"];

/// `N` nodes named by their place, which have yet to run.
pub(crate) async fn stopped<const N: usize>(nats: &Nats, flags: &[&str]) -> [Hub; N] {
    let mut first = Hub::stopped_alone(&[&["--post-rate", "0"], &ALLOW_LOOPBACK[..], flags].concat()).await;
    assert!(first.store.url().is_some(), "set ROOMHUB_TEST_DATABASE_URL");
    first.set_env("ROOMHUB_NATS_URL", nats.url());
    first.set_env("ROOMHUB_PUBLIC_URL", ORIGIN);
    first.set_env("ROOMHUB_ADMIN_TOKEN", "a token for every node");
    std::array::from_fn(|place| {
        let mut node = first.sibling();
        node.set_env("ROOMHUB_NODE_NAME", place);
        node
    })
}

/// Starts `node`, whose `url` is then its own address and not the origin.
pub(crate) async fn start(node: &mut Hub) {
    let port = HeldPort::any();
    node.set_env("ROOMHUB_LISTEN", port.address());
    node.run().await;
    node.url = format!("http://{}", port.address());
}

pub(crate) async fn start_all(nodes: &mut [Hub]) {
    for node in &mut *nodes {
        start(node).await;
    }
    until_met(nodes).await;
}

pub(crate) async fn running<const N: usize>(nats: &Nats, flags: &[&str]) -> [Hub; N] {
    let mut nodes = stopped(nats, flags).await;
    start_all(&mut nodes).await;
    nodes
}

pub(crate) async fn until_met(nodes: &[Hub]) {
    for node in nodes {
        let knows_all = async || node.metric("roomhub_nodes").await == nodes.len() as f64;
        let reaches_all = async || node.metric("roomhub_nodes_unreachable").await == 0.0;
        eventually("the nodes to meet", async || knows_all().await && reaches_all().await).await;
    }
}

/// `room` as it is reached through `node`.
pub(crate) fn at(node: &Hub, room: &Room) -> Room {
    let path = url::Url::parse(&room.url).unwrap().path().to_owned();
    Room {
        url: format!("{}{path}", node.url),
        admin: node.admin.below(&format!("/v1/rooms/{}", room.id)),
        ..room.clone()
    }
}

/// The place of the node that owns `room`, or -1.
pub(crate) async fn owner_of(any: &Hub, room: &Room) -> i64 {
    let owner = "SELECT nodes.name::BIGINT FROM owners JOIN nodes USING (node) JOIN rooms USING (room)";
    any.store.count(&format!("SELECT COALESCE(({owner} WHERE did = '{}'), -1)", room.did)).await
}

/// A new room, awake on the node at `place`, and as it is reached through that node.
pub(crate) async fn room_on(nodes: &[Hub], place: usize) -> Room {
    let search = async {
        loop {
            let room = at(&nodes[place], &nodes[place].room(json!({})).await);
            room.admin.get("/members").await;
            if owner_of(&nodes[place], &room).await == place as i64 {
                return room;
            }
        }
    };
    within_deadline("a room on that node", search).await
}

pub(crate) async fn session(node: &Hub, member: &Member) -> Session {
    let mut session = Session::connect(&node.url).await;
    session.call("session/auth", session.login(member, ORIGIN)).await.unwrap();
    session
}

/// A subscription on `node` from the start of the log.
pub(crate) async fn reader(node: &Hub, member: &Member, room: &Room) -> Session {
    let mut session = session(node, member).await;
    eventually("a subscription", async || session.subscribe(room, json!({"after": 0})).await.is_ok()).await;
    session
}

pub(crate) async fn say(room: &Room, text: &str) -> u64 {
    room.insist(&room.owner.message(room, text)).await
}

/// The `detail` of `/readyz`, unless the node is ready.
pub(crate) async fn unreadiness(node: &Hub) -> Option<String> {
    let reply = node.admin.get("/readyz").await;
    (reply.status != 200).then(|| reply.problem(503))
}
