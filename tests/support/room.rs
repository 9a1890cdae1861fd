//! A room, as its members and its operator reach it over HTTP.

use roomhub_protocol::keys::sealed::Deposit;
use roomhub_protocol::message::reply;
use roomhub_protocol::{Did, json as wire};
use serde_json::{Value, json};

use super::http::try_fetch;
use super::{
    Admin, Expect as _, Log, Member, Message, Verdict, client, eventually, get, merged, now, number, post, text,
    verdict,
};

#[derive(Debug, Clone)]
pub(crate) struct Room {
    pub(crate) id: String,
    pub(crate) did: Did,
    pub(crate) url: String,
    pub(crate) owner: Member,
    /// The admin API below this room's path.
    pub(crate) admin: Admin,
}

/// The code at the end of an invite's link.
pub(crate) fn code_of(link: &Value) -> &str {
    text(link).rsplit_once("/i/").expect("an invite link").1
}

impl Room {
    pub(crate) async fn create(admin: &Admin, settings: Value) -> Self {
        let owner = Member::new();
        let body = merged(json!({"name": "Workshop", "owner": owner.did}), &settings);
        Self::described_by(&admin.post("/v1/rooms", body).await.json(201), admin, owner)
    }

    /// The room that the admin API described as `room`.
    pub(crate) fn described_by(room: &Value, admin: &Admin, owner: Member) -> Self {
        let id = text(&room["id"]).to_owned();
        let admin = admin.below(&format!("/v1/rooms/{id}"));
        Self { id, did: text(&room["did"]).parse().unwrap(), url: text(&room["url"]).into(), owner, admin }
    }

    /// A new member with `role`, put in by the operator.
    pub(crate) async fn add(&self, role: &str) -> Member {
        let member = Member::new();
        self.admin.put(&format!("/members/{}", member.did), json!({"role": role})).await.json(200);
        member
    }

    /// The code of a new invite by the owner.
    pub(crate) async fn invite(&self, arguments: Value) -> String {
        code_of(&self.owner.op(self, "invite", arguments).await.unwrap()["link"]).into()
    }

    /// The outcome in the room's verified reply, or its refusal.
    pub(crate) async fn send(&self, message: &Message) -> Verdict {
        self.try_send(message).await.expect("the hub answers")
    }

    /// Sends `message` as a client does, again while it is told to, and gives its number.
    pub(crate) async fn insist(&self, message: &Message) -> u64 {
        let mut outcome = Value::Null;
        eventually("the room to take a message", async || {
            let answer = self.send(message).await;
            outcome = match answer.reason() {
                "ok" => answer.unwrap(),
                "unavailable" => Value::Null,
                _ => answer.refused("duplicate")["outcome"].take(),
            };
            !outcome.is_null()
        })
        .await;
        number(&outcome["seq"])
    }

    /// As [`Room::send`], for a hub that may be going down.
    pub(crate) async fn try_send(&self, message: &Message) -> Option<Verdict> {
        let reply = try_fetch(client().post(&self.url).json(&message.request())).await.ok()?;
        Some(verdict(reply.json(200)).map(|result| outcome(&result, message)))
    }

    /// As [`Room::send`], for `message` in a request that was put together by hand.
    pub(crate) async fn send_as(&self, request: impl ToString, message: &Message) -> Verdict {
        self.call(request).await.map(|result| outcome(&result, message))
    }

    /// The bare result of any request.
    pub(crate) async fn call(&self, request: impl ToString) -> Verdict {
        verdict(post(&self.url, request.to_string()).await.json(200))
    }

    /// All that `reader` can read after the entry `after`, verified.
    pub(crate) async fn read(&self, reader: &Member, after: u64) -> Log {
        let mut log = Log::new(self.did);
        let mut cursor = after;
        while log.absorb(&reader.op(self, "read", json!({"after": cursor})).await.unwrap()) > 0 {
            cursor = log.seq();
        }
        log
    }

    /// All that the owner can read.
    pub(crate) async fn log(&self) -> Log {
        self.read(&self.owner, 0).await
    }

    /// The first thousand members, as the operator sees them.
    pub(crate) async fn roster(&self) -> Value {
        self.admin.get("/members?limit=1000").await.json(200)["items"].take()
    }

    /// The deposit of `request` by `sender`, sealed to the key in the room's card.
    pub(crate) async fn seal(&self, sender: &Member, request: &Value) -> Value {
        let key = sender.key.pair_key(text(&self.card().await["enc_pub"]).parse().unwrap()).unwrap();
        json!(Deposit::seal(&sender.key, &key, self.did, request.to_string().as_bytes()))
    }

    pub(crate) async fn card(&self) -> Value {
        get(&format!("{}/.well-known/agent-card.json", self.url)).await.json(200)
    }
}

fn outcome(result: &Value, request: &Message) -> Value {
    let text = reply::verify(&wire::raw(result), &request.envelope(), &request.sig(), now());
    serde_json::from_str(&text.expect("the room signed this reply")).unwrap()
}
