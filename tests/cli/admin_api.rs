//! `roomhub admin` against the whole admin API. Its requests pass through a recorder on their way to a real hub.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use url::Url;

use crate::support::{Endpoint, Hub, Member, Push, assert_has, client, each, fetch, text};
use crate::terminal::Terminal;

/// A request that the hub granted.
struct Call {
    method: String,
    path: String,
    /// The names of its query's parameters and of its headers.
    parameters: BTreeSet<String>,
}

impl Call {
    fn is(&self, method: &str, template: &str) -> bool {
        let (parts, wanted): (Vec<_>, Vec<_>) = (self.path.split('/').collect(), template.split('/').collect());
        let fits = |(part, wanted): (&&str, &&str)| part == wanted || wanted.starts_with('{');
        self.method.eq_ignore_ascii_case(method) && parts.len() == wanted.len() && parts.iter().zip(&wanted).all(fits)
    }
}

struct Operator {
    terminal: Terminal,
    calls: Arc<Mutex<Vec<Call>>>,
    _recording: JoinSet<()>,
}

impl Operator {
    fn of(hub: &Hub) -> Self {
        let (mut recorder, calls, mut recording) = (Endpoint::new(), Arc::<Mutex<Vec<_>>>::default(), JoinSet::new());
        let terminal = Terminal::beside(hub).with("ROOMHUB_ADMIN_URL", &recorder.url);
        let (origin, granted) = (hub.admin.url.clone(), calls.clone());
        recording.spawn(async move {
            loop {
                pass_on(recorder.next().await, &origin, &granted).await;
            }
        });
        Self { terminal, calls, _recording: recording }
    }

    /// What the command, whose words are separated by blanks, prints for a program.
    async fn json(&self, command: &str) -> Value {
        self.terminal.json(&words(command)).await
    }

    /// Asserts that what the command prints for a person has each of `phrases`, however it is aligned.
    async fn says(&self, command: &str, phrases: &[&str]) {
        let printed = self.terminal.ok(&words(command)).await.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(phrases.iter().all(|phrase| printed.contains(phrase)), "{command}: {printed}");
    }
}

fn words(command: &str) -> Vec<&str> {
    ["admin"].into_iter().chain(command.split(' ')).collect()
}

async fn pass_on(request: Push, origin: &str, granted: &Mutex<Vec<Call>>) {
    let (method, target) = request.line.split_once(' ').unwrap();
    let url = Url::parse(&format!("{origin}{target}")).unwrap();
    let onward = client().request(method.parse().unwrap(), url.clone()).body(request.body.clone());
    let reply = fetch(request.headers.iter().fold(onward, |onward, (name, value)| onward.header(name, value))).await;
    if reply.status < 300 {
        let parameters = url.query_pairs().map(|(name, _)| name.into()).chain(request.headers.keys().cloned());
        granted.lock().push(Call { method: method.into(), path: url.path().into(), parameters: parameters.collect() });
    }
    request.respond(reply.status, &[], &reply.body).await;
}

#[tokio::test]
async fn every_operation_and_parameter_in_the_openapi_document_has_a_verb() {
    let hub = Hub::start().await;
    let operator = Operator::of(&hub);
    tenants(&operator).await;
    tokens(&operator).await;
    rooms(&operator).await;
    moderation(&operator, &hub).await;
    messages(&operator, &hub).await;
    the_hub(&operator, &hub).await;
    work(&operator, &hub).await;

    let document = operator.json("openapi").await;
    let (calls, mut missing) = (operator.calls.lock(), Vec::new());
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let made: Vec<_> = calls.iter().filter(|call| call.is(method, path)).collect();
            missing.extend(made.is_empty().then(|| format!("{method} {path}")));
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            for parameter in parameters.filter(|parameter| parameter["in"] != "path") {
                let name = text(&parameter["name"]).to_lowercase();
                // Lists are followed by the one loop that has a test of its own, and `ban` does what `PUT …/bans` does.
                let is_covered = ["cursor", "ban"].contains(&name.as_str())
                    || made.iter().any(|call| call.parameters.contains(&name));
                missing.extend((!is_covered).then(|| format!("{name} of {method} {path}")));
            }
        }
    }
    assert!(document["paths"].as_object().unwrap().len() > 20);
    assert!(missing.is_empty(), "no verb in this test uses {missing:#?}");
}

async fn tenants(operator: &Operator) {
    let made =
        operator.json("tenants create Acme --name Anvils --max-rooms 5 --post-rate 50 --idempotency-key t").await;
    assert_has(&made, json!({"id": "acme", "name": "Anvils"}));
    let changed = operator.json("tenants configure acme --max-rooms none --max-members 9 --max-bytes 99999").await;
    assert_eq!(changed["quotas"], json!({"max_rooms": null, "max_members": 9, "post_rate": 50, "max_bytes": 99999}));
    operator.says("tenants show acme", &["Name: Anvils", "max_members=9"]).await;

    operator.json("tenants create gone").await;
    operator.says("tenants list", &["acme", "default", "gone"]).await;
    operator.terminal.fails(&words("tenants delete gone"), "--yes").await;
    operator.json("tenants delete gone --yes").await;
    operator.terminal.fails(&words("tenants configure acme"), "name a setting").await;
    assert_eq!(operator.terminal.run(&words("tenants delete .. --yes")).await.code, Some(2));
}

async fn tokens(operator: &Operator) {
    let create = "tokens create billing --tenant acme --scopes READ,messages --ttl-seconds 600 --idempotency-key k";
    let me = format!("me --admin-token {}", operator.terminal.ok(&words(create)).await);
    operator.says(&me, &["Name: billing", "Tenant: acme", "Scopes: read,messages"]).await;
    operator.says("me", &["Tenant: (all)", "Expires: never"]).await;
    operator.says("tokens list", &["acme read,messages", "billing"]).await;

    operator.json(&format!("tokens revoke {}", text(&operator.json(&me).await["id"]))).await;
    operator.terminal.fails(&words(&me), "refused the admin token").await;
}

async fn rooms(operator: &Operator) {
    let create = "rooms create forge --tenant acme --topic Horseshoes --retention-seconds 3600 --idempotency-key r";
    let forge = operator.json(create).await;
    assert_has(&forge, json!({"tenant": "acme", "retention_seconds": 3600}));
    assert_eq!(operator.json(create).await, forge);
    operator.terminal.fails(&words("rooms close forge --idempotency-key r"), "only for").await;
    operator.json("rooms create forgery").await;

    let listed = async |command| each(&operator.json(command).await["items"], "name");
    assert_eq!(listed("rooms list").await, json!(["forgery", "forge"]));
    assert_eq!(listed("rooms list --limit 1").await, json!(["forgery"]));
    assert_eq!(listed("rooms list --tenant acme").await, json!(["forge"]));
    assert_eq!(listed("rooms search SHOES").await, json!(["forge"]));
    operator.says("tenants usage acme", &["Rooms: 1", "Posts: 0"]).await;

    operator.says("rooms suspend Forge", &["Suspended (entry 2)"]).await;
    operator.says("rooms show forge", &["State: suspended", "Tenant: acme"]).await;
    operator.says("rooms resume forge", &["Resumed (entry 3)"]).await;
    operator.says("rooms configure forge --topic Nails", &["State: active", "Topic: Nails"]).await;
    operator.json("rooms close forgery").await;
    operator.json("rooms delete forgery --yes").await;
}

/// What these verbs do is tested beside an owner's use of them.
async fn moderation(operator: &Operator, hub: &Hub) {
    let room = hub.room(json!({"name": "gate", "policy": {"join": "request"}})).await;
    let invite = operator.json("invite gate --idempotency-key i").await;
    assert_eq!(operator.json("invite gate --idempotency-key i").await, invite);
    for command in ["invites gate", &format!("revoke gate {}", text(&invite["id"])), "requests gate", "members gate"] {
        operator.json(command).await;
    }
    let guest = Member::new();
    for verb in ["deny", "approve"] {
        guest.op(&room, "join", json!({})).await.unwrap();
        operator.json(&format!("{verb} gate {}", guest.did)).await;
    }
    operator.json(&format!("mute gate {} 60", guest.did)).await;
    for verb in ["add", "route", "kick", "ban"] {
        operator.json(&format!("{verb} gate {}", guest.did)).await;
    }
    operator.says("bans gate", &[guest.did.as_str()]).await;
    operator.json(&format!("unban gate {}", guest.did)).await;
}

async fn messages(operator: &Operator, hub: &Hub) {
    let room = hub.room(json!({"name": "desk"})).await;
    let reader = room.add("member").await;
    let (stored, refused) = (room.owner.message(&room, "red \u{1b}[31m"), Member::new().message(&room, "let me in"));
    room.send(&stored).await.unwrap();
    room.send(&refused).await.unwrap_err();

    let trace = operator.json(&format!("trace desk {}", stored.id)).await;
    assert_has(&trace, json!({"status": "stored", "seq": 4}));
    assert_eq!(each(&trace["members"]["items"], "did"), json!([room.owner.did, reader.did]));
    operator.says(&format!("trace desk {}", stored.id), &["Stored as entry 4", "author", reader.did.as_str()]).await;
    operator.says(&format!("trace desk {}", refused.id), &["Refused, and not stored", "(not_a_member)"]).await;
    operator.says("trace desk never-sent", &["Unknown"]).await;
    operator.says("delivery desk", &["CONNECTED", &format!("{} - no", reader.did)]).await;

    operator.says("log desk", &["created the room desk", r"red \u001b[31m"]).await;
    operator.json("redact desk 4").await;
    let kinds = async |command| each(&operator.terminal.json_lines(&words(command)).await, "kind");
    assert_eq!(kinds("log desk --after 2").await, json!(["joined", "erased", "redacted"]));
    assert_eq!(kinds("log desk --limit 2").await, json!(["created", "joined"]));
    assert_eq!(operator.json("export desk desk.ndjson").await["head"]["seq"], 5);
}

async fn work(operator: &Operator, hub: &Hub) {
    let room = hub.room(json!({"name": "yard"})).await;
    let proposal =
        room.owner.message(&room, "Lunch?").with(json!({"coordination": {"type": "propose", "goal": "Lunch"}}));
    room.send(&proposal).await.unwrap();
    operator.says("flows yard --limit 5", &[&proposal.id, "open", "Lunch"]).await;
    operator.says(&format!("flows yard {}", proposal.id), &["Goal: Lunch", "host's word"]).await;
    operator.says("memory put yard a&b/c [1] --if-version 0", &["version 1"]).await;
    operator.says("memory get yard a&b/c", &["[1]"]).await;

    let create = "mission create yard Build --state k=v --idempotency-key m";
    let created = operator.json(create).await;
    assert_eq!(operator.json(create).await, created);
    let mission = text(&created["mission"]);
    room.owner.op(&room, "mission.claim", json!({"mission": mission})).await.unwrap();
    let change = json!({"mission": mission, "source": "p1", "kind": "NEED_INFO", "key": "k", "plan": {"scope": "all"}});
    let asked = room.owner.op(&room, "mission.request", change).await.unwrap();
    let request = text(&asked["request"]);
    operator.says("mission list yard --active", &[&format!("{mission} active 0/1 0 1 Build")]).await;
    operator.says(&format!("mission show yard {mission}"), &["by [the operator]", "Waiting for a person"]).await;
    operator.says(&format!("mission review yard {mission} {request} approve"), &["answered via state"]).await;
    operator.says(&format!("mission show yard {mission} {request}"), &["Answer: \"v\""]).await;
    operator.says(&format!("mission show yard {mission} p1"), &["Scope: \"all\""]).await;
    operator.says(&format!("mission intervene yard {mission} p1 release"), &["p1: open"]).await;
    operator.says(&format!("mission cancel yard {mission} --note enough"), &["p1: cancelled"]).await;
}

async fn the_hub(operator: &Operator, hub: &Hub) {
    operator.says("overview", &["Rooms: 3", "Posts: 1"]).await;
    operator.says("nodes", &["STATE REACHABLE ANSWERED", "serving yes yes"]).await;
    let owner = operator.json("rooms show desk").await["node"].take();
    operator.says("rooms show desk", &[&format!("Node: {}", text(&owner))]).await;
    operator.says(&format!("rooms list --node {}", text(&owner)), &["desk"]).await;
    operator.terminal.fails(&words("rooms list --node nowhere"), "no such node").await;
    operator.says("health", &["ready"]).await;
    // Only the node that took the post has counted it.
    let posts = if hub.is_spread() { "# TYPE roomhub_posts_total counter" } else { "roomhub_posts_total 1" };
    operator.says("metrics", &[posts]).await;
    operator.says("audit --room desk", &["/export", "/entries/4"]).await;
    assert_eq!(each(&operator.json("audit --tenant acme --limit 2").await["items"], "tenant"), json!(["acme", "acme"]));
}

#[tokio::test]
async fn an_export_that_the_hub_breaks_off_leaves_no_file() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let whole = room.admin.get("/export").await.body;
    let mut stand_in = Endpoint::new();
    let operator = Terminal::beside(&hub).with("ROOMHUB_ADMIN_URL", &stand_in.url);
    let command = ["admin", "export", &room.id, "room.ndjson"];
    let first_page = whole.split_inclusive('\n').next().unwrap();
    tokio::join!(operator.fails(&command, "broke the export off"), async {
        stand_in.next().await.respond(200, &[], first_page).await;
    });
    assert!(!hub.dir().join("room.ndjson").exists());
}
