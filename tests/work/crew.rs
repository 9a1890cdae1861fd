//! A room with three members, who take turns and run a mission.

use roomhub_protocol::room::entry::{Body, Entry, Event};
use roomhub_protocol::work::FlowLog;
use roomhub_protocol::work::mission::Mission;
use serde_json::{Value, json};

use crate::support::*;

pub(crate) fn plan(side_effects: bool) -> Value {
    json!({
        "objective": "Ship the parser", "scope": "one crate", "acceptance": ["tests pass"], "architecture": "by hand",
        "side_effects": side_effects,
    })
}

pub(crate) fn workspace(delta: &str) -> Value {
    json!({"fingerprint": "checkout", "head": "c0ffee", "delta": delta})
}

pub(crate) struct Crew {
    pub(crate) room: Room,
    /// The owner, who holds the mission's root `p1`.
    pub(crate) lead: Member,
    pub(crate) coder: Member,
    pub(crate) tester: Member,
    pub(crate) mission: String,
}

impl Crew {
    pub(crate) async fn gather(hub: &Hub, settings: Value) -> Self {
        let room = hub.room(merged(json!({"history": "all"}), &settings)).await;
        let (coder, tester) = (room.add("member").await, room.add("member").await);
        Self { lead: room.owner.clone(), coder, tester, room, mission: String::new() }
    }

    /// With a mission that forbids side effects.
    pub(crate) async fn at_work(hub: &Hub) -> Self {
        Self::gather(hub, json!({})).await.on(json!({"plan": plan(false), "state": {"language": "Rust"}})).await
    }

    pub(crate) async fn on(self, mission: Value) -> Self {
        let created = self.lead.op(&self.room, "mission.create", mission).await.unwrap();
        assert_eq!(created["package"], "p1");
        Self { mission: text(&created["mission"]).into(), ..self }
    }

    /// The operation `mission.<verb>` on the crew's mission.
    pub(crate) async fn act(&self, who: &Member, verb: &str, arguments: Value) -> Verdict {
        who.op(&self.room, &format!("mission.{verb}"), merged(json!({"mission": self.mission}), &arguments)).await
    }

    pub(crate) async fn ask(&self, who: &Member, source: &str, kind: &str, key: &str, more: Value) -> Verdict {
        self.act(who, "request", merged(json!({"source": source, "kind": kind, "key": key}), &more)).await
    }

    /// The package that `who` gets, or `null`.
    pub(crate) async fn claim(&self, who: &Member, more: Value) -> Value {
        self.act(who, "claim", merged(json!({"capabilities": []}), &more)).await.unwrap()["package"].take()
    }

    /// The root asks, and `worker` takes the child. Gives its id.
    pub(crate) async fn hand(&self, worker: &Member, kind: &str, key: &str, more: Value) -> String {
        let asked = self.ask(&self.lead, "p1", kind, key, more).await.unwrap();
        assert_eq!(self.claim(worker, json!({"package": asked["package"]})).await, asked["package"]);
        text(&asked["package"]).into()
    }

    pub(crate) async fn complete(&self, who: &Member, package: &str, result: Value) -> Verdict {
        self.act(who, "complete", json!({"package": package, "result": result})).await
    }

    /// The mission's tree, which must be what a reader folds from the log.
    pub(crate) async fn tree(&self) -> Value {
        let mut shown = Value::Null;
        // A lease may lapse between the two reads.
        for _ in 0..5 {
            shown = self.act(&self.tester, "show", json!({})).await.unwrap();
            if shown == self.folded_mission().await {
                return shown;
            }
        }
        panic!("the hub shows {shown}, and the log says {}", self.folded_mission().await);
    }

    pub(crate) async fn package(&self, id: &str) -> Value {
        let tree = self.tree().await;
        tree["packages"].as_array().unwrap().iter().find(|package| package["id"] == id).unwrap().clone()
    }

    async fn entries(&self) -> Vec<Entry> {
        self.room.log().await.lines.iter().filter_map(|line| Entry::parse(line).ok()).collect()
    }

    async fn folded_mission(&self) -> Value {
        let mut mission: Option<Mission> = None;
        for Entry { seq, at, body } in self.entries().await {
            match (body, &mut mission) {
                (Body::Event(Event::Mission(event)), _) if event.mission != self.mission => {}
                (Body::Event(Event::Mission(event)), None) => mission = Mission::start(seq, at, &event),
                (Body::Event(Event::Mission(event)), Some(mission)) => mission.apply(seq, at, &event).unwrap(),
                _ => {}
            }
        }
        json!(mission.unwrap().view())
    }

    pub(crate) fn turn(&self, who: &Member, id: &str, reply_to: Option<&str>, coordination: Value) -> Message {
        let message =
            who.message(&self.room, "a turn").with(json!({"coordination": coordination, "replyTo": reply_to}));
        Message { id: id.into(), ..message }
    }

    pub(crate) async fn propose(&self, id: &str, more: Value) -> Verdict {
        self.room.send(&self.turn(&self.lead, id, None, merged(json!({"type": "propose"}), &more))).await
    }

    pub(crate) async fn answer(&self, who: &Member, reply_to: Option<&str>, coordination: Value) -> u64 {
        let id = who.message(&self.room, "").id;
        self.room.send(&self.turn(who, &id, reply_to, coordination)).await.seq()
    }

    pub(crate) async fn flow(&self, id: &str) -> Value {
        self.tester.op(&self.room, "flows", json!({"id": id})).await.unwrap()["items"][0].clone()
    }

    /// All flows, which must be what a reader folds from the log.
    pub(crate) async fn flows(&self) -> Value {
        let mut log = FlowLog::default();
        for Entry { seq, at, body } in self.entries().await {
            match body {
                Body::Post(post) => log.add_post(seq, at, &post, post.verify(self.room.did, at).unwrap()),
                Body::Event(event) => log.add_event(seq, &event),
            }
        }
        let listed = self.tester.op(&self.room, "flows", json!({})).await.unwrap()["items"].take();
        assert_eq!(listed, json!(log.flows()));
        listed
    }
}
